"""The scale of cross match's scores, on which a false accept rate gives a threshold."""

from collections.abc import Sequence
from statistics import NormalDist

import numpy as np

from vfstream.audio.units import Floats
from vfstream.scoring.system import Bounds

_ANCHORS = (0.1, 0.001)
"""The false accept rates at which the scale is pinned to strangers' scores."""


def _deviate(false_accept_rate: float) -> float:
    return -NormalDist().inv_cdf(false_accept_rate)


def fit_scale(sites: Sequence[Floats]) -> Floats:
    """The scores that strangers reach at each anchor, at whichever site they score highest."""
    shares = [1 - rate for rate in _ANCHORS]
    low, high = np.max([np.quantile(strangers, shares, method="higher") for strangers in sites], axis=0)
    return np.array([low, high + 1e-6])  # just over, so that a fusion which saturates lets no tie in


def scaled(opinions: Floats, scale: Floats) -> Floats:
    """As standard deviations above the strangers of the worst site, if their scores were normal."""
    low, high = map(_deviate, _ANCHORS)
    deviates: Floats = low + (opinions - scale[0]) / (scale[1] - scale[0]) * (high - low)
    return deviates


def bounds(false_accept_rate: float) -> Bounds:
    """The paper decides at one look."""
    threshold = _deviate(false_accept_rate)
    return Bounds(threshold, threshold)
