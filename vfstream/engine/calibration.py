"""From the experts' evidence to one log likelihood ratio, and from a false accept rate to its threshold."""

from dataclasses import dataclass, fields

import numpy as np

from vfstream.audio.units import Arrays, Floats
from vfstream.engine.outcome import Bounds
from vfstream.engine.projection import Space

FORMAT = 1
REJECT_BELOW = -7.0
"""Odds of a thousand to one against. More speech all but never brings an owner back from there."""

_SPACE_ARRAYS = [field.name for field in fields(Space)][1:]


@dataclass(frozen=True)
class Calibration:
    spaces: list[Space]
    weights: Floats
    """(evidence + 1, conditions + 1): each weight, and the offset, is linear in the conditions."""
    rates: Floats
    """False accept rates of a whole visit, rising."""
    thresholds: Floats
    signature: Floats
    """The ONNX model's embedding of a fixed signal; empty for the built-in experts alone."""
    basis: Floats
    """Tells the built-in models that it was fitted on from any others."""

    @classmethod
    def blank(cls, spaces: list[Space], signature: Floats, basis: Floats) -> "Calibration":
        """Without weights or thresholds yet."""
        return cls(spaces, np.zeros(0), np.zeros(0), np.zeros(0), signature, basis)

    def score(self, evidence: Floats, conditions: Floats) -> Floats:
        """For each row, the natural log of how much likelier the owner makes this evidence than a stranger."""
        weights = conditions @ self.weights[:, 1:].T + self.weights[:, 0]
        scores: Floats = np.vecdot(evidence.reshape(len(evidence), -1), weights[:, 1:]) + weights[:, 0]
        return scores

    def bounds(self, false_accept_rate: float) -> Bounds:
        """Below the rates that were measured, the odds needed grow as fast as the rate falls."""
        wanted, known = np.log(false_accept_rate), np.log(self.rates)
        accept = float(np.interp(wanted, known, self.thresholds) + max(0, known[0] - wanted))
        return Bounds(min(REJECT_BELOW, accept), accept)

    def to_arrays(self) -> Arrays:
        arrays = {"format": np.array(FORMAT), "experts": np.array([space.expert for space in self.spaces])}
        for index, space in enumerate(self.spaces):
            arrays |= {f"{name}{index}": getattr(space, name).astype(np.float16) for name in _SPACE_ARRAYS}
        return arrays | {field.name: getattr(self, field.name) for field in fields(self)[1:]}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "Calibration":
        if arrays["format"] != FORMAT:
            raise ValueError(f"its format is {arrays['format']}, and this release reads {FORMAT}")
        spaces = [
            Space(expert, *(arrays[f"{name}{index}"].astype(np.float32) for name in _SPACE_ARRAYS))
            for index, expert in enumerate(arrays["experts"].tolist())
        ]
        return cls(spaces, *(np.asarray_chkfinite(arrays[field.name]) for field in fields(cls)[1:]))
