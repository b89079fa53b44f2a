"""Doors, hours, groups, cards, PINs and lockouts, as the commands and the console manage them."""

import time
from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from vfstream.access.hours import clean_hours
from vfstream.access.lockout import DAY, DOOR_KINDS, PERSON_KINDS, Kind, Subject
from vfstream.access.rules import Grant, Rules, card_key
from vfstream.config import Config
from vfstream.engine.outcome import Reason
from vfstream.errors import VfstreamError
from vfstream.mqtt.messages import MAX_FIELD_LENGTH
from vfstream.people.names import short_list, similar_names
from vfstream.people.pins import clean_pin, random_pin
from vfstream.people.times import local_time, parse_time
from vfstream.store import LogFilter, Store, UnknownPersonError
from vfstream.store.rights import PinTakenError, padded_keys, unpadded_key
from vfstream.text import canonical, clean_name, is_name, printable

MAX_PASS_SECONDS = 7 * DAY

_UNKNOWN_CARDS = 1000
"""How many of the newest refusals are searched."""

Notes = list[str]
"""What a change leaves that its maker may not expect."""


class DoorRight(NamedTuple):
    door: str
    hours: str
    start: float | None
    until: float | None
    group: str | None
    fixed: bool
    """Whether it is the config's."""
    now: bool
    """Whether it opens the door at this moment."""
    ended: bool = False
    """By the store's clock too, as a door judges it."""


class Card(NamedTuple):
    number: str
    fixed_at: str | None = None
    """The door under which the config lists it."""


class PersonRights(NamedTuple):
    name: str
    id: str
    has_voice: bool
    """False while they are waiting to enrol."""
    suspended: bool
    listed: bool
    """False until `confirm_name`, for someone who has a name that was somebody else's."""
    has_pin: bool
    pass_until: float | None
    groups: list[str]
    doors: list[DoorRight]
    cards: list[Card]


class Group(NamedTuple):
    name: str
    members: list[str]
    doors: list[DoorRight]


class UnknownCard(NamedTuple):
    number: str
    door: str
    time: float
    removed: bool
    """Whether it was taken from somebody earlier, as a lost card is."""


class LockoutState(NamedTuple):
    kind: Kind
    name: str
    failures: int
    until: float | None


