"""The log of decisions and changes."""

import itertools
import math
import time as clock
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Select, bindparam, func, insert, select

from vfstream.engine.outcome import Reason, Verdict
from vfstream.store.database import PAGE_ROWS, Database
from vfstream.store.schema import audit, people
from vfstream.text import printable

MAX_TEXT_LENGTH = 1000
DECISIONS = ("accept", "reject")
EVENTS = (
    *DECISIONS,
    *("call", "verify", "trial"),
    *("add_person", "enrol", "replace", "add_takes", "consent", "rename", "delete", "adapt", "undo_adaptation"),
    *("invite", "cancel_invitation"),
    *("grant", "revoke", "suspend", "resume", "confirm_name", "join_group", "leave_group", "delete_group"),
    *("add_card", "remove_card", "set_pin", "remove_pin", "give_pass", "end_pass", "clear_lockout"),
    *("export", "erase", "backup", "restore", "bypass", "clock"),
    *("start", "stop", "crash"),
)

_BEARER = select(people.c.id).where(people.c.name == bindparam("bearer")).scalar_subquery()
_INSERT = insert(audit).values(person=func.coalesce(bindparam("known", type_=audit.c.person.type), _BEARER))
_WITHDRAWN_SECONDS = 60  # longer than all the deadlines of a commit; weeks later, a claim's id may be used again


class Entry(NamedTuple):
    event: str
    """One of EVENTS."""
    time: float
    """Seconds since 1970, in UTC."""
    speaker: str | None = None
    door: str | None = None
    claim: str | None = None
    reason: str | None = None
    score: float | None = None
    speech_seconds: float | None = None
    actor: str | None = None
    """The node that decided, or the user who made the change."""
    detail: str = ""
    person: str | None = None
    """The id of whoever was enrolled as `speaker`, which tells apart people who held one name in turn."""
    card: str | None = None


class LogFilter(NamedTuple):
    """An entry must match one value of each field that has any. `since` is included and `until` is not."""

    speakers: Sequence[str] = ()
    doors: Sequence[str] = ()
    events: Sequence[str] = ()
    reasons: Sequence[str] = ()
    person: str | None = None
    since: float | None = None
    until: float | None = None


class Position(NamedTuple):
    """An entry's place in the log's order."""

    time: float
    id: int


class Count(NamedTuple):
    """How many decisions were alike."""

    speaker: str | None
    person: str | None
    door: str
    event: str
    reason: str
    entries: int


