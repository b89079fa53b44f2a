"""Leads one person through enrolment and a trial.

The daemon names digits (`take`, `prompt`), the page answers `record` and sends audio, and the daemon decides when
it has heard enough, unless the page says `stop` first. Nothing is stored before every take is good.
"""

import asyncio
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing

from vfstream.audio.pcm import Format
from vfstream.audio.stream import Stream
from vfstream.audio.units import RATE, Samples
from vfstream.door.prompts import new_prompt
from vfstream.engine.outcome import Again, Take, Verdict
from vfstream.errors import EnrolmentError, VfstreamError
from vfstream.people import CONSENT, Attempt, enrolment_prompts
from vfstream.people.recorder import Recorder
from vfstream.store import Entry, NameTakenError
from vfstream.web.context import DAEMON, actor
from vfstream.web.messages import Begin, Cue
from vfstream.web.sockets import Socket

IDLE_SECONDS = 600
AUDIO_PATIENCE_SECONDS = 15

_RAW = Format("s16le", RATE, 1)


async def converse(socket: Socket) -> None:
    try:
        async with asyncio.timeout(IDLE_SECONDS):
            begin = await socket.receive(Begin)
        if not isinstance(begin, Begin) or not begin.consent:
            raise VfstreamError("nobody is enrolled without their consent")
        await _Enrolment(socket, begin).run()
    except NameTakenError:
        await socket.send("taken")
    except TimeoutError:
        raise VfstreamError("nothing has come from this page for too long; check the microphone") from None


class _Enrolment:
    def __init__(self, socket: Socket, begin: Begin) -> None:
        self._socket = socket
        self._begin = begin
        self._daemon = socket.request.app[DAEMON]
        self._people = self._daemon.people
        self._actor = actor(socket.request)
        self._strings = enrolment_prompts()

    async def run(self) -> None:
        name, replace = self._begin.name, self._begin.replace
        await asyncio.to_thread(self._people.check_name, name, replace=replace)
        takes = [await self._take(index) for index in range(len(self._strings))]
        while True:
            await self._socket.send("building")
            try:
                await asyncio.to_thread(
                    self._people.enrol, name, takes, replace=replace, consent=CONSENT, actor=self._actor
                )
                break
            except EnrolmentError as error:
                index = next((i for i, take in enumerate(takes) if take is error.take), None)
                if index is None:
                    raise
                takes[index] = await self._take(index, refusal=str(error))
        await self._socket.send("enrolled", name=name)
        while True:
            await self._trial()
            await self._wait_for("trial")

    async def _take(self, index: int, refusal: str | None = None) -> Take:
        digits = self._strings[index]
        while True:
            await self._socket.send("take", index=index, digits=digits, refusal=refusal)
            recorder = Recorder(digits)
            async with aclosing(self._listen(recorder)) as audio:
                async for _ in audio:
                    if recorder.done:
                        break
            take = Take(recorder.samples, digits, f"take {index + 1}")
            try:
                await asyncio.to_thread(self._people.engine.check, take)
            except EnrolmentError as error:
                refusal = str(error)
            else:
                return take

    async def _trial(self) -> None:
        """As a door would ask, but it opens nothing and counts towards no lockout."""
        name, digits, rate = self._begin.name, new_prompt(), self._daemon.config.false_accept_rate
        attempt = await asyncio.to_thread(
            self._people.attempt, name, prompt=digits, false_accept_rate=rate, audit=False
        )
        await self._socket.send("prompt", digits=digits, again=False)
        while isinstance(outcome := await self._answer(attempt, digits), Again):
            attempt.prompt(digits := new_prompt())
            await self._socket.send("prompt", digits=digits, again=True)
        entry = Entry("trial", time.time(), name, reason=outcome.reason, score=outcome.score, actor=self._actor)
        await asyncio.to_thread(self._people.store.audit.record, entry)
        await self._socket.send("verdict", accepted=outcome.accepted, reason=outcome.reason)

    async def _answer(self, attempt: Attempt, digits: str) -> Verdict | Again:
        recorder = Recorder(digits)
        async with aclosing(self._listen(recorder)) as audio:
            async for samples in audio:
                if outcome := await asyncio.to_thread(attempt.feed, samples):
                    return outcome
                if recorder.done:
                    break
        return await asyncio.to_thread(attempt.pause if recorder.progress else attempt.finish)

    async def _listen(self, recorder: Recorder) -> AsyncGenerator[Samples, None]:
        """From the page's `record` to its `stop`."""
        await self._wait_for("record")
        door = self._begin.door
        async with aclosing(self._from_browser() if door is None else self._from_door(door)) as audio:
            async for samples in audio:
                await asyncio.to_thread(recorder.push, samples)
                await self._socket.send("heard", level_db=recorder.level_db, progress=recorder.progress)
                yield samples

    async def _from_browser(self) -> AsyncGenerator[Samples, None]:
        stream = Stream(_RAW)
        while True:
            async with asyncio.timeout(AUDIO_PATIENCE_SECONDS):
                chunk = await self._socket.receive(Cue)
            if isinstance(chunk, Cue):
                break
            if (samples := stream.push(chunk)) is not None:
                yield samples
        yield stream.end()

    async def _from_door(self, name: str) -> AsyncGenerator[Samples, None]:
        if name not in self._daemon.doors:
            raise VfstreamError(f"there is no door called {name!r}")
        stop = asyncio.create_task(self._wait_for("stop"))
        try:
            with self._daemon.doors[name].tap() as tap:
                while not stop.done():
                    yield await tap.read()
            stop.result()
        finally:
            stop.cancel()
            await asyncio.gather(stop, return_exceptions=True)

    async def _wait_for(self, cue: str) -> None:
        """Drops what was still on its way from the last recording."""
        async with asyncio.timeout(IDLE_SECONDS):
            while not isinstance(message := await self._socket.receive(Cue), Cue) or message.type != cue:
                pass
