"""Fits `--system crossmatch` on simulated sites whose strangers share the owner's room, microphone and language."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from vfstream.audio.augmentation import Environment, Rng
from vfstream.audio.detector import detect
from vfstream.audio.filterbank import Filterbank
from vfstream.audio.units import HOP, HOPS_PER_SECOND, RATE, Arrays, Indices, Mask, Samples
from vfstream.audio.utterance import Span, Utterance
from vfstream.lab.training.data import EnvironmentSampler
from vfstream.papers import crossmatch_experiment
from vfstream.papers.folders import speaker_folders
from vfstream.scoring import crossmatch
from vfstream.scoring.crossmatch import FUSIONS, NORMALISATIONS, fit_scale
from vfstream.sources.files import read_audio

_ENROL_TAKES = 3
_ATTEMPT_TAKES = 2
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


def digit_trial_sets(folder: Path, sampler: EnvironmentSampler, rng: Rng) -> Iterator[TrialSet]:
    """Each speaker enrols on three lines of ten digits, and answers with strings of five from other takes."""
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


def train(clips: Path, sampler: EnvironmentSampler) -> Arrays:
    rng = np.random.default_rng(0)
    trial_sets = (
        one for name in ("arabic", "words") for one in digit_trial_sets(clips / "digits" / name, sampler, rng)
    )
    genuine, strangers = [], []  # for each trial set, (answers, digits, 2)
    for trial_set in trial_sets:
        people = [crossmatch.enrol(takes, ()) for takes in trial_set.enrolments]
        scores = np.array([crossmatch.expert_scores(people, one) for one in trial_set.attempts]).swapaxes(1, 2)
        genuine.append(scores[trial_set.genuine])
        strangers.append(scores[~trial_set.genuine])
    own, foreign = (np.concatenate(scores).reshape(-1, 2) for scores in (genuine, strangers))
    arrays = {}
    for kind in NORMALISATIONS:
        normaliser, weights = crossmatch_experiment.fit_fusion(kind, own, foreign, "genuine")
        arrays[kind] = np.array([normaliser.offsets, normaliser.scales, weights])
        for fusion in FUSIONS:
            fused = [crossmatch.fuse(scores, normaliser, fusion, weights).mean(axis=1) for scores in strangers]
            arrays[f"scale:{kind}:{fusion}"] = fit_scale(fused)
    return arrays
