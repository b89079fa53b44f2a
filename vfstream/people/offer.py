"""The claims that can succeed at a door at this moment, so that a panel shows no button that cannot work."""

import time
from typing import NamedTuple

from vfstream.access.rules import Member, Rules
from vfstream.store import Store


class Offer(NamedTuple):
    names: list[str]
    card: bool
    pin: bool
    anyone: bool


def current_offer(store: Store, rules: Rules) -> Offer:
    """Blocks."""
    admitted = store.rights.admitted(rules, now := time.time())
    able = [member for member in admitted if member.has_digits or not rules.prompted]
    stored, fixed = store.rights.cards() if "card" in rules.claims else {}, set(rules.cards.values())

    def has_card(member: Member) -> bool:
        return member.name in stored or (member.listed and member.name in fixed)

    return Offer(
        sorted((member.name for member in able), key=str.casefold) if "name" in rules.claims else [],
        "card" in rules.claims and any(map(has_card, [*able, *(m for m in admitted if m.has_pass(now))])),
        "pin" in rules.claims and any(member.has_pin for member in able),
        "anyone" in rules.claims and bool(able),
    )
