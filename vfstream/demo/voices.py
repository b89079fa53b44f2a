"""Synthetic people who can say any string of digits. clips/README.md says where the voices come from."""

from dataclasses import dataclass
from functools import cache
from importlib.resources import as_file, files

import numpy as np

from vfstream.audio.units import RATE, Samples
from vfstream.engine.outcome import Take
from vfstream.sources.files import read_audio

TAKES = 5
"""Recordings of each digit, for each voice: the first three enrol, the others answer."""
ENROLMENT_DIGITS = ("0123456789", "5083916274", "9472605318")
SLOT = RATE
"""In a clip of digits, digit d starts at sample d * SLOT."""
LONGEST = RATE * 3 // 4
"""No digit is longer. The codec smears the next one into the end of a slot."""

_PAUSE = RATE // 8
_MARGIN = RATE // 2
_SILENT = 0.002
"""Below this amplitude the end of a slot is padding."""
_HISS = 0.0005
"""No microphone gives digital silence: this is a floor of -66 dBFS."""


@dataclass(frozen=True)
class Voice:
    name: str

    def say(self, digits: str, take: int = 3) -> Take:
        """The digits, joined from one take of each. Takes 3 and 4 are not in the enrolment."""
        slots = _clip(f"{self.name}-digits-{take}").reshape(10, SLOT)
        parts = []
        for digit in digits:
            slot = slots[int(digit), :LONGEST]
            parts += [slot[: np.flatnonzero(np.abs(slot) > _SILENT)[-1]], np.zeros(_PAUSE, np.float32)]
        return Take(_with_noise_floor(np.concatenate(parts)), digits, f"{self.name} saying {digits}")

    def enrolment(self) -> list[Take]:
        """Three lines of all ten digits."""
        return [self.say(digits, take) for take, digits in enumerate(ENROLMENT_DIGITS)]

    def speech(self, part: int = 0) -> Take:
        """Free speech: part 0 is long enough to enrol from, and part 1 is a few seconds of other words."""
        return Take(_with_noise_floor(_clip(f"{self.name}-speech-{part}")), label=f"{self.name} talking")


OWNER = Voice("owner")
STRANGER = Voice("stranger")
NEIGHBOUR = Voice("neighbour")


def hiss(samples: int) -> Samples:
    """A microphone's noise floor, while nobody speaks."""
    return np.random.default_rng(samples).normal(0, _HISS, samples).astype(np.float32)


def _with_noise_floor(speech: Samples) -> Samples:
    padded = np.pad(speech, _MARGIN)
    return padded + hiss(len(padded))


@cache
def _clip(name: str) -> Samples:
    with as_file(files(__package__) / "clips" / f"{name}.opus") as path:
        return read_audio(path)
