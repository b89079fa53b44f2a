"""What one door publishes: prompts, rejections, presence, lockouts and status. Accepts are in `commit.py`."""

import logging
import time
from dataclasses import replace
from functools import partial
from typing import Literal, get_args

from vfstream.access.events import Decided, Extended, HealthChanged, PresenceChanged, Prompted
from vfstream.access.lockout import Subject
from vfstream.access.rules import Claim
from vfstream.access.visit import Extend, Prompt, Reject
from vfstream.config import Config
from vfstream.door.loudspeaker import Loudspeaker
from vfstream.door.services import Services
from vfstream.engine.outcome import Presence, Reason, Verdict
from vfstream.mqtt import messages
from vfstream.sources.source import SourceObserver

log = logging.getLogger(__name__)

DECISION_SECONDS = 5
"""How long a decision holds."""

Part = Literal["store", "broker", "unlock", "reader", "audio", "say", "claims"]
"""What can be at fault. Of several problems, the status shows the first in this order."""
_PARTS: tuple[Part, ...] = get_args(Part)
_WARNING_SECONDS = 10.0


class DoorPublisher(SourceObserver):
    def __init__(self, name: str, config: Config, services: Services) -> None:
        door = config.doors[name]
        self.topic = config.door_topic(name)
        self.key = messages.read_key(door.hmac_key_file) if door.hmac_key_file else None
        self.problem: str | None = None
        self._name = name
        report = partial(self.set_problem, "say")
        self.loudspeaker = Loudspeaker(door.say, name, self.topic, services.client, report) if door.say else None
        self._services = services
        self._client = services.client
        self._chunks = services.metrics.audio_chunks.labels(name)
        self._problems: dict[Part, str | None] = {}
        self._warned: dict[str, float] = {}
        self._lockouts: dict[Subject, float] | None = None
        self._prompted: str | None = None
        """The id of the claim that is being answered."""

    def prompt(self, prompt: Prompt) -> None:
        event = Prompted(self._name, prompt.claim.id, prompt.digits, time.time() + prompt.seconds)
        self._client.send(f"{self.topic}/prompt", messages.prompt(event))
        self._prompted = event.id
        if self.loudspeaker:
            self.loudspeaker.prompt(prompt.digits, prompt.token)
        log.debug("%s: prompt for claim %r", self._name, event.id)
        self._services.metrics.prompts.labels(self._name).inc()
        self._services.notify(event)

    def extended(self, extend: Extend) -> None:
        """On a topic of its own: a controller takes each message on `prompt` for new digits."""
        event = Extended(self._name, extend.claim.id, time.time() + extend.until - time.monotonic())
        self._client.send(f"{self.topic}/extended", messages.extended(event))
        self._services.notify(event)

    def reject(self, reject: Reject) -> None:
        event = self.decision(reject.claim, reject.verdict, reject.wait_seconds)
        event = replace(event, fallback=reject.fallback)
        if event.reason is Reason.BUSY or (event.reason is Reason.ERROR and not reject.ends_visit):
            self._services.presentations.turned_away(self._name, reject.claim, time.monotonic())
        if event.reason is Reason.AUDIO_FAULT:
            event = replace(event, detail=reject.detail or reject.verdict.detail)
        self._client.send_until_acknowledged(f"{self.topic}/decision", messages.decision(event, self.key))
        self.decided(event, reject.audio_arrived, reject.detail)

    def decision(self, claim: Claim, verdict: Verdict, wait_seconds: float | None = None) -> Decided:
        outcome, now = (verdict.accepted, verdict.reason, verdict.score, verdict.speech_seconds), time.time()
        speaker = verdict.speaker or claim.person
        return Decided(self._name, claim.id, speaker, *outcome, now, now + DECISION_SECONDS, wait_seconds)

    def decided(self, event: Decided, audio_arrived: float | None, detail: str = "") -> None:
        """Tells the log, the metrics and the console of a decision that has been published."""
        outcome, metrics = "accept" if event.accepted else "reject", self._services.metrics
        about = f"{event.reason}: {detail}" if detail else event.reason
        level = logging.WARNING if detail else logging.INFO
        log.log(level, "%s: %s %s (%s), claim %r", self._name, outcome, event.speaker or "-", about, event.id)
        metrics.decisions.labels(self._name, outcome, event.reason).inc()
        if audio_arrived is not None:
            metrics.decision_delay.labels(self._name).inc(max(0, time.monotonic() - audio_arrived))
        self._services.notify(event)
        self._say_result(event)

    def _say_result(self, event: Decided) -> None:
        """Another claim's rejection is not spoken over a visit."""
        if self.loudspeaker and self._prompted in (None, event.id):
            self._prompted = None
            if event.reason is not Reason.BUSY:  # the prompt of whoever took the door over follows
                self.loudspeaker.result(event.speaker if event.accepted else None, event.fallback)

    def presence(self, presence: Presence) -> None:
        event = PresenceChanged(self._name, presence, time.time())
        self._client.send(f"{self.topic}/presence", messages.presence(event))
        self._services.notify(event)

    def set_problem(self, part: Part, problem: str | None) -> None:
        self._problems[part] = problem
        if (first := next(filter(None, map(self._problems.get, _PARTS)), None)) != self.problem:
            self.problem = first
            log.log(logging.WARNING if first else logging.INFO, "%s: %s", self._name, first or "works again")
            self.status()
            self._services.notify(HealthChanged(self._name, first))

    def status(self) -> None:
        self._services.metrics.door_healthy.labels(self._name).set(self.problem is None)
        self._client.send(f"{self.topic}/status", messages.status(HealthChanged(self._name, self.problem)), retain=True)
        self._send_lockouts()

    def lockouts(self, ends: dict[Subject, float]) -> None:
        """What is locked out at this door, and until when."""
        if ends != self._lockouts:
            for subject in ends.keys() - (self._lockouts or {}).keys():
                log.warning("%s: lockout (%s %s) for %.0f s", self._name, *subject, ends[subject] - time.time())
            self._lockouts = ends
            self._send_lockouts()

    def _send_lockouts(self) -> None:
        if self._lockouts is not None:
            self._client.send(f"{self.topic}/lockout", messages.lockout(self._lockouts), retain=True)

    def chunk_received(self) -> None:
        self._chunks.inc()

    def audio_problem(self, problem: str | None) -> None:
        self.set_problem("audio", problem)

    def dropped(self, cause: str, message: str) -> None:
        """Counts each, and logs few."""
        self._services.metrics.dropped.labels(self._name, cause).inc()
        if (now := time.monotonic()) >= self._warned.get(cause, now):
            self._warned[cause] = now + _WARNING_SECONDS
            log.warning("%s: %s", self._name, message)
