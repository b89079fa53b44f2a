"""What the engine needs from a way of scoring voices. Listening, prompts and stopping are the same for all."""

from collections.abc import Sequence
from typing import Protocol

from vfstream.audio.units import Arrays, Floats
from vfstream.engine.outcome import Bounds, check_false_accept_rate
from vfstream.engine.utterance import Utterance

MAX_COHORT = 32
"""People of the site that a claim is compared with, so that its cost does not grow with the store."""
LOOK_SECONDS = 1.5
"""Free speech between two looks at the evidence."""


class ScoreAccumulator(Protocol):
    """The evidence of one attempt."""

    def add(self, utterance: Utterance) -> Floats:
        """Count the next answer, or the next stretch of free speech. Returns each candidate's score so far."""
        ...


class System(Protocol):
    """Experts, their fusion and their thresholds. Read-only, and shared between threads."""

    @property
    def fingerprint(self) -> str:
        """Changes whenever voiceprints have to be rebuilt."""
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
        """A voiceprint's arrays. The enrolment must outweigh the adaptation takes, however many those are."""
        ...

    def tally(self, candidates: Sequence[Arrays], others: Sequence[Arrays]) -> ScoreAccumulator:
        """Start an attempt. `others` are people enrolled at the same site who are not candidates."""
        ...

    def bounds(self, false_accept_rate: float) -> Bounds:
        """Bounds that hold a whole visit to that rate, for one candidate. Equal bounds decide at the first look."""
        ...


def bounds_among(system: System, false_accept_rate: float, candidates: int) -> Bounds:
    """A stranger has one chance with each candidate, so the candidates share the rate."""
    return system.bounds(check_false_accept_rate(false_accept_rate) / max(candidates, 1))
