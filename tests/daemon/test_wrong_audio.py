"""A door never accepts audio that it reports as wrong, and says what is wrong with it."""

import json
import threading

import numpy as np
import pytest
import soxr
from media import encoded, muxed
from tones import pcm, tone

from vfstream.config import load_config
from vfstream.demo.voices import OWNER, hiss
from vfstream.engine.outcome import Take
from vfstream.errors import VfstreamError
from vfstream.sources.blocking import record_door
from vfstream.sources.source import AudioSubscription

SPEECH = OWNER.speech(1).samples / np.abs(OWNER.speech(1).samples).max()


def at(rate, samples=SPEECH):
    return soxr.resample(samples, 16000, rate)


@pytest.fixture
def real(site, engine):
    site.use_store(str(site.folder / "real.db"), engine)
    site.people.enrol("alice", [OWNER.speech(0)])
    return site


def test_each_fault_is_named_in_the_decision_the_log_and_the_status(real, controller):
    cases = {
        "wrap": ({"rate": 48000}, pcm((5 * at(48000) + 1) % 2 - 1)),
        "clipped": ({}, pcm(30 * SPEECH)),
        "big-endian": ({}, encoded(SPEECH / 2, 16000, "PCM_16", "RAW", "BIG")),
        "Ogg": ({}, muxed(SPEECH, 16000, "ogg", "libopus")),
        "A-law": ({"rate": 8000, "format": "mulaw"}, encoded(at(8000) / 2, 8000, "ALAW", "RAW")),
    }
    doors = {name: {"challenge": "none", "audio": audio | {"gap_seconds": 2}} for name, (audio, _) in cases.items()}
    for name in "big-endian", "A-law":  # where no speech is found, the fault is named when the answer's time is up
        doors[name]["answer_seconds"] = 4
    real.start(doors=doors, lockout={"failures": 100})
    for name, (_, data) in cases.items():
        claim = controller.claim(door=name)
        controller.send(data, name, 6400)
        decision = controller.decision(claim, name)
        assert decision["reason"] == "audio_fault", name
        assert name in decision["detail"]
        assert name in real.audit()[-1].detail
        assert controller.problem(name, name)["state"] == "fault"

    claim = controller.claim(door="clipped")
    controller.send(pcm(SPEECH / 2), "clipped", 6400)
    assert controller.decision(claim, "clipped")["reason"] == "match"
    assert json.loads(controller.all("vfstream/door/clipped/status")[-1])["state"] != "fault"


def test_an_offset_and_a_channel_of_hum_change_nothing(real, controller):
    real.start({"challenge": "none", "audio": {"channels": 2}})
    claim, hum = controller.claim(), 0.5 * np.sin(np.arange(len(SPEECH)) * 2 * np.pi * 50 / 16000)
    controller.send(pcm(np.column_stack([hum, SPEECH / 10 + 0.8])), size=6400)
    assert controller.decision(claim)["reason"] == "match"


@pytest.fixture
def device(controller, monkeypatch):
    """device(samples, rate) sends them stamped with that rate's pace, so that a loaded machine changes nothing."""
    feed, state = AudioSubscription.feed, {}

    def stamped(self, chunk, now):
        self.clock = getattr(self, "clock", now) + len(chunk) / 2 / state["rate"]
        feed(self, chunk, self.clock + next(state["delays"]))

    monkeypatch.setattr(AudioSubscription, "feed", stamped)
    monkeypatch.setattr(AudioSubscription, "_check_gap", lambda self: None)

    def send(samples, rate, jitter=0.0):
        state.update(rate=rate, delays=iter(np.random.default_rng(0).uniform(0, jitter, 99999)))
        controller.send(pcm(samples))

    return send


def test_a_voice_enrolled_at_a_wrong_rate_is_not_accepted_at_it(site, controller, engine, device):
    site.use_store(str(site.folder / "real.db"), engine)
    slow = at(32000, SPEECH / 2)
    enrol = engine.enrol
    with pytest.MonkeyPatch.context() as patch:  # as an earlier release stored it
        patch.setattr(engine, "enrol", lambda takes, *args, **_: enrol(takes, *args, vetted=True))
        site.people.enrol("alice", [Take(slow)])
    site.start({"challenge": "none", "answer_seconds": 6})
    claim = controller.claim()
    device(slow[:160000], 32000, jitter=0.02)
    assert controller.decision(claim)["reason"] == "audio_fault"
    controller.problem("about 32000 samples a second")


def test_a_wrong_rate_stands_until_the_right_one_shows(site, controller, device):
    site.start(lockout={"failures": 100})

    def visit(quiet_seconds, rate):
        claim = controller.prompted()["id"]
        device(np.concatenate([hiss(round(quiet_seconds * 16000)), tone("alice", 0.64)]), rate)
        return controller.decision(claim)["reason"]

    assert visit(0.48, 32000) == "audio_fault"  # about half a second of real time
    assert visit(0, 32000) == "audio_fault"  # too short to tell
    assert visit(1.6, 16000) == "match"
    assert visit(0, 16000) == "match"


def test_enrolling_at_a_door_with_a_wrong_rate_is_refused(site, controller):
    """At the real pace."""
    audio = pcm(at(32000, np.tile(SPEECH / 2, 2))[: 32000 * 4])
    with record_door(load_config(site.write()), "front") as door:
        sender = threading.Thread(target=controller.send, args=[audio, "front", 1280, 0.02])
        sender.start()
        with pytest.raises(VfstreamError, match="about 32000 samples a second"):
            [door.read() for _ in range(50)]
        sender.join()


def test_nobody_is_verified_in_the_background_at_a_wrong_rate(site, controller, device):
    site.start({"mode": "background"})
    device(np.concatenate([hiss(16000), tone("alice", 0.96)]), 32000)  # too short for the regular check
    controller.problem("about 32000")
    assert not any(b"verified" in payload for payload in controller.all("vfstream/door/front/presence"))


def test_a_verified_talker_is_unsure_once_a_wrong_rate_shows(site, controller, device):
    site.start({"mode": "background"})
    device(tone("alice", 0.32), 32000)
    controller.until("vfstream/door/front/presence", b"verified")
    device(tone("alice", 6), 32000)
    controller.problem("about 32000")
    controller.until("vfstream/door/front/presence", b"unsure")
