"""A request to open a door, the rules that say whose voice may answer it, and the digits to say."""

import secrets
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import tzinfo
from itertools import pairwise
from typing import Literal

from vfstream.door.lockout import Policy, Subject
from vfstream.engine.outcome import DEFAULT_FALSE_ACCEPT_RATE, Reason

PROMPT_DIGITS = 5

ClaimKind = Literal["name", "card", "pin", "anyone"]


@dataclass(frozen=True)
class Claim:
    """With neither a speaker nor a card it asks "who is this?"."""

    id: str
    speaker: str | None = None
    card: str | None = field(default=None, repr=False)
    pin: str | None = field(default=None, repr=False)
    card_spellings: tuple[str, ...] = field(default=(), repr=False)
    """Other numbers that the same scan may stand for."""

    @property
    def kind(self) -> ClaimKind:
        if self.card is not None:
            return "card"
        return "anyone" if self.speaker is None else "name"


def card_key(card: str) -> str:
    """Readers spell one card as 04:A2:1B, 04-a2-1b or 04A21B."""
    return "".join(character for character in card.casefold() if character not in ":- ")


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

    def person(self, claim: Claim) -> str | None:
        """Whom the claim names, by a card or outright."""
        return claim.speaker if claim.card is None else self.cards.get(card_key(claim.card))

    def refusal(self, claim: Claim, *, enrolled: bool) -> Reason | None:
        """Why the claim is not worth a prompt. `enrolled` says whether its person is."""
        if claim.kind not in self.claims:
            return Reason.NOT_ALLOWED
        if claim.kind == "anyone":
            return None
        person = self.person(claim)
        if person is None or not enrolled:
            return Reason.UNKNOWN_SPEAKER
        return None if self.admits(claim, person) else Reason.NOT_ALLOWED

    def admits(self, claim: Claim, speaker: str | None) -> bool:
        """Whether this speaker may pass on this claim."""
        claimed = claim.speaker in (None, speaker) and self.person(claim) in (None, speaker)
        return speaker is not None and claimed and (self.allow is None or speaker in self.allow)

    def subjects(self, claim: Claim) -> tuple[Subject, ...]:
        """Whose lockout the claim waits for and adds to. A valid card is exempt from the door's."""
        person = self.person(claim)
        door = () if claim.kind == "card" else (Subject("door", self.door),)
        return door if person is None else (Subject("person", person), *door)


def new_prompt() -> str:
    """Five different digits that nobody can foresee, and that counting up or down does not answer."""
    while True:
        digits = secrets.SystemRandom().sample(range(10), PROMPT_DIGITS)
        if {(second - first) % 10 for first, second in pairwise(digits)} not in ({1}, {9}):
            return "".join(map(str, digits))
