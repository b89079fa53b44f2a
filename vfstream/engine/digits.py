"""A person's own digits as chains of states, and how well speech fits them.

A state is a direction in the front end's phonetic features, now and 80 ms before, so a model needs three examples of a
word and no knowledge of its language. Each state lasts one 20 ms step at least, so the number of states bounds how fast
a digit can be.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np

from vfstream.audio.units import Arrays, Floats, Indices
from vfstream.scoring.experts import unit
from vfstream.scoring.viterbi import Viterbi, entries

DIGITS = 10
CONTEXT_STEPS = 4
"""A step is described together with the one so many before it."""
STEPS_PER_STATE = 2
"""In the enrolment, on average."""

_PREFIX = "prompt_"
_SHARPNESS = 7.0
"""Log likelihood to one unit of cosine."""
_WORST_COSINE = -1.0
"""Against the best state's: one spoilt step must not outweigh a whole digit."""
_QUIET_WEIGHT = 0.3
_WRONG_ACTIVITY = 1.5
"""The cost of a step of speech where the digit has silence, or the reverse."""
_SPEECH_IN_GAP = 2.8
_WHITENING = 0.95
_DIMENSIONS = 60
_OVERLAP_STEPS = 2
_OUTER_STEPS = 15


def _speech(phonetic_features: Floats) -> Floats:
    return 0.5 + 0.5 * np.tanh(phonetic_features[:, :1] / 3)


def _with_context(phonetic_features: Floats) -> Floats:
    now = phonetic_features[:, 1:]
    return np.hstack([now[np.maximum(np.arange(len(now)) - CONTEXT_STEPS, 0)], now])


@dataclass(frozen=True)
class Topology:
    """Numbers the states: digit by digit, and last the gap, which stands for whatever lies between digits."""

    counts: Indices

    @cached_property
    def _firsts(self) -> list[int]:
        return [0, *np.cumsum(self.counts).tolist()]

    @property
    def gap(self) -> int:
        return self._firsts[-1]

    def chain(self, said: str) -> Indices:
        """The states of a string, with a gap before, between and after its digits."""
        states = [self.gap]
        for digit in map(int, said):
            states += [*range(self._firsts[digit], self._firsts[digit + 1]), self.gap]
        return np.array(states)

    def alone(self) -> Indices:
        """Each digit's chain, made as long as the longest with further gaps."""
        positions = np.arange(-1, self.counts.max() + 1)
        inside = (positions >= 0) & (positions < self.counts[:, None])
        return np.where(inside, np.array(self._firsts[:-1])[:, None] + positions, self.gap)

    def evenly(self, said: str, starts: Sequence[float], stops: Sequence[float]) -> "Alignment":
        """A first guess, in which a digit's states share its steps equally."""
        edges = [np.linspace(a, b, self.counts[int(d)] + 1) for d, a, b in zip(said, starts, stops, strict=True)]
        return Alignment(said, self.chain(said), np.concatenate([[0], *edges]).astype(np.intp))


@dataclass(frozen=True)
class Alignment:
    said: str
    chain: Indices
    entered: Indices
    """The step at which each state of the chain begins."""

    def bounds(self) -> tuple[Indices, Indices]:
        """Each digit's first step, and the step after its last."""
        gaps = np.flatnonzero(self.chain == self.chain[0])
        return self.entered[gaps[:-1] + 1], self.entered[gaps[1:]]

    def states(self, steps: int) -> Indices:
        return np.repeat(self.chain, np.diff(self.entered, append=steps))

    def sums(self, values: Floats) -> Floats:
        """From a value for each step, its sum over the first gap, the first digit, and so on to the last gap."""
        sums: Floats = np.add.reduceat(values, np.sort(np.concatenate([[0], *self.bounds()])))
        return sums


@dataclass(frozen=True)
class DigitFit:
    """How well each digit of an aligned string was said."""

    fits: Floats
    """Its mean log likelihood for a step: 0 if no other state ever fits better."""
    gaps: Floats
    """The same for a gap in its place, as if nothing had been said there."""
    others: Floats
    """(digits said, 10): each digit's log likelihood in that place, less that of the one said."""


