"""Tells the speech of whoever is talking to the microphone from quieter talk before, between and after it.

Level alone decides, so the speech is selected before it is embedded, and the same speech for every candidate.
"""

from collections.abc import Sequence

import numpy as np

from vfstream.audio.units import HOP, STEP_HOPS, Floats, Mask
from vfstream.audio.utterance import Utterance

_LEVEL_STEPS = 25
"""A level is the power of the speech in 0.5 s."""
_TALK = ((7.5, 45), (13, 20))
"""Talk stays so many dB under the highest level for so many steps of speech. Anything less is a few soft words."""
_MIN_PIECE_SECONDS = 0.3
_FAINT_PEAK = 10 ** (-17 / 20)
"""Of full scale, in nine hops of ten. The first moment of a louder talker must not end the wait for them."""


def foreground(recording: Utterance) -> Utterance | None:
    """Without the quieter talk. None if hardly any speech is left."""
    power = np.square(recording.samples).reshape(-1, STEP_HOPS * HOP).mean(axis=1)
    kept = recording.steps(np.flatnonzero(_kept_steps(power, recording.speech[::STEP_HOPS])))
    return kept if kept.speech_seconds >= _MIN_PIECE_SECONDS else None


def is_faint(stretches: Sequence[Utterance]) -> bool:
    """Whether the audio's range leaves room for a voice beside which these would be quieter talk."""
    peaks = np.concatenate([np.abs(s.samples.reshape(-1, HOP)[s.speech]).max(axis=1) for s in stretches])
    return bool(np.quantile(peaks, 0.9) < _FAINT_PEAK)


def _kept_steps(power: Floats, speech: Mask) -> Mask:
    level = np.convolve(power * speech, np.ones(_LEVEL_STEPS))[_LEVEL_STEPS // 2 :][: len(speech)]
    kept = np.ones(len(speech), np.bool_)
    for db, steps in _TALK:
        loud = np.flatnonzero(level >= level.max() * 10 ** (-db / 10))
        for start, stop in zip(np.append(0, loud + 1), np.append(loud, len(speech)), strict=True):
            if np.count_nonzero(speech[start:stop]) >= steps:
                kept[start:stop] = False
    return kept
