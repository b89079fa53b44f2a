import tracemalloc

import numpy as np

from vfstream.audio.units import RATE
from vfstream.demo.voices import NEIGHBOUR, OWNER, STRANGER, hiss
from vfstream.engine.outcome import Talker


def test_presence_follows_the_talker(engine):
    people = {voice.name: engine.enrol([voice.speech(0)]) for voice in (OWNER, NEIGHBOUR)}
    watch = engine.watch(people)
    assert watch.feed(hiss(5 * RATE)) == []
    for samples, state, speaker in [
        (OWNER.speech(1).samples, Talker.VERIFIED, "owner"),
        (STRANGER.speech(0).samples, Talker.OTHER, None),
        (NEIGHBOUR.speech(1).samples, Talker.VERIFIED, "neighbour"),
        (np.full(RATE, np.nan, np.float32), Talker.UNSURE, None),
        (hiss(5 * RATE), Talker.SILENT, None),
        (OWNER.speech(1).samples, Talker.VERIFIED, "owner"),
    ]:
        last = watch.feed(samples)[-1]
        assert (last.state, last.speaker) == (state, speaker)


def test_memory_does_not_grow_with_the_stream(builtin_engine, owner):
    watch, speech = builtin_engine.watch({"owner": owner}), OWNER.speech(0).samples
    tracemalloc.start()
    held = []
    for _ in range(8):
        watch.feed(speech)
        held.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert held[-1] - held[1] < speech.nbytes / 2
