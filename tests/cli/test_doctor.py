import json
import sys
from ctypes.util import find_library

import numpy as np
import pytest
from servers import free_port, require

from vfstream.demo.voices import OWNER, hiss
from vfstream.people import People
from vfstream.people.admin import Admin
from vfstream.store import Store


@pytest.fixture
def doctor(cli, broker, tmp_path):
    """Runs it on a config, and returns the exit status and "status: message fix" lines by check."""

    def run(*options, **settings):
        fields = {"mqtt": broker.settings, "store": "store.db", "model": "none", "doors": {"front": door()}}
        fields = {key: value for key, value in (fields | settings).items() if value is not None}
        (path := tmp_path / "config.yaml").write_text(json.dumps(fields))
        result = cli("doctor", "--config", path, "--seconds", "0.5", "--json", *options)
        found = {}
        for finding in json.loads(result.stdout):
            assert finding["fix"] or finding["status"] == "ok"
            found[finding["check"]] = found.get(finding["check"], "") + "{status}: {message} {fix}\n".format(**finding)
        return result.returncode, found

    def door(samples=None, **settings):
        samples = OWNER.say("52860").samples[8000:] if samples is None else samples
        (file := tmp_path / f"{len(list(tmp_path.iterdir()))}.raw").write_bytes((samples * 32767).astype("<i2").data)
        return {"allow": "all", "audio": {"source": "pipe", "command": ["cat", str(file)]}} | settings

    run.door = door
    return run


def test_a_healthy_installation_passes_and_its_people_are_checked(doctor, builtin_engine, model_path, tmp_path):
    with People(Store(tmp_path / "store.db"), builtin_engine) as people:
        people.enrol("alice", [OWNER.speech()])
    status, found = doctor("--model", model_path, doors={"front": doctor.door(challenge="none")})
    assert (status, list(found)) == (0, ["config", "model", "store", "broker", "microphone front"])
    assert all(text.startswith("ok") and text.count("\n") == 1 for text in found.values()), found

    (tmp_path / "store.db.key").chmod(0o644)
    _, found = doctor(doors={"front": doctor.door(allow=["alice", "bob"], cards={"1": "carol"})})
    for words in ("not enrolled: bob", "not allowed: carol", "without digits: alice"):
        assert words in found["door front"]
    assert "chmod" in found["store"]

    (tmp_path / "store.db.key").unlink()
    status, found = doctor()
    assert (status, found["store"][:5]) == (1, "fault")
    assert "is missing" in found["store"]


def test_one_fault_hides_no_other_and_nothing_is_created(doctor, tmp_path):
    (tmp_path / "key").write_text("short")
    doors = {"front": doctor.door(np.zeros(32000), hmac_key_file="key")}
    status, found = doctor(model=None, mqtt={"port": free_port()}, doors=doors)
    assert status == 1
    assert "openssl rand" in found["config"]
    assert "vfstream model fetch" in found["model"]
    assert "no store" in found["store"]
    assert "check that it runs" in found["broker"]
    assert "Unmute" in found["microphone front"]
    assert list(tmp_path.glob("store*")) == []


def test_each_door_gets_its_own_advice(doctor):
    doors = {
        "quiet": doctor.door(hiss(32000)),
        "loud": doctor.door(np.clip(20 * OWNER.say("52860").samples, -1, 1)),
        "broken": doctor.door(audio={"source": "pipe", "command": [sys.executable, "-c", "exit('no camera')"]}),
        "satellite": doctor.door(audio={"source": "mqtt"}),
    }
    status, found = doctor(doors=doors)
    assert status == 1
    expected = ["raise its gain", "Lower its gain", "no camera", "vfstream/door/satellite/audio"]
    for name, words in zip(doors, expected, strict=True):
        assert words in found[f"microphone {name}"]
    assert [check for check in doctor("--door", "loud", doors=doors)[1] if "microphone" in check] == ["microphone loud"]


def test_an_unknown_microphone_points_to_the_list_of_devices(doctor):
    require(find_library("portaudio"), "PortAudio")
    status, found = doctor(doors={"front": doctor.door(audio={"source": "microphone", "device": "no such device"})})
    assert status == 1
    assert "vfstream devices" in found["microphone front"]


def test_an_acl_that_drops_the_daemons_messages_is_found(doctor, mosquitto, monkeypatch):
    monkeypatch.setattr("vfstream.cli.checks.broker.ECHO_SECONDS", 0.2)
    (acl := mosquitto.folder / "acl").write_text("topic read #\n")
    mosquitto.start(f"allow_anonymous true\nacl_file {acl}")
    status, found = doctor()
    assert status == 1
    assert "passes no message" in found["broker"]


def test_a_broken_config_is_reported_with_its_lines(cli, tmp_path):
    (path := tmp_path / "config.yaml").write_text("doors:\n  front:\n    alow: all\n")
    result = cli("doctor", "--config", path)
    assert result.returncode == 1
    assert result.stdout.startswith("FAIL  config:")
    assert "config.yaml:3: doors.front.alow" in result.stdout


def test_a_wrong_format_and_wrapped_samples_are_faults(doctor):
    speech = OWNER.say("52860").samples[8000:]
    doors = {
        "big-endian": doctor.door((speech * 32767).astype(np.int16).byteswap() / 32767),
        "wrap round": doctor.door((9 * speech / speech.max() + 1) % 2 - 1),
    }
    status, found = doctor(doors={name.replace(" ", "-"): door for name, door in doors.items()})
    assert status == 1
    for name in doors:
        assert found[f"microphone {name.replace(' ', '-')}"].startswith("fault")
        assert name in found[f"microphone {name.replace(' ', '-')}"]


def test_a_missing_program_for_the_prompts_is_a_fault(doctor):
    doors = {name: doctor.door(say={"command": [name]}) for name in ("true", "no-such-synthesiser")}
    status, found = doctor(doors=doors)
    assert (status, found["config"].count("fault")) == (1, 1)
    assert "speaks with no-such-synthesiser" in found["config"]


def test_a_door_for_calls_is_not_listened_to(doctor):
    status, found = doctor(doors={"support": {"mode": "calls", "allow": "all"}})
    assert (status, list(found)) == (0, ["config", "model", "store", "broker"])


def test_those_who_wait_or_lack_a_pin_get_their_own_advice(doctor, builtin_engine, tmp_path):
    with People(Store(tmp_path / "store.db"), builtin_engine) as people:
        people.enrol("alice", [OWNER.speech()])
        Admin(people.store).add_person("bob")
    _, found = doctor(doors={"front": doctor.door(allow=["alice", "bob"], claims=["pin"], challenge="none")})
    waiting, lacking = found["door front"].splitlines()
    assert "waiting to enrol: bob Run `vfstream invite" in waiting
    assert "without a PIN: alice Run `vfstream pin set" in lacking
