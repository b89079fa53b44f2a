"""Background verification: who is talking now, from the last few seconds of speech."""

import logging
from collections import deque
from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from vfstream.audio.units import Samples
from vfstream.engine.answers import FreeSpeech
from vfstream.engine.frontend import BLOCK_SECONDS, FrontEnd, Tdnn, Utterance, join
from vfstream.engine.outcome import Presence, Talker
from vfstream.engine.scoring import System, bounds_among
from vfstream.engine.voiceprint import Voiceprint

_LOOK_SECONDS = 0.9
_WINDOW_LOOKS = 3
_SILENT_SECONDS = 3.0

log = logging.getLogger(__name__)


class Watch:
    """Made by `Engine.watch`. Its memory does not grow with the stream."""

    def __init__(
        self,
        tdnn: Tdnn,
        system: System,
        candidates: Mapping[str, Voiceprint],
        cohort: Sequence[Voiceprint],
        rate: int,
        false_accept_rate: float,
    ) -> None:
        self._names = list(candidates)
        self._bounds = bounds_among(system, false_accept_rate, len(candidates))
        self._new_accumulator = partial(
            system.accumulator, [p.arrays for p in candidates.values()], [p.arrays for p in cohort]
        )
        self._new_front_end = partial(FrontEnd, tdnn, rate)
        self._new_speech = partial(FreeSpeech, system.min_speech_seconds, _LOOK_SECONDS)
        self._front_end, self._speech = self._new_front_end(), self._new_speech()
        self._window: deque[Utterance] = deque(maxlen=_WINDOW_LOOKS)
        self._silence_seconds = self._cusum = 0.0
        self._presence = Presence(Talker.SILENT)

    def feed(self, samples: Samples) -> list[Presence]:
        """The changes of state or speaker that these samples bring. A stream starts silent."""
        changes: list[Presence] = []
        try:
            for frames in self._front_end.push(samples):
                changes += self._change(self._feed_frames(frames))
        except Exception as error:
            if self._presence.state is not Talker.UNSURE:
                log.warning("cannot tell who is talking: %s", error)
            self._front_end = self._new_front_end()
            changes += self._change(self._reset(Talker.UNSURE))
        return changes

    def _change(self, presence: Presence) -> list[Presence]:
        before, self._presence = self._presence, presence
        return [] if (before.state, before.speaker) == (presence.state, presence.speaker) else [presence]

    def _reset(self, state: Talker) -> Presence:
        self._window.clear()
        self._cusum = 0.0
        self._speech = self._new_speech()
        return Presence(state)

    def _feed_frames(self, frames: Utterance | None) -> Presence:
        self._silence_seconds = 0.0 if frames and frames.speech.any() else self._silence_seconds + BLOCK_SECONDS
        if self._silence_seconds > _SILENT_SECONDS:
            return self._presence if self._silence_seconds > 2 * _SILENT_SECONDS else self._reset(Talker.SILENT)
        if not (segment := self._speech.feed(frames)):
            return self._presence
        self._window.append(segment.utterance)
        return self._score_window() if self._names else Presence(Talker.OTHER)

    def _score_window(self) -> Presence:
        """It takes a door's evidence to become verified, and evidence that still leans that way to stay so.

        Another voice is a cumulative sum of looks that score like strangers, since an owner's voice has poor moments.
        Only a verified voice, or a silence, ends that state.
        """
        scores = np.asarray_chkfinite(self._new_accumulator().add(join(self._window)))
        name, score = self._names[int(scores.argmax())], float(scores.max())
        middle = (self._bounds.accept + self._bounds.reject) / 2
        if score >= (middle if name == self._presence.speaker else self._bounds.accept):
            self._cusum = 0.0
            return Presence(Talker.VERIFIED, name, score)
        self._cusum = max(0, self._cusum + (2 * self._bounds.reject + middle) / 3 - score)
        other = self._presence.state is Talker.OTHER or self._cusum > middle - self._bounds.reject
        return Presence(Talker.OTHER if other else Talker.UNSURE, None, score)
