"""Sanderson and Paliwal's system: a person's mixture against a cohort's, and three ways of fusing features.

A modality is a feature, such as "mfcc", or several concatenated, such as "mfcc+macv". This is the method as
published, which `reproduce` runs. `scoring.cohort` is its form for a door.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from vfstream.audio.units import Floats
from vfstream.scoring.cohort import Recipe
from vfstream.scoring.mixture import fit_mixture

COMPONENTS = 16
"""For each feature in a modality, so that every fusion has about as many parameters."""

Features = Mapping[str, Floats]

_JOINT_RANGE = 100
"""The top of equation 13: large, so that the nearest of the cohort dominates the sum."""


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
