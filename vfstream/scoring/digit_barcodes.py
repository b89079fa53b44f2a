"""A person's barcode of each digit, as a door uses it: in `--system crossmatch`, and as an expert of `--model none`.

The paper sets each client's threshold from impostors on the same microphone. A door has none, so a cohort stands in for
them: the person's own enrolment at other speeds, which is other voices with the same words, room and microphone.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

import numpy as np

from vfstream.audio.filterbank import BANDS
from vfstream.audio.units import Arrays, Floats
from vfstream.audio.utterance import Span, Utterance
from vfstream.scoring.crossmatch import similarities
from vfstream.scoring.ensemble import at_speed
from vfstream.scoring.experts import unit
from vfstream.scoring.stack import cohort_mask

_SPEEDS = (0.86, 1.16)
_MIN_TOKENS = 3
_FRAMES = 20
_MAX_SHIFT = 3
_RANGE_DB = 30
_ORDERS = np.arange(1, 30)
_COSINES = np.cos(np.pi / BANDS * np.outer(np.arange(BANDS) + 0.5, _ORDERS)) * np.minimum(_ORDERS, 7)
"""With a lifter, or the first few cepstra would decide every match."""
_SPEEDS_WEIGHT, _STEADINESS_WEIGHT = 0.45, 0.35
_RIVAL_MARGIN = 0.05

DigitScore = Callable[[Sequence[Arrays], int, Floats], Floats]
"""From people, a digit and its token to a score for each person."""
AnswerScorer = Callable[[Sequence[Utterance]], Floats]
"""From answers, which have spans, to a score for each person."""


class EnrolledDigit(NamedTuple):
    """Its tokens, in each version of the enrolment."""

    recorded: Floats
    own: Floats
    """As recorded, and in each augmentation."""
    slow: Floats
    fast: Floats


def tokens(utterance: Utterance) -> Floats:
    """(spans, frames, cepstra): each digit's cepstra less the speech's mean, at one length and a mean square of 1."""
    speech = utterance.energies[utterance.speech]
    floor = speech.mean() * 10 ** (-_RANGE_DB / 10) + 1e-30
    cepstra = (np.log(utterance.energies + floor) - np.log(speech + floor).mean(axis=0)) @ _COSINES
    edges = np.array([np.linspace(start, stop, _FRAMES + 1) for _, start, stop in utterance.spans])
    sums, hops = np.cumsum(np.pad(cepstra, ((1, 0), (0, 0))), axis=0), np.arange(len(cepstra) + 1)
    frames = np.diff(np.stack([np.interp(edges, hops, column) for column in sums.T], axis=-1), axis=1)
    scaled: Floats = unit(frames.reshape(len(frames), -1)) * np.sqrt(frames[0].size)
    return scaled.reshape(frames.shape).astype(np.float32)


def at_other_speeds(enrolment: Sequence[Utterance]) -> list[list[Utterance]]:
    """The takes slowed down and sped up, with their spans."""

    def at(take: Utterance, speed: float) -> Utterance:
        spans = tuple(Span(digit, round(start / speed), round(stop / speed)) for digit, start, stop in take.spans)
        return replace(at_speed(take, speed), spans=spans)

    return [[at(take, speed) for take in enrolment] for speed in _SPEEDS]


def _with_augmentations(takes: Sequence[Utterance]) -> list[Utterance]:
    return [replace(take, energies=one.energies) for take in takes for one in (take, *take.augmentations)]


def _by_digit(takes: Sequence[Utterance]) -> list[Floats]:
    said = np.array([span.digit for take in takes for span in take.spans])
    every = np.array([token for take in takes if take.spans for token in tokens(take)])
    return [every[said == digit] for digit in range(10)]


def enrolled_digits(enrolment: Sequence[Utterance], speeds: Sequence[Sequence[Utterance]]) -> list[EnrolledDigit]:
    """All ten, or none if a digit was said too seldom."""
    versions = map(_by_digit, (enrolment, _with_augmentations(enrolment), *speeds))
    digits = list(map(EnrolledDigit._make, zip(*versions, strict=True)))
    return digits if all(len(digit.recorded) >= _MIN_TOKENS for digit in digits) else []


def barcode_arrays(digits: Sequence[EnrolledDigit], adaptation: Sequence[Utterance]) -> Arrays:
    """Each digit's barcodes (own, slow and fast), and its steadiness: how alike its enrolled tokens are."""
    barcodes = np.array([[version.mean(axis=0) for version in digit[1:]] for digit in digits])
    for take in adaptation:
        for digit, later in enumerate(_by_digit(_with_augmentations([take]))):
            if len(later):
                barcodes[digit, 0] += take.weight * later.mean(axis=0)
    steadiness = [np.mean([_match(a[None], b) for a, b in combinations(digit.recorded, 2)]) for digit in digits]
    return {"barcodes": barcodes.astype(np.float16), "barcode_steadiness": np.array(steadiness, np.float32)}


def has_barcodes(voiceprint: Arrays) -> bool:
    return "barcodes" in voiceprint


def _match(barcodes: Floats, token: Floats) -> Floats:
    """The best t-value near the middle, as the correlation that would give it if all frames overlapped."""
    best = similarities(list(barcodes), token, "t-value")[:, _FRAMES - 1 - _MAX_SHIFT : _FRAMES + _MAX_SHIFT].max(1)
    correlations: Floats = best / np.sqrt(best**2 + _FRAMES - 2)
    return correlations


def normalised(scores: Floats, people: Sequence[Arrays], digit: int, steadiness_weight: float) -> Floats:
    """From scores (people, versions) to each person's own, less what a stranger would have of it.

    What a language or a channel adds to all voices also raises the steadiness.
    """
    steadiness = np.array([person["barcode_steadiness"][digit] for person in people])
    own: Floats = scores[:, 0] - _SPEEDS_WEIGHT * scores[:, 1:].mean(axis=1) - steadiness_weight * steadiness
    return own


def barcode_score(people: Sequence[Arrays], digit: int, token: Floats) -> Floats:
    scores = _match(np.concatenate([person["barcodes"][digit] for person in people]), token)
    return normalised(scores.reshape(len(people), -1), people, digit, _STEADINESS_WEIGHT)


def mean_scorer(score: DigitScore, people: Sequence[Arrays]) -> AnswerScorer:
    """Each person's mean over all the digits."""

    def digit_scores(answer: Utterance) -> Floats:
        said = zip(answer.spans, answer.once(tokens), strict=True)
        return np.array([score(people, span.digit, token) for span, token in said])

    return lambda answers: np.concatenate([answer.once(digit_scores) for answer in answers]).mean(axis=0)


def cohort_scorer(score: DigitScore, candidates: Sequence[Arrays], cohort: Sequence[Arrays]) -> AnswerScorer:
    """Each candidate's mean, lowered if one of their cohort fits about as well."""
    others = [person for person in cohort if has_barcodes(person)]
    mean_scores, in_cohort = mean_scorer(score, [*candidates, *others]), cohort_mask(len(candidates), len(others))

    def scores(answers: Sequence[Utterance]) -> Floats:
        means = mean_scores(answers)
        own, rivals = means[: len(candidates)], np.where(in_cohort, means[-in_cohort.shape[1] :], -np.inf)
        lowered: Floats = own - np.maximum(rivals.max(axis=1) - own + _RIVAL_MARGIN, 0)
        return lowered

    return scores
