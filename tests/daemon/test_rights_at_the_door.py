"""Grants, cards, PINs, passes and lockouts, through a real broker and a real store."""

import json
import logging
import time
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from servers import wait_until
from tones import tone

from vfstream.access.lockout import DAY, Lockout, Strike
from vfstream.access.rules import Claim
from vfstream.cli.checks.files import check_store
from vfstream.door.door import NO_WAY_IN
from vfstream.engine.outcome import Take
from vfstream.mqtt.messages import sign
from vfstream.people.admin import Admin
from vfstream.people.offer import Offer, current_offer

LOCK = {"unlock": {"topic": "lock/front", "payload": "open for $speaker"}}
ALL_CLAIMS = {"claims": ["name", "card", "pin", "anyone"]}
LOCKOUT = "vfstream/door/front/lockout"
PIN = "482913"


@pytest.fixture
def start(site):
    """Starts a daemon whose doors have no `allow` unless they are given one, and returns the administrator's side."""

    def write(front=None, *args, write=site.write, **settings):
        config = json.loads(write(front, *args, **settings).read_text())
        if "allow" not in (front or {}):
            del config["doors"]["front"]["allow"]
        site.path.write_text(json.dumps(config))
        return site.path

    def start(*args, **settings):
        site.node = site.start(*args, **settings)
        return Admin(site.store, site.node.daemon.config, "admin")

    site.write = write
    return start


def offer(site):
    return current_offer(site.store, site.node.daemon.doors["front"].rules)


def strikes(site):
    return {subject: lockout.failures for subject, lockout in site.store.lockouts.all().items() if lockout.failures}


def test_a_door_without_allow_takes_its_people_from_the_store(site, controller, start):
    access = start(ALL_CLAIMS, timezone="Asia/Kathmandu")
    assert [controller.refused(), controller.refused(None)] == ["not_allowed"] * 2
    now = datetime.now(ZoneInfo("Asia/Kathmandu"))
    before, soon, later = (f"{now + timedelta(hours=hours):%H:%M}" for hours in (-1, 1, 2))
    for terms in ({"hours": f"{soon}-{later}"}, {"start": "1d"}, {"until": "2020-01-01"}):
        access.grant("alice", "front", **terms)
        assert controller.refused() == "not_allowed"
        access.revoke("alice", "front")
    access.grant("alice", "front", hours=f"{before}-{soon}", until="1d")
    assert [controller.visit(), controller.visit("alice", None), controller.visit("bob", None)] == [
        "match",
        "match",
        "no_match",
    ]
    access.join("staff", "bob")
    access.grant("staff", "front", group=True)
    assert controller.visit("bob", "bob") == "match"
    assert offer(site) == Offer(["alice", "bob"], card=False, pin=False, anyone=True)
    access.revoke("bob")
    assert controller.refused("bob") == "not_allowed"


@pytest.mark.parametrize("kind", ["sqlite", "postgresql"])
def test_a_change_counts_for_a_visit_under_way(request, site, controller, start, kind):
    if kind == "postgresql":
        site.use_store(request.getfixturevalue("postgresql_url"))
    access = start(LOCK | ALL_CLAIMS)
    for claim, change, reason in [
        ({}, lambda: access.revoke("alice"), "not_allowed"),
        ({"speaker": None}, lambda: access.suspend("alice"), "not_allowed"),
        ({"speaker": None, "card": "04a2"}, lambda: access.remove_card("04A2"), "unknown_speaker"),
        ({"speaker": None, "pin": PIN}, lambda: access.set_pin("alice"), "unknown_speaker"),
    ]:
        access.resume("alice"), access.grant("alice", "front")
        access.add_card("alice", "04:A2"), access.set_pin("alice", PIN)
        prompt = controller.prompted(**claim)
        change()
        controller.speak("alice")
        assert controller.decision(prompt["id"])["reason"] == reason
    assert controller.all("lock/front") == site.audit(event="accept") == []
    assert controller.visit() == "match"


def test_cards_from_the_config_and_the_store_both_count_and_are_logged(site, controller, start):
    access = start({"allow": ["alice", "bob"], "cards": {"A1": "alice"}})
    assert controller.refused(None, card="B2") == "unknown_speaker"
    (unknown,) = access.unknown_cards()
    access.add_card("bob", unknown.number)
    assert access.unknown_cards() == []
    assert controller.visit("alice", None, card="a-1") == controller.visit("bob", None, card="b2") == "match"
    assert [(entry.speaker, entry.card) for entry in site.audit(event="accept")] == [("alice", "a-1"), ("bob", "b2")]
    rules = site.node.daemon.config.rules("front")
    for spellings, holder in [(("b2",), "bob"), (("a1", "b2"), None)]:
        assert site.store.rights.claimant(rules, Claim("c", card="9", card_spellings=spellings))[0].holder == holder


