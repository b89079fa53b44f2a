"""The site's people. Every change is one transaction with its audit entry.

A person may be waiting to enrol. They have no `Stamp` then, so nothing that works with voices sees them.
"""

import hashlib
import os
import secrets
import time
from collections.abc import Collection, Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, bindparam, case, delete, func, insert, select, text, update

from vfstream.access.lockout import PERSON_KINDS
from vfstream.engine.outcome import Take
from vfstream.errors import VfstreamError
from vfstream.store.audit import MAX_TEXT_LENGTH, Audit, Entry
from vfstream.store.database import Database
from vfstream.store.errors import NameTakenError, NoVoiceError, StoreError, UnknownPersonError
from vfstream.store.keys import KEY_BYTES
from vfstream.store.schema import (
    HAS_VOICE,
    REVISION,
    VERSION_TABLE,
    former_names,
    lockouts,
    people,
    site,
    takes,
    voiceprints,
)
from vfstream.store.vault import Stamp, StoredVoiceprint, Vault
from vfstream.text import canonical, is_name, printable


class Person(NamedTuple):
    name: str
    has_digits: bool
    """Whether they can answer a prompt."""
    enrolled_at: float | None
    """Seconds since 1970, in UTC. None while they are waiting to enrol."""
    consent: str
    """What they agreed to; empty if nothing was recorded."""
    adaptations: int
    """Takes that the voiceprint has learnt from since."""
    takes: int = 0
    """Of the enrolment, with those that were added to it."""

    @property
    def has_voice(self) -> bool:
        return self.enrolled_at is not None


_COLUMNS = Person._fields[:-2]
_HOLD = select(site.c.changes).with_for_update(read=True)
_STATE = text(f"SELECT changes, key_check, version_num FROM site, {VERSION_TABLE}")
_STAMPS = select(people.c.name, people.c.enrolment, people.c.version).where(HAS_VOICE)
_STAMP = _STAMPS.where(people.c.name == bindparam("name"))
_ENROLMENT = (
    select(people.c.enrolment).where(people.c.name == bindparam("name")).with_for_update(read=True, key_share=True)
)
_FORMER = select(former_names.c.person).where(former_names.c.digest == bindparam("digest"))
_PEOPLE = select(
    *(case((HAS_VOICE, people.c[field])) if field == "enrolled_at" else people.c[field] for field in _COLUMNS),
    select(func.count()).where(takes.c.person == people.c.name, takes.c.adaptation).scalar_subquery(),
    select(func.count()).where(takes.c.person == people.c.name, ~takes.c.adaptation).scalar_subquery(),
)


