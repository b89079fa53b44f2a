"""The log of decisions and changes."""

import math
from collections.abc import Iterator
from time import time as wall_time
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, func, insert, select

from vfstream.engine.outcome import Verdict
from vfstream.store.database import PAGE_ROWS, Database
from vfstream.store.schema import audit
from vfstream.text import printable

MAX_TEXT_LENGTH = 1000

_INSERT = insert(audit)


class Entry(NamedTuple):
    event: str
    """accept, reject, the name of a change, such as enrol, or clock (see `retention`)."""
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


class Audit:
    def __init__(self, database: Database) -> None:
        self._database = database

    def record(self, entry: Entry) -> None:
        with self._database.write() as connection:
            connection.execute(_INSERT, {key: _storable(value) for key, value in entry._asdict().items()})

    def record_decision(
        self,
        verdict: Verdict,
        *,
        speaker: str | None,
        actor: str | None,
        door: str | None = None,
        claim: str | None = None,
        detail: str = "",
        event: str | None = None,
        time: float | None = None,
    ) -> None:
        """`speaker` is who was recognised, or else claimed. By default it is an accept or a rejection, made now."""
        event = event or ("accept" if verdict.accepted else "reject")
        outcome = (verdict.reason, verdict.score, verdict.speech_seconds)
        self.record(Entry(event, wall_time() if time is None else time, speaker, door, claim, *outcome, actor, detail))

    def change(self, event: str, actor: str | None, **fields: Any) -> None:
        """Record something done just now."""
        self.record(Entry(event, wall_time(), actor=actor, **fields))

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
        """Oldest first. `since` is included and `until` is not; `last` keeps only that many of the newest."""
        wanted = {"speaker": speaker, "door": door, "event": event, "reason": reason}
        query = select(*(audit.c[field] for field in Entry._fields), audit.c.id).where(
            *(audit.c[key] == _storable(value) for key, value in wanted.items() if value is not None),
            *([] if until is None else [audit.c.time < until]),
        )
        start: ColumnElement[bool] = audit.c.time >= (-math.inf if since is None else since)
        if last is not None:
            with self._database.read() as connection:
                before = query.where(start).order_by(audit.c.time.desc(), audit.c.id.desc()).offset(last).limit(1)
                if row := connection.execute(before).first():
                    start = _after(row.time, row.id)
        while True:
            with self._database.read() as connection:
                rows = connection.execute(query.where(start).order_by(audit.c.time, audit.c.id).limit(PAGE_ROWS)).all()
            yield from (Entry._make(row[:-1]) for row in rows)
            if len(rows) < PAGE_ROWS:
                return
            start = _after(rows[-1].time, rows[-1].id)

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
        for kind in (audit.c.event == "reject", audit.c.event != "reject"):
            with self._database.read() as connection:
                first_kept = connection.scalar(newest.where(kind).offset(rows - 1))
            if first_kept is not None:
                self._database.delete_in_pages(audit.c.id, kind & (audit.c.id < first_kept))


def _after(moment: float, row_id: int) -> ColumnElement[bool]:
    return (audit.c.time >= moment) & ((audit.c.time > moment) | (audit.c.id > row_id))


def _storable(value: Any) -> Any:
    if isinstance(value, str):
        return printable(str(value)[:MAX_TEXT_LENGTH])
    return None if value is None or not math.isfinite(value) else float(value)
