"""Runs a door's state machine: hands it the events and the claims, and carries out its actions."""

import asyncio
import time
from collections import deque
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial

from vfstream.access.events import Listening, VisitView
from vfstream.access.lockout import Subject
from vfstream.access.rules import FALLBACK_SECONDS, Claim, ClaimKind, Rules
from vfstream.access.visit import (
    Admit,
    Admitted,
    Cancelled,
    EndAnswer,
    Extend,
    Failed,
    Listen,
    Match,
    Phase,
    PlaybackEnded,
    Prompt,
    Reject,
    Tick,
    VisitEvent,
    VisitStateMachine,
)
from vfstream.config.door import DoorConfig
from vfstream.door import fallback
from vfstream.door.claims import ClaimQueue, QueuedClaim
from vfstream.door.commit import Committer
from vfstream.door.presentations import REPEAT_SECONDS, presentation_name
from vfstream.door.publisher import DoorPublisher
from vfstream.door.services import Services
from vfstream.door.store_calls import CALL_SECONDS
from vfstream.door.worker import AttemptWorker
from vfstream.engine.outcome import Progress, Reason, Take, Verdict
from vfstream.errors import VfstreamError, explain
from vfstream.people import Attempt
from vfstream.sources.source import AudioSource
from vfstream.sources.subscribers import monitor
from vfstream.store.vault import Stamp

_MONITOR_SECONDS = 3.0
_CONFIRMATION_POLL_SECONDS = 0.5
_MAX_REPORTS = 100
_STOPPING = "the daemon is stopping or reloading"
_WAITED = "it may have waited through a stall of the broker or a reconnection; try again"


