"""Fits the fusion's weights and its thresholds on visits whose talkers are known."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from itertools import accumulate

import numpy as np
from scipy import special

from vfstream.audio.augmentation import Rng
from vfstream.audio.units import Floats, Indices, Mask
from vfstream.engine.scoring import REJECT_BELOW, SETTING, Calibration, Ensemble, total
from vfstream.lab.metrics import equal_error_rate
from vfstream.lab.training.simulation import PersonStatistics

RATES = np.geomspace(3e-4, 0.1, 12)
CAUTION = 0.4
"""Thresholds aim at this share of a rate, since people and places that a fit has not met score higher."""

_HOME_SIZES = (1, 1, 1, 2, 3, 4, 6, 10, 20)
_PRIOR = 0.05
"""Of the owner, in the fit. Low, so that it attends to the scores near a door's threshold."""
_RIDGE = 3e-5
_RIDGE_ON_SETTING = 1e-3
_RIDGE_ON_QUALITY = 3e-2
"""Firm, because a set's speakers share their recording quality, and a loose fit learns the sets by it."""
_DIGITS_AS_FREE_SPEECH = 0.3
"""These people stand in for free speech in a language that the models do not know, where strangers score high."""
_STRANGERS_IN_FIT = 120_000


@dataclass(frozen=True)
class Looks:
    """A row for each look of each visit against each claim. A visit's looks against one claim are in order."""

    evidence: Floats
    conditions: Floats
    owner: Mask
    look: Indices
    """Counts from 0 in each visit."""

    @classmethod
    def joined(cls, parts: Sequence["Looks"]) -> "Looks":
        return cls(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(cls)))

    def of(self, experts: list[int]) -> "Looks":
        return replace(self, evidence=self.evidence[:, experts])


def looks_at(ensemble: Ensemble, site: Sequence[PersonStatistics], rng: Rng) -> Looks:
    """Every visit claims to be everyone, with the people split into homes of random sizes for each visit."""
    people = [ensemble.person(p.takes, digits=p.digits and rng.random() > _DIGITS_AS_FREE_SPEECH) for p in site]
    parts = []
    for talker, person in enumerate(site):
        for visit in person.visits:
            homes = rng.permutation(np.repeat(np.arange(len(site)), rng.choice(_HOME_SIZES, len(site)))[: len(site)])
            stack = ensemble.stack(people, (homes == homes[:, None]) & ~np.eye(len(site), dtype=np.bool_))
            so_far = accumulate(visit, lambda first, second: total([first, second]))
            compared = zip(
                *(ensemble.compare(ensemble.sample(statistics), stack) for statistics in so_far), strict=True
            )
            evidence, conditions = (np.concatenate(np.stack(column, axis=1)) for column in compared)
            owner = np.repeat(np.arange(len(site)) == talker, len(visit))
            parts.append(Looks(evidence, conditions, owner, np.tile(np.arange(len(visit)), len(site))))
    return Looks.joined(parts)


def in_shared_rooms(looks: Looks, reach: Sequence[float]) -> Looks:
    """Draws all cosines of each visit towards one, by a random share of up to `reach` for each expert.

    A real room, noise and microphone make all their voices more alike than simulated ones do. From this the fit learns
    to take a site's own likeness out, and to trust an expert less where no other person shows it.
    """
    pull = np.random.default_rng(0).random(len(looks.look))[np.arange(len(looks.look)) - looks.look]
    pull = (pull[:, None] * reach)[..., None]
    cohort_weight = looks.conditions[:, None, -1:]
    evidence = looks.evidence.copy()
    evidence[..., :2] += pull * (1 - evidence[..., :2])
    evidence[..., 2:4] += pull * (cohort_weight - evidence[..., 2:4])
    return replace(looks, evidence=evidence)


def fit(blank: Calibration, looks: Looks) -> Calibration:
    weighted = replace(blank, weights=_fit_weights(looks, np.random.default_rng(0)))
    highest = peaks(weighted.score(looks.evidence, looks.conditions), looks.look)
    return with_thresholds(weighted, highest[~looks.owner[looks.look == 0]], RATES)


