"""What doors read from the store and write to it. Each call runs on a thread, and has a deadline."""

import asyncio
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, Self, TypeVar

import numpy as np

from vfstream.access.lockout import Subject
from vfstream.access.rules import Claim, Rules
from vfstream.access.visit import SCORING_SECONDS, Admit, Admitted, Claimed, Reject
from vfstream.door import fallback, strikes
from vfstream.engine.outcome import Reason, Verdict
from vfstream.people import Attempt, People
from vfstream.people.refusals import explain_refusal
from vfstream.store import StoreError

Result = TypeVar("Result")

CALL_SECONDS = 4.0
"""The deadline of a call. Preparing an attempt, which may wait for voiceprints, has SCORING_SECONDS."""
CHECK_SECONDS = 2.0
MAX_UNRECORDED = 10_000

_THREADS = 4
_CLOCK_BEHIND = "the clock is behind what the store has seen; set it, or run `vfstream trust-clock` if it is right"


@dataclass(frozen=True)
class _Rejection:
    rules: Rules
    reject: Reject
    time: float
    follows_accept: bool
    """Whether the log may hold an accept of the same claim, which this takes back."""


class DoorStore:
    """Shared by a daemon's doors, and used from the event loop. `on_change` is called when `problem` has changed."""

    def __init__(self, people: People, node: str, on_change: Callable[[], None]) -> None:
        self.node = node
        self.problem: str | None = None
        self._clock_problem: str | None = None
        self._people = people
        self._store = people.store
        self._on_change = on_change
        self._threads = ThreadPoolExecutor(_THREADS, "store")
        self._loaders = ThreadPoolExecutor(_THREADS, "voiceprints")
        self._overdue: list[Future[Any]] = []
        self._unrecorded: dict[tuple[str, str], _Rejection] = {}
        self._recording = asyncio.Lock()
        self._observers: dict[str, Callable[[dict[Subject, float]], None]] = {}
        self._check_now = asyncio.Event()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for threads in (self._threads, self._loaders):
            threads.shutdown(wait=False, cancel_futures=True)

    async def call(self, job: Callable[[], Result]) -> Result:
        """Raises StoreError at the deadline, though the job may still finish later.

        While such a job is stuck, other calls fail at once, so that queued claims do not each wait their turn.
        """
        self._overdue = [future for future in self._overdue if not future.done()]
        try:
            if not self._overdue:
                future = self._threads.submit(job)
                with suppress(TimeoutError):
                    async with asyncio.timeout(CALL_SECONDS):  # Python 3.11's wait_for can lose a cancellation
                        return await asyncio.wrap_future(future)
                self._overdue.append(future)
            raise StoreError(f"the store {self._store.name} has not answered for {CALL_SECONDS:g} s")
        except StoreError as error:
            self._set_problem(str(error))
            raise

    async def run(self) -> None:
        """Follows the lockouts, notices a store that fails between visits, and completes the log once it works."""
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(CHECK_SECONDS):
                    await self._check_now.wait()
            self._check_now.clear()
            with suppress(StoreError):
                await self.record_backlog()
                self._clock_problem = await self.call(self._check_store)
                locked = await self.call(partial(strikes.locked_by_door, self._store))
                for door, observer in self._observers.items():
                    observer(locked.get(door, {}))
                if not self._unrecorded:
                    self._set_problem(None)

    @contextmanager
    def observe_lockouts(self, door: str, observer: Callable[[dict[Subject, float]], None]) -> Iterator[None]:
        """It is told again and again what is locked out at the door, and until when, whichever node caused that."""
        self._observers[door] = observer
        self._check_now.set()
        try:
            yield
        finally:
            del self._observers[door]

    async def register(self, rules: Rules, claim: Claim) -> Claimed | None:
        """Uses up the claim's id, and looks up its person. None if a node has had the id before."""
        if (rules.door, claim.id) in self._unrecorded:
            return None
        await self.record_backlog()
        claimed = await self.call(partial(self._register, rules, claim))
        self._set_problem(None)
        return claimed

    def admitted(self, rules: Rules) -> list[str]:
        """Blocks. The names of those who have a right to the door now."""
        return [member.name for member in self._store.rights.admitted(rules, time.time())]

    async def prepare(self, rules: Rules, admit: Admit) -> Attempt | Admitted:
        """The attempt for a first prompt, or why there is none."""
        loading = asyncio.wrap_future(self._loaders.submit(self._prepare, rules, admit))
        try:
            async with asyncio.timeout(SCORING_SECONDS):
                return await loading
        except TimeoutError:
            raise StoreError(f"the voiceprints were not loaded in {SCORING_SECONDS:g} s") from None

    async def admit(self, rules: Rules, admit: Admit) -> Admitted:
        """Checks the claim's right again, takes the door's lease and gives the strikes, or returns why not."""
        return await self.call(partial(self._admit, rules, admit))

    async def renew(self, door: str, claim: Claim, seconds: float) -> bool:
        """Keeps the door's lease for an answer that has `seconds` left. False if another node holds it."""
        return await self.call(partial(self.take_door, door, claim, seconds + SCORING_SECONDS))

    async def record(self, rules: Rules, reject: Reject, *, follows_accept: bool = False) -> bool:
        """False if another daemon of this name has decided the claim. After an error it is recorded later."""
        rejection = _Rejection(rules, reject, time.time(), follows_accept)
        try:
            recorded = await self.call(partial(self._record, rejection))
        except Exception:
            self.record_later(rules, reject, follows_accept=follows_accept)
            raise
        if reject.ending or (reject.claim.kind == "pin" and reject.verdict.reason is Reason.UNKNOWN_SPEAKER):
            self._check_now.set()
        return recorded

    def record_later(self, rules: Rules, reject: Reject, *, follows_accept: bool = False) -> None:
        """For a rejection that is published while the store fails, so that its id gets no second decision."""
        self._unrecorded[rules.door, reject.claim.id] = _Rejection(rules, reject, time.time(), follows_accept)
        if len(self._unrecorded) > MAX_UNRECORDED:
            del self._unrecorded[next(iter(self._unrecorded))]

    async def record_backlog(self) -> None:
        async with self._recording:
            for key, rejection in list(self._unrecorded.items()):
                await self.call(partial(self._record, rejection))
                self._unrecorded.pop(key, None)

    def take_door(self, door: str, claim: Claim, seconds: float) -> bool:
        """Blocks. A card or a PIN takes it from another node's visit that has neither, as it does on one node."""
        return self._store.leases.acquire(door, self.node, seconds, priority=claim.has_credential)

    def close_claim(self, door: str, claim_id: str) -> bool:
        """Blocks, inside a transaction. True for the one caller who may give the claim its decision."""
        # The store lacks the id if it was failing when the claim came, or has been replaced since.
        self._store.claims.first_seen(door, claim_id, time.time(), node=self.node)
        return self._store.claims.close(door, claim_id)

    def _register(self, rules: Rules, claim: Claim) -> Claimed | None:
        if not self._store.claims.first_seen(rules.door, claim.id, time.time(), node=self.node):
            return None
        visit = self._store.rejected_visits.take(rules.door) if rules.fallback else None
        try:
            if claim.kind == "pin" and "pin" in rules.claims:
                claim, member = strikes.try_pin(self._store, rules, claim)
            else:
                claim, member = self._store.rights.claimant(rules, claim)
            if refusal := rules.refusal(claim, member, now := time.time()):
                return Claimed(claim, refusal)
            card_only = bool(claim.kind == "card" and member and self._store.rights.has_pass(member, now))
            if not card_only and (wait := strikes.wait(self._store, rules, claim)):
                return Claimed(claim, Reason.LOCKED_OUT, wait_seconds=wait)
        except strikes.LockedOutError as error:
            return Claimed(claim, Reason.LOCKED_OUT, wait_seconds=error.seconds)
        confirms = visit if visit and fallback.confirms(self._store, rules, claim, visit) else None
        return Claimed(claim, card_only=card_only, confirms=confirms)

    def _prepare(self, rules: Rules, admit: Admit) -> Attempt | Admitted:
        names: str | list[str] | None = admit.claim.person
        if names is None and not (names := self.admitted(rules)):
            return Admitted(Reason.NOT_ALLOWED if rules.from_store else Reason.UNKNOWN_SPEAKER)
        rate = strikes.false_accept_rate(self._store, rules, admit.claim)
        uniform = bool(rules.second_credentials(admit.claim.kind))
        attempt = self._people.attempt(names, prompt=admit.digits, false_accept_rate=rate, audit=False, uniform=uniform)
        outcome = attempt.feed(np.zeros(0, np.float32))  # a verdict already, if nobody could match
        return Admitted(outcome.reason) if isinstance(outcome, Verdict) else attempt

    def _admit(self, rules: Rules, admit: Admit) -> Admitted:
        if admit.number > 1 and (
            refusal := rules.refusal(*self._store.rights.claimant(rules, admit.claim), time.time())
        ):
            return Admitted(refusal)
        # For one prompt at a time, so that another node takes over soon after this one dies.
        seconds = rules.say_seconds + rules.answer_seconds + SCORING_SECONDS
        try:
            with self._store.transaction():
                if not self.take_door(rules.door, admit.claim, seconds):
                    return Admitted(Reason.BUSY)
                strikes.give(self._store, rules, admit)
                if rules.fallback:  # the last visit may have ended just after this claim was registered
                    self._store.rejected_visits.take(rules.door)
        except strikes.LockedOutError as error:
            return Admitted(Reason.LOCKED_OUT, error.seconds)
        return Admitted()

    def _record(self, rejection: _Rejection) -> bool:
        door, reject, claim = rejection.rules.door, rejection.reject, rejection.reject.claim
        detail = reject.detail
        if reject.verdict.reason is Reason.NOT_ALLOWED and not detail:
            detail = explain_refusal(self._store, rejection.rules, claim, rejection.time)
        with self._store.transaction():
            if not (self.close_claim(door, claim.id) or rejection.follows_accept):
                return False
            if reject.ends_visit:
                self._store.leases.release(door, self.node)
            strikes.rejected(self._store, rejection.rules, reject)
            self._store.audit.record_decision(
                reject.verdict,
                speaker=claim.person,
                actor=self.node,
                door=door,
                claim=claim.id,
                card=claim.card,
                detail=detail,
                time=rejection.time,
            )
        return True

    def _check_store(self) -> str | None:
        """Raises if its format has changed. Returns what is wrong with the clock."""
        self._store.roster.revision()
        return _CLOCK_BEHIND if self._store.clock.tick().is_behind(time.time()) else None

    def _set_problem(self, problem: str | None) -> None:
        problem = problem or self._clock_problem
        if problem != self.problem:
            self.problem = problem
            self._on_change()
