"""A voice satellite as a door's microphone and loudspeaker."""

import json
import socket

import pytest
from assist_rig import Client, command
from servers import free_port
from tones import tone
from wyoming.info import Info

SAY = "vfstream/door/front/say"


@pytest.fixture
def port(site, controller):
    controller.client.subscribe(SAY)
    controller.next("subscribed")
    say = {"preset": "assist", "accepted": "Welcome, $speaker", "rejected": "Sorry"}
    site.start({"audio": {"source": "wyoming", "port": (port := free_port())}, "say": say})
    return port


def test_the_prompt_and_the_result_are_spoken(controller, port):
    for voice, reason, result in [("alice", "match", "Welcome, alice"), ("stranger", "no_match", "Sorry")]:
        prompt = controller.prompted()
        assert json.loads(controller.next(SAY)) == {
            "message": f"Please say {', '.join(prompt['digits'])}",
            "listen": True,
        }
        assert controller.refused("bob") == "busy"
        assert command(port, tone(voice)).data == {"text": "nevermind"}
        assert controller.decision(prompt["id"])["reason"] == reason
        assert json.loads(controller.next(SAY)) == {"message": result, "listen": False}


def test_the_end_of_an_utterance_ends_the_answer(controller, port):
    first = controller.prompted()
    command(port, tone("alice", 0.4))
    assert controller.event("prompt")["digits"] != first["digits"]


def test_an_utterance_that_began_before_the_prompt_does_not_count(controller, port):
    with Client(port) as early:
        early.start()
        assert controller.refused("nobody") == "unknown_speaker"  # by now the daemon has read the start
        prompt = controller.prompted()
        early.audio(tone("alice"))
        early.send("audio-stop")
        early.read()
    command(port, tone("stranger"))
    assert controller.decision(prompt["id"])["reason"] == "no_match"


def test_it_describes_itself_as_a_recogniser(port):
    with Client(port) as client:
        client.send("describe")
        [program] = Info.from_event(info := client.read()).asr
    [data] = info.data["asr"]
    assert (program.name, program.installed, "de" in program.models[0].languages) == ("vfstream front", True, True)
    assert {"af", "cy", "ga", "gu", "hy", "kn", "pa", "ta"} <= set(program.models[0].languages)
    assert (data["prefers_auto_gain_enabled"], data["prefers_noise_reduction_enabled"]) == (False, False)


def test_a_port_that_is_taken_is_a_fault_until_it_is_free(site, controller):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        site.start({"audio": {"source": "wyoming", "port": (port := taken.getsockname()[1])}})
        assert "already in use" in controller.problem(f"port {port}")["problem"]
    controller.problem('"ok"')
    assert command(port, tone("alice")).type == "transcript"
