"""The enrolment page's socket: it runs the enrolment dialogue, or one trial.

The daemon names digits (`take`, `prompt`), the page answers `record` and sends audio, and the daemon decides when
it has recorded enough, unless the page says `stop` first. Warnings wait for the page's `continue`.
"""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import asdict

from vfstream.audio.pcm import Format
from vfstream.audio.stream import Stream
from vfstream.audio.units import RATE, Samples
from vfstream.door.door import Door
from vfstream.errors import VfstreamError
from vfstream.people import CONSENT, Attempt, NameReusedError, enrolment_prompts
from vfstream.people.dialogue import EnrolmentDialogue
from vfstream.people.recorder import Recorder
from vfstream.store import NameTakenError
from vfstream.web.auth import DAEMON, actor
from vfstream.web.messages import Begin, RecordingControl
from vfstream.web.panel import SCREENS
from vfstream.web.recording import OTHER_ENROLMENT, AudioLostError, door_audio, record_take, run_trial
from vfstream.web.screens import Screen
from vfstream.web.sockets import Socket

ABANDONED_SECONDS = 600
AUDIO_TIMEOUT_SECONDS = 15

_RAW = Format("s16le", RATE, 1)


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
        self._caption: dict[str, str] = {}
        """What the door's panel shows above the digits."""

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
                await self._wait_for("record")
                self._caption = {"word": "read", "line": f"{request.index + 1} / {len(dialogue.prompts)}"}
                try:
                    samples = await record_take(self._listen, request.digits, self._door)
                    await asyncio.to_thread(dialogue.submit, samples)
                except AudioLostError as error:
                    dialogue.refuse(str(error))
        # Also without a warning, since only its reply shows that the page is still there.
        await self._socket.send("prepared", warnings=[text for text in dialogue.warnings if text not in name_warnings])
        await self._wait_for("continue")
        await asyncio.to_thread(dialogue.enrol)
        person = await asyncio.to_thread(self._people.store.roster.person, dialogue.name)
        await self._socket.send("enrolled", name=person.name, takes=person.takes)

    async def trial(self) -> None:
        name, rate = self._begin.name, self._daemon.config.false_accept_rate

        def begin(digits: str) -> Attempt:
            return self._people.attempt(name, prompt=digits, false_accept_rate=rate, audit=False)

        async def announce(digits: str, again: bool) -> None:
            await self._socket.send("prompt", digits=digits, again=again)
            await self._wait_for("record")

        self._caption = {"word": "trial"}
        verdict = await run_trial(self._listen, begin, announce)
        audit = self._people.store.audit
        await asyncio.to_thread(audit.record_decision, verdict, speaker=name, actor=self._actor, event="trial")
        await self._socket.send("verdict", accepted=verdict.accepted, reason=verdict.reason)

    @property
    def _door(self) -> Door | None:
        if (name := self._begin.door) is None:
            return None
        if name not in self._daemon.doors or self._daemon.doors[name].config.mode == "calls":
            raise VfstreamError(f"there is no door called {name!r} that has a microphone")
        return self._daemon.doors[name]

    async def _listen(self, digits: str, recorder: Recorder) -> AsyncGenerator[Samples, None]:
        """Until the page's `stop`."""
        door = self._door
        async with aclosing(self._from_door(door, digits) if door else self._from_browser()) as audio:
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
                raise AudioLostError("no audio comes from this page; check the microphone") from None
            if isinstance(chunk, RecordingControl):
                break
            if (samples := stream.push(chunk)) is not None:
                yield samples
        yield stream.end()

    async def _from_door(self, door: Door, digits: str) -> AsyncGenerator[Samples, None]:
        """Its panel shows the digits meanwhile, without the name."""
        screen = self._socket.request.app[SCREENS].in_use(door.name) or Screen()
        if screen.enrolment:
            raise AudioLostError(OTHER_ENROLMENT)
        if door.publisher.loudspeaker:
            await self._socket.send("spoken", digits=digits)

        def show(phase: str) -> None:
            screen.show_enrolment(self._caption | {"digits": digits, "phase": phase})

        stop = asyncio.create_task(self._wait_for("stop"))
        try:
            async with aclosing(door_audio(door, digits, show, stop)) as audio:
                async for samples in audio:
                    yield samples
            stop.result()
        finally:
            screen.show_enrolment({})
            stop.cancel()
            await asyncio.gather(stop, return_exceptions=True)

    async def _wait_for(self, kind: str) -> None:
        """Drops what was still on its way from the last recording."""
        async with asyncio.timeout(ABANDONED_SECONDS):
            while True:
                message = await self._socket.receive(RecordingControl)
                if isinstance(message, RecordingControl) and message.type == kind:
                    return
