"""The noise floor, and how far the signal stands above it."""

from collections import deque

import numpy as np

from vfstream.audio.units import HOP, Floats, Samples

BLOCK_HOPS = 16
BLOCK = BLOCK_HOPS * HOP
"""Samples that the engine works on at a time: 160 ms. Fixed, so that chunk size cannot change a result."""

_MEMORY_BLOCKS = 10
_SMOOTHING_HOPS = 4
_DIGITAL_SILENCE = 1e-10
# Windowed cosines 50 Hz apart, from 250 to 2500 Hz: where speech is strong, and hum, rumble and hiss are not.
_PHASES = np.pi * (np.arange(HOP)[:, None] + 0.5) / HOP
_BAND = (np.sin(_PHASES) * np.cos(_PHASES * np.arange(5, 51))).astype(np.float32)
_SMOOTH = np.repeat(np.eye(BLOCK_HOPS // _SMOOTHING_HOPS, dtype=np.float32), _SMOOTHING_HOPS, axis=0) / _SMOOTHING_HOPS


class NoiseFloor:
    """Minimum statistics: the floor is the quietest 40 ms of the last 1.6 s, the newest block included.

    It follows falling noise at once and rising noise within 1.6 s. It needs no silence to start from, since
    speech dips between its own syllables.
    """

    def __init__(self) -> None:
        self._minima: deque[float] = deque(maxlen=_MEMORY_BLOCKS)

    def push(self, blocks: Samples) -> Floats:
        """Each hop's energy in the speech band, as a multiple of the floor's."""
        band = blocks.reshape(-1, BLOCK_HOPS, HOP) @ _BAND
        energy: Floats = np.vecdot(band, band)
        floors = []
        for smoothed in (energy @ _SMOOTH).tolist():
            self._minima.append(min(smoothed))
            floors.append(max(min(self._minima), _DIGITAL_SILENCE))
        return (energy / np.array(floors, np.float32)[:, None]).ravel()


def rises(levels: Floats, factor: float) -> list[bool]:
    """From `NoiseFloor.push`, whether each block holds 40 ms that are this many times as loud as the floor."""
    return [max(smoothed) > factor for smoothed in (levels.reshape(-1, BLOCK_HOPS) @ _SMOOTH).tolist()]
