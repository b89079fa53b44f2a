"""What a door asks of the store, and writes to it. Every method blocks."""

import time
from collections import deque

import numpy as np

from vfstream.config import Config
from vfstream.door.lockout import Strikes
from vfstream.door.rules import Claim, Rules
from vfstream.door.signals import Admit, Claimed, Decide
from vfstream.door.visit import SCORING_SECONDS
from vfstream.engine.outcome import Reason, Verdict
from vfstream.errors import VfstreamError
from vfstream.people import Attempt, People
from vfstream.store import Entry, Lockout


class _RefusedError(Exception):
    """Rolls the transaction back."""

    def __init__(self, reason: Reason) -> None:
        self.reason = reason


class Ledger:
    def __init__(self, rules: Rules, config: Config, people: People) -> None:
        self._rules = rules
        self._door = rules.door
        self._node = config.node
        self._policy = config.lockout.policy
        self._rate = config.doors[rules.door].false_accept_rate or config.false_accept_rate
        self._people = people
        self._store = people.store
        self.unsettled: deque[Decide] = deque(maxlen=1000)
        """Rejections that were published while the store was failing."""

    def take(self, claim: Claim) -> Claimed | None:
        """None if this node or another has had the id before."""
        if any(decide.claim.id == claim.id for decide in self.unsettled):
            return None
        self.catch_up()
        if not self._store.claims.first_seen(self._door, claim.id, time.time(), node=self._node):
            return None
        person = self._rules.person(claim)
        return Claimed(claim, enrolled=person is not None and person in self._people)

    def catch_up(self) -> None:
        """Writes the unsettled rejections, so that the log is whole and their ids get no second decision."""
        while self.unsettled:
            decide = self.unsettled[0]
            self._store.claims.first_seen(self._door, decide.claim.id, time.time(), node=self._node)
            self.settle(decide)
            self.unsettled.popleft()

    def begin(self, admit: Admit) -> Attempt | Reason:
        """The attempt for a first prompt, or why there is none."""
        person = self._rules.person(admit.claim)
        names = self._rules.allow
        if person is None and (locked := self._locked_people()):
            # Leaving the name out must not get round a person's lockout.
            names = frozenset(member.name for member in self._people.list()) if names is None else names
            if names and not (names := names - locked):
                return Reason.LOCKED_OUT
        attempt = self._people.attempt(person or names, prompt=admit.digits, false_accept_rate=self._rate, audit=False)
        if isinstance(hopeless := attempt.feed(np.zeros(0, np.float32)), Verdict):
            return hopeless.reason
        return self.charge(admit) or attempt

    def charge(self, admit: Admit) -> Reason | None:
        try:
            with self._store.transaction():
                self._hold_door()
                for subject in admit.subjects:
                    self._store.lockouts.update(*subject, self._strike)
        except _RefusedError as refusal:
            return refusal.reason
        return None

    def settle(self, decide: Decide) -> bool:
        """Makes the decision durable. False if the claim has had its decision, from another daemon of this name."""
        with self._store.transaction():
            if not self._store.claims.close(self._door, decide.claim.id):
                return False
            if decide.verdict.accepted and not self._store.leases.acquire(self._door, self._node, SCORING_SECONDS):
                raise VfstreamError("another node has taken over the door")
            if decide.ends_visit:
                self._store.leases.release(self._door, self._node)
            for subject in decide.forgiven:
                self._store.lockouts.update(*subject, lambda _: Lockout())
            self.record(decide)
        return True

    def record(self, decide: Decide) -> None:
        verdict = decide.verdict
        entry = Entry(
            event="accept" if verdict.accepted else "reject",
            time=time.time(),
            speaker=decide.speaker,
            door=self._door,
            claim=decide.claim.id,
            reason=verdict.reason,
            score=verdict.score,
            speech_seconds=verdict.speech_seconds,
            actor=self._node,
            detail=decide.detail,
        )
        self._store.audit.record(entry)

    def _hold_door(self) -> None:
        # For one prompt at a time, so that another node takes over soon after this one dies.
        seconds = self._rules.say_seconds + self._rules.answer_seconds + SCORING_SECONDS
        if not self._store.leases.acquire(self._door, self._node, seconds):
            raise _RefusedError(Reason.BUSY)

    def _strike(self, row: Lockout) -> Lockout:
        now = time.time()
        if self._policy.wait(_strikes(row), now):
            raise _RefusedError(Reason.LOCKED_OUT)
        strikes = self._policy.strike(_strikes(row), now)
        return Lockout(strikes.count, now, now + self._policy.wait(strikes, now))

    def _locked_people(self) -> set[str]:
        now, rows = time.time(), self._store.lockouts.all().items()
        return {name for (kind, name), row in rows if kind == "person" and self._policy.wait(_strikes(row), now)}


def _strikes(row: Lockout) -> Strikes:
    return Strikes(int(row.failures), row.updated)
