"""Whether an answer holds a prompt's digits, with one correction or one fresh start at most.

Each leniency lets one recording pass more prompts, so each has a limit. `benchmarks/answers.py` measures their sum.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from vfstream.audio.units import STEP_HOPS, Floats
from vfstream.audio.utterance import Utterance
from vfstream.engine.digits import CONTEXT_STEPS, DIGITS, STEPS_PER_STATE, Alignment, DigitFit, DigitModel
from vfstream.scoring.viterbi import Viterbi

_CLEAR_END = 0.3

_PASS_THRESHOLD = -5.5
_TEMPERATURE = 6.0
"""Neighbouring steps share their errors, so sums of log likelihoods overstate the evidence."""
_REPEAT_COST = 8.0
"""For a rival string that holds a digit twice, which no door asks for."""
_WORST_MEAN_FIT = -1.5
_WORST_CORRECTED_FIT = -1.1
_STRAY_OUTSIDE_STEPS = 45
_STRAY_BETWEEN_STEPS = 22
_RIVALS = 4
"""So many other strings may fit a plain answer better than the prompt does. None may fit a corrected one better."""
_RIVALS_AFTER_PLAYBACK = 3

_FILLER = 0.5
"""What a correction costs, against other speech between digits: more than a right digit, and less than a wrong one."""
_WORD = 0.6
"""Less speech than this is no word. Lengths are in the mean length of the answer's digits."""
_CORRECTION = 2.8
_FALSE_START = 7.5
_FRESH_START_PAUSE_STEPS = 14
_MARGIN_STEPS = 3
_SPEECH_BANDS = slice(3, 60)


@dataclass(frozen=True)
class Reading:
    """An answer, read as one string of digits."""

    aligned: Alignment
    """Of the steps that are not left out."""
    ok: bool
    left_out: range = range(0)
    """The steps of a correction, of a false start, or of the playback."""
    needs_playback: bool = False
    """Whether it is right only if the steps left out are the door's own voice."""
    ends_with_digit: bool = False
    """Whether no further word follows the string."""
    ends_clearly: bool = False
    """Whether the last digit fits so well that it cannot be the first half of another."""


