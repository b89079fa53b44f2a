"""How old a row is, on a machine whose clock may be wrong.

Age is counted along the times of the rows themselves. A gap of more than MAX_GAP between two of them is taken for a
jump of the clock and counts for nothing. An idle site logs a `clock` entry now and then, so that it has no such gaps.
"""

import math

from sqlalchemy import ColumnElement, Connection, func, select

from vfstream.door.lockout import DAY
from vfstream.store.database import Database
from vfstream.store.schema import audit, claims

MAX_GAP = 10 * DAY
IDLE_SECONDS = 2 * DAY
"""The silence after which a `clock` entry is logged."""

_TIMES = (audit.c.time, claims.c.time)


def cutoff(database: Database, now: float, days: float) -> float:
    """The time that lies `days` before `now`, jumps left out. Minus infinity if the rows do not reach back so far."""
    moment, remaining = now, days * DAY
    with database.read() as connection:
        while (previous := _latest_before(connection, moment)) is not None:
            if moment - previous <= MAX_GAP:
                previous = _earliest_from(connection, moment - MAX_GAP, previous)
                if moment - previous >= remaining:
                    return moment - remaining
                remaining -= moment - previous
            moment = previous
    return -math.inf


def is_idle(database: Database, now: float) -> bool:
    """Whether the log has entries, but none from the last IDLE_SECONDS."""
    recent = audit.c.time.between(now - IDLE_SECONDS, now)
    with database.read() as connection:
        return bool(connection.scalar(select(select(audit.c.id).exists() & ~select(1).where(recent).exists())))


def _latest_before(connection: Connection, moment: float) -> float | None:
    return max(
        _values(connection, [select(func.max(t)).where(t < moment).scalar_subquery() for t in _TIMES]), default=None
    )


def _earliest_from(connection: Connection, moment: float, default: float) -> float:
    found = _values(connection, [select(func.min(t)).where(t >= moment).scalar_subquery() for t in _TIMES])
    return min(found, default=default)


def _values(connection: Connection, columns: list[ColumnElement[float]]) -> list[float]:
    return [value for value in connection.execute(select(*columns)).one() if value is not None]
