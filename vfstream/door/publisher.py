"""Everything that one door publishes."""

import logging
import secrets
import time
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from vfstream.config import Config
from vfstream.config.section import read_secret
from vfstream.door.events import Decided, HealthChanged, Noticed, Prompted
from vfstream.door.services import Site
from vfstream.errors import VfstreamError
from vfstream.mqtt import messages as payloads
from vfstream.mqtt.client import Connection

log = logging.getLogger(__name__)

ACCEPT_SECONDS = 5
"""How long a decision holds, and how old the audio behind an accept may be."""
MIN_KEY_LENGTH = 16

_MAX_OWED = 100
_WARNING_SECONDS = 10.0


def read_key(path: Path) -> bytes:
    if len(key := read_secret(path).encode()) < MIN_KEY_LENGTH:
        raise VfstreamError(f"{path}: a key needs {MIN_KEY_LENGTH} characters; make one with `openssl rand -hex 32`")
    return key


class Outlet:
    def __init__(self, name: str, config: Config, site: Site) -> None:
        self._name = name
        self._door = config.doors[name]
        self._topic = config.door_topic(name)
        self._site = site
        self.key = read_key(self._door.hmac_key_file) if self._door.hmac_key_file else None
        self._owed: deque[str] = deque(maxlen=_MAX_OWED)
        self._health = HealthChanged(name, None)
        self._token: bytes | None = None
        self._warned: dict[str, float] = {}

    def catch_up(self) -> None:
        """On a new connection: the status, and the rejections that had nowhere to go."""
        self._site.metrics.set("door_healthy", self._name, value=self._health.problem is None)
        self._site.broker.send(f"{self._topic}/status", payloads.status(self._health), retain=True)
        while self._owed and self._site.broker.send(f"{self._topic}/decision", self._owed[0], qos=1):
            self._owed.popleft()

    def on_playback_end(self, stack: ExitStack, callback: Callable[[], None]) -> None:
        def finished(payload: bytes) -> None:
            if self._token and self._token in payload:
                self._token = None
                callback()

        if self._door.say and (topic := self._door.say.finished_topic):
            stack.enter_context(self._site.broker.subscribed(topic, finished))

    def prompt(self, event: Prompted) -> None:
        self._site.broker.send(f"{self._topic}/prompt", payloads.prompt(event))
        if say := self._door.say:
            token = secrets.token_hex(16)
            self._token = token.encode()
            self._site.broker.send(*say.message(self._topic, door=self._name, digits=event.digits, token=token))
        log.debug("%s: prompt for claim %r", self._name, event.id)
        self._site.metrics.add("prompts_total", self._name)
        self._site.tell(event)

    def accept(self, event: Decided, connection: Connection) -> bool:
        """At QoS 0, so that neither the client nor the broker repeats it or keeps it for a lock that is offline."""
        if not connection.send(f"{self._topic}/decision", payloads.decision(event, self.key), expiry=ACCEPT_SECONDS):
            return False
        if unlock := self._door.unlock:
            topic, payload = unlock.message(door=self._name, claim_id=event.id, speaker=event.speaker or "")
            connection.send(topic, payload, expiry=ACCEPT_SECONDS)
        self._decided(event)
        return True

    def reject(self, event: Decided, detail: str) -> None:
        payload = payloads.decision(event, self.key)
        if not self._site.broker.send(f"{self._topic}/decision", payload, qos=1):
            self._owed.append(payload)
        self._decided(event, detail)

    def presence(self, event: Noticed) -> None:
        self._site.broker.send(f"{self._topic}/presence", payloads.presence(event))
        self._site.tell(event)

    def health(self, problem: str | None) -> None:
        if problem != self._health.problem:
            self._health = HealthChanged(self._name, problem)
            log.log(logging.WARNING if problem else logging.INFO, "%s: %s", self._name, problem or "audio is back")
            self.catch_up()
            self._site.tell(self._health)

    def dropped(self, cause: str, message: str) -> None:
        """Counts each, and logs few."""
        self._site.metrics.add("dropped_total", self._name, cause)
        if (now := time.monotonic()) >= self._warned.get(cause, now):
            self._warned[cause] = now + _WARNING_SECONDS
            log.warning("%s: %s", self._name, message)

    def _decided(self, event: Decided, detail: str = "") -> None:
        outcome = "accept" if event.accepted else "reject"
        about = f"{event.reason}: {detail}" if detail else event.reason
        level = logging.WARNING if detail else logging.INFO
        log.log(level, "%s: %s %s (%s), claim %r", self._name, outcome, event.speaker or "-", about, event.id)
        self._site.metrics.add("decisions_total", self._name, outcome, event.reason)
        self._site.tell(event)
