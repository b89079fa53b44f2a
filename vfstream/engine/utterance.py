"""A stretch of a stream, as the experts receive it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from vfstream.audio.units import HOPS_PER_SECOND, Floats, Mask, Samples


class Span(NamedTuple):
    """Where a digit was said, in hops from the start of its utterance."""

    digit: int
    start: int
    stop: int


@dataclass(frozen=True)
class Utterance:
    """Whole hops of audio. Short pauses are in it; long silences may have been cut out."""

    samples: Samples
    speech: Mask
    """For each hop, whether it holds speech."""
    energies: Floats
    """(hops, 80) mel filterbank energies."""
    spans: tuple[Span, ...] = ()
    """Empty for free speech."""
    sounds: Floats = field(default_factory=lambda: np.zeros((0, 1), np.float32))
    """The sound network's output for every two hops: the log odds of speech, then a description of the sound."""
    copies: tuple["Utterance", ...] = ()
    """For enrolment: the same hops as heard in other places, the last of them over a telephone."""

    @property
    def speech_seconds(self) -> float:
        return int(np.count_nonzero(self.speech)) / HOPS_PER_SECOND


def join(parts: Sequence[Utterance], spans: tuple[Span, ...] = ()) -> Utterance:
    return Utterance(
        np.concatenate([part.samples for part in parts]),
        np.concatenate([part.speech for part in parts]),
        np.concatenate([part.energies for part in parts]),
        spans,
        np.concatenate([part.sounds for part in parts]),
    )
