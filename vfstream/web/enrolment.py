"""The enrolment page's socket: it runs the enrolment dialogue, or one trial.

The daemon names digits (`take`, `prompt`), the page answers `record` and sends audio, and the daemon decides when
it has recorded enough, unless the page says `stop` first. Warnings wait for the page's `continue`.
"""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import asdict

from vfstream.access.rules import new_prompt
from vfstream.audio.pcm import Format
from vfstream.audio.stream import Stream
from vfstream.audio.units import RATE, Samples
from vfstream.engine.outcome import Again, Verdict
from vfstream.errors import VfstreamError
from vfstream.people import CONSENT, Attempt, NameReusedError, enrolment_prompts
from vfstream.people.dialogue import EnrolmentDialogue
from vfstream.people.recorder import Recorder
from vfstream.sources.subscribers import record
from vfstream.store import NameTakenError
from vfstream.web.auth import DAEMON, actor
from vfstream.web.messages import Begin, RecordingControl
from vfstream.web.sockets import Socket

ABANDONED_SECONDS = 600
AUDIO_TIMEOUT_SECONDS = 15

_RAW = Format("s16le", RATE, 1)


class _AudioLostError(VfstreamError):
    """It costs the take that was being recorded, and no other."""


async def handle(socket: Socket) -> None:
    try:
        async with asyncio.timeout(ABANDONED_SECONDS):
            begin = await socket.receive(Begin)
        if not isinstance(begin, Begin):
            raise VfstreamError("audio came before the name")
        page = _EnrolmentPage(socket, begin)
        await (page.trial() if begin.type == "trial" else page.enrol())
    except NameTakenError:
        await socket.send("taken")
    except NameReusedError:
        await socket.send("reused")
    except TimeoutError:
        raise VfstreamError(
            f"this page was left for {ABANDONED_SECONDS / 60:g} minutes, so nothing was stored"
        ) from None


class _EnrolmentPage:
    def __init__(self, socket: Socket, begin: Begin) -> None:
        self._socket = socket
        self._begin = begin
        self._daemon = socket.request.app[DAEMON]
        self._people = self._daemon.people
        self._actor = actor(socket.request)

    async def enrol(self) -> None:
        begin = self._begin
        if not begin.consent:
            raise VfstreamError("nobody is enrolled without their consent")
        dialogue = await asyncio.to_thread(
            EnrolmentDialogue,
            self._people,
            begin.name,
            enrolment_prompts(),
            replace=begin.replace,
            add=begin.add,
            reuse_name=begin.reuse_name,
            consent=CONSENT,
            actor=self._actor,
            tries=None,  # the page records again only at the press of a button, so the person decides when to give up
        )
        if name_warnings := dialogue.warnings:
            await self._socket.send("similar_name", warnings=name_warnings)
            await self._wait_for("continue")
        while not dialogue.ready:
            if (request := dialogue.request) is None:
                await self._socket.send("building")
                await asyncio.to_thread(dialogue.prepare)
            else:
                await self._socket.send("take", **asdict(request))
                try:
                    await asyncio.to_thread(dialogue.submit, await self._take(request.digits))
                except _AudioLostError as error:
                    dialogue.refuse(str(error))
        # Also without a warning, since only its reply shows that the page is still there.
        await self._socket.send("prepared", warnings=[text for text in dialogue.warnings if text not in name_warnings])
        await self._wait_for("continue")
        await asyncio.to_thread(dialogue.enrol)
        person = await asyncio.to_thread(self._people.store.roster.person, dialogue.name)
        await self._socket.send("enrolled", name=person.name, takes=person.takes)

    async def _take(self, digits: str) -> Samples:
        recorder = Recorder(digits)
        async with aclosing(self._record(recorder)) as audio:
            async for _ in audio:
                if recorder.done:
                    break
        return recorder.samples

    async def trial(self) -> None:
        """As a door would ask, but it opens nothing and counts towards no lockout."""
        name, digits, rate = self._begin.name, new_prompt(), self._daemon.config.false_accept_rate
        attempt = await asyncio.to_thread(
            self._people.attempt, name, prompt=digits, false_accept_rate=rate, audit=False
        )
        await self._socket.send("prompt", digits=digits, again=False)
        while isinstance(outcome := await self._answer(attempt, digits), Again):
            attempt.prompt(digits := new_prompt())
            await self._socket.send("prompt", digits=digits, again=True)
        audit = self._people.store.audit
        await asyncio.to_thread(audit.record_decision, outcome, speaker=name, actor=self._actor, event="trial")
        await self._socket.send("verdict", accepted=outcome.accepted, reason=outcome.reason)

    async def _answer(self, attempt: Attempt, digits: str) -> Verdict | Again:
        recorder = Recorder(digits)
        async with aclosing(self._record(recorder)) as audio:
            async for samples in audio:
                if (outcome := await asyncio.to_thread(attempt.feed, samples)) is not None:
                    return outcome
                if recorder.done:
                    break
        return await asyncio.to_thread(attempt.pause if recorder.progress else attempt.finish)

    async def _record(self, recorder: Recorder) -> AsyncGenerator[Samples, None]:
        """From the page's `record` to its `stop`."""
        await self._wait_for("record")
        door = self._begin.door
        async with aclosing(self._from_browser() if door is None else self._from_door(door)) as audio:
            async for samples in audio:
                await asyncio.to_thread(recorder.push, samples)
                await self._socket.send("recording", level_db=recorder.level_db, progress=recorder.progress)
                yield samples

    async def _from_browser(self) -> AsyncGenerator[Samples, None]:
        stream = Stream(_RAW)
        while True:
            try:
                async with asyncio.timeout(AUDIO_TIMEOUT_SECONDS):
                    chunk = await self._socket.receive(RecordingControl)
            except TimeoutError:
                raise _AudioLostError("no audio comes from this page; check the microphone") from None
            if isinstance(chunk, RecordingControl):
                break
            if (samples := stream.push(chunk)) is not None:
                yield samples
        yield stream.end()

    async def _from_door(self, name: str) -> AsyncGenerator[Samples, None]:
        if name not in self._daemon.doors:
            raise VfstreamError(f"there is no door called {name!r}")
        stop = asyncio.create_task(self._wait_for("stop"))
        try:
            with record(self._daemon.doors[name].source) as recording:
                # A satellite sends nothing between utterances, and the next one would be lost to Assist.
                stop.add_done_callback(lambda _: recording.end_burst())
                while not stop.done():
                    try:
                        samples = await recording.read()
                    except VfstreamError as error:
                        raise _AudioLostError(f"the door's audio was lost: {error}") from None
                    yield samples
            stop.result()
        finally:
            stop.cancel()
            await asyncio.gather(stop, return_exceptions=True)

    async def _wait_for(self, kind: str) -> None:
        """Drops what was still on its way from the last recording."""
        async with asyncio.timeout(ABANDONED_SECONDS):
            while True:
                message = await self._socket.receive(RecordingControl)
                if isinstance(message, RecordingControl) and message.type == kind:
                    return
