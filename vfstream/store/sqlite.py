"""A store in one file.

An open file outlives its name, so each use and each commit first checks that the path still leads to the open files.
"""

import logging
import sqlite3
import stat
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext, suppress
from pathlib import Path

from sqlalchemy import URL, Connection, Double, Table, bindparam, inspect
from sqlalchemy.dialects.sqlite import Insert, insert
from sqlalchemy.exc import SQLAlchemyError

from vfstream.store.database import LOCK_SECONDS, Database
from vfstream.store.errors import EmptiedError, NoStoreError, StoreError
from vfstream.store.files import new_private_file

log = logging.getLogger(__name__)

_Identity = dict[Path, tuple[int, int]]
"""The device and inode of each of the store's files."""

_HEADER_BYTES = 100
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
    _BEGIN_SNAPSHOT = "BEGIN"

    def __init__(self, path: Path) -> None:
        self.path = path.resolve()
        self.name = str(path)
        self.default_key_file = self.path.with_name(f"{self.path.name}.key")
        self.now = bindparam("now", callable_=time.time, type_=Double)
        self._writer = threading.RLock()
        self._wal, self._shm = Path(f"{self.path}-wal"), Path(f"{self.path}-shm")
        self._files = (path.absolute(), self._wal, self._shm)
        self._opened: _Identity | None = None
        self._anchor: Connection | None = None  # keeps the files open, so that they keep their inodes
        uri = f"{self.path.as_uri()}?mode=rw"  # a connection never creates the file
        super().__init__(
            URL.create("sqlite", database=str(self.path)),
            creator=lambda: sqlite3.connect(uri, LOCK_SECONDS, uri=True, check_same_thread=False),
            max_overflow=-1,
            pool_use_lifo=True,
        )

    def open(self, *, create: bool, has_key: bool) -> None:
        try:
            if create:
                self._create(has_key)
            if not self.path.exists():
                raise NoStoreError(self.name)
            if has_key and self.is_blank():  # before SQLite sees it, which would delete the write-ahead log
                raise EmptiedError(self.name)
            self.migrate(create=create, refuse_empty=has_key)
            for file in self._files:
                with suppress(FileNotFoundError):
                    if stat.S_IMODE(file.stat().st_mode) & 0o077:
                        file.chmod(0o600)
            self._use_wal()
            self._anchor = self._engine.connect()
            self._anchor.exec_driver_sql("SELECT count(*) FROM sqlite_master").all()  # opens the log's files
            self._opened = self._identity()
        except SQLAlchemyError as error:
            raise StoreError(f"the store {self.name}: {self._explain(getattr(error, 'orig', error))}") from error

    def is_blank(self) -> bool:
        """Whether the file is there, but too short for a database's header."""
        return self.path.is_file() and self.path.stat().st_size < _HEADER_BYTES

    def close(self) -> None:
        anchor, self._anchor, self._opened = self._anchor, None, None
        if anchor is not None:
            anchor.close()
        super().close()

    @contextmanager
    def write(self) -> Iterator[Connection]:
        # SQLite's own wait is a series of ever longer sleeps; threads that queue here go on at once.
        deadline = time.monotonic() + LOCK_SECONDS

        def begin(connection: Connection) -> None:
            # A transaction that starts as a reader fails at its first write if another has written since.
            with _busy_timeout(connection, deadline - time.monotonic()) if queued else nullcontext():
                connection.exec_driver_sql("BEGIN IMMEDIATE")

        queued = not self._writer.acquire(blocking=False)
        if queued and not self._writer.acquire(timeout=LOCK_SECONDS):
            raise StoreError(f"the store {self.name}: database is locked")
        try:
            with self._transaction(begin) as connection:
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

    def _create(self, has_key: bool) -> None:
        """The file appears with its tables or not at all, so an empty one is never a first start that crashed."""
        # Listed first: a log that exists before its database does is not that of a process that won the race.
        leftovers = [file for file in (self._wal, self._shm) if file.exists()]
        if self.path.exists():
            return
        if has_key and self.default_key_file.exists():
            log.warning("there is a key but no store at %s; starting a new one, with nobody enrolled", self.name)
        for file in leftovers:
            with suppress(FileNotFoundError):
                if file == self._wal and file.stat().st_size:
                    aside = file.replace(f"{file}.old")
                    log.warning("%s holds the last changes to the store that was at %s", aside, self.name)
                else:
                    file.unlink()
        self.path.parent.mkdir(0o700, parents=True, exist_ok=True)
        with suppress(FileExistsError), new_private_file(self.path) as draft, closing(SQLite(draft)) as new:
            new.open(create=True, has_key=False)

    def _identity(self) -> _Identity:
        found: _Identity = {}
        for file in self._files:
            with suppress(OSError):
                status = file.stat()
                if status.st_size or file == self._wal:
                    found[file] = status.st_dev, status.st_ino
        return found

    def _connect(self) -> Connection:
        self._check_in_place()
        return super()._connect()

    def _commit(self, connection: Connection) -> None:
        self._check_in_place()
        super()._commit(connection)
        self._check_in_place()

    def _check_in_place(self) -> None:
        if self._opened is not None and self._opened != self._identity():
            raise StoreError(
                f"the store {self.name} was moved, replaced, deleted or emptied while in use. Put its files back, or "
                "move it away with its -wal and -shm files, run `vfstream restore`, and restart the daemon"
            )

    def _try_scrub(self, table: str) -> bool:
        with self.read() as connection, _busy_timeout(connection, 0.05):
            return not connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar()

    def _check_unused(self, connection: Connection) -> None:
        if inspect(connection).get_table_names():
            raise StoreError(f"{self.name} is another program's database, not a vfstream store")

    def _migration(self) -> AbstractContextManager[Connection]:
        return self.write()

    def _explain(self, cause: BaseException) -> str:
        return super()._explain(cause) + _ADVICE.get(getattr(cause, "sqlite_errorcode", 0) & 0xFF, "")


@contextmanager
def _busy_timeout(connection: Connection, seconds: float) -> Iterator[None]:
    connection.exec_driver_sql(f"PRAGMA busy_timeout = {seconds * 1000:.0f}").close()
    try:
        yield
    finally:
        connection.exec_driver_sql(f"PRAGMA busy_timeout = {LOCK_SECONDS * 1000:.0f}").close()
