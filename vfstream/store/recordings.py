"""The stored form of a take: a signed byte that scales it, then 24-bit FLAC.

Scaling by a power of two keeps 16-bit audio exact, and keeps the precision of very quiet or very loud float audio.
"""

import io
import struct

import numpy as np
import soundfile

from vfstream.audio.units import RATE, Samples

_FULL_SCALE_BITS = 23


def encode(samples: Samples) -> bytes:
    exponent = int(np.clip(np.frexp(np.abs(samples).max())[1], -127, 127))
    steps = np.ldexp(samples.astype(np.float64), _FULL_SCALE_BITS - exponent).round()
    flac = io.BytesIO()
    words = np.minimum(steps, 2**_FULL_SCALE_BITS - 1).astype(np.int32) << 8
    soundfile.write(flac, words, RATE, "PCM_24", format="FLAC")
    return struct.pack("b", exponent) + flac.getvalue()


def decode(data: bytes) -> Samples:
    (exponent,) = struct.unpack_from("b", data)
    words, _ = soundfile.read(io.BytesIO(data[1:]), dtype="int32")
    samples: Samples = np.ldexp((words >> 8).astype(np.float32), exponent - _FULL_SCALE_BITS)
    return samples
