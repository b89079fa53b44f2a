"""Finds the digits in a person's enrolment lines, with no model to start from, and makes the model."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from vfstream.audio.units import STEP_HOPS, Floats
from vfstream.audio.utterance import Span, Utterance
from vfstream.engine.digits import DIGITS, STEPS_PER_STATE, Alignment, DigitModel, Topology

_FIRST_STATES = 8
_FIRST_TOPOLOGY = Topology(np.full(DIGITS, _FIRST_STATES))
_ROUNDS = 6
_LENGTH_COST = 6.0
"""For a word e times longer or shorter than the mean."""
_STATES = (4, 24)


def spans(aligned: Alignment) -> tuple[Span, ...]:
    starts, stops = (edge * STEP_HOPS for edge in aligned.bounds())
    return tuple(map(Span, map(int, aligned.said), starts.tolist(), stops.tolist()))


def align_lines(phonetic_features: Sequence[Floats], prompts: Sequence[str]) -> list[Alignment]:
    """Each line is aligned to a model of the others, so that it cannot confirm its own mistakes.

    Which first guess suits depends on how the person pauses, so several are tried and the best fit is kept.
    """
    guesses = [
        [_guess(*pair, trust) for pair in zip(phonetic_features, prompts, strict=True)] for trust in (1, 0.25, 0)
    ]
    return max((_refine(phonetic_features, guess) for guess in guesses), key=lambda result: result[0])[1]


def digit_model(lines: Sequence[Utterance]) -> DigitModel:
    """From utterances with spans, and their augmentations if they have any."""
    every = [span for utterance in lines for span in utterance.spans]
    hops = [np.median([span.stop - span.start for span in every if span.digit == digit]) for digit in range(DIGITS)]
    topology = Topology(np.clip(np.round(np.array(hops) / STEP_HOPS / STEPS_PER_STATE), *_STATES).astype(np.intp))
    versions = zip(*((utterance, *utterance.augmentations) for utterance in lines), strict=True)
    enrolled, *augmented = (np.concatenate([part.phonetic_features for part in version]) for version in versions)
    conditions = [[enrolled], augmented[:-1], augmented[-1:]] if augmented else [[enrolled]]

    def train(aligned: Sequence[Alignment]) -> DigitModel:
        states = np.concatenate([a.states(len(u.phonetic_features)) for a, u in zip(aligned, lines, strict=True)])
        return DigitModel.train(topology, states, conditions)

    edges = [np.array(utterance.spans)[:, 1:].T / STEP_HOPS for utterance in lines]
    first = train([topology.evenly(_said(u), *edge) for u, edge in zip(lines, edges, strict=True)])
    return train([first.align(first.emissions(u.phonetic_features), _said(u)) for u in lines])


def _said(utterance: Utterance) -> str:
    return "".join(str(span.digit) for span in utterance.spans)


def _refine(phonetic_features: Sequence[Floats], aligned: list[Alignment]) -> tuple[float, list[Alignment]]:
    fit = 0.0
    for _ in range(_ROUNDS):
        before, fit = fit, 0.0
        for index, own in enumerate(phonetic_features):
            rest = [i for i in range(len(phonetic_features)) if i != index]
            states = np.concatenate([aligned[i].states(len(phonetic_features[i])) for i in rest])
            model = DigitModel.train(_FIRST_TOPOLOGY, states, [[np.concatenate([phonetic_features[i] for i in rest])]])
            scores = model.emissions(own)
            aligned[index] = model.align(scores, aligned[index].said)
            fit += float(scores[np.arange(len(own)), aligned[index].states(len(own))].sum())
        if abs(fit - before) < 1:
            break
    return fit, aligned


def _guess(phonetic_features: Floats, said: str, trust: float) -> Alignment:
    """Cuts the speech into words of like length, at pauses as far as `trust` allows."""
    speech = np.flatnonzero(phonetic_features[:, 0] > 0)
    count = len(speech)
    pause = np.log(np.diff(speech, prepend=speech[0] - 1, append=speech[-1] + 1))
    weak_speech = np.append(1 - np.tanh(phonetic_features[speech, 0] / 4), 0)
    length = np.arange(count + 1) - np.arange(count + 1)[:, None]
    unusual = np.log(np.maximum(length, 1) * len(said) / count) ** 2
    cost = np.where(length >= min(_FIRST_STATES, count // len(said)), _LENGTH_COST * unusual, np.inf)
    best, choices = np.where(np.arange(count + 1) == 0, 0, np.inf), []
    for _ in said:
        totals = best[:, None] + cost
        choices.append(totals.argmin(axis=0))
        best = totals.min(axis=0) - trust * (pause + weak_speech)
    cuts = [count]
    for choice in reversed(choices):
        cuts.insert(0, int(choice[cuts[0]]))
    starts, stops = zip(*((speech[start], speech[stop - 1] + 1) for start, stop in pairwise(cuts)), strict=True)
    return _FIRST_TOPOLOGY.evenly(said, starts, stops)
