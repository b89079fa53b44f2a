"""A store that several machines share."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from platformdirs import user_config_path
from sqlalchemy import Connection, Double, Table, cast, event, extract, func, make_url
from sqlalchemy.dialects.postgresql import Insert, insert
from sqlalchemy.exc import ArgumentError, OperationalError

from vfstream.store.database import LOCK_SECONDS, Database
from vfstream.store.errors import StoreError

_MIGRATION_LOCK = 0x7666_7374
_LOCK_NOT_AVAILABLE = "55P03"
_TIMEOUTS = {"connect_timeout": "5", "tcp_user_timeout": "10000", "keepalives_idle": "5"}  # s, ms, s


class PostgreSQL(Database):
    _SETTINGS = (
        f"SET lock_timeout = '{LOCK_SECONDS}s'",
        "SET idle_in_transaction_session_timeout = '60s'",  # a frozen node must not keep its locks
    )
    _BEGIN_SNAPSHOT = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"

    def __init__(self, location: str) -> None:
        try:
            url = make_url(location)
            if "@" in (url.host or ""):
                raise ValueError  # the rest of a password, which must not reach a message
        except (ArgumentError, ValueError):
            raise StoreError(
                "the store's URL must look like postgresql://user:password@host:5432/database, with %40 for an @"
            ) from None
        self.name = url.set(query={}).render_as_string(hide_password=True)
        self.default_key_file = user_config_path("vfstream") / "store.key"
        self.now = cast(extract("epoch", func.clock_timestamp()), Double)
        try:
            super().__init__(
                url.set(drivername="postgresql+psycopg", query=_TIMEOUTS | dict(url.query)),
                pool_pre_ping=True,
                pool_use_lifo=True,
                pool_timeout=LOCK_SECONDS,
                use_native_hstore=False,  # its look-up would have no deadline
            )
            from vfstream.store.postgresql_driver import connect
        except ImportError as error:
            raise StoreError('PostgreSQL needs its driver: pip install "psycopg[binary]"') from error
        event.listen(self._engine, "do_connect", connect)

    def open(self, *, create: bool, has_key: bool) -> None:
        """An empty database is a new one even with a key, since one key file serves all of a user's databases."""
        self.migrate(create=create)

    def write(self) -> AbstractContextManager[Connection]:
        return self._transaction(lambda connection: connection.exec_driver_sql("BEGIN ISOLATION LEVEL READ COMMITTED"))

    def insert(self, table: Table) -> Insert:
        return insert(table)

    def _all_tables(self) -> list[str]:
        """The planner's statistics hold values from the other tables, so they come last."""
        return [*super()._all_tables(), "pg_statistic"]

    def _try_scrub(self, table: str) -> bool:
        """Rewrites the table and its indexes, and samples it afresh for the planner."""
        from vfstream.store.postgresql_driver import long_statements

        with self.read() as connection:
            # A rewrite keeps the rows that an older transaction, such as a backup's, might still read.
            if connection.exec_driver_sql(
                "SELECT count(*) FROM pg_stat_activity, site WHERE datname = current_database() "
                "AND backend_type IS DISTINCT FROM 'autovacuum worker' AND age(backend_xmin) >= age(site.xmin)"
            ).scalar():
                return False
            connection.exec_driver_sql("SET lock_timeout = '50ms'")
            try:
                with long_statements(connection.connection.driver_connection):
                    connection.exec_driver_sql(f"VACUUM (FULL, ANALYZE) {table}")
            except OperationalError as error:
                if getattr(error.orig, "sqlstate", None) != _LOCK_NOT_AVAILABLE:
                    raise
                return False
            finally:
                if not connection.invalidated:
                    connection.exec_driver_sql(self._SETTINGS[0])
        return True

    def _check_unused(self, connection: Connection) -> None:
        """Other tables may share the database. One with a name of ours fails the migration, which changes nothing."""

    @contextmanager
    def _migration(self) -> Iterator[Connection]:
        from vfstream.store.postgresql_driver import long_statements

        with self.write() as connection, long_statements(connection.connection.driver_connection):
            connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_MIGRATION_LOCK})")
            yield connection