def test_a_name_does_not_bring_a_deleted_persons_doors_and_cards(site, controller, start):
    access = start({"allow": ["alice"], "cards": {"A1": "alice"}, "claims": ["name", "card"]})
    site.people.delete("alice")
    access.rename("bob", "alice")
    assert [controller.refused(), controller.refused(None, card="A1")] == ["not_allowed", "unknown_speaker"]
    assert site.audit()[-1].person is None
    access.confirm_name("alice")
    assert controller.visit("bob", None, card="A1") == "match"


def test_a_pin_makes_the_claim_and_the_voice_confirms_it(site, controller, start, caplog):
    caplog.set_level(logging.DEBUG, "vfstream")
    (site.folder / "key").write_text("k" * 32)
    access = start({"claims": ["pin"]}, {"back": {"claims": ["pin"], "hmac_key_file": "key"}})
    access.grant("alice", "front"), access.set_pin("alice", PIN)
    assert offer(site) == Offer([], card=False, pin=True, anyone=False)
    assert [controller.visit(voice, None, pin=PIN) for voice in ("bob", "alice")] == ["no_match", "match"]
    assert [controller.refused(), controller.refused(None, pin="777123")] == ["not_allowed", "unknown_speaker"]
    assert controller.refused(None, pin=PIN, card="1") == "error"
    now = datetime.now(UTC).isoformat()
    signed = (b"k" * 32, "claim", "back", "s1", None, None, now)
    controller.claim(None, "back", id="s1", time=now, pin="777123", sig=sign(*signed))
    controller.claim(None, "back", id="s1", time=now, pin="777123", sig=sign(*signed, PIN))
    assert controller.visit("alice", None, "back", id="s1", time=now, pin=PIN, sig=sign(*signed, PIN)) == "match"
    said = caplog.text.encode() + b"".join(message.payload for message in controller.seen)
    stored = b"".join(file.read_bytes() for file in site.folder.glob("store.db*"))
    assert [pin for pin in (PIN.encode(), b"777123") if pin in said or pin in stored] == []


def test_wrong_pins_slow_pins_only_and_then_a_right_one_looks_the_same(controller, start):
    access = start({"allow": "all"} | ALL_CLAIMS)
    access.set_pin("alice", PIN), access.add_card("alice", "A1")
    assert [controller.refused(None, pin=f"00000{n}") for n in range(4)] == ["unknown_speaker"] * 4
    assert controller.visit("alice", None, pin=PIN) == "match"
    assert controller.refused(None, pin="000005") == "unknown_speaker"
    replies = [controller.decision(controller.claim(None, pin=pin)) for pin in (PIN, "000006")]
    assert [(reply["reason"], reply["speaker"]) for reply in replies] == [("locked_out", None)] * 2
    assert controller.visit() == controller.visit("alice", None, card="A1") == "match"


def test_a_pass_opens_for_the_card_alone_where_its_holder_has_a_right(site, controller, start):
    access = start(LOCK | ALL_CLAIMS)
    access.add_card("alice", "A1"), access.set_pin("alice", PIN), access.give_pass("alice", "7d")
    assert controller.refused(None, card="A1") == "not_allowed"
    access.grant("alice", "front")
    accept = controller.decision(controller.claim(None, card="A1"))
    assert (accept["decision"], accept["reason"], accept["speaker"], accept["score"]) == (
        "accept",
        "card_only",
        "alice",
        None,
    )
    assert [(entry.reason, entry.card) for entry in site.audit(event="accept")] == [("card_only", "A1")]
    assert controller.visit("bob") == controller.visit("bob", None, pin=PIN) == "no_match"
    access.end_pass("alice")
    assert controller.visit("bob", None, card="A1") == "no_match"
    assert controller.all("lock/front") == [b"open for alice"]


