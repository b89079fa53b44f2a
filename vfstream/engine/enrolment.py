"""Checks a person's recordings, finds the digits in them, and hears them again in other places."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from vfstream.audio.context import STEP_HOPS
from vfstream.audio.scenes import Scene, microphone, room
from vfstream.audio.tdnn import Tdnn
from vfstream.audio.units import HOP, RATE
from vfstream.engine.alignment import align_strings, cross_read, spans
from vfstream.engine.frontend import BadSamplesError, hear_again, hear_whole
from vfstream.engine.outcome import Take
from vfstream.engine.system import System
from vfstream.engine.utterance import Utterance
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


def refusal(take: Take, why: str) -> EnrolmentError:
    return EnrolmentError(f"{take.label}: {why}", take)


def check(network: Tdnn, take: Take, *, vetted: bool = False) -> Utterance:
    """The take's frames, if it is fit to enrol."""
    if len(take.samples) > MAX_TAKE_SECONDS * RATE:
        raise refusal(take, f"longer than {MAX_TAKE_SECONDS} s: cut it to about 30 s of speech")
    if take.digits and sorted(take.digits) != list("0123456789"):
        raise refusal(take, f"an enrolment string has each of the ten digits once, not {take.digits!r}")
    try:
        heard = hear_whole(network, take.samples)
    except BadSamplesError as error:
        raise refusal(take, f"{error}; record it again") from None
    if heard is None or heard.speech_seconds < 0.1:
        raise refusal(take, "silent, or no speech in it: check the microphone, and speak close to it")
    needed = _MIN_STRING_SECONDS if take.digits else _MIN_TAKE_SECONDS
    if heard.speech_seconds * (1 + vetted) < needed:
        advice = "say all ten digits, without hurrying" if take.digits else "speak for longer"
        raise refusal(take, f"too short, with {heard.speech_seconds:.1f} s of speech: {advice}")
    if take.digits and heard.speech_seconds > _MAX_STRING_SECONDS:
        raise refusal(take, "holds far more speech than ten digits: record the digits alone")
    spoken = np.abs(heard.samples.reshape(-1, HOP)[heard.speech])
    if not vetted and (clipped := np.mean(spoken > 0.98 * spoken.max())) > _MAX_CLIPPED:
        raise refusal(take, f"badly clipped ({clipped:.0%} of its speech): lower the microphone's gain or stand back")
    return heard


def prepare(network: Tdnn, takes: Sequence[Take], *, vetted: bool) -> list[Utterance]:
    """Each take with its digits' spans and its copies. `vetted` takes need only half the speech."""
    if not 0 < len(takes) <= MAX_TAKES:
        raise EnrolmentError(f"an enrolment takes 1 to {MAX_TAKES} recordings, not {len(takes)}")
    strings = [index for index, take in enumerate(takes) if take.digits]
    if 0 < len(strings) < STRINGS:
        raise EnrolmentError(f"enrolment with digits needs {STRINGS} strings of ten digits, not {len(strings)}")
    heard = [check(network, take, vetted=vetted) for take in takes]
    seconds = sum(utterance.speech_seconds for utterance in heard)
    if not strings and seconds * (1 + vetted) < MIN_FREE_SECONDS:
        raise EnrolmentError(
            f"{_labels(takes)}: too short, with {seconds:.1f} s of speech. "
            f"Enrolment needs {MIN_FREE_SECONDS:.0f} s, and 24 s is best: speak for longer or add recordings"
        )
    if not vetted:
        _refuse_noise(takes, heard)
    aligned = align_strings([heard[index].sounds for index in strings], [takes[index].digits for index in strings])
    for index, found in zip(strings, aligned, strict=True):
        heard[index] = replace(heard[index], spans=spans(found))
    return [with_copies(network, utterance, seed) for seed, utterance in enumerate(heard)]


def refuse_slips(takes: Sequence[Take], heard: Sequence[Utterance]) -> None:
    """Refuses the string in which the others' models hear another digit, a missing one or an extra one."""
    readings = cross_read([string for string in heard if string.spans])
    if not readings:
        return
    fits = np.array([reading.fits for reading in readings])
    marks = 2 * (fits - np.median(fits)) + [0.05 * r.margins - 0.1 * r.stray_steps[1:-1].max() for r in readings]
    if marks.min() < _SLIP_MARK:
        string, place = np.unravel_index(marks.argmin(), marks.shape)
        take = [take for take in takes if take.digits][string]
        raise refusal(
            take,
            f"disagrees with the other strings, most at the digit {take.digits[place]}: "
            f"record it again, saying exactly {' '.join(take.digits)}",
        )


def refuse_other_voices(system: System, takes: Sequence[Take], heard: Sequence[Utterance]) -> None:
    """Compares each take with the next, in a ring. Refuses one that is like neither neighbour, where others agree."""
    usable = [index for index, utterance in enumerate(heard) if utterance.speech_seconds >= _MIN_STRING_SECONDS]
    if len(usable) < STRINGS or system.needs_digits:
        return
    alone = [replace(heard[index], copies=()) for index in usable]
    scores = np.array([system.tally([system.enrol([a], [])], []).add(b)[0] for a, b in pairwise([*alone, alone[0]])])
    closest = np.maximum(scores, np.roll(scores, 1))
    lenient, strict = (system.bounds(rate).accept for rate in (0.1, 0.001))
    if closest.min() < min(lenient, scores.max() - (strict - lenient)):
        take = takes[usable[closest.argmin()]]
        raise refusal(take, "sounds like another voice or another microphone than the rest: record it again")


def _refuse_noise(takes: Sequence[Take], heard: Sequence[Utterance]) -> None:
    """A bark or a motor can pass for speech for a moment, but speech moves through many more kinds of sound."""
    sounds = np.concatenate([utterance.sounds[utterance.speech[::STEP_HOPS]] for utterance in heard])
    spread = np.cov(sounds[:, 1:].T)
    if np.trace(spread) ** 2 / np.square(spread).sum() < _MIN_KINDS or np.median(sounds[:, 0]) < _MIN_ODDS:
        raise EnrolmentError(
            f"{_labels(takes)}: more noise than speech; record in a quieter place, close to the microphone"
        )


def _labels(takes: Sequence[Take]) -> str:
    return ", ".join(take.label for take in takes)


def with_copies(network: Tdnn, utterance: Utterance, seed: int) -> Utterance:
    """Seeded, so that a rebuilt voiceprint is the same voiceprint."""
    rng = np.random.default_rng(seed)
    scenes = [
        Scene(room(rng, 0.35, 6), snr_db=15, microphone=microphone(rng, 120, 7400, 3)),
        Scene(room(rng, 0.7, 2), snr_db=8, microphone=microphone(rng, 150, 6800, 3)),
        Scene(snr_db=30, microphone=microphone(rng, 280, 3500, 2), telephone=True),
    ]
    return replace(utterance, copies=tuple(hear_again(network, scene.hear(utterance.samples, rng)) for scene in scenes))
