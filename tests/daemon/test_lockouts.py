"""A fault or a passer-by keeps no resident out, through a real broker and a real store."""

import pytest
from tones import ToneEngine, tone

from vfstream.access.lockout import PIN_SECONDS, Policy, Strike
from vfstream.engine.outcome import Take
from vfstream.people.admin import Admin

PIN = "482913"
SLOW = {"first_seconds": 900}


def test_a_door_without_audio_limits_its_prompts_and_locks_nobody_out_elsewhere(site, controller):
    both = {"claims": ["name", "card"], "cards": {"A1": "alice"}}
    site.start(both | {"answer_seconds": 0.05}, {"back": both}, lockout=SLOW | {"failures": 1})
    for claim in ({}, {"speaker": None, "card": "A1"}):
        assert [controller.refused(**claim) for _ in range(7)] == ["audio_fault"] * 6 + ["locked_out"]
    assert controller.visit(door="back") == controller.visit("alice", None, "back", card="A1") == "match"


def test_taps_and_cancels_without_a_name_lock_nobody_out(site, controller):
    node = site.start({"claims": ["anyone"]}, lockout=SLOW)

    async def cancel():
        node.daemon.doors["front"].session.cancel()

    for _ in range(12):
        prompt = controller.prompted(None)
        node.run(cancel())
        assert controller.decision(prompt["id"])["reason"] == "cancelled"
    assert controller.visit("alice", None) == "match"


def test_a_name_that_is_locked_out_still_passes_where_no_name_is_asked(site, controller):
    site.start(doors={"back": {"claims": ["anyone"]}}, lockout=SLOW)
    assert [controller.visit("stranger") for _ in range(5)] == ["no_match"] * 5
    assert controller.visit("alice", None, "back") == "match"
    assert controller.refused() == "locked_out"


def test_a_stranger_without_a_name_gets_as_many_tries_as_with_one(site, controller):
    site.start({"claims": ["anyone"]})
    assert [controller.visit("stranger", None) for _ in range(10)] == ["no_match"] * 10
    assert controller.refused(None) == "locked_out"


def test_wrong_pins_hold_up_a_resident_for_seconds(site, controller):
    node = site.start({"claims": ["pin"]}, lockout=SLOW)
    Admin(site.store, node.daemon.config).set_pin("alice", PIN)
    assert [controller.refused(None, pin=f"00000{n}") for n in range(5)] == ["unknown_speaker"] * 5
    refusal = controller.decision(controller.claim(None, pin=PIN))
    assert (refusal["reason"], refusal["wait_seconds"] <= PIN_SECONDS) == ("locked_out", True)

    def age(lockout):
        return lockout._replace(strikes=tuple(s._replace(time=s.time - PIN_SECONDS) for s in lockout.strikes))

    site.store.lockouts.update("pin", "front", age)
    assert controller.visit("alice", None, pin=PIN) == "match"


@pytest.fixture
def rates(monkeypatch):
    rates = []

    def attempt(*args, attempt=ToneEngine.attempt, **options):
        rates.append(options["false_accept_rate"])
        return attempt(*args, **options)

    monkeypatch.setattr(ToneEngine, "attempt", attempt)
    return rates


def test_a_large_site_checks_claims_by_name_at_a_lower_rate_and_cards_as_before(site, controller, rates):
    for number in range(97):
        site.people.enrol(f"p{number}", [Take(tone("carol", 0.2), "0123456789")])
    site.start({"claims": ["name", "card"], "cards": {"A1": "alice"}})
    assert controller.visit() == controller.visit("alice", None, card="A1") == "match"
    assert [round(rate, 6) for rate in rates] == [0.00075, 0.001]


def test_the_days_wrong_pins_at_any_door_lower_the_rate_of_short_pins_alone(site, controller, rates):
    node = site.start({"claims": ["pin", "card"], "cards": {"A1": "alice"}}, {"back": {"claims": ["pin"]}})
    admin = Admin(site.store, node.daemon.config)
    admin.set_pin("alice", PIN), admin.set_pin("bob", PIN + "75")
    assert controller.refused(None, pin="000001") == "unknown_speaker"
    assert controller.visit("alice", None, pin=PIN) == "match"
    guesses = Strike(site.store.lockouts.now() - 60, "back", tries=49_998)
    site.store.lockouts.update("pin", "back", lambda lockout: Policy().add("pin", lockout, guesses))
    assert controller.visit("alice", None, pin=PIN) == controller.visit("bob", None, pin=PIN + "75") == "match"
    assert controller.visit("alice", None, card="A1") == "match"
    assert rates == pytest.approx([0.001, 0.001 / 16, 0.001, 0.001], rel=1e-6)
