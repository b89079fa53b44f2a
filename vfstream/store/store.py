"""An open store."""

from contextlib import AbstractContextManager
from typing import Self

from vfstream.store.audit import Audit
from vfstream.store.clock import Clock
from vfstream.store.doors import Claims, Leases, Lockouts, RejectedVisits
from vfstream.store.errors import StoreError
from vfstream.store.invitations import Invitations
from vfstream.store.keys import StoreKey
from vfstream.store.location import Location, find_database, find_key_file
from vfstream.store.rights import Rights
from vfstream.store.roster import Roster
from vfstream.store.sqlite import SQLite
from vfstream.store.vault import Vault

RETENTION_DAYS = 365
RETENTION_ROWS = 1_000_000
DOOR_STATE_DAYS = 30
"""For used claim ids and lockouts."""


class Store:
    """Safe to share between threads, and to open from several processes at once.

    `location` is a file, a folder or a postgresql:// URL; without one it is VFSTREAM_STORE or the user's data folder.
    A file that has lost its contents is refused, unless `restoring` is set: then a new store takes its place.
    """

    def __init__(
        self,
        location: Location | None = None,
        *,
        key_file: Location | None = None,
        create: bool = True,
        restoring: bool = False,
    ) -> None:
        try:
            self.database = find_database(location)
            self.name = self.database.name
            self.key_file = find_key_file(self.database, key_file)
            try:
                if restoring and isinstance(self.database, SQLite) and self.database.is_blank():
                    self.database.path.unlink()
                self.database.open(create=create, has_key=self.key_file.exists() and not restoring)
                key = StoreKey(self.database, self.key_file)
            except BaseException:
                self.close()
                raise
        except OSError as error:
            raise StoreError(f"cannot open the store: {error}") from error
        self.audit = Audit(self.database)
        self.vault = Vault(self.database, key)
        self.roster = Roster(self.database, self.vault, self.audit)
        self.clock = Clock(self.database, self.audit)
        self.rights = Rights(self.database, self.roster, self.vault, self.audit, self.clock)
        self.invitations = Invitations(self.database, self.roster, self.rights, self.vault, self.audit, self.clock)
        self.lockouts = Lockouts(self.database, self.audit)
        self.claims = Claims(self.database)
        self.leases = Leases(self.database)
        self.rejected_visits = RejectedVisits(self.database, key)

    def transaction(self) -> AbstractContextManager[object]:
        """Makes this thread's writes to the audit log, lockouts, claims and leases one commit."""
        return self.database.write()

    def prune(self, now: float, days: float = RETENTION_DAYS, rows: int = RETENTION_ROWS) -> None:
        """Drop audit entries past their retention, and claim ids and lockouts too old to matter. `now` may be wrong."""
        seen = self.clock.stored().at(now)
        door_state_cutoff = seen.cutoff(now, DOOR_STATE_DAYS)
        self.claims.prune(door_state_cutoff)
        self.lockouts.prune(door_state_cutoff)
        self.leases.prune()
        self.rejected_visits.prune()
        self.audit.prune(seen.cutoff(now, days), now, rows)

    def close(self) -> None:
        self.database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
