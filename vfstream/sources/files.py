"""Audio and video files of any rate, width and channel count, as the engine's samples."""

import mmap
import os
import re
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, suppress
from io import BufferedReader
from itertools import groupby
from pathlib import Path
from types import SimpleNamespace
from typing import BinaryIO, cast

import av
import numpy as np
from av.audio.frame import AudioFrame
from av.container import InputContainer

from vfstream.audio.faults import SignalCheck
from vfstream.audio.mono import MonoConverter
from vfstream.audio.pcm import is_wav, wav_sections
from vfstream.audio.units import RATE, Samples
from vfstream.errors import VfstreamError

MAX_SECONDS = 3600.0
"""The longest recording that is read whole: 230 MB of samples."""

_BLOCK_SECONDS = 2
_MAX_CHANNELS = 64
_LOOKAHEAD_SECONDS = 8.0
_MAX_LOOKAHEAD_SAMPLES = 4 << 20
_CONTAINERS = (
    *("wav", "w64", "aiff", "au", "caf", "nistsphere", "ircam", "voc", "avr", "iff", "epaf", "pvf", "sox", "wve"),
    *("flac", "wv", "ape", "tta", "shn", "ogg", "mp3", "aac", "loas", "ac3", "eac3", "amr", "qcp", "dss", "oma"),
    *("mov", "matroska", "asf", "avi", "flv", "mpeg", "mpegts", "mxf", "nut", "rm", "dhav"),
)
"""FFmpeg's demuxers. None of them opens another file or an address, as playlists do."""
_OPTIONS = {"format_whitelist": ",".join(_CONTAINERS), "protocol_whitelist": "none"}
_HEADER_BYTES = 1 << 16
_WAV_TAG = re.compile(rb"[A-Za-z_][A-Za-z0-9 ]{3}...\0|TAG|ID3[\2-\4]|APETAGEX", re.DOTALL)
_OGG_LINK = b"OggS\0\2"


def read_audio(path: str | os.PathLike[str], *, max_seconds: float = MAX_SECONDS) -> Samples:
    """A whole recording, mono at 16 kHz."""
    return _join(read_blocks(path), path, max_seconds)


def read_checked(path: str | os.PathLike[str], *, max_seconds: float = MAX_SECONDS) -> tuple[Samples, str | None]:
    """Like `read_audio`, with the first fault that the signal check finds at the file's own rate."""
    faults: list[str] = []
    return _join(read_blocks(path, on_fault=faults.append), path, max_seconds), next(iter(faults), None)


def read_blocks(
    path: str | os.PathLike[str], *, on_fault: Callable[[str], object] | None = None
) -> Generator[Samples, None, None]:
    """The same samples as `read_audio`, a few seconds at a time, from a file or a pipe of any length.

    `on_fault` is told what the signal check finds, before the block that it is found in.
    """
    try:
        with Path(path).open("rb", _HEADER_BYTES) as file, closing(_frames(cast(BufferedReader, file))) as frames:
            for block, check in _convert(frames):
                if on_fault and (fault := check.fault()):
                    on_fault(fault)
                yield block
    except av.FFmpegError as error:
        raise VfstreamError(
            f"{path}: cannot be read as audio ({error.strerror}). "
            "WAV, FLAC, Ogg, MP3, M4A, WebM, NIST SPHERE and most videos work; playlists and raw samples do not"
        ) from error
    except OSError as error:
        raise VfstreamError(f"{path}: {error.strerror}") from error
    except VfstreamError as error:
        raise VfstreamError(f"{path}: {error}") from error


def _join(blocks: Generator[Samples, None, None], path: str | os.PathLike[str], max_seconds: float) -> Samples:
    kept, length = [], 0
    with closing(blocks):
        for block in blocks:
            kept.append(block)
            length += len(block)
            if length > max_seconds * RATE:
                raise VfstreamError(f"{path}: longer than the limit of {max_seconds:g} seconds; cut it shorter")
    return np.concatenate(kept)


def _convert(frames: Iterable[AudioFrame]) -> Iterator[tuple[Samples, SignalCheck]]:
    converter = None
    for (rate, channels, _), run in groupby(frames, lambda f: (f.rate, f.layout.nb_channels, f.format.name)):
        if channels > _MAX_CHANNELS:
            raise VfstreamError(f"{channels} channels are more than the limit of {_MAX_CHANNELS}")
        lookahead = min(_LOOKAHEAD_SECONDS, _MAX_LOOKAHEAD_SAMPLES / max(rate * channels, 1))
        converter = MonoConverter(rate, channels, step_seconds=lookahead)
        batch: list[AudioFrame] = []
        length = 0
        for frame in run:
            if length >= _BLOCK_SECONDS * rate:
                yield converter.push(_to_samples(batch)), converter.check
                batch, length = [], 0
            batch.append(frame)
            length += frame.samples
        yield converter.push(_to_samples(batch), last=True), converter.check
    if converter is None:
        raise VfstreamError("the file holds no samples")


