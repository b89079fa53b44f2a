"""Finds where a line of digits was misread: extra words, which are cut out, and wrong, missing or swapped digits.

Each line is decoded with a model of the other lines, as asked and with every single edit. An edit's gain is the log
likelihood by which it fits better than the line as asked.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from vfstream.audio.units import Floats
from vfstream.audio.utterance import Utterance
from vfstream.engine.alignment import align_lines, digit_model, spans
from vfstream.engine.digits import DIGITS, DigitModel
from vfstream.engine.frontend import BLOCK_STEPS
from vfstream.scoring.viterbi import Viterbi

_REPAIRS = 3
_SHORTEST_SECONDS = 1.0
_FILLER = 1.1
"""The cost of a step of extra speech: more than a digit said rightly costs, and less than one said wrongly."""
_REPAIR_GAIN = 18.0
_REPAIR_LEAD = 5.0
"""Over the best other edit. Cutting a part of a wrong digit would hide it."""
_SKIP_WEIGHT = 1.5
_SWAP_WEIGHT = 1.5
"""Two digits seldom both fit better in each other's place by chance."""
_FIT_WEIGHT = 6.0
"""Where all digits fit badly, as in noise, one that fits worse is weaker evidence."""
_SUM_OFFSET = 32.0
"""Taken off the sum of a line's gains. That sum finds a line of many wrong digits, which `_FIT_WEIGHT` would hide."""
_MISREAD_THRESHOLD = 9.0
"""A lower one catches more misread lines, and has more correct lines recorded again."""


@dataclass(frozen=True)
class Line:
    utterance: Utterance
    """Without its extra words, and with its digits' spans."""
    misread_score: float
    """The evidence of a wrong, missing or swapped digit."""
    place: int
    """Of the digit that is the likeliest to be wrong."""

    @property
    def is_misread(self) -> bool:
        return self.misread_score > _MISREAD_THRESHOLD


def read_lines(utterances: Sequence[Utterance], prompts: Sequence[str]) -> list[Line]:
    """The clearest extra stretch is cut first, since it spoils the models with which the other lines are read."""
    lines = list(utterances)
    for repairs_left in range(_REPAIRS, -1, -1):
        aligned = align_lines([line.phonetic_features for line in lines], prompts)
        lines = [replace(line, spans=spans(found)) for line, found in zip(lines, aligned, strict=True)]
        edits = [
            _Edits(digit_model([*lines[:index], *lines[index + 1 :]]), lines[index], said)
            for index, said in enumerate(prompts)
        ]
        index = int(np.argmax([edit.repair_gain for edit in edits]))
        if not repairs_left or edits[index].repair_gain < _REPAIR_GAIN:
            break
        rest = _without(lines[index], edits[index].extra)
        if rest.speech_seconds < max(utterances[index].speech_seconds / 3, _SHORTEST_SECONDS):
            break
        lines[index] = rest
    fit = _FIT_WEIGHT * np.mean([edit.fit for edit in edits])
    misread_scores = [
        max(edit.digit_gains.max() + fit, edit.digit_gains.clip(min=0).sum() - _SUM_OFFSET) for edit in edits
    ]
    return [
        Line(line, float(misread_score), int(edit.digit_gains.argmax()))
        for line, misread_score, edit in zip(lines, misread_scores, edits, strict=True)
    ]


def _without(line: Utterance, extra: range) -> Utterance:
    """Filled up to whole blocks with its last step."""
    kept = np.delete(np.arange(len(line.phonetic_features)), extra)
    return line.steps(np.pad(kept, (0, -len(kept) % BLOCK_STEPS), "edge"))


class _Edits:
    """The best scores up to each gap and on from it, at every step, give each edit's gain without a new search."""

    def __init__(self, model: DigitModel, line: Utterance, said: str) -> None:
        self._model, self._said = model, list(map(int, said))
        chain = model.topology.chain(said)
        scores = model.emissions(line.phonetic_features)
        self._scores = scores = np.pad(scores, [(0, max(0, len(chain) - len(scores))), (0, 0)], "edge")
        gaps = chain == model.topology.gap
        self._before = Viterbi(chain.shape).push(scores[:, chain])[:, gaps]
        after = Viterbi(chain.shape).push(scores[::-1, chain[::-1]])[::-1, ::-1][:, gaps]
        self._after = after - scores[:, -1:] - self._before[-1, -1]
        self.fit = float(self._before[-1, -1] / model.speech(scores).sum())
        """The mean log likelihood of a step of speech."""
        wrong, missing = self._substitutions(), (self._before[:, :-1] + self._after[:, 1:]).max(axis=0)
        swapped, states = self._swaps(said), model.counts[self._said]
        self.digit_gains: Floats = np.maximum(
            np.maximum(wrong, _SKIP_WEIGHT * missing) / np.sqrt(states),
            np.append(_SWAP_WEIGHT * swapped / np.sqrt(states[:-1] + states[1:]), -np.inf),
        )
        """For each place, the gain of another digit there, of none, or of a swap with the next, by their lengths."""
        gain, self.extra = self._insertion()
        self.repair_gain = gain if gain > max(wrong.max(), missing.max(), swapped.max()) + _REPAIR_LEAD else 0

    def _insertion(self) -> tuple[float, range]:
        """The stretch of steps that is best explained as extra words, with its gain."""
        cost = np.cumsum(_FILLER * self._model.speech(self._scores))[:, None]
        entries = self._before + cost
        gains = np.maximum.accumulate(entries) - cost + self._after
        stop, gap = np.unravel_index(gains.argmax(), gains.shape)
        return float(gains.max()), range(int(entries[: stop + 1, gap].argmax()) + 1, int(stop))

    def _swaps(self, said: str) -> Floats:
        strings = [said[:i] + said[i + 1] + said[i] + said[i + 2 :] for i in range(len(said) - 1)]
        chains = np.array(list(map(self._model.topology.chain, strings)))
        gains: Floats = Viterbi(chains.shape).push(self._scores[:, chains])[-1, :, -1] - self._before[-1, -1]
        return gains

    def _substitutions(self) -> Floats:
        alone, digits = self._model.topology.alone(), np.arange(DIGITS)
        paths = np.full((len(self._said), *alone.shape), -np.inf)
        gains = np.full(paths.shape[:2], -np.inf)
        for emissions, before, after in zip(self._scores[:, alone[:, 1:]], self._before, self._after, strict=True):
            paths[..., 1:] = np.maximum(paths[..., 1:], paths[..., :-1]) + emissions
            paths[..., 0] = before[:-1, None]
            np.maximum(gains, paths[:, digits, self._model.counts + 1] + after[1:, None], out=gains)
        gains[np.arange(len(gains)), self._said] = -np.inf
        best: Floats = gains.max(axis=1)
        return best
