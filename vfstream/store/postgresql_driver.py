"""psycopg connections that give up on a server that does not answer.

A frozen server's kernel keeps its connections alive, so neither TCP's timeouts nor the server's own end the wait.
"""

import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, Self

import psycopg

from vfstream.store.database import LOCK_SECONDS

ANSWER_SECONDS = LOCK_SECONDS + 2.0
"""For each statement, so a long job of many statements is not cut short."""

_LONG_SECONDS = 600.0
_POLL_SECONDS = 0.2


class _Watchdog:
    """Shuts down the socket of a connection that has waited too long. Its thread ends when nothing waits."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._deadlines: dict[psycopg.Connection[Any], float] = {}
        self._thread: threading.Thread | None = None

    @contextmanager
    def watch(self, connection: psycopg.Connection[Any]) -> Iterator[None]:
        seconds = _LONG_SECONDS if connection in _patient else ANSWER_SECONDS
        deadline = time.monotonic() + seconds
        with self._lock:
            self._deadlines[connection] = deadline
            if self._thread is None or not self._thread.is_alive():
                self._thread = threading.Thread(target=self._run, name="store deadlines", daemon=True)
                self._thread.start()
        try:
            yield
        except psycopg.OperationalError as error:
            if connection.broken and time.monotonic() >= deadline:
                raise psycopg.OperationalError(f"the server did not answer within {seconds:g} s") from error
            raise
        finally:
            with self._lock:
                self._deadlines.pop(connection, None)

    def _run(self) -> None:
        while True:
            time.sleep(_POLL_SECONDS)
            with self._lock:
                if not self._deadlines:
                    self._thread = None
                    return
                for connection, deadline in self._deadlines.items():
                    if time.monotonic() >= deadline:
                        with (
                            suppress(OSError, psycopg.Error),
                            socket.socket(fileno=socket.dup(connection.fileno())) as link,
                        ):
                            link.shutdown(socket.SHUT_RDWR)


_watchdog = _Watchdog()
_patient: set[object] = set()


@contextmanager
def long_statements(connection: object) -> Iterator[None]:
    """One statement of a migration or a scrub may index the whole log, which takes minutes on a small machine."""
    _patient.add(connection)
    try:
        yield
    finally:
        _patient.discard(connection)


class _Cursor(psycopg.Cursor[Any]):
    def execute(self, *args: Any, **options: Any) -> Self:
        with _watchdog.watch(self.connection):
            return super().execute(*args, **options)

    def executemany(self, *args: Any, **options: Any) -> None:
        with _watchdog.watch(self.connection):
            super().executemany(*args, **options)


class _Connection(psycopg.Connection[Any]):
    def rollback(self) -> None:
        with _watchdog.watch(self):
            super().rollback()


def connect(_dialect: object, _record: object, args: list[Any], options: dict[str, Any]) -> psycopg.Connection[Any]:
    """Handles SQLAlchemy's `do_connect` event."""
    return _Connection.connect(*args, cursor_factory=_Cursor, **options)
