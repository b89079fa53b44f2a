"""Sanderson and Paliwal's three ways of fusing features."""

from dataclasses import dataclass

import numpy as np

from vfstream.audio.features import FEATURES
from vfstream.audio.units import Floats
from vfstream.papers.cohort import log_ratio

FUSIONS = ("concatenation", "opinion", "joint")
COMBINATIONS = ("mfcc+macv", "mfcc+cms", "cms+macv", "mfcc+macv+cms")
_JOINT_RANGE = 100
"""The top of equation 13: large, so that the nearest of the cohort dominates the sum."""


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
