"""Gives and takes back strikes in the store, by the policy of `lockout.py`. Every function blocks."""

import hashlib
from collections import defaultdict
from functools import partial

from vfstream.door.lockout import PERSON_KINDS, Ending, Lockout, Strike, Subject
from vfstream.door.rules import Claim, Member, Rules
from vfstream.door.visit import Admit, Reject
from vfstream.store import Store


class LockedOutError(Exception):
    """Inside a transaction, it rolls that back."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds


def check(store: Store, rules: Rules, claim: Claim) -> None:
    """Raises LockedOutError, with the longest wait among the claim's subjects."""
    now = store.lockouts.now()
    waits = [rules.lockout.wait(subject.kind, store.lockouts.get(*subject), now) for subject in rules.subjects(claim)]
    if any(waits):
        raise LockedOutError(max(waits))


def give(store: Store, rules: Rules, admit: Admit) -> None:
    """Inside a transaction: a strike for each subject, or LockedOutError."""

    def add(subject: Subject, lockout: Lockout) -> Lockout:
        now = store.lockouts.now()
        if wait := rules.lockout.wait(subject.kind, lockout, now, backoff=admit.backoff):
            raise LockedOutError(wait)
        strike = Strike(now, rules.door, _visit(rules, admit.claim), admit.number, admit.backoff)
        return rules.lockout.add(subject.kind, lockout, strike)

    for subject in rules.subjects(admit.claim):
        store.lockouts.update(*subject, partial(add, subject))


def try_pin(store: Store, rules: Rules, claim: Claim) -> tuple[Claim, Member | None]:
    """`Rights.claimant`, with a strike for a wrong PIN.

    During a lockout no PIN is looked up, or the reply would still tell a right guess from a wrong one.
    """
    found: tuple[Claim, Member | None] = claim, None

    def look_up(lockout: Lockout) -> Lockout:
        nonlocal found
        now = store.lockouts.now()
        if wait := rules.lockout.wait("pin", lockout, now):
            raise LockedOutError(wait)
        found = store.rights.claimant(rules, claim)
        return lockout if found[1] else rules.lockout.add("pin", lockout, Strike(now, rules.door, scored=False))

    with store.transaction():
        store.roster.hold()
        store.lockouts.update("pin", rules.door, look_up)
    return found


def accepted(store: Store, rules: Rules, claim: Claim) -> None:
    for subject in rules.subjects(claim):
        _settle(store, rules, claim, subject, Ending(void=True, recognised=subject.kind in PERSON_KINDS))


def rejected(store: Store, rules: Rules, reject: Reject) -> None:
    """Wrong digits in an owner's voice count against that owner alone: they misread, or it is their recording."""
    if (ending := reject.ending) is None:
        return
    claim, owner, subjects = reject.claim, reject.verdict.misread_by, rules.subjects(reject.claim)
    visit = _visit(rules, claim)
    if owner and claim.kind == "anyone":
        now = store.lockouts.now()
        for strike in store.lockouts.get(*subjects[0]).strikes:
            if strike.visit == visit:
                moved = partial(rules.lockout.add, "person", strike=strike._replace(time=now))
                store.lockouts.update("person", owner, moved)
        subjects = (Subject("person", owner), *subjects)
    for subject in subjects:
        _settle(
            store, rules, claim, subject, Ending(void=True) if owner and subject.kind not in PERSON_KINDS else ending
        )


def locked_people(store: Store) -> dict[str, float]:
    """The seconds that each has to wait, for claims without a card or a PIN."""
    now = store.lockouts.now()
    locked = store.lockouts.all(locked_at=now).items()
    return {name: lockout.at(now).until - now for (kind, name), lockout in locked if kind == "person"}


def locked_by_door(store: Store) -> dict[str, dict[Subject, float]]:
    """When each lockout ends. A person's belongs to the door of their last strike.

    It also stores what a clock that was set back does to a lockout, which would otherwise stand still.
    """
    found: dict[str, dict[Subject, float]] = defaultdict(dict)
    for subject, lockout in store.lockouts.all(locked_at=store.lockouts.now()).items():
        if lockout.updated > (now := store.lockouts.now()):
            lockout = store.lockouts.update(*subject, lambda stored: stored.at(store.lockouts.now()))
        if lockout.strikes and lockout.until > now:
            found[lockout.strikes[-1].door][subject] = lockout.until
    return found


def _settle(store: Store, rules: Rules, claim: Claim, subject: Subject, ending: Ending) -> None:
    visit = _visit(rules, claim)
    store.lockouts.update(
        *subject, lambda lockout: rules.lockout.settle(subject.kind, lockout, visit, ending, store.lockouts.now())
    )


def _visit(rules: Rules, claim: Claim) -> str:
    return hashlib.sha256(f"{rules.door}\n{claim.id}".encode()).hexdigest()[:16]
