"""A store in one file."""

import sqlite3
import stat
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from sqlalchemy import URL, Connection, Double, Table, bindparam, inspect
from sqlalchemy.dialects.sqlite import Insert, insert

from vfstream.store.database import LOCK_SECONDS, Database
from vfstream.store.errors import NoStoreError, StoreError

_DAMAGED = "; check the path, or move the file away and run `vfstream restore` with a backup"
_ADVICE = {
    sqlite3.SQLITE_FULL: "; free some space",
    sqlite3.SQLITE_IOERR: "; check the disk and its free space",
    sqlite3.SQLITE_CANTOPEN: "; run as the user who owns the file and its folder",
    sqlite3.SQLITE_READONLY: "; run as the user who owns the file and its folder",
    sqlite3.SQLITE_CORRUPT: _DAMAGED,
    sqlite3.SQLITE_NOTADB: _DAMAGED,
}


class SQLite(Database):
    _SETTINGS = (
        "PRAGMA foreign_keys = ON",
        "PRAGMA secure_delete = ON",  # overwrite what is deleted
        "PRAGMA synchronous = FULL",  # an accept's audit row must outlive a power cut
        "PRAGMA journal_size_limit = 16777216",
    )
    # A transaction that starts as a reader fails at its first write, without waiting, if another has written since.
    _BEGIN = "BEGIN IMMEDIATE"
    _BEGIN_SNAPSHOT = "BEGIN"

    def __init__(self, path: Path) -> None:
        self.path = path.resolve()
        self.name = str(path)
        self.default_key_file = self.path.with_name(f"{self.path.name}.key")
        self.now = bindparam("now", callable_=time.time, type_=Double)
        self._writer = threading.RLock()
        super().__init__(
            URL.create("sqlite", database=str(self.path)),
            connect_args={"timeout": LOCK_SECONDS},
            max_overflow=-1,
            pool_use_lifo=True,
        )

    def migrate(self, *, create: bool) -> None:
        if not self.path.exists():
            if not create:
                raise NoStoreError(self.name)
            self.path.parent.mkdir(0o700, parents=True, exist_ok=True)
            # Never open the file if it exists: closing it would drop the locks that this process holds on it.
            with suppress(FileExistsError):
                self.path.touch(0o600, exist_ok=False)
        super().migrate(create=create)
        for suffix in ("", "-wal", "-shm"):
            with suppress(FileNotFoundError):
                if stat.S_IMODE((file := Path(f"{self.path}{suffix}")).stat().st_mode) & 0o077:
                    file.chmod(0o600)
        self._use_wal()

    @contextmanager
    def write(self) -> Iterator[Connection]:
        # SQLite's own wait is a series of ever longer sleeps; threads that queue here go on at once.
        if not self._writer.acquire(timeout=LOCK_SECONDS):
            raise StoreError(f"the store {self.name}: database is locked")
        try:
            with super().write() as connection:
                yield connection
        finally:
            self._writer.release()

    def insert(self, table: Table) -> Insert:
        return insert(table)

    def _use_wal(self) -> None:
        """Lets readers and a writer work at once. The switch does not wait for other processes' locks by itself."""
        deadline = time.monotonic() + LOCK_SECONDS
        while True:
            try:
                with self.read() as connection:
                    connection.exec_driver_sql("PRAGMA journal_mode = WAL").close()
                return
            except StoreError as error:
                if "locked" not in str(error) or time.monotonic() > deadline:
                    raise
                time.sleep(0.02)

    def _try_scrub(self) -> bool:
        with self.read() as connection:
            connection.exec_driver_sql("PRAGMA busy_timeout = 50").close()
            try:
                return not connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar()
            finally:
                connection.exec_driver_sql(f"PRAGMA busy_timeout = {LOCK_SECONDS * 1000}").close()

    def _check_unused(self, connection: Connection) -> None:
        if inspect(connection).get_table_names():
            raise StoreError(f"{self.name} is another program's database, not a vfstream store")

    @contextmanager
    def _migration(self) -> Iterator[Connection]:
        with self.write() as connection:
            yield connection

    def _explain(self, cause: BaseException) -> str:
        return super()._explain(cause) + _ADVICE.get(getattr(cause, "sqlite_errorcode", 0) & 0xFF, "")
