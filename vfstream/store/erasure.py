"""Takes one person out of the audit log. The entries stay, as nobody's.

A person's entries are those with their id. Their names and cards are also in entries that have no id, such as a claim
of a former name or a scan of a card before it was assigned, and are taken out of those too.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import Literal

from sqlalchemy import ColumnElement, Connection, case, delete, false, or_, select, update

from vfstream.errors import VfstreamError
from vfstream.store.audit import DECISIONS
from vfstream.store.rights import unpadded_key
from vfstream.store.schema import audit, invitations, people
from vfstream.store.store import Store
from vfstream.text import canonical, printable

Whom = Literal["deleted", "enrolled", "delete"]
"""A bearer of the name who is deleted already, the present one, or the present one together with their deletion."""

_LABEL = re.compile(r"(.+) \(deleted ([0-9a-f]{4,})\)")
_RENAMED = "was "
_NOBODYS = audit.c.person.is_(None)


def deleted_label(name: str, person: str) -> str:
    """Tells apart those who held one name in turn. `erase` takes it in place of the name."""
    return f"{name} (deleted {person[:4]})"


def erase(
    store: Store, name: str, whom: Whom, *, actor: str | None, listed_cards: Collection[tuple[str, str]] = ()
) -> int:
    """In one transaction. Returns the number of entries. `listed_cards` are a config's numbers and names."""
    with store.database.read() as connection:  # this takes longest, so no door waits for it
        holders = _card_holders(connection)
        if whom == "deleted":
            name, person = _deleted(connection, printable(canonical(name)))
            cards = []
        else:
            member = store.rights.require(name)
            name, person, cards = member.name, member.id, store.rights.cards([member.name]).get(member.name, [])
    with store.roster.changing() as connection:
        if whom != "deleted" and store.rights.require(name).id != person:
            raise VfstreamError(f"somebody else has been enrolled as {name} meanwhile, so nothing was erased")
        if whom == "delete":
            store.audit.change("delete", actor, speaker=name)
            store.roster.remove(name)
        if person is None:  # the name can still be a former one of somebody who stays
            renamed = (audit.c.event == "rename") & (audit.c.detail == _RENAMED + name)
            count = _set(connection, renamed, detail="erased") + _blank(connection, [name], false())
        else:
            connection.execute(delete(invitations).where(invitations.c.person == person))
            theirs = audit.c.person == person
            renamings = connection.scalars(select(audit.c.detail).where(theirs, audit.c.event == "rename"))
            names = [name, *(detail.removeprefix(_RENAMED) for detail in renamings if detail.startswith(_RENAMED))]
            cards += [number for number, holder in listed_cards if holder in names]
            keys = _cards_of(connection, person, holders) | set(map(unpadded_key, cards))
            count = _blank(connection, names, theirs)
            count += sum(_blank_card(connection, card, holders) for card in holders if unpadded_key(card) in keys)
        if not count:
            raise VfstreamError(
                f"{name} is still enrolled; delete them first, or choose to erase an enrolled person"
                if whom == "deleted" and store.roster.find(name)
                else f"the log has no entry for {name!r}"
            )
        store.leases.prune()  # that of a scan is named by a hash of the card
        store.audit.change("erase", actor, detail=f"entries: {count}")
    store.database.scrub(everything=True)
    return count


def _deleted(connection: Connection, label: str) -> tuple[str, str | None]:
    """The name, and the id of its one deleted bearer if it has had any."""
    name, start = match.groups() if (match := _LABEL.fullmatch(label)) else (label, "")
    gone = audit.c.person.not_in(select(people.c.id)) & audit.c.person.startswith(start)
    found = sorted(connection.scalars(select(audit.c.person).where(audit.c.speaker == name, gone).distinct()))
    if len(found) > 1:
        labels = [f"{name} (deleted {person})" if start else deleted_label(name, person) for person in found]
        raise VfstreamError(f"several people have had that name; give one of these in its place: {', '.join(labels)}")
    return (name, found[0]) if found else (label, None)


def _card_holders(connection: Connection) -> dict[str, set[str]]:
    """Each card in the log, as it is spelt there, and the ids of those who have had it. Anybody can present one."""
    by_key, holders = defaultdict[str, set[str]](set), {}
    uses = select(audit.c.card, case((audit.c.event != "reject", audit.c.person))).where(audit.c.card.is_not(None))
    for number, person in connection.execute(uses.distinct()):
        holders[number] = by_key[unpadded_key(number)]
        if person:
            holders[number].add(person)
    return holders


def _cards_of(connection: Connection, person: str, holders: Mapping[str, set[str]]) -> set[str]:
    """The keys of the cards in their entries, except those that only others have had."""
    numbers = connection.scalars(select(audit.c.card).where(audit.c.person == person, audit.c.card != "").distinct())
    return {unpadded_key(number) for number in numbers if person in (holders.get(number) or [person])}


def _blank(connection: Connection, names: Collection[str], theirs: ColumnElement[bool]) -> int:
    detail = case((audit.c.event.in_(DECISIONS), ""), else_="erased")
    named = or_(theirs, _NOBODYS & audit.c.speaker.in_(names))
    count = _set(connection, named, speaker=None, person=None, card=None, detail=detail)
    # A claim that names nobody can fail with an error such as "the voiceprint of NAME cannot be built".
    in_error = or_(*(audit.c.detail.contains(f" of {name} ", autoescape=True) for name in names))
    return count + _set(connection, _NOBODYS & audit.c.reason.is_not(None) & in_error, detail="")


def _blank_card(connection: Connection, number: str, holders: Mapping[str, set[str]]) -> int:
    """Whoever else has had the card keeps it in their own entries."""
    return _set(connection, (audit.c.card == number) & (_NOBODYS | audit.c.person.not_in(holders[number])), card=None)


def _set(connection: Connection, condition: ColumnElement[bool], **values: object) -> int:
    return connection.execute(update(audit).where(condition).values(values)).rowcount
