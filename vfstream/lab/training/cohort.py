"""Trains `--system cohort` and `--model none`: each modality's UBM and projection, and each recipe's thresholds."""

import logging
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import GaussianMixture
from sklearn.utils.extmath import randomized_svd

from vfstream.audio.units import Arrays, Floats, Indices, Mask
from vfstream.audio.utterance import Utterance
from vfstream.errors import EnrolmentError
from vfstream.lab.training.fusion import by_claim, fit_scale
from vfstream.lab.training.prepared import ALIGNMENT_GAINS, PreparedPerson
from vfstream.lab.training.projections import fit_projection, speaker_means
from vfstream.scoring.calibration import Projection, Scale
from vfstream.scoring.cohort import (
    BUILT_IN,
    MODALITIES,
    NETWORK,
    RECIPES,
    CohortCalibration,
    Recipe,
    comparer,
    fuse,
    voiceprint,
    with_barcodes,
)
from vfstream.scoring.digit_barcodes import barcode_score, mean_scorer
from vfstream.scoring.ensemble import Ensemble
from vfstream.scoring.experts import Expert, unit
from vfstream.scoring.stack import Evidence
from vfstream.scoring.streams import StreamExpert, columns, stream_features

FILES = {"cohort": RECIPES, "builtin": (BUILT_IN,)}

_SIZES = {"mfcc": (64, 80), "cms": (96, 80), "macv": (32, 40)}
"""Components, and nuisance axes."""
_CONCATENATED_SIZE = (64, 60)
_FRAMES_A_COMPONENT = 300
_EM_STEPS = 10
_MARGIN, _BUILT_IN_MARGIN = 0.03, 0.02
"""On the thresholds of `fuse`, which differ from set to set. Those of `with_barcodes` hardly do, and get none."""

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Models:
    """Every modality's, and the small network's projection."""

    ensemble: Ensemble
    ubms: Mapping[str, Floats]
    usual_cepstra: Floats


class CohortLooks(NamedTuple):
    """As `fusion.Looks`, with the evidence of each expert."""

    evidence: Mapping[str, Evidence]
    barcodes: Floats
    """Not a number for free speech."""
    penalties: Floats
    margins: Floats
    owner: Mask
    look: Indices