def test_somebody_who_waits_to_enrol_opens_nothing_even_on_a_pass(site, controller, start):
    access = start(LOCK | ALL_CLAIMS | {"allow": "all"})
    access.add_person("dan"), access.add_card("dan", "D1"), access.set_pin("dan", PIN), access.give_pass("dan", "7d")
    assert controller.refused(None, card="D1") == controller.refused(None, pin=PIN) == "not_allowed"
    assert controller.refused("dan") == "not_allowed"
    assert controller.visit() == "match"
    assert controller.all("lock/front") == [b"open for alice"]


def test_a_pass_that_ends_before_the_accept_is_logged_opens_nothing(site, controller, start, monkeypatch):
    access = start(LOCK | {"allow": "all", "claims": ["card"]})
    access.add_card("alice", "A1"), access.give_pass("alice", "1d")
    store = site.node.daemon.services.store

    def register(*args, register=store._register):
        claimed = register(*args)
        access.end_pass("alice")
        return claimed

    monkeypatch.setattr(store, "_register", register)
    assert controller.refused(None, card="A1") == "not_allowed"
    assert controller.all("lock/front") == []


def test_a_stranger_runs_out_of_answers_which_no_accept_gives_back_and_cards_go_on(site, controller, start):
    for name in "defg":
        site.people.enrol(name, [Take(tone("carol"), "0123456789")])
    access = start({"allow": "all"} | ALL_CLAIMS)
    access.add_card("alice", "A1")
    controller.client.subscribe(LOCKOUT)
    assert json.loads(controller.next(LOCKOUT)) == {"locked": False, "until": None, "lockouts": []}
    for name in ["alice", *"defg"]:
        assert controller.visit() == "match"
        assert [controller.visit("stranger", name) for _ in range(4)] == ["no_match"] * 4
    assert [controller.refused("bob"), controller.refused(None)] == ["locked_out"] * 2
    announced = json.loads(controller.until(LOCKOUT, b"true"))
    assert announced["lockouts"] == [{"kind": "door", "name": "front", "until": announced["until"]}]
    assert controller.visit("alice", None, card="A1") == "match"
    assert access.clear_lockout(person="bob") == [("door", "front")]
    controller.until(LOCKOUT, b"false")
    assert controller.visit("bob", "bob") == "match"


def test_a_card_takes_the_door_over_from_a_claim_by_name(site, controller, start):
    start({"allow": "all"} | ALL_CLAIMS).add_card("bob", "B2")
    first = controller.prompted()
    second = controller.prompted(None, card="B2")
    assert controller.decision(first["id"])["reason"] == "busy"
    controller.speak("bob")
    assert controller.decision(second["id"])["reason"] == "match"
    assert strikes(site) == {}


def test_the_doors_own_faults_cost_no_strike_and_a_cancel_no_answer(site, controller, start):
    start({"allow": "all"})
    assert [controller.visit("crash") for _ in range(7)] == ["error"] * 7
    assert strikes(site) == {}
    prompt, session = controller.prompted(), site.node.daemon.doors["front"].session
    assert (session.visit.speaker, session.visit.digits, session.visit.prompts) == ("alice", prompt["digits"], 1)

    async def cancel():
        session.cancel(prompt["id"])

    site.node.run(cancel())
    assert controller.decision(prompt["id"])["reason"] == "cancelled"
    assert [(s.backoff, s.tries) for s in site.store.lockouts.get("person", "alice").strikes[-1:]] == [(True, 0)]


def test_a_lockout_from_a_clock_that_was_ahead_runs_out_in_its_own_time(site, controller, start):
    ahead = time.time() + 365 * DAY
    site.store.lockouts.update("person", "alice", lambda _: Lockout(5, ahead, ahead + 1, (Strike(ahead, "front"),) * 5))
    start({"allow": "all"}, lockout={"first_seconds": 1})
    wait_until(lambda: site.store.lockouts.get("person", "alice").until < time.time())
    assert controller.visit("stranger") == "no_match"
    assert strikes(site)["person", "alice"] == 6


def test_a_door_whose_default_claims_let_nobody_in_says_so(site, start, monkeypatch):
    def reported():
        faults = [found.message for found in check_store(site.node.daemon.config) if found.check == "door front"]
        return site.node.daemon.doors["front"].publisher.problem, faults

    monkeypatch.setattr("vfstream.door.door.CHECK_SECONDS", 0.05)
    access = start(LOCK)
    access.add_card("bob", "B2"), access.grant("alice", "front", start="1d")
    wait_until(lambda: reported() == (NO_WAY_IN, ["allowed, but without a card or a PIN: alice"]))
    access.set_pin("alice", PIN)
    wait_until(lambda: reported() == (None, []))
