"""Fits the score's scale and its thresholds on visits whose talkers are known."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from sklearn.linear_model import LogisticRegression

from vfstream.audio.augmentation import Rng
from vfstream.audio.units import Floats, Indices, Mask
from vfstream.lab.training.simulation import EmbeddedPerson
from vfstream.scoring.calibration import REJECT_BELOW, Scale
from vfstream.scoring.neural import MEASURES
from vfstream.scoring.stack import Evidence, VoiceprintStack

RATES = np.geomspace(1e-4, 0.1, 13)
CAUTION = 0.8
"""Thresholds aim at this share of a rate, since people and places that a fit has not met score higher."""

_HOME_SIZES = (1, 1, 1, 2, 3, 4, 6, 10, 20)
_PRIOR = 0.05
"""Of the owner, in a fit. Low, so that it attends to the scores near a door's threshold."""
_TAIL = 0.02


@dataclass(frozen=True)
class Looks:
    """A row for each look of each visit against each claim. A visit's looks against one claim are in order."""

    evidence: Evidence
    owner: Mask
    look: Indices
    """Counts from 0 in each visit."""

    @classmethod
    def joined(cls, parts: Sequence["Looks"]) -> "Looks":
        evidence = Evidence.merged([part.evidence for part in parts], np.concatenate)
        return cls(evidence, np.concatenate([p.owner for p in parts]), np.concatenate([p.look for p in parts]))


def by_claim(looks: Sequence[Evidence]) -> Evidence:
    """One visit's looks as rows, claim after claim. Only the closest rival is kept, so that any sites can be joined."""
    evidence = Evidence.merged(looks, lambda terms: np.stack(terms, axis=1).reshape(-1, *terms[0].shape[1:]))
    return evidence._replace(rivals=evidence.rivals.max(axis=1, keepdims=True))


def looks_at(site: Sequence[EmbeddedPerson], rng: Rng) -> Looks:
    """Every visit claims to be everyone, with the people split into homes of random sizes for each visit."""
    people, parts = [person.voiceprint for person in site], []
    for talker, person in enumerate(site):
        for visit in person.visits:
            homes = rng.permutation(np.repeat(np.arange(len(site)), rng.choice(_HOME_SIZES, len(site)))[: len(site)])
            stack = VoiceprintStack(people, (homes == homes[:, None]) & ~np.eye(len(site), dtype=np.bool_), MEASURES)
            evidence = by_claim(list(map(stack.compare, visit)))
            owner = np.repeat(np.arange(len(site)) == talker, len(visit))
            parts.append(Looks(evidence, owner, np.tile(np.arange(len(visit)), len(site))))
    return Looks.joined(parts)


def fit_scale(raw: Floats, owner: Mask, look: Indices, caution: float = CAUTION, tail: float = _TAIL) -> Scale:
    """A logistic regression gives the log likelihood ratio, and the strangers' whole visits the thresholds."""
    shares = np.where(owner, _PRIOR / owner.mean(), (1 - _PRIOR) / (~owner).mean())
    line = LogisticRegression(C=1e4).fit(raw[:, None], owner, sample_weight=shares)
    offset = float(line.intercept_[0] - np.log(_PRIOR / (1 - _PRIOR)))
    scale = Scale(float(line.coef_[0, 0]), offset, RATES, RATES)
    return replace(scale, thresholds=_thresholds(peaks(scale.apply(raw), look)[~owner[look == 0]], caution, tail))


def peaks(scores: Floats, look: Indices) -> Floats:
    """For each visit and claim, the highest score before it was rejected: what a threshold has to keep out."""
    firsts = np.flatnonzero(look == 0)
    rejections: Indices = np.cumsum(scores < REJECT_BELOW) - (scores < REJECT_BELOW)
    over: Mask = rejections > rejections[np.arange(len(look)) - look]
    return np.maximum.reduceat(np.where(over, -np.inf, scores), firsts)


def _thresholds(strangers: Floats, caution: float, tail: float) -> Floats:
    """Among the `tail`, the highest share of the strangers, scores are taken to fall off exponentially.

    A quantile further out would rest on one or two pairs of similar voices, and jump with who took part. Still, no
    threshold lets in more of these strangers than its rate.
    """
    aims = caution * RATES
    start = np.quantile(strangers, 1 - tail)
    decay = np.mean(strangers[strangers >= start] - start)
    smooth = np.where(aims < tail, start + decay * np.log(tail / aims), np.quantile(strangers, 1 - aims))
    thresholds: Floats = np.maximum(smooth, np.quantile(strangers, 1 - RATES, method="higher") + 1e-3)
    return thresholds
