"""Turns a person's takes into what a voiceprint is built from: their speech, its digits, and augmentations of it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from vfstream.audio.augmentation import Environment, microphone, room
from vfstream.audio.tdnn import Tdnn
from vfstream.audio.units import RATE
from vfstream.audio.utterance import Utterance
from vfstream.engine.frontend import BadSamplesError, extract_aligned, extract_utterance
from vfstream.engine.lines import Line, read_lines
from vfstream.engine.outcome import Take
from vfstream.errors import EnrolmentError

LINES = 3
MAX_TAKES = 20
MAX_TAKE_SECONDS = 120

_MIN_TAKE_SECONDS = 1.0
_MIN_LINE_SECONDS = 1.8
_MIN_VETTED_SECONDS = 0.3
_MAX_LINE_SECONDS = 30


class MixedVoicesError(EnrolmentError):
    """The takes hold more than one voice. Where no single take is to blame, all have to be recorded again."""


def refusal(take: Take, why: str) -> EnrolmentError:
    return EnrolmentError(f"{take.label}: {why}", take)


def labels(takes: Sequence[Take]) -> str:
    return ", ".join(dict.fromkeys(take.label for take in takes))


def check_count(takes: Sequence[Take]) -> None:
    if not 0 < len(takes) <= MAX_TAKES:
        raise EnrolmentError(f"an enrolment takes 1 to {MAX_TAKES} recordings, not {len(takes)}")
    if 0 < (count := sum(bool(take.digits) for take in takes)) < LINES:
        raise EnrolmentError(f"enrolment with digits needs {LINES} lines of ten digits, not {count}")


def check_form(take: Take) -> None:
    if len(take.samples) > MAX_TAKE_SECONDS * RATE:
        raise refusal(take, f"longer than {MAX_TAKE_SECONDS} s: cut it to about 30 s of speech")
    if take.digits and sorted(take.digits) != list("0123456789"):
        raise refusal(take, f"an enrolment line has each of the ten digits once, not {take.digits!r}")


def check(tdnn: Tdnn, take: Take, *, vetted: bool = False) -> Utterance:
    """The take's frames, if it holds enough speech. A `vetted` take passed before, perhaps with another front end."""
    check_form(take)
    try:
        utterance = extract_utterance(tdnn, take.samples)
    except BadSamplesError as error:
        raise refusal(take, f"{error}; record it again") from None
    if utterance is None or utterance.speech_seconds < 0.1:
        raise refusal(take, "silent, or no speech in it: check the microphone, and speak close to it")
    needed = _MIN_LINE_SECONDS if take.digits else _MIN_TAKE_SECONDS
    if utterance.speech_seconds < (_MIN_VETTED_SECONDS if vetted else needed):
        advice = "say all ten digits, without hurrying" if take.digits else "speak for longer"
        raise refusal(take, f"too short, with {utterance.speech_seconds:.1f} s of speech: {advice}")
    if take.digits and utterance.speech_seconds > _MAX_LINE_SECONDS * (1 + vetted):
        raise refusal(take, "holds far more speech than ten digits: record the digits alone")
    return utterance


def find_digits(takes: Sequence[Take], utterances: Sequence[Utterance]) -> dict[int, Line]:
    """The takes of digits, by their index."""
    indices = [index for index, take in enumerate(takes) if take.digits]
    lines = read_lines([utterances[i] for i in indices], [takes[i].digits for i in indices]) if indices else []
    return dict(zip(indices, lines, strict=True))


def augmented(tdnn: Tdnn, utterances: Sequence[Utterance], lines: dict[int, Line]) -> list[Utterance]:
    """Each take, or the line that was found in it, with its augmentations."""
    return [
        with_augmentations(tdnn, lines[index].utterance if index in lines else utterance, index)
        for index, utterance in enumerate(utterances)
    ]


def usable(tdnn: Tdnn, stored: Sequence[Take]) -> tuple[list[Take], list[Utterance]]:
    """The stored takes in which this front end finds speech, and their frames.

    An earlier front end may have taken one recording's noise for speech. That must not lock its owner out, so a few
    such takes are passed over, unless the digits depend on them.
    """
    takes, utterances, refusals = [], [], []
    for take in stored:
        try:
            utterances.append(check(tdnn, take, vetted=True))
            takes.append(take)
        except EnrolmentError as error:
            refusals.append(error)
    lacks_lines = any(take.digits for take in stored) and sum(bool(take.digits) for take in takes) < LINES
    if refusals and (len(refusals) > len(takes) or lacks_lines):
        raise refusals[0]
    return takes, utterances


def prepare_stored(tdnn: Tdnn, takes: Sequence[Take]) -> list[Utterance]:
    """Each take with its digits' spans and its augmentations. The takes are not compared: `Vetter` does that."""
    check_count(takes)
    takes, utterances = usable(tdnn, takes)
    return augmented(tdnn, utterances, find_digits(takes, utterances))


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