class Audit:
    def __init__(self, database: Database) -> None:
        self._database = database

    def record(self, *entries: Entry) -> None:
        rows = [{key: _storable(value) for key, value in entry._asdict().items()} for entry in entries]
        if values := [{"known": row.pop("person"), "bearer": row["speaker"]} | row for row in rows]:
            with self._database.write() as connection:
                connection.execute(_INSERT, values)

    def record_decision(
        self,
        verdict: Verdict,
        *,
        speaker: str | None,
        actor: str | None,
        door: str | None = None,
        claim: str | None = None,
        card: str | None = None,
        detail: str = "",
        event: str | None = None,
        time: float | None = None,
    ) -> None:
        """`speaker` is who was recognised, or else claimed. Only a door's decision is an accept or a rejection."""
        event = event or ("verify" if door is None else "accept" if verdict.accepted else "reject")
        detail = detail or verdict.detail
        moment, outcome = (
            clock.time() if time is None else time,
            (verdict.reason, verdict.score, verdict.speech_seconds),
        )
        self.record(Entry(event, moment, speaker, door, claim, *outcome, actor, detail, card=card))

    def change(self, event: str, actor: str | None, **fields: Any) -> None:
        """Record something done just now."""
        self.record(Entry(event, clock.time(), actor=actor, **fields))

    def entries(
        self,
        *,
        speaker: str | None = None,
        door: str | None = None,
        event: str | None = None,
        reason: str | None = None,
        since: float | None = None,
        until: float | None = None,
        last: int | None = None,
    ) -> Iterator[Entry]:
        """`find`, for one value of each field."""
        speakers, doors, events, reasons = (() if one is None else (one,) for one in (speaker, door, event, reason))
        return self.find(LogFilter(speakers, doors, events, reasons, None, since, until), last=last)

    def find(self, wanted: LogFilter, *, last: int | None = None) -> Iterator[Entry]:
        """Oldest first. `last` keeps only that many of the newest."""
        start = None
        if last is not None:
            before = next(itertools.islice(self._rows(wanted, None, last + 1, newest_first=True), last, None), None)
            start = None if before is None else _position(before)
        return (Entry._make(row[:-1]) for row in self._rows(wanted, start, PAGE_ROWS, newest_first=False))

    def page(self, wanted: LogFilter, before: Position | None, limit: int) -> tuple[list[Entry], Position | None]:
        """Newest first, and the `before` of the next page if there is one."""
        rows = list(itertools.islice(self._rows(wanted, before, limit + 1, newest_first=True), limit + 1))
        return [Entry._make(row[:-1]) for row in rows[:limit]], _position(rows[-2]) if len(rows) > limit else None

    def counts(self, since: float, until: float) -> list[Count]:
        """Of the doors' decisions. An accept that could not be sent counts only as the rejection that follows it."""
        alike = [audit.c[field] for field in Count._fields[:-1]]
        in_period = (audit.c.time >= since) & (audit.c.time < until)
        decided = audit.c.event.in_(DECISIONS) & audit.c.door.is_not(None)
        query = select(*alike, func.count()).where(in_period, decided, audit.c.id.not_in(_withdrawn(since, until)))
        with self._database.read() as connection:
            return list(map(Count._make, connection.execute(query.group_by(*alike))))

    def names(self) -> list[str]:
        """Every name that an entry has."""
        with self._database.read() as connection:
            return list(connection.scalars(select(audit.c.speaker).where(audit.c.speaker.is_not(None)).distinct()))

    def left_running(self, node: str) -> bool:
        """Whether the node's last start has no stop."""
        runs = audit.c.event.in_(("start", "stop")) & (audit.c.actor == _storable(node))
        with self._database.read() as connection:
            last = connection.scalar(select(audit.c.event).where(runs).order_by(audit.c.id.desc()).limit(1))
        return bool(last == "start")

    def relabel(self, person: str, name: str) -> None:
        theirs = (audit.c.person == person) & (audit.c.speaker != name)
        self._database.update_in_pages(audit.c.id, theirs, {"speaker": name})

    def _rows(
        self, wanted: LogFilter, start: Position | None, size: int, *, newest_first: bool
    ) -> Iterator[Sequence[Any]]:
        """Those past `start`, read `size` at a time."""
        fields = {
            audit.c.speaker: wanted.speakers,
            audit.c.door: wanted.doors,
            audit.c.event: wanted.events,
            audit.c.reason: wanted.reasons,
            audit.c.person: [wanted.person] if wanted.person else [],
        }
        conditions: list[ColumnElement[bool]] = [
            column.in_(list(map(_storable, values))) for column, values in fields.items() if values
        ]
        conditions += [audit.c.time >= wanted.since] if wanted.since is not None else []
        conditions += [audit.c.time < wanted.until] if wanted.until is not None else []
        size = min(size, PAGE_ROWS)
        order = (audit.c.time.desc(), audit.c.id.desc()) if newest_first else (audit.c.time, audit.c.id)
        query = select(*(audit.c[field] for field in Entry._fields), audit.c.id).order_by(*order).limit(size)
        while True:
            # The bound that moves comes first: of two on one column, SQLite seeks to the first.
            past = [] if start is None else [_before(start) if newest_first else _after(start)]
            with self._database.read() as connection:
                rows = connection.execute(query.where(*past, *conditions)).all()
            yield from rows
            if len(rows) < size:
                return
            start = _position(rows[-1])

    def prune(self, before: float, now: float, rows: int) -> None:
        """Keep the newest `rows` rejections and as many other entries, so that a flood cannot push out an accept.

        Ids give the order of writing. An entry written after one that is kept is kept too, whatever its time says.
        """
        newest = select(audit.c.id).order_by(audit.c.id.desc()).limit(1)
        with self._database.read() as connection:
            first_kept = connection.scalar(select(func.min(audit.c.id)).where(audit.c.time.between(before, now)))
        expired = audit.c.time < before
        self._database.delete_in_pages(
            audit.c.id, expired if first_kept is None else expired & (audit.c.id < first_kept)
        )
        refused = audit.c.event.in_(("reject", "verify", "call"))
        for kind in (refused, ~refused):
            with self._database.read() as connection:
                first_kept = connection.scalar(newest.where(kind).offset(rows - 1))
            if first_kept is not None:
                self._database.delete_in_pages(audit.c.id, kind & (audit.c.id < first_kept))


def detail_time(moment: float) -> str:
    """How an entry's detail gives a time. Readers of the log find it by this form, and show it in the site's zone."""
    return datetime.fromtimestamp(moment, UTC).isoformat(timespec="seconds")


def _withdrawn(since: float, until: float) -> Select[Any]:
    """The ids of the accepts whose claim then ended in an error."""
    failure, accept = audit.alias(), audit.alias()
    its_accept = select(func.max(accept.c.id)).where(
        (accept.c.event == "accept") & (accept.c.door == failure.c.door) & (accept.c.claim == failure.c.claim),
        accept.c.time.between(failure.c.time - _WITHDRAWN_SECONDS, failure.c.time + _WITHDRAWN_SECONDS),
    )
    failed = (failure.c.reason == Reason.ERROR.value) & failure.c.time.between(since, until + _WITHDRAWN_SECONDS)
    ids = select(its_accept.scalar_subquery().label("id")).where(failed).subquery()
    return select(ids.c.id).where(ids.c.id.is_not(None))


def _position(row: Sequence[Any]) -> Position:
    return Position(row[1], row[-1])


def _after(start: Position) -> ColumnElement[bool]:
    return (audit.c.time >= start.time) & ((audit.c.time > start.time) | (audit.c.id > start.id))


def _before(start: Position) -> ColumnElement[bool]:
    return (audit.c.time <= start.time) & ((audit.c.time < start.time) | (audit.c.id < start.id))


def _storable(value: Any) -> Any:
    if isinstance(value, str):
        return printable(str(value)[:MAX_TEXT_LENGTH])
    return None if value is None or not math.isfinite(value) else float(value)
