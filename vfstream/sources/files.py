"""Audio files of any rate, width and channel count, as the engine's samples."""

import os
from collections.abc import Generator
from contextlib import closing
from pathlib import Path

import numpy as np
import soundfile

from vfstream.audio.pcm import LoudestChannel
from vfstream.audio.resample import Resampler
from vfstream.audio.units import RATE, Samples
from vfstream.errors import VfstreamError

MAX_SECONDS = 3600.0
"""The longest recording that is read whole: 230 MB of samples."""

_BLOCK_SECONDS = 2
_MAX_CHANNELS = 64


class _ForwardReader(soundfile.SoundFile):  # type: ignore[misc]
    def seekable(self) -> bool:
        """soundfile seeks after each read, which makes the MP3 decoder lose its bit reservoir and print errors."""
        return False


def read_audio(path: str | os.PathLike[str], *, max_seconds: float = MAX_SECONDS) -> Samples:
    """A whole recording, mono at 16 kHz."""
    blocks, length = [], 0
    with closing(read_blocks(path)) as reader:
        for block in reader:
            blocks.append(block)
            length += len(block)
            if length > max_seconds * RATE:
                raise VfstreamError(f"{path}: longer than the limit of {max_seconds:g} seconds; cut it shorter")
    return np.concatenate(blocks)


def read_blocks(path: str | os.PathLike[str]) -> Generator[Samples, None, None]:
    """The same samples as `read_audio`, about two seconds at a time, from a file or a pipe of any length."""
    try:
        # libsndfile closes the descriptor even when it refuses the file, so it gets one of its own.
        with Path(path).open("rb") as file, _ForwardReader(os.dup(file.fileno())) as sound:
            yield from _decode(sound)
    except OSError as error:
        raise VfstreamError(f"{path}: {error.strerror}") from error
    except soundfile.LibsndfileError as error:
        raise VfstreamError(
            f"{path}: cannot be read as audio ({error.error_string.rstrip('.')}). "
            "WAV, FLAC, Ogg, MP3 and uncompressed NIST SPHERE work; ffmpeg converts other formats"
        ) from error
    except VfstreamError as error:
        raise VfstreamError(f"{path}: {error}") from error


def _decode(sound: soundfile.SoundFile) -> Generator[Samples, None, None]:
    if sound.channels > _MAX_CHANNELS:
        raise VfstreamError(f"{sound.channels} channels are more than the limit of {_MAX_CHANNELS}")
    resampler = Resampler(sound.samplerate)
    loudest = LoudestChannel(sound.channels)
    empty = True
    while len(block := sound.read(_BLOCK_SECONDS * sound.samplerate, dtype="float32", always_2d=True)):
        empty = False
        yield resampler.push(loudest.pick(block))
    if empty:
        raise VfstreamError("the file holds no samples")
    yield resampler.push(np.zeros(0, np.float32), last=True)
