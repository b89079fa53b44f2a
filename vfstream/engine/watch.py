"""Background verification: who is talking now, from the speech since a voice was last verified.

Thresholds are on a scale from the reject bound (0) to the accept bound (1), and were set on simulated streams.
"""

import logging
from collections import deque
from functools import partial
from typing import NamedTuple

import numpy as np

from vfstream.audio.tdnn import Tdnn
from vfstream.audio.units import STEP_HOPS, Floats, Samples
from vfstream.audio.utterance import Utterance, join
from vfstream.engine.answers import MIN_SPEECH_SECONDS, FreeSpeech
from vfstream.engine.attempt import Comparison
from vfstream.engine.frontend import BATCH_STEPS, BLOCK_SECONDS, FrontEnd
from vfstream.engine.outcome import Presence, Talker

_LOOK_SECONDS = 1.2
_SILENT_SECONDS = 3.0
_WORD_SECONDS = 0.15
"""Of speech, to end a silence."""
_LAPSE_SECONDS = 4.0
_KEPT_SPEECH_SECONDS = 6.0
_KEPT_SECONDS = 60.0
_BABBLE_LOG_ODDS = 2.0
"""The mean log odds of speech. Of one talker's stretches at 5 to 10 dB over the noise, 2% are under it."""

_STAY_THRESHOLD = 0.6
_WELL_THRESHOLD = 0.75
_NEWEST_THRESHOLD = 0.5
_OTHER_SPEECH_SECONDS = 2.0
_OTHER_THRESHOLDS = ((3, 7, 15), (0.1, 0.25, 0.37))
"""Seconds that the speech is spread over, and the score under which it is somebody else's. That rises with time."""

log = logging.getLogger(__name__)


class _Run(NamedTuple):
    """The newest stretches of speech, scored together."""

    scores: Floats
    speech_seconds: float
    seconds: float


