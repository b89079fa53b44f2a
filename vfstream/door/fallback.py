"""A second credential after a near miss: what a rejection leaves for the next claim, and what that claim makes of it.

- Every `no_match` takes the same steps and gets the same offer. Only the sealed record says whether the voice was near.
- The door's next claim takes that record out of the store, on whichever node, so it serves one claim at most.
- The visit's audio stays in the memory of the node that heard it, for FALLBACK_SECONDS at most.

Nothing here opens a door: `commit.py` does that. The functions block.
"""

import hashlib
import time

from vfstream.access.lockout import GUESSED_FALLBACK_SHARE, HOUR
from vfstream.access.rules import Claim, ClaimKind, RejectedVisit, Rules
from vfstream.door import strikes
from vfstream.engine.outcome import NEAR_MISS_RATE, Reason
from vfstream.store import Store
from vfstream.store.vault import Stamp

NOT_NEAR = 1.0
"""In place of the false accept rate at which a voice would have passed."""


def offer(store: Store, rules: Rules, claim: Claim, stamp: Stamp, rate: float, due: float) -> tuple[ClaimKind, ...]:
    """Records a visit that ends in `no_match`, unless the monotonic `due` has passed.

    Returns the kinds of credential that the person has and may now use.
    """
    with store.transaction():
        store.roster.hold()
        held = {"card": _cards(store, rules, stamp.name), "pin": store.rights.pin_hash(stamp.name)}
        kinds = tuple(kind for kind in rules.second_credentials(claim.kind) if held[kind])
        rate = rate if rate <= _highest_rate(store, rules, claim) else NOT_NEAR
        if not kinds or time.monotonic() > due:
            return ()
        visit = RejectedVisit(claim.id, claim.kind, _credentials(store, rules, stamp), rate)
        store.rejected_visits.put(rules.door, visit)
    return kinds


def confirms(store: Store, rules: Rules, claim: Claim, visit: RejectedVisit) -> bool:
    """Whether the visit was a near miss, and the claim carries another credential of its person, not locked out."""
    if claim.kind not in rules.second_credentials(visit.kind) or not (stamp := store.roster.stamp(claim.holder or "")):
        return False
    # Each of them is worked out, so that the time that this takes is the same for a near voice and a far one.
    conditions = [
        visit.credentials == _credentials(store, rules, stamp),
        visit.rate <= _highest_rate(store, rules, claim),
        not strikes.wait(store, rules, claim),
    ]
    return all(conditions)


def first_claim(visit: RejectedVisit, name: str) -> Claim:
    """As far as its strikes depend on it."""
    return Claim(visit.claim_id, name) if visit.kind == "name" else Claim(visit.claim_id, card="", holder=name)


def log_detail(claim_id: str) -> str:
    """Of the accept that follows this claim's near miss."""
    return f"after the claim {claim_id}"


def was_confirmed(store: Store, door: str, claim: Claim) -> bool:
    """By an accept on any node. An old one does not count, since a claim's id can be used again after some weeks."""
    accepts = store.audit.entries(door=door, reason=Reason.FALLBACK, since=time.time() - HOUR, last=1)
    return any((entry.speaker, entry.detail) == (claim.person, log_detail(claim.id)) for entry in accepts)


def _highest_rate(store: Store, rules: Rules, claim: Claim) -> float:
    return strikes.if_guessed(store, rules, claim, NEAR_MISS_RATE, GUESSED_FALLBACK_SHARE)


def _cards(store: Store, rules: Rules, name: str) -> list[str]:
    listed = [key for key, holder in rules.cards.items() if holder == name]
    return sorted([*listed, *store.rights.cards([name]).get(name, [])])


def _credentials(store: Store, rules: Rules, stamp: Stamp) -> str:
    theirs = stamp.name, stamp.enrolment, _cards(store, rules, stamp.name), store.rights.pin_hash(stamp.name)
    return hashlib.sha256(repr(theirs).encode()).hexdigest()
