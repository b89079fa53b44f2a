"""Lets many claims share the work on one recording. The scores are the same as without it."""

import copy
from dataclasses import replace

from vfstream.engine.engine import Engine
from vfstream.engine.ensemble import Panel, Sample
from vfstream.engine.fused import FusedSystem
from vfstream.engine.utterance import Utterance

_KEPT = 400


class _RememberingPanel(Panel):
    def __init__(self, panel: Panel) -> None:
        super().__init__(panel.experts, list(panel.spaces.values()))
        self._samples: dict[tuple[int, bytes, bytes], tuple[Sample | None, Sample]] = {}

    def extend(self, sample: Sample | None, utterance: Utterance) -> Sample:
        key = id(sample), utterance.energies.tobytes(), utterance.speech.tobytes()
        if key not in self._samples:
            if len(self._samples) >= _KEPT:
                self._samples.clear()
            # The earlier sample is held so that no other can take its id.
            self._samples[key] = sample, super().extend(sample, utterance)
        return self._samples[key][1]


def remembering(engine: Engine) -> Engine:
    """An engine for one thread."""
    if not isinstance(engine.system, FusedSystem):
        return engine
    twin = copy.copy(engine)
    twin.system = replace(engine.system, panel=_RememberingPanel(engine.system.panel))
    return twin