class Admin:
    """Every call blocks. Without a config it cannot check a door's name, or show the config's own lists and cards."""

    def __init__(self, store: Store, config: Config | None = None, actor: str | None = None) -> None:
        self.zone = config.timezone if config else None
        self._store = store
        self._rights = store.rights
        self._config = config
        self._actor = actor

    def add_person(self, name: str) -> Notes:
        """Somebody who is waiting to enrol."""
        self._store.roster.add_waiting([name := clean_name(name)], actor=self._actor)
        return [f"{other} is a separate person." for other in similar_names(name, self._store.roster.names())]

    def grant(
        self,
        name: str,
        door: str,
        *,
        hours: str | None = None,
        start: str | None = None,
        until: str | None = None,
        group: bool = False,
    ) -> Notes:
        """An earlier grant for the door keeps each limit that is not given. "any", "now" and "never" lift them."""
        self.check_door(door)
        unknown = self._config is None and not any(self._store.audit.entries(door=door, last=1))
        unlimited = Grant(door, group=clean_name(name) if group else None)
        with self._store.roster.changing():
            held = self._rights.group_grants() if group else self._rights.require(name).grants
            old = next((each for each in held if (each.door, each.group) == (door, unlimited.group)), unlimited)
            week = old.hours if hours is None else "" if hours.strip().lower() == "any" else clean_hours(hours)
            first, last = self._date(start, "now", old.start), self._date(until, "never", old.until)
            if first is not None and last is not None and last <= first:
                span = f"from {local_time(first, self.zone)} until {local_time(last, self.zone)}"
                raise VfstreamError(f"a right {span} would end before it starts; its end is not included")
            grant = old._replace(hours=week, start=first, until=last)
            self._rights.grant(None if group else name, grant, actor=self._actor)
        notes = []
        if week and old.hours not in week:
            notes.append(f"It takes the place of the hours {old.hours}; to keep them too, list both.")
        if unknown:
            notes.append(f"The log knows no door {door!r} yet; --config would check that name.")
        if self._config and not self._config.doors[door].from_store:
            notes.append(f"The config gives {door} an `allow` list, so this counts only when that key is removed.")
        if last is not None and last <= self._ended():
            notes.append(f"This right ended at {local_time(last, self.zone)}.")
        if group:
            return notes + self._group_notes(name)
        person = self.person(name)
        if person.suspended:
            notes.append(f"{person.name} is suspended.")
        if lacking := self.lacking(person, door):
            notes.append(f"{person.name} also needs {lacking} there.")
        others = [right for right in person.doors if right.door == door and right.group]
        return notes + [f"{person.name} also has {door} through the group {right.group}." for right in others]

    def lacking(self, person: PersonRights, door: str) -> str:
        """Such as "a card or a PIN", if the door takes no claim that they can make."""
        claims = self._rules[door].claims if door in self._rules else frozenset()
        lacks = {"card": all(card.fixed_at not in (None, door) for card in person.cards), "pin": not person.has_pin}
        if not all(map(lacks.get, claims)):
            return ""
        return " or ".join(f"a {kind}" for kind in sorted(claims)).replace("pin", "PIN")

    def revoke(self, name: str, door: str | None = None, *, group: bool = False) -> Notes:
        """Without a door, a person also leaves their groups."""
        if group:
            name = self.group(name).name
            revoked = self._rights.revoke_group(name, door, actor=self._actor)
            notes = self._notes_if_gone(name)
        else:
            revoked, person = self._rights.revoke(name, door, actor=self._actor), self.person(name)
            notes = [
                f"{person.name} still has {right.door} through "
                + (f"the group {right.group}." if right.group else "the config; edit that, or suspend them.")
                for right in person.doors
                if door in (None, right.door)
            ]
            if self._config is None and not (door and revoked):
                notes.append("A door with `allow` in the config may still admit them; `suspend` covers every door.")
        if not revoked:
            if door is not None:
                self.check_door(door)
            held = short_list(
                {right.door for right in (self.group if group else self.person)(name).doors if not right.fixed}
            )
            notes.append(f"{name} had no grant{f' for {door}' if door else ''} in the store.")
            notes += [f"Their grants are for {held}."] if held else []
        return notes

    def suspend(self, name: str) -> Notes:
        self._rights.change(name, "suspend", {"suspended": True}, actor=self._actor)
        return []

    def resume(self, name: str) -> Notes:
        self._rights.change(name, "resume", {"suspended": False}, actor=self._actor)
        return []

    def rename(self, name: str, new: str, *, reuse_name: bool = False) -> Notes:
        before, new = self._rights.require(name), clean_name(new)
        self._store.roster.rename(name, new, reuse_name=reuse_name, actor=self._actor)
        after, others = self._rights.require(new), self._store.roster.names()
        notes = [f"{other} is enrolled too, and is a separate person." for other in similar_names(new, others)]
        if not after.listed:
            notes.append(f"{new} was somebody else's name, so the config's lists and cards for it do not count yet.")
        if before.listed and (doors := self._naming(before.name)):
            notes.append(f"The config still says {before.name} at {doors}; write {new} there.")
        if after.listed and (doors := self._naming(new)):
            notes.append(f"The config already names {new} at {doors}, which now means this person.")
        return notes

    def confirm_name(self, name: str) -> Notes:
        """The config's lists and cards for this name, which was somebody else's, now mean its present bearer."""
        self._rights.change(name, "confirm_name", {"listed": True}, actor=self._actor)
        return []

    def record_consent(self, name: str, statement: str) -> Notes:
        if not statement.strip():
            raise VfstreamError("say what the person agreed to")
        self._store.roster.record_consent(name, statement.strip(), actor=self._actor)
        return []

    def join(self, group: str, *names: str) -> Notes:
        for member in list(map(self._rights.require, names)):
            self._rights.join(clean_name(group), member.name, actor=self._actor)
        return self._group_notes(group)

    def leave(self, group: str, name: str) -> Notes:
        self._rights.leave(group := clean_name(group), name, actor=self._actor)
        return self._notes_if_gone(group)

    def delete_group(self, group: str) -> Notes:
        self._rights.delete_group(self.group(group).name, actor=self._actor)
        return []

    def add_card(self, name: str, number: str) -> Notes:
        member, number = self._rights.require(name), clean_card(number)
        for door, holder in self._fixed_holders(number):
            if holder != member.name:
                raise VfstreamError(f"the config gives the card {number} to {holder} at {door}; remove it there first")
        self._rights.add_card(name, number, actor=self._actor)
        return self.card_notes()

    def card_notes(self) -> Notes:
        if self._config and not any("card" in rules.claims for rules in self._rules.values()):
            return ["No door takes cards yet; add `card` to a door's `claims` in the config."]
        return []

    def remove_card(self, number: str) -> Notes:
        removed = self._rights.remove_card(number := clean_card(number), actor=self._actor)
        fixed = [
            f"the config gives the card {number} to {holder} at {door}" for door, holder in self._fixed_holders(number)
        ]
        if not removed:
            raise VfstreamError(
                f"{fixed[0]}; remove it there" if fixed else f"nobody has the card {number} in the store"
            )
        return [f"It still works, since {place}." for place in fixed]

    def unknown_cards(self, *, since: float | None = None, door: str | None = None) -> list[UnknownCard]:
        """Those presented lately that have been nobody's since, newest first."""
        wanted = LogFilter(
            doors=[door] if door else [], reasons=[Reason.UNKNOWN_SPEAKER, Reason.NOT_ALLOWED], since=since
        )
        audit = self._store.audit
        given, removed = (
            {unpadded_key(entry.card or ""): entry.time for entry in entries}
            for entries in (audit.entries(event="add_card", since=since), audit.entries(event="remove_card"))
        )
        found: dict[str, UnknownCard] = {}
        for entry in audit.page(wanted, None, _UNKNOWN_CARDS)[0]:
            key = unpadded_key(number := entry.card or "")
            if key and entry.door and entry.person is None and entry.time > given.get(key, 0):
                found.setdefault(key, UnknownCard(number, entry.door, entry.time, key in removed))
        return [card for card in found.values() if not self._rights.card_holder(card.number)]

    def set_pin(self, name: str, pin: str | None = None) -> str:
        """Returns the PIN, which cannot be read again. Without one it makes a random one."""
        if pin is not None:
            self._rights.set_pin(name, pin := clean_pin(pin), actor=self._actor)
            return pin
        while True:
            with suppress(PinTakenError):
                return self.set_pin(name, random_pin(len(self._store.roster.names())))

    def pin_notes(self, name: str) -> Notes:
        """Where the person's PIN is of no use, or is not needed."""
        doors = [self._rules[right.door] for right in self.person(name).doors if right.door in self._rules]
        if doors and not any("pin" in rules.claims for rules in doors):
            return ["None of their doors takes a PIN; add `pin` to a door's `claims` in the config."]
        open_to_names = short_list({rules.door for rules in doors if rules.claims & {"name", "anyone"}})
        return [f"The voice alone still opens {open_to_names}; `claims: [pin]` ends that."] if open_to_names else []

    def remove_pin(self, name: str) -> Notes:
        self._rights.change(name, "remove_pin", {"pin": None}, actor=self._actor)
        return []

    def give_pass(self, name: str, until: str) -> Notes:
        """Until then, their card opens their doors without a voice check."""
        end, now = parse_time(until, self.zone, ahead=True), time.time()
        if not self._ended() < end <= now + MAX_PASS_SECONDS:
            raise VfstreamError("a pass must end in the future, and within 7 days")
        self._rights.give_pass(name, now, end, actor=self._actor)
        person = self.person(name)
        doors = [self._rules[right.door] for right in person.doors if right.door in self._rules and not right.ended]
        notes = [] if person.cards else [f"{name} has no card{'' if self._config else ' in the store'}."]
        if self._config and not any("card" in rules.claims for rules in doors):
            notes.append("None of their doors takes cards, so the pass opens nothing.")
        return notes

    def end_pass(self, name: str) -> Notes:
        self._rights.change(
            name, "end_pass", {"pass_start": None, "pass_until": None, "pass_proof": None}, actor=self._actor
        )
        return []

    def person(self, name: str) -> PersonRights:
        if not (found := self.people([name])):
            raise UnknownPersonError(name)
        return found[0]

    def people(self, names: Collection[str] | None = None) -> list[PersonRights]:
        members, now, ended = sorted(self._rights.members(names)), time.time(), self._ended()
        only = None if names is None else [member.name for member in members]
        cards, groups, fixed_cards = self._rights.cards(only), self._rights.memberships(only), defaultdict(list)
        for door, settings in self._config.doors.items() if self._config else ():
            for number, holder in (settings.cards or {}).items():
                fixed_cards[holder].append(Card(number, door))
        fixed = [rules for rules in self._rules.values() if not rules.from_store]
        return [
            PersonRights(
                member.name,
                member.id,
                member.has_voice,
                member.suspended,
                member.listed,
                bool(member.has_pin),
                member.pass_until if member.has_pass(now) and member.has_pass(ended) else None,
                groups.get(member.name, []),
                [
                    DoorRight(*Grant(rules.door), True, rules.admits(member, now))
                    for rules in fixed
                    if rules.lists(member)
                ]
                + [
                    self._right(grant, now, ended, usable=member.has_voice and not member.suspended)
                    for grant in member.grants
                ],
                [*map(Card, cards.get(member.name, [])), *(fixed_cards.get(member.name, []) if member.listed else [])],
            )
            for member in members
        ]

    def groups(self) -> list[Group]:
        found, now, ended = dict[str, Group](), time.time(), self._ended()
        for member, names in self._rights.memberships().items():
            for name in names:
                found.setdefault(name, Group(name, [], [])).members.append(member)
        for grant in self._rights.group_grants():
            found.setdefault(name := grant.group or "", Group(name, [], [])).doors.append(
                self._right(grant, now, ended)
            )
        return sorted(found.values())

    def group(self, name: str) -> Group:
        for group in self.groups():
            if group.name == canonical(name):
                return group
        raise VfstreamError(f"there is no group {name!r}")

    def check_door(self, door: str) -> None:
        if self._config and door not in self._config.doors:
            raise VfstreamError(f"the config has no door {door!r}, only {short_list(self._config.doors)}")
        if not is_name(door) or set(door) & set("/+#"):
            raise VfstreamError(f"{door[:40]!r} cannot be a door's name")

    def lockouts(self) -> list[LockoutState]:
        now = self._store.lockouts.now()
        current = ((subject, lockout.at(now)) for subject, lockout in sorted(self._store.lockouts.all().items()))
        return [
            LockoutState(*subject, round(lockout.failures), lockout.until if lockout.until > now else None)
            for subject, lockout in current
            if lockout.failures
        ]

    def clear_lockout(
        self, *, person: str | None = None, door: str | None = None, everything: bool = False
    ) -> list[Subject]:
        """A person's also ends the lockouts of their doors, which would go on refusing them."""
        stored, now = self._store.lockouts.all(), self._store.lockouts.now()
        named = {Subject(kind, door) for kind in DOOR_KINDS if door}
        if person:
            own = {Subject(kind, canonical(person)) for kind in PERSON_KINDS} & stored.keys()
            doors = {strike.door for subject in own for strike in stored[subject].strikes}
            doors |= {right.door for found in self.people([person]) for right in found.doors}
            has_pin = any(member.has_pin for member in self._rights.members([person]))
            shared = {Subject(kind, name) for kind in DOOR_KINDS for name in doors if has_pin or kind != "pin"}
            named |= own | {subject for subject in shared & stored.keys() if stored[subject].until > now}
        cleared = sorted(subject for subject in stored if everything or subject in named)
        return [subject for subject in cleared if self._store.lockouts.clear(*subject, actor=self._actor)]

    @cached_property
    def _rules(self) -> dict[str, Rules]:
        config = self._config
        return {name: config.rules(name) for name in config.doors} if config else {}

    def _date(self, text: str | None, no_limit: str, kept: float | None) -> float | None:
        if text is None:
            return kept
        return None if text.strip().lower() == no_limit else parse_time(text, self.zone, ahead=True)

    def _ended(self) -> float:
        """Doors refuse the rights that end by this time, which is later than now on a clock that is behind."""
        return max(now := time.time(), self._store.clock.seen().ended(now))

    def _right(self, grant: Grant, now: float, ended: float, *, usable: bool = True) -> DoorRight:
        counts = grant.door not in self._rules or self._rules[grant.door].from_store
        has_ended = grant.until is not None and grant.until <= ended
        return DoorRight(*grant, False, usable and counts and not has_ended and grant.holds(now, self.zone), has_ended)

    def _group_notes(self, name: str) -> Notes:
        """A misspelt name makes a new group, which lacks members or doors."""
        group = self.group(name)
        if group.members and group.doors:
            return []
        similar = similar_names(group.name, (other.name for other in self.groups()))
        lack = f"The group {group.name} has no {'doors' if group.members else 'members'} yet."
        return [lack, *(f"{other} is a separate group." for other in similar)]

    def _notes_if_gone(self, name: str) -> Notes:
        gone = all(group.name != name for group in self.groups())
        return [f"The group {name} has no doors and no members left, so it is deleted."] if gone else []

    def _naming(self, name: str) -> str:
        """The doors at which the config has this name."""
        return short_list(
            [door for door, rules in self._rules.items() if name in (*(rules.allow or ()), *rules.cards.values())]
        )

    def _fixed_holders(self, number: str) -> list[tuple[str, str]]:
        """The doors at which the config gives this card to an enrolled person, and to whom."""
        keys = padded_keys(number)
        found = [(door, rules.cards[key]) for door, rules in self._rules.items() for key in keys & rules.cards.keys()]
        listed = {member.name for member in self._rights.members([name for _, name in found]) if member.listed}
        return [(door, name) for door, name in found if name in listed]


def clean_card(number: str) -> str:
    number = " ".join(number.split())
    if not card_key(number) or len(number) > MAX_FIELD_LENGTH or printable(number) != number:
        raise VfstreamError(f"a card's number is 1 to {MAX_FIELD_LENGTH} printable characters")
    return number
