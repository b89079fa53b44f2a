"""The log explains a refusal and an outage."""

import time

from vfstream.access.rules import Claim, Rules
from vfstream.people.admin import Admin
from vfstream.people.refusals import explain_refusal


def test_a_start_a_crash_and_a_stop_are_logged(site):
    site.write()
    node = site.spawn()
    node.logged("serves front")
    node.process.kill()
    node.process.wait(60)
    site.store.clock.tick()
    for _ in range(2):
        node = site.spawn()
        node.logged("serves front")
        node.process.terminate()
        assert node.process.wait(60) == 0
    runs = [entry for entry in site.store.audit.entries() if entry.actor == "one"]
    assert [entry.event for entry in runs] == ["start", "crash", "start", "stop", "start", "stop"]
    assert "last in use at about" in runs[1].detail
    assert runs[-1].detail == "SIGTERM"
    assert not site.store.audit.left_running("two")


def test_each_cause_of_not_allowed_has_its_own_detail(site):
    rules, claim = Rules("front", frozenset(), from_store=True), Claim("c", "alice")
    admin = Admin(site.store)

    def cause(claim=claim, rules=rules, now=None):
        return explain_refusal(site.store, rules, claim, now or time.time())

    assert cause() == "no right to this door"
    assert cause(Claim("c", card="1")) == "the door does not take cards"
    assert cause(rules=Rules("front", frozenset({"bob"}))) == "not in the door's allow list"
    cards = Rules("front", None, frozenset({"card", "anyone"}))
    assert "somebody else" in cause(Claim("c", "bob", "1", holder="alice"), cards)
    assert "nobody had a right" in cause(Claim("c"), cards)
    admin.add_person("newcomer")
    assert cause(Claim("c", "newcomer")) == "waiting to enrol"
    admin.grant("alice", "front", start="2099-01-01T00:00Z")
    assert cause() == "not valid before 2099-01-01T00:00:00+00:00"
    admin.grant("alice", "front", start="now", hours="mon 08:00-09:00")
    assert cause(now=4070908800 + 86400) == "outside the hours mon 08:00-09:00"  # a Friday
    assert cause(now=1000) == "the clock is not set"
    admin.grant("alice", "front", until="2020-01-01T00:00Z")
    assert cause() == "expired at 2020-01-01T00:00:00+00:00"
    admin.revoke("alice", "front")
    assert cause().startswith("revoked at 20")
    assert cause(Claim("c", "bob")) == "no right to this door"
    admin.grant("staff", "front", group=True)
    admin.join("staff", "alice", "bob")
    admin.leave("staff", "alice")
    assert cause().startswith("left the group staff at 20")
    admin.revoke("staff", "front", group=True)
    assert cause(Claim("c", "bob")).endswith("(group staff)")
    admin.suspend("alice")
    assert cause() == "suspended"
