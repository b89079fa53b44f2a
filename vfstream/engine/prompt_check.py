"""Whether an answer holds a prompt's digits, with one correction or one fresh start at most.

Each leniency lets one recording pass more prompts, so each has a limit. `benchmarks/answers.py` measures their sum.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from vfstream.audio.units import Floats
from vfstream.audio.utterance import Utterance
from vfstream.engine.digits import DIGITS, Alignment, DigitFit, DigitModel
from vfstream.scoring.viterbi import Viterbi

_END_SLACK = 3.0

_PASS_THRESHOLD = -3.1
_WORST_MEAN_FIT = -1.3
_WORST_CORRECTED_FIT = -1.5
_STRAY_OUTSIDE_STEPS = 45
_STRAY_BETWEEN_STEPS = 22
_RIVALS = 8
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


class PromptCheck:
    """Follows one answer through a prompt, by one person's digits."""

    def __init__(self, model: DigitModel, prompt: str) -> None:
        self.model, self._prompt = model, prompt
        self._chain = model.topology.chain(prompt)
        self._decoder = Viterbi(self._chain.shape)
        self._scores: list[Floats] = []
        self._trellis: list[Floats] = []
        self._parts = 0

    def catch_up(self, parts: Sequence[Utterance]) -> None:
        if fresh := parts[self._parts :]:
            self._scores.append(self.model.emissions(np.concatenate([part.phonetic_features for part in fresh])))
            self._trellis.append(self._decoder.push(self._scores[-1][:, self._chain]))
            self._parts = len(parts)

    @property
    def at_end(self) -> bool:
        """Whether a path that has left the last digit is about as good as any."""
        paths = self._trellis[-1][-1]
        return bool(paths[-1] >= paths.max() - _END_SLACK)

    def read(self, count: int, playback_steps: int = 0) -> Reading:
        """As the prompt's first `count` digits. The first `playback_steps` may be the door's own voice."""
        scores, said = np.concatenate(self._scores), self._prompt[:count]
        states = len(self.model.topology.chain(said))
        rivals = 0 if _almost_counts(self._prompt) else _RIVALS
        plain = self._judge(scores, self.model.align(scores, said, np.concatenate(self._trellis)[:, :states]), rivals)
        if plain.ok or len(scores) < states or (_counts(self._prompt) and not playback_steps):
            return plain
        return self._corrected(scores, said, playback_steps) or plain

    def _judge(
        self, scores: Floats, aligned: Alignment, rivals: int, left_out: range = range(0), needs_playback: bool = False
    ) -> Reading:
        if len(scores) < len(aligned.chain):
            return Reading(aligned, False, left_out)
        fit = self.model.read(scores, aligned)
        word = _WORD * self._digit_steps(scores, aligned)
        ends_with_digit = bool(fit.stray_steps[-1] < word)
        # A recording that goes on can be cut into digits in more ways, and in each way other strings may fit better.
        ok = fit.stray_steps[:-1].max() < word and passes(fit) and fit.ranks_within(rivals * ends_with_digit)
        # With a wrong digit left out, the right one must be there: no other digit fits silence any better.
        ok = ok and not (left_out and fit.fits.min() < _WORST_CORRECTED_FIT)
        return Reading(aligned, bool(ok), left_out, needs_playback, ends_with_digit)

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


def passes(digit_fit: DigitFit) -> bool:
    """Whether the digits fit, no other fits clearly better in any one's place, and little else was said.

    The weights are a logistic regression's, rounded, of right answers against prompts with one or two wrong digits.
    One digit that fits far worse than the rest is suspect, where noise makes all fit worse.
    """
    worst, second = np.sort(np.append(digit_fit.margins, np.inf))[:2]
    outside, between = max(digit_fit.stray_steps[[0, -1]]), digit_fit.stray_steps[1:-1].max(initial=0)
    mean_fit = digit_fit.fits.mean()
    score = 0.12 * min(worst, 20) + 0.05 * min(second, 30) + 2 * digit_fit.fits.min() - 2.6 * mean_fit
    return bool(
        score - 0.1 * between - 0.08 * outside > _PASS_THRESHOLD
        and mean_fit > _WORST_MEAN_FIT
        and outside < _STRAY_OUTSIDE_STEPS
        and between < _STRAY_BETWEEN_STEPS
    )
