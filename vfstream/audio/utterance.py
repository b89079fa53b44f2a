"""Speech as the experts receive it: samples with their frames."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

import numpy as np

from vfstream.audio.units import HOP, HOPS_PER_SECOND, STEP_HOPS, Floats, Indices, Mask, Samples

Result = TypeVar("Result")


class Span(NamedTuple):
    """Where a digit was said, in hops from the start of its utterance."""

    digit: int
    start: int
    stop: int


@dataclass(frozen=True)
class Utterance:
    """Whole hops of audio, as the experts receive them. Short pauses are in it; long silences may have been cut out."""

    samples: Samples
    speech: Mask
    """For each hop, whether it holds speech."""
    energies: Floats
    """(hops, 80) mel filterbank energies."""
    spans: tuple[Span, ...] = ()
    """Empty for free speech."""
    phonetic_features: Floats = field(default_factory=lambda: np.zeros((0, 1), np.float32))
    """The TDNN's output for every two hops: the log odds of speech, then the phonetic features."""
    augmentations: tuple["Utterance", ...] = ()
    """For enrolment: the same hops in simulated environments, the last of them over a telephone."""
    weight: float = 1 / 12
    """Of an adaptation take, against the enrolment's 1."""
    _results: dict[object, Any] = field(default_factory=dict, init=False, repr=False, compare=False)

    @property
    def speech_seconds(self) -> float:
        return int(np.count_nonzero(self.speech)) / HOPS_PER_SECOND

    def once(self, compute: Callable[["Utterance"], Result]) -> Result:
        """`compute(self)`, kept, so that speech that is scored again does not go through a network again."""
        if compute not in self._results:
            self._results[compute] = compute(self)
        result: Result = self._results[compute]
        return result

    def pieces(self, count: int) -> list["Utterance"]:
        """With equal shares of the speech."""
        spoken = np.cumsum(self.speech[::STEP_HOPS])
        cuts = np.searchsorted(spoken, spoken[-1] * np.arange(1, count) / count)
        return [self.steps(steps) for steps in np.split(np.arange(len(spoken)), cuts)]

    def between(self, start: int, stop: int) -> "Utterance":
        """Like `steps` for one run of them, without a copy."""
        hops, step = slice(start * STEP_HOPS, stop * STEP_HOPS), STEP_HOPS * HOP
        samples = self.samples[start * step : stop * step]
        return Utterance(samples, self.speech[hops], self.energies[hops], (), self.phonetic_features[start:stop])

    def steps(self, kept: range | Indices) -> "Utterance":
        """These 20 ms steps alone, without spans."""
        hops = (np.asarray(kept, np.intp)[:, None] * STEP_HOPS + np.arange(STEP_HOPS)).ravel()
        samples = self.samples.reshape(-1, HOP)[hops].ravel()
        return Utterance(samples, self.speech[hops], self.energies[hops], (), self.phonetic_features[kept])


def join(parts: Sequence[Utterance]) -> Utterance:
    return Utterance(
        np.concatenate([part.samples for part in parts]),
        np.concatenate([part.speech for part in parts]),
        np.concatenate([part.energies for part in parts]),
        phonetic_features=np.concatenate([part.phonetic_features for part in parts]),
    )
