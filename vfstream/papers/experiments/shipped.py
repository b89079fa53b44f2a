"""The cohort, weights and thresholds that ship for the two papers' systems."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from vfstream.audio.augmentation import Rng
from vfstream.audio.units import Arrays, Floats, Samples
from vfstream.lab.training.data import EnvironmentSampler
from vfstream.papers import crossmatch
from vfstream.papers.cohort import LOOK_SECONDS, MODALITIES, RECIPES, features_of, fit_person, pooled
from vfstream.papers.crossmatch import FUSIONS, NORMALISATIONS
from vfstream.papers.experiments import cohort_fit, crossmatch_experiment
from vfstream.papers.experiments.folders import speaker_folders
from vfstream.papers.experiments.trial_sets import (
    TrialSet,
    augmented_utterance,
    digit_trial_sets,
    environments,
    speech_trial_sets,
)
from vfstream.papers.scale import fit_scale
from vfstream.sources.files import read_audio

_COHORT_VOICES = {"libri": 24, "commands": 12}
_SITE_VOICES = 36


def train(clips: Path) -> dict[str, Arrays]:
    """The arrays of "cohort" and "crossmatch", from a clips folder.

    The strangers that set the thresholds come from other corpora than the cohort, as a real door's do.
    """
    rng = np.random.default_rng(0)
    cohort = [voice for name, count in _COHORT_VOICES.items() for voice in _voices(clips / "train" / name, count, rng)]
    sampler = EnvironmentSampler(clips, cohort)
    talkers = _voices(clips / "train/speechocean", _SITE_VOICES, rng)
    free = list(speech_trial_sets(talkers, sampler, rng, look_seconds=LOOK_SECONDS))
    prompted = [
        trial_set
        for name in ("arabic", "words")
        for trial_set in digit_trial_sets(clips / "digits" / name, sampler, rng)
    ]
    return {
        "cohort": train_cohort(_cohort(cohort, sampler, rng), free, prompted),
        "crossmatch": train_crossmatch(prompted),
    }


def _voices(folder: Path, count: int, rng: Rng) -> list[Samples]:
    speakers = list(speaker_folders(folder, at_least=count).values())
    chosen = rng.choice(len(speakers), count, replace=False)
    return [np.concatenate([read_audio(path) for path in speakers[index]]) for index in chosen]


def _cohort(voices: Sequence[Samples], sampler: EnvironmentSampler, rng: Rng) -> dict[str, Floats]:
    """The voices take turns at each kind of environment, so that no channel alone makes a stranger beat the cohort."""
    people = [
        pooled([augmented_utterance(voice, environments(sampler, rng)[index % 3], rng)])
        for index, voice in enumerate(voices)
    ]
    return {modality: np.stack([fit_person(modality, [person]) for person in people]) for modality in MODALITIES}


def train_cohort(cohort: dict[str, Floats], free: Sequence[TrialSet], prompted: Sequence[TrialSet]) -> Arrays:
    kinds = [[_trials(trial_set, cohort) for trial_set in trial_sets] for trial_sets in (free, prompted)]
    trial_sets = [trials for kind in kinds for trials in kind]
    everything = cohort_fit.Trials(
        claimed={
            modality: np.concatenate([trial_set.claimed[modality] for trial_set in trial_sets])
            for modality in MODALITIES
        },
        cohort={
            modality: np.concatenate([trial_set.cohort[modality] for trial_set in trial_sets])
            for modality in MODALITIES
        },
        genuine=np.concatenate([trial_set.genuine for trial_set in trial_sets]),
    )
    arrays = dict(cohort)
    for recipe in RECIPES:
        fusion, _ = cohort_fit.fit_fusion(recipe, everything)
        arrays[f"fusion:{recipe.name}"] = np.array([fusion.weights, fusion.midpoints, fusion.slopes])
        arrays[f"scales:{recipe.name}"] = np.array(
            [
                fit_scale([fusion.opinion(*trial_set.of(recipe))[~trial_set.genuine] for trial_set in kind])
                for kind in kinds
            ]
        )
    return arrays


def _trials(trial_set: TrialSet, cohort: dict[str, Floats]) -> cohort_fit.Trials:
    people, attempts = (
        [pooled(takes) for takes in trial_set.enrolments],
        [features_of(one) for one in trial_set.attempts],
    )
    claimed, cohort_scores = {}, {}
    for modality, mixtures in cohort.items():
        models = [*(fit_person(modality, [person]) for person in people), *mixtures]
        own, rest = np.hsplit(cohort_fit.score(modality, models, attempts), [len(people)])
        claimed[modality], cohort_scores[modality] = own.ravel(), np.repeat(rest, len(people), axis=0)
    return cohort_fit.Trials(claimed, cohort_scores, trial_set.genuine.ravel())


def train_crossmatch(trial_sets: Sequence[TrialSet]) -> Arrays:
    genuine, strangers = [], []  # for each trial set, (answers, digits, 2)
    for trial_set in trial_sets:
        people = [crossmatch.enrol(takes, ()) for takes in trial_set.enrolments]
        scores = np.array([crossmatch.expert_scores(people, one) for one in trial_set.attempts]).swapaxes(1, 2)
        genuine.append(scores[trial_set.genuine])
        strangers.append(scores[~trial_set.genuine])
    own, foreign = (np.concatenate(scores).reshape(-1, 2) for scores in (genuine, strangers))
    arrays = {}
    for kind in NORMALISATIONS:
        normaliser, weights = crossmatch_experiment.fit_fusion(kind, own, foreign, "genuine")
        arrays[kind] = np.array([normaliser.offsets, normaliser.scales, weights])
        for fusion in FUSIONS:
            fused = [crossmatch.fuse(scores, normaliser, fusion, weights).mean(axis=1) for scores in strangers]
            arrays[f"scale:{kind}:{fusion}"] = fit_scale(fused)
    return arrays
