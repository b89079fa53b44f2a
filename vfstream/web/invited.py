"""An invited person's enrolment at a panel: consent, three lines, a trial, and their PIN if they need one."""

import asyncio
import logging
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from typing import Any

from vfstream.audio.units import Samples
from vfstream.daemon import Daemon
from vfstream.door.door import Door
from vfstream.errors import VfstreamError
from vfstream.people import enrolment_prompts
from vfstream.people.invitations import InvitedEnrolment
from vfstream.people.recorder import Recorder
from vfstream.store.invitations import Invitation
from vfstream.web.recording import AudioLostError, door_audio, record_take, run_trial
from vfstream.web.screens import Screen

log = logging.getLogger(__name__)

UNTOUCHED_SECONDS = 60
"""After so long without an answer, the panel is free for the next person."""


class InvitedVisitor:
    def __init__(self, daemon: Daemon, door: str, screen: Screen, invitation: Invitation, consent: str) -> None:
        self._daemon = daemon
        self._name = door
        self._screen = screen
        self._invitation = invitation
        self._consent = consent
        self._caption: dict[str, Any] = {}
        self.go_on = asyncio.Event()
        """Set by a press of the screen's button."""
        self.leave = asyncio.Event()
        """Set by Cancel, and when another screen takes over."""

    async def run(self) -> None:
        """Until the screen is free again. Cancelling it stores nothing that is not stored yet."""
        with suppress(TimeoutError):
            await self._ask("invited", text=self._consent, button="agree")
            try:
                pin = await self._enrol()
            except VfstreamError as error:
                log.warning("%s: %s was not enrolled by invitation: %s", self._name, self._invitation.name, error)
                await self._ask("not_enrolled", sign="reject", button="done")
            else:
                word = "takes_added" if self._invitation.has_voice else "enrolled"
                await self._ask(word, sign="accept", pin=pin, button="done")

    async def wait_to_leave(self) -> None:
        await self.leave.wait()

    @property
    def _door(self) -> Door:
        if self._name not in self._daemon.doors:
            raise VfstreamError("the door has left the config")
        return self._daemon.doors[self._name]

    async def _enrol(self) -> str | None:
        site = self._daemon.people, self._daemon.config, self._name
        enrolment = await asyncio.to_thread(
            InvitedEnrolment, *site, self._invitation, enrolment_prompts(), self._consent
        )
        await self._record_takes(enrolment)
        while not await self._passes_trial(enrolment):
            await self._ask("trial_failed", sign="notice", button="retry")
        return await asyncio.to_thread(enrolment.finish)

    async def _record_takes(self, enrolment: InvitedEnrolment) -> None:
        dialogue = enrolment.dialogue
        while not dialogue.ready:
            if (request := dialogue.request) is None:
                await asyncio.to_thread(enrolment.prepare)
                continue
            if request.refusal:
                log.info("%s: a take of %s was refused: %s", self._name, dialogue.name, request.refusal)
                await self._ask("take_refused", sign="notice", button="retry")
            self._caption = {"word": "read", "line": f"{request.index + 1} / {len(dialogue.prompts)}"}
            try:
                await asyncio.to_thread(dialogue.submit, await record_take(self._listen, request.digits, self._door))
            except AudioLostError as error:
                dialogue.refuse(str(error))

    async def _passes_trial(self, enrolment: InvitedEnrolment) -> bool:
        async def announce(_digits: str, again: bool) -> None:
            self._caption = {"word": "again" if again else "trial"}

        try:
            verdict = await run_trial(self._listen, enrolment.trial, announce)
        except AudioLostError:
            return False
        await asyncio.to_thread(enrolment.record_trial, verdict)
        return verdict.accepted

    async def _listen(self, digits: str, recorder: Recorder) -> AsyncGenerator[Samples, None]:
        try:
            async with aclosing(
                door_audio(self._door, digits, lambda phase: self._show(**self._caption, digits=digits, phase=phase))
            ) as audio:
                async for samples in audio:
                    await asyncio.to_thread(recorder.push, samples)
                    yield samples
        finally:
            self._show("moment")

    async def _ask(self, word: str, **fields: Any) -> None:
        self.go_on.clear()
        self._show(word, **fields)
        async with asyncio.timeout(UNTOUCHED_SECONDS):
            await self.go_on.wait()
        self._show("moment")

    def _show(self, word: str, **fields: Any) -> None:
        own = word != "moment" and fields.get("button") != "done"  # Cancel must not lose a PIN that is being stored
        self._screen.show_enrolment({"word": word, "speaker": self._invitation.name, "own": own, **fields})
