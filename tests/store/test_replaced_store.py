"""The store's files or database change under a process that has them open."""

import os
import subprocess
import sys

import pytest
from rows import add, contents

from vfstream.store import Entry, Store, StoreError, migrations
from vfstream.store.backup import back_up

FILES = ("store.db", "store.db-wal", "store.db-shm")


@pytest.fixture
def running(tmp_path):
    with Store(tmp_path / "store.db") as store:
        add(store, "alice")
        add(store, "bob")
        back_up(store, tmp_path / "backup", actor=None)
        (tmp_path / "backup.key").write_bytes(store.key_file.read_bytes())
        yield store


def move(source, target, names):
    target.mkdir(exist_ok=True)
    for name in names:
        (source / name).rename(target / name)


def refuses(store):
    for call in (store.roster.all, lambda: store.audit.record(Entry("accept", 1))):
        with pytest.raises(StoreError, match=r"while in use.*restart"):
            call()


def restore_and_delete_alice(folder):
    script = """
from pathlib import Path
from vfstream.store import Store, backup
with backup.open_backup(Path("backup"), Path("backup.key")) as source, Store("store.db", restoring=True) as store:
    backup.restore(store, source, actor=None)
    store.roster.delete("alice", actor=None)
"""
    subprocess.run([sys.executable, "-c", script], cwd=folder, check=True)


@pytest.mark.parametrize("moved", [FILES, (*FILES, "store.db.key"), FILES[:1], ()], ids=["files", "key", "db", "cut"])
def test_a_running_process_refuses_a_restored_store_and_leaves_it_whole(running, tmp_path, moved):
    bob = contents(running)["bob"]
    move(tmp_path, tmp_path / "old", moved)
    if not moved:
        os.truncate(tmp_path / "store.db", 0)
    refuses(running)
    restore_and_delete_alice(tmp_path)
    refuses(running)
    crash = "import os, vfstream.store as s; kept = s.Store('store.db'); kept.audit.change('clock', None); os._exit(0)"
    subprocess.run([sys.executable, "-c", crash], cwd=tmp_path, check=True)  # its entry stays in the write-ahead log
    running.close()
    with Store(tmp_path / "store.db") as restarted:
        assert contents(restarted) == {"bob": bob}
        assert len(list(restarted.audit.entries(event="clock"))) == 1


def test_nothing_is_committed_to_files_that_were_moved_meanwhile(running, tmp_path):
    def accept():
        with running.transaction():
            running.audit.record(Entry("accept", 1))
            move(tmp_path, tmp_path / "old", FILES)

    with pytest.raises(StoreError, match="while in use"):
        accept()
    move(tmp_path / "old", tmp_path, FILES)
    assert list(running.audit.entries(event="accept")) == []
    assert len(running.roster.all()) == 2


@pytest.mark.parametrize("name", FILES)
def test_a_store_with_one_file_replaced_is_refused(running, tmp_path, name):
    (tmp_path / "backup").replace(tmp_path / name)
    refuses(running)


def test_a_database_made_anew_under_another_key_is_followed(postgresql_url, tmp_path):
    with Store(postgresql_url, key_file=tmp_path / "key") as running:
        add(running, "alice")
        version = running.roster.version()
        with running.database.write() as connection:
            connection.exec_driver_sql("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
        with Store(postgresql_url, key_file=tmp_path / "new key") as new:
            add(new, "bob")
            assert running.roster.version() != version
            with pytest.raises(StoreError, match="wrong key"):
                add(running, "carol")
            (tmp_path / "new key").replace(tmp_path / "key")
            add(running, "carol")
            assert contents(running) == contents(new)
            assert list(contents(new)) == ["bob", "carol"]


@pytest.mark.parametrize("create", [False, True])
@pytest.mark.parametrize("size", [0, 1])
def test_an_emptied_store_is_refused_until_it_is_restored(running, tmp_path, size, create):
    running.close()
    os.truncate(tmp_path / "store.db", size)
    with pytest.raises(StoreError, match=r"lost its contents.*vfstream restore"):
        Store(tmp_path / "store.db", create=create)
    restore_and_delete_alice(tmp_path)
    with Store(tmp_path / "store.db") as store:
        assert list(contents(store)) == ["bob"]


def test_a_first_start_that_crashed_can_be_repeated_with_a_key_made_beforehand(running, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(migrations, "upgrade", lambda *_: sys.exit())
        with pytest.raises(SystemExit):
            Store(tmp_path / "new.db", key_file=running.key_file)
    with Store(tmp_path / "new.db", key_file=running.key_file) as store:
        assert store.roster.all() == []


def test_a_store_that_is_missing_beside_its_key_is_made_anew_with_a_warning(running, tmp_path, caplog):
    running.close()
    (tmp_path / "store.db").unlink()
    Store(tmp_path / "store.db").close()
    assert "a key but no store" in caplog.text
