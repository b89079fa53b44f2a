"""Which hops hold speech, judged by their energy above the noise floor."""

import numpy as np

from vfstream.audio.floor import BLOCK, NoiseFloor
from vfstream.audio.units import HOP, Mask, Samples

_LOUD = 4.0
"""Energy as a multiple of the floor's: 6 dB, which steady noise does not keep up."""
_ONSET_HOPS = 2
"""Loud hops in a row that start speech; a click is shorter."""
_HANGOVER_HOPS = 5
"""Hops that still count after the last loud one, since words end softly."""


class SpeechDetector:
    """Follows one stream, a block at a time, with no look-ahead. Its level does not matter."""

    def __init__(self) -> None:
        self._floor = NoiseFloor()
        self._loud_for = 0
        self._hangover = 0

    def push(self, samples: Samples) -> Mask:
        """For each whole hop, whether it holds speech. Only the stream's last samples may end inside a `BLOCK`."""
        hops = len(samples) // HOP
        if hops and len(samples) % BLOCK:
            # Zeros would pull the floor down, and turn the last block's noise into speech.
            samples = np.pad(samples, (0, -len(samples) % BLOCK), "reflect")
        speech = []
        for energy in self._floor.push(samples).tolist() if hops else ():
            self._loud_for = self._loud_for + 1 if energy > _LOUD else 0
            self._hangover = _HANGOVER_HOPS + 1 if self._loud_for >= _ONSET_HOPS else max(self._hangover - 1, 0)
            speech.append(self._hangover > 0)
        return np.array(speech[:hops], np.bool_)


def detect(samples: Samples) -> Mask:
    """The same for a whole recording."""
    return SpeechDetector().push(samples)
