import time

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rows import adapt, add
from sqlalchemy import Double, literal

from vfstream.access.lockout import DAY, HOUR
from vfstream.access.rules import Claim, Grant, Rules
from vfstream.people.admin import Admin
from vfstream.store import Entry, Lockout, Store
from vfstream.store.backup import back_up, open_backup, restore
from vfstream.store.clock import JUMP_SECONDS, SeenTime

TODAY = 30_000 * DAY
FRONT = Rules("front", None, frozenset({"card"}), from_store=True)


def tick(store, now):
    store.database.now = literal(float(now), Double)
    return store.clock.tick()


def visit(store, claim, now):
    tick(store, now)
    with store.transaction():
        assert store.claims.first_seen("front", claim, now)
        store.audit.record(Entry("accept", now, claim=claim))


def logged(store):
    return {entry.claim for entry in store.audit.entries(event="accept")}


def test_administrators_see_as_ended_what_a_door_refuses_as_ended(store):
    add(store, "alice")
    access, now = Admin(store), time.time()
    tick(store, now)
    (
        access.grant("alice", "front", until="2d"),
        access.grant("alice", "back", until="5d"),
        access.give_pass("alice", "2d"),
    )
    tick(store, now + 3 * DAY), tick(store, now)
    alice = access.person("alice")
    assert [(right.door, right.now, right.ended) for right in alice.doors] == [
        ("back", True, False),
        ("front", False, True),
    ]
    assert alice.pass_until is None
    assert any("ended" in note for note in access.grant("alice", "front", until="1d"))


@pytest.fixture
def rights_at(store, monkeypatch):
    """Alice has a pass for three days from today, and the door for five. Gives whether each holds at a time."""
    add(store, "alice")
    tick(store, TODAY)
    store.rights.add_card("alice", "A1", actor=None)
    store.rights.give_pass("alice", TODAY, TODAY + 3 * DAY, actor=None)
    store.rights.grant("alice", Grant("front", until=TODAY + 5 * DAY), actor=None)

    def at(offset, store=store):
        tick(store, now := TODAY + offset)
        with monkeypatch.context() as patch:
            patch.setattr(time, "time", lambda: now)
            alice = store.rights.claimant(FRONT, Claim("c", card="A1"))[1]
            return store.rights.has_pass(alice, now), FRONT.admits(alice, now)

    return at


def test_what_has_ended_stays_ended_also_after_a_restart_or_a_restore(rights_at, store, reopen, tmp_path):
    assert [rights_at(days * DAY) for days in (1, 4, 1.5)] == [(True, True), (False, True), (False, True)]
    assert rights_at(6 * DAY) == rights_at(2 * DAY, reopen()) == (False, False)
    back_up(store, tmp_path / "backup", actor=None)
    with Store(tmp_path / "new.db") as new, open_backup(tmp_path / "backup", store.key_file) as backup:
        restore(new, backup, actor=None)
        assert rights_at(2 * DAY, new) == (False, False)


def test_a_pass_that_ended_between_two_writes_of_the_time_stays_ended(rights_at):
    assert [rights_at(3 * DAY + offset)[0] for offset in (-30, 20, -60 * HOUR)] == [True, False, False]


def test_a_clock_that_falls_behind_after_a_long_outage_brings_nothing_back(rights_at, store):
    store.rights.grant("alice", Grant("front", until=TODAY + 14 * DAY), actor=None)
    assert rights_at(15 * DAY) == rights_at(15 * DAY - 60 * HOUR) == (False, False)


@pytest.mark.parametrize("days", [11, 400, 30_000])
def test_rights_hold_again_once_a_clock_returns_from_a_jump(rights_at, store, days):
    assert rights_at(days * DAY) == rights_at((days + 1) * DAY) == (False, False)
    assert rights_at(DAY) == (True, True)
    assert not store.clock.seen().is_behind(TODAY + DAY)


