"""After each fault: no wrong accept, nobody lost, bounded memory, and service without anyone's help.

benchmarks/faults.py runs these with many more rounds.
"""

import json
import os
import random
import resource
import signal
import threading
import time

import numpy as np
import pytest
from servers import wait_until
from tones import pcm, tone

from vfstream.door import claims, commit
from vfstream.engine.voiceprint import Voiceprint
from vfstream.sources import source
from vfstream.store import Store

ROUNDS = int(os.environ.get("FAULT_ROUNDS", "2"))
SEED = int(os.environ.get("FAULT_SEED", "0"))
LOCK = {"claims": ["name"], "unlock": {"topic": "lock/front", "payload": "$id"}}
NO_LOCKOUT = {"failures": 10**6}
"""Also for long runs of faults, since those past a daily number count as failures."""
STATUS = "vfstream/node/one/status"

pytestmark = pytest.mark.usefixtures("each_engine")


@pytest.mark.usefixtures("mosquitto")
def test_the_broker_is_killed_in_mid_attempt(site, controller):
    rng, good = random.Random(SEED), []
    node = site.start(LOCK, lockout=NO_LOCKOUT)
    for _ in range(ROUNDS):
        prompt = controller.prompted()
        controller.speak("alice", seconds=rng.uniform(0, 0.6))
        site.broker.kill()
        wait_until(lambda: site.audit()[-1:] and site.audit()[-1].claim == prompt["id"])  # noqa: B023
        assert site.audit()[-1].reason == "audio_fault"
        site.broker.start()
        controller.next("subscribed")
        wait_until(lambda: node.daemon.connected)
        controller.speak("alice")
        good.append(controller.prompted()["id"])
        controller.speak("alice")
        assert controller.next("lock/front").decode() == good[-1]
    assert [payload.decode() for payload in controller.all("lock/front")] == good
    assert controller.all(STATUS)[-1] == b"online"
    assert node.count("decisions_total", "front", "reject", "audio_fault") == ROUNDS


@pytest.mark.parametrize("deleted", [False, True])
@pytest.mark.usefixtures("mosquitto")
def test_a_broker_that_stalls_just_after_the_last_chunk(site, controller, monkeypatch, deleted):
    """It gets no unlock to deliver late, and whoever is deleted meanwhile is not accepted when it resumes."""
    check = commit.Committer._check

    def stall_first(*args):
        site.broker._process.send_signal(signal.SIGSTOP)
        stalled.set()
        return check(*args)

    stalled = threading.Event()
    monkeypatch.setattr(commit.Committer, "_check", stall_first)
    monkeypatch.setattr(commit, "ROUND_TRIP_SECONDS", 60 if deleted else 0.3)
    monkeypatch.setattr(commit, "ACCEPT_SECONDS", 60)
    site.start(LOCK)
    controller.prompted()
    controller.speak("alice")
    assert stalled.wait(60)
    site.people.delete("alice") if deleted else wait_until(site.audit)
    site.broker._process.send_signal(signal.SIGCONT)
    assert controller.event("decision")["reason"] == ("unknown_speaker" if deleted else "error")
    assert controller.all("lock/front") == site.audit(event="accept") == []


def test_kill_9_in_mid_attempt_leaves_a_strike_and_one_decision(site, controller):
    site.write()
    node = site.spawn()
    prompt = controller.prompted()
    node.stop()
    controller.until(STATUS, b"offline")
    site.spawn()
    assert controller.decision(prompt["id"])["reason"] == "error"
    assert site.store.lockouts.get("person", "alice").failures == 1
    assert controller.visit() == "match"


def test_kill_9_during_adaptation(site, controller, each_engine):
    rng, landed = random.Random(SEED), 0
    site.write(LOCK)
    for _ in range(ROUNDS):
        site.people.undo_adaptation("alice")
        node = site.spawn()
        assert controller.visit() == "match"
        time.sleep(rng.uniform(0, 0.025 if each_engine == "scripted" else 1.5))
        node.stop()
        with Store(site.location) as store:
            stamp = store.roster.stamp("alice")
            takes, stored = store.vault.takes(stamp), store.vault.voiceprint(stamp, site.engine.fingerprint)
        expected = site.engine.enrol(takes.enrolment, takes.adaptation, vetted=True).arrays
        for name, array in Voiceprint.from_bytes(stored).arrays.items() if stored else ():
            # The 8-bit network magnifies a stored take's rounding. A take more or less moves the digits far further.
            assert np.allclose(array, expected[name], atol=0.03), name
        landed += len(takes.adaptation)
    print(f"{landed} of {ROUNDS} adaptations were complete, and the rest had left no trace")
    assert len(controller.all("lock/front")) <= len(site.audit(event="accept")) == ROUNDS


