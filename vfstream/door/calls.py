"""`mode: calls`: background verification of many streams at once, each with its own evidence. It opens nothing."""

import asyncio
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial

from vfstream.access.events import PresenceChanged
from vfstream.access.rules import Claim, Rules
from vfstream.config.door import AudioConfig
from vfstream.door.background import REPUBLISH_SECONDS, BackgroundVerifier
from vfstream.door.publisher import DoorPublisher
from vfstream.door.services import Services
from vfstream.door.threads import MAX_UNSCORED_SECONDS
from vfstream.engine.outcome import Presence, Reason, Talker, Verdict
from vfstream.errors import explain
from vfstream.mqtt import messages
from vfstream.sources.source import AudioSource, SourceObserver

MAX_CALLS = 500
"""That are open at one door."""
IDLE_CALL_SECONDS = 60.0

_UNSCORED_SECONDS_OF_ALL = 3000
"""The open calls share this much audio that waits to be scored, which is about 200 MB."""
_LAST_AUDIO_SECONDS = 10.0
"""How long the end of a call waits for its audio to be scored."""


class Call(SourceObserver):
    """One call's audio, and who has been heard in it."""

    def __init__(self, claim: Claim, audio: AudioConfig, door: SourceObserver) -> None:
        self.claim = claim
        self.started = self._audio_at = time.monotonic()
        self.stopped = asyncio.Event()
        self.source = AudioSource(audio, self)
        self.source.keep_history(True)  # while the store is asked for the person's right
        self.problem = ""
        """Why audio was last lost or distrusted."""
        self._door = door
        self._first: dict[Talker, tuple[Presence, float]] = {}
        self._verified_since_loss = False

    def chunk_received(self) -> None:
        self._audio_at = time.monotonic()
        self._door.chunk_received()

    def audio_problem(self, problem: str | None) -> None:
        if problem:
            self.note_loss(problem)

    def dropped(self, cause: str, message: str) -> None:
        self.note_loss(message)
        self._door.dropped(cause, message)

    async def ends_within(self, seconds: float) -> bool:
        with suppress(TimeoutError):
            async with asyncio.timeout(min(seconds, self._idle_seconds_left())):
                await self.stopped.wait()
        return self.stopped.is_set() or self._idle_seconds_left() <= 0

    def _idle_seconds_left(self) -> float:
        return self._audio_at + IDLE_CALL_SECONDS - time.monotonic()

    def note(self, presence: Presence) -> None:
        seen = presence, time.monotonic() - self.started
        first, _ = self._first.setdefault(presence.state, seen)
        if presence.state is Talker.VERIFIED:
            self._verified_since_loss = True
            if presence.speaker != first.speaker:
                self._first.setdefault(Talker.OTHER, seen)

    def note_loss(self, problem: str) -> None:
        """Anybody may have taken over in audio that was not scored."""
        self.problem, self._verified_since_loss = problem, False

    def outcome(self) -> Verdict:
        """For the log. Somebody else's voice at any time outweighs a verification."""
        verified, other = self._first.get(Talker.VERIFIED), self._first.get(Talker.OTHER)
        facts = [f"{time.monotonic() - self.started:.0f} s long"]
        facts += [f"verified after {verified[1]:.0f} s"] if verified else []
        facts += [f"somebody else after {other[1]:.0f} s"] if other else []
        detail = "; ".join(filter(None, [*facts, self.problem]))
        speaker = verified[0].speaker if verified else None
        if other:
            return Verdict(Reason.NO_MATCH, speaker, other[0].score, detail=detail)
        if verified and self._verified_since_loss:
            return Verdict(Reason.MATCH, speaker, verified[0].score, detail=detail)
        unsure = Reason.TOO_SHORT if Talker.UNSURE in self._first else Reason.NO_SPEECH
        return Verdict(Reason.AUDIO_FAULT if self.problem else unsure, speaker, detail=detail)


