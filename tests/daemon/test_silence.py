"""Digital silence and absent audio are the door's fault. A person's silence is not."""

import json
import os
import socket
import time

import numpy as np
import pytest
from tones import pcm, tone

from vfstream.demo.voices import hiss

STATUS = "vfstream/door/front/status"
DITHER = pcm(np.random.default_rng(0).integers(-1, 2, 16000) / 32768)


def states(controller):
    return [json.loads(payload)["state"] for payload in controller.all(STATUS)]


def answer(controller, data, door="front"):
    claim = controller.prompted(door=door)["id"]
    controller.send(data, door, 32000)
    return controller.decision(claim, door)


@pytest.mark.parametrize(
    ("encoding", "data", "words"),
    [
        ("s16le", b"", "no audio arrives on vfstream/door/front/audio"),
        ("s16le", bytes(32000), "muted"),
        ("s16le", pcm(np.full(16000, 0.1234)), "muted"),
        ("s16le", DITHER, "muted"),
        ("alaw", b"\xd5" * 16000, "muted"),
    ],
    ids=["nothing", "zeros", "an offset", "dither", "A-law"],
)
def test_a_visit_without_sound_is_a_fault(site, controller, encoding, data, words):
    site.start({"answer_seconds": 1, "audio": {"format": encoding}})
    decision = answer(controller, data)
    assert (decision["reason"], words in decision["detail"]) == ("audio_fault", True)
    assert controller.problem(words)["state"] == "fault"


@pytest.mark.parametrize("data", [bytes(6400), b""], ids=["muted", "absent"])
def test_tries_at_a_door_without_sound_lock_nobody_out_at_another(site, controller, data):
    site.start({"answer_seconds": 0.3}, {"back": {}}, lockout={"first_seconds": 900})
    assert [answer(controller, data)["reason"] for _ in range(6)] == ["audio_fault"] * 6
    assert controller.visit(door="back") == "match"


def test_a_quiet_room_and_gated_noise_are_no_fault(site, controller, each_engine):
    site.start({"answer_seconds": 2})
    assert answer(controller, bytes(32000) + pcm(hiss(1000) / 4))["reason"] == "no_speech"
    claim = controller.prompted()["id"]
    controller.send(bytes(32000 * 12), size=64000)
    controller.speak("alice")
    assert controller.decision(claim)["reason"] == "match"
    assert set(states(controller)) == {"ok"}


def test_systemd_shows_a_muted_microphone_until_it_has_sound(site, controller, tmp_path_factory):
    os.mkfifo(fifo := site.folder / "fifo")
    site.write({"answer_seconds": 1, "audio": {"source": "pipe", "path": "fifo"}})
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(str(tmp_path_factory.mktemp("n") / "s"))
        site.spawn(env={"NOTIFY_SOCKET": systemd.getsockname(), "WATCHDOG_USEC": "450000"})

        def send_until(status, data):
            deadline = time.monotonic() + 60
            while status not in systemd.recv(4096):
                assert time.monotonic() < deadline
                fifo.write_bytes(data)

        systemd.settimeout(60)
        send_until(b"READY=1", b"")
        claim = controller.prompted()["id"]
        send_until(b"STATUS=front: the audio is digital silence", bytes(640))
        assert controller.decision(claim)["reason"] == "audio_fault"
        for _ in range(30):  # longer than any fault is held for its own sake
            fifo.write_bytes(bytes(3200))
            time.sleep(0.1)
        assert states(controller)[-1] == "fault"
        fifo.write_bytes(pcm(hiss(8000)))
        send_until(b"STATUS=serving front", bytes(640))
    assert states(controller) == ["ok", "fault", "ok"]


@pytest.mark.parametrize("door", [{"mode": "background"}, {"audio": {"always": True}}], ids=str)
def test_a_stream_that_should_always_have_sound(site, controller, door):
    site.start(door | {"audio": door.get("audio", {}) | {"gap_seconds": 0.2}})
    controller.problem("no audio arrives")
    for data, words in (bytes(6400), b"muted"), (pcm(tone("alice", 0.2)), b'"ok"'):
        deadline = time.monotonic() + 60
        while words not in controller.all(STATUS)[-1]:
            assert time.monotonic() < deadline
            controller.send(data, size=len(data))
            time.sleep(0.2)


@pytest.mark.parametrize("door", [{"mode": "background", "audio": {"always": False}}, {"audio": {}}], ids=str)
def test_a_device_may_be_silent_while_nobody_talks(site, controller, door):
    site.start(door | {"audio": door["audio"] | {"gap_seconds": 0.1}})
    controller.send(bytes(32000 * 12), size=64000)
    time.sleep(1)
    assert set(states(controller)) == {"ok"}