@dataclass(frozen=True)
class DigitModel:
    counts: Indices
    whitening: Floats
    """A linear discriminant analysis: it plays down what varies from take to take, and keeps what parts the states."""
    directions: Floats
    """(conditions, states, features): as enrolled, in noise, over a telephone. The closest counts."""
    activity: Floats
    """How often each state is speech: the closure of a stop is not."""

    @cached_property
    def topology(self) -> Topology:
        return Topology(self.counts)

    def to_arrays(self) -> Arrays:
        return {_PREFIX + field.name: getattr(self, field.name) for field in fields(self)}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "DigitModel":
        return cls(*(arrays[_PREFIX + field.name] for field in fields(cls)))

    @staticmethod
    def is_in(arrays: Arrays) -> bool:
        return _PREFIX + "counts" in arrays

    @classmethod
    def train(cls, topology: Topology, states: Indices, conditions: Sequence[Sequence[Floats]]) -> "DigitModel":
        """From each step's state and, for each condition, one or more versions of the steps' phonetic features."""
        member = (states == np.arange(topology.gap)[:, None]).astype(np.float32)
        average = member / np.maximum(member.sum(axis=1, keepdims=True), 1)
        versions = [unit(np.array(list(map(_with_context, condition)))) for condition in conditions]
        every = np.concatenate(versions)
        means = average @ every.mean(axis=0)
        errors = np.concatenate((every - member.T @ means)[:, states < topology.gap])
        variances, axes = np.linalg.eigh(errors.T @ errors)
        whitening = axes / np.sqrt(_WHITENING * variances / variances.mean() + 1 - _WHITENING)
        whitening = whitening @ np.linalg.eigh((means @ whitening).T @ (means @ whitening))[1][:, -_DIMENSIONS:]
        directions = unit(np.array([average @ version.mean(axis=0) @ whitening for version in versions]))
        return cls(topology.counts, whitening, directions, average @ _speech(conditions[0][0])[:, 0])

    def _cosines(self, phonetic_features: Floats) -> Floats:
        whitened = unit(_with_context(phonetic_features) @ self.whitening)
        cosines: Floats = (whitened @ self.directions.transpose(0, 2, 1)).max(axis=0)
        return cosines

    def likeness(self, phonetic_features: Floats) -> float:
        """How close the speech lies to this person's states, in any order."""
        return float(self._cosines(phonetic_features)[phonetic_features[:, 0] > 0].max(axis=1).mean())

    def emissions(self, phonetic_features: Floats) -> Floats:
        """(steps, states and the gap) log likelihoods.

        They are relative to the state that fits each step best, so a path's score says how far it falls short of
        free choice, whatever the noise does to all states alike.
        """
        speech = _speech(phonetic_features)
        cosines = self._cosines(phonetic_features)
        cosines -= cosines.max(axis=1, keepdims=True)
        weights = speech * (_SHARPNESS * (1 - _QUIET_WEIGHT)) + _SHARPNESS * _QUIET_WEIGHT
        scores = np.maximum(cosines, _WORST_COSINE) * weights - _WRONG_ACTIVITY * np.square(speech - self.activity)
        return np.concatenate([scores, -_SPEECH_IN_GAP * speech], axis=1)

    @staticmethod
    def speech(scores: Floats) -> Floats:
        """From emissions, each step's probability of being speech."""
        return scores[:, -1] / -_SPEECH_IN_GAP

    def align(self, scores: Floats, said: str, trellis: Floats | None = None) -> Alignment:
        """From emissions, and their trellis if a decoder has made it already. Too few steps are shared evenly."""
        chain = self.topology.chain(said)
        if len(scores) < len(chain):
            return Alignment(said, chain, np.arange(len(chain)) * len(scores) // len(chain))
        return Alignment(
            said, chain, entries(Viterbi(chain.shape).push(scores[:, chain]) if trellis is None else trellis)
        )

    def read(self, scores: Floats, aligned: Alignment) -> DigitFit:
        """Tries all ten digits in each place, over all the steps between its neighbours."""
        starts, stops = aligned.bounds()
        first = np.maximum(np.append(starts[0] - _OUTER_STEPS, stops[:-1] - _OVERLAP_STEPS), 0)
        last = np.minimum(np.append(starts[1:] + _OVERLAP_STEPS, stops[-1] + _OUTER_STEPS), len(scores))
        steps = np.minimum(first + np.arange((last - first).max())[:, None], len(scores) - 1)
        alone, positions, said = self.topology.alone(), np.arange(len(starts)), list(map(int, aligned.said))
        trellis = Viterbi((len(starts), *alone.shape)).push(scores[steps][..., alone])
        totals = np.maximum(trellis[last - first - 1, positions][:, np.arange(DIGITS), self.counts + 1], -1e3)
        along = aligned.sums(scores[np.arange(len(scores)), aligned.states(len(scores))])
        fits, gaps = (sums[1::2] / np.maximum(stops - starts, 1) for sums in (along, aligned.sums(scores[:, -1])))
        return DigitFit(fits, gaps, totals - totals[positions, said, None])
