"""The speech of one attempt, for the neural and cohort systems.

Each look scores all the speech so far. Scores are never added up, since answers in one place share their errors.
"""

from collections.abc import Callable, Sequence

from vfstream.audio.units import Floats
from vfstream.audio.utterance import Utterance
from vfstream.scoring.ensemble import Ensemble


class Accumulator:
    def __init__(self, ensemble: Ensemble, score: Callable[[Sequence[Utterance]], Floats]) -> None:
        self._ensemble, self._score = ensemble, score
        self._utterances: list[Utterance] = []

    def prepare(self, utterance: Utterance) -> None:
        self._ensemble.statistics(utterance)

    def add(self, utterance: Utterance) -> Floats:
        self._utterances.append(utterance)
        return self._score(self._utterances)
