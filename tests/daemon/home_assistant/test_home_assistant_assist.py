"""Assist's real pipeline, between stand-in satellites and the daemon's Wyoming port."""

import re
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from assist_rig import ABOUT, PCM_FORMAT, Recogniser, Server, assist_door
from home_assistant_rig import blueprint, noting
from rig import VOICES
from servers import free_port, wait_until
from tones import pcm, tone

from vfstream.demo.voices import hiss


class WyomingSatellite(Server):
    played = 0

    def handle(self, event, send):
        if event.type == "describe":
            send("info", {"satellite": ABOUT | {"name": "porch"}})
        elif event.type == "ping":
            send("pong", event.data)
        elif event.type == "run-satellite":
            self.send = send
        elif event.type == "audio-stop":
            send("played")
            self.played += 1

    def speak(self, samples):
        """After its wake word."""
        self.send("run-pipeline", {"start_stage": "asr", "end_stage": "tts"})
        self.send("audio-chunk", PCM_FORMAT, pcm(samples))
        self.send("audio-stop")


@pytest.fixture
def use_in_assistant(home, add_service, synthesiser):
    """Makes the door on a port the speech-to-text of the assistant that satellites use."""

    def use(port):
        add_service(port)
        home.use_in_assistant("stt.vfstream_front")

    return use


def test_an_automation_knows_who_spoke_and_strangers_are_blocked(site, home, stack, use_in_assistant):
    recogniser = stack.enter_context(Recogniser().running())
    recogniser.reply = lambda send: send("transcript", {"text": "play my music"})
    site.start(assist_door(port := free_port(), recogniser, block_strangers=True), home_assistant=True)
    use_in_assistant(port)
    triggers = wait_until(lambda: ("command by", "bob") in (found := home.triggers("front")) and found)
    home.automate(
        noting(
            {"trigger": "conversation", "command": "play my music"}, "music", "{{ states('sensor.front_speaker') }}"
        ),
        noting(triggers["command by", "bob"], "bob"),
        noting(triggers["command", "stranger"], "stranger"),
    )
    time.sleep(1)  # Home Assistant gathers its subscriptions before it sends them

    def command(who):
        runs = len(home.notes("run-end"))
        home.speak(tone(who))
        wait_until(lambda: len(home.notes("run-end")) > runs)

    for who in ("alice", "bob", "alice", "stranger"):
        command(who)
    assert (home.notes("music"), home.states()["sensor.front_speaker"]) == (["alice", "bob", "alice"], "unknown")
    wait_until(lambda: (home.notes("bob"), home.notes("stranger")) == ([""], [""]))
    recogniser.reply = lambda send: send("error", {"text": "out of memory"})
    command("alice")
    assert [error["code"] for error in home.notes("error")] == ["stt-no-text-recognized", "stt-stream-failed"]


def start_door(site, home, use_in_assistant, satellite, **say):
    say = {"preset": "assist", "accepted": "Welcome, $speaker", "rejected": "Sorry"} | say
    site.start({"audio": {"source": "wyoming", "port": (port := free_port())}, "say": say}, home_assistant=True)
    use_in_assistant(port)
    home.automate(
        blueprint("satellite", door="front", satellite=satellite),
        blueprint("unlock", door="front", lock="lock.stand_in"),
    )
    ready = "button.front_start_for_alice" if "alice" in site.people else "binary_sensor.front_audio"
    wait_until(lambda: home.states().get(ready, "unavailable") != "unavailable")
    time.sleep(1)  # as above


def test_a_satellite_asks_for_the_digits_and_real_voices_answer(site, home, use_in_assistant, engine, model_path):
    site.use_real_voices(engine, model_path)
    start_door(site, home, use_in_assistant, "assist_satellite.stand_in")
    answered = 0
    for results, voice in enumerate(["alice", "stranger"]):
        home.act("button.press", entity_id="button.front_start_for_alice")
        while not home.notes("announced")[results:]:
            wait_until(lambda n=answered, r=results: home.notes("asked")[n:] or home.notes("announced")[r:])
            for question in home.notes("asked")[answered:]:
                answered += 1
                home.speak(np.concatenate([VOICES[voice].say(re.sub(r"\D", "", question), 3).samples, hiss(32000)]))
    assert (home.notes("announced"), home.notes("unlock")) == (["Welcome, alice", "Sorry"], [""])
    assert home.notes("intent-start") == []


def test_a_satellite_asks_for_the_digits_of_an_enrolment(site, home, use_in_assistant, cli, engine, model_path):
    site.use_store(str(site.folder / "real.db"), engine)
    start_door(site, home, use_in_assistant, "assist_satellite.stand_in")

    def answer():
        for asked in range(6):
            question = wait_until(lambda n=asked: home.notes("asked")[n:])[0]
            said = VOICES["alice"].say(re.sub(r"\D", "", question), asked // 2).samples
            home.speak(np.concatenate([said, hiss(32000)]))

    with ThreadPoolExecutor() as person:
        person.submit(answer)
        result = cli("enroll", "alice", "--door", "front", "--config", site.path, "--model", model_path)
    assert (result.returncode, [person.name for person in site.people.list()]) == (0, ["alice"]), result.stderr


def test_a_second_prompt_is_asked_while_the_satellite_still_listens(site, home, use_in_assistant):
    start_door(site, home, use_in_assistant, "assist_satellite.stand_in", text="$digits")
    home.act("button.press", entity_id="button.front_start_for_alice")
    for asked, voice in enumerate(["wrong digits", "alice"]):
        wait_until(lambda n=asked: home.notes("asked")[n:])
        home.speak(tone(voice, 3))
    assert wait_until(lambda: home.notes("announced")) == ["Welcome, alice"]
    assert len(set(home.notes("asked"))) == 2


def test_a_wyoming_satellite_takes_the_answer_after_its_wake_word(
    site, home, stack, add_service, synthesiser, use_in_assistant
):
    add_service((satellite := stack.enter_context(WyomingSatellite().running())).port)
    start_door(site, home, use_in_assistant, "assist_satellite.porch")
    home.act("button.press", entity_id="button.front_start_for_alice")
    wait_until(lambda: satellite.played)
    satellite.speak(tone("alice"))
    wait_until(lambda: home.notes("unlock") and "Welcome, alice" in synthesiser.said)
    assert re.fullmatch(r"Please say \d(, \d){4}", synthesiser.said[0])
    # The satellite must not be removed in the middle of its announcement.
    wait_until(lambda: not any(state["attributes"].get("current") for state in home.rest("states")))


def test_a_media_player_speaks_the_prompt_and_the_result(site, controller, home, synthesiser):
    say = {"preset": "home-assistant", "media_player": "media_player.stand_in", "seconds": 0.1, "rejected": "Sorry"}
    site.start({"say": say, "answer_seconds": 1})
    home.automate(blueprint("media-player", tts="tts.stand_in"))
    time.sleep(1)  # as above
    digits = controller.prompted()["digits"]
    prompt, result = wait_until(lambda: len(played := home.notes("played")) == 2 and played)
    assert (re.search(r"message=([^&]*)", prompt)[1].replace("%2C", ","), "message=Sorry" in result) == (
        f"Please+say+{',+'.join(digits)}",
        True,
    )
