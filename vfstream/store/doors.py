"""What doors must remember across restarts and agree on across nodes: lockouts, claims, leases and rejected visits."""

import hashlib
import json
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from sqlalchemy import ColumnElement, bindparam, delete, func, select, update

from vfstream.access.lockout import DOOR_KINDS, Lockout, Strike, Subject
from vfstream.access.rules import FALLBACK_SECONDS, RejectedVisit
from vfstream.store.audit import Audit
from vfstream.store.database import Database
from vfstream.store.errors import DamagedError
from vfstream.store.keys import StoreKey
from vfstream.store.schema import audit, claims, leases, lockouts, rejected_visits
from vfstream.text import MAX_NAME_LENGTH, printable

MAX_CLAIM_IDS = 1_000_000
MAX_LEASE_SECONDS = 3600
"""A lease that runs for longer was taken while the clock was ahead."""


_IS_SUBJECT: ColumnElement[bool] = (lockouts.c.kind == bindparam("of_kind")) & (lockouts.c.name == bindparam("of_name"))
_STATE = [lockouts.c[field] for field in Lockout._fields]
_GET = select(*_STATE).where(_IS_SUBJECT)
_ALL = select(lockouts.c.kind, lockouts.c.name, *_STATE)
_LOCKED = _ALL.where(lockouts.c.until > bindparam("moment"))
_OF_KIND = _ALL.where(lockouts.c.kind == bindparam("of_kind"))
_SET = update(lockouts).where(_IS_SUBJECT)
_REMOVE = delete(lockouts).where(_IS_SUBJECT)
_LATEST = select(*(select(func.max(table.c.time)).scalar_subquery() for table in (audit, claims)))
_RELEASE = delete(leases).where(leases.c.door == bindparam("of_door"), leases.c.holder == bindparam("of_lessee"))
_CLOSE = (
    update(claims)
    .where(claims.c.digest == bindparam("of_digest"), claims.c.node.is_not(None))
    .values(node=None, pending=None)
)


class Lockouts:
    """By kind and name, as in `access.lockout.Subject`."""

    def __init__(self, database: Database, audit: Audit) -> None:
        self._database = database
        self._audit = audit
        self._now = select(database.now)
        # An upsert that changes nothing: it locks the row, whether or not that was there.
        self._lock = (
            database.insert(lockouts)
            .values(kind=bindparam("of_kind"), name=bindparam("of_name"), **_row(Lockout()))
            .on_conflict_do_update(index_elements=lockouts.primary_key, set_={"failures": lockouts.c.failures})
        )

    def now(self) -> float:
        """By the database's clock, so that a node whose own is wrong cannot make strikes look old."""
        with self._database.read() as connection:
            return float(connection.execute(self._now).scalar_one())

    def get(self, kind: str, name: str) -> Lockout:
        with self._database.read() as connection:
            row = connection.execute(_GET, _subject(kind, name)).first()
        return Lockout() if row is None else _lockout(*row)

    def all(self, *, locked_at: float | None = None, kind: str | None = None) -> dict[Subject, Lockout]:
        """Every one, or those that last beyond a moment, or those of one kind."""
        query = _LOCKED if locked_at is not None else _OF_KIND if kind else _ALL
        with self._database.read() as connection:
            rows = connection.execute(query, {"moment": locked_at, "of_kind": kind})
            return {Subject(kind, name): _lockout(*state) for kind, name, *state in rows}

    def update(self, kind: str, name: str, change: Callable[[Lockout], Lockout]) -> Lockout:
        """No other thread or node comes between the reading and the writing."""
        subject = _subject(kind, name)
        with self._database.write() as connection:
            connection.execute(self._lock, subject)
            state = change(self.get(kind, name))
            if state == Lockout():
                connection.execute(_REMOVE, subject)
            else:
                connection.execute(_SET, subject | _row(state))
        return state

    def clear(self, kind: str, name: str, *, actor: str | None = None) -> bool:
        """Whether there was anything to clear."""
        with self._database.write() as connection:
            if found := connection.execute(_REMOVE, _subject(kind, name)).rowcount > 0:
                whose = {"door" if kind in DOOR_KINDS else "speaker": name}
                self._audit.change("clear_lockout", actor, detail=kind, **whose)
        return found

    def prune(self, before: float) -> None:
        with self._database.write() as connection:
            connection.execute(delete(lockouts).where(lockouts.c.updated < before, lockouts.c.until < before))


