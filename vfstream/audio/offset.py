"""Removing a DC offset."""

import numpy as np

from vfstream.audio.units import Samples

_DOMINANT = 3.0
"""In standard deviations of a frame. No sound has such a mean, and a smaller offset is lost in the noise."""


class OffsetRemover:
    """Subtracts a stream's offset, which is measured anew in each frame where what is left of it dominates.

    Unlike a high-pass filter it needs no time to settle, and leaves audio without an offset exactly as it is.
    """

    def __init__(self, frame: int) -> None:
        self._frame = frame
        self._ones = np.ones(frame, np.float32)
        self._offset: float | None = None

    def push(self, samples: Samples) -> Samples:
        """Whole frames, but for the end of the stream. They are not changed in place."""
        frames = samples[: len(samples) - len(samples) % self._frame].reshape(-1, self._frame)
        if self._offset == 0 and not self._may_dominate(frames):
            return samples
        offsets = [self._offset or 0.0]
        with np.errstate(invalid="ignore", over="ignore"):  # NaN goes on to the engine, which refuses it
            means = frames.sum(axis=1) / self._frame
            centred = frames - means[:, None]
            limits = _DOMINANT * np.sqrt(np.vecdot(centred, centred) / self._frame)
        for mean, limit in zip(means.tolist(), limits.tolist(), strict=True):
            offsets.append(mean if abs(mean - offsets[-1]) > limit else offsets[-1])
        if len(frames):
            if self._offset is None:
                offsets[0] = offsets[1]
            self._offset = offsets[-1]
        if not any(offsets):
            return samples
        ramps = np.interp(np.arange(len(samples)), np.arange(len(offsets)) * self._frame, offsets)
        return (samples - ramps).astype(np.float32)

    def _may_dominate(self, frames: Samples) -> bool:
        """A quick test with a wide margin: whether any frame's mean is more than its standard deviation."""
        with np.errstate(invalid="ignore", over="ignore"):
            sums, energies = (frames @ self._ones).tolist(), np.vecdot(frames, frames).tolist()
        return any(2 * total * total > energy * self._frame for total, energy in zip(sums, energies, strict=True))