def cross_validate(sets: Sequence[Looks]) -> tuple[float, float]:
    """Each set under a fit to the others: the mean EER of first looks, and the share of owners' visits that fail
    at the one threshold that lets in 0.1% of strangers."""
    eers, highest = [], []
    for looks in sets:
        rest = Looks.joined([other for other in sets if other is not looks])
        scores = fit(Calibration.blank([], np.zeros(0), np.zeros(0)), rest).score(looks.evidence, looks.conditions)
        first = looks.look == 0
        eers.append(equal_error_rate(scores[first & looks.owner], scores[first & ~looks.owner]))
        highest.append(peaks(scores, looks.look))
    every, owner = np.concatenate(highest), np.concatenate([looks.owner[looks.look == 0] for looks in sets])
    return float(np.mean(eers)), float(np.mean(every[owner] < np.quantile(every[~owner], 0.999)))


def _fit_weights(looks: Looks, rng: Rng) -> Floats:
    """Logistic regression by Newton's method. A weight varies with the conditions only as far as the data insist."""
    strangers = rng.permutation(np.flatnonzero(~looks.owner))[:_STRANGERS_IN_FIT]
    rows = np.concatenate([np.flatnonzero(looks.owner), strangers])
    owner = looks.owner[rows]
    evidence, to_evidence = _standardised(looks.evidence[rows].reshape(len(rows), -1))
    conditions, to_conditions = _standardised(looks.conditions[rows])
    terms = (evidence[:, :, None] * conditions[:, None, :]).reshape(len(rows), -1)
    ridge = np.full((evidence.shape[1], conditions.shape[1]), _RIDGE_ON_QUALITY)
    ridge[:, -len(SETTING) :] = _RIDGE_ON_SETTING
    ridge[0, -len(SETTING) :] = ridge[:, 0] = _RIDGE
    ridge[0, 0] = 0
    shares = np.where(owner, _PRIOR / owner.sum(), (1 - _PRIOR) / len(strangers))
    weights = np.zeros(ridge.size)
    for _ in range(30):
        belief = special.expit(terms @ weights.astype(np.float32) + special.logit(_PRIOR))
        slope = (shares * (belief - owner)).astype(np.float32) @ terms + ridge.ravel() * weights
        scaled = terms * np.sqrt(shares * belief * (1 - belief) + 1e-12).astype(np.float32)[:, None]
        step = np.linalg.solve(scaled.T @ scaled + np.diag(ridge.ravel()), slope)
        weights -= step / max(1, np.abs(step).max())
        if np.abs(step).max() < 0.01:
            break
    fitted: Floats = to_evidence @ weights.reshape(ridge.shape) @ to_conditions.T
    return fitted.astype(np.float32)


def _standardised(columns: Floats) -> tuple[Floats, Floats]:
    """A one and then the columns at unit spread, and the matrix that makes those from a one and the columns."""
    mean, spread = columns.mean(axis=0, dtype=np.float64), columns.std(axis=0, dtype=np.float64) + 1e-3
    matrix = np.diag([1, *1 / spread])
    matrix[0, 1:] = -mean / spread
    return np.column_stack([np.ones(len(columns)), (columns - mean) / spread]).astype(np.float32), matrix


def peaks(scores: Floats, look: Indices) -> Floats:
    """For each visit and claim, the highest score before it was rejected: what a threshold has to keep out."""
    firsts = np.flatnonzero(look == 0)
    rejections: Indices = np.cumsum(scores < REJECT_BELOW) - (scores < REJECT_BELOW)
    over: Mask = rejections > rejections[np.arange(len(look)) - look]
    return np.maximum.reduceat(np.where(over, -np.inf, scores), firsts)


def with_thresholds(calibration: Calibration, strangers: Floats, rates: Floats) -> Calibration:
    """From the `peaks` of strangers' visits."""
    return replace(calibration, rates=rates, thresholds=np.quantile(strangers, 1 - CAUTION * rates, method="higher"))
