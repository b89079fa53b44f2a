"""The speech of one attempt, for the neural and cohort systems.

Each look scores all the speech so far. Scores are never added up, since answers in one place share their errors.
"""

from collections.abc import Callable, Sequence

import numpy as np

from vfstream.audio.floor import BLOCK
from vfstream.audio.units import HOP, Floats
from vfstream.audio.utterance import Utterance, join
from vfstream.scoring.ensemble import Ensemble, Statistics, total
from vfstream.scoring.streams import StreamExpert, StreamFeatures


class Accumulator:
    def __init__(self, ensemble: Ensemble, score: Callable[[Sequence[Utterance]], Floats]) -> None:
        self._score = score
        self._streams = {name: expert for name, expert in ensemble.experts.items() if isinstance(expert, StreamExpert)}
        self._utterances: list[Utterance] = []
        self._followed: list[Utterance] = []
        self._sums: list[Statistics] = []

    def follow(self, parts: Sequence[Utterance]) -> None:
        """Only the streams can start early. A network needs the mean of the whole answer first."""
        if not self._streams:
            return
        if not self._followed or list(map(id, parts[: len(self._followed)])) != list(map(id, self._followed)):
            self._features, self._followed, self._sums = StreamFeatures(), [], []
        for part in parts[len(self._followed) :]:
            if len(part.samples) % BLOCK:
                return
            self._push(part)

    def add(self, utterance: Utterance) -> Floats:
        if self._followed:
            self._finish(utterance)
        self._utterances.append(utterance)
        return self._score(self._utterances)

    def _finish(self, utterance: Utterance) -> None:
        """Completes the streams' statistics, unless something that was followed has been cut out of the answer."""
        hops = len((start := join(self._followed)).speech)
        samples, speech = utterance.samples, utterance.speech
        if np.array_equal(start.samples, samples[: hops * HOP]) and np.array_equal(start.speech, speech[:hops]):
            self._push(Utterance(samples[hops * HOP :], speech[hops:], utterance.energies[hops:]))
            for name, statistics in total(self._sums).items():
                utterance.keep(self._streams[name].statistics, statistics)
        self._followed = []

    def _push(self, part: Utterance) -> None:
        features = self._features.push(part)
        self._sums = [total([*self._sums, {name: e.accumulate(features) for name, e in self._streams.items()}])]
        self._followed.append(part)