def test_a_full_disk(site, controller):
    """A file size limit of zero fails each of the daemon's writes."""
    site.write(LOCK, lockout=NO_LOCKOUT)
    node = site.spawn()
    limits = resource.prlimit(node.process.pid, resource.RLIMIT_FSIZE)
    for _ in range(ROUNDS):
        prompt = controller.prompted()
        resource.prlimit(node.process.pid, resource.RLIMIT_FSIZE, (0, limits[1]))
        controller.speak("alice")
        assert controller.decision(prompt["id"])["reason"] == "error"
        refused = controller.claim()
        assert controller.decision(refused)["reason"] == "error"
        resource.prlimit(node.process.pid, resource.RLIMIT_FSIZE, limits)
        controller.claim(id=refused)
        assert controller.visit() == "match"
        assert controller.next("lock/front").decode() not in (prompt["id"], refused)
    assert [entry.reason for entry in site.audit()] == ["error", "error", "match"] * ROUNDS


def malformed(rng):
    if rng.random() < 0.3:
        return rng.choice([b"", b"RIFF\0\0\0\0WAVEfmt ", b"[" * 3000, b'{"id":']) + rng.randbytes(rng.randrange(60))
    junk = [None, True, 1e999, -1, "", "\0", "\ud800", "x" * 500, [], {"id": {}}, "alice\n"]
    claim = {"id": rng.choice([*junk, f"m{rng.random()}"]), rng.choice(["speaker", "card"]): rng.choice(junk[1:])}
    return json.dumps(claim).encode()[: rng.choice([None, None, rng.randrange(30)])]


@pytest.mark.usefixtures("mosquitto")  # Only MQTT 5 keeps the oversized message out of the daemon's memory.
def test_ten_thousand_malformed_messages_and_an_oversized_one(site, controller):
    rng = random.Random(SEED)
    settings = {"lockout": NO_LOCKOUT, "adapt": False}
    site.write(LOCK, {"back": {"challenge": "none", "audio": {"always": True}}}, **settings)
    node = site.spawn()
    assert controller.visit() == "match"
    before = node.megabytes("VmHWM")
    for _ in range(10 * ROUNDS):
        for _ in range(500):
            controller.client.publish(f"vfstream/door/{rng.choice(['front/claim', 'back/audio'])}", malformed(rng))
        assert controller.refused("nobody") == "unknown_speaker"
        time.sleep(0.07)  # keeps under the limits of rate, so that every message is parsed

    prompt = controller.prompted()
    controller.client.publish("vfstream/door/front/claim", bytes(50 << 20))
    controller.client.publish("vfstream/door/front/audio", pcm(tone("alice")) * 100)
    assert controller.decision(prompt["id"])["reason"] == "audio_fault"
    assert controller.visit() == "match"
    growth = node.megabytes("VmHWM") - before
    print(f"peak memory grew by {growth:.1f} MB")
    assert growth < 30
    assert len(site.audit(event="accept")) == 2
    assert "Traceback" not in "".join(node.log)
    assert len(node.log) < 500 * ROUNDS


def test_a_flood_on_one_door(site, controller, monkeypatch):
    monkeypatch.setattr(source, "FLOOD_SECONDS", 0.5)
    monkeypatch.setattr(source, "MAX_MESSAGES_PER_SECOND", 500)  # which even a crowded machine reaches
    node = site.start(doors={"back": {"audio": {"always": True}}}, lockout=NO_LOCKOUT)
    flooder, stop = site.new_controller(), threading.Event()

    def flood():
        while not stop.is_set():
            flooder.send(bytes(640 * 200), "back")
            flooder.all("ping")

    (thread := threading.Thread(target=flood)).start()
    try:
        controller.problem("far more audio", "back")
        assert [controller.visit() for _ in range(5 * ROUNDS)] == ["match"] * 5 * ROUNDS
    finally:
        stop.set()
        thread.join()
    assert node.count("dropped_total", "back", "flood") > 0
    second = pcm(tone("stranger", 1))  # in real time: a steady pace of any other kind is a wrong sample rate
    wait_until(lambda: controller.send(second, "back", 3200, 0.1) or not node.daemon.doors["back"].view().problem)
    assert controller.visit(door="back") == "match"


def test_a_flood_of_claims_is_answered_up_to_a_limit(site, controller, monkeypatch):
    monkeypatch.setattr(claims, "MAX_CLAIMS", 50)
    node = site.start(doors={"back": {}})
    with site.store.transaction():  # holds the door up
        for _ in range(200):
            controller.claim("nobody", "back")
        wait_until(lambda: node.count("dropped_total", "back", "claim_flood") >= 149)
    assert controller.visit() == "match"
    wait_until(lambda: len(site.audit(door="back")) + node.count("dropped_total", "back", "claim_flood") == 200)


def test_a_stop_soon_after_an_accept_is_clean(site, controller):
    rng = random.Random(SEED)
    site.write(LOCK, lockout=NO_LOCKOUT)
    for _ in range(ROUNDS):
        site.people.undo_adaptation("alice")
        node = site.spawn()
        assert controller.visit() == "match"
        controller.prompted()  # a visit in progress has a subscription to give up
        time.sleep(rng.uniform(0, 0.2))
        node.process.terminate()
        assert node.process.wait(60) == 0
        assert controller.all(STATUS)[-1] == b"offline"
        assert "Traceback" not in "".join(node.log)
