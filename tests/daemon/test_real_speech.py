"""The real engine behind the daemon."""

import json

import numpy as np
import pytest
from tones import pcm

from vfstream.demo.voices import OWNER, STRANGER


def test_the_default_system_unlocks_for_the_owner_alone(site, controller, engine, model_path):
    """`vfstream run` with the shipped calibration at the default rate, from the claim to the unlock."""
    site.use_real_voices(engine, model_path)
    unlock = {"topic": "lock/front", "payload": "open for $speaker"}
    site.write({"claims": ["name"], "unlock": unlock}, lockout={"failures": 100})
    site.spawn()
    assert controller.visit("stranger") != "match"
    assert controller.all("lock/front") == []
    assert controller.visit("alice") == "match"
    assert controller.all("lock/front") == [b"open for alice"]
    assert sorted(entry.event for entry in site.audit()) == ["accept", "reject"]


def test_the_daemon_decides_as_verify_does(site, controller, protocol, engine, model_path, cli):
    libri = protocol("libri-clean")
    site.use_store(str(site.folder / "libri.db"), engine)
    owner = libri.rows("trials", label="target")[0]["claim"]
    site.people.enrol(owner, libri.takes(owner))
    site.write({"challenge": "none", "audio": {"gap_seconds": 1}}, lockout={"failures": 100})
    site.spawn("--model", model_path)
    decisions = []
    for label in ("target", "impostor"):
        for row in libri.rows("trials", claim=owner, label=label)[:3]:
            claim_id = controller.claim(owner)
            controller.send(pcm(libri.audio(row["path"])))
            heard = controller.decision(claim_id)
            options = ["--store", site.location, "--model", model_path, "--json"]
            verified = json.loads(cli("verify", owner, libri.folder / row["path"], *options).stdout)
            for key in ("decision", "reason", "speech_seconds"):
                assert heard[key] == verified[key]
            assert site.audit()[-1].score == pytest.approx(verified["score"], abs=0.01)
            decisions.append(heard["decision"])
    assert set(decisions) == {"accept", "reject"}


def test_presence_is_the_engines_watch(site, controller, engine):
    site.use_store(str(site.folder / "real.db"), engine)
    site.people.enrol("alice", [OWNER.speech(0)])
    site.start({"mode": "background"})
    audio = pcm(np.concatenate([OWNER.speech(1).samples, STRANGER.speech(0).samples]))
    controller.send(audio)
    changes = site.people.watch(None).feed(np.frombuffer(audio, "<i2") / np.float32(32768))
    expected, published = [(change.state, change.speaker) for change in changes], [("silent", None)]
    while len(published) <= len(expected):
        presence = controller.event("presence")
        if (state := (presence["state"], presence["speaker"])) != published[-1]:
            published.append(state)
    assert published[1:] == expected
    assert ("verified", "alice") in expected[:-1]


def test_prompts_let_the_owner_in_and_keep_a_replay_and_a_wrong_rate_out(site, controller, engine, monkeypatch):
    prompts = iter(["52860", "17349", "90482", "36195", "74021", "28573", "61908", "40637", "85214"] * 2)
    monkeypatch.setattr("vfstream.access.visit.VisitStateMachine.__init__.__defaults__", (lambda: next(prompts),))
    site.use_store(str(site.folder / "real.db"), engine)
    site.people.enrol("alice", OWNER.enrolment())
    site.start({"audio": {"gap_seconds": 0.5}}, lockout={"failures": 100}, adapt=False)

    def visit(answer):
        def reply(_client, _userdata, message):
            controller.send(data := pcm(answer(json.loads(message.payload)["digits"])), size=len(data))

        controller.client.message_callback_add("vfstream/door/front/prompt", reply)
        return controller.refused()

    assert visit(lambda digits: OWNER.say(digits).samples) == "match"
    assert visit(lambda _: OWNER.say("52860").samples) == "wrong_prompt"
    assert visit(lambda digits: np.repeat(OWNER.say(digits).samples, 2)) != "match"
