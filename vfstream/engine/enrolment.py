"""Checks a person's recordings, finds the digits in them, and augments them with simulated environments."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from vfstream.audio.augmentation import Environment, microphone, room
from vfstream.audio.units import HOP, RATE, STEP_HOPS
from vfstream.engine.alignment import align_strings, cross_fit, spans
from vfstream.engine.frontend import BadSamplesError, Tdnn, Utterance, extract_aligned, extract_utterance
from vfstream.engine.outcome import Take
from vfstream.engine.scoring import System
from vfstream.errors import EnrolmentError

STRINGS = 3
MAX_TAKES = 20
MAX_TAKE_SECONDS = 120
MIN_FREE_SECONDS = 8.0

_MIN_TAKE_SECONDS = 1.0
_MIN_STRING_SECONDS = 1.8
_MAX_STRING_SECONDS = 30
_MAX_CLIPPED = 0.03
_SLIP_MARK = -6.3
"""A higher mark catches more slips, and has more sound strings recorded again."""
_MIN_KINDS = 6.5
_MIN_ODDS = 1.5


class MixedVoicesError(EnrolmentError):
    """The takes hold more than one voice. Where no single take is to blame, all have to be recorded again."""


def refusal(take: Take, why: str) -> EnrolmentError:
    return EnrolmentError(f"{take.label}: {why}", take)


def check(tdnn: Tdnn, take: Take, *, vetted: bool = False) -> Utterance:
    """The take's frames, if it is fit to enrol."""
    if len(take.samples) > MAX_TAKE_SECONDS * RATE:
        raise refusal(take, f"longer than {MAX_TAKE_SECONDS} s: cut it to about 30 s of speech")
    if take.digits and sorted(take.digits) != list("0123456789"):
        raise refusal(take, f"an enrolment string has each of the ten digits once, not {take.digits!r}")
    try:
        utterance = extract_utterance(tdnn, take.samples)
    except BadSamplesError as error:
        raise refusal(take, f"{error}; record it again") from None
    if utterance is None or utterance.speech_seconds < 0.1:
        raise refusal(take, "silent, or no speech in it: check the microphone, and speak close to it")
    needed = _MIN_STRING_SECONDS if take.digits else _MIN_TAKE_SECONDS
    if utterance.speech_seconds * (1 + vetted) < needed:
        advice = "say all ten digits, without hurrying" if take.digits else "speak for longer"
        raise refusal(take, f"too short, with {utterance.speech_seconds:.1f} s of speech: {advice}")
    if take.digits and utterance.speech_seconds > _MAX_STRING_SECONDS:
        raise refusal(take, "holds far more speech than ten digits: record the digits alone")
    spoken = np.abs(utterance.samples.reshape(-1, HOP)[utterance.speech])
    if not vetted and (clipped := np.mean(spoken > 0.98 * spoken.max())) > _MAX_CLIPPED:
        raise refusal(take, f"badly clipped ({clipped:.0%} of its speech): lower the microphone's gain or stand back")
    return utterance


def prepare(tdnn: Tdnn, takes: Sequence[Take], *, vetted: bool) -> list[Utterance]:
    """Each take with its digits' spans and its augmentations. `vetted` takes need only half the speech."""
    if not 0 < len(takes) <= MAX_TAKES:
        raise EnrolmentError(f"an enrolment takes 1 to {MAX_TAKES} recordings, not {len(takes)}")
    strings = [index for index, take in enumerate(takes) if take.digits]
    if 0 < len(strings) < STRINGS:
        raise EnrolmentError(f"enrolment with digits needs {STRINGS} strings of ten digits, not {len(strings)}")
    utterances = [check(tdnn, take, vetted=vetted) for take in takes]
    seconds = sum(utterance.speech_seconds for utterance in utterances)
    if not strings and seconds * (1 + vetted) < MIN_FREE_SECONDS:
        raise EnrolmentError(
            f"{_labels(takes)}: too short, with {seconds:.1f} s of speech. "
            f"Enrolment needs {MIN_FREE_SECONDS:.0f} s, and 24 s is best: speak for longer or add recordings"
        )
    if not vetted:
        _refuse_noise(takes, utterances)
    aligned = align_strings(
        [utterances[index].phonetic_features for index in strings], [takes[index].digits for index in strings]
    )
    for index, found in zip(strings, aligned, strict=True):
        utterances[index] = replace(utterances[index], spans=spans(found))
    return [with_augmentations(tdnn, utterance, seed) for seed, utterance in enumerate(utterances)]