def _frames(file: BufferedReader) -> Generator[AudioFrame, None, None]:
    """Recordings that were joined end to end are opened one by one, where FFmpeg stops after the first."""
    start: int | None = 0
    while start is not None:
        header = os.pread(file.fileno(), _HEADER_BYTES, start) if file.seekable() else file.peek()
        stale, following = _after_wav_samples(file, header, start)
        # FFmpeg would read 32 packets of each WAV to see whether it hides DTS, which is most of a short file's time.
        options = _OPTIONS | {"max_probe_packets": "1", "ignore_length": str(int(stale))}
        # Without a name, the content alone decides the format.
        seeking = {"seek": file.seek, "tell": file.tell} if file.seekable() and not start and not following else {}
        reader = cast(BinaryIO, SimpleNamespace(read=file.read1, **seeking))
        with av.open(reader, "r", container_options=options, metadata_errors="replace") as container:
            stream, position = _audio_stream(container), None
            decoder = _decoder(stream, header)
            try:
                for packet in container.demux(stream):
                    position = packet.pos or position
                    with suppress(av.InvalidDataError):  # such as the last packet of a file that was cut off
                        yield from decoder.decode(packet)
            except av.FFmpegError as error:
                if container.format.name == "ogg" and position:
                    following = _next_ogg_link(file, start + position)
                elif not isinstance(error, av.InvalidDataError) or file.peek(1):
                    raise
        start = following and file.seek(following)


def _after_wav_samples(file: BufferedReader, header: bytes, start: int) -> tuple[bool, int | None]:
    """Whether a WAV's declared length is stale, so that samples follow it and not tags; and where another WAV does."""
    for name, position, size in wav_sections(header) if is_wav(header) else ():
        if name == b"data":
            if not file.seekable():
                return size % 2 == 0 and 8 + int.from_bytes(header[4:8], "little") <= position + size, None
            rest = os.pread(file.fileno(), 16, end := start + position + size + size % 2)
            return (False, end) if is_wav(rest) else (bool(rest) and not _WAV_TAG.match(rest), None)
    return False, None


def _decoder(stream: av.AudioStream, header: bytes) -> av.AudioCodecContext:
    """FFmpeg takes a WAV with 24 bits in 32 for floats, and reads a big-endian one as little-endian."""
    own = stream.codec_context
    name = own.name.replace("pcm_f24le", "pcm_s32le")
    if header.startswith(b"RIFX") and name.startswith("pcm_"):
        name = name.replace("le", "be")
    if name == own.name:
        return own
    decoder = av.CodecContext.create(name, "r")
    assert isinstance(decoder, av.AudioCodecContext)
    decoder.sample_rate, decoder.layout = own.sample_rate, own.layout
    return decoder


def _next_ogg_link(file: BufferedReader, after: int) -> int | None:
    """FFmpeg stops where a chained Ogg file changes its format."""
    if not file.seekable():
        raise VfstreamError("the Ogg stream is damaged or changes its format; save it as a file first")
    with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        start = content.find(_OGG_LINK, after)
    return start if start >= 0 else None


def _audio_stream(container: InputContainer) -> av.AudioStream:
    """The default track, where there are several."""
    if not container.streams.audio:
        raise VfstreamError("there is no audio in it")
    stream = container.streams.best("audio") or container.streams.audio[0]
    assert isinstance(stream, av.AudioStream)
    if stream.codec_context is None:
        raise VfstreamError("FFmpeg has no decoder for its audio")
    return stream


def _to_samples(frames: list[AudioFrame]) -> Samples:
    """(samples, channels) from frames of one format."""
    values = np.concatenate([frame.to_ndarray() for frame in frames], axis=1)
    values = values.T if frames[0].format.is_planar else values.reshape(-1, frames[0].layout.nb_channels)
    samples = values.astype(np.float32, copy=False)
    if values.dtype.kind == "u":
        samples -= 128
    if values.dtype.kind != "f":
        samples *= 2.0 ** (1 - 8 * values.itemsize)
    return samples
