"""Claims, prompts, locks and lockout, through a real broker and a real store."""

import hashlib
import hmac
import json
import threading
import time
from datetime import UTC, datetime

import pytest
from servers import wait_until
from tones import pcm

from vfstream.demo.voices import hiss
from vfstream.door import commit
from vfstream.mqtt.messages import sign

LOCK = {"claims": ["name"], "unlock": {"topic": "lock/front", "payload": "open for $speaker"}}


@pytest.mark.usefixtures("mosquitto")  # The embedded broker lacks MQTT 5, and raises a message's QoS.
@pytest.mark.parametrize("protocol", ["3.1.1", "5"])
def test_the_owner_opens_the_lock_once_and_a_stranger_does_not(site, controller, protocol):
    site.start(LOCK, mqtt={"protocol": protocol})
    prompt = controller.prompted()
    assert len(set(prompt["digits"])) == 5
    assert datetime.fromisoformat(prompt["expires"]) > datetime.now(UTC)
    controller.speak("alice")
    accept = controller.event("decision")
    assert [entry.event for entry in site.audit()] == ["accept"]
    times = [datetime.fromisoformat(accept.pop(key)) for key in ("time", "expires")]
    assert round((times[1] - times[0]).total_seconds()) == 5
    assert accept == {"id": prompt["id"], "speaker": "alice", "decision": "accept", "reason": "match"} | {
        "score": 9.0,
        "speech_seconds": 0.64,
    }
    controller.prompted()
    controller.speak("stranger")
    reject = controller.event("decision")
    assert (reject["decision"], reject["reason"], reject["score"]) == ("reject", "no_match", None)
    assert site.audit()[-1].score == -3.0
    assert controller.all("lock/front") == [b"open for alice"]
    assert {message.qos for message in controller.seen if b"accept" in message.payload or "lock" in message.topic} == {
        0
    }
    assert {message.topic.rpartition("/")[2] for message in site.new_controller().seen} <= {"status"}


def test_refusals_come_without_a_prompt_or_a_strike(site, controller):
    site.start({"allow": ["alice", "carol"]})
    reasons = [controller.refused(name) for name in ("nobody", "bob", None, "carol", ["alice"])]
    assert reasons == ["unknown_speaker", "not_allowed", "not_allowed", "no_digits", "error"]
    assert controller.all("vfstream/door/front/prompt") == []
    assert site.store.lockouts.all() == {}


def test_a_second_claim_is_busy_and_other_doors_go_on(site, controller):
    site.start(doors={"back": {}})
    first = controller.prompted()
    controller.speak("alice", seconds=0.32)
    assert controller.refused("bob") == "busy"
    assert controller.visit("bob", "bob", door="back") == "match"
    controller.speak("alice", seconds=0.32)
    assert controller.decision(first["id"])["reason"] == "match"


def test_only_audio_after_the_prompt_counts(site, controller):
    site.start({"audio": {"always": True}})
    controller.speak("alice")
    assert controller.visit("stranger") == "no_match"


def test_without_a_challenge_speech_may_follow_the_claim_at_once(site, controller):
    site.start({"challenge": "none"})
    controller.speak("stranger")
    claim_id = controller.claim()
    controller.speak("alice")
    assert controller.decision(claim_id)["reason"] == "match"
    assert site.engine.attempts[0].samples == 10240


def test_further_prompts_are_fresh_and_each_unpassed_one_counts(site, controller):
    site.start()
    for prompts_given in (3, 2):
        controller.claim()
        prompts = set()
        for _ in range(prompts_given):
            prompts.add(controller.event("prompt")["digits"])
            controller.speak("wrong digits")
        assert (controller.event("decision")["reason"], len(prompts)) == ("wrong_prompt", prompts_given)
    assert controller.refused() == "locked_out"


def test_silence_locks_out_across_a_restart_until_it_is_cleared(site, controller):
    node = site.start({"answer_seconds": 0.5}, lockout=(lockout := {"first_seconds": 900}))
    for _ in range(5):
        claim = controller.prompted()["id"]
        controller.send(pcm(hiss(2560)), size=5120)
        assert controller.decision(claim)["reason"] == "no_speech"
    assert controller.refused() == "locked_out"
    node.stop()
    front = {"cards": {"B0": "bob", "A1": "alice"}, "claims": ["name", "card"]}
    site.start(front, {"back": {"claims": ["anyone"]}}, lockout=lockout)
    refusal = controller.decision(controller.claim())
    assert (refusal["reason"], 800 < refusal["wait_seconds"] <= 900) == ("locked_out", True)
    assert controller.visit("bob", "bob") == controller.visit("alice", None, card="a1") == "match"
    assert controller.visit("alice", None, door="back") == "match"
    site.store.lockouts.clear("person", "alice")
    assert controller.visit() == "match"


