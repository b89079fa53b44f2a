"""Inviting people, and the steps by which an invited person enrols. Every call blocks."""

import logging
import textwrap
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from vfstream.config import Config
from vfstream.engine.attempt import AttemptScorer
from vfstream.engine.enrolment import LINES, MAX_TAKES
from vfstream.engine.outcome import Verdict
from vfstream.errors import VfstreamError
from vfstream.people.admin import Admin
from vfstream.people.attempts import Attempt
from vfstream.people.dialogue import EnrolmentDialogue
from vfstream.people.names import similar_names
from vfstream.people.people import People
from vfstream.people.times import parse_time
from vfstream.store import Person, Store
from vfstream.store.invitations import Invitation

DEFAULT_VALIDITY = "7d"

_log = logging.getLogger(__name__)


class Code(NamedTuple):
    name: str
    code: str
    """In groups of four digits."""
    until: float
    has_voice: bool


def invite(store: Store, config: Config | None, names: Sequence[str], until: str, actor: str | None) -> list[Code]:
    """All of them or none. A new code ends the person's earlier one."""
    if (end := parse_time(until, config.timezone if config else None, ahead=True)) <= time.time():
        raise VfstreamError("an invitation must end in the future")
    codes = []
    with store.roster.changing():
        for person in dict.fromkeys(_person(store, name) for name in names):
            if person.takes + LINES > MAX_TAKES:
                raise VfstreamError(f"{person.name} has {person.takes} takes, and there is no room for {LINES} more")
            code = store.invitations.issue(person.name, end, actor=actor)
            codes.append(Code(person.name, " ".join(textwrap.wrap(code, 4)), end, person.has_voice))
    return codes


def cancel(store: Store, name: str, actor: str | None) -> str:
    """Returns a sentence that says so."""
    if not store.invitations.cancel(name := _person(store, name).name, actor=actor):
        raise VfstreamError(f"{name} has no invitation")
    return f"The code of {name} no longer works."


def _person(store: Store, name: str) -> Person:
    """In any case and with or without accents, as long as only one person can be meant."""
    similar = [] if store.roster.find(name) else similar_names(name, store.roster.names())
    return store.roster.person(similar[0] if len(similar) == 1 else name)


class InvitedEnrolment:
    """Record the takes of `dialogue`, calling `prepare` in place of its own. Then pass a `trial`, and `finish`.

    Nothing is stored before `finish`, and the code lasts until then. Somebody who has a voice adds takes to it. Both
    the takes and the trial must then pass as that voice as it is stored, in the few tries that a code allows.
    A voice without digits cannot answer a prompt yet, so there the takes alone must.
    """

    def __init__(
        self, people: People, config: Config, door: str, invitation: Invitation, prompts: Sequence[str], consent: str
    ) -> None:
        self._people = people
        self._store = people.store
        self._config = config
        self._door = door
        self._invitation = invitation
        self._consent = consent
        self._actor = f"invitation at {door}"
        self._passed = False
        self._pin: str | None = None
        self.dialogue = EnrolmentDialogue(
            people, invitation.name, prompts, add=invitation.has_voice, consent=consent, actor=self._actor
        )

    def prepare(self) -> None:
        self._count_try()
        self.dialogue.prepare()

    def trial(self, prompt: str) -> Attempt | AttemptScorer:
        self._count_try()
        rate = self._config.rules(self._door).false_accept_rate
        if self._store.roster.person(self._invitation.name).has_digits:
            rate = min(rate, self._config.false_accept_rate)
            return self._people.attempt(self._invitation.name, prompt=prompt, false_accept_rate=rate, audit=False)
        return self.dialogue.trial(prompt, rate)

    def record_trial(self, verdict: Verdict) -> None:
        self._passed = verdict.accepted
        name = self._invitation.name
        self._store.audit.record_decision(verdict, speaker=name, actor=self._actor, door=self._door, event="trial")

    def finish(self) -> str | None:
        """Returns their new PIN, if they need one."""
        if not self._passed:
            raise RuntimeError("no trial was passed")
        for warning in self.dialogue.warnings:
            _log.warning("%s is enrolling with an invitation. %s", self._invitation.name, warning)
        self.dialogue.enrol(self._using_code())
        return self._pin

    @contextmanager
    def _using_code(self) -> Iterator[None]:
        """The transaction in which the takes are stored."""
        name, roster = self._invitation.name, self._store.roster
        with roster.changing():
            self._store.invitations.use(self._invitation)
            yield
            if not roster.person(name).consent:
                roster.record_consent(name, self._consent, actor=self._actor)
            admin = Admin(self._store, self._config, self._actor)
            self._pin = admin.set_pin(name) if self._needs_pin(admin) else None

    def _needs_pin(self, admin: Admin) -> bool:
        """Whether this door, or one of theirs, takes no other claim that they can make."""
        person = admin.person(self._invitation.name)

        def needs(door: str) -> bool:
            has_card = any(card.fixed_at in (None, door) for card in person.cards)
            return self._config.doors[door].claim_kinds - (set() if has_card else {"card"}) == {"pin"}

        doors = {self._door, *(right.door for right in person.doors)} & self._config.doors.keys()
        return not person.has_pin and any(map(needs, doors))

    def _count_try(self) -> None:
        if self._invitation.has_voice:
            self._store.invitations.count_try(self._invitation)
