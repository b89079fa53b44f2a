"""A second credential after a near miss, through a real broker and a real store."""

import gc
import json
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest
from servers import wait_until
from sqlalchemy import update
from tones import ToneAttempt

from vfstream.access.lockout import Lockout, Policy, Strike
from vfstream.access.rules import Claim, RejectedVisit
from vfstream.door import fallback
from vfstream.engine.engine import Engine
from vfstream.people.admin import Admin
from vfstream.people.history import History
from vfstream.store import Entry
from vfstream.store.schema import rejected_visits

DOOR = {"claims": ["name", "card", "pin"], "fallback": True, "unlock": {"topic": "lock/front", "payload": "$speaker"}}
PIN = "482913"
CLAIMS = {"name": {}, "card": {"speaker": None, "card": "A1"}, "pin": {"speaker": None, "pin": PIN}}
PATIENT = {"failures": 100}


@pytest.fixture
def start(site):
    def start(door=DOOR, **settings):
        site.node = site.start(door, **{"lockout": PATIENT} | settings)
        admin = Admin(site.store, site.node.daemon.config)
        admin.add_card("alice", "A1"), admin.set_pin("alice", PIN), admin.add_card("bob", "B2")
        return admin

    return start


def reject(controller, first="card", voice="hoarse"):
    prompt = controller.prompted(**CLAIMS[first])
    controller.speak(voice)
    decision = controller.decision(prompt["id"])
    assert decision["reason"] == "no_match"
    return decision


def adaptation(site):
    return site.store.vault.takes(site.store.roster.stamp("alice")).adaptation


@pytest.mark.parametrize(("first", "second"), [("card", "pin"), ("pin", "card"), ("name", "card"), ("name", "pin")])
def test_another_credential_opens_once_after_a_near_miss_and_teaches(site, controller, start, first, second):
    start()
    rejection = reject(controller, first)
    accept = controller.decision(controller.claim(**CLAIMS[second]))
    assert [accept[key] for key in ("decision", "reason", "speaker", "score")] == ["accept", "fallback", "alice", None]
    assert [entry.detail for entry in site.audit(event="accept")] == [f"after the claim {rejection['id']}"]
    assert not any(lockout.failures for lockout in site.store.lockouts.all().values())
    assert [(row.accepted, row.fallbacks, row.refused) for row in History(site.store).report().visits] == [(1, 1, 1)]
    assert controller.visit("stranger", **CLAIMS[second]) == "no_match"
    assert controller.all("lock/front") == [b"alice"]
    wait_until(lambda: [take.confirmed for take in adaptation(site)] == [True])


def test_a_far_voice_gets_the_same_rejection_and_the_same_words(site, controller, start):
    start(DOOR | {"say": {"preset": "hermes", "site": "hall", "seconds": 0.01}})
    seen = []
    for voice in ("hoarse", "stranger"):
        prompt = controller.prompted(**CLAIMS["card"])
        wait_until(lambda: site.node.daemon.doors["front"].view().state == "listening")
        controller.speak(voice)
        decision = controller.decision(prompt["id"]) | dict.fromkeys(["id", "time", "expires"])
        seen.append((decision, json.loads(controller.until("hermes/tts/say", b"recognised"))["text"]))
    assert seen[0] == seen[1]
    assert (seen[0][0]["fallback"], seen[0][1]) == (["pin"], "Voice not recognised. Please enter your PIN")
    assert controller.prompted(**CLAIMS["pin"])


def test_only_what_the_person_has_is_offered_and_nothing_by_default(site, controller, start):
    start(doors={"back": {"claims": DOOR["claims"]}})
    offers = []
    for door, claim in [
        ("front", {}),
        ("front", {"speaker": None, "card": "B2"}),
        ("front", {"speaker": "bob"}),
        ("back", {}),
    ]:
        prompt = controller.prompted(door=door, **claim)
        controller.speak("hoarse", door)
        offers.append(controller.decision(prompt["id"], door).get("fallback"))
    assert offers == [["card", "pin"], None, ["card"], None]
    assert controller.prompted(door="back", **CLAIMS["pin"])


def test_any_other_claim_starts_a_visit_and_uses_up_the_near_miss(site, controller, start):
    start()
    for other in (CLAIMS["card"], CLAIMS["name"], {"speaker": "bob"}):
        reject(controller)
        assert controller.visit("crash", **other) == "error"
        assert controller.visit("stranger", **CLAIMS["pin"]) == "no_match"
    reject(controller, "name")
    assert controller.visit("stranger", None, card="B2") == "no_match"
    reject(controller)
    assert controller.refused(None, pin="000001") == "unknown_speaker"
    assert controller.visit("stranger", **CLAIMS["pin"]) == "no_match"
    assert controller.all("lock/front") == adaptation(site) == []


def test_rights_credentials_and_lockouts_count_as_they_are_at_the_second_claim(site, controller, start):
    admin = start()
    reject(controller)
    admin.suspend("alice")
    assert controller.refused(**CLAIMS["pin"]) == "not_allowed"
    admin.resume("alice")
    reject(controller, "name")
    used_up = Lockout(strikes=(Strike(site.store.lockouts.now(), "front", tries=300),))
    site.store.lockouts.update("holder", "alice", lambda _: used_up._replace(updated=used_up.strikes[0].time))
    assert controller.refused(**CLAIMS["pin"]) == "locked_out"
    site.store.lockouts.clear("holder", "alice")
    reject(controller)
    admin.remove_card("A1")
    assert controller.visit("stranger", **CLAIMS["pin"]) == "no_match"
    assert controller.all("lock/front") == []


