"""What a source holds against an answer."""

import asyncio
import math
import time

import numpy as np

from vfstream.access.visit import Failed, Listen, Scored
from vfstream.audio import faults
from vfstream.config.door import AudioConfig
from vfstream.demo.voices import OWNER
from vfstream.door.threads import WorkerPool
from vfstream.door.worker import AttemptWorker
from vfstream.engine.outcome import Reason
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


def test_an_overload_that_leaves_no_speech_is_the_doors_fault_after_playback_too(builtin_engine):
    owner = builtin_engine.enrol(
        [OWNER.say(digits) for digits in ("0123456789", "9876543210", "5061728394")], vetted=True
    )
    hum = np.clip(30 * np.sin(np.arange(48000) * 2 * np.pi * 50 / 16000), -1, 1)

    async def main(pool):
        source, events = AudioSource(AudioConfig(), SourceObserver()), asyncio.Queue()
        worker = AttemptWorker(
            builtin_engine.attempt({"owner": owner}, prompt="52860"), source, pool, events.put_nowait
        )
        worker.listen(Listen(None, "52860", time.monotonic(), math.inf, playback_seconds=1))
        source.feed((hum * 32767).astype("<i2").tobytes())
        worker.end_answer(last=True)
        while not isinstance(event := await events.get(), Failed | Scored):
            pass
        assert (event, source.problem) == (Failed(Reason.AUDIO_FAULT, faults.CLIPPED), faults.CLIPPED)

    with WorkerPool(1, "scorer") as pool:
        asyncio.run(main(pool))
