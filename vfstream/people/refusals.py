"""Why a claim was `not_allowed`, for the audit log.

It is worked out as the entry is written, apart from the decision, so nothing that reaches a door can carry it.
"""

from vfstream.access.rules import EARLIEST_TIME, Claim, Grant, Member, Rules
from vfstream.store import LogFilter, Store
from vfstream.store.audit import detail_time

_CLAIMS = {"name": "a name alone", "card": "cards", "pin": "PINs", "anyone": "claims that name nobody"}
_REVOCATIONS = 500
"""How many of the newest are searched, so that a flood of claims stays cheap."""


def explain_refusal(store: Store, rules: Rules, claim: Claim, now: float) -> str:
    """Blocks."""
    if claim.kind not in rules.claims:
        return f"the door does not take {_CLAIMS[claim.kind]}"
    if claim.person is None:
        return "nobody had a right to the door then"
    if claim.speaker not in (None, claim.person):
        return "the claim named somebody else than the holder of its card or PIN"
    if (member := store.rights.member(claim.person)) is None:
        return "deleted during the visit"
    if member.suspended:
        return "suspended"
    if not member.has_voice:
        return "waiting to enrol"
    if not rules.from_store:
        return (
            "not in the door's allow list" if member.listed else "the name is not confirmed for the door's allow list"
        )
    if grants := [grant for grant in member.grants if grant.door == rules.door]:
        ended = max(now, store.clock.seen().ended(now))
        return "; ".join(_limit(grant, rules, now, ended) for grant in grants)
    return _revocation(store, rules.door, member) or "no right to this door"


def _limit(grant: Grant, rules: Rules, now: float, ended: float) -> str:
    if now < EARLIEST_TIME:
        limit = "the clock is not set"
    elif grant.until is not None and grant.until <= ended:
        limit = f"expired at {detail_time(grant.until)}"
    elif grant.start is not None and now < grant.start:
        limit = f"not valid before {detail_time(grant.start)}"
    else:
        limit = "changed during the visit" if grant.holds(now, rules.zone) else f"outside the hours {grant.hours}"
    return f"{limit} (group {grant.group})" if grant.group else limit


def _revocation(store: Store, door: str, member: Member) -> str | None:
    """The newest change that took the door from them, or from a group of theirs."""
    theirs = {f"group {group}" for group in store.rights.memberships([member.name]).get(member.name, [])}
    with_door = {grant.group for grant in store.rights.group_grants() if grant.door == door}
    for entry in store.audit.page(LogFilter(events=["revoke", "leave_group"]), None, _REVOCATIONS)[0]:
        if entry.event == "leave_group" and entry.person == member.id and entry.detail in with_door:
            return f"left the group {entry.detail} at {detail_time(entry.time)}"
        if entry.door == door and (entry.person == member.id or entry.detail in theirs):
            return f"revoked at {detail_time(entry.time)}" + (f" ({entry.detail})" if entry.detail else "")
    return None
