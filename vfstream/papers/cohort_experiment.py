"""Sanderson and Paliwal's experiment: 5 utterances a speaker to train, 3 to validate and 2 to test."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from vfstream.audio.detector import detect
from vfstream.audio.features import FeatureStream
from vfstream.audio.units import Floats, Indices
from vfstream.errors import EnrolmentError, VfstreamError
from vfstream.papers.cohort import Features, Trials, errors, fit_fusion, fit_person, mean_likelihoods
from vfstream.papers.folders import speaker_folders
from vfstream.scoring.cohort import RECIPES, Recipe
from vfstream.sources.files import read_audio

_UTTERANCES = 10
_TRAIN = 5
_VALIDATION, _TEST = slice(0, 3), slice(3, 5)  # of those left after training
_COHORT = 10

WHOLE_MEAN = (Recipe("single", "cms"), Recipe("joint", "mfcc+macv+cms"))
"""The recipes that are run again with the whole utterance's mean in CMS."""


class Outcome(NamedTuple):
    """Errors on the test part, in %."""

    false_accepts: float
    false_rejects: float
    weights: list[float]

    @property
    def total(self) -> float:
        return self.false_accepts + self.false_rejects


@dataclass(frozen=True)
class CohortResults:
    speakers: int
    true_claims: int
    impostor_claims: int
    outcomes: Mapping[Recipe, Outcome]
    whole_mean: Mapping[Recipe, Outcome]


def run(folder: Path, recipes: Sequence[Recipe] = RECIPES) -> CohortResults:
    """Weights and thresholds come from the validation part, and every figure from the test part."""
    speakers = {name: _read(name, paths) for name, paths in speaker_folders(folder, at_least=_COHORT + 2).items()}
    count = len(speakers)
    rng = np.random.default_rng(0)
    cohorts = np.array([rng.choice(np.delete(np.arange(count), own), _COHORT, replace=False) for own in range(count)])
    modalities = {modality for recipe in (*recipes, *WHOLE_MEAN) for modality in recipe.modalities}
    likelihoods = {modality: _score_all(modality, speakers) for modality in modalities}
    centred = {
        name: [{"cms": features["mfcc"] - features["mfcc"].mean(axis=0)} for features in utterances]
        for name, utterances in speakers.items()
    }
    genuine = _trials(likelihoods, cohorts, _TEST).genuine
    return CohortResults(
        speakers=count,
        true_claims=int(genuine.sum()),
        impostor_claims=int((~genuine).sum()),
        outcomes=_outcomes(recipes, likelihoods, cohorts),
        whole_mean=_outcomes(WHOLE_MEAN, likelihoods | {"cms": _score_all("cms", centred)}, cohorts),
    )


def _read(folder: Path, paths: Sequence[Path]) -> list[Features]:
    if len(paths) < _UTTERANCES:
        raise VfstreamError(f"{folder} holds {len(paths)} recordings, and each speaker needs {_UTTERANCES}")
    utterances: list[Features] = []
    for path in paths[:_UTTERANCES]:
        samples = read_audio(path)
        if not np.isfinite(samples).all() or not (speech := detect(samples)).any():
            raise VfstreamError(f"{path}: no speech was found in it")
        utterances.append(FeatureStream().push(samples, speech))
    return utterances


def _score_all(modality: str, speakers: Mapping[Path, Sequence[Features]]) -> Floats:
    """Mean log likelihoods (talker, utterance, model)."""
    mixtures = []
    for name, utterances in speakers.items():
        try:
            mixtures.append(fit_person(modality, utterances[:_TRAIN]))
        except EnrolmentError as error:
            raise VfstreamError(f"{name}: {error}") from error
    return np.array([mean_likelihoods(modality, mixtures, utterances[_TRAIN:]) for utterances in speakers.values()])


def _trials(likelihoods: Mapping[str, Floats], cohorts: Indices, part: slice) -> Trials:
    """Every utterance against every claim, except those whose cohort its talker is in."""
    talker, claim = np.nonzero(~(cohorts == np.arange(len(cohorts))[:, None, None]).any(axis=2))
    takes = np.arange(part.start, part.stop)
    talker, claim, take = np.repeat(talker, len(takes)), np.repeat(claim, len(takes)), np.tile(takes, len(talker))
    return Trials(
        claimed={name: table[talker, take, claim] for name, table in likelihoods.items()},
        cohort={name: table[talker[:, None], take[:, None], cohorts[claim]] for name, table in likelihoods.items()},
        genuine=talker == claim,
    )


def _outcomes(recipes: Sequence[Recipe], likelihoods: Mapping[str, Floats], cohorts: Indices) -> dict[Recipe, Outcome]:
    validation, test = _trials(likelihoods, cohorts, _VALIDATION), _trials(likelihoods, cohorts, _TEST)
    outcomes = {}
    for recipe in recipes:
        fusion, threshold = fit_fusion(recipe, validation)
        false_accepts, false_rejects = errors(fusion.opinion(*test.of(recipe)), test.genuine, threshold)
        outcomes[recipe] = Outcome(100 * false_accepts, 100 * false_rejects, fusion.weights.tolist())
    return outcomes
