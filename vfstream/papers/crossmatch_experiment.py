"""Ariff et al.'s experiment. Every choice is made on validation tokens, and every figure is from test tokens."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np

from vfstream.audio.units import Floats, Mask
from vfstream.papers.cohort import weight_grid
from vfstream.papers.crossmatch_sessions import SESSIONS, VARIANTS, Scores, Variant, read_digits, score_sessions
from vfstream.scoring.crossmatch import BEST, FUSIONS, NORMALISATIONS, READINGS, Normaliser, fit_normaliser
from vfstream.scoring.error_rates import equal_error_rate


@dataclass(frozen=True)
class Rates:
    """One system's equal error rates, in %."""

    by_digit: list[float]
    """Open-set identification, over all sessions."""
    by_session: list[float]
    """The same over the sessions so far, as the mean of the digits."""
    by_client: list[float]
    """Verification, as the mean of the digits."""

    @property
    def identification(self) -> float:
        return float(np.mean(self.by_digit))

    @property
    def verification(self) -> float:
        return float(np.mean(self.by_client))


@dataclass(frozen=True)
class CrossmatchResults:
    speakers: list[str]
    test_tokens: int
    chosen: Variant
    """The similarity, the build and the reading of equation 5."""
    variants: Mapping[Variant, Rates]
    """The paper's best fusion with each of those."""
    hmm: Rates
    fusions: Mapping[tuple[str, str], Rates]
    controls: Mapping[str, Rates]

    @property
    def fused(self) -> Rates:
        return self.fusions[BEST]


def _fit_weighted_sum(kind: str, genuine: Floats, impostors: Floats, reading: str) -> tuple[Normaliser, Floats]:
    """A normaliser for scores (trials, 2), and the weighted sum's weights with the lowest equal error rate."""
    normaliser = fit_normaliser(kind, genuine, impostors, reading)
    own, foreign = normaliser(genuine), normaliser(impostors)
    return normaliser, min(weight_grid(2), key=lambda weights: equal_error_rate(own @ weights, foreign @ weights))


def identification_error(scores: Floats, genuine: Mask) -> float:
    """Open set: each token is tried with its talker enrolled, where a wrong name is a rejection, and without."""
    own, rival = scores[genuine], np.where(genuine, -np.inf, scores).max(axis=1)
    return equal_error_rate(np.where(own > rival, own, -np.inf), rival)


def run(folder: Path) -> CrossmatchResults:
    speakers, tokens = read_digits(folder)
    digits = [score_sessions(takes) for takes in tokens]

    def fuse(hmms: Sequence[Floats], matches: Sequence[Floats], kind: str, reading: str) -> dict[str, list[Floats]]:
        fused: dict[str, list[Floats]] = {name: [] for name in FUSIONS}
        for digit, hmm, match in zip(digits, hmms, matches, strict=True):
            raw, validation = np.stack([hmm, match], axis=-1), ~digit.test[:, None]
            own, foreign = raw[validation & digit.genuine], raw[validation & ~digit.genuine]
            normaliser, weights = _fit_weighted_sum(kind, own, foreign, reading)
            for name, fusion in FUSIONS.items():
                fused[name].append(fusion(normaliser(raw), weights))
        return fused

    def best(hmms: Sequence[Floats], matches: Sequence[Floats], reading: str) -> list[Floats]:
        return fuse(hmms, matches, BEST[0], reading)[BEST[1]]

    hmms, retrained = [digit.hmm for digit in digits], [digit.retrained_hmm for digit in digits]
    variants = {
        (*variant, reading): best(hmms, [digit.updated[variant] for digit in digits], reading)
        for variant, reading in product(VARIANTS, READINGS)
    }
    chosen = min(variants, key=lambda variant: _validation_error(digits, variants[variant]))
    variant, reading = chosen[:-1], chosen[-1]
    matches = [digit.updated[variant] for digit in digits]
    controls = {
        "cross match alone": matches,
        "fused, barcode not updated": best(hmms, [digit.fixed[variant] for digit in digits], reading),
        "retrained hmm": retrained,
        "fused with retrained hmm": best(retrained, matches, reading),
    }
    return CrossmatchResults(
        speakers=speakers,
        test_tokens=sum(int(digit.test.sum()) for digit in digits),
        chosen=chosen,
        variants={name: _rates(digits, scores) for name, scores in variants.items()},
        hmm=_rates(digits, hmms),
        fusions={
            (kind, name): _rates(digits, scores)
            for kind in NORMALISATIONS
            for name, scores in fuse(hmms, matches, kind, reading).items()
        },
        controls={name: _rates(digits, scores) for name, scores in controls.items()},
    )


def _validation_error(digits: Sequence[Scores], scores: Sequence[Floats]) -> float:
    return sum(
        identification_error(table[~digit.test], digit.genuine[~digit.test])
        for digit, table in zip(digits, scores, strict=True)
    )


def _rates(digits: Sequence[Scores], scores: Sequence[Floats]) -> Rates:
    identified, verified = [], []
    for digit, table in zip(digits, scores, strict=True):
        so_far = [digit.test & (digit.session <= session) for session in range(SESSIONS)]
        identified.append([100 * identification_error(table[rows], digit.genuine[rows]) for rows in so_far])
        clients = zip(table[digit.test].T, digit.genuine[digit.test].T, strict=True)
        verified.append([100 * equal_error_rate(column[own], column[~own]) for column, own in clients])
    return Rates(
        by_digit=[rates[-1] for rates in identified],
        by_session=np.mean(identified, axis=0).tolist(),
        by_client=np.mean(verified, axis=0).tolist(),
    )
