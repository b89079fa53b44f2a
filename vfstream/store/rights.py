"""Who may pass where and when, and their cards and PINs. Every change is one transaction with its audit entry."""

import hmac
import os
import time
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

from sqlalchemy import (
    ColumnElement,
    Connection,
    Executable,
    Select,
    bindparam,
    delete,
    func,
    null,
    select,
    true,
    update,
)

from vfstream.access.rules import Claim, Grant, Member, Rules, card_key
from vfstream.errors import VfstreamError
from vfstream.store.audit import Audit, Entry, detail_time
from vfstream.store.clock import Clock
from vfstream.store.database import Database
from vfstream.store.errors import UnknownPersonError
from vfstream.store.keys import KEY_BYTES
from vfstream.store.roster import Roster
from vfstream.store.schema import HAS_VOICE, cards, grants, group_grants, invitations, memberships, people
from vfstream.store.vault import Vault
from vfstream.text import canonical, is_name

_CARD_DIGITS = 25  # of a 10-byte UID, the longest
_MAX_NAMES = 1000
"""For more, it is quicker to read everyone."""
_DERIVED = {"has_pin": people.c.pin.is_not(None), "has_voice": HAS_VOICE}
_MEMBERS = select(*(_DERIVED[field] if field in _DERIVED else people.c[field] for field in Member._fields[:-1]))
_CARD_HOLDERS = select(people.c.name).join_from(cards, people).where(cards.c.key.in_(bindparam("keys", expanding=True)))
_PADDED_CARD_HOLDERS = _CARD_HOLDERS.where(~cards.c.exact)
_PIN_COUNT = select(func.count(people.c.pin))
_PIN_HOLDER = select(people.c.name).where(people.c.pin == bindparam("pin"))


class PinTakenError(VfstreamError):
    def __init__(self) -> None:
        super().__init__("this PIN cannot be used; choose another, or leave it out to get a random one")


class Additions(NamedTuple):
    """Each with its person's name."""

    cards: list[tuple[str, str]]
    memberships: list[tuple[str, str]]
    grants: list[tuple[str, Grant]]


