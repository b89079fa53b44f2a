import tracemalloc

import numpy as np
import pytest

from vfstream.audio.units import HOP, RATE
from vfstream.demo.voices import NEIGHBOUR, OWNER, STRANGER, hiss
from vfstream.engine.outcome import Talker
from vfstream.models.runtime import Network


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
    assert max(held) < 1.5 * speech.nbytes


@pytest.fixture(scope="module")
def at_desk(engine):
    """A watch on which the owner is verified."""
    people = {"owner": engine.enrol([OWNER.speech(0)])}

    def start():
        watch = engine.watch(people)
        assert watch.feed(OWNER.speech(1).samples[: -RATE // 2])[-1].state is Talker.VERIFIED
        return watch

    return start


def bursts(voice, seconds, period):
    speech, size = voice.speech(0).samples[RATE // 2 :], int(seconds * RATE)
    for start in range(0, 4 * size, size):
        yield np.concatenate([hiss(int((period - 1) * RATE) - size), speech[start : start + size], hiss(RATE)])


def test_a_few_words_every_five_seconds_are_never_silence_and_add_up(at_desk):
    watch = at_desk()
    states = [[change.state for change in watch.feed(burst)] for burst in bursts(STRANGER, 1.2, 5)]
    assert all(each[-1] in (Talker.UNSURE, Talker.OTHER) for each in states)
    assert states[-1][-1] is Talker.OTHER


def test_the_owners_few_words_add_up_too(at_desk):
    watch = at_desk()
    states = [change.state for burst in bursts(OWNER, 1.2, 5) for change in watch.feed(burst)]
    assert Talker.VERIFIED in states
    assert Talker.OTHER not in states


def test_verified_lapses_on_a_strangers_single_words(at_desk):
    watch, (first, second, *_) = at_desk(), bursts(STRANGER, 0.4, 2.5)
    assert [change.state for change in watch.feed(np.concatenate([first, second]))] == [Talker.UNSURE]


def test_each_stretch_goes_through_the_network_once(at_desk, monkeypatch):
    watch, hops, frames = at_desk(), [], Network.frames
    monkeypatch.setattr(Network, "frames", lambda self, features: hops.append(len(features)) or frames(self, features))
    watch.feed(speech := STRANGER.speech(0).samples)
    assert 0.5 < sum(hops) * HOP / len(speech) < 1.2
