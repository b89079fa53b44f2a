"""Sanderson and Paliwal's system: a person's mixture against a cohort's, and three ways of fusing features.

A modality is a feature, such as "mfcc", or several concatenated, such as "mfcc+macv".
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from vfstream.audio.detector import detect
from vfstream.audio.features import FEATURES, FeatureStream
from vfstream.audio.units import HOPS_PER_SECOND, Arrays, Floats
from vfstream.engine.frontend import Utterance
from vfstream.engine.mixture import Likelihoods, fit_mixture
from vfstream.papers.scale import bounds, scaled

COMPONENTS = 16
"""For each feature in a modality, so that every fusion has about as many parameters."""

Features = Mapping[str, Floats]

FUSIONS = ("concatenation", "opinion", "joint")
COMBINATIONS = ("mfcc+macv", "mfcc+cms", "cms+macv", "mfcc+macv+cms")
_JOINT_RANGE = 100
"""The top of equation 13: large, so that the nearest of the cohort dominates the sum."""

LOOK_SECONDS = 2.0
_MAX_FRAMES = 20 * HOPS_PER_SECOND
"""More would make a person's model better than the cohort's for every voice, and so lift strangers' scores."""
_ADAPTATION_SHARE = 0.25
"""Adaptation frames at most, for each frame of the enrolment."""


def frames_of(modality: str, features: Features) -> Floats:
    return np.hstack([features[name] for name in modality.split("+")])


def fit_person(modality: str, utterances: Sequence[Features]) -> Floats:
    frames = np.vstack([frames_of(modality, features) for features in utterances])
    return fit_mixture(frames, COMPONENTS * len(modality.split("+")))


def log_ratio(claimed: Floats, cohort: Floats) -> Floats:
    """Equations 7 and 9, from log likelihoods (...) and (..., cohort)."""
    best = cohort.max(axis=-1)
    ratio: Floats = claimed - best - np.log(np.exp(cohort - best[..., None]).mean(axis=-1))
    return ratio


@dataclass(frozen=True)
class Recipe:
    """Which features, and how they are fused."""

    fusion: str
    """One of `FUSIONS`, or "single" for a feature by itself."""
    features: str

    @property
    def name(self) -> str:
        return f"{self.fusion}:{self.features}"

    @property
    def modalities(self) -> list[str]:
        return [self.features] if self.fusion == "concatenation" else self.features.split("+")


RECIPES = (
    *(Recipe("single", feature) for feature in FEATURES),
    *(Recipe(fusion, features) for fusion in FUSIONS for features in COMBINATIONS),
)
MODALITIES = (*FEATURES, *COMBINATIONS)


@dataclass(frozen=True)
class Fusion:
    """A recipe with its fitted numbers, one of each for each modality. A lone modality uses none of them."""

    recipe: Recipe
    weights: Floats
    midpoints: Floats
    slopes: Floats

    def opinion(self, claimed: Floats, cohort: Floats) -> Floats:
        """From mean log likelihoods (..., modalities) and (..., cohort, modalities), one score for each claim."""
        return self.weigh(*self.normalise(claimed, cohort))

    def normalise(self, claimed: Floats, cohort: Floats) -> tuple[Floats, Floats]:
        """The half of `opinion` that does not depend on the weights."""
        if self.recipe.fusion == "joint":  # equation 13
            return _JOINT_RANGE * self._sigmoid(claimed), _JOINT_RANGE * self._sigmoid(cohort)
        ratios = log_ratio(claimed, np.moveaxis(cohort, -2, -1))
        return (self._sigmoid(ratios) if self.recipe.fusion == "opinion" else ratios), cohort  # equation 10

    def weigh(self, claimed: Floats, cohort: Floats) -> Floats:
        if self.recipe.fusion == "joint":  # equations 12, 14 and 15
            return log_ratio(claimed @ self.weights, cohort @ self.weights)
        return claimed @ self.weights  # equation 11

    def _sigmoid(self, values: Floats) -> Floats:
        squashed: Floats = (1 + np.tanh(self.slopes * (values - self.midpoints) / 2)) / 2
        return squashed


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

    def accumulator(self, candidates: Sequence[Arrays], cohort: Sequence[Arrays]) -> "CohortAccumulator":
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
