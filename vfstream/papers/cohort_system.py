"""Sanderson and Paliwal's system, with a shipped cohort."""

import math
from collections.abc import Sequence

import numpy as np

from vfstream.audio.detector import detect
from vfstream.audio.features import FEATURES, FeatureStream
from vfstream.audio.units import HOPS_PER_SECOND, Arrays, Floats
from vfstream.engine.mixture import Likelihoods
from vfstream.engine.utterance import Utterance
from vfstream.papers.cohort import Features, fit_person, frames_of
from vfstream.papers.cohort_fusion import Fusion, Recipe
from vfstream.papers.scale import bounds, scaled

LOOK_SECONDS = 2.0
_MAX_FRAMES = 20 * HOPS_PER_SECOND
"""More would make a person's model better than the cohort's for every voice, and so lift strangers' scores."""
_ADAPTATION_SHARE = 0.25
"""Adaptation frames at most, for each frame of the enrolment."""


def features_of(utterance: Utterance, stream: FeatureStream | None = None) -> Features:
    """Of the hops that the paper's own detector takes for speech, since the thresholds were set with it."""
    return (stream or FeatureStream()).push(utterance.samples, detect(utterance.samples))


def pooled(utterances: Sequence[Utterance], limit: int = _MAX_FRAMES) -> Features:
    """The utterances' frames, thinned evenly to at most `limit`."""
    parts = [features_of(utterance) for utterance in utterances]
    count = sum(len(part["mfcc"]) for part in parts)
    kept = np.linspace(0, count, min(count, limit), endpoint=False).astype(int)
    return {name: np.vstack([part[name] for part in parts])[kept] for name in FEATURES}


class CohortSystem:
    """`models` holds each modality's cohort, and each recipe's fusion and its scales for free speech and for digits."""

    min_speech_seconds = LOOK_SECONDS
    needs_digits = False
    bounds = staticmethod(bounds)

    def __init__(self, recipe: Recipe, models: Arrays) -> None:
        self._cohorts = {modality: models[modality] for modality in recipe.modalities}
        self._fusion = Fusion(recipe, *models[f"fusion:{recipe.name}"])
        self._scales = models[f"scales:{recipe.name}"]
        self.fingerprint = f"cohort-1:{','.join(recipe.modalities)}"

    def enrol(self, enrolment: Sequence[Utterance], adaptation: Sequence[Utterance]) -> Arrays:
        frames = [pooled(enrolment)]
        if adaptation:
            frames.append(pooled(adaptation, int(_ADAPTATION_SHARE * len(frames[0]["mfcc"]))))
        # A model of ten words scores a stranger who says them higher than a model of free speech does.
        prompted = np.array(any(utterance.spans for utterance in enrolment))
        return {"prompted": prompted} | {modality: fit_person(modality, frames) for modality in self._cohorts}

    def tally(self, candidates: Sequence[Arrays], others: Sequence[Arrays]) -> "CohortAccumulator":
        """The site's other people play no part, so one enrolled person is as safe as many."""
        experts = {
            modality: Likelihoods([*(person[modality] for person in candidates), *cohort])
            for modality, cohort in self._cohorts.items()
        }
        return CohortAccumulator(
            experts, self._fusion, self._scales[[int(person["prompted"]) for person in candidates]]
        )


class CohortAccumulator:
    """Each expert scores the candidates and then the cohort."""

    def __init__(self, experts: dict[str, Likelihoods], fusion: Fusion, scales: Floats) -> None:
        self._features = FeatureStream()
        self._experts = experts
        self._fusion = fusion
        self._scales = scales
        self._seconds = 0.0

    def add(self, utterance: Utterance) -> Floats:
        features = features_of(utterance, self._features)
        for modality, expert in self._experts.items():
            expert.push(frames_of(modality, features))
        self._seconds += len(features["mfcc"]) / HOPS_PER_SECOND
        means = np.column_stack([expert.means for expert in self._experts.values()])
        claimed, cohort = np.split(means, [len(self._scales)])
        # Less speech than the thresholds were set for spreads strangers' scores wider.
        trust = math.sqrt(min(1, self._seconds / LOOK_SECONDS))
        return trust * scaled(self._fusion.opinion(claimed, cohort), self._scales.T)