def fit_models(excerpts: Iterable[tuple[int, Utterance]], network: Expert) -> Models:
    """From training speech in many environments, each excerpt with its speaker."""
    rows = [(who, stream_features(one), network.vector(network.statistics(one))) for who, one in excerpts]
    talkers, features, embeddings = zip(*(row for row in rows if len(row[1])), strict=True)
    speakers, frames = np.array(talkers), np.vstack(features)
    ubms, experts, projections = {}, dict[str, Expert](), []
    for modality in MODALITIES:
        components, axes = _SIZES.get(modality, _CONCATENATED_SIZE)
        step = max(1, len(frames) // (components * _FRAMES_A_COMPONENT))
        ubms[modality] = _fit_ubm(frames[::step, columns(modality)], components)
        experts[modality] = expert = StreamExpert(modality, ubms[modality])
        vectors = unit(np.array([expert.vector(expert.accumulate(own)) for own in features]))
        projections.append(_stream_projection(modality, vectors, speakers, axes))
    projections.append(fit_projection(NETWORK, np.array(embeddings), speakers, share=0, strength=2))
    cepstra = [own[:, columns("mfcc")] for own in features]
    means = np.array([own.mean(axis=0) for own in cepstra])
    centred = np.vstack([own - mean for own, mean in zip(cepstra, means, strict=True)])
    usual = np.vstack([means.mean(axis=0), _whitening(means), _whitening(centred)]).astype(np.float32)
    return Models(Ensemble(experts | {NETWORK: network}, projections), ubms, usual)


def _fit_ubm(frames: Floats, components: int) -> Floats:
    spread = frames.std(axis=0, dtype="f8")
    mixture = GaussianMixture(
        components,
        covariance_type="diag",
        max_iter=_EM_STEPS,
        reg_covar=0.01,
        init_params="random_from_data",
        random_state=0,
    )
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # the number of iterations is fixed
        mixture.fit(frames / spread)
    return np.column_stack([mixture.weights_, mixture.means_ * spread, mixture.covariances_ * spread**2]).astype("f4")


def _stream_projection(modality: str, vectors: Floats, speakers: Indices, count: int) -> Projection:
    """Shrinks the main axes of one speaker's variation to the size of the last."""
    _, sizes, axes = randomized_svd(vectors - speaker_means(vectors, speakers), count, n_iter=3, random_state=0)
    return Projection(modality, vectors.mean(axis=0), axes, 1 - sizes[-1] / sizes)


def _whitening(rows: Floats) -> Floats:
    variances, axes = np.linalg.eigh(np.cov(rows.T))
    matrix: Floats = axes / np.sqrt(variances)
    return matrix


def looks_at(models: Models, sites: Iterable[Sequence[PreparedPerson]]) -> CohortLooks:
    """Every visit claims to be everyone at its site. There is no cohort, since one only lowers a score."""
    visits = [visit for people in sites for visit in _visits(models, people)]
    evidence = {n: Evidence.merged([visit.evidence[n] for visit in visits], np.concatenate) for n in visits[0].evidence}
    return CohortLooks(evidence, *map(np.concatenate, zip(*(visit[1:] for visit in visits), strict=True)))


def _visits(models: Models, people: Sequence[PreparedPerson]) -> Iterator[CohortLooks]:
    ensemble, enrolled = models.ensemble, {}
    for index, person in enumerate(people):
        try:
            enrolled[index] = voiceprint(ensemble, models.usual_cepstra, person.enrolment)
        except EnrolmentError as error:
            log.warning("left out: %s", error)
    voiceprints = list(enrolled.values())
    compare = comparer(ensemble, voiceprints, np.zeros((len(enrolled), 1), np.bool_))
    barcodes, unmatched = mean_scorer(barcode_score, voiceprints), np.full(len(enrolled), np.nan)
    penalties, margins = np.array([(person["penalty"], person["margin"]) for person in voiceprints]).T
    for talker, person in enumerate(people):
        for looks in person.visits:
            each = list(map(compare, looks))
            yield CohortLooks(
                {name: by_claim([evidence[name] for evidence in each]) for name in ensemble.experts},
                np.column_stack([barcodes(speech) if speech[0].spans else unmatched for speech in looks]).ravel(),
                penalties.repeat(len(looks)),
                margins.repeat(len(looks)),
                np.equal(list(enrolled), talker).repeat(len(looks)),
                np.tile(np.arange(len(looks)), len(enrolled)),
            )


def fit_file(models: Models, recipes: Sequence[Recipe], basis: Floats, sets: Sequence[CohortLooks]) -> Arrays:
    """The scale is fitted without the barcodes, on digits too: they stand in for free speech in other languages."""
    arrays: dict[str, Floats] = {}
    barcodes, penalties, margins, owner, look = map(np.concatenate, zip(*(looks[1:] for looks in sets), strict=True))
    barcodes = barcodes + ~owner * ALIGNMENT_GAINS[-1]
    for recipe in recipes:
        ubms = {name: models.ubms[name] for name in recipe.modalities if name != NETWORK}
        projections = [models.ensemble.projections[name] for name in recipe.modalities]
        fused = np.concatenate([fuse(recipe, looks.evidence) for looks in sets])
        scale, line = fit_scale(fused - penalties, owner, look), None
        margin = _BUILT_IN_MARGIN if recipe == BUILT_IN else _MARGIN
        scale = replace(scale, thresholds=scale.thresholds + scale.slope * margin)
        if recipe == BUILT_IN:
            digits, raw = np.isfinite(barcodes), with_barcodes(fused - margins, barcodes) - penalties
            prompted = fit_scale(raw[digits], owner[digits], look[digits])
            line = np.polyfit(_raw_thresholds(prompted), _raw_thresholds(scale), 1)
        arrays |= CohortCalibration(recipe, ubms, projections, models.usual_cepstra, scale, basis, line).to_arrays()
    return arrays


def _raw_thresholds(scale: Scale) -> Floats:
    return (scale.thresholds - scale.offset) / scale.slope