class Claims:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._add = database.insert(claims).on_conflict_do_nothing().execution_options(preserve_rowcount=True)

    def first_seen(self, door: str, claim_id: str, now: float, node: str | None = None) -> bool:
        """True for exactly one caller, on whichever node. With `node`, the claim stays open until `close`."""
        pending = None if node is None else json.dumps([door, claim_id])
        row = {"digest": _digest(door, claim_id), "node": node, "pending": pending}
        with self._database.write() as connection:
            # Never dated before what is stored, or an id taken while the clock is behind would count as old.
            moment = max([now, *(latest + 1e-3 for latest in connection.execute(_LATEST).one() if latest is not None)])
            return connection.execute(self._add, row | {"time": moment}).rowcount == 1

    def close(self, door: str, claim_id: str) -> bool:
        """True once for an open claim: that caller may give its decision."""
        with self._database.write() as connection:
            return connection.execute(_CLOSE, {"of_digest": _digest(door, claim_id)}).rowcount == 1

    def left_open(self, node: str) -> list[tuple[str, str]]:
        """The door and id of each claim that the node took and has not decided."""
        with self._database.read() as connection:
            found = connection.scalars(select(claims.c.pending).where(claims.c.node == node))
            return [(door, claim_id) for door, claim_id in map(json.loads, found)]

    def prune(self, before: float) -> None:
        with self._database.read() as connection:
            newest = select(claims.c.time).order_by(claims.c.time.desc())
            oldest_kept = connection.scalar(newest.offset(MAX_CLAIM_IDS - 1).limit(1)) or 0
        self._database.delete_in_pages(claims.c.digest, claims.c.time < max(oldest_kept, before))


class Leases:
    def __init__(self, database: Database) -> None:
        self._database = database
        offer = database.insert(leases).values(expires=database.now + bindparam("seconds"))
        self._take = offer.on_conflict_do_update(
            index_elements=leases.primary_key,
            set_={field: offer.excluded[field] for field in ("holder", "expires", "priority")},
            where=(leases.c.holder == offer.excluded.holder)
            | (offer.excluded.priority & ~leases.c.priority)
            | (leases.c.expires <= database.now)
            | (leases.c.expires > database.now + MAX_LEASE_SECONDS),
        ).execution_options(preserve_rowcount=True)

    def acquire(self, door: str, lessee: str, seconds: float, *, priority: bool = False) -> bool:
        """Take or renew the right to serve a door or a scan. False while another's lease of as much priority runs."""
        lease = {"door": door, "holder": lessee, "seconds": seconds, "priority": priority}
        with self._database.write() as connection:
            return connection.execute(self._take, lease).rowcount == 1

    def release(self, door: str, lessee: str) -> None:
        with self._database.write() as connection:
            connection.execute(_RELEASE, {"of_door": door, "of_lessee": lessee})

    def prune(self) -> None:
        with self._database.write() as connection:
            connection.execute(delete(leases).where(leases.c.expires <= self._database.now))


class RejectedVisits:
    """One for each door, by the database's clock. It can open that door, so it is sealed with the store's key."""

    def __init__(self, database: Database, key: StoreKey) -> None:
        self._database = database
        self._key = key

    def put(self, door: str, visit: RejectedVisit) -> None:
        with self._database.write() as connection:
            now = float(connection.execute(select(self._database.now)).scalar_one())
            row = {"time": now, "data": self._key.seal(json.dumps(visit).encode(), _describe_visit(door, now))}
            upsert = self._database.insert(rejected_visits).on_conflict_do_update(index_elements=["door"], set_=row)
            connection.execute(upsert, row | {"door": door})

    def take(self, door: str) -> RejectedVisit | None:
        """Removes it. One caller gets it, on whichever node, and none after FALLBACK_SECONDS."""
        here = rejected_visits.c.door == door
        query = select(rejected_visits.c.time, rejected_visits.c.data, self._database.now).where(here)
        with self._database.write() as connection:
            if (row := connection.execute(query).first()) is None:
                return None
            moment, data, now = row
            won = connection.execute(delete(rejected_visits).where(here, rejected_visits.c.data == data)).rowcount == 1
        with suppress(DamagedError):
            if won and 0 <= float(now) - moment <= FALLBACK_SECONDS:
                return RejectedVisit._make(json.loads(self._key.open(data, _describe_visit(door, moment))))
        return None

    def prune(self) -> None:
        """Also those ahead of a clock that was set back, which would count again when it gets there."""
        age = self._database.now - rejected_visits.c.time
        with self._database.write() as connection:
            connection.execute(delete(rejected_visits).where(~age.between(0, FALLBACK_SECONDS)))


def _describe_visit(door: str, moment: float) -> str:
    return f"visit at {door} that was rejected at {moment!r}"


def _lockout(failures: float, updated: float, until: float, strikes: str) -> Lockout:
    return Lockout(failures, updated, until, tuple(map(Strike._make, json.loads(strikes))))


def _row(lockout: Lockout) -> dict[str, Any]:
    return lockout._asdict() | {"strikes": json.dumps(lockout.strikes)}


def _subject(kind: str, name: str) -> dict[str, str]:
    return {"of_kind": kind, "of_name": printable(name[: 2 * MAX_NAME_LENGTH])}


def _digest(door: str, claim_id: str) -> bytes:
    return hashlib.sha256(json.dumps([door, claim_id]).encode()).digest()[:16]