def test_a_change_between_the_second_claim_and_its_commit_counts(site, controller, start, monkeypatch):
    admin = start()
    reject(controller)
    register = site.node.daemon.services.store._register
    monkeypatch.setattr(
        site.node.daemon.services.store, "_register", lambda *a: (register(*a), admin.remove_card("A1"))[0]
    )
    assert controller.refused(**CLAIMS["pin"]) == "not_allowed"
    assert controller.all("lock/front") == []


def test_a_claim_that_may_have_waited_gets_an_ordinary_visit(site, controller, start, monkeypatch):
    start()
    reject(controller)
    claims = site.node.daemon.doors["front"].session.claims
    monkeypatch.setattr(claims, "read", lambda payload, read=claims.read, **_: read(payload, may_have_waited=True))
    assert controller.visit("stranger", **CLAIMS["pin"]) == "no_match"


def test_a_pin_that_may_have_been_guessed_confirms_no_narrow_miss(site, controller, start):
    start()
    guesses = Strike(site.store.lockouts.now() - 60, "back", tries=1000)
    site.store.lockouts.update("pin", "back", lambda lockout: Policy().add("pin", lockout, guesses))
    for first, second in [("name", "pin"), ("pin", "card")]:
        reject(controller, first)
        assert controller.visit("stranger", **CLAIMS[second]) == "no_match"
    reject(controller, "name")
    assert controller.refused(**CLAIMS["card"]) == "fallback"


def test_the_offer_and_the_audio_end_together(site, controller, start, monkeypatch):
    audio = []

    def near_miss(attempt, original=ToneAttempt.near_miss):
        if found := original(attempt):
            audio.extend(map(weakref.ref, (attempt, found.take)))
        return found

    monkeypatch.setattr(ToneAttempt, "near_miss", near_miss)
    for module in ("door.session", "store.doors"):
        monkeypatch.setattr(f"vfstream.{module}.FALLBACK_SECONDS", 0.3)
    start()
    gc.disable()
    try:
        reject(controller)
        site.engine.attempts.clear()
        wait_until(lambda: [reference() for reference in audio] == [None, None], 10)
    finally:
        gc.enable()
    time.sleep(0.05)
    assert controller.visit("stranger", **CLAIMS["pin"]) == "no_match"


@pytest.mark.parametrize(("name", "days", "counts"), [("alice", 0, True), ("alice", 31, False), ("bob", 0, False)])
def test_an_earlier_fallback_with_the_same_claim_id_confirms_no_take(site, name, days, counts):
    moment, detail = time.time() - days * 86400, fallback.log_detail("c1")
    site.store.audit.record(Entry("accept", moment, name, "front", reason="fallback", detail=detail))
    assert fallback.was_confirmed(site.store, "front", Claim("c1", "alice")) is counts


def test_a_record_counts_only_as_the_daemon_wrote_it(site):
    visit, visits = RejectedVisit("c1", "card", "", fallback.NOT_NEAR), site.store.rejected_visits
    for change in ({"door": "back"}, {"time": rejected_visits.c.time - 1}, {"data": json.dumps(visit).encode()}):
        visits.put("front", visit)
        with site.store.database.write() as connection:
            connection.execute(update(rejected_visits).values(change))
        assert visits.take("front") is visits.take("back") is None
    visits.put("front", visit), visits.prune()
    assert [visits.take("front"), visits.take("front")] == [visit, None]


@pytest.mark.parametrize("kind", ["sqlite", "postgresql"])
def test_two_nodes_give_one_unlock_whichever_gets_the_second_credential(request, site, controller, start, kind):
    if kind == "postgresql":
        site.use_store(request.getfixturevalue("postgresql_url"))
    start(node="one")
    reject(controller, "name")
    start(node="two")
    controller.claim(**CLAIMS["card"])
    wait_until(lambda: controller.all("lock/front"))
    assert controller.visit("stranger", **CLAIMS["pin"]) == "no_match"
    wait_until(lambda: len(adaptation(site)) == 1)
    assert controller.all("lock/front") == [b"alice"]
    with ThreadPoolExecutor(4) as nodes:
        for _ in range(10):
            site.store.rejected_visits.put("front", RejectedVisit("c1", "card", "", 0.05))
            assert sum(map(bool, nodes.map(site.store.rejected_visits.take, ["front"] * 4))) == 1


def test_a_real_far_voice_gets_three_prompts_and_its_audio_is_let_go(
    site, controller, start, builtin_engine, monkeypatch
):
    scorers = []

    def attempt(*args, original=Engine.attempt, **options):
        scorers.append(weakref.ref(scorer := original(*args, **options)))
        return scorer

    monkeypatch.setattr(Engine, "attempt", attempt)
    site.use_real_voices(builtin_engine, "none")
    start()
    gc.disable()
    try:
        assert reject(controller, voice="stranger")["fallback"] == ["pin"]
        wait_until(lambda: scorers[0]() is None, 10)
    finally:
        gc.enable()
    assert len(controller.all("vfstream/door/front/prompt")) == 3
