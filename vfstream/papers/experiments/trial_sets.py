"""Simulated installations, whose strangers share the owner's room, microphone and language: the hardest kind."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from vfstream.audio.augmentation import Environment, Rng
from vfstream.audio.detector import detect
from vfstream.audio.filterbank import Filterbank
from vfstream.audio.units import HOP, HOPS_PER_SECOND, RATE, Indices, Mask, Samples
from vfstream.engine.frontend import Span, Utterance
from vfstream.lab.training.data import EnvironmentSampler
from vfstream.papers.experiments.folders import speaker_folders
from vfstream.sources.files import read_audio

_ENROL_TAKES = 3
_ATTEMPT_TAKES = 2
_ENROL_SECONDS = 24
_PAUSE_HOPS = 8

Clips = Sequence[tuple[int, Samples]]
"""Digits, each with its recording."""


@dataclass(frozen=True)
class TrialSet:
    enrolments: Sequence[Sequence[Utterance]]
    attempts: Sequence[Utterance]
    talkers: Indices
    """Who made each attempt."""

    @property
    def genuine(self) -> Mask:
        """(attempts, people)"""
        own: Mask = self.talkers[:, None] == np.arange(len(self.enrolments))
        return own


def environments(sampler: EnvironmentSampler, rng: Rng) -> list[Environment]:
    """A quiet place, a telephone and a noisy room."""
    return [Environment(snr_db=50), sampler.handset(rng), sampler.noisy_room(rng, (8, 20))]


def augmented_utterance(samples: Samples, environment: Environment, rng: Rng, spans: Sequence[Span] = ()) -> Utterance:
    samples = environment.augment(samples[: len(samples) // HOP * HOP], rng).astype("f4")
    return Utterance(samples, detect(samples), Filterbank().push(samples), tuple(spans))


def speech_trial_sets(
    voices: Sequence[Samples], sampler: EnvironmentSampler, rng: Rng, *, look_seconds: float
) -> Iterator[TrialSet]:
    """Each voice enrols on its start. What follows is cut into attempts of `look_seconds` of speech."""
    for environment in environments(sampler, rng):
        enrolments, attempts, talkers = [], [], []
        for talker, voice in enumerate(voices):
            cut = min(_ENROL_SECONDS * RATE, len(voice) * 2 // 3)
            enrolments.append(
                [augmented_utterance(part, environment, rng) for part in np.array_split(voice[:cut], _ENROL_TAKES)]
            )
            for part in np.array_split(voice[cut:], _ENROL_TAKES):
                whole = augmented_utterance(part, environment, rng)
                hops = np.searchsorted(np.cumsum(whole.speech), look_seconds * HOPS_PER_SECOND)
                if hops < len(whole.speech):
                    attempts.append(Utterance(whole.samples[: hops * HOP], whole.speech[:hops], whole.energies[:hops]))
                    talkers.append(talker)
        yield TrialSet(enrolments, attempts, np.array(talkers))


def digit_trial_sets(folder: Path, sampler: EnvironmentSampler, rng: Rng) -> Iterator[TrialSet]:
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
    for environment in environments(sampler, rng):
        yield TrialSet(
            [[digit_string(clips, environment, rng) for clips in strings] for strings in enrolments],
            [digit_string(clips, environment, rng) for _, clips in answers],
            np.array([talker for talker, _ in answers]),
        )


def digit_string(clips: Clips, environment: Environment, rng: Rng) -> Utterance:
    """The clips in a row, with short pauses between them."""
    parts, spans, hop = [np.zeros(RATE // 2, "f4")], [], HOPS_PER_SECOND // 2
    for digit, clip in clips:
        hops = len(clip) // HOP
        parts += [clip[: hops * HOP], np.zeros(_PAUSE_HOPS * HOP, "f4")]
        spans.append(Span(digit, hop, hop + hops))
        hop += hops + _PAUSE_HOPS
    return augmented_utterance(np.concatenate(parts), environment, rng, spans)
