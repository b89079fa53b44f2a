"""Several experts together: from speech to their statistics, and from those to the vectors that are compared."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from vfstream.audio.augmentation import change_speed
from vfstream.audio.filterbank import Filterbank
from vfstream.audio.units import HOP, STEP_HOPS, Arrays, Floats
from vfstream.audio.utterance import Utterance
from vfstream.scoring.calibration import Projection
from vfstream.scoring.experts import Expert, contrast, unit

Statistics = Mapping[str, Floats]
"""By expert."""


class Sample(NamedTuple):
    """Speech as one vector, with its quality measures."""

    embedding: Floats
    quality: Mapping[str, float]


class Ensemble:
    def __init__(self, experts: Mapping[str, Expert], projections: Sequence[Projection]) -> None:
        self.experts = dict(experts)
        self.projections = {projection.expert: projection for projection in projections}

    def statistics(self, utterance: Utterance) -> Statistics:
        return {name: utterance.once(expert.statistics) for name, expert in self.experts.items()}

    def vectors(self, utterances: Sequence[Utterance]) -> Arrays:
        """Each expert's unit vector for all this speech."""
        return self._projected(self._unprojected(utterances))

    def embed(self, utterances: Sequence[Utterance]) -> Floats:
        """One unit vector. The cosine of two is the mean of the experts' cosines."""
        return joined(self.vectors(utterances))

    def sample(self, utterances: Sequence[Utterance]) -> Sample:
        """`length` is the natural log of the vector's length, before it is normalised or projected."""
        vectors = self._unprojected(utterances)
        lengths = np.log([np.linalg.norm(vector) for vector in vectors.values()])
        contrasts, seconds = zip(*((one.once(contrast), one.speech_seconds) for one in utterances), strict=True)
        quality = {"length": float(lengths.mean()), "contrast": float(np.average(contrasts, weights=seconds))}
        return Sample(joined(self._projected(vectors)), quality)

    def rows(self, groups: Sequence[Sequence[Utterance]]) -> Arrays:
        """For each expert, a row for each group of utterances."""
        each = list(map(self.vectors, groups))
        return {name: np.array([vectors[name] for vectors in each]) for name in self.experts}

    def enrol(self, enrolment: Sequence[Utterance], adaptation: Sequence[Utterance] = ()) -> Arrays:
        """For each expert, the centre of the versions and then each version: as recorded, and each augmentation."""
        versions = self._versions(enrolment)
        if adaptation:
            later = [(take.weight, self._versions([take])) for take in adaptation]
            versions = {name: unit(rows + sum(w * own[name] for w, own in later)) for name, rows in versions.items()}
        return {name: np.vstack([unit(rows[0] + rows.sum(axis=0)), rows]) for name, rows in versions.items()}

    def _versions(self, takes: Sequence[Utterance]) -> Arrays:
        return self.rows(list(zip(*((take, *take.augmentations) for take in takes), strict=True)))

    def _projected(self, vectors: Arrays) -> Arrays:
        return {name: self.projections[name].apply(vector) for name, vector in vectors.items()}

    def _unprojected(self, utterances: Sequence[Utterance]) -> Arrays:
        summed = total(list(map(self.statistics, utterances)))
        return {name: expert.vector(summed[name]) for name, expert in self.experts.items()}


def joined(vectors: Arrays) -> Floats:
    """The experts' vectors side by side, at length one."""
    return unit(np.hstack(list(vectors.values())))


def total(parts: Sequence[Statistics]) -> Statistics:
    return {name: sum((part[name] for part in parts[1:]), first) for name, first in parts[0].items()}


def at_speed(utterance: Utterance, speed: float) -> Utterance:
    """As another voice, with the person's own words, room and microphone. It has no phonetic features or spans."""
    samples = change_speed(utterance.samples, speed)
    hops = len(samples) // (STEP_HOPS * HOP) * STEP_HOPS
    samples = samples[: hops * HOP]
    return Utterance(samples, utterance.speech[(np.arange(hops) * speed).astype(np.intp)], Filterbank().push(samples))
