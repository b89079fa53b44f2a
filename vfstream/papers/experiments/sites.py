"""Simulated installations, whose strangers share the owner's room, microphone and language: the hardest kind."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from vfstream.audio.detector import detect
from vfstream.audio.filterbank import Filterbank
from vfstream.audio.scenes import Rng, Scene
from vfstream.audio.units import HOP, HOPS_PER_SECOND, RATE, Indices, Mask, Samples
from vfstream.engine.utterance import Span, Utterance
from vfstream.lab.training.material import Places
from vfstream.papers.experiments.folders import speaker_folders
from vfstream.sources.files import read_audio

_ENROL_TAKES = 3
_ATTEMPT_TAKES = 2
_ENROL_SECONDS = 24
_PAUSE_HOPS = 8

Clips = Sequence[tuple[int, Samples]]
"""Digits, each with its recording."""


@dataclass(frozen=True)
class Site:
    enrolments: Sequence[Sequence[Utterance]]
    attempts: Sequence[Utterance]
    talkers: Indices
    """Who made each attempt."""

    @property
    def genuine(self) -> Mask:
        """(attempts, people)"""
        own: Mask = self.talkers[:, None] == np.arange(len(self.enrolments))
        return own


def scenes(places: Places, rng: Rng) -> list[Scene]:
    """A quiet place, a telephone and a noisy room."""
    return [Scene(snr_db=50), places.handset(rng), places.outdoors(rng, (8, 20))]


def heard(samples: Samples, scene: Scene, rng: Rng, spans: Sequence[Span] = ()) -> Utterance:
    samples = scene.hear(samples[: len(samples) // HOP * HOP], rng).astype("f4")
    return Utterance(samples, detect(samples), Filterbank().push(samples), tuple(spans))


def speech_sites(voices: Sequence[Samples], places: Places, rng: Rng, *, look_seconds: float) -> Iterator[Site]:
    """Each voice enrols on its start. What follows is cut into attempts of `look_seconds` of speech."""
    for scene in scenes(places, rng):
        enrolments, attempts, talkers = [], [], []
        for talker, voice in enumerate(voices):
            cut = min(_ENROL_SECONDS * RATE, len(voice) * 2 // 3)
            enrolments.append([heard(part, scene, rng) for part in np.array_split(voice[:cut], _ENROL_TAKES)])
            for part in np.array_split(voice[cut:], _ENROL_TAKES):
                whole = heard(part, scene, rng)
                hops = np.searchsorted(np.cumsum(whole.speech), look_seconds * HOPS_PER_SECOND)
                if hops < len(whole.speech):
                    attempts.append(Utterance(whole.samples[: hops * HOP], whole.speech[:hops], whole.energies[:hops]))
                    talkers.append(talker)
        yield Site(enrolments, attempts, np.array(talkers))


def digit_sites(folder: Path, places: Places, rng: Rng) -> Iterator[Site]:
    """Each speaker enrols on three strings of ten digits, and answers with strings of five from other takes."""
    enrolments: list[Sequence[Clips]] = []
    answers = []
    for paths in speaker_folders(folder, at_least=2).values():
        takes = [[path for path in paths if path.name.startswith(f"{digit}_")] for digit in range(10)]
        if min(map(len, takes)) < _ENROL_TAKES + _ATTEMPT_TAKES:
            continue
        strings = [
            [(int(digit), read_audio(takes[digit][take])) for digit in rng.permutation(10)]
            for take in range(-_ATTEMPT_TAKES, _ENROL_TAKES)
        ]
        for string in strings[:_ATTEMPT_TAKES]:
            answers += [(len(enrolments), string[:5]), (len(enrolments), string[5:])]
        enrolments.append(strings[_ATTEMPT_TAKES:])
    for scene in scenes(places, rng):
        yield Site(
            [[digit_string(clips, scene, rng) for clips in strings] for strings in enrolments],
            [digit_string(clips, scene, rng) for _, clips in answers],
            np.array([talker for talker, _ in answers]),
        )


def digit_string(clips: Clips, scene: Scene, rng: Rng) -> Utterance:
    """The clips in a row, with short pauses between them."""
    parts, spans, hop = [np.zeros(RATE // 2, "f4")], [], HOPS_PER_SECOND // 2
    for digit, clip in clips:
        hops = len(clip) // HOP
        parts += [clip[: hops * HOP], np.zeros(_PAUSE_HOPS * HOP, "f4")]
        spans.append(Span(digit, hop, hop + hops))
        hop += hops + _PAUSE_HOPS
    return heard(np.concatenate(parts), scene, rng, spans)
