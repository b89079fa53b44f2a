"""Connections and transactions, the same for every kind of database."""

import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sqlalchemy import (
    URL,
    Column,
    ColumnElement,
    Connection,
    Delete,
    Table,
    Update,
    create_engine,
    event,
    inspect,
    select,
)
from sqlalchemy.exc import SQLAlchemyError

from vfstream.store.errors import EmptiedError, NoStoreError, StoreError
from vfstream.store.schema import REVISION, VERSION_TABLE, metadata, people

if TYPE_CHECKING:
    from sqlalchemy.dialects import postgresql, sqlite

LOCK_SECONDS = 10
"""How long a write waits for another."""
PAGE_ROWS = 5000
"""Long jobs go page by page, so that they hold up no door and take flat memory."""

_SCRUB_SECONDS = 30
TURN_SECONDS = 0.1  # the longest that a writer who waits for SQLite sleeps between two tries


class Database(ABC):
    """Reads run without a transaction, so that they never hold up a writer or a deletion."""

    name: str
    """For messages: it holds no password."""
    default_key_file: Path
    now: ColumnElement[float]
    """The time by the database's clock, which is the only one that several machines share."""

    _SETTINGS: tuple[str, ...]
    _BEGIN_SNAPSHOT: str

    def __init__(self, url: URL, **options: Any) -> None:
        self._engine = create_engine(url, isolation_level="AUTOCOMMIT", hide_parameters=True, **options)
        event.listen(self._engine, "connect", self._configure)
        self._thread = threading.local()
        self.connections_opened = 0
        """A database that was replaced is reached only through a new connection, so caches watch this count."""

    def close(self) -> None:
        self._engine.dispose()

    @contextmanager
    def read(self) -> Iterator[Connection]:
        """A connection, or that of the transaction which this thread has open."""
        if joined := getattr(self._thread, "connection", None):
            yield joined
            return
        try:
            with self._connect() as connection:
                yield connection
        except SQLAlchemyError as error:
            cause = getattr(error, "orig", error)
            raise StoreError(f"the store {self.name}: {self._explain(cause)}") from error

    @contextmanager
    def snapshot(self) -> Iterator[Connection]:
        """Several reads of one state."""
        with self._transaction(lambda connection: connection.exec_driver_sql(self._BEGIN_SNAPSHOT)) as connection:
            yield connection

    def delete_in_pages(self, key: Column[Any], condition: ColumnElement[bool]) -> None:
        self._in_pages(key.table.delete(), key, condition)

    def update_in_pages(self, key: Column[Any], condition: ColumnElement[bool], values: dict[str, Any]) -> int:
        """The new values must not meet the condition. Returns the number of rows."""
        return self._in_pages(key.table.update().values(values), key, condition)

    def migrate(self, *, create: bool, refuse_empty: bool = False) -> None:
        """With `refuse_empty`, a database without tables is taken for one that has lost them."""
        with self.snapshot() as connection:
            if inspect(connection).has_table(VERSION_TABLE):
                if connection.exec_driver_sql(f"SELECT version_num FROM {VERSION_TABLE}").scalar() == REVISION:
                    return
            else:
                self._check_unused(connection)
                if refuse_empty:
                    raise EmptiedError(self.name)
                if not create:
                    raise NoStoreError(self.name)
        from vfstream.store.migrations import upgrade

        with self._migration() as connection:
            upgrade(connection, self.name)

    def scrub(self, *, everything: bool = False) -> None:
        """Remove what deleted rows left in the files: at least the people's keys, or `everything`, which takes longer.

        It makes short tries, since each one blocks the doors' writes.
        """
        for table in self._all_tables() if everything else [people.name]:
            self._scrub(table)

    def _scrub(self, table: str) -> None:
        deadline = time.monotonic() + _SCRUB_SECONDS
        while not self._try_scrub(table):
            if time.monotonic() > deadline:
                raise StoreError(
                    f"the change is made, but the old data is still in the files of {self.name}, which another "
                    "program keeps busy. When that has ended, run `vfstream scrub`"
                )
            time.sleep(TURN_SECONDS)

    @abstractmethod
    def open(self, *, create: bool, has_key: bool) -> None:
        """Make it ready for use. `has_key` says that its key file exists, as it does for any store once used."""

    @abstractmethod
    def write(self) -> AbstractContextManager[Connection]:
        """All or nothing, and on disk when the outermost block ends."""

    @abstractmethod
    def insert(self, table: Table) -> "sqlite.Insert | postgresql.Insert":
        """An INSERT that can take ON CONFLICT."""

    @abstractmethod
    def _try_scrub(self, table: str) -> bool: ...

    @abstractmethod
    def _check_unused(self, connection: Connection) -> None:
        """Refuse a database that belongs to something else."""

    @abstractmethod
    def _migration(self) -> AbstractContextManager[Connection]:
        """A transaction that only one process holds at a time."""

    def _in_pages(self, change: Delete | Update, key: Column[Any], condition: ColumnElement[bool]) -> int:
        page, total = change.where(key.in_(select(key).where(condition).limit(PAGE_ROWS).correlate(None))), 0
        while True:
            with self.write() as connection:
                total += (count := connection.execute(page).rowcount)
            if count < PAGE_ROWS:
                return total
            time.sleep(TURN_SECONDS)

    def _all_tables(self) -> list[str]:
        return list(metadata.tables)

    def _connect(self) -> Connection:
        return self._engine.connect()

    def _commit(self, connection: Connection) -> None:
        connection.exec_driver_sql("COMMIT")

    def _explain(self, cause: BaseException) -> str:
        return " ".join(str(cause).split())

    def _configure(self, connection: Any, _record: object) -> None:
        self.connections_opened += 1
        for setting in self._SETTINGS:
            connection.execute(setting)

    @contextmanager
    def _transaction(self, begin: Callable[[Connection], object]) -> Iterator[Connection]:
        if joined := getattr(self._thread, "connection", None):
            yield joined
            return
        with self.read() as connection:
            begin(connection)
            self._thread.connection = connection
            try:
                yield connection
                self._commit(connection)
            except BaseException:
                connection.rollback()
                raise
            finally:
                self._thread.connection = None
