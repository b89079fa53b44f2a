import json
import os
import queue
import subprocess
import sys
from ctypes.util import find_library
from pathlib import Path

import numpy as np
import pytest
import soundfile
from servers import require

from vfstream import EnrolmentError, People
from vfstream.cli.dialogue import SpokenPrompts, run_dialogue
from vfstream.cli.enroll import parse_prompts
from vfstream.demo.voices import ENROLMENT_DIGITS, OWNER, STRANGER, hiss
from vfstream.people.dialogue import FREE_SPEECH, EnrolmentDialogue
from vfstream.store import Store

PROMPTS = ",".join(ENROLMENT_DIGITS)


@pytest.fixture(autouse=True)
def _settings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("VFSTREAM_STORE", str(tmp_path / "store.db"))
    monkeypatch.setenv("VFSTREAM_MODEL", "none")
    for number, take in enumerate(OWNER.enrolment()):
        soundfile.write(f"{number}.wav", take.samples, 16000)


def enrolled(cli):
    return {person["name"]: person for person in json.loads(cli("list", "--json").stdout)}


def with_pauses(*takes):
    return np.concatenate([part for take in takes for part in (take.samples, hiss(96000))])


def pcm(samples):
    return (samples * 32767).astype("<i2").tobytes()


class FakeMicrophone:
    def __init__(self, samples):
        self._chunks = iter(np.array_split(np.concatenate([samples, hiss(100 * 16000)]), 500))

    def read(self):
        return next(self._chunks)


def test_somebody_who_waits_gets_a_voice_without_replace_and_keeps_their_rights(cli):
    Path("people.csv").write_text("name,card\nalice,A1\nbob,")
    assert cli("import", "people.csv", "--yes").returncode == 0
    command = ("enroll", "alice", "0.wav", "1.wav", "2.wav", "--prompts", PROMPTS)
    assert "waiting to enrol" in cli(*command, "--add").stderr
    assert cli(*command).returncode == 0
    alice = json.loads(cli("rights", "alice", "--json").stdout)[0]
    assert (alice["has_voice"], alice["cards"][0]["number"]) == (True, "A1")
    assert [cli("verify", name, "0.wav").returncode == 0 for name in ("alice", "bob")] == [True, False]
    assert cli("rebuild").returncode == 0
    assert "bob is waiting to enrol, and Bob will be a separate" in cli("enroll", "Bob", *command[2:]).stderr


def test_files_enrol_with_consent_and_overwrite_only_when_asked(cli):
    command = ("enroll", "alice", "0.wav", "1.wav", "2.wav", "--prompts", PROMPTS)
    assert cli(*command, "--consent", "form 12").returncode == 0
    again = cli(*command)
    assert (again.returncode, "--replace" in again.stderr) == (2, True)
    assert enrolled(cli)["alice"].items() >= {"has_digits": True, "consent": "form 12"}.items()
    soundfile.write("talk.flac", OWNER.speech(0).samples, 16000)
    assert "free speech" in cli("enroll", "alice", "talk.flac", "--replace").stdout
    assert not enrolled(cli)["alice"]["has_digits"]


@pytest.mark.parametrize(
    "spoil",
    [np.zeros_like, lambda x: x[:12000], lambda x: np.clip(x * 100, -1, 1), lambda x: x * np.nan],
    ids=["silent", "short", "clipped", "nan"],
)
def test_a_bad_recording_is_refused_by_name(cli, spoil):
    soundfile.write("bad.wav", spoil(OWNER.enrolment()[1].samples), 16000, "FLOAT")
    result = cli("enroll", "alice", "0.wav", "bad.wav", "2.wav", "--prompts", PROMPTS)
    assert (result.returncode, "bad.wav" in result.stderr) == (2, True)
    assert "fault in vfstream" not in result.stderr
    assert enrolled(cli) == {}


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["alice"], "either recordings"),
        (["alice", "0.wav", "--mic"], "either recordings"),
        (["alice", "--door", "front"], "--config"),
        (["alice", "--door", ""], "--config"),
        (["alice", "0.wav", "1.wav", "--prompts", PROMPTS], "2 files, 3 prompts"),
        (["alice", "0.wav", "--prompts", "five"], "string of digits"),
        (["alice", "0.wav", "--prompts", ""], "string of digits"),
        (["alice", "gone.wav"], "gone.wav: No such file"),
        (["", "0.wav"], "printable"),
        (["alice", "0.wav", "--add", "--replace"], "leave out"),
    ],
)
def test_mistakes_are_named(cli, args, cause):
    result = cli("enroll", *args)
    assert result.returncode == 2
    assert cause in result.stderr


