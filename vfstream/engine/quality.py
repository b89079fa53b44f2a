"""How good the audio is, which says how far each expert can be trusted."""

import numpy as np

from vfstream.audio.context import STEP_HOPS
from vfstream.audio.filterbank import CENTRES_HZ
from vfstream.audio.units import Floats
from vfstream.engine.utterance import Utterance

MEASURES = ("contrast", "narrow", "clarity", "brevity")

_BANDS = np.array([(CENTRES_HZ > 300) & (CENTRES_HZ < 3400), (CENTRES_HZ > 4600) & (CENTRES_HZ < 6500)], np.float32).T


class Quality:
    """Shaped like an expert. Each of its `MEASURES` lies within about one of zero."""

    def listen(self, utterance: Utterance) -> Floats:
        bands = utterance.energies @ _BANDS
        middle, high = bands[utterance.speech].mean(axis=0)
        quiet = np.partition(bands[:, 0], len(bands) // 10)[len(bands) // 10]
        contrast_db = 10 * np.log10(middle / (quiet + 1e-4 * middle))
        high_db = 10 * np.log10(high / middle + 1e-9)
        sounds = utterance.sounds[utterance.speech[::STEP_HOPS], 1:]
        # The sound network's output shrinks towards zero when it cannot make out what is said.
        clarity = np.sqrt(np.square(sounds).mean())
        measures = [1, (contrast_db - 22) / 15, 0.5 - 0.5 * np.tanh((high_db + 42) / 4), (clarity - 0.7) * 5]
        return np.array(measures, np.float32) * np.float32(utterance.speech_seconds)

    def vector(self, statistics: Floats) -> Floats:
        seconds = statistics[0]
        measures: Floats = np.append(statistics[1:] / seconds, 3 / (seconds + 1) - 0.7).clip(-1.5, 1.5)
        return measures
