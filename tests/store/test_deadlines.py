import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from rows import add

from vfstream.store import Entry, Store, StoreError, postgresql_driver, sqlite


@pytest.fixture
def shared(postgresql_url, tmp_path, monkeypatch):
    with Store(f"{postgresql_url}?connect_timeout=2", key_file=tmp_path / "key") as store:
        add(store, "alice")
        monkeypatch.setattr(postgresql_driver, "ANSWER_SECONDS", 1)
        yield store


def test_calls_to_a_frozen_postgresql_end_and_service_resumes(postgresql, shared):
    def accept():
        with shared.transaction():
            shared.audit.record(Entry("accept", 1))
            postgresql.freeze()

    try:
        with pytest.raises(StoreError, match="did not answer"):
            accept()
        postgresql.resume()
        shared.roster.revision()
        postgresql.freeze()
        with pytest.raises(StoreError, match="timeout"):
            shared.roster.revision()
        shared.close()
    finally:
        postgresql.resume()
    assert len(shared.roster.all()) == 1


def test_the_deadline_is_for_a_statement_and_not_for_a_job(shared):
    with shared.database.write() as connection:
        for _ in range(7):
            connection.exec_driver_sql("SELECT pg_sleep(0.2)")
        shared.audit.record(Entry("accept", 1))
    assert len(list(shared.audit.entries(event="accept"))) == 1


def test_a_queued_write_waits_for_a_locked_sqlite_only_once(tmp_path, monkeypatch):
    def write(delay):
        time.sleep(delay)
        start = time.monotonic()
        with pytest.raises(StoreError, match="locked"):
            store.audit.record(Entry("accept", 1))
        return time.monotonic() - start

    monkeypatch.setattr(sqlite, "LOCK_SECONDS", 2)
    with Store(tmp_path) as store, Store(tmp_path) as other, other.transaction(), ThreadPoolExecutor() as pool:
        assert max(pool.map(write, [0, 0.2])) < 3.5


def test_a_deletion_waits_for_the_transaction_that_has_checked_the_person(store, reopen):
    stamp = add(store, "alice")
    deletion = threading.Thread(target=reopen().roster.delete, args=["alice"], kwargs={"actor": None})
    with store.transaction():
        assert store.roster.still_enrolled(stamp)
        deletion.start()
        deletion.join(0.3)
        assert store.roster.stamp("alice") == stamp
    deletion.join()
    assert not store.roster.still_enrolled(stamp)