class Calls:
    """One door's."""

    def __init__(self, rules: Rules, audio: AudioConfig, services: Services, publisher: DoorPublisher) -> None:
        self._rules = rules
        self._audio = audio
        self._services = services
        self._publisher = publisher
        self._store = services.people.store
        self._open: dict[str, Call] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        """One for each call, until the log has its outcome."""
        self._store_turn = asyncio.Lock()
        """Calls use the store one at a time, so that many of them do not hold up a door's visit."""

    def subscribe(self, stack: ExitStack) -> list[str]:
        """Returns the topics. All have QoS 0, at which a broker keeps one sender's messages in order."""
        handlers = {"start": self._start, "audio": self._feed, "stop": self._stop}
        topics = {f"{self._publisher.topic}/call/+/{leaf}": handler for leaf, handler in handlers.items()}
        for topic, handler in topics.items():
            stack.enter_context(self._services.client.subscribed(topic, partial(self._deliver, handler)))
        return list(topics)

    def interrupt(self, problem: str) -> None:
        for call in self._open.values():
            call.note_loss(problem)
            call.source.interrupt(problem)

    async def close(self) -> None:
        """Ends every call, and waits for the log."""
        for call in self._open.values():
            call.stopped.set()
        await asyncio.gather(*self._tasks)

    def _deliver(self, handler: Callable[[str, bytes], None], payload: bytes) -> None:
        handler(self._services.client.topic.split("/")[-2], payload)

    def _start(self, call_id: str, payload: bytes) -> None:
        try:
            claim, signature = messages.read_start(
                payload, call_id, door=self._rules.door, key=self._publisher.key, now=time.time()
            )
        except messages.ClaimError as error:
            self._publisher.dropped("malformed", f"ignored the start of a call: {error}")
            if error.claim_id and call_id not in self._open:
                self._send(call_id, Presence(Talker.UNSURE), problem=str(error), ended=Reason.ERROR)
            return
        if call_id in self._open:
            self._publisher.dropped("malformed", "ignored the start of a call that is open already")
        elif len(self._tasks) >= MAX_CALLS:
            self._publisher.dropped("call_limit", f"refused a call, since {MAX_CALLS} are open")
            self._send(call_id, Presence(Talker.UNSURE), ended=Reason.BUSY)
        else:
            self._open[call_id] = call = Call(claim, self._audio, self._publisher)
            self._tasks.add(task := asyncio.create_task(self._run(call, signature)))
            task.add_done_callback(self._tasks.discard)

    def _feed(self, call_id: str, payload: bytes) -> None:
        if (call := self._open.get(call_id)) and not call.stopped.is_set():
            call.source.feed(payload)

    def _stop(self, call_id: str, _: bytes) -> None:
        if call := self._open.get(call_id):
            call.stopped.set()

    async def _run(self, call: Call, signature: str | None) -> None:
        claim, last = call.claim, Presence(Talker.UNSURE)
        try:
            async with self._store_turn:
                if signature and not await self._services.store.call(partial(self._is_new, signature)):
                    return
                refusal = await self._services.store.call(partial(self._refusal, claim))
            if refusal is None:
                await self._follow(call)
                last = Presence(Talker.SILENT)
            outcome = call.outcome() if refusal is None else Verdict(refusal)
        except Exception as error:
            outcome = Verdict(Reason.ERROR, detail=explain(error))
        finally:
            del self._open[claim.id]
        problem = call.problem if outcome.reason is Reason.AUDIO_FAULT else call.source.problem
        self._send(claim.id, last, problem=problem, ended=outcome.reason)
        try:
            async with self._store_turn:
                await self._services.store.call(partial(self._record, claim, outcome))
        except Exception as error:
            self._publisher.dropped("audit", f"a call is not in the audit log: {explain(error)}")

    async def _follow(self, call: Call) -> None:
        def publish(presence: Presence) -> None:
            if self._open.get(call.claim.id) is call:
                call.note(presence)
                self._send(call.claim.id, presence, problem=call.source.problem)

        def backlog_seconds() -> float:
            return min(MAX_UNSCORED_SECONDS, _UNSCORED_SECONDS_OF_ALL / len(self._open))

        admitted, rate = partial(self._admitted, call.claim), self._rules.false_accept_rate
        new_watch = partial(self._services.people.watch, admitted, false_accept_rate=rate)
        verifier = BackgroundVerifier(
            call.source, self._services.scorers, new_watch, publish, call.dropped, backlog_seconds
        )
        with call.source.subscribe(verifier, since=call.started) as subscription:
            call.source.keep_history(False)
            publish(verifier.presence)
            while not await call.ends_within(REPUBLISH_SECONDS):
                publish(verifier.presence)
            subscription.flush()
            try:
                async with asyncio.timeout(_LAST_AUDIO_SECONDS):
                    await verifier.scored()
            except TimeoutError:
                call.dropped("backlog", "dropped the last audio of a call, which could not be scored in time")
        verifier.close()

    def _send(self, call_id: str, presence: Presence, **more: str | None) -> None:
        payload = messages.presence(PresenceChanged(self._rules.door, presence, time.time()), **more)
        self._services.client.send(f"{self._publisher.topic}/call/{call_id}/presence", payload)

    # These block.

    def _is_new(self, signature: str) -> bool:
        """A signed start counts once, on whichever node."""
        return self._store.claims.first_seen(self._rules.door, signature, time.time())

    def _admitted(self, claim: Claim) -> list[str]:
        """Who may be verified in the call now."""
        if claim.speaker is None:
            return self._services.store.admitted(self._rules)
        member = self._store.rights.member(claim.speaker, door=self._rules.door)
        return [member.name] if member and self._rules.admits(member, time.time()) else []

    def _refusal(self, claim: Claim) -> Reason | None:
        if claim.speaker is not None and self._store.rights.member(claim.speaker) is None:
            return Reason.UNKNOWN_SPEAKER
        return None if self._admitted(claim) else Reason.NOT_ALLOWED

    def _record(self, claim: Claim, outcome: Verdict) -> None:
        speaker, node = claim.speaker or outcome.speaker, self._services.store.node
        self._store.audit.record_decision(
            outcome, speaker=speaker, actor=node, door=self._rules.door, claim=claim.id, event="call"
        )