class Roster:
    def __init__(self, database: Database, vault: Vault, audit: Audit) -> None:
        self._database = database
        self._vault = vault
        self._audit = audit

    def revision(self) -> int:
        """Changes whenever any person or any right does."""
        return self._state()[0]

    def version(self) -> Hashable:
        """For caches: it also changes when another store takes this one's place."""
        return *self._state(), self._database.connections_opened

    def _state(self) -> tuple[int, bytes]:
        """Every match, accept and change reads it. A later format may hold limits that this release would ignore."""
        with self._database.read() as connection:
            changes, key_check, revision = connection.execute(_STATE).one()
        if revision != REVISION:
            raise StoreError(f"another release has changed the format of {self._database.name}; upgrade and restart")
        return changes, key_check

    def all(self) -> list[Person]:
        with self._database.read() as connection:
            return sorted(map(Person._make, connection.execute(_PEOPLE)))

    def person(self, name: str) -> Person:
        if (person := self.find(name)) is None:
            raise UnknownPersonError(name)
        return person

    def find(self, name: str) -> Person | None:
        if not is_name(name := canonical(name)):
            return None
        with self._database.read() as connection:
            row = connection.execute(_PEOPLE.where(people.c.name == name)).first()
        return None if row is None else Person._make(row)

    def names(self) -> list[str]:
        with self._database.read() as connection:
            return list(connection.scalars(select(people.c.name)))

    def stamp(self, name: str) -> Stamp | None:
        if not is_name(name := canonical(name)):
            return None
        with self._database.read() as connection:
            row = connection.execute(_STAMP, {"name": name}).first()
        return None if row is None else Stamp._make(row)

    def still_enrolled(self, stamp: Stamp) -> bool:
        """Whether the name still belongs to that enrolment. Inside a transaction, it stays so until the commit.

        Call it before touching the person's lockout, since a deletion takes its locks in that order.
        """
        with self._database.read() as connection:
            return bool(connection.scalar(_ENROLMENT, {"name": stamp.name}) == stamp.enrolment)

    def stamps(self, *, among: Collection[str] | None = None, limit: int | None = None) -> list[Stamp]:
        """The longest enrolled first."""
        query = _STAMPS if among is None else _STAMPS.where(people.c.name.in_(among))
        with self._database.read() as connection:
            rows = connection.execute(query.order_by(people.c.enrolled_at, people.c.name).limit(limit))
            return list(map(Stamp._make, rows))

    def add_waiting(self, names: Collection[str], *, actor: str | None) -> None:
        """New people, without a voice. None of them takes over what a config gives an earlier bearer of the name."""
        voiceless = {"enrolment": "", "version": "", "has_digits": False, "enrolled_at": 0, "consent": ""}
        with self.changing() as connection:
            if taken := set(names).intersection(self.names()):
                raise VfstreamError(f"there is a person named {min(taken)} already")
            used = self.used_names(names)
            rows = [
                voiceless
                | {"name": name, "id": secrets.token_hex(8), "listed": name not in used}
                | {"key": self._vault.seal_secret(name, os.urandom(KEY_BYTES))}
                for name in names
            ]
            if rows:
                connection.execute(insert(people), rows)
            self._audit.record(*(Entry("add_person", time.time(), name, actor=actor) for name in names))

    def add(
        self,
        name: str,
        enrolment: Sequence[Take],
        voiceprint: StoredVoiceprint,
        *,
        replace: bool,
        consent: str,
        actor: str | None,
        reuse_name: bool = False,
    ) -> Person:
        """Somebody who was waiting keeps their rights, and so does an enrolled person with `replace`. The config's
        lists and cards for a name that somebody else has had mean the new person only with `reuse_name`.
        """
        consent = printable(consent[:MAX_TEXT_LENGTH])
        person = Person(name, any(take.digits for take in enrolment), time.time(), consent, 0, len(enrolment))
        secret = os.urandom(KEY_BYTES)
        stamp = Stamp(name, secrets.token_hex(8), secrets.token_hex(8))
        rows = [self._vault.seal_take(name, secret, take, adaptation=False) for take in enrolment]
        with self.changing() as connection:
            fields = dict(zip(_COLUMNS, person, strict=False)) | stamp._asdict()
            fields["key"] = self._vault.seal_secret(name, secret)
            if replaced := self.stamp(name) is not None:
                if not replace:
                    raise NameTakenError(name)
                for table in (takes, voiceprints):
                    connection.execute(delete(table).where(table.c.person == name))
                connection.execute(update(people).where(people.c.name == name).values(fields))
            elif waiting := self.find(name):
                person = person._replace(consent=consent or waiting.consent)
                fields |= {"consent": person.consent, "listed": reuse_name or people.c.listed}
                connection.execute(update(people).where(people.c.name == name).values(fields))
            else:
                listed = reuse_name or not self.was_used(name)
                connection.execute(insert(people), fields | {"id": stamp.enrolment, "listed": listed})
            connection.execute(insert(takes), rows)
            self._vault.save_voiceprint(stamp, voiceprint)
            self._audit.change("replace" if replaced else "enrol", actor, speaker=name, detail=person.consent)
        if replaced:
            self._database.scrub()
        return person

    def add_takes(
        self, stamp: Stamp, added: Sequence[Take], voiceprint: StoredVoiceprint, *, actor: str | None
    ) -> bool:
        """Lengthen an enrolment. False if the person has changed since `stamp`."""
        with self.changing() as connection:
            if (secret := self._vault.secret(stamp)) is None:
                return False
            rows = [self._vault.seal_take(stamp.name, secret, take, adaptation=False) for take in added]
            connection.execute(insert(takes), rows)
            if any(take.digits for take in added):
                connection.execute(update(people).where(people.c.name == stamp.name).values(has_digits=True))
            self._vault.save_voiceprint(_new_version(connection, stamp), voiceprint)
            self._audit.change("add_takes", actor, speaker=stamp.name, detail=f"takes added: {len(added)}")
        return True

    def record_consent(self, name: str, consent: str, *, actor: str | None) -> None:
        consent = printable(consent[:MAX_TEXT_LENGTH])
        with self.changing() as connection:
            name = self.person(name).name
            connection.execute(update(people).where(people.c.name == name).values(consent=consent))
            self._audit.change("consent", actor, speaker=name, detail=consent)

    def delete(self, name: str, *, actor: str | None) -> None:
        """Their key, audio, voiceprints and rights leave the database and its files. The audit log keeps their name."""
        with self.changing():
            name = self.person(name).name
            self._audit.change("delete", actor, speaker=name)
            self.remove(name)
        self._database.scrub()

    def remove(self, name: str) -> None:
        """The rows of a deletion, for a caller that logs it and scrubs."""
        with self.changing() as connection:
            self._set_free(connection, name)
            connection.execute(delete(people).where(people.c.name == name))
            connection.execute(delete(lockouts).where(_lockouts_of(name)))

    def rename(self, name: str, new: str, *, reuse_name: bool = False, actor: str | None) -> None:
        """The log's entries follow. The config's lists and cards go by name, so they do not."""
        with self.changing() as connection:
            name = self.person(name).name
            if other := self.find(new):
                state = "enrolled already" if other.has_voice else "waiting to enrol"
                raise VfstreamError(f"{new} is {state}; choose another name")
            person = self._set_free(connection, name)
            listed = reuse_name or self.last_bearer(new) in (None, person)
            self._vault.rename(name, new)
            connection.execute(update(people).where(people.c.name == new).values(listed=listed))
            connection.execute(delete(lockouts).where(_lockouts_of(new)))
            connection.execute(update(lockouts).where(_lockouts_of(name)).values(name=new))
            self._audit.change("rename", actor, speaker=new, detail=f"was {name}")
        self._audit.relabel(person, new)

    def was_used(self, name: str) -> bool:
        """Whether the name is free because its bearer was deleted or renamed."""
        return self.last_bearer(name) is not None and self.find(name) is None

    def used_names(self, names: Collection[str]) -> set[str]:
        """Those that have had a bearer who was deleted or renamed."""
        with self._database.read() as connection:
            digests = set(connection.scalars(select(former_names.c.digest)))
        return {name for name in names if _digest(name) in digests}

    def last_bearer(self, name: str) -> str | None:
        """The id of the last former bearer whom a config could mean, or "" if it could mean none of them."""
        with self._database.read() as connection:
            person: str | None = connection.scalar(_FORMER, {"digest": _digest(name)})
        return person

    def _set_free(self, connection: Connection, name: str) -> str:
        """Remembers that the name has had a bearer, and returns their id."""
        person, listed = connection.execute(select(people.c.id, people.c.listed).where(people.c.name == name)).one()
        if listed:
            connection.execute(delete(former_names).where(former_names.c.digest == _digest(name)))
        remember = self._database.insert(former_names).on_conflict_do_nothing()
        connection.execute(remember, {"digest": _digest(name), "person": person if listed else ""})
        return str(person)

    def adapt(
        self, stamp: Stamp, take: Take, voiceprint: StoredVoiceprint, *, drop: int | None, actor: str | None
    ) -> bool:
        """Add an adaptation take, and drop the one at that index. False if the person has changed since `stamp`."""
        with self.changing() as connection:
            if (secret := self._vault.secret(stamp)) is None:
                return False
            connection.execute(insert(takes), self._vault.seal_take(stamp.name, secret, take, adaptation=True))
            if drop is not None:
                adapted = select(takes.c.id).where(takes.c.person == stamp.name, takes.c.adaptation)
                connection.execute(
                    delete(takes).where(takes.c.id.in_(adapted.order_by(takes.c.id).offset(drop).limit(1)))
                )
            self._vault.save_voiceprint(_new_version(connection, stamp), voiceprint)
            self._audit.change("adapt", actor, speaker=stamp.name, detail="confirmed" if take.confirmed else "")
        return True

    def last_adapted(self, name: str) -> float | None:
        with self._database.read() as connection:
            query = select(takes.c.time).where(takes.c.person == name, takes.c.adaptation)
            moment: float | None = connection.scalar(query.order_by(takes.c.id.desc()).limit(1))
        return moment

    def undo_adaptation(self, name: str, *, since: float = 0, actor: str | None) -> int:
        """Drop the adaptation takes from `since` on, and the voiceprints made from them. Returns how many."""
        with self.changing() as connection:
            stamp = self.require(name)
            theirs = (takes.c.person == stamp.name) & takes.c.adaptation
            first = connection.scalar(select(func.min(takes.c.id)).where(theirs, takes.c.time >= since))
            enrolled_at = connection.scalar(select(people.c.enrolled_at).where(people.c.name == stamp.name))
            # A take from a clock that was behind goes too: it follows one that goes, or predates the enrolment.
            undated = takes.c.time < enrolled_at
            unwanted = delete(takes).where(theirs, undated if first is None else undated | (takes.c.id >= first))
            if count := connection.execute(unwanted).rowcount:
                _new_version(connection, stamp)
                self._audit.change("undo_adaptation", actor, speaker=stamp.name, detail=f"takes dropped: {count}")
        self._database.scrub()
        return count

    @contextmanager
    def changing(self) -> Iterator[Connection]:
        """A transaction that tells every process's cache to look again. Its first statement queues other changes."""
        with self._database.write() as connection:
            connection.execute(update(site).values(changes=site.c.changes + 1))
            self._state()
            yield connection

    def hold(self) -> None:
        """Inside a transaction, and before its other statements: no person and no right changes until the commit."""
        with self._database.read() as connection:
            connection.execute(_HOLD).all()
        self._state()

    def require(self, name: str) -> Stamp:
        if (stamp := self.stamp(name)) is None:
            raise NoVoiceError(self.person(name).name)
        return stamp


def _digest(name: str) -> bytes:
    """The name itself is not kept, since it may be erased from the log."""
    return hashlib.sha256(canonical(name).encode(errors="replace")).digest()


def _lockouts_of(name: str) -> ColumnElement[bool]:
    return lockouts.c.kind.in_(PERSON_KINDS) & (lockouts.c.name == name)


def _new_version(connection: Connection, stamp: Stamp) -> Stamp:
    stamp = stamp._replace(version=secrets.token_hex(8))
    connection.execute(update(people).where(people.c.name == stamp.name).values(version=stamp.version))
    connection.execute(delete(voiceprints).where(voiceprints.c.person == stamp.name))
    return stamp
