"""Compares a sample of speech with the candidates' voiceprints and their cohort's, in one matrix product each."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from vfstream.audio.units import Arrays, Floats, Mask
from vfstream.scoring.ensemble import Sample
from vfstream.scoring.system import MAX_COHORT


class Evidence(NamedTuple):
    """What one sample is scored on, with a row for each candidate. Most of it is the sample's cosines."""

    centre: Floats
    """To the enrolment together with its augmentations."""
    versions: Floats
    """To each version of the enrolment that the voiceprint holds."""
    cohort: Floats
    """The mean of the sample's and the candidate's cosines to the candidate's cohort, times `cohort_weight`."""
    cohort_weight: Floats
    """n / (n + 1) for a cohort of n: one person says less about a site than nine."""
    rivals: Floats
    """To each person of the site, or -1 where they are not in the candidate's cohort."""
    quality: Mapping[str, Floats]
    """The enrolment's quality measures by name, and the sample's with `sample_` before it."""

    def rival_excess(self, margin: float) -> Floats:
        """How far the candidate is from leading their whole cohort by this margin."""
        excess: Floats = np.maximum(self.rivals.max(axis=1) - self.centre + margin, 0)
        return excess

    @classmethod
    def merged(cls, parts: Sequence["Evidence"], merge: Callable[[Sequence[Floats]], Floats]) -> "Evidence":
        """Applies `merge` to each term's values in all the parts."""
        centre, versions, cohort, weight, rivals, qualities = zip(*parts, strict=True)
        quality = {name: merge([each[name] for each in qualities]) for name in qualities[0]}
        return cls(merge(centre), merge(versions), merge(cohort), merge(weight), merge(rivals), quality)


def cohort_mask(candidates: int, cohort: int) -> Mask:
    """For a stack of the candidates and then the cohort. Fellow candidates fill up a cohort that is too small."""
    people = np.arange(candidates + cohort)
    mask: Mask = people[-MAX_COHORT - 1 :] != people[:candidates, None]
    return mask


class VoiceprintStack:
    def __init__(self, people: Sequence[Arrays], in_cohort: Mask, measures: Sequence[str], prefix: str = "") -> None:
        """`in_cohort` has a row for each of the first people, the candidates, and a column for each of the last.

        Each voiceprint holds `embeddings`, as `Ensemble.enrol` orders them, and the quality `measures`. All their
        names begin with `prefix`.
        """
        candidates, cohort = people[: len(in_cohort)], people[len(people) - in_cohort.shape[1] :]
        self._quality = {name: np.array([person[prefix + name] for person in candidates]) for name in measures}
        self._embeddings = np.array([person[prefix + "embeddings"] for person in candidates])
        self._in_cohort, self._cohort = in_cohort, np.array([person[prefix + "embeddings"][0] for person in cohort])
        self._weights = (in_cohort / (in_cohort.sum(axis=1, keepdims=True) + 1)).astype(np.float32)
        self._cohort_weight = self._weights.sum(axis=1)
        self._person_to_cohort = np.vecdot(self._embeddings[:, 0], self._weights @ self._cohort)

    def compare(self, sample: Sample) -> Evidence:
        cosines, cohort = self._embeddings @ sample.embedding, self._cohort @ sample.embedding
        own = {f"sample_{name}": np.full(len(cosines), value, np.float32) for name, value in sample.quality.items()}
        return Evidence(
            centre=cosines[:, 0],
            versions=cosines[:, 1:],
            cohort=(self._weights @ cohort + self._person_to_cohort) / 2,
            cohort_weight=self._cohort_weight,
            rivals=np.where(self._in_cohort, cohort, -1),
            quality=self._quality | own,
        )
