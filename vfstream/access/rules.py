"""A request to open a door, the rules that say whose voice may answer it, and the digits to say."""

import secrets
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime, tzinfo
from itertools import pairwise
from typing import Literal, NamedTuple

from vfstream.access.hours import parse_hours
from vfstream.access.lockout import HOUR, Policy, Subject
from vfstream.engine.outcome import Reason
from vfstream.scoring.system import DEFAULT_FALSE_ACCEPT_RATE

PROMPT_DIGITS = 5
EARLIEST_TIME = datetime(2025, 1, 1, tzinfo=UTC).timestamp()
"""A clock that shows less has not been set since the machine started."""

FALLBACK_SECONDS = 30.0
"""How long after a rejection a second credential counts."""

ClaimKind = Literal["name", "card", "pin", "anyone"]


@dataclass(frozen=True)
class Claim:
    """With no speaker, card or PIN it asks "who is this?"."""

    id: str
    speaker: str | None = None
    card: str | None = field(default=None, repr=False)
    pin: str | None = field(default=None, repr=False)
    card_spellings: tuple[str, ...] = field(default=(), repr=False)
    """Other numbers that the same scan may stand for."""
    holder: str | None = None
    """Whose card or PIN it is. Only the door's look-up in the store sets this."""

    @property
    def kind(self) -> ClaimKind:
        if self.pin is not None:
            return "pin"
        if self.card is not None:
            return "card"
        return "anyone" if self.speaker is None else "name"

    @property
    def has_credential(self) -> bool:
        return self.kind in ("card", "pin")

    @property
    def person(self) -> str | None:
        """Whom it names."""
        return self.holder if self.has_credential else self.speaker


class RejectedVisit(NamedTuple):
    """A door's last visit, if it ended in `no_match` and a second credential was offered."""

    claim_id: str
    kind: ClaimKind
    credentials: str
    """A digest of the claimed person's enrolment, cards and PIN, so that a change to any of them ends the offer."""
    rate: float
    """A false accept rate at which the voice would have passed; 1 if it was no near miss."""


class Grant(NamedTuple):
    """The right to one door. Times are seconds since the epoch; `start` is included and `until` is not."""

    door: str
    hours: str = ""
    """Empty for all hours."""
    start: float | None = None
    until: float | None = None
    group: str | None = None
    """Through which a person has it."""

    def holds(self, now: float, zone: tzinfo | None) -> bool:
        if now < EARLIEST_TIME and (self.hours or self.until is not None):
            return False
        if (self.start is not None and now < self.start) or (self.until is not None and now >= self.until):
            return False
        return not self.hours or parse_hours(self.hours).cover(datetime.fromtimestamp(now, UTC).astimezone(zone))


class Member(NamedTuple):
    """A person, with what the store says of their rights."""

    name: str
    id: str = ""
    has_digits: bool = True
    suspended: bool = False
    listed: bool = True
    """False if the name was somebody else's before, whom the config's lists and cards may still mean."""
    has_pin: bool = False
    pass_start: float | None = None
    pass_until: float | None = None
    has_voice: bool = True
    """False while they are waiting to enrol. Nothing of theirs opens a door until then."""
    grants: tuple[Grant, ...] = ()

    def has_pass(self, now: float) -> bool:
        """Whether their card alone opens a door. A clock that is set back must not make a pass last."""
        return bool(self.pass_start and self.pass_until and self.pass_start - HOUR <= now < self.pass_until)


def card_key(card: str) -> str:
    """Readers spell one card as 04:A2:1B, 04-a2-1b or 04A21B."""
    return "".join(character for character in "".join(card.casefold().split()) if character not in ":-")


@dataclass(frozen=True)
class Rules:
    """One door's."""

    door: str
    allow: frozenset[str] | None
    """None allows everyone who is enrolled."""
    claims: frozenset[ClaimKind] = frozenset({"name"})
    cards: Mapping[str, str] = field(default_factory=dict, repr=False)
    """People by `card_key`."""
    prompted: bool = True
    answer_seconds: float = 10.0
    say_seconds: float = 0.0
    """The longest that speaking a prompt takes; 0 where prompts are only shown."""
    adapt: bool = True
    false_accept_rate: float = DEFAULT_FALSE_ACCEPT_RATE
    lockout: Policy = field(default_factory=Policy)
    from_store: bool = False
    """Whether the store's grants say who may pass, in place of `allow`."""
    zone: tzinfo | None = None
    """Of weekly hours; None is the machine's."""
    fallback: bool = False
    """Whether a second credential opens the door after a near miss."""

    def lists(self, member: Member) -> bool:
        """Whether the config gives them this door."""
        return self.allow is None or (member.listed and member.name in self.allow)

    def admits(self, member: Member, now: float) -> bool:
        """Whether they have a right to this door at that moment."""
        if member.suspended or not member.has_voice:
            return False
        if not self.from_store:
            return self.lists(member)
        return any(grant.door == self.door and grant.holds(now, self.zone) for grant in member.grants)

    def refusal(self, claim: Claim, member: Member | None, now: float) -> Reason | None:
        """Why the claim is rejected without a prompt. `member` is the person whom it names."""
        if claim.kind not in self.claims:
            return Reason.NOT_ALLOWED
        if claim.kind == "anyone":
            return None
        if member is None:
            return Reason.UNKNOWN_SPEAKER
        return None if claim.speaker in (None, member.name) and self.admits(member, now) else Reason.NOT_ALLOWED

    def second_credentials(self, first: ClaimKind) -> tuple[ClaimKind, ...]:
        """The kinds of claim that may follow a near miss."""
        if not self.fallback or first == "anyone":
            return ()
        return tuple(kind for kind in ("card", "pin") if kind in self.claims and kind != first)

    def subjects(self, claim: Claim) -> tuple[Subject, ...]:
        """Whose lockout the claim waits for and adds to. Claims with a card or a PIN share none with those without."""
        if claim.has_credential:
            return (Subject("holder", claim.holder),) if claim.holder else ()
        door = Subject("door", self.door)
        return (door,) if claim.speaker is None else (Subject("person", claim.speaker), door)


def new_prompt() -> str:
    """Five different digits that nobody can foresee, and that are not passed by counting up or down."""
    while True:
        digits = secrets.SystemRandom().sample(range(10), PROMPT_DIGITS)
        if {(second - first) % 10 for first, second in pairwise(digits)} not in ({1}, {9}):
            return "".join(map(str, digits))
