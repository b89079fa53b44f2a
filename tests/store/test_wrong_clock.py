import time

import pytest
from rows import adapt, add

from vfstream.store import Entry, Lockout, Store
from vfstream.store.backup import back_up, open_backup, restore
from vfstream.store.retention import DAY

TODAY = 20_000 * DAY


def visit(store, claim, now):
    with store.transaction():
        assert store.claims.first_seen("front", claim, now)
        store.audit.record(Entry("accept", now, claim=claim))


def logged(store):
    return {entry.claim for entry in store.audit.entries(event="accept")}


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
