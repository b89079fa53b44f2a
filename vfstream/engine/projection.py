"""Where one expert's vectors are compared: centred, with the directions of rooms and microphones played down."""

from dataclasses import dataclass

from vfstream.audio.units import Floats
from vfstream.engine.digits import unit


@dataclass(frozen=True)
class Space:
    expert: str
    mean: Floats
    axes: Floats
    """Orthonormal rows."""
    shrink: Floats
    """The share of each axis that is taken out."""

    def place(self, vector: Floats) -> Floats:
        centred = unit(vector) - self.mean
        return unit(centred - (self.axes @ centred * self.shrink) @ self.axes)
