"""Gives and takes back strikes in the store, by the policy of `lockout.py`. Every function blocks."""

import hashlib
from collections import defaultdict
from dataclasses import replace
from functools import partial

from vfstream.access.lockout import (
    GUESSED_VOICE_SHARE,
    LARGE_SITE,
    Ending,
    Lockout,
    Policy,
    Strike,
    Subject,
    tries_used,
)
from vfstream.access.rules import Claim, Member, Rules
from vfstream.access.visit import Admit, Reject
from vfstream.store import Store


class LockedOutError(Exception):
    """Inside a transaction, it rolls that back."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds


def wait(store: Store, rules: Rules, claim: Claim) -> float:
    """Seconds for which the claim is locked out at this door; 0 if it is not. A card's or PIN's holder must be set."""
    policy, now = _policy(store, rules, claim), store.lockouts.now()
    return max((policy.wait(s.kind, store.lockouts.get(*s), rules.door, now) for s in rules.subjects(claim)), default=0)


def false_accept_rate(store: Store, rules: Rules, claim: Claim) -> float:
    """Lower where the door allows more tries, so that a stranger's chance in a day is the same on every site."""
    rate = rules.false_accept_rate / _policy(store, rules, claim).growth
    return if_guessed(store, rules, claim, rate, GUESSED_VOICE_SHARE)


def if_guessed(store: Store, rules: Rules, claim: Claim, rate: float, share: float) -> float:
    """The rate, lowered if the claim's PIN may have been guessed. Any PIN on the site may be as short as this one."""
    if claim.pin is None:
        return rate
    now = store.lockouts.now()
    guesses = 1 + sum(lockout.tries(now) for lockout in store.lockouts.all(kind="pin").values())
    hits = guesses * store.rights.pin_count() / 10 ** len(claim.pin)
    return rules.lockout.rate_for_pin(rate, hits, share * rules.false_accept_rate)


def give(store: Store, rules: Rules, admit: Admit) -> None:
    """Inside a transaction: a strike for each subject, or LockedOutError."""
    policy, visit = _policy(store, rules, admit.claim), _visit(rules, admit.claim)

    def add(subject: Subject, lockout: Lockout) -> Lockout:
        now = store.lockouts.now()
        if seconds := policy.wait(subject.kind, lockout, rules.door, now, backoff=admit.backoff):
            raise LockedOutError(seconds)
        tries = tries_used(subject.kind, admit.number, named=admit.claim.kind != "anyone")
        return policy.add(subject.kind, lockout, Strike(now, rules.door, visit, admit.number, admit.backoff, tries))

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
        if seconds := rules.lockout.wait("pin", lockout, rules.door, now):
            raise LockedOutError(seconds)
        found = store.rights.claimant(rules, claim)
        return lockout if found[1] else rules.lockout.add("pin", lockout, Strike(now, rules.door))

    with store.transaction():
        store.roster.hold()
        store.lockouts.update("pin", rules.door, look_up)
    return found


def accepted(store: Store, rules: Rules, claim: Claim) -> None:
    _settle(store, rules, claim, None)


def rejected(store: Store, rules: Rules, reject: Reject) -> None:
    if reject.ending:
        _settle(store, rules, reject.claim, reject.ending)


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


def _settle(store: Store, rules: Rules, claim: Claim, ending: Ending | None) -> None:
    """`ending` is None for an accept."""
    policy, visit = _policy(store, rules, claim), _visit(rules, claim)

    def settle(subject: Subject, lockout: Lockout) -> Lockout:
        now = store.lockouts.now()
        if ending is None:
            return policy.accept(subject.kind, lockout, visit, now)
        return policy.reject(subject.kind, lockout, visit, ending, now)

    for subject in rules.subjects(claim):
        store.lockouts.update(*subject, partial(settle, subject))


def _policy(store: Store, rules: Rules, claim: Claim) -> Policy:
    """Only claims without a card or a PIN share an allowance, so only they depend on the number of people."""
    if claim.has_credential:
        return rules.lockout
    return replace(rules.lockout, people=len(store.roster.stamps(limit=LARGE_SITE)))


def _visit(rules: Rules, claim: Claim) -> str:
    return hashlib.sha256(f"{rules.door}\n{claim.id}".encode()).hexdigest()[:16]
