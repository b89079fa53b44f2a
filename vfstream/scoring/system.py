"""What the engine needs of a scoring system, and the false accept rates that one can be held to."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from vfstream.audio.units import Arrays, Floats
from vfstream.audio.utterance import Utterance
from vfstream.errors import VfstreamError

MAX_COHORT = 32
"""People of the site that a claim is compared with, so that its cost does not grow with the store."""
LOOK_SECONDS = 1.5
"""Free speech between two looks at the evidence."""

DEFAULT_FALSE_ACCEPT_RATE = 0.001
MAX_FALSE_ACCEPT_RATE = 0.05
"""Under 0.1, so that 0.1 written for 0.1% is refused."""


def check_false_accept_rate(rate: float) -> float:
    if not 0 < rate <= MAX_FALSE_ACCEPT_RATE:
        raise VfstreamError(
            f"a false accept rate is a fraction above 0 and up to {MAX_FALSE_ACCEPT_RATE}, not {rate}; "
            "for 0.1%, write 0.001"
        )
    return rate


@dataclass(frozen=True)
class Bounds:
    """A score below `reject` ends in a rejection, and one at or above `accept` in an accept."""

    reject: float
    accept: float


class ScoreAccumulator(Protocol):
    """The evidence of one attempt."""

    def prepare(self, utterance: Utterance) -> None:
        """Does the costly part of `add` ahead of time, for speech that may never count. It changes no score."""
        ...

    def add(self, utterance: Utterance) -> Floats:
        """Count the next answer, or the next segment of free speech. Returns each candidate's score so far."""
        ...


class System(Protocol):
    """Experts, their fusion and their thresholds. Read-only, and shared between threads."""

    @property
    def fingerprint(self) -> str:
        """Changes whenever voiceprints have to be rebuilt."""
        ...

    @property
    def description(self) -> str:
        """Its experts, in a phrase."""
        ...

    @property
    def min_speech_seconds(self) -> float:
        """Free speech to gather before the first look at the evidence."""
        ...

    @property
    def needs_digits(self) -> bool:
        """Whether it can score prompted digits only."""
        ...

    def enrol(self, enrolment: Sequence[Utterance], adaptation: Sequence[Utterance]) -> Arrays:
        """A voiceprint's arrays. No adaptation take may count for more than its weight."""
        ...

    def accumulator(self, candidates: Sequence[Arrays], cohort: Sequence[Arrays]) -> ScoreAccumulator:
        """Start an attempt. The `cohort` is people enrolled at the same site who are not candidates."""
        ...

    def bounds(self, false_accept_rate: float) -> Bounds:
        """Bounds that hold a whole visit to that rate, for one candidate. Equal bounds decide at the first look."""
        ...


def bounds_among(system: System, false_accept_rate: float, candidates: int) -> Bounds:
    """A stranger has one chance with each candidate, so the candidates share the rate."""
    return system.bounds(check_false_accept_rate(false_accept_rate) / max(candidates, 1))
