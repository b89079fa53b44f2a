"""Real voices that pause, start late, or follow the door's own."""

import json
import time
from datetime import datetime

import numpy as np
import pytest
from servers import wait_until
from tones import pcm

from vfstream.audio.units import RATE
from vfstream.demo.voices import OWNER, STRANGER, hiss

PROMPT = "52860"
SAY = {"topic": "loudspeaker", "payload": "$text"}


@pytest.fixture
def door(site, controller, engine, monkeypatch):
    prompts = iter([PROMPT, "17349", "90482"])
    monkeypatch.setattr("vfstream.access.visit.VisitStateMachine.__init__.__defaults__", (lambda: next(prompts),))
    site.use_store(str(site.folder / "real.db"), engine)
    site.people.enrol("alice", OWNER.enrolment())
    return lambda settings: site.start(settings, adapt=False)


def send(controller, *parts):
    controller.send(data := pcm(np.concatenate(parts)), size=len(data))


def test_a_sender_may_stop_in_a_pause(door, controller):
    door({"audio": {"gap_seconds": 0.3}})
    prompt = controller.prompted()
    send(controller, OWNER.say("528").samples[: -RATE // 2])
    time.sleep(1.5)
    send(controller, OWNER.say("60").samples)
    assert controller.decision(prompt["id"])["reason"] == "match"
    assert len(controller.all("vfstream/door/front/prompt")) == 1


def test_right_digits_extend_the_time_and_the_lease_without_a_new_prompt(door, site, controller, monkeypatch):
    monkeypatch.setattr("vfstream.access.visit.NEXT_DIGIT_SECONDS", 60.0)
    leases, acquire = [], type(site.store.leases).acquire
    monkeypatch.setattr(type(site.store.leases), "acquire", lambda *a, **k: leases.append(a[-1]) or acquire(*a, **k))
    door({"answer_seconds": 3})
    controller.client.subscribe("vfstream/door/front/extended")
    controller.next("subscribed")
    prompt = controller.prompted()
    send(controller, OWNER.say("528").samples)
    expired = datetime.fromisoformat(prompt["expires"]).timestamp()
    while datetime.fromisoformat((extended := controller.event("extended"))["expires"]).timestamp() < expired + 19:
        pass
    assert extended["id"] == prompt["id"]
    assert max(leases) > leases[0] + 15
    wait_until(lambda: time.time() > expired + 0.5)
    send(controller, OWNER.say("60").samples)
    assert controller.decision(prompt["id"])["reason"] == "match"
    assert len(controller.all("vfstream/door/front/prompt")) == 1


@pytest.mark.parametrize(
    "say", [SAY, SAY | {"done_topic": "never", "seconds": 3.5}], ids=["no report", "a lost report"]
)
def test_a_quick_answer_after_the_doors_own_voice(door, controller, say):
    door({"say": say})
    prompt = controller.prompted()
    send(controller, STRANGER.say(PROMPT).samples[: -RATE // 2], OWNER.say(PROMPT).samples[RATE // 4 :])
    assert controller.decision(prompt["id"])["reason"] == "match"


def test_a_microphone_may_be_mute_while_the_door_speaks(door, controller):
    door({"say": SAY})
    prompt = controller.prompted()
    send(controller, hiss(RATE // 5))
    time.sleep(3)
    controller.send(pcm(OWNER.say(PROMPT).samples))
    assert controller.decision(prompt["id"])["reason"] == "match"


def test_the_doors_own_voice_alone_is_no_speech_and_gets_no_second_prompt(door, controller):
    door({"say": SAY | {"seconds": 4}, "answer_seconds": 0.5, "audio": {"gap_seconds": 0.5}})
    prompt = controller.prompted()
    send(controller, OWNER.say(PROMPT).samples)
    assert controller.decision(prompt["id"])["reason"] == "no_speech"
    assert [json.loads(sent)["digits"] for sent in controller.all("vfstream/door/front/prompt")] == [PROMPT]
