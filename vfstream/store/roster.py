"""Who is enrolled. Every change is one transaction with its audit entry."""

import os
import secrets
import time
from collections.abc import Collection, Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, delete, func, insert, select, update

from vfstream.engine.outcome import Take
from vfstream.store.audit import MAX_TEXT_LENGTH, Audit
from vfstream.store.database import Database
from vfstream.store.errors import NameTakenError, UnknownPersonError
from vfstream.store.keys import KEY_BYTES
from vfstream.store.schema import lockouts, people, site, takes, voiceprints
from vfstream.store.vault import EncryptedData, Stamp, StoredVoiceprint
from vfstream.text import canonical, is_name, printable


class Person(NamedTuple):
    name: str
    has_digits: bool
    """Whether they can answer a prompt."""
    enrolled_at: float
    """Seconds since 1970, in UTC."""
    consent: str
    """What they agreed to; empty if nothing was recorded."""
    adaptations: int
    """Takes that the voiceprint has learnt from since."""


_REVISION = select(site.c.revision)
_VERSION = select(site.c.revision, site.c.key_check)
_STAMPS = select(people.c.name, people.c.enrolment, people.c.version)
_STAMP = _STAMPS.where(people.c.name == bindparam("name"))
_ENROLMENT = (
    select(people.c.enrolment).where(people.c.name == bindparam("name")).with_for_update(read=True, key_share=True)
)
_PEOPLE = select(
    *(people.c[field] for field in Person._fields[:-1]),
    select(func.count()).where(takes.c.person == people.c.name, takes.c.adaptation).scalar_subquery(),
)


class Roster:
    def __init__(self, database: Database, vault: EncryptedData, audit: Audit) -> None:
        self._database = database
        self._vault = vault
        self._audit = audit

    def revision(self) -> int:
        """Changes whenever any person does."""
        with self._database.read() as connection:
            revision: int = connection.execute(_REVISION).scalar_one()
        return revision

    def version(self) -> Hashable:
        """For caches: it also changes when another store takes this one's place."""
        with self._database.read() as connection:
            return *connection.execute(_VERSION).one(), self._database.connections_opened

    def all(self) -> list[Person]:
        with self._database.read() as connection:
            return sorted(map(Person._make, connection.execute(_PEOPLE)))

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

    def add(
        self,
        name: str,
        enrolment: Sequence[Take],
        voiceprint: StoredVoiceprint,
        *,
        replace: bool,
        consent: str,
        actor: str | None,
    ) -> Person:
        person = Person(name, any(t.digits for t in enrolment), time.time(), printable(consent[:MAX_TEXT_LENGTH]), 0)
        secret = os.urandom(KEY_BYTES)
        stamp = Stamp(name, secrets.token_hex(8), secrets.token_hex(8))
        rows = [self._vault.seal_take(name, secret, take, adaptation=False) for take in enrolment]
        with self.changing() as connection:
            replaced = self.stamp(name) is not None
            if replaced and not replace:
                raise NameTakenError(name)
            connection.execute(delete(people).where(people.c.name == name))
            fields = dict(zip(Person._fields[:-1], person, strict=False)) | stamp._asdict()
            connection.execute(insert(people), fields | {"key": self._vault.seal_secret(name, secret)})
            connection.execute(insert(takes), rows)
            self._vault.save_voiceprint(stamp, voiceprint)
            self._audit.change("replace" if replaced else "enrol", actor, speaker=name, detail=person.consent)
        if replaced:
            self._database.scrub()
        return person

    def delete(self, name: str, *, actor: str | None) -> None:
        """Their key, audio and voiceprints leave the database and its files. The audit log keeps their name."""
        with self.changing() as connection:
            name = self.require(name).name
            connection.execute(delete(people).where(people.c.name == name))
            connection.execute(delete(lockouts).where(lockouts.c.kind == "person", lockouts.c.name == name))
            self._audit.change("delete", actor, speaker=name)
        self._database.scrub()

    def adapt(self, stamp: Stamp, take: Take, voiceprint: StoredVoiceprint, *, keep: int, actor: str | None) -> bool:
        """Add an adaptation take and keep the newest `keep`. False if the person has changed since `stamp`."""
        with self.changing() as connection:
            if (secret := self._vault.secret(stamp)) is None:
                return False
            connection.execute(insert(takes), self._vault.seal_take(stamp.name, secret, take, adaptation=True))
            adapted = select(takes.c.id).where(takes.c.person == stamp.name, takes.c.adaptation)
            connection.execute(delete(takes).where(takes.c.id.in_(adapted.order_by(takes.c.id.desc()).offset(keep))))
            self._vault.save_voiceprint(_new_version(connection, stamp), voiceprint)
            self._audit.change("adapt", actor, speaker=stamp.name)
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
            connection.execute(update(site).values(revision=site.c.revision + 1))
            yield connection

    def require(self, name: str) -> Stamp:
        if (stamp := self.stamp(name)) is None:
            raise UnknownPersonError(name)
        return stamp


def _new_version(connection: Connection, stamp: Stamp) -> Stamp:
    stamp = stamp._replace(version=secrets.token_hex(8))
    connection.execute(update(people).where(people.c.name == stamp.name).values(version=stamp.version))
    connection.execute(delete(voiceprints).where(voiceprints.c.person == stamp.name))
    return stamp
