"""What the engine keeps of one person. It is a cache: the enrolment recordings can always rebuild it."""

import io
from dataclasses import dataclass, field

import numpy as np

from vfstream.audio.units import Arrays, Floats
from vfstream.engine.digits import DigitModel
from vfstream.scoring.experts import unit


@dataclass(frozen=True, eq=False)
class Voiceprint:
    arrays: Arrays = field(repr=False)

    @property
    def has_digits(self) -> bool:
        return DigitModel.is_in(self.arrays)

    @property
    def centre(self) -> Floats:
        """One unit vector, for finding similar voices. It is empty for a system that has no embeddings."""
        centres = [array[0] for name, array in self.arrays.items() if name.endswith("embeddings")]
        return unit(np.concatenate([np.zeros(0, np.float32), *centres]))

    def to_bytes(self) -> bytes:
        """The names, then each array, in NumPy's own format: a zip would take ten times as long to open."""
        buffer = io.BytesIO()
        for array in (np.array(list(self.arrays)), *self.arrays.values()):
            np.save(buffer, array, allow_pickle=False)
        return buffer.getvalue()

    @classmethod
    def from_bytes(cls, data: bytes) -> "Voiceprint":
        buffer = io.BytesIO(data)
        return cls({name: np.load(buffer) for name in np.load(buffer).tolist()})