class Rights:
    def __init__(self, database: Database, roster: Roster, vault: Vault, audit: Audit, clock: Clock) -> None:
        self._database = database
        self._roster = roster
        self._vault = vault
        self._audit = audit
        self._clock = clock

    def members(self, names: Collection[str] | None = None, *, door: str | None = None) -> list[Member]:
        """The people with these `names`, or everyone, with their grants for `door` or for every door.

        For a door, the grants and passes that have ended are left out, whatever the clock says now.
        """
        wanted = None if names is None else set(filter(is_name, map(canonical, names)))
        few = wanted is not None and len(wanted) <= _MAX_NAMES
        members_query, grants_query = _queries(by_name=few, by_door=door is not None)
        values = {"names": list(wanted or ()) if few else [], "door": door}
        theirs = defaultdict(list)
        with self._database.read() as connection:
            for row in connection.execute(grants_query, values):
                theirs[row.id].append(Grant._make(row[1:]))
            found = [
                Member._make((*row, tuple(sorted(theirs[row.id], key=lambda grant: (grant.door, grant.group or "")))))
                for row in connection.execute(members_query, values)
            ]
        if door is not None:
            ended = self._clock.seen().ended(time.time())
            found = [_without_ended(member, ended) for member in found]
        return found if wanted is None else [member for member in found if member.name in wanted]

    def member(self, name: str, *, door: str | None = None) -> Member | None:
        return next(iter(self.members([name], door=door)), None)

    def require(self, name: str) -> Member:
        if (member := self.member(name)) is None:
            raise UnknownPersonError(name)
        return member

    def admitted(self, rules: Rules, now: float) -> list[Member]:
        """Everyone who has a right to the door at that moment."""
        candidates = self.members(None if rules.from_store else rules.allow, door=rules.door)
        return [member for member in candidates if rules.admits(member, now)]

    def claimant(self, rules: Rules, claim: Claim) -> tuple[Claim, Member | None]:
        """The claim with its `holder`, and the person whom it names."""
        if claim.pin is not None:
            claim = replace(claim, holder=self._pin_holder(claim.pin) if "pin" in rules.claims else None)
        elif claim.card is not None:
            holders = self._holders_at(rules, set(map(card_key, (claim.card, *claim.card_spellings))))
            holders = holders or self._holders_at(rules, padded_keys(claim.card), padded=True)
            claim = replace(claim, holder=holders.pop() if len(holders) == 1 else None)
        return claim, None if claim.person is None else self.member(claim.person, door=rules.door)

    def cards(self, names: Collection[str] | None = None) -> dict[str, list[str]]:
        """The numbers of these people's or everyone's, by name."""
        return self._by_name(select(people.c.name, cards.c.number).join_from(cards, people), names)

    def card_holder(self, number: str) -> str | None:
        holders = self._key_holders({card_key(number)}) or self._key_holders(padded_keys(number), padded=True)
        return min(holders, default=None)

    def memberships(self, names: Collection[str] | None = None) -> dict[str, list[str]]:
        """The groups of these people or of everyone, by name."""
        return self._by_name(select(people.c.name, memberships.c.group).join_from(memberships, people), names)

    def group_grants(self) -> list[Grant]:
        query = select(*(group_grants.c[field] for field in Grant._fields)).order_by(*group_grants.primary_key)
        with self._database.read() as connection:
            return list(map(Grant._make, connection.execute(query)))

    def grant(self, name: str | None, grant: Grant, *, actor: str | None) -> None:
        """To a person, or with None to `grant.group`. It takes the place of their grant for that door."""
        terms = {"hours": grant.hours, "start": grant.start, "until": grant.until}
        with self._roster.changing() as connection:
            member = None if name is None else self.require(name)
            table, owner = (grants, {"person": member.id}) if member else (group_grants, {"group": grant.group})
            upsert = self._database.insert(table).on_conflict_do_update(index_elements=table.primary_key, set_=terms)
            connection.execute(upsert, owner | terms | {"door": grant.door})
            detail = "; ".join(filter(None, ["" if member else f"group {grant.group}", _terms(grant)]))
            self._audit.change("grant", actor, speaker=member and member.name, door=grant.door, detail=detail)

    def add_all(self, additions: Additions, *, actor: str | None) -> None:
        """As `add_card`, `join` and `grant` for each, in a few statements. The caller has checked the cards."""
        with self._roster.changing() as connection:
            self._clock.tick()
            ids, now = {row.name: row.id for row in connection.execute(select(people.c.name, people.c.id))}, time.time()
            upsert = self._database.insert(grants)
            terms = {term: upsert.excluded[term] for term in ("hours", "start", "until")}
            new_cards = [{"person": ids[name], "key": card_key(card), "number": card} for name, card in additions.cards]
            joined = [{"person": ids[name], "group": group} for name, group in additions.memberships]
            granted = [{"person": ids[name]} | grant._asdict() for name, grant in additions.grants]
            for statement, rows in (
                (cards.insert(), new_cards),
                (memberships.insert(), joined),
                (upsert.on_conflict_do_update(index_elements=grants.primary_key, set_=terms), granted),
            ):
                if rows:
                    connection.execute(statement, rows)
            self._audit.record(
                *(Entry("add_card", now, name, actor=actor, card=card) for name, card in additions.cards),
                *(Entry("join_group", now, name, actor=actor, detail=group) for name, group in additions.memberships),
                *(Entry("grant", now, name, it.door, actor=actor, detail=_terms(it)) for name, it in additions.grants),
            )

    def revoke(self, name: str, door: str | None, *, actor: str | None) -> bool:
        """Their own grant for one door, or all their grants and groups. Whether they had any."""
        with self._changing(name) as (connection, member):
            doors = [grant.door for grant in member.grants if grant.group is None and door in (None, grant.door)]
            connection.execute(delete(grants).where(grants.c.person == member.id, grants.c.door.in_(doors)))
            for each in doors:
                self._audit.change("revoke", actor, speaker=member.name, door=each)
            groups = self.memberships([member.name]).get(member.name, []) if door is None else []
            for group in groups:
                self.leave(group, member.name, actor=actor)
        return bool(doors or groups)

    def revoke_group(self, group: str, door: str | None, *, actor: str | None) -> bool:
        with self._roster.changing() as connection:
            doors = [grant.door for grant in self.group_grants() if grant.group == group and door in (None, grant.door)]
            connection.execute(
                delete(group_grants).where(group_grants.c.group == group, group_grants.c.door.in_(doors))
            )
            for each in doors:
                self._audit.change("revoke", actor, door=each, detail=f"group {group}")
        return bool(doors)

    def join(self, group: str, name: str, *, actor: str | None) -> None:
        add = self._database.insert(memberships).on_conflict_do_nothing().execution_options(preserve_rowcount=True)
        with self._changing(name) as (connection, member):
            if connection.execute(add, {"person": member.id, "group": group}).rowcount:
                self._audit.change("join_group", actor, speaker=member.name, detail=group)

    def leave(self, group: str, name: str, *, actor: str | None) -> None:
        with self._changing(name) as (connection, member):
            theirs = delete(memberships).where(memberships.c.person == member.id, memberships.c.group == group)
            if not connection.execute(theirs).rowcount:
                raise VfstreamError(f"{member.name} is not in the group {group}")
            self._audit.change("leave_group", actor, speaker=member.name, detail=group)

    def delete_group(self, group: str, *, actor: str | None) -> None:
        with self._roster.changing() as connection:
            self.revoke_group(group, None, actor=actor)
            connection.execute(delete(memberships).where(memberships.c.group == group))
            self._audit.change("delete_group", actor, detail=group)

    def add_card(self, name: str, number: str, *, actor: str | None) -> None:
        with self._changing(name) as (connection, member):
            if (holder := self.card_holder(number)) == member.name:
                return
            if holder:
                raise VfstreamError(f"the card {number} belongs to {holder}; remove it first")
            connection.execute(cards.insert(), {"key": card_key(number), "number": number, "person": member.id})
            self._audit.change("add_card", actor, speaker=member.name, card=number)

    def remove_card(self, number: str, *, actor: str | None) -> bool:
        """Whether the store had it."""
        with self._roster.changing() as connection:
            if holder := self.card_holder(number):
                theirs = cards.c.person == self.require(holder).id
                connection.execute(delete(cards).where(theirs, cards.c.key.in_(padded_keys(number))))
                self._audit.change("remove_card", actor, speaker=holder, card=number)
        return bool(holder)

    def set_pin(self, name: str, pin: str, *, actor: str | None) -> None:
        """A PIN says who is there, so no two people can have the same."""
        with self._changing(name) as (_, member):
            if self._pin_holder(pin) not in (None, member.name):
                raise PinTakenError
            self.change(name, "set_pin", {"pin": _hash(self.hash_key(), pin)}, actor=actor)

    def pin_count(self) -> int:
        with self._database.read() as connection:
            return int(connection.execute(_PIN_COUNT).scalar_one())

    def pin_hash(self, name: str) -> bytes | None:
        with self._database.read() as connection:
            found: bytes | None = connection.scalar(select(people.c.pin).where(people.c.name == name))
        return found

    def give_pass(self, name: str, start: float, until: float, *, actor: str | None) -> None:
        with self._changing(name) as (_, member):
            proof = _pass_proof(self.hash_key(), member._replace(pass_start=float(start), pass_until=float(until)))
            values = {"pass_start": start, "pass_until": until, "pass_proof": proof}
            self.change(name, "give_pass", values, actor=actor, detail=f"until {detail_time(until)}")

    def has_pass(self, member: Member, now: float) -> bool:
        """A pass opens a door with no voice, so it counts only if it was made with the store's key."""
        if not member.has_pass(now) or (key := self._vault.pin_key()) is None:
            return False
        with self._database.read() as connection:
            proof = connection.scalar(select(people.c.pass_proof).where(people.c.id == member.id))
        return hmac.compare_digest(proof or b"", _pass_proof(key, member))

    def change(self, name: str, event: str, values: dict[str, Any], *, actor: str | None, detail: str = "") -> None:
        """Sets columns of the person's row, and logs that as `event`."""
        with self._changing(name) as (connection, member):
            connection.execute(update(people).where(people.c.id == member.id).values(values))
            if values.get("suspended"):
                connection.execute(delete(invitations).where(invitations.c.person == member.id))
            self._audit.change(event, actor, speaker=member.name, detail=detail)

    @contextmanager
    def _changing(self, name: str) -> Iterator[tuple[Connection, Member]]:
        with self._roster.changing() as connection:
            self._clock.tick()
            yield connection, self.require(name)

    def hash_key(self) -> bytes:
        """For PINs, passes and invitations. Inside a change. It is made when it is first needed."""
        if (key := self._vault.pin_key()) is None:
            self._vault.set_pin_key(key := os.urandom(KEY_BYTES))
        return key

    def _pin_holder(self, pin: str) -> str | None:
        if (key := self._vault.pin_key()) is None:
            return None
        with self._database.read() as connection:
            holder: str | None = connection.scalar(_PIN_HOLDER, {"pin": _hash(key, pin)})
        return holder

    def _key_holders(self, keys: set[str], *, padded: bool = False) -> set[str]:
        with self._database.read() as connection:
            return set(connection.scalars(_PADDED_CARD_HOLDERS if padded else _CARD_HOLDERS, {"keys": list(keys)}))

    def _holders_at(self, rules: Rules, keys: set[str], *, padded: bool = False) -> set[str]:
        """The config's cards come first. A scan that has several holders is nobody's."""
        fixed = {key: rules.cards[key] for key in keys if key in rules.cards}
        listed = {member.name: member.listed for member in self.members(fixed.values())} if fixed else {}
        valid = {key: name for key, name in fixed.items() if listed.get(name)}
        holders = {*valid.values(), *self._key_holders(keys - valid.keys(), padded=padded)}
        return holders or set(fixed.values()) - listed.keys()  # the log should say whose it was

    def _by_name(self, query: Select[Any], names: Collection[str] | None) -> dict[str, list[str]]:
        if names is not None and len(names) <= _MAX_NAMES:
            query = query.where(people.c.name.in_(names))
        found = defaultdict(list)
        with self._database.read() as connection:
            for holder, value in sorted(map(tuple, connection.execute(query))):
                found[holder].append(value)
        return dict(found)