class WatchScorer:
    """Made by `Engine.watch`. Its memory does not grow with the stream."""

    def __init__(self, tdnn: Tdnn, comparison: Comparison, rate: int) -> None:
        self._comparison, self._names, self._bounds = comparison, list(comparison.candidates), comparison.bounds()
        self._new_front_end = partial(FrontEnd, tdnn, rate)
        self._new_speech = partial(FreeSpeech, _LOOK_SECONDS, _LOOK_SECONDS)
        self._front_end, self._speech = self._new_front_end(), self._new_speech()
        self._stretches: deque[tuple[float, Utterance]] = deque()
        """Since a voice was last verified, newest first, each with the time at which it ended."""
        self._now = self._spoke_at = self._verified_at = self._speech_seconds = 0.0
        self._scored_well = False
        """Whether a candidate has scored well on this stream, so that a poor score is not the microphone's doing."""
        self._presence = Presence(Talker.SILENT)

    def feed(self, samples: Samples) -> list[Presence]:
        """The changes of state or speaker that these samples bring. A stream starts silent."""
        changes: list[Presence] = []
        try:
            for frames in self._front_end.push(samples, self._patience):
                changes += self._change(self._feed_frames(frames))
        except Exception as error:
            if self._presence.state is not Talker.UNSURE:
                log.warning("cannot tell who is talking: %s", error)
            changes += self.reset()
        return changes

    def reset(self) -> list[Presence]:
        """Forgets the evidence, and is unsure until there is more, or a silence."""
        self._front_end, self._speech, self._spoke_at = self._new_front_end(), self._new_speech(), self._now
        self._stretches.clear()
        return self._change(Presence(Talker.UNSURE))

    def _patience(self) -> int:
        """Without a talker, nothing is urgent."""
        idle = self._presence.state is not Talker.VERIFIED and self._speech.speech_seconds < _LOOK_SECONDS / 2
        return BATCH_STEPS if idle else self._speech.patience()

    def _change(self, presence: Presence) -> list[Presence]:
        before, self._presence = self._presence, presence
        return [] if (before.state, before.speaker) == (presence.state, presence.speaker) else [presence]

    def _feed_frames(self, frames: Utterance | None) -> Presence:
        self._now += BLOCK_SECONDS
        if frames and frames.speech.any():
            self._spoke_at = self._now
            self._speech_seconds += frames.speech_seconds
        state = self._presence.state
        if (segment := self._speech.feed(frames)) and (state is Talker.VERIFIED or not _is_babble(segment.utterance)):
            return self._look(segment.utterance) if self._names else Presence(Talker.OTHER)
        if self._now - self._spoke_at > _SILENT_SECONDS:
            self._speech_seconds = 0.0
            return Presence(Talker.SILENT)
        began = state is Talker.SILENT and self._speech_seconds >= _WORD_SECONDS
        return Presence(Talker.UNSURE) if began or (state is Talker.VERIFIED and self._lapsed) else self._presence

    @property
    def _lapsed(self) -> bool:
        return self._now - self._verified_at > _LAPSE_SECONDS

    def _look(self, stretch: Utterance) -> Presence:
        """Becoming verified needs the accept bound, and staying so needs `_STAY_THRESHOLD` on new speech.

        The talker may have changed before any stretch, so each run of the newest stretches is tried.
        """
        runs, before = self._runs(stretch), self._presence
        for count, run in enumerate(runs, 1):
            leader = int(run.scores.argmax())
            name, score = self._names[leader], float(run.scores[leader])
            enough = run.speech_seconds >= self._comparison.system.min_speech_seconds
            self._scored_well |= enough and score >= self._at(_WELL_THRESHOLD)
            passes = runs[0].scores[leader] >= self._at(_STAY_THRESHOLD) and enough and score >= self._bounds.accept
            if passes and (count == 1 or self._as_one_piece(count)[leader] >= self._bounds.accept):
                return self._verify(name, score)
            if (
                name == before.speaker
                and run.speech_seconds >= MIN_SPEECH_SECONDS
                and score >= self._at(_STAY_THRESHOLD)
            ):
                return self._verify(name, score)
        score = float(runs[-1].scores.max())
        if before.state is Talker.OTHER or (
            runs[0].scores.max() < self._at(_NEWEST_THRESHOLD) and any(map(self._is_other, runs))
        ):
            return Presence(Talker.OTHER, None, score)
        if before.speaker and runs[-1].speech_seconds < 2 * _LOOK_SECONDS and not self._lapsed:
            return before  # One low score does not end a verification.
        return Presence(Talker.UNSURE, None, score)

    def _runs(self, stretch: Utterance) -> list[_Run]:
        """Shortest first. The experts' statistics stay with a stretch, so each is embedded once."""
        self._stretches.appendleft((self._now, stretch))
        accumulator, speech_seconds = self._comparison.accumulator(), 0.0
        runs: list[_Run] = []
        for ended, utterance in self._stretches:
            if speech_seconds >= _KEPT_SPEECH_SECONDS or self._now - ended > _KEPT_SECONDS:
                break
            speech_seconds += utterance.speech_seconds
            scores = np.asarray_chkfinite(accumulator.add(utterance))
            runs.append(_Run(scores, speech_seconds, self._now - ended + utterance.speech_seconds))
        while len(self._stretches) > len(runs):
            self._stretches.pop()
        return runs

    def _as_one_piece(self, count: int) -> Floats:
        """The scores of the newest stretches as a door would embed them, since short pieces make voices more alike."""
        newest = [utterance for _, utterance in self._stretches][:count]
        return self._comparison.scores([join(newest[::-1])])

    def _is_other(self, run: _Run) -> bool:
        threshold = float(np.interp(run.seconds if self._scored_well else 0, *_OTHER_THRESHOLDS))
        return run.speech_seconds >= _OTHER_SPEECH_SECONDS and bool(run.scores.max() < self._at(threshold))

    def _verify(self, name: str, score: float) -> Presence:
        self._stretches.clear()
        self._verified_at = self._now
        return Presence(Talker.VERIFIED, name, score)

    def _at(self, threshold: float) -> float:
        return self._bounds.reject + threshold * (self._bounds.accept - self._bounds.reject)


def _is_babble(stretch: Utterance) -> bool:
    """Whether it is too indistinct to be worth embedding."""
    return bool(stretch.phonetic_features[stretch.speech[::STEP_HOPS], 0].mean() < _BABBLE_LOG_ODDS)
