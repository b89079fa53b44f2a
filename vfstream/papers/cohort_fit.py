"""Scoring utterances against mixtures, and fitting a fusion to validation trials as the first paper does."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from vfstream.audio.units import Floats, Mask
from vfstream.papers.cohort import Features, Fusion, frames_of, log_ratio
from vfstream.scoring.cohort import Recipe
from vfstream.scoring.error_rates import equal_error_rate, equal_error_threshold
from vfstream.scoring.mixture import Likelihoods

OPINION_THRESHOLD = 0.5
_WEIGHT_STEPS = 20
_INTERVAL = (0.005, 0.999)
"""The quantiles of validation values that a sigmoid has to cover."""
_SIGMOID_SPAN = 2.0
"""How far the sigmoid's argument moves over that interval."""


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


def score(modality: str, mixtures: Sequence[Floats], utterances: Sequence[Features]) -> Floats:
    """Mean log likelihoods (utterances, mixtures)."""
    rows = []
    for features in utterances:
        likelihoods = Likelihoods(mixtures)
        likelihoods.push(frames_of(modality, features))
        rows.append(likelihoods.means)
    return np.array(rows)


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
            return sum(errors(scores, genuine, OPINION_THRESHOLD))
        return equal_error_rate(scores[genuine], scores[~genuine])

    # A few hundred true claims make the very best weights a matter of luck. The centre of the best tenth is steadier.
    ranked = sorted(weight_grid(len(recipe.modalities)), key=cost)
    best = replace(fusion, weights=np.mean(ranked[: max(1, len(ranked) // 10)], axis=0))
    if recipe.fusion == "opinion":
        return best, OPINION_THRESHOLD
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
