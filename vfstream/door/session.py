"""Carries out what a door's state machine asks for: the store first, then the broker."""

import asyncio
import time
from contextlib import ExitStack, suppress
from functools import partial
from typing import Literal

from vfstream.config import Config
from vfstream.door.commit import Verdicts
from vfstream.door.events import Listening, Prompted
from vfstream.door.inbox import Inbox, Waiting
from vfstream.door.publisher import Outlet
from vfstream.door.services import Site, explain
from vfstream.door.signals import Admit, Admitted, Ask, Claimed, Conclude, Decide, Event, Failed, Listen, Spoken, Tick
from vfstream.door.store import Ledger
from vfstream.door.visit import Phase, VisitStateMachine
from vfstream.door.worker import Judge
from vfstream.engine.outcome import Progress, Reason, Verdict
from vfstream.errors import VfstreamError
from vfstream.sources.listeners import Meter
from vfstream.sources.source import Ear

_LINGER_SECONDS = 3.0
_STOPPING = "the daemon is stopping or reloading"


class Entrance:
    def __init__(self, name: str, config: Config, site: Site, outlet: Outlet, ear: Ear) -> None:
        self._name = name
        self._topic = f"{config.door_topic(name)}/claim"
        self._site = site
        self._outlet = outlet
        self._ear = ear
        self._rules = config.doors[name].rules(name, adapt=config.adapt)
        self._doorman = VisitStateMachine(self._rules)
        self._ledger = Ledger(self._rules, config, site.people)
        self._unprompted = bool(self._rules.claims) and not self._rules.prompted
        self.inbox = Inbox(name, outlet, on_claim=partial(ear.hold, self._unprompted))
        self._verdicts = Verdicts(name, site, outlet, self._ledger)
        self._visit = ExitStack()
        self._lingering = ExitStack()
        self._judge: Judge | None = None
        self._claimed_at = 0.0
        self._spoken_at: float | None = None

    @property
    def state(self) -> Literal["idle", "speaking", "listening"]:
        visit = self._doorman.visit
        return "idle" if visit is None else "speaking" if visit.phase is Phase.SPEAKING else "listening"

    @property
    def progress(self) -> Progress | None:
        return self._judge.shown() if self._judge else None

    def subscribe(self, stack: ExitStack) -> None:
        stack.enter_context(self._site.broker.subscribed(self._topic, self.inbox.read, qos=1))
        self._outlet.on_playback_end(stack, self._spoken)
        if self._unprompted:  # speech may follow the claim at once
            stack.enter_context(self._ear.opened())

    def _spoken(self) -> None:
        # Audio that follows in the same read from the socket is ahead of the Listen that this leads to.
        self._spoken_at = time.monotonic()
        self._ear.hold(True)
        self.inbox.put(Spoken())

    def broker_lost(self) -> None:
        reason = Reason.AUDIO_FAULT if self._ear.topic else Reason.ERROR
        self.inbox.put(Failed(reason, "the connection to the broker was lost"))

    def close(self) -> None:
        self.inbox.put(Failed(Reason.ERROR, _STOPPING))
        self.inbox.close()

    async def run(self) -> None:
        with self._visit, self._lingering:
            while item := await self.inbox.get(self._doorman.deadline):
                if isinstance(item, Waiting):
                    await self._take(item)
                elif isinstance(item, Tick):
                    await self._handle(Tick(heard_speech=self._judge is not None and self._judge.heard_speech))
                else:
                    await self._handle(item)
                if isinstance(item, Spoken) or self._doorman.visit is None:
                    self._spoken_at = None
                self._ear.hold(self._spoken_at is not None or (self._unprompted and self.inbox.has_claims))
        if self._ledger.unsettled:
            with suppress(VfstreamError):
                await self._site.in_store(self._ledger.catch_up)

    async def _take(self, waiting: Waiting) -> None:
        claim = waiting.claim

        def error(detail: str) -> Decide:
            return Decide(claim, self._rules.person(claim), Verdict(Reason.ERROR), waiting.taken, detail=detail)

        try:
            claimed = Claimed(claim, False) if waiting.taken else await self._site.in_store(self._ledger.take, claim)
        except Exception as failure:
            self._verdicts.reject_unrecorded(error(explain(failure)), failure)
            return
        if claimed is None:
            self._outlet.dropped("duplicate", f"ignored claim {claim.id!r}, whose id has been used before")
        elif waiting.problem or self.inbox.closed:
            await self._verdicts.reject(error(waiting.problem or _STOPPING))
        else:
            self._claimed_at = waiting.arrived
            await self._handle(claimed)

    async def _handle(self, event: Event) -> None:
        for action in self._doorman.handle(event, time.monotonic()):
            match action:
                case Admit():
                    await self._handle(await self._admit(action))
                case Ask():
                    self._outlet.prompt(
                        Prompted(self._name, action.claim.id, action.digits, time.time() + action.seconds)
                    )
                case Listen() if self._judge:
                    self._judge.listen(action, since=self._spoken_at if action.digits else self._claimed_at)
                    self._site.tell(Listening(self._name, action.claim.id))
                case Conclude() if self._judge:
                    self._judge.conclude(last=action.last)
                case Decide():
                    await self._decide(action)

    async def _admit(self, admit: Admit) -> Admitted | Failed:
        if admit.first:
            self._visit.enter_context(self._ear.opened())
        if not await self._site.broker.settled():
            return Failed(Reason.ERROR, "there is no connection to the broker")
        try:
            result = await self._site.in_store(self._ledger.begin if admit.first else self._ledger.charge, admit)
        except Exception as error:
            return Failed(Reason.ERROR, explain(error))
        if result is None or isinstance(result, Reason):
            return Admitted(result)
        self._judge = Judge(result, self._ear, self._site.scorers, self.inbox.put)
        self._visit.callback(self._judge.close)
        return Admitted()

    async def _decide(self, decide: Decide) -> None:
        judge = None
        if decide.ends_visit:
            judge, self._judge = self._judge, None
            self.inbox.forget_events()
        # The subscription is given up afterwards, so that it does not stand between the verdict and the lock.
        with self._visit.pop_all() if decide.ends_visit else ExitStack():
            if judge:
                judge.close()
            if judge and decide.verdict.accepted:
                await self._verdicts.accept(decide, judge)
            else:
                await self._verdicts.reject(decide)
                if judge:
                    self._linger()
        if judge and judge.judged_at:
            delay = time.monotonic() - judge.judged_at
            self._site.metrics.add("decision_delay_seconds_total", self._name, amount=delay)

    def _linger(self) -> None:
        """A rejection can come before a wrong sample rate has shown, which is then what the status should name."""
        self._lingering.close()
        self._lingering.enter_context(Meter(self._ear).attached())
        self._lingering.callback(asyncio.get_running_loop().call_later(_LINGER_SECONDS, self._lingering.close).cancel)
