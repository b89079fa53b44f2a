from concurrent.futures import ThreadPoolExecutor

import pytest
from servers import wait_until

from vfstream.store import Entry, Lockout, doors


def at_once(job, arguments):
    with ThreadPoolExecutor(len(arguments)) as pool:
        return list(pool.map(job, arguments))


def test_a_claim_id_is_new_once_across_nodes_and_restarts(reopen):
    nodes = [reopen() for _ in range(4)]
    results = at_once(lambda node: [node.claims.first_seen("front", f"c{n}", 100) for n in range(10)], nodes)
    assert [sum(column) for column in zip(*results, strict=True)] == [1] * 10
    assert not reopen().claims.first_seen("front", "c1", 200)
    assert nodes[0].claims.first_seen("back", "c1", 200)
    assert nodes[0].claims.first_seen("front", "\0\ud800" * 9999, 200)


def test_a_claim_left_open_by_a_crash_is_decided_once(store, reopen):
    for claim, node in [("c1", "a"), ("c2", "a"), ("c3", "b")]:
        store.claims.first_seen("front", claim, 1, node)
    assert store.claims.close("front", "c1")
    claims = reopen().claims
    assert claims.left_open("a") == [("front", "c2")]
    assert [claims.close("front", claim) for claim in ("c1", "c2", "c2", "never")] == [False, True, False, False]
    assert claims.left_open("a") == []


def test_claim_ids_are_bounded_in_age_and_number(store, monkeypatch):
    monkeypatch.setattr(doors, "MAX_CLAIM_IDS", 2)
    for moment in (1, 2, 3):
        store.claims.first_seen("front", str(moment), moment)
    store.prune(4)
    assert [store.claims.first_seen("front", claim, 5) for claim in "123"] == [True, False, False]
    for day in range(1, 32):
        store.audit.record(Entry("reject", day * 86400))
    store.prune(31 * 86400)
    assert store.claims.first_seen("front", "3", 6)


def test_no_failure_is_lost_when_nodes_count_at_once(reopen):
    def fail(node):
        for _ in range(10):
            node.lockouts.update("person", "alice", lambda state: Lockout(state.failures + 1, 5, 9))

    at_once(fail, [reopen() for _ in range(4)])
    assert reopen().lockouts.all() == {("person", "alice"): Lockout(40, 5, 9)}


def test_clearing_a_lockout_is_logged_and_touches_no_other(store):
    for kind in ("person", "door"):
        store.lockouts.update(kind, "x", lambda _: Lockout(5, 1, 2))
    assert store.lockouts.clear("door", "x", actor="keeper")
    assert not store.lockouts.clear("door", "x")
    assert store.lockouts.get("door", "x") == Lockout()
    assert list(store.lockouts.all()) == [("person", "x")]
    assert [(e.event, e.door, e.actor) for e in store.audit.entries()] == [("clear_lockout", "x", "keeper")]
    store.lockouts.update("person", "x", lambda _: Lockout())
    assert store.lockouts.all() == {}


def test_one_node_holds_a_door_until_it_lets_go_or_stops_renewing(reopen):
    nodes = {name: reopen() for name in "abcd"}
    won = at_once(lambda name: nodes[name].leases.acquire("front", name, 600), "abcd")
    assert sum(won) == 1
    lessee, leases = "abcd"[won.index(True)], nodes["a"].leases
    leases.release("front", "other")
    assert not leases.acquire("front", "other", 600)
    assert leases.acquire("front", lessee, 0.05)
    wait_until(lambda: leases.acquire("front", "other", 600))
    assert not leases.acquire("front", lessee, 600)
    leases.release("front", "other")
    assert leases.acquire("front", lessee, 600)
    assert leases.acquire("front", "other", 600, priority=True)
    assert not leases.acquire("front", lessee, 600, priority=True)


def test_a_transaction_is_all_or_nothing(store):
    def visit():
        with store.transaction():
            store.claims.first_seen("front", "c1", 1)
            store.lockouts.update("door", "front", lambda _: Lockout(1, 1, 1))
            store.audit.record(Entry("accept", 1))
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        visit()
    assert (store.lockouts.all(), list(store.audit.entries())) == ({}, [])
    assert store.claims.first_seen("front", "c1", 1)