class PromptCheck:
    """Follows one answer through a prompt, by one person's digits."""

    def __init__(self, model: DigitModel, prompt: str) -> None:
        self.model, self._prompt = model, prompt
        self._chain = model.topology.chain(prompt)
        self._decoder = Viterbi(self._chain.shape)
        self._scores: list[Floats] = []
        self._trellis: list[Floats] = []
        self._energies: list[Floats] = []
        self._features: list[Floats] = []
        self._parts = 0

    def catch_up(self, parts: Sequence[Utterance]) -> None:
        if fresh := parts[self._parts :]:
            context = [features[-CONTEXT_STEPS:] for features in self._features[-1:]]
            self._features = [np.concatenate([*context, *(part.phonetic_features for part in fresh)])]
            self._scores.append(self.model.emissions(self._features[0])[sum(map(len, context)) :])
            self._trellis.append(self._decoder.push(self._scores[-1][:, self._chain]))
            self._energies += [part.energies for part in fresh]
            self._parts = len(parts)

    def shortfall(self) -> float:
        """How far a path that has left the last digit scores under the best path."""
        paths = self._trellis[-1][-1]
        return float(paths.max() - paths[-1])

    def steps_left(self) -> int:
        """Until the best path is halfway through the last digit, at the pace of the enrolment."""
        states = self._trellis[-1][-1, ::-1].argmax() - self.model.counts[int(self._prompt[-1])] // 2
        return int(states) * STEPS_PER_STATE

    def align(self, count: int) -> Alignment:
        """All the steps with the prompt's first `count` digits."""
        said = self._prompt[:count]
        trellis = np.concatenate(self._trellis)[:, : len(self.model.topology.chain(said))]
        return self.model.align(np.concatenate(self._scores), said, trellis)

    def read(self, count: int, playback_steps: int = 0) -> Reading:
        """As the prompt's first `count` digits. The first `playback_steps` may be the door's own voice."""
        scores, aligned = np.concatenate(self._scores), self.align(count)
        rivals = 0 if _almost_counts(self._prompt) else _RIVALS
        plain = self._judge(scores, aligned, rivals)
        if plain.ok or len(scores) < len(aligned.chain) or (_counts(self._prompt) and not playback_steps):
            return plain
        return self._corrected(scores, aligned.said, playback_steps) or plain

    def _judge(
        self, scores: Floats, aligned: Alignment, rivals: int, left_out: range = range(0), needs_playback: bool = False
    ) -> Reading:
        if len(scores) < len(aligned.chain):
            return Reading(aligned, False, left_out)
        fit, loud = self.model.read(scores, aligned), self._loud_steps(scores, aligned, left_out)
        lengths = (
            steps[::2] / (steps[1::2].mean() + 1e-6) for steps in (loud, aligned.sums(self.model.speech(scores)))
        )
        words = np.minimum(*lengths) >= _WORD
        ends_with_digit = not words[-1]
        # A recording that goes on can be cut into digits in more ways, and in each way other strings may fit better.
        ok = not words[:-1].any() and _passes(aligned.said, fit, loud[::2], rivals * ends_with_digit)
        # Every digit must be there. Its rank among all digits does not show that, since none fits silence any better.
        ok = ok and all(fit.fits > fit.gaps) and not (left_out and fit.fits.min() < _WORST_CORRECTED_FIT)
        ends_clearly = bool(fit.fits[-1] > fit.fits.mean() - _CLEAR_END)
        return Reading(aligned, bool(ok), left_out, needs_playback, ends_with_digit, ends_clearly)

    def _loud_steps(self, scores: Floats, aligned: Alignment, left_out: range) -> Floats:
        """The speech in each gap and digit, in turn. What is quieter than the digits counts for less.

        The second softest digit sets the level, so that a recording cannot offer a choice among its soft digits.
        """
        power = np.concatenate(self._energies)[:, _SPEECH_BANDS].sum(axis=1).reshape(-1, STEP_HOPS).sum(axis=1)
        speech, power = self.model.speech(scores), np.delete(power, left_out)
        levels = (aligned.sums(speech * power) / aligned.sums(speech + 1e-6))[1::2]
        return aligned.sums(speech * np.minimum(power / (np.sort(levels)[:2].max() + 1e-20), 1))

    def _digit_steps(self, scores: Floats, aligned: Alignment) -> float:
        """The mean speech in a digit."""
        inside = aligned.states(len(scores)) != self.model.topology.gap
        return float(self.model.speech(scores)[inside].sum()) / len(aligned.said)

    def _corrected(self, scores: Floats, said: str, playback_steps: int) -> Reading | None:
        """Finds the one stretch before a digit that is best left out, and reads the rest."""
        chain = self.model.topology.chain(said)
        gaps = np.flatnonzero(chain == chain[0])[:-1]
        emissions = np.repeat(scores[:, None, chain], len(gaps), axis=1)
        emissions[:, np.arange(len(gaps)), gaps] *= _FILLER
        emissions[:playback_steps, 0, 0] *= _FILLER
        trellis = Viterbi(emissions.shape[1:]).push(emissions)
        speech, failed = self.model.speech(scores), None
        # A fresh start repeats digits, so it also reads as a long correction in a later place.
        for place in dict.fromkeys([int(trellis[-1, :, -1].argmax()), 0]):
            found = self.model.align(scores, said, trellis[:, place])
            start, stop = found.entered[gaps[place] : gaps[place] + 2].tolist()
            words = speech[start:stop].sum() / max(self._digit_steps(scores, found), 1)
            left_out = range(start + _MARGIN_STEPS * bool(place), stop - _MARGIN_STEPS)
            corrects = not _counts(self._prompt) and (
                words < _CORRECTION or (not place and words < _FALSE_START and self._starts_afresh(scores[:stop]))
            )
            playback = not place and 0 < np.flatnonzero(speech[:stop] > 0.5).max(initial=0) < playback_steps
            rest = np.delete(scores, left_out, axis=0)
            for allowed, rivals in (corrects, 0), (playback, _RIVALS_AFTER_PLAYBACK):
                if allowed and left_out and words >= _WORD:
                    reading = self._judge(rest, self.model.align(rest, said), rivals, left_out, bool(rivals))
                    if reading.ok:
                        return reading
                    if rivals:
                        failed = Reading(reading.aligned, False, left_out)
        return failed

    def _starts_afresh(self, scores: Floats) -> bool:
        """Whether these steps are a false start: they end in a pause, or they begin as the prompt does."""
        speech = self.model.speech(scores)
        if speech[-_FRESH_START_PAUSE_STEPS:].sum() < _MARGIN_STEPS:
            return True
        alone = self.model.topology.alone()
        emissions = scores[:, alone]
        emissions[:, np.arange(DIGITS), self.model.counts + 1] *= _FILLER
        totals = Viterbi(alone.shape).push(emissions)[-1, np.arange(DIGITS), self.model.counts + 1]
        return str(totals.argmax()) == self._prompt[0]


def _counts(prompt: str) -> bool:
    """Whether counting up or down, with one stretch left out, would say it."""
    steps = [(int(second) - int(first)) % DIGITS for first, second in pairwise(prompt)]
    return max(steps.count(1), steps.count(DIGITS - 1)) >= len(steps) - 1


def _almost_counts(prompt: str) -> bool:
    """Whether counting up or down differs from it in one digit at most."""
    starts = ([(int(digit) - step * place) % DIGITS for place, digit in enumerate(prompt)] for step in (1, -1))
    return any(max(map(start.count, start)) >= len(prompt) - 1 for start in starts)


def _passes(said: str, fit: DigitFit, stray_steps: Floats, rivals: int) -> bool:
    """Whether the digits fit, the string is likely among all strings, and little else was said.

    The weights are a logistic regression's, rounded, of right answers against prompts with wrong digits. One digit
    that fits far worse than the rest is suspect, where noise makes all fit worse.
    """
    digits = np.array(list(said), np.intp)[:, None] == np.arange(DIGITS)
    others = fit.others - _REPEAT_COST * bool(rivals) * (digits.any(axis=0) & ~digits)
    log_posterior = -np.logaddexp.reduce(others / _TEMPERATURE, axis=1).sum()
    outside, between = max(stray_steps[[0, -1]]), stray_steps[1:-1].max(initial=0)
    score = log_posterior + 1.8 * (fit.fits.min() - fit.fits.mean()) - 0.04 * between - 0.1 * outside
    return bool(
        score > _PASS_THRESHOLD
        and fit.fits.mean() > _WORST_MEAN_FIT
        and outside < _STRAY_OUTSIDE_STEPS
        and between < _STRAY_BETWEEN_STEPS
        and _ranks_within(others, rivals)
    )


def _ranks_within(others: Floats, rivals: int) -> bool:
    """Whether no more than so many other strings fit better, each cut into digits as this one is."""
    best = np.zeros(1)
    for place in others:
        best = np.sort(np.add.outer(best, place), axis=None)[-rivals - 1 :]
    return bool(best[0] <= 0)
