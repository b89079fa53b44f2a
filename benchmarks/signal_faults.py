"""How often the signal check flags healthy audio, and how often it names each fault.

    python -m benchmarks.signal_faults FOLDER [EVERY]

FOLDER holds rendered protocols. Every recording counts as it is, and one in EVERY (default 40) is also altered.
"""

import io
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from pathlib import Path

import numpy as np
import soundfile
import soxr

from vfstream.audio.faults import SignalCheck, find_fault
from vfstream.audio.pcm import Encoding, Format, decode
from vfstream.audio.units import RATE, Samples

Change = Callable[[Samples], tuple[Samples, int]]
"""From a recording with its peak at 1, to other samples and their rate."""

_SUBTYPES = {"s16le": "PCM_16", "s24le": "PCM_24", "s32le": "PCM_32", "f32le": "FLOAT", "u8": "PCM_U8"}
_SUBTYPES |= {"mulaw": "ULAW", "alaw": "ALAW", "s8": "PCM_S8"}


def sent(real: str, declared: Encoding, rate: int = RATE, gain: float = 0.5, endian: str = "LITTLE") -> Change:
    def change(samples: Samples) -> tuple[Samples, int]:
        file = io.BytesIO()
        soundfile.write(file, gain * soxr.resample(samples, RATE, rate), rate, _SUBTYPES[real], endian, "RAW")
        return decode(file.getvalue(), Format(declared, rate, 1))[:, 0], rate

    return change


def compressed(samples: Samples) -> tuple[Samples, int]:
    file = io.BytesIO()
    soundfile.write(file, samples / 2, RATE, format="OGG")
    return decode(file.getvalue()[4000:], Format("s16le", RATE, 1))[:, 0], RATE


def clipped(gain: float) -> Change:
    return lambda samples: ((gain * samples).clip(-1, 1) / 2, RATE)


def wrapped(gain: float) -> Change:
    return lambda samples: ((gain * samples + 1) % 2 - 1, RATE)


HEALTHY: dict[str, Change] = {
    "at -50 dB": sent("s16le", "s16le", gain=0.003),
    "clipped by 3.5 dB": clipped(1.5),
    "clipped by 6 dB": clipped(2),
    "1.5 times as fast": lambda samples: (soxr.resample(samples, 1.5, 1), RATE),
    "48 kHz": sent("s16le", "s16le", 48000),
    "8 kHz": sent("s16le", "s16le", 8000, 0.9),
    "mulaw": sent("mulaw", "mulaw", 8000),
    "quiet mulaw": sent("mulaw", "mulaw", 8000, 0.02),
    "alaw": sent("alaw", "alaw", 8000),
    "quiet alaw": sent("alaw", "alaw", 8000, 0.02),
    "u8": sent("u8", "u8"),
    "quiet u8": sent("u8", "u8", gain=0.05),
}
FAULTY: dict[str, Change] = {
    "clipped by 14 dB": clipped(5),
    "clipped by 22 dB": clipped(12),
    "clipped by 30 dB": clipped(30),
    "the same, resampled": lambda samples: (soxr.resample(clipped(30)(samples)[0], RATE, 44100), 44100),
    "wrapped by 6 dB": wrapped(2),
    "wrapped by 12 dB": wrapped(4),
    "wrapped by 26 dB": wrapped(20),
    "big-endian": sent("s16le", "s16le", endian="BIG"),
    "quiet big-endian": sent("s16le", "s16le", gain=0.02, endian="BIG"),
    "big-endian s32": sent("s32le", "s32le", endian="BIG"),
    "alaw as mulaw": sent("alaw", "mulaw", 8000),
    "mulaw as alaw": sent("mulaw", "alaw", 8000),
    "mulaw as u8": sent("mulaw", "u8", 8000),
    "u8 as mulaw": sent("u8", "mulaw", 8000),
    "s8 as u8": sent("s8", "u8"),
    "mulaw as s16": sent("mulaw", "s16le"),
    "u8 as s16": sent("u8", "s16le"),
    "s16 as mulaw": sent("s16le", "mulaw"),
    "s24 as s16": sent("s24le", "s16le"),
    "s32 as s16": sent("s32le", "s16le"),
    "f32 as s16": sent("f32le", "s16le"),
    "f32 as s32": sent("f32le", "s32le"),
    "Vorbis as s16": compressed,
    "stereo as mono": lambda samples: (samples.repeat(2), RATE),
    "swapped pairs": lambda samples: (samples[: len(samples) // 2 * 2].reshape(-1, 2)[:, ::-1].ravel(), RATE),
    "half-wave rectified": lambda samples: (samples.clip(0), RATE),
    "full-wave rectified": lambda samples: (np.abs(samples), RATE),
}


def streamed(samples: Samples, rate: int) -> str | None:
    """The first fault, asked as often as a door asks."""
    check, step = SignalCheck(rate), rate * 4 // 5
    for start in range(0, len(samples), step):
        check.push(samples[start : start + step])
        if fault := check.fault():
            return fault
    return None


def main(folder: str, every: str = "40") -> None:
    found: defaultdict[str, Counter[str | None]] = defaultdict(Counter)
    seconds = spent = 0.0
    for index, path in enumerate(sorted(Path(folder).rglob("*.wav"))):
        samples, rate = soundfile.read(path, dtype="float32")
        began = time.process_time()
        found["as recorded"][streamed(samples, rate)] += 1
        spent, seconds = spent + time.process_time() - began, seconds + len(samples) / rate
        if index % int(every) == 0 and rate == RATE:
            for name, change in (HEALTHY | FAULTY).items():
                found[name][
                    (streamed if name in HEALTHY else find_fault)(*change(samples / np.abs(samples).max()))
                ] += 1
    for name, counts in found.items():
        faults = "; ".join(f"{n} {fault.partition(': ')[2][:32]}" for fault, n in counts.most_common() if fault)
        print(f"{name:20} {1 - counts[None] / counts.total():7.2%} of {counts.total():5} flagged  {faults}")
    print(f"{1000 * spent / seconds:.2f} ms of CPU for a second of audio, over {seconds / 3600:.1f} h")


if __name__ == "__main__":
    main(*sys.argv[1:])