def test_takes_are_added_and_a_second_name_and_a_deleted_one_are_pointed_out(cli):
    files = ("0.wav", "1.wav", "2.wav", "--prompts", PROMPTS)
    assert "Warning" not in cli("enroll", "bob", *files).stderr
    soundfile.write("more.wav", OWNER.say(ENROLMENT_DIGITS[1]).samples, 16000)
    assert "now has 4 takes" in cli("enroll", "bob", "more.wav", "--add", "--prompts", ENROLMENT_DIGITS[1]).stdout
    warned = cli("enroll", "Bob", *files)
    assert (warned.returncode, warned.stderr.count("Warning: ")) == (0, 2)
    assert cli("delete", "bob", "--yes").returncode == 0
    refused = cli("enroll", "bob", *files)
    assert (refused.returncode, "--reuse-name" in refused.stderr) == (2, True)
    Path("c.yaml").write_text("doors: {front: {}}")
    again = cli("enroll", "bob", *files, "--reuse-name", "--config", "c.yaml")
    assert (again.returncode, "No door lets bob in yet" in again.stderr) == (0, True)


def test_prompts_are_read_as_people_type_them():
    assert parse_prompts(" 5 2 8-6-0, \u0660\u0661\uff12,", None) == ["52860", "012"]


def test_the_terminal_asks_again_for_a_cough_and_for_a_misreading(builtin_engine, capsys):
    first, second, third = OWNER.enrolment()
    microphone = FakeMicrophone(with_pauses(OWNER.say("01"), first, OWNER.say(second.digits[::-1], 1), third, second))
    with People(Store(), builtin_engine) as people:
        run_dialogue(EnrolmentDialogue(people, "alice", ENROLMENT_DIGITS), microphone.read)
        assert "alice" in people
    asked = [line[5] for line in capsys.readouterr().err.splitlines() if line.startswith("Take ")]
    assert asked == list("11232")


def test_the_terminal_starts_over_when_the_owners_line_is_refused_twice(builtin_engine, capsys):
    own = OWNER.enrolment()
    microphone = FakeMicrophone(with_pauses(*STRANGER.enrolment()[:2], own[2], own[2], *own))
    with People(Store(), builtin_engine) as people:
        run_dialogue(EnrolmentDialogue(people, "alice", ENROLMENT_DIGITS), microphone.read)
        assert "alice" in people
    assert [line[5] for line in capsys.readouterr().err.splitlines() if line.startswith("Take ")] == list("1233123")


def test_the_terminal_gives_up_on_a_dead_microphone(builtin_engine):
    with People(Store(), builtin_engine) as people:
        with pytest.raises(EnrolmentError, match="take 1"):
            run_dialogue(EnrolmentDialogue(people, "alice", FREE_SPEECH), FakeMicrophone(hiss(100)).read)
        assert people.list() == []


def test_a_microphone_is_listed_and_enrols_through_portaudio(cli, tmp_path):
    require(find_library("portaudio"), "PortAudio")
    (tmp_path / "in.raw").write_bytes(pcm(with_pauses(*OWNER.enrolment())))
    (tmp_path / ".asoundrc").write_text(
        f'pcm.doormic {{ type file; slave.pcm null; file /dev/null; infile "{tmp_path}/in.raw"; format raw; '
        'hint.description "door" }'
    )

    def run(*args):
        command, env = [sys.executable, "-m", "vfstream", *args], os.environ | {"HOME": str(tmp_path)}
        return subprocess.check_output(command, env=env, stdin=subprocess.DEVNULL, text=True, timeout=120)

    assert "doormic" in run("devices")
    run("enroll", "alice", "--mic", "--device", "doormic", "--prompts", PROMPTS)
    assert enrolled(cli)["alice"]["has_digits"]


