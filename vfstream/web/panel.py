"""The tablet at a door. It learns the digits, and yes, no, wait or try again: no score, and nothing of another door."""

import asyncio
import math
import secrets
import time
from contextlib import suppress
from typing import Any

from aiohttp import web

from vfstream.access.events import Decided, DoorEvent
from vfstream.access.rules import FALLBACK_SECONDS, Claim
from vfstream.access.visit import Phase
from vfstream.daemon import Daemon
from vfstream.door.door import Door
from vfstream.engine.outcome import Reason
from vfstream.people import CONSENT
from vfstream.people.offer import Offer, current_offer
from vfstream.people.pins import MAX_PIN_DIGITS, MIN_PIN_DIGITS
from vfstream.store import StoreError
from vfstream.store.invitations import CODE_DIGITS
from vfstream.web.auth import AUTH, DAEMON, bearer
from vfstream.web.invited import InvitedVisitor
from vfstream.web.messages import PanelMessage
from vfstream.web.screens import Screen, Screens
from vfstream.web.sockets import Socket, run_until_first_ends

SCREENS = web.AppKey("screens", Screens)

CODE_SECONDS = 1.0
"""A door checks one invitation code in this time. A wrong one counts towards no lockout."""

_OWN_CLAIM = "panel-"
_OFFER_SECONDS = 1.0
_VISIT_SECONDS = 0.25
_PHASES: dict[Phase | None, str] = {Phase.SPEAKING: "speaking", Phase.LISTENING: "listening"}


async def describe(request: web.Request) -> web.Response:
    door = bearer(request).name
    return web.json_response({"door": door, "words": _words(request.app[DAEMON], door)})


async def handle(socket: Socket) -> None:
    request = socket.request
    name = bearer(request).name
    with (
        request.app[SCREENS].opened(name, standby="standby" in request.query) as screen,
        request.app[DAEMON].events() as events,
    ):
        panel = _Panel(socket, name, screen)
        readers = panel.read_messages(), panel.read_events(events), panel.read_offer(), panel.read_codes()
        await run_until_first_ends(*readers, panel.show())


