"""The `Expert` interface, and the neural expert. `streams.py` holds the others.

The neural expert runs CAM++, another ONNX model, or the small network that the package ships.
"""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from vfstream.audio.filterbank import BANDS, normalised
from vfstream.audio.tdnn import Tdnn
from vfstream.audio.units import STEP_HOPS, Arrays, Floats, Mask
from vfstream.audio.utterance import Utterance

SMALL_RANGE_DB = 50
ONNX_RANGE_DB = 40
"""Narrow, so that the empty bands of a telephone look the same from call to call."""

_SURROUND = np.ones(9)
"""Pauses stay away from the network, but for four hops on each side of speech."""
_LONGEST_HOPS = 1000
_CONTRAST_RANGE_DB = 40


def unit(rows: Floats) -> Floats:
    """Each row at length one."""
    scaled: Floats = rows / np.sqrt(np.vecdot(rows, rows) + 1e-12)[..., None]
    return scaled


class Expert(Protocol):
    """Turns speech into a vector that lies close to others of the same voice. It never sees the claim."""

    def statistics(self, utterance: Utterance) -> Floats:
        """Statistics of a fixed size. Those of several utterances add up to those of all."""
        ...

    def vector(self, statistics: Floats) -> Floats: ...


class SpeakerNetwork(Protocol):
    @property
    def pools(self) -> bool:
        """Whether `frames` gives activations to pool, or a finished embedding as one row."""
        ...

    def frames(self, features: Floats) -> Floats: ...

    def project(self, statistics: Floats) -> Floats:
        """An embedding, from the means and then the standard deviations of the activations."""
        ...


class SmallNetwork:
    pools = True

    def __init__(self, arrays: Arrays) -> None:
        self._layers = Tdnn(arrays)
        self._weight, self._bias = (arrays[name].astype(np.float32) for name in ("weight_pooled", "bias_pooled"))

    def frames(self, features: Floats) -> Floats:
        steps = features[: len(features) // STEP_HOPS * STEP_HOPS].reshape(-1, STEP_HOPS * BANDS)
        return np.maximum(self._layers.push(steps, self._layers.start()), 0)

    def project(self, statistics: Floats) -> Floats:
        return statistics @ self._weight + self._bias


def with_surround(hops: Mask) -> Mask:
    """The hops that the network is given, if these are speech."""
    return np.convolve(hops, _SURROUND, "same") > 0


def _features(utterance: Utterance, range_db: float) -> Floats:
    return normalised(utterance.energies[with_surround(utterance.speech)], range_db)


def contrast(utterance: Utterance) -> Floats:
    """The standard deviation of the speech's log energies, as a mean over the bands. Noise and echo lower it."""
    return np.asarray(_features(utterance, _CONTRAST_RANGE_DB).std(axis=0).mean())


@dataclass(frozen=True)
class NeuralExpert:
    """Pools across utterances before the last layer, so no speech goes through the network twice."""

    network: SpeakerNetwork
    range_db: float
    compensation: Floats | None = None
    """An affine map, its bias in the last row, from the pooled activations to what undoes a room and its noise."""

    def statistics(self, utterance: Utterance) -> Floats:
        features = _features(utterance, self.range_db)
        pieces = np.array_split(features, -(-len(features) // _LONGEST_HOPS))
        total: Floats = np.sum([self._sums(piece) for piece in pieces], axis=0)
        return total

    def _sums(self, features: Floats) -> Floats:
        """Weighted by length."""
        rows = self.network.frames(features)
        sums = np.concatenate([np.array([len(rows)], np.float32), rows.sum(axis=0), np.einsum("ij,ij->j", rows, rows)])
        weighted: Floats = sums * np.float32(len(features) / len(rows))
        return weighted

    def pooled(self, statistics: Floats) -> Floats:
        """The activations' means and standard deviations, or the embedding of a network that does not pool."""
        means, squares = (statistics[1:] / statistics[0]).reshape(2, -1)
        if not self.network.pools:
            return np.asarray(means)
        return np.concatenate([means, np.sqrt(np.maximum(squares - means * means, 0))])

    def vector(self, statistics: Floats) -> Floats:
        pooled = self.pooled(statistics)
        vector = self.network.project(pooled) if self.network.pools else pooled
        if self.compensation is None:
            return vector
        compensated: Floats = vector + pooled @ self.compensation[:-1] + self.compensation[-1]
        return compensated
