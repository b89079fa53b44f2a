import sqlite3
import threading
from contextlib import closing

import pytest
from rows import adapt, add, contents

from vfstream.store import Entry, Lockout, Store, StoreError
from vfstream.store.backup import back_up, open_backup, restore


def restore_from(path, key_file, store):
    with open_backup(path, key_file) as backup:
        return restore(store, backup, actor="keeper")


def test_a_restore_brings_people_back_for_a_running_process_and_forgets_no_event(store, reopen, tmp_path):
    for seed, name in enumerate(["alice", "bob", "carol"]):
        add(store, name, seed)
    adapt(store, "alice", 7)
    before = contents(store)
    back_up(reopen(), tmp_path / "backup", actor="keeper")
    assert (tmp_path / "backup").stat().st_mode & 0o777 == 0o600
    store.roster.delete("alice", actor=None)
    add(store, "bob", 8, replace=True)
    add(store, "dan", 9)
    store.claims.first_seen("front", "c1", 1)
    store.lockouts.update("door", "front", lambda _: Lockout(5, 1, 2))
    log, revision = list(store.audit.entries()), store.roster.revision()

    assert restore_from(tmp_path / "backup", store.key_file, reopen()) == (["alice"], ["dan"], ["bob"])
    assert contents(store) == before
    assert store.roster.revision() > revision
    assert [entry for entry in store.audit.entries() if entry.event != "restore"] == log
    assert not store.claims.first_seen("front", "c1", 2)
    assert store.lockouts.get("door", "front") == Lockout(5, 1, 2)


def test_a_backup_moves_a_site_to_another_database_and_key(store, tmp_path):
    with Store(tmp_path / "old.db") as old:
        add(old, "alice")
        back_up(old, tmp_path / "backup", actor=None)
        with pytest.raises(StoreError, match=r"wrong key for .*/backup\."):
            restore_from(tmp_path / "backup", store.key_file, store)
        for _ in range(2):
            restore_from(tmp_path / "backup", old.key_file, store)
        assert contents(store) == contents(old)
    assert [entry.event for entry in store.audit.entries()] == ["enrol", "restore"]


def test_backups_are_whole_while_another_process_writes(store, reopen, tmp_path):
    def churn(node):
        seed = 0
        while not stop.is_set():
            add(node, f"p{seed}", seed)
            node.audit.record(Entry("accept", seed))
            seed += 1

    add(store, "alice")
    stop = threading.Event()
    writer = threading.Thread(target=churn, args=[reopen()])
    writer.start()
    try:
        for number in range(3):
            back_up(store, tmp_path / f"backup{number}", actor=None)
    finally:
        stop.set()
        writer.join()
    final = contents(store)
    for number in range(3):
        with open_backup(tmp_path / f"backup{number}", store.key_file) as backup:
            saved = contents(backup)
            assert saved == {entry.speaker: final[entry.speaker] for entry in backup.audit.entries(event="enrol")}
            assert "alice" in saved


def test_a_restore_mends_damaged_audio(store, tmp_path):
    add(store, "alice")
    before = contents(store)
    back_up(store, tmp_path / "backup", actor=None)
    with store.database.write() as connection:
        connection.exec_driver_sql("UPDATE takes SET audio = substr(audio, 1, 100)")
    assert restore_from(tmp_path / "backup", store.key_file, store).reverted == ["alice"]
    assert contents(store) == before


def test_a_bad_backup_changes_nothing(tmp_path):
    with Store(tmp_path / "store.db") as store:
        add(store, "alice")
        back_up(store, tmp_path / "tampered", actor=None)
        whole = (tmp_path / "tampered").read_bytes()
        with pytest.raises(StoreError, match="exists already"):
            back_up(store, tmp_path / "tampered", actor=None)
        with closing(sqlite3.connect(tmp_path / "tampered")) as file, file:
            file.execute("UPDATE takes SET digits = '1'")
        for name, data in [("cut", whole[: len(whole) // 2]), ("empty", b""), ("text", b"text" * 999)]:
            (tmp_path / name).write_bytes(data)
        add(store, "bob")
        before = contents(store)
        for name in ("tampered", "cut", "empty", "text"):
            with pytest.raises(StoreError):
                restore_from(tmp_path / name, store.key_file, store)
        assert contents(store) == before
