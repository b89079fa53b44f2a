"""Sanderson and Paliwal's system: a person's mixture against a cohort's, and three ways of fusing features.

A modality is a feature, such as "mfcc", or several concatenated, such as "mfcc+macv". This is the method as
published, which `reproduce` runs. `scoring.cohort` is its form for a door.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from vfstream.audio.units import Floats, Mask
from vfstream.scoring.cohort import Recipe
from vfstream.scoring.error_rates import equal_error_rate, equal_error_threshold
from vfstream.scoring.mixture import Likelihoods, fit_mixture

_COMPONENTS = 16
"""For each feature in a modality, so that every fusion has about as many parameters."""

Features = Mapping[str, Floats]

_JOINT_RANGE = 100
"""The top of equation 13: large, so that the nearest of the cohort dominates the sum."""
_OPINION_THRESHOLD = 0.5
_WEIGHT_STEPS = 20
_INTERVAL = (0.005, 0.999)
"""The quantiles of validation values that a sigmoid has to cover."""
_SIGMOID_SPAN = 2.0
"""How far the sigmoid's argument moves over that interval."""


def _frames(modality: str, features: Features) -> Floats:
    return np.hstack([features[name] for name in modality.split("+")])


def fit_person(modality: str, utterances: Sequence[Features]) -> Floats:
    frames = np.vstack([_frames(modality, features) for features in utterances])
    return fit_mixture(frames, _COMPONENTS * len(modality.split("+")))


def mean_likelihoods(modality: str, mixtures: Sequence[Floats], utterances: Sequence[Features]) -> Floats:
    """Mean log likelihoods (utterances, mixtures)."""
    rows = []
    for features in utterances:
        likelihoods = Likelihoods(mixtures)
        likelihoods.push(_frames(modality, features))
        rows.append(likelihoods.means)
    return np.array(rows)


def log_ratio(claimed: Floats, cohort: Floats) -> Floats:
    """Equations 7 and 9, from log likelihoods (...) and (..., cohort)."""
    best = cohort.max(axis=-1)
    ratio: Floats = claimed - best - np.log(np.exp(cohort - best[..., None]).mean(axis=-1))
    return ratio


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


@dataclass(frozen=True)
class Trials:
    """Mean log likelihoods for each modality."""

    claimed: Mapping[str, Floats]
    """(trials,)"""
    cohort: Mapping[str, Floats]
    """(trials, cohort)"""
    genuine: Mask

    def of(self, recipe: Recipe) -> tuple[Floats, Floats]:
        """The arguments of `Fusion.opinion`."""
        return (
            np.stack([self.claimed[modality] for modality in recipe.modalities], axis=-1),
            np.stack([self.cohort[modality] for modality in recipe.modalities], axis=-1),
        )


def errors(scores: Floats, genuine: Mask, threshold: float) -> tuple[float, float]:
    """The shares of false accepts and of false rejects."""
    return float(np.mean(scores[~genuine] >= threshold)), float(np.mean(scores[genuine] < threshold))


def fit_fusion(recipe: Recipe, trials: Trials) -> tuple[Fusion, float]:
    """The fusion, and its threshold for equal errors."""
    claimed, cohort = trials.of(recipe)
    genuine = trials.genuine
    fusion = _with_sigmoids(recipe, claimed, cohort, genuine)
    normalised = fusion.normalise(claimed, cohort)

    def cost(weights: Floats) -> float:
        scores = replace(fusion, weights=weights).weigh(*normalised)
        if recipe.fusion == "opinion":
            return sum(errors(scores, genuine, _OPINION_THRESHOLD))
        return equal_error_rate(scores[genuine], scores[~genuine])

    # A few hundred true claims make the very best weights a matter of luck. The centre of the best tenth is steadier.
    ranked = sorted(weight_grid(len(recipe.modalities)), key=cost)
    best = replace(fusion, weights=np.mean(ranked[: max(1, len(ranked) // 10)], axis=0))
    if recipe.fusion == "opinion":
        return best, _OPINION_THRESHOLD
    scores = best.weigh(*normalised)
    return best, equal_error_threshold(scores[genuine], scores[~genuine])


def weight_grid(count: int) -> list[Floats]:
    """Every set of weights that sums to one, the most even first so that those win a tie."""
    steps = [step for step in product(range(_WEIGHT_STEPS + 1), repeat=count) if sum(step) == _WEIGHT_STEPS]
    return [np.array(step) / _WEIGHT_STEPS for step in sorted(steps, key=max)]


def _with_sigmoids(recipe: Recipe, claimed: Floats, cohort: Floats, genuine: Mask) -> Fusion:
    if recipe.fusion == "joint":
        low, high = np.quantile(claimed, _INTERVAL, axis=0)
        midpoints = (low + high) / 2
    else:
        opinions = log_ratio(claimed, np.moveaxis(cohort, -2, -1))
        low, high = np.quantile(opinions, _INTERVAL, axis=0)
        midpoints = np.array([equal_error_threshold(column[genuine], column[~genuine]) for column in opinions.T])
    even = np.full(len(midpoints), 1 / len(midpoints))
    return Fusion(recipe, even, midpoints, _SIGMOID_SPAN / np.maximum(high - low, 1e-6))
