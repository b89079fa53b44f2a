"""Turns the scans on a card reader's own topic into claims."""

import asyncio
import secrets
import time
from contextlib import ExitStack

from vfstream.access.rules import Claim
from vfstream.config.door import ReaderConfig
from vfstream.door.publisher import DoorPublisher
from vfstream.door.services import Services
from vfstream.door.session import DoorSession
from vfstream.errors import VfstreamError
from vfstream.mqtt.messages import ClaimError
from vfstream.mqtt.readers import read_scan, scan_topics

BYPASSED = "the card reader opened the door by itself, with no voice check; delete the users that are stored on it"

_MAX_GRANTED = 1000
_BYPASS_SECONDS = 1.0  # a board reads no card for two seconds after one


class CardReader:
    def __init__(
        self, door: str, config: ReaderConfig, session: DoorSession, publisher: DoorPublisher, services: Services
    ) -> None:
        self._door = door
        self._services = services
        self._config = config
        self._session = session
        self._publisher = publisher
        self._logging: asyncio.Task[None] | None = None
        self._granted: set[str] = set()
        """The cards that the reader let in when it last saw them. The fault lasts while there is one."""

    def subscribe(self, stack: ExitStack) -> list[str]:
        """Returns the topics."""
        stack.callback(lambda: self._logging and self._logging.cancel())
        for topic in scan_topics(self._config):
            # At QoS 1, a scan shows whether its reader may have kept it through an outage.
            stack.enter_context(self._services.client.subscribed(topic, self._read, qos=1))
        return scan_topics(self._config)

    def _read(self, payload: bytes) -> None:
        try:
            scan = read_scan(self._config, payload)
        except ClaimError as error:
            self._publisher.dropped("malformed", f"ignored a message from the card reader: {error}")
            return
        if scan is None:
            return
        if not scan.granted:
            self._granted.discard(scan.card)
        elif len(self._granted) < _MAX_GRANTED:
            self._granted.add(scan.card)
        self._publisher.set_problem("reader", BYPASSED if self._granted else None)
        if scan.granted:
            self._log_bypass(scan.card)
            return
        claim = Claim(f"reader-{secrets.token_hex(8)}", card=scan.card, card_spellings=scan.spellings)
        if self._services.presentations.is_new(self._door, claim, time.monotonic()) and not self._claimed(scan.card):
            self._session.claims.put(claim, scanned=True, may_have_waited=self._services.client.may_have_waited)

    def _log_bypass(self, card: str) -> None:
        """One entry at a time, so that a flood of scans cannot hold up the store."""
        store = self._services.store
        rights, audit = self._services.people.store.rights, self._services.people.store.audit

        def entry() -> None:
            holder = rights.card_holder(card)
            detail = "the reader opened the door by itself"
            audit.change("bypass", store.node, speaker=holder, door=self._door, card=card, detail=detail)

        async def write() -> None:
            try:
                await store.call(entry)
            except VfstreamError as error:
                self._publisher.dropped("audit", f"the reader's own unlock is not in the audit log: {error}")
            await asyncio.sleep(_BYPASS_SECONDS)

        if self._logging is None or self._logging.done():
            self._logging = asyncio.create_task(write())

    def _claimed(self, card: str) -> bool:
        """Whether the visit in progress is this card's."""
        visit = self._session.machine.visit
        return visit is not None and visit.claim.card == card
