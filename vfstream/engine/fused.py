"""The default system: every expert, fused into one calibrated score."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from vfstream.audio.units import Arrays, Floats
from vfstream.engine.calibration import Calibration
from vfstream.engine.ensemble import Lineup, Panel, Sample, Statistics
from vfstream.engine.outcome import Bounds
from vfstream.engine.system import LOOK_SECONDS, MAX_COHORT
from vfstream.engine.utterance import Utterance


@dataclass(frozen=True)
class FusedSystem:
    panel: Panel
    calibration: Calibration
    fingerprint: str
    min_speech_seconds = LOOK_SECONDS
    needs_digits = False

    def enrol(self, enrolment: Sequence[Utterance], adaptation: Sequence[Utterance]) -> Arrays:
        digits = any(take.spans for take in enrolment)
        return self.panel.person(self._versions(enrolment), self._versions(adaptation), digits=digits)

    def _versions(self, takes: Sequence[Utterance]) -> list[list[Statistics]]:
        return [[self.panel.listen(version) for version in (take, *take.copies)] for take in takes]

    def tally(self, candidates: Sequence[Arrays], others: Sequence[Arrays]) -> "FusedAccumulator":
        """A candidate's peers are the others, and fellow candidates where those are too few."""
        people = np.arange(len(candidates) + len(others))
        peers = people[-MAX_COHORT - 1 :] != people[: len(candidates), None]
        return FusedAccumulator(self, self.panel.lineup([*candidates, *others], peers))

    def bounds(self, false_accept_rate: float) -> Bounds:
        return self.calibration.bounds(false_accept_rate)


class FusedAccumulator:
    """Adds up what was heard, not the scores: answers in one place share their errors."""

    def __init__(self, system: FusedSystem, lineup: Lineup) -> None:
        self._system, self._lineup = system, lineup
        self._sample: Sample | None = None

    def add(self, utterance: Utterance) -> Floats:
        panel = self._system.panel
        self._sample = panel.extend(self._sample, utterance)
        return self._system.calibration.score(*panel.compare(self._sample, self._lineup))