def test_rights_hold_again_once_a_clock_that_was_a_little_ahead_is_trusted(rights_at, store):
    assert rights_at(6 * DAY) == rights_at(DAY) == (False, False)
    assert store.clock.seen().is_behind(TODAY + DAY)
    store.clock.trust(actor="keeper")
    assert rights_at(DAY) == (True, True)
    assert [entry.actor for entry in store.audit.entries(event="clock")] == ["keeper"]


@given(st.lists(st.floats(-2 * TODAY, JUMP_SECONDS - 1)))
def test_without_a_jump_the_seen_time_never_goes_back(steps):
    seen = SeenTime(TODAY)
    for step in steps:
        assert seen.at(seen.latest + step).latest == max(seen.latest, seen.latest + step)
        seen = seen.at(seen.latest + step)


@pytest.fixture
def used(store):
    """A year of visits, the oldest about to expire."""
    for age in range(364, -1, -4):
        visit(store, f"age {age}", TODAY - age * DAY)
    store.lockouts.update("door", "front", lambda _: Lockout(5, TODAY, TODAY + 30))
    return store


@pytest.mark.parametrize("offset", [400 * DAY, 20 * DAY, 30_000 * DAY, -400 * DAY, 60 - TODAY])
def test_a_run_with_a_wrong_clock_erases_nothing_old_or_new(used, offset):
    before = logged(used)
    for hour in range(3):
        used.prune(TODAY + offset + hour * 3600)
        visit(used, f"hour {hour}", TODAY + offset + hour * 3600 + 1)
    used.prune(TODAY + 5 * 3600)
    assert logged(used) == before | {"hour 0", "hour 1", "hour 2"}
    assert not any(used.claims.first_seen("front", claim, TODAY) for claim in ("age 0", "age 28", "hour 0"))
    assert used.lockouts.get("door", "front").failures == 5


def test_retention_goes_on_at_an_idle_site_that_restarts_daily_and_after_wrong_clocks(used, reopen):
    visit(used, "behind", 60)
    used.audit.record(Entry("reject", TODAY + 9000 * DAY))
    for day in range(1, 33):
        with reopen() as store:
            tick(store, TODAY + day * DAY)
            store.prune(TODAY + day * DAY)
    assert logged(used) == {f"age {age}" for age in range(0, 365 - 32 + 1, 4)} | {"behind"}
    assert used.lockouts.all() == {}
    assert [used.claims.first_seen("front", claim, TODAY) for claim in ("age 0", "behind")] == [True, True]
    used.prune(TODAY + 32 * DAY, days=20)
    assert logged(used) == set()


def test_the_limit_on_rows_drops_those_written_first(store):
    for claim, moment in [("ahead", 2 * TODAY), ("right", TODAY), ("behind", 60)]:
        visit(store, claim, moment)
    store.prune(TODAY, rows=2)
    assert logged(store) == {"right", "behind"}


def test_a_restored_log_is_whole_and_expires_although_the_new_box_started_in_1970(used, tmp_path):
    back_up(used, tmp_path / "backup", actor=None)
    with Store(tmp_path / "new.db") as new, open_backup(tmp_path / "backup", used.key_file) as backup:
        new.audit.record(Entry("reject", 60))
        new.audit.record(Entry("reject", TODAY))
        for _ in range(2):
            restore(new, backup, actor=None)
        assert list(new.audit.entries(event="accept")) == list(used.audit.entries(event="accept"))
        new.prune(TODAY, days=5)
        assert logged(new) == {"age 0", "age 4"}


def test_a_lease_from_a_clock_that_was_ahead_does_not_hold_the_door(store):
    assert store.leases.acquire("front", "a", 400 * DAY)
    assert store.leases.acquire("front", "b", 60)


def test_adaptation_takes_count_in_the_order_of_writing(store, monkeypatch):
    add(store, "alice")
    now = time.time()
    for seed, moment in enumerate([now + 400 * DAY, 60]):
        with monkeypatch.context() as patch:
            patch.setattr(time, "time", lambda moment=moment: moment)
            adapt(store, "alice", seed)
    assert store.roster.last_adapted("alice") == 60
    assert store.roster.undo_adaptation("alice", since=now, actor=None) == 2