def test_an_accept_ends_the_persons_backoff(site, controller):
    site.start()
    assert [controller.visit(voice) for voice in (["stranger"] * 4 + ["alice"]) * 2].count("match") == 2


def test_enrolments_and_deletions_count_at_once(site, controller):
    site.start(LOCK)
    prompt = controller.prompted()
    site.people.delete("alice")
    controller.speak("alice")
    assert controller.decision(prompt["id"])["reason"] == "unknown_speaker"
    assert controller.all("lock/front") == []


def test_retained_messages_and_repeated_ids_are_ignored_also_after_a_restart(site, controller):
    old = json.dumps({"id": "old", "speaker": "alice"})
    controller.client.publish("vfstream/door/front/claim", old, qos=1, retain=True).wait_for_publish()
    controller.client.publish("vfstream/door/front/audio", b"RIFF....WAVE", qos=1, retain=True).wait_for_publish()
    node = site.start()
    controller.prompted(id="once")
    controller.claim(id="once")
    controller.speak("alice")
    controller.decision("once")
    node.stop()
    site.start()
    controller.claim(id="once")
    assert controller.visit(id="next") == "match"
    assert [json.loads(each)["id"] for each in controller.all("vfstream/door/front/decision")] == ["once", "next"]


def test_listening_starts_when_the_prompt_has_been_spoken(site, controller):
    site.start({"say": {"preset": "hermes", "site": "hall", "seconds": 60}})
    prompt = controller.prompted()
    said = json.loads(controller.next("hermes/tts/say"))
    assert (said["siteId"], said["text"]) == ("hall", "Please say " + ", ".join(prompt["digits"]))
    controller.client.publish("hermes/tts/sayFinished", json.dumps({"id": "another"}))
    controller.speak("stranger")
    controller.client.publish("hermes/tts/sayFinished", json.dumps({"id": said["id"]}))
    controller.speak("alice")
    assert controller.event("decision")["reason"] == "match"


def test_signed_claims_and_decisions(site, controller):
    (site.folder / "key").write_text("k" * 32 + "\r\n")
    site.start({"hmac_key_file": "key"})
    controller.claim(id="s1")
    now = datetime.now(UTC).isoformat()
    controller.prompted(id="s1", time=now, sig=sign(b"k" * 32, "claim", "front", "s1", "alice", None, now))
    controller.speak("alice")
    decision = controller.event("decision")
    signed = f"decision\nfront\ns1\naccept\nmatch\nalice\n{decision['expires']}"
    assert decision["sig"] == hmac.new(b"k" * 32, signed.encode(), hashlib.sha256).hexdigest()


def test_a_failing_model_rejects_and_the_door_lives_on(site, controller):
    site.start()
    assert [controller.visit("crash"), controller.visit()] == ["error", "match"]


def test_an_accept_that_the_store_holds_up_is_never_sent(site, controller, monkeypatch):
    monkeypatch.setattr(commit, "ACCEPT_SECONDS", 0.2)
    site.start(LOCK)
    controller.prompted()
    with site.store.transaction():
        controller.speak("alice")
        wait_until(lambda: site.engine.attempts[0].samples == 10240)
        time.sleep(0.3)
    assert controller.event("decision")["reason"] == site.audit()[-1].reason == "error"
    assert controller.all("lock/front") == []


@pytest.mark.parametrize("adapt", [True, False])
def test_a_wide_accept_adapts_the_voiceprint_unless_that_is_off(site, controller, adapt):
    node = site.start(adapt=adapt)
    assert [controller.visit(), controller.refused("nobody")] == ["match", "unknown_speaker"]
    wait_until(lambda: not node.daemon.services.adaptation)
    assert site.people.undo_adaptation("alice") == adapt


def test_a_claim_waits_for_its_whole_cohort_while_voiceprints_are_rebuilt(site, controller, monkeypatch):
    enrol, go_on = site.engine.enrol, threading.Event()
    monkeypatch.setattr("vfstream.people.candidates.REBUILD_WAIT_SECONDS", 0.2)

    def held(takes, adaptation=(), **_):
        assert go_on.wait(60)
        return enrol(takes, adaptation)

    site.engine.fingerprint, site.engine.enrol = "after an upgrade", held
    site.start()
    assert controller.refused("bob") == "error"
    assert "rebuilt" in site.audit()[-1].detail
    go_on.set()
    wait_until(lambda: not site.people.stale())
    assert controller.visit("bob", "bob") == "match"
