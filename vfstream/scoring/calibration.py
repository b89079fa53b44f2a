"""What the systems fit to data: each expert's projection, and the score's scale."""

from dataclasses import dataclass, fields, replace

import numpy as np

from vfstream.audio.units import Arrays, Floats
from vfstream.scoring.experts import unit
from vfstream.scoring.system import Bounds

REJECT_BELOW = -7.0
"""Odds of 1,000 to 1 against. An owner's score hardly ever recovers from so low."""


@dataclass(frozen=True)
class Projection:
    """Where an expert's vectors are compared: centred, with the directions of rooms and microphones played down."""

    expert: str
    mean: Floats
    axes: Floats
    """Orthonormal rows."""
    shrink: Floats
    """The share of each axis that is taken out."""

    def apply(self, vector: Floats) -> Floats:
        centred = unit(vector) - self.mean
        return unit(centred - (self.axes @ centred * self.shrink) @ self.axes)


@dataclass(frozen=True)
class Scale:
    """From a raw score to a log likelihood ratio, and from a false accept rate to its threshold."""

    slope: float
    offset: float
    rates: Floats
    """False accept rates of a whole visit, rising."""
    thresholds: Floats

    def apply(self, raw: Floats) -> Floats:
        """The natural log of how much likelier the owner makes each score than a stranger does."""
        return raw * self.slope + self.offset

    def bounds(self, false_accept_rate: float) -> Bounds:
        """Below the rates that were measured, the odds needed grow as fast as the rate falls."""
        wanted, known = np.log(false_accept_rate), np.log(self.rates)
        accept = float(np.interp(wanted, known, self.thresholds) + max(0, known[0] - wanted))
        return Bounds(min(REJECT_BELOW, accept), accept)

    def after(self, first: "Scale") -> "Scale":
        """This scale was fitted on the output of `first`. The result takes the raw scores of `first`."""
        return replace(self, slope=self.slope * first.slope, offset=self.slope * first.offset + self.offset)

    def to_arrays(self, prefix: str = "") -> Arrays:
        return {prefix + field.name: np.asarray(getattr(self, field.name)) for field in fields(self)}

    @classmethod
    def from_arrays(cls, arrays: Arrays, prefix: str = "") -> "Scale":
        slope, offset, rates, thresholds = (np.asarray_chkfinite(arrays[prefix + field.name]) for field in fields(cls))
        return cls(float(slope), float(offset), rates, thresholds)
