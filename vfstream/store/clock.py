"""The latest time that the store has seen, on a machine whose clock may be wrong.

That time does not go back, so a right that has ended stays ended. The one exception is a jump ahead, which may be a
wrong clock as well as a long outage: it adds nothing to the age of older rows, and the clock may return from it.
"""

from typing import NamedTuple

from sqlalchemy import select, update

from vfstream.access.lockout import DAY
from vfstream.access.rules import EARLIEST_TIME
from vfstream.store.audit import Audit
from vfstream.store.database import Database
from vfstream.store.schema import clock

JUMP_SECONDS = 10 * DAY
"""A longer step ahead is a jump. For as long afterwards, the clock may return from it."""
TICK_SECONDS = 60
"""How often the time is written, and how far a clock may lag without counting as behind."""


class SeenTime(NamedTuple):
    latest: float = 0
    jump: float = 0
    """The length of the last jump."""
    jumped_to: float = 0

    def at(self, now: float) -> "SeenTime":
        """After the clock has shown `now`."""
        if now < EARLIEST_TIME:
            return self
        if self.latest < EARLIEST_TIME:
            return SeenTime(now)
        recent_jump = self.jump if self.latest - self.jumped_to < JUMP_SECONDS else 0
        without_jump = self.latest - recent_jump
        has_returned = without_jump - TICK_SECONDS <= now < self.latest - max(recent_jump / 2, TICK_SECONDS)
        if has_returned or now - self.latest > JUMP_SECONDS:
            return SeenTime(now, now - without_jump, now) if now - without_jump > JUMP_SECONDS else SeenTime(now)
        return self._replace(latest=max(self.latest, now))

    def is_behind(self, now: float) -> bool:
        return now < max(self.latest, EARLIEST_TIME) - TICK_SECONDS

    def ended(self, now: float) -> float:
        """Rights that end by this time have ended. The last tick before the clock fell behind may be unwritten."""
        return self.latest + TICK_SECONDS if self.is_behind(now) else self.latest

    def cutoff(self, now: float, days: float) -> float:
        """The time that lies `days` before `now`, without the jump."""
        moment = now - days * DAY
        return moment - self.jump if moment < self.jumped_to else moment


class Clock:
    """It follows the database's clock, so that a node whose own is ahead ends no right at the others."""

    def __init__(self, database: Database, audit: Audit) -> None:
        self._database = database
        self._audit = audit

    def stored(self) -> SeenTime:
        return self._read()[0]

    def seen(self) -> SeenTime:
        stored, now = self._read()
        return stored.at(now)

    def tick(self) -> SeenTime:
        """`seen`, which is written if it has moved by TICK_SECONDS."""
        stored, now = self._read()
        if abs((seen := stored.at(now)).latest - stored.latest) >= TICK_SECONDS:
            self._write(stored, seen)
        return seen

    def merge(self, other: SeenTime) -> None:
        """What has ended in a backup stays ended too."""
        if other.latest > (stored := self.stored()).latest:
            self._write(stored, other)

    def trust(self, *, actor: str | None) -> None:
        """The clock is right, and any later time that the store has seen was wrong."""
        with self._database.write() as connection:
            connection.execute(update(clock).values(latest=self._database.now, jump=0, jumped_to=0))
            self._audit.change("clock", actor, detail="trusted")

    def _read(self) -> tuple[SeenTime, float]:
        with self._database.read() as connection:
            *stored, now = connection.execute(select(*clock.c[SeenTime._fields], self._database.now)).one()
        return SeenTime(*stored), now

    def _write(self, old: SeenTime, new: SeenTime) -> None:
        """Unless another node has written since `old` was read."""
        with self._database.write() as connection:
            connection.execute(update(clock).where(clock.c.latest == old.latest).values(new._asdict()))
