"""Sample formats on the wire: raw PCM, G.711, and WAV chunks."""

import re
import struct
from collections.abc import Iterator
from contextlib import suppress
from typing import Literal, NamedTuple

import numpy as np

from vfstream.audio.units import Samples
from vfstream.errors import VfstreamError

Encoding = Literal["s16le", "s24le", "s32le", "f32le", "u8", "mulaw", "alaw"]
MAX_CHANNELS = 8
WRONG_FORMAT = "the audio is not in the declared format"

_WIDTHS: dict[Encoding, int] = {"s16le": 2, "s24le": 3, "s32le": 4, "f32le": 4, "u8": 1, "mulaw": 1, "alaw": 1}
_WAV_ENCODINGS: dict[tuple[int, int], Encoding] = {
    (1, 8): "u8",
    (1, 16): "s16le",
    (1, 24): "s24le",
    (1, 32): "s32le",
    (3, 32): "f32le",
    (6, 8): "alaw",
    (7, 8): "mulaw",
}
"""By format tag and bits a sample."""
_EXTENSIBLE = 0xFFFE
_MAX_WAV_SECTIONS = 16
_MAX_FLOAT = 100.0  # full scale is 1; far beyond it, the bytes are not floats
_CONTAINERS = {
    "Ogg": rb"OggS\0",
    "FLAC": rb"fLaC[\0\x80]",
    "MP3": rb"ID3[\2-\4]\0",
    "WebM or Matroska": rb"\x1a\x45\xdf\xa3",
    "MP4": rb"\0\0\0.ftyp",
    "AIFF": rb"FORM....AIF",
    "AU": rb"\.snd\0",
    "CAF": rb"caff\0",
    "AMR": rb"#!AMR",
    "big-endian or 64-bit WAV": rb"(?:RIFX|RF64)....WAVE",
}
_CONTAINER = re.compile(b"|".join(b"(%s)" % start for start in _CONTAINERS.values()), re.DOTALL)


class Format(NamedTuple):
    encoding: Encoding
    rate: int
    channels: int

    @property
    def frame_bytes(self) -> int:
        return _WIDTHS[self.encoding] * self.channels

    def __str__(self) -> str:
        return f"{self.channels} x {self.encoding} at {self.rate} Hz"


def _byte_tables() -> dict[Encoding, Samples]:
    """The value of each byte. In G.711 a byte is a sign, three bits of exponent and four of mantissa."""
    byte = np.arange(256)
    mu, a = 255 - byte, byte ^ 0x55
    mulaw = (((mu & 15) * 8 + 132) << (mu >> 4 & 7)) - 132
    exponent = a >> 4 & 7
    alaw = ((a & 15) * 16 + np.where(exponent, 264, 8)) << np.maximum(exponent - 1, 0)
    return {
        "u8": ((byte - 128) / 128).astype(np.float32),
        "mulaw": (np.where(mu & 128, -mulaw, mulaw) / 32768).astype(np.float32),
        "alaw": (np.where(a & 128, alaw, -alaw) / 32768).astype(np.float32),
    }


BYTE_TABLES = _byte_tables()


def decode(data: bytes | bytearray, pcm_format: Format) -> Samples:
    """(frames, channels), from the whole frames in `data`."""
    count = len(data) // pcm_format.frame_bytes * pcm_format.channels
    samples: Samples
    match pcm_format.encoding:
        case "s16le":
            samples = np.frombuffer(data, "<i2", count) * np.float32(2**-15)
        case "s24le":
            wide = np.zeros((count, 4), np.uint8)
            wide[:, 1:] = np.frombuffer(data, np.uint8, count * 3).reshape(count, 3)
            samples = wide.view("<i4").astype(np.float32) * np.float32(2**-31)
        case "s32le":
            samples = np.frombuffer(data, "<i4", count).astype(np.float32) * np.float32(2**-31)
        case "f32le":
            samples = np.frombuffer(data, "<f4", count).astype(np.float32)
            if not (np.abs(samples) <= _MAX_FLOAT).all():
                raise VfstreamError("the audio holds NaN, infinite or huge samples; check audio.format")
        case encoding:
            samples = BYTE_TABLES[encoding][np.frombuffer(data, np.uint8, count)]
    return samples.reshape(-1, pcm_format.channels)


def is_wav(payload: bytes) -> bool:
    return payload[:4] == b"RIFF" and payload[8:12] == b"WAVE"


def refuse_container(payload: bytes) -> None:
    """For a message that should hold raw samples."""
    if (found := _CONTAINER.match(payload)) and found.lastindex:
        name = list(_CONTAINERS)[found.lastindex - 1]
        raise VfstreamError(f"{WRONG_FORMAT}: it is {name}; send raw samples or WAV chunks")


def wav_sections(payload: bytes) -> Iterator[tuple[bytes, int, int]]:
    """The name, the start and the declared size of each section, as far as the payload goes."""
    position = 12
    for _ in range(_MAX_WAV_SECTIONS):
        if position + 8 > len(payload):
            return
        name, size = struct.unpack_from("<4sI", payload, position)
        yield name, position + 8, size
        position += 8 + size + size % 2


def read_wav(payload: bytes) -> tuple[Format, bytes]:
    """The format and the samples of a WAV chunk, by its real length: ESP32 satellites declare a wrong one."""
    pcm_format = None
    with suppress(struct.error):
        for name, position, size in wav_sections(payload):
            if name == b"fmt ":
                pcm_format = _wav_format(payload, position)
            elif name == b"data" and pcm_format:
                end = position + size + size % 2
                tagged = payload[end : end + 4] in (b"LIST", b"id3 ", b"ID3 ")
                return pcm_format, payload[position : position + size if tagged else None]
    raise VfstreamError("a WAV chunk has a broken header")


def _wav_format(payload: bytes, position: int) -> Format:
    tag, channels, rate, frame_bytes, bits = struct.unpack_from("<HHI4xHH", payload, position)
    if tag == _EXTENSIBLE:
        (tag,) = struct.unpack_from("<H", payload, position + 24)
    if tag == 1 and channels and frame_bytes in (2 * channels, 3 * channels, 4 * channels):
        # Such as 24 bits in 32. With 8, 16 or 32 bits, another frame size is a mistake in the header.
        bits = bits if bits in (8, 16, 32) else 8 * frame_bytes // channels
    if (tag, bits) not in _WAV_ENCODINGS or not 1 <= channels <= MAX_CHANNELS:
        raise VfstreamError(f"a WAV chunk of format {tag} with {bits} bits and {channels} channels is not supported")
    return Format(_WAV_ENCODINGS[tag, bits], rate, channels)