class DoorSession:
    """One task handles one thing at a time: the events of the visit first, then its deadline, then claims."""

    def __init__(
        self, rules: Rules, door: DoorConfig, services: Services, publisher: DoorPublisher, source: AudioSource
    ) -> None:
        self.claims = ClaimQueue(rules.door, publisher, self._claim_arrived)
        self._rules = rules
        self._loudspeaker = loudspeaker = publisher.loudspeaker
        self.machine = VisitStateMachine(rules, playback_reported=bool(loudspeaker and loudspeaker.reports_end))
        self._services = services
        self._publisher = publisher
        self._source = source
        self._committer = Committer(rules, door.unlock, services, publisher, source)
        self._unprompted = bool(rules.claims) and not rules.prompted
        self._events: deque[VisitEvent] = deque()
        self._wake = asyncio.Event()
        self._closed = False
        self._worker: AttemptWorker | None = None
        self._visit_resources = ExitStack()
        self._monitoring = ExitStack()
        self._near_miss = ExitStack()

    @property
    def progress(self) -> Progress | None:
        return self._worker.progress() if self._worker else None

    @property
    def visit(self) -> VisitView | None:
        if (visit := self.machine.visit) is None:
            return None
        issued = visit.phase is not Phase.ADMITTING
        left = max(0.0, visit.deadline - time.monotonic()) if visit.phase is Phase.LISTENING else 0.0
        speaker = None if visit.claim.has_credential else visit.claim.speaker
        return VisitView(visit.claim.id, speaker, visit.digits if issued else None, len(visit.prompts), left)

    def subscribe(self, stack: ExitStack) -> list[str]:
        """Claims queue up from now on. Returns the topics."""
        client, topic = self._services.client, f"{self._publisher.topic}/claim"
        stack.enter_context(client.subscribed(topic, self._read_claim, qos=1))
        if self._loudspeaker:
            stack.enter_context(self._loudspeaker.reporting(self._playback_ended))
        if self._rules.claims:
            stack.enter_context(self._services.store.observe_lockouts(self._rules.door, self._lockouts_read))
        if self._unprompted:  # speech may follow the claim at once
            stack.enter_context(self._source.opened())
        return [topic, self._loudspeaker.topic] if self._loudspeaker and self._loudspeaker.topic else [topic]

    def put(self, event: VisitEvent) -> None:
        self._events.append(event)
        self._wake.set()

    def cancel(self, claim_id: str | None = None) -> None:
        self.put(Cancelled(claim_id))

    def close(self) -> None:
        """`run` rejects the visit in progress and the claims that wait, and returns."""
        self._closed = True
        self.put(Failed(Reason.ERROR, _STOPPING))

    async def run(self) -> None:
        with self._visit_resources, self._monitoring, self._near_miss:
            while self._events or self.claims.waiting or not self._closed:
                deadline = self.machine.deadline
                if self._events:
                    await self._handle(self._events.popleft())
                elif deadline is not None and time.monotonic() >= deadline:
                    await self._handle(Tick())
                elif self.claims.waiting:
                    await self._take(self.claims.waiting.popleft())
                else:
                    self._wake.clear()
                    with suppress(TimeoutError):
                        async with asyncio.timeout_at(deadline):
                            await self._wake.wait()
                self._keep_history()

    def _read_claim(self, payload: bytes) -> None:
        self.claims.read(payload, may_have_waited=self._services.client.may_have_waited)

    def _claim_arrived(self) -> None:
        self._keep_history()
        self._wake.set()

    def _lockouts_read(self, ends: dict[Subject, float]) -> None:
        if self.machine.visit is None:  # a visit's strikes may yet be taken back
            self._publisher.lockouts(ends)

    def _report(self, claim: Claim, event: VisitEvent) -> None:
        """Drops events from the worker of a visit that has ended."""
        if self.machine.visit and self.machine.visit.claim is claim:
            self.put(event)

    def _playback_ended(self, report: bytes) -> None:
        if self.machine.phase is Phase.SPEAKING and len(self._events) < _MAX_REPORTS:
            self.put(PlaybackEnded(report, time.monotonic()))

    def _keep_history(self) -> None:
        """Audio can arrive ahead of the Listen that it belongs to."""
        claimed = self._unprompted and bool(self.claims.waiting)
        self._source.keep_history(claimed or self.machine.phase is Phase.SPEAKING)

    async def _take(self, queued: QueuedClaim) -> None:
        claim, store = queued.claim, self._services.store

        def error(detail: str) -> Reject:
            return Reject(claim, Verdict(Reason.ERROR), detail, ends_visit=False)

        if queued.registered:  # its strike stays: nobody knows whether its answer was scored before the crash
            await self._committer.reject(Reject(claim, Verdict(Reason.ERROR), queued.problem or ""))
            return
        try:
            if queued.scanned and not await store.call(partial(self._take_presentation, claim)):
                return
            claimed = await store.register(self._rules, claim)
        except Exception as failure:
            self._committer.reject_unregistered(error(explain(failure)))
            return
        while self._events:  # those of the visit in progress, which this claim may end
            await self._handle(self._events.popleft())
        if claimed is None:
            self._publisher.dropped("duplicate", f"ignored claim {claim.id!r}, whose id has been used before")
        elif queued.problem or self._closed:
            await self._committer.reject(error(queued.problem or _STOPPING))
        elif queued.may_have_waited and (claimed.card_only or self._unprompted):
            await self._committer.reject(error(_WAITED))
        else:  # a late second credential gets an ordinary visit, as it would after a voice that was not near
            confirms = None if queued.may_have_waited else claimed.confirms
            await self._handle(replace(claimed, arrived=queued.arrived, confirms=confirms))

    def _take_presentation(self, claim: Claim) -> bool:
        """Blocks. True on one of the nodes that heard the scan. By the lease's end, the scan is too old to unlock."""
        name = presentation_name(self._rules.door, claim)
        return self._services.people.store.leases.acquire(name, claim.id, REPEAT_SECONDS)

    async def _handle(self, event: VisitEvent) -> None:
        for action in self.machine.handle(event, time.monotonic()):
            match action:
                case Admit():
                    await self._handle(await self._admit(action))
                case Prompt():
                    self._publisher.prompt(action)
                case Listen() if self._worker:
                    self._worker.listen(action)
                    self._services.notify(Listening(self._rules.door, action.claim.id))
                case Extend() if self._worker:
                    self._worker.extend(action.until)
                    await self._extend(action)
                case EndAnswer() if self._worker:
                    self._worker.end_answer(last=action.last)
                case Reject(ends_visit=False):
                    await self._committer.reject(action)
                case Match() | Reject():
                    await self._end_visit(action)

    async def _admit(self, admit: Admit) -> Admitted | Failed:
        store = self._services.store
        if first := admit.number == 1:
            self._visit_resources.enter_context(self._source.opened())
        try:
            await self._services.client.settle(self._source.topic)
            if first:
                if isinstance(attempt := await store.prepare(self._rules, admit), Admitted):
                    return attempt
                report = partial(self._report, admit.claim)
                self._worker = AttemptWorker(attempt, self._source, self._services.scorers, report)
                self._visit_resources.callback(self._worker.close)
            return await store.admit(self._rules, admit)
        except Exception as error:
            return Failed(Reason.ERROR, explain(error))

    async def _extend(self, extend: Extend) -> None:
        try:
            if await self._services.store.renew(self._rules.door, extend.claim, extend.until - time.monotonic()):
                self._publisher.extended(extend)
            else:
                await self._handle(Failed(Reason.BUSY, "another node has taken the door"))
        except Exception as error:
            await self._handle(Failed(Reason.ERROR, explain(error)))

    async def _end_visit(self, outcome: Match | Reject) -> None:
        worker, self._worker = self._worker, None
        # The audio subscription is given up afterwards, so that it does not stand between the verdict and the lock.
        with self._visit_resources.pop_all():
            if isinstance(outcome, Match):
                await self._committer.commit(outcome, worker.attempt if worker else None)
            else:
                if worker and outcome.ending and not self._rules.prompted and worker.attempt.progress.score is not None:
                    # Free speech is scored as it comes, so it counts as a try even after a fault or Cancel.
                    outcome = replace(outcome, ending=replace(outcome.ending, scored=1))
                if worker and outcome.verdict.reason is Reason.NO_MATCH:
                    outcome = replace(outcome, fallback=await self._offer_fallback(outcome.claim, worker.attempt))
                await self._committer.reject(outcome)
                if worker:
                    self._monitor_briefly()

    async def _offer_fallback(self, claim: Claim, attempt: Attempt) -> tuple[ClaimKind, ...]:
        """A near miss counts only if its audio passes the check that an accept's would."""
        if not (self._rules.second_credentials(claim.kind) and (stamp := attempt.claimed)):
            return ()
        near_miss = None if await self._source.confirm() else attempt.near_miss()
        rate, due = near_miss.rate if near_miss else fallback.NOT_NEAR, time.monotonic() + CALL_SECONDS
        try:
            offer = partial(fallback.offer, self._services.people.store, self._rules, claim, stamp, rate, due)
            kinds = await self._services.store.call(offer)
        except Exception as error:
            self._publisher.dropped("fallback", f"no second credential was offered: {explain(error)}")
            return ()
        if kinds and near_miss and self._rules.adapt:
            self._near_miss.close()
            self._near_miss.callback(asyncio.create_task(self._learn_if_confirmed(claim, stamp, near_miss.take)).cancel)
        return kinds

    async def _learn_if_confirmed(self, claim: Claim, stamp: Stamp, take: Take) -> None:
        """It alone holds the audio. It asks the store, since another node may get the second credential."""
        people = self._services.people
        confirmed = partial(fallback.was_confirmed, people.store, self._rules.door, claim)
        with suppress(TimeoutError, VfstreamError):
            async with asyncio.timeout(FALLBACK_SECONDS):
                while not await self._services.store.call(confirmed):  # noqa: ASYNC110
                    await asyncio.sleep(_CONFIRMATION_POLL_SECONDS)
            self._services.adapt(partial(people.learn, stamp, replace(take, confirmed=True)))

    def _monitor_briefly(self) -> None:
        """A rejection can come before a wrong sample rate has shown, which is then what the status should name."""
        self._monitoring.close()
        self._monitoring.enter_context(monitor(self._source))
        timer = asyncio.get_running_loop().call_later(_MONITOR_SECONDS, self._monitoring.close)
        self._monitoring.callback(timer.cancel)
