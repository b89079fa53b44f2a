"""One-time codes with which people enrol themselves. Only a keyed hash of each is stored.

A person has one code at most. It ends when it is used, cancelled or replaced, and when its person is suspended,
deleted, erased, restored or enrolled in another way. A backup holds none.
"""

import hmac
import secrets
import time
from typing import Any, NamedTuple

from sqlalchemy import Select, delete, insert, select, update

from vfstream.errors import VfstreamError
from vfstream.store.audit import Audit
from vfstream.store.clock import Clock
from vfstream.store.database import Database
from vfstream.store.rights import Rights
from vfstream.store.roster import Roster
from vfstream.store.schema import HAS_VOICE, invitations, people
from vfstream.store.vault import Vault

CODE_DIGITS = 16
MAX_TRIES = 6
"""How often one code lets a voice be compared with the enrolled one."""


class Invitation(NamedTuple):
    name: str
    has_voice: bool
    until: float
    digest: bytes


class InvitationEndedError(VfstreamError):
    def __init__(self) -> None:
        super().__init__("the invitation has ended")


class Invitations:
    def __init__(
        self, database: Database, roster: Roster, rights: Rights, vault: Vault, audit: Audit, clock: Clock
    ) -> None:
        self._database = database
        self._roster = roster
        self._rights = rights
        self._vault = vault
        self._audit = audit
        self._clock = clock

    def issue(self, name: str, until: float, *, actor: str | None) -> str:
        """Returns the code, which cannot be read again."""
        code = f"{secrets.randbelow(10**CODE_DIGITS):0{CODE_DIGITS}}"
        with self._roster.changing() as connection:
            self._clock.tick()
            if (member := self._rights.require(name)).suspended:
                raise VfstreamError(f"{member.name} is suspended, and can be invited once they are resumed")
            enrolment = select(people.c.enrolment).where(people.c.id == member.id).scalar_subquery()
            digest = _digest(self._rights.hash_key(), code)
            connection.execute(delete(invitations).where(invitations.c.person == member.id))
            connection.execute(
                insert(invitations).values(person=member.id, enrolment=enrolment, digest=digest, until=until, tries=0)
            )
            self._audit.change("invite", actor, speaker=member.name)
        return code

    def cancel(self, name: str, *, actor: str | None) -> bool:
        """Whether they had a code."""
        with self._roster.changing() as connection:
            member = self._rights.require(name)
            if had := bool(connection.execute(delete(invitations).where(invitations.c.person == member.id)).rowcount):
                self._audit.change("cancel_invitation", actor, speaker=member.name)
        return had

    def open(self, limit: int | None = None) -> list[Invitation]:
        """Those that can be used now."""
        with self._database.read() as connection:
            query = self._unended().where(invitations.c.tries < MAX_TRIES).order_by(people.c.name).limit(limit)
            return list(map(Invitation._make, connection.execute(query)))

    def find(self, code: str) -> Invitation | None:
        if (key := self._vault.pin_key()) is None:
            return None
        query = self._unended().where(invitations.c.digest == _digest(key, code), invitations.c.tries < MAX_TRIES)
        with self._database.read() as connection:
            row = connection.execute(query).first()
        return None if row is None else Invitation._make(row)

    def count_try(self, invitation: Invitation) -> None:
        """Before a voice is compared with the enrolled one, so that breaking off saves no try."""
        left = (invitations.c.digest == invitation.digest) & (invitations.c.tries < MAX_TRIES)
        with self._roster.changing() as connection:
            if not connection.execute(update(invitations).where(left).values(tries=invitations.c.tries + 1)).rowcount:
                raise InvitationEndedError

    def use(self, invitation: Invitation) -> None:
        """In the transaction that stores the takes. It must still be for the same name and the same voice."""
        theirs = invitations.c.digest == invitation.digest
        with self._roster.changing() as connection:
            if connection.execute(self._unended().where(theirs)).first() != invitation:
                raise InvitationEndedError
            connection.execute(delete(invitations).where(theirs))

    def _unended(self) -> "Select[Any, bool, Any, Any]":
        """What has ended stays ended, whatever the clock says now."""
        now = time.time()
        return (
            select(people.c.name, HAS_VOICE, invitations.c.until, invitations.c.digest)
            .join_from(invitations, people)
            .where(invitations.c.until > max(now, self._clock.seen().ended(now)))
            .where(invitations.c.enrolment == people.c.enrolment)
        )


def _digest(key: bytes, code: str) -> bytes:
    """No PIN can hold a line break, so this is no PIN's hash."""
    return hmac.digest(key, f"invitation\n{code}".encode(errors="replace"), "sha256")
