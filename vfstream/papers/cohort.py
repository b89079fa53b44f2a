"""Sanderson and Paliwal's modality expert: a person's mixture against a cohort's.

A modality is a feature, such as "mfcc", or several concatenated, such as "mfcc+macv".
"""

from collections.abc import Mapping, Sequence

import numpy as np

from vfstream.audio.units import Floats
from vfstream.engine.mixture import fit_mixture

COMPONENTS = 16
"""For each feature in a modality, so that every fusion has about as many parameters."""

Features = Mapping[str, Floats]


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