def refuse_slips(takes: Sequence[Take], utterances: Sequence[Utterance]) -> None:
    """Refuses the string in which the others' models find another digit, a missing one or an extra one."""
    digit_fits = cross_fit([string for string in utterances if string.spans])
    if not digit_fits:
        return
    fits = np.array([digit_fit.fits for digit_fit in digit_fits])
    marks = 2 * (fits - np.median(fits)) + [0.05 * r.margins - 0.1 * r.stray_steps[1:-1].max() for r in digit_fits]
    if marks.min() < _SLIP_MARK:
        string, place = np.unravel_index(marks.argmin(), marks.shape)
        take = [take for take in takes if take.digits][string]
        raise refusal(
            take,
            f"disagrees with the other strings, most at the digit {take.digits[place]}: "
            f"record it again, saying exactly {' '.join(take.digits)}",
        )


def refuse_other_voices(system: System, takes: Sequence[Take], utterances: Sequence[Utterance]) -> None:
    """Compares each take with the next, in a ring. Refuses one that is like neither neighbour, where others agree."""
    usable = [index for index, utterance in enumerate(utterances) if utterance.speech_seconds >= _MIN_STRING_SECONDS]
    if len(usable) < STRINGS or system.needs_digits:
        return
    alone = [replace(utterances[index], augmentations=()) for index in usable]
    scores = np.array(
        [system.accumulator([system.enrol([a], [])], []).add(b)[0] for a, b in pairwise([*alone, alone[0]])]
    )
    closest = np.maximum(scores, np.roll(scores, 1))
    lenient, strict = (system.bounds(rate).accept for rate in (0.1, 0.001))
    if closest.min() < min(lenient, scores.max() - (strict - lenient)):
        take = takes[usable[closest.argmin()]]
        raise refusal(take, "sounds like another voice or another microphone than the rest: record it again")


def _refuse_noise(takes: Sequence[Take], utterances: Sequence[Utterance]) -> None:
    """A bark or a motor can pass for speech for a moment, but speech moves through many more kinds of sound."""
    phonetic_features = np.concatenate(
        [utterance.phonetic_features[utterance.speech[::STEP_HOPS]] for utterance in utterances]
    )
    spread = np.cov(phonetic_features[:, 1:].T)
    if np.trace(spread) ** 2 / np.square(spread).sum() < _MIN_KINDS or np.median(phonetic_features[:, 0]) < _MIN_ODDS:
        raise EnrolmentError(
            f"{_labels(takes)}: more noise than speech; record in a quieter place, close to the microphone"
        )


def _labels(takes: Sequence[Take]) -> str:
    return ", ".join(take.label for take in takes)


def with_augmentations(tdnn: Tdnn, utterance: Utterance, seed: int) -> Utterance:
    """Seeded, so that a rebuilt voiceprint is the same voiceprint."""
    rng = np.random.default_rng(seed)
    environments = [
        Environment(room(rng, 0.35, 6), snr_db=15, microphone=microphone(rng, 120, 7400, 3)),
        Environment(room(rng, 0.7, 2), snr_db=8, microphone=microphone(rng, 150, 6800, 3)),
        Environment(snr_db=30, microphone=microphone(rng, 280, 3500, 2), telephone=True),
    ]
    return replace(
        utterance,
        augmentations=tuple(
            extract_aligned(tdnn, environment.augment(utterance.samples, rng)) for environment in environments
        ),
    )
