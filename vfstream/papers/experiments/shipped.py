"""The cohort, weights and thresholds that ship for the two papers' systems."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from vfstream.audio.scenes import Rng
from vfstream.audio.units import Arrays, Floats, Samples
from vfstream.lab.training.material import Places
from vfstream.papers import crossmatch_system
from vfstream.papers.cohort import fit_person
from vfstream.papers.cohort_fusion import MODALITIES, RECIPES
from vfstream.papers.cohort_system import LOOK_SECONDS, features_of, pooled
from vfstream.papers.experiments import cohort_fit, crossmatch_experiment
from vfstream.papers.experiments.folders import speaker_folders
from vfstream.papers.experiments.sites import Site, digit_sites, heard, scenes, speech_sites
from vfstream.papers.scale import fit_scale
from vfstream.papers.score_fusion import FUSIONS, NORMALISATIONS
from vfstream.sources.files import read_audio

_COHORT_VOICES = {"libri": 24, "commands": 12}
_SITE_VOICES = 36


def train(clips: Path) -> dict[str, Arrays]:
    """The arrays of "cohort" and "crossmatch", from a clips folder.

    The strangers that set the thresholds come from other corpora than the cohort, as a real door's do.
    """
    rng = np.random.default_rng(0)
    cohort = [voice for name, count in _COHORT_VOICES.items() for voice in _voices(clips / "train" / name, count, rng)]
    places = Places(clips, cohort)
    talkers = _voices(clips / "train/speechocean", _SITE_VOICES, rng)
    free = list(speech_sites(talkers, places, rng, look_seconds=LOOK_SECONDS))
    prompted = [site for name in ("arabic", "words") for site in digit_sites(clips / "digits" / name, places, rng)]
    return {
        "cohort": train_cohort(_cohort(cohort, places, rng), free, prompted),
        "crossmatch": train_crossmatch(prompted),
    }


def _voices(folder: Path, count: int, rng: Rng) -> list[Samples]:
    speakers = list(speaker_folders(folder, at_least=count).values())
    chosen = rng.choice(len(speakers), count, replace=False)
    return [np.concatenate([read_audio(path) for path in speakers[index]]) for index in chosen]


def _cohort(voices: Sequence[Samples], places: Places, rng: Rng) -> dict[str, Floats]:
    """The voices take turns at each kind of scene, so that no channel alone makes a stranger beat the cohort."""
    people = [pooled([heard(voice, scenes(places, rng)[index % 3], rng)]) for index, voice in enumerate(voices)]
    return {modality: np.stack([fit_person(modality, [person]) for person in people]) for modality in MODALITIES}


def train_cohort(cohort: dict[str, Floats], free: Sequence[Site], prompted: Sequence[Site]) -> Arrays:
    kinds = [[_trials(site, cohort) for site in sites] for sites in (free, prompted)]
    sites = [trials for kind in kinds for trials in kind]
    everything = cohort_fit.Trials(
        claimed={modality: np.concatenate([site.claimed[modality] for site in sites]) for modality in MODALITIES},
        cohort={modality: np.concatenate([site.cohort[modality] for site in sites]) for modality in MODALITIES},
        genuine=np.concatenate([site.genuine for site in sites]),
    )
    arrays = dict(cohort)
    for recipe in RECIPES:
        fusion, _ = cohort_fit.fit_fusion(recipe, everything)
        arrays[f"fusion:{recipe.name}"] = np.array([fusion.weights, fusion.midpoints, fusion.slopes])
        arrays[f"scales:{recipe.name}"] = np.array(
            [fit_scale([fusion.opinion(*site.of(recipe))[~site.genuine] for site in kind]) for kind in kinds]
        )
    return arrays


def _trials(site: Site, cohort: dict[str, Floats]) -> cohort_fit.Trials:
    people, attempts = [pooled(takes) for takes in site.enrolments], [features_of(one) for one in site.attempts]
    claimed, background = {}, {}
    for modality, mixtures in cohort.items():
        models = [*(fit_person(modality, [person]) for person in people), *mixtures]
        own, rest = np.hsplit(cohort_fit.score(modality, models, attempts), [len(people)])
        claimed[modality], background[modality] = own.ravel(), np.repeat(rest, len(people), axis=0)
    return cohort_fit.Trials(claimed, background, site.genuine.ravel())


def train_crossmatch(sites: Sequence[Site]) -> Arrays:
    genuine, strangers = [], []  # for each site, (answers, digits, 2)
    for site in sites:
        people = [crossmatch_system.enrol(takes, ()) for takes in site.enrolments]
        scores = np.array([crossmatch_system.expert_scores(people, one) for one in site.attempts]).swapaxes(1, 2)
        genuine.append(scores[site.genuine])
        strangers.append(scores[~site.genuine])
    own, foreign = (np.concatenate(scores).reshape(-1, 2) for scores in (genuine, strangers))
    arrays = {}
    for kind in NORMALISATIONS:
        normaliser, weights = crossmatch_experiment.fit_fusion(kind, own, foreign, "genuine")
        arrays[kind] = np.array([normaliser.offsets, normaliser.scales, weights])
        for fusion in FUSIONS:
            fused = [crossmatch_system.fuse(scores, normaliser, fusion, weights).mean(axis=1) for scores in strangers]
            arrays[f"scale:{kind}:{fusion}"] = fit_scale(fused)
    return arrays