def test_a_door_enrols_through_the_broker_into_the_store_of_its_config(cli, broker, monkeypatch):
    from paho.mqtt.publish import multiple

    monkeypatch.delenv("VFSTREAM_STORE")
    Path("c.yaml").write_text(f"mqtt: {broker.settings}\nstore: site.db\ndoors: {{front: {{allow: all}}}}\n")
    options = ["--door", "front", "--config", "c.yaml", "--prompts", PROMPTS]
    command = [sys.executable, "-m", "vfstream", "enroll", "alice", *options]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        assert any(line.startswith("Take 1") for line in process.stderr)
        audio = pcm(with_pauses(*OWNER.enrolment()))
        chunks = [("vfstream/door/front/audio", audio[start : start + 6400]) for start in range(0, len(audio), 6400)]
        multiple(chunks, hostname=broker.host, port=broker.port)
        errors = process.stderr.read()
    assert process.returncode == 0, errors
    assert "alice" in cli("list", "--store", "site.db").stdout


@pytest.mark.parametrize("reported", [False, True])
def test_a_door_says_the_digits_and_its_own_voice_is_not_enrolled(broker, builtin_engine, reported):
    from paho.mqtt.client import CallbackAPIVersion, Client

    from vfstream.config import Config

    say = {"topic": "tts", "payload": "$digits $token", "seconds": 60} | ({"done_topic": "done"} if reported else {})
    doors = {"front": {"allow": "all", "say": say}}
    config = Config.model_validate({"mqtt": broker.settings, "doors": doors})
    audio, said, ready = queue.Queue(), [], queue.Queue()

    def loudspeaker_and_owner(client, _, message):
        digits, token = message.payload.decode().split()
        audio.put(STRANGER.say(digits).samples)
        audio.put(hiss(1000))
        audio.join()
        client.publish("done", token)
        audio.put(np.concatenate([hiss(16000), OWNER.say(digits, len(said) // 2).samples, hiss(64000)]))
        said.append(digits)

    def read():
        try:
            samples = audio.get(timeout=0.05)
        except queue.Empty:
            return hiss(800)
        audio.task_done()
        return samples

    client = Client(CallbackAPIVersion.VERSION2)
    client.on_message, client.on_subscribe = loudspeaker_and_owner, lambda *_: ready.put(True)
    client.connect(broker.host, broker.port)
    client.subscribe("tts")
    client.loop_start()
    ready.get(timeout=30)
    with People(Store(), builtin_engine) as people:
        spoken = SpokenPrompts(config, "front", config.doors["front"].say)
        run_dialogue(EnrolmentDialogue(people, "alice", ENROLMENT_DIGITS), read, spoken)
        takes = people.store.vault.takes(people.store.roster.stamp("alice")).enrolment
    client.disconnect()
    client.loop_stop()
    assert said == [digits[start : start + 5] for digits in ENROLMENT_DIGITS for start in (0, 5)]
    for take, own in zip(takes, OWNER.enrolment(), strict=True):
        assert np.square(take.samples).sum() == pytest.approx(np.square(own.samples).sum(), rel=0.02)


@pytest.mark.parametrize(("reported", "pause"), [(True, 8000), (False, 20000), (None, 20000)])
def test_speech_under_way_when_the_playback_should_be_over_is_still_the_doors(reported, pause):
    from vfstream.door.loudspeaker import Playback

    door, answer, playback = STRANGER.say("52860").samples[:-8000], OWNER.say("52860").samples[8000:], Playback()
    assert not playback.push(door[:20000], reported=None)
    assert playback.push(np.concatenate([door[20000:], hiss(pause), answer]), reported=reported)
    assert len(answer) <= len(playback.rest) <= len(answer) + pause


def test_kill_9_loses_nobody_and_half_writes_nobody():
    script = Path(__file__).parents[2] / "benchmarks" / "store_kills.py"
    assert "4 rounds" in subprocess.check_output([sys.executable, script, "--rounds", "4"], text=True)


def test_it_says_that_the_door_needs_a_pin_and_refuses_to_record_from_calls(cli):
    Path("c.yaml").write_text("doors: {front: {allow: all, claims: pin}, support: {mode: calls}}")
    refused = cli("enroll", "alice", "--door", "support", "--config", "c.yaml")
    assert (refused.returncode, "no microphone" in refused.stderr) == (2, True)
    done = cli("enroll", "alice", "0.wav", "1.wav", "2.wav", "--prompts", PROMPTS, "--config", "c.yaml")
    assert "alice also needs a PIN at front" in done.stderr
