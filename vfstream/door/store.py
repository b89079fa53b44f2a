"""What doors read from the store and write to it. Each call runs on a thread, and has a deadline."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, Self, TypeVar

import numpy as np

from vfstream.door.lockout import Policy, Strikes
from vfstream.door.rules import Claim, Rules
from vfstream.door.visit import SCORING_SECONDS, Admit, Reject
from vfstream.engine.outcome import Reason, Verdict
from vfstream.people import Attempt, People
from vfstream.store import Lockout, StoreError

Result = TypeVar("Result")

CALL_SECONDS = 4.0
"""The deadline of a call. Preparing an attempt, which may wait for voiceprints, has SCORING_SECONDS."""
CHECK_SECONDS = 2.0
MAX_UNRECORDED = 10_000

_THREADS = 4


class _RefusedError(Exception):
    """Rolls the transaction back."""

    def __init__(self, reason: Reason) -> None:
        self.reason = reason


@dataclass(frozen=True)
class _Rejection:
    door: str
    reject: Reject
    time: float
    follows_accept: bool
    """Whether the log may hold an accept of the same claim, which this takes back."""


class DoorStore:
    """Shared by a daemon's doors, and used from the event loop. `on_change` is called when `problem` has changed."""

    def __init__(self, people: People, node: str, on_change: Callable[[], None]) -> None:
        self.node = node
        self.problem: str | None = None
        self._people = people
        self._store = people.store
        self._on_change = on_change
        self._threads = ThreadPoolExecutor(_THREADS, "store")
        self._loaders = ThreadPoolExecutor(_THREADS, "voiceprints")
        self._overdue: list[Future[Any]] = []
        self._unrecorded: dict[tuple[str, str], _Rejection] = {}
        self._recording = asyncio.Lock()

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
                    return await asyncio.wait_for(asyncio.wrap_future(future), CALL_SECONDS)
                self._overdue.append(future)
            raise StoreError(f"the store {self._store.name} has not answered for {CALL_SECONDS:g} s")
        except StoreError as error:
            self._set_problem(str(error))
            raise

    async def run(self) -> None:
        """Notices a store that fails between visits, and completes the log once it works again."""
        while True:
            await asyncio.sleep(CHECK_SECONDS)
            with suppress(StoreError):
                await self.record_backlog()
                await self.call(self._store.roster.revision)
                if not self._unrecorded:
                    self._set_problem(None)

    async def register(self, rules: Rules, claim: Claim) -> bool | None:
        """Uses up the claim's id. Returns whether its person is enrolled, or None if a node has had the id before."""

        def register() -> bool | None:
            if not self._store.claims.first_seen(rules.door, claim.id, time.time(), node=self.node):
                return None
            person = rules.person(claim)
            return person is not None and person in self._people

        if (rules.door, claim.id) in self._unrecorded:
            return None
        await self.record_backlog()
        enrolled = await self.call(register)
        self._set_problem(None)
        return enrolled

    async def prepare(self, rules: Rules, admit: Admit) -> Attempt | Reason:
        """The attempt for a first prompt, or why there is none."""
        loading = asyncio.wrap_future(self._loaders.submit(self._prepare, rules, admit))
        try:
            return await asyncio.wait_for(loading, SCORING_SECONDS)
        except TimeoutError:
            raise StoreError(f"the voiceprints were not loaded in {SCORING_SECONDS:g} s") from None

    async def admit(self, rules: Rules, admit: Admit) -> Reason | None:
        """Takes the door's lease and gives the strikes, or returns why not."""
        return await self.call(partial(self._admit, rules, admit))

    async def renew(self, door: str, seconds: float) -> bool:
        """Keeps the door's lease for an answer that has `seconds` left. False if another node holds it."""
        return await self.call(partial(self._store.leases.acquire, door, self.node, seconds + SCORING_SECONDS))

    async def record(self, door: str, reject: Reject, *, follows_accept: bool = False) -> bool:
        """False if another daemon of this name has decided the claim. After an error it is recorded later."""
        rejection = _Rejection(door, reject, time.time(), follows_accept)
        try:
            return await self.call(partial(self._record, rejection))
        except Exception:
            self.record_later(door, reject, follows_accept=follows_accept)
            raise

    def record_later(self, door: str, reject: Reject, *, follows_accept: bool = False) -> None:
        """For a rejection that is published while the store fails, so that its id gets no second decision."""
        self._unrecorded[door, reject.claim.id] = _Rejection(door, reject, time.time(), follows_accept)
        if len(self._unrecorded) > MAX_UNRECORDED:
            del self._unrecorded[next(iter(self._unrecorded))]

    async def record_backlog(self) -> None:
        async with self._recording:
            for key, rejection in list(self._unrecorded.items()):
                await self.call(partial(self._record, rejection))
                self._unrecorded.pop(key, None)

    def close_claim(self, door: str, claim_id: str) -> bool:
        """Blocks, inside a transaction. True for the one caller who may give the claim its decision."""
        # The store lacks the id if it was failing when the claim came, or has been replaced since.
        self._store.claims.first_seen(door, claim_id, time.time(), node=self.node)
        return self._store.claims.close(door, claim_id)

    def _prepare(self, rules: Rules, admit: Admit) -> Attempt | Reason:
        person, names = rules.person(admit.claim), rules.allow
        if person is None and (locked := self._locked_people(rules.lockout)):
            # Leaving the name out must not get round a person's lockout.
            names = frozenset(member.name for member in self._people.list()) if names is None else names
            if names and not (names := names - locked):
                return Reason.LOCKED_OUT
        attempt = self._people.attempt(
            person or names, prompt=admit.digits, false_accept_rate=rules.false_accept_rate, audit=False
        )
        hopeless = attempt.feed(np.zeros(0, np.float32))
        return hopeless.reason if isinstance(hopeless, Verdict) else attempt

    def _admit(self, rules: Rules, admit: Admit) -> Reason | None:
        # For one prompt at a time, so that another node takes over soon after this one dies.
        seconds = rules.say_seconds + rules.answer_seconds + SCORING_SECONDS
        try:
            with self._store.transaction():
                if not self._store.leases.acquire(rules.door, self.node, seconds):
                    raise _RefusedError(Reason.BUSY)
                for subject in admit.subjects:
                    self._store.lockouts.update(*subject, partial(_strike, rules.lockout))
        except _RefusedError as refusal:
            return refusal.reason
        return None

    def _record(self, rejection: _Rejection) -> bool:
        door, reject = rejection.door, rejection.reject
        with self._store.transaction():
            if not (self.close_claim(door, reject.claim.id) or rejection.follows_accept):
                return False
            if reject.ends_visit:
                self._store.leases.release(door, self.node)
            self._store.audit.record_decision(
                reject.verdict,
                speaker=reject.speaker,
                actor=self.node,
                door=door,
                claim=reject.claim.id,
                detail=reject.detail,
                time=rejection.time,
            )
        return True

    def _locked_people(self, policy: Policy) -> set[str]:
        now, rows = time.time(), self._store.lockouts.all().items()
        return {name for (kind, name), row in rows if kind == "person" and policy.wait(_strikes(row), now)}

    def _set_problem(self, problem: str | None) -> None:
        if problem != self.problem:
            self.problem = problem
            self._on_change()


def _strike(policy: Policy, row: Lockout) -> Lockout:
    now = time.time()
    if policy.wait(_strikes(row), now):
        raise _RefusedError(Reason.LOCKED_OUT)
    strikes = policy.strike(_strikes(row), now)
    return Lockout(strikes.count, now, now + policy.wait(strikes, now))


def _strikes(row: Lockout) -> Strikes:
    return Strikes(int(row.failures), row.updated)
