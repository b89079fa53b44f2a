"""From messages of any size and format to the engine's blocks."""

import numpy as np

from vfstream.audio.faults import SignalCheck
from vfstream.audio.floor import BLOCK
from vfstream.audio.mono import MonoConverter
from vfstream.audio.pcm import Format, decode, is_wav, read_wav, refuse_container
from vfstream.audio.units import RATE, Samples
from vfstream.errors import VfstreamError

_NOTHING = np.zeros(0, np.float32)


class Stream:
    """Gathers bytes until they complete a block, since the engine seldom has use for less.

    So a small chunk costs one append, and a block is ready with the very chunk that completes it.
    """

    def __init__(self, raw: Format) -> None:
        self._raw = raw
        self.pcm_format: Format | None = None
        """That of the first message."""
        self.frames = 0
        """Decoded so far, at the stream's own rate."""
        self._bytes = bytearray()
        self._samples = _NOTHING
        self._given = 0
        """Samples so far."""
        self._ragged = False

    def push(self, payload: bytes, size: int = BLOCK) -> Samples | None:
        """Whole blocks, or parts of this `size`, if the message completes any. After a VfstreamError it is unusable."""
        refuse_container(payload)
        pcm_format, data = read_wav(payload) if is_wav(payload) else (self._raw, payload)
        if pcm_format != self.pcm_format:
            self._begin(pcm_format)
        self._bytes += data
        if len(data) % self._frame_bytes:
            self._ragged = True
        wanted = (size - self._given % size - len(self._samples)) * pcm_format.rate // RATE
        if len(self._bytes) < max(wanted - len(self._converter.waiting), 1) * self._frame_bytes:
            return None
        samples = self._convert(pcm_format, last=False)
        whole = max(len(samples) - (self._given + len(samples)) % size, 0)
        self._samples, self._given = samples[whole:].copy(), self._given + whole
        return samples[:whole] if whole else None

    @property
    def check(self) -> SignalCheck | None:
        """It sees the samples at the stream's own rate, from the first message on."""
        return self._converter.check if self.pcm_format else None

    def end(self) -> Samples:
        """What is left over when the stream stops."""
        return self._convert(self.pcm_format, last=True) if self.pcm_format else _NOTHING

    def _begin(self, pcm_format: Format) -> None:
        if self.pcm_format is not None:
            raise VfstreamError(f"the audio changed from {self.pcm_format} to {pcm_format}; do two devices send it?")
        self._converter = MonoConverter(pcm_format.rate, pcm_format.channels)
        self._frame_bytes = pcm_format.frame_bytes
        self.pcm_format = pcm_format

    def _convert(self, pcm_format: Format, *, last: bool) -> Samples:
        if self._ragged and pcm_format.encoding == "s16le" and len(self._bytes) > 2 * pcm_format.frame_bytes:
            self._align(pcm_format)
        frames = decode(self._bytes, pcm_format)
        del self._bytes[: len(frames) * self._frame_bytes]
        self.frames += len(frames)
        samples = self._converter.push(frames, last=last)
        return np.concatenate([self._samples, samples]) if len(self._samples) else samples

    def _align(self, pcm_format: Format) -> None:
        """Where chunks end in the middle of a sample, the first one that is received may also start in one.

        Samples that are read from the wrong byte are 256 times as loud, or noise at full scale. The exception is
        8 bits in 16, whose low byte is constant: those get quieter, and `SignExtender` restores them.
        """
        loudness, shifted = (np.abs(decode(self._bytes[start:], pcm_format)).mean() for start in (0, 1))
        if 3 * shifted < loudness and len(set(self._bytes[::2])) > 1:
            del self._bytes[0]
