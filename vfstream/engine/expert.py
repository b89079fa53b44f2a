"""What the default system needs from an expert."""

from typing import Protocol

from vfstream.audio.units import Floats
from vfstream.engine.utterance import Utterance


class Expert(Protocol):
    """Turns speech into a vector that lies close to others of the same voice. It never sees the claim."""

    def listen(self, utterance: Utterance) -> Floats:
        """Statistics of a fixed size. Those of several utterances add up to those of all."""
        ...

    def vector(self, statistics: Floats) -> Floats: ...
