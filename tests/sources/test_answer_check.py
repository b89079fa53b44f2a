"""What a source holds against an answer."""

import asyncio

import numpy as np

from vfstream.audio import faults
from vfstream.config.door import AudioConfig
from vfstream.demo.voices import OWNER
from vfstream.sources.source import AudioSource, SourceObserver

SPEECH = OWNER.say("52860").samples / np.abs(OWNER.say("52860").samples).max()
CLEAN, CLIPPED = ((np.clip(gain * SPEECH, -1, 1) * 32767).astype("<i2").tobytes() for gain in (0.5, 30))


class Idle:
    def on_audio(self, samples, now):
        pass


def run(steps):
    """With another subscriber beside the answer's, as at a door that always listens."""

    async def main():
        source = AudioSource(AudioConfig(), SourceObserver())
        with source.subscribe(Idle()):
            steps(source)

    asyncio.run(main())


def test_a_fault_stands_for_its_answer_and_not_for_the_next():
    def steps(source):
        with source.answer(Idle(), None, 0):
            source.feed(CLIPPED)
            assert source.check() == faults.CLIPPED
            source.feed(CLEAN * 4)
            assert source.check(final=True) == source.problem == faults.CLIPPED
        source.feed(CLIPPED * 3)
        with source.answer(Idle(), None, 0):
            source.feed(CLEAN)
            assert source.check(final=True) is None
        assert source.check() is source.problem is None

    run(steps)


def test_an_answer_is_measured_once(monkeypatch):
    measure, sizes = faults._measure, []
    monkeypatch.setattr(faults, "_measure", lambda frames: sizes.append(frames.size) or measure(frames))

    def steps(source):
        with source.answer(Idle(), None, 0):
            source.feed(CLEAN)
            source.check(final=True)
        source.check()

    run(steps)
    assert 0.9 * len(SPEECH) < sum(sizes) <= len(SPEECH)
