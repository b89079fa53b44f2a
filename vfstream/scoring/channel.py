"""Tells from speech whether its channel is broken, and how. Through such a channel all voices sound alike.

A small TDNN classifies the mel spectrum of the louder frames. It depends on no other model.
"""

from collections.abc import Sequence
from enum import IntEnum

import numpy as np

from vfstream.audio.filterbank import Filterbank
from vfstream.audio.tdnn import Tdnn
from vfstream.audio.units import HOP, RATE, STEP_HOPS, Arrays, Floats, Mask, Samples
from vfstream.audio.utterance import Utterance

INPUT_BANDS = 77
"""Those below 7.3 kHz. Above it, the spectrum tells more about resamplers than about speech."""

_RANGE = np.float32(1e-6)
_LOUD = 0.3
"""Of the mean energy."""


class Channel(IntEnum):
    HEALTHY = 0
    SLOW = 1
    FAST = 2
    MIRRORED = 3
    DISTORTED = 4
    GARBLED = 5
    NARROW = 6


_THRESHOLDS = np.array([np.inf, 1.3, 1.1, -1.3, -0.8, 0, -1.3])
"""The log odds from which each `Channel` is a fault. High voices come close to FAST, and deep ones to SLOW."""
_SUSPECT = _THRESHOLDS - [0, 1.5, 0, 0, 0, 1.2, 0]
"""Slightly SLOW or GARBLED speech cannot be told from some healthy voices. It is enrolled, and scored more strictly."""
_CAUSES = {
    Channel.SLOW: "sounds slowed down: the real sample rate is probably higher than the declared one, or stereo is "
    "read as mono",
    Channel.FAST: "sounds sped up: the real sample rate is probably lower than the declared one, or mono is read as "
    "stereo",
    Channel.MIRRORED: "has a mirrored spectrum (aliasing): samples are probably swapped or repeated, or were resampled "
    "without a filter",
    Channel.DISTORTED: "is badly distorted: the samples are probably rectified, clipped or cut to too few bits",
    Channel.GARBLED: "is garbled: pieces of audio are probably lost, repeated or out of order, or an effect is on",
    Channel.NARROW: "lacks most frequencies of speech: the microphone is probably covered, faulty or filtered",
}


def spectrum(samples: Samples) -> tuple[Floats, Mask]:
    """The classifier's input for every 20 ms, and which of those steps are loud enough to count."""
    step = HOP * STEP_HOPS
    energies = Filterbank().push(samples[: len(samples) // step * step])[::STEP_HOPS, :INPUT_BANDS]
    energies /= energies.mean() + np.float32(1e-30)
    return np.log(energies + _RANGE) / 4 + 1, energies.mean(axis=1) > _LOUD


class ChannelClassifier:
    def __init__(self, arrays: Arrays) -> None:
        self._tdnn = Tdnn(arrays)

    def log_odds(self, samples: Samples) -> Floats:
        """Of each `Channel` against a healthy one. No fault is found in silence, NaN or less than a second."""
        if len(samples) < RATE or not 0 < (peak := np.abs(samples).max()) < np.inf:
            return np.full(len(Channel), -10, np.float32)
        frames, loud = spectrum(samples / peak)
        logits = loud @ self._tdnn.push(frames, self._tdnn.start()) / max(int(loud.sum()), 1)
        odds: Floats = logits - logits[0]
        return odds

    def fault_odds(self, takes: Sequence[Utterance]) -> float:
        """The log odds of the likeliest fault in these takes, over the threshold from which it is suspected."""
        log_odds = [self.log_odds(take.samples) for take in takes]
        return float(np.max(np.average(log_odds, axis=0, weights=[take.speech_seconds for take in takes]) - _SUSPECT))

    @staticmethod
    def fault(log_odds: Floats, margin: float = 0) -> str | None:
        """The likely cause, worded to follow the name of a recording. A `margin` asks for more evidence."""
        if not (over := log_odds > _THRESHOLDS + margin).any():
            return None
        return _CAUSES[Channel(int(np.where(over, log_odds, -np.inf).argmax()))]