def padded_keys(number: str) -> set[str]:
    """The card's key with any count of leading zeros, if it is decimal. A JSON number has none, unlike a label."""
    key = card_key(number)
    return {key, *(key.lstrip("0").zfill(width) for width in range(1, _CARD_DIGITS + 1) if key.isdecimal())}


def unpadded_key(number: str) -> str:
    """The one of `padded_keys` that they all share."""
    key = card_key(number)
    return (key.lstrip("0") or "0") if key.isdecimal() else key


@cache
def _queries(*, by_name: bool, by_door: bool) -> tuple[Executable, Executable]:
    """For members, and for their own grants together with their groups'. They are built once: a claim runs them."""
    chosen: ColumnElement[bool] = people.c.name.in_(bindparam("names", expanding=True)) if by_name else true()
    own = select(people.c.id, *(grants.c[field] for field in Grant._fields[:-1]), null()).join_from(people, grants)
    shared = (
        select(people.c.id, *(group_grants.c[field] for field in Grant._fields))
        .join_from(people, memberships)
        .join(group_grants, group_grants.c.group == memberships.c.group)
    )
    if by_door:
        own, shared = (
            own.where(grants.c.door == bindparam("door")),
            shared.where(group_grants.c.door == bindparam("door")),
        )
    return _MEMBERS.where(chosen), own.where(chosen).union_all(shared.where(chosen))


def _without_ended(member: Member, ended: float) -> Member:
    if member.pass_until is not None and member.pass_until <= ended:
        member = member._replace(pass_start=None, pass_until=None)
    return member._replace(grants=tuple(grant for grant in member.grants if grant.until is None or grant.until > ended))


def _hash(key: bytes, text: str) -> bytes:
    return hmac.digest(key, text.encode(errors="replace"), "sha256")


def _pass_proof(key: bytes, member: Member) -> bytes:
    """No PIN can hold a line break, so this is no PIN's hash."""
    return _hash(key, f"pass\n{member.id}\n{member.pass_start!r}\n{member.pass_until!r}")


def _terms(grant: Grant) -> str:
    dates = {"from": grant.start, "until": grant.until}
    said = [grant.hours, *(f"{word} {detail_time(date)}" for word, date in dates.items() if date is not None)]
    return "; ".join(filter(None, said))
