import sqlite3
import threading
from contextlib import closing

import pytest
from rows import adapt, add, contents

from vfstream.people.admin import Admin
from vfstream.people.history import History
from vfstream.store import Entry, Lockout, Store, StoreError
from vfstream.store.backup import back_up, open_backup, restore
from vfstream.store.restore_plan import plan_restore


def restore_from(path, key_file, store):
    with open_backup(path, key_file) as backup:
        return [(step.name, step.kind) for step in restore(store, backup, actor="keeper").steps]


@pytest.fixture
def access(store, tmp_path):
    """Alice has one right of each kind, in the store and in its backup."""
    add(store, "alice"), add(store, "bob", 2), adapt(store, "alice", 7, confirmed=True)
    access = Admin(store)
    for name in ("front", "back"):
        access.grant("alice", name), access.join(name, "alice"), access.grant(name, "lab", group=True)
    access.add_card("alice", "A1"), access.add_card("alice", "A2")
    access.set_pin("alice", "482913"), access.give_pass("alice", "2d")
    back_up(store, tmp_path / "backup", actor=None)
    return access


@pytest.fixture
def saved(access, store, tmp_path):
    with open_backup(tmp_path / "backup", store.key_file) as backup:
        yield backup


def remove_some(access):
    access.remove_card("a1"), access.remove_pin("alice"), access.end_pass("alice"), access.revoke("alice", "back")
    access.leave("back", "alice"), access.revoke("front", group=True)


def test_a_store_in_use_keeps_its_removals_suspensions_and_newer_people(store, access, saved):
    remove_some(access), access.suspend("bob"), access.rename("alice", "carol"), add(store, "dan")
    store.roster.undo_adaptation("carol", actor=None)
    before = access.people(), access.groups(), contents(store)
    assert restore(store, saved, actor=None).steps == []
    assert (access.people(), access.groups(), contents(store)) == before


def test_a_deleted_person_comes_back_suspended_and_without_what_was_removed_before(store, access, saved):
    remove_some(access), store.roster.undo_adaptation("alice", actor=None)
    before = access.people(), access.groups()
    store.roster.delete("alice", actor=None)
    (step,) = restore(store, saved, actor=None).steps
    assert step.description.split("\n  ") == [
        "Adds alice, suspended",
        *("with the door front", "with the group front", "with the card A2"),
        "with whatever the config gives to their name",
        *("without the door back", "without the group back", "without the card A1"),
        *("without their PIN", "without their pass"),
    ]
    assert (access.person("alice").suspended, store.roster.person("alice").adaptations) == (True, 0)
    access.resume("alice")
    assert (access.people(), access.groups()) == before


def test_a_deleted_person_gets_no_card_pin_or_name_that_became_somebody_elses(store, access, saved):
    store.roster.delete("alice", actor=None)
    access.add_card("bob", "A1"), access.set_pin("bob", "482913"), access.delete_group("back")
    access.rename("bob", "alice", reuse_name=True), access.rename("alice", "bob")
    restore(store, saved, actor=None)
    alice = store.rights.member("alice")
    assert (alice.has_pin, alice.listed, alice.pass_until) == (False, False, None)
    assert (store.rights.cards(), store.rights.memberships()) == (
        {"alice": ["A2"], "bob": ["A1"]},
        {"alice": ["front"]},
    )


@pytest.mark.parametrize("whom", ["deleted", "enrolled"])
def test_a_person_whose_log_was_erased_comes_back_with_no_rights(store, access, saved, whom):
    access.remove_card("A1")
    steps = [lambda: store.roster.delete("alice", actor=None), lambda: History(store).erase("alice", whom)]
    for step in reversed(steps) if whom == "enrolled" else steps:
        step()
    restore(store, saved, actor=None)
    alice = store.rights.member("alice")
    assert (alice.suspended, alice.has_pin, alice.grants, store.rights.cards()) == (True, False, (), {})


def test_a_newer_person_of_the_same_name_stays(store, access, saved):
    store.roster.delete("alice", actor=None), add(store, "alice", 5)
    before = access.people(), contents(store)
    assert "another person has that name" in restore(store, saved, actor=None).steps[0].description
    assert (access.people(), contents(store)) == before
    access.rename("alice", "alice 2")
    restore(store, saved, actor=None)
    assert list(contents(store)) == ["alice", "alice 2", "bob"]


def test_a_restore_does_nothing_if_the_store_changes_what_was_listed(store, access, saved, reopen):
    store.roster.delete("alice", actor=None)
    plan = plan_restore(store, saved)
    reopen().roster.delete("bob", actor=None)
    with pytest.raises(StoreError, match="has changed"):
        restore(store, saved, plan, actor=None)
    assert contents(store) == {}
    plan = plan_restore(store, saved)
    add(store, "dan")
    restore(store, saved, plan, actor=None)
    assert list(contents(store)) == ["alice", "bob", "dan"]


def test_an_empty_store_takes_everything_unless_it_came_into_use_meanwhile(access, saved, tmp_path):
    with Store(tmp_path / "empty.db") as empty, Store(tmp_path / "late.db") as late:
        restore(empty, saved, actor=None)
        assert (Admin(empty).people(), Admin(empty).groups()) == (access.people(), access.groups())
        assert contents(empty) == contents(saved)
        plan = plan_restore(late, saved)
        add(late, "dan")
        with pytest.raises(StoreError, match="has changed"):
            restore(late, saved, plan, actor=None)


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

    assert restore_from(tmp_path / "backup", store.key_file, reopen()) == [("alice", "added"), ("bob", "reverted")]
    assert contents(store) == before | {"dan": contents(store)["dan"]}
    assert {member.name for member in store.rights.members() if member.suspended} == {"alice", "bob"}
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
    assert restore_from(tmp_path / "backup", store.key_file, store) == [("alice", "reverted")]
    assert not store.rights.member("alice").suspended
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


def test_a_restore_keeps_every_entry_of_an_import_that_spans_pages(store, tmp_path, monkeypatch):
    monkeypatch.setattr("vfstream.store.backup.PAGE_ROWS", 2)
    with Store(tmp_path / "old.db") as old:
        old.audit.record(*(Entry("add_card", 5, name, card=name) for name in "abcde"))
        back_up(old, tmp_path / "backup", actor=None)
    for _ in range(2):
        restore_from(tmp_path / "backup", old.key_file, store)
        assert [entry.card for entry in store.audit.entries(event="add_card")] == list("abcde")