class _Panel:
    """`show` sends the door as it is now, so a screen that joins in mid-visit gets the digits."""

    def __init__(self, socket: Socket, name: str, screen: Screen) -> None:
        self._socket = socket
        self._name = name
        self._screen = screen
        self._screens = socket.request.app[SCREENS]
        self._daemon = socket.request.app[DAEMON]
        self._description: dict[str, Any] | None = None
        self._own_claim: str | None = None
        self._decisions: list[Decided] = []
        self._shown: dict[str, Any] = {}
        """The last message of each type that still holds."""
        self._ends = 0.0
        self._codes: asyncio.Queue[PanelMessage] = asyncio.Queue(1)
        self._visitor: InvitedVisitor | None = None

    @property
    def _door(self) -> Door:
        """A reload may replace it, or give the token to another door."""
        request = self._socket.request
        if not request.app[AUTH].admits(request) or self._name not in self._daemon.doors:
            raise ConnectionAbortedError
        return self._daemon.doors[self._name]

    @property
    def _in_use(self) -> bool:
        return self._screens.in_use(self._name) is self._screen

    async def read_messages(self) -> None:
        while True:
            message, door = await self._socket.receive(PanelMessage), self._door
            if isinstance(message, bytes):
                if self._in_use:
                    self._screens.feed(door, message)
            elif message.type == "resume":
                self._screens.use(self._name, self._screen)
            elif message.type == "microphone":
                self._screen.microphone_failed = message.failed
            elif message.type == "invitation" or (message.type == "claim" and len(message.pin or "") == CODE_DIGITS):
                with suppress(asyncio.QueueFull):
                    self._codes.put_nowait(message)
            elif message.type == "claim":
                self._claim(message)
            elif message.type == "continue" and self._visitor:
                self._visitor.go_on.set()
            elif message.type == "cancel" and self._in_use and (visit := door.session.visit) and _is_own(visit.id):
                door.session.cancel(visit.id)
            elif message.type == "cancel" and self._visitor and self._screen.enrolment.get("own"):
                self._visitor.leave.set()

    def _claim(self, message: PanelMessage) -> None:
        if self._in_use and self._own_claim is None:
            self._own_claim = _OWN_CLAIM + secrets.token_hex(8)
            self._door.session.claims.put(Claim(self._own_claim, message.speaker, pin=message.pin))

    async def read_codes(self) -> None:
        """A code works on the PIN pad too, where anything else of its length is a PIN."""
        while True:
            message, now = await self._codes.get(), time.monotonic()
            if not self._in_use:
                continue
            turn = max(now, self._screens.next_code.get(self._name, now))
            self._screens.next_code[self._name] = turn + CODE_SECONDS
            await asyncio.sleep(turn - now)
            try:
                invitation = await asyncio.to_thread(self._daemon.people.store.invitations.find, message.pin or "")
            except StoreError as error:  # its text is for the log, not for whoever stands at the door
                self._door.publisher.dropped("error", f"cannot check an invitation code: {error}")
                await self._socket.send("result", word="try_again", wait=0)
                continue
            if invitation and self._in_use:
                consent = _words(self._daemon, self._name)["consent"] or CONSENT
                self._visitor = InvitedVisitor(self._daemon, self._name, self._screen, invitation, consent)
                await run_until_first_ends(self._visitor.run(), self._visitor.wait_to_leave())
                self._visitor = None
                self._screen.show_enrolment({})
            elif message.type == "claim":
                self._claim(message)
            else:
                self._door.publisher.dropped("wrong_code", "a wrong invitation code was typed on the panel")
                await self._socket.send("result", word="wrong_code", wait=0)

    async def read_events(self, events: asyncio.Queue[DoorEvent]) -> None:
        """Also those of the visits that a card reader or another controller starts."""
        while True:
            if (event := await events.get()).door == self._name:
                if isinstance(event, Decided):
                    self._decisions.append(event)
                    self._own_claim = None if event.id == self._own_claim else self._own_claim
                self._screen.changed.set()

    async def read_offer(self) -> None:
        """Who can pass changes with the store, with the config, and with the minute."""
        offer, known = Offer([], card=False, pin=False, anyone=False), None
        invited = False
        store = self._daemon.people.store
        while True:
            door, working = self._door, True
            try:
                current = (await asyncio.to_thread(store.roster.revision), door, time.time() // 60)
                if known != current:
                    offer = await asyncio.to_thread(current_offer, store, door.rules)
                    invited = bool(await asyncio.to_thread(store.invitations.open, 1))
                    known = current
            except StoreError:
                working = False
            self._description = offer._asdict() | {
                "online": working and self._daemon.connected,
                "microphone": door.config.audio.source == "panel",
                "pin": (MIN_PIN_DIGITS, MAX_PIN_DIGITS) if offer.pin else None,
                "code": (CODE_DIGITS, CODE_DIGITS) if invited else None,
                "words": _words(self._daemon, self._name),
            }
            self._screen.changed.set()
            await asyncio.sleep(_OFFER_SECONDS)

    async def show(self) -> None:
        while True:
            self._screen.changed.clear()
            decisions, self._decisions = self._decisions, []
            if not self._in_use:
                self._shown = {"standby": self._shown.get("standby")}
                if self._visitor:
                    self._visitor.leave.set()
                await self._send_if_new("standby", {})
            elif self._description:
                self._shown.pop("standby", None)
                await self._send_if_new("door", self._description)
                for decision in decisions:
                    await self._show_result(decision)
                await self._show_visit()
                if self._screen.enrolment or "enrolment" in self._shown:
                    await self._send_if_new("enrolment", self._screen.enrolment)
            with suppress(TimeoutError):  # no event tells that an answer has ended, or that its time was extended
                async with asyncio.timeout(_VISIT_SECONDS if "visit" in self._shown else None):
                    await self._screen.changed.wait()

    async def _show_result(self, decision: Decided) -> None:
        # A claim that is turned down in the middle of another's visit leaves the digits on the screen.
        if decision.accepted or self._door.session.visit is None:
            self._shown.pop("visit", None)
            offer = {"seconds": FALLBACK_SECONDS, "or_card": len(decision.fallback) > 1} if decision.fallback else {}
            await self._socket.send("result", word=_word(decision), wait=math.ceil(decision.wait_seconds or 0), **offer)

    async def _show_visit(self) -> None:
        session = self._door.session
        visit, phase = session.visit, _PHASES.get(session.machine.phase, "deciding")
        if "visit" not in self._shown and (visit is None or phase == "deciding"):
            return
        fields: dict[str, Any] = {"phase": phase}
        if visit and _is_own(visit.id):
            fields |= {"own": True, "speaker": visit.speaker}
        if visit and phase != "deciding":
            fields |= {"digits": visit.digits or "", "again": visit.prompts > 1}
        ends = time.monotonic() + visit.seconds_left if visit else 0
        new = await self._send_if_new("visit", fields)
        if visit and phase == "listening" and (new or abs(ends - self._ends) > _VISIT_SECONDS):
            self._ends = ends
            await self._socket.send("time", seconds=visit.seconds_left)

    async def _send_if_new(self, kind: str, fields: dict[str, Any]) -> bool:
        if new := self._shown.get(kind) != fields:
            self._shown[kind] = fields
            await self._socket.send(kind, **fields)
        return new


def _is_own(claim_id: str) -> bool:
    """Only such a visit can be cancelled here, so that a passer-by cannot end a card holder's."""
    return claim_id.startswith(_OWN_CLAIM)


def _word(decision: Decided) -> str | None:
    """Which of the panel's words to show."""
    if decision.accepted:
        return "welcome"
    if decision.fallback:
        return "fallback_pin" if "pin" in decision.fallback else "fallback_card"
    if decision.fault or decision.reason is Reason.BUSY:
        return "try_again"
    return {Reason.CANCELLED: None, Reason.LOCKED_OUT: "locked_out"}.get(decision.reason, "no_entry")


def _words(daemon: Daemon, door: str) -> dict[str, str]:
    return daemon.config.web.panel_words(door) if daemon.config.web else {}
