"""From the channels of a file or a stream, at its own rate, to the engine's samples."""

import numpy as np
from numpy.typing import NDArray

from vfstream.audio.faults import SignalCheck
from vfstream.audio.offset import OffsetRemover
from vfstream.audio.resample import Resampler
from vfstream.audio.units import Samples

_FRAMES_PER_SECOND = 25
_BAND = slice(10, 136)  # 250 to 3400 Hz
_LAG_FRAMES = 2
_STEADY_DB = 2.5  # steady noise seldom changes by more
_MAX_CHANGE_DB = 10.0  # so that a click counts for no more than a syllable
_DECAY = 0.998  # for each frame: a memory of 20 s
_KEEP = 0.7  # of the best score, so that the choice does not alternate between like channels
_MIN_SCORE = 3.0
_GARBAGE_POWER = 0.25**2
_TOP_BYTE = 2.0**-7
"""The least sample whose top byte is not zero."""


class SignExtender:
    """Restores samples that lie below a zero top byte, such as the 24 bits in 32 of some I2S drivers.

    Read as they are, they stay near 0 and `_TOP_BYTE`, and leap from one to the other at each zero crossing. No sound
    does that. From such a frame on they are restored, until a top byte is used.
    """

    def __init__(self, frame: int) -> None:
        self._frame = frame
        self._active = False

    def push(self, samples: Samples) -> Samples:
        """(samples, channels) in whole frames, but for the end of the stream. They are not changed in place."""
        starts = np.arange(0, len(samples), self._frame)
        if (np.minimum.reduceat(samples.ravel(), starts * samples.shape[1]) < 0).all():
            self._active &= not len(samples)
            return samples
        return np.concatenate([self._restore(frame) for frame in np.split(samples, starts[1:])])

    def _restore(self, frame: Samples) -> Samples:
        if not 0 <= frame.min() <= (highest := frame.max()) < _TOP_BYTE:
            self._active = False
        elif not self._active and highest > _TOP_BYTE / 2:
            leaps = np.abs(np.diff(frame, axis=0)) > 0.9 * _TOP_BYTE
            self._active = bool(leaps.any() and np.abs(frame - _TOP_BYTE / 2).mean() > _TOP_BYTE / 4)
        return np.where(frame < _TOP_BYTE / 2, frame, frame - _TOP_BYTE) * 256 if self._active else frame


class ChannelSelector:
    """Takes the channel with speech. A mix would halve a stream with a dead channel and cancel an inverted one.

    The broadband level of speech rises and falls with each syllable. That of hum, hiss or a tone does not, however
    loud it is.
    """

    def __init__(self, frame: int, channels: int) -> None:
        self._window = np.hanning(frame).astype(np.float32)
        self._levels: NDArray[np.float32] | None = None
        self._scores: NDArray[np.float64] = np.zeros(channels)
        self._channel: int | None = None

    def push(self, samples: Samples) -> int:
        """The channel to take for these (samples, channels), which are themselves part of the evidence."""
        size, channels = len(self._window), len(self._scores)
        if channels == 1 or len(samples) < size:
            return self._channel or 0
        frames = samples[: len(samples) // size * size].T.copy().reshape(channels, -1, size)
        with np.errstate(invalid="ignore", over="ignore"):  # NaN goes on to the engine, which refuses it
            frames -= frames.mean(axis=2, keepdims=True)
            usable = np.vecdot(frames, frames).mean(axis=1) < size * _GARBAGE_POWER
            frames *= self._window
            power = np.abs(np.fft.rfft(frames, norm="ortho")[..., _BAND]) ** 2
            levels = 10 * np.log10(power + 1e-6 * power.max(axis=2, keepdims=True) + 1e-12).mean(axis=2)
            before = levels[:, :1].repeat(_LAG_FRAMES, axis=1) if self._levels is None else self._levels
            series = np.concatenate([before, levels], axis=1)
            changes = np.abs(levels - series[:, :-_LAG_FRAMES]).clip(_STEADY_DB, _MAX_CHANGE_DB) - _STEADY_DB
        self._levels = series[:, -_LAG_FRAMES:]
        self._scores = self._scores * _DECAY ** levels.shape[1] + np.nan_to_num(changes).sum(axis=1)
        likely = self._scores >= _KEEP * self._scores.max() - _MIN_SCORE
        if self._channel is None or not likely[self._channel]:
            self._channel = int(np.lexsort([-levels.max(axis=1), ~usable, ~likely])[0])
        return self._channel


class MonoConverter:
    """Selects a channel, shows it to the signal check, removes its offset and resamples it.

    It works in steps of a fixed length, so that chunk size cannot change the result.
    """

    def __init__(self, rate: int, channels: int, *, step_seconds: float = 0.08) -> None:
        """The channel is selected anew for each step, so a longer one looks further ahead, and waits for it."""
        self._resampler = Resampler(rate)
        self._rate = rate
        self._frame = rate // _FRAMES_PER_SECOND
        self._step = self._frame * (max(1, round(step_seconds * _FRAMES_PER_SECOND)) if channels > 1 else 1)
        self._extender = SignExtender(self._frame)
        self._selector = ChannelSelector(self._frame, channels)
        self._channel = 0
        self._offset = OffsetRemover(self._frame)
        self.check = SignalCheck(rate)
        self.waiting: Samples = np.zeros((0, channels), np.float32)
        """The start of the next step."""

    def push(self, samples: Samples, *, last: bool = False) -> Samples:
        """The engine's samples that are ready after these (samples, channels). `last` ends the stream."""
        if len(self.waiting):
            samples = np.concatenate([self.waiting, samples])
        ready = len(samples) if last else len(samples) - len(samples) % self._step
        self.waiting = samples[ready:]
        if samples.shape[1] == 1:
            return self._resampler.push(self._convert(samples[:ready]), last=last)
        parts = [self._convert(samples[at : min(at + self._step, ready)]) for at in range(0, max(ready, 1), self._step)]
        return self._resampler.push(np.concatenate(parts), last=last)

    def _convert(self, samples: Samples) -> Samples:
        samples = self._extender.push(samples)
        if (channel := self._selector.push(samples)) != self._channel:
            self._channel, self._offset, self.check = channel, OffsetRemover(self._frame), SignalCheck(self._rate)
        mono = np.ascontiguousarray(samples[:, channel])
        self.check.push(mono)
        return self._offset.push(mono)
