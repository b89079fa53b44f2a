"""`vfstream watch`, on PortAudio."""

import json
import shlex
import subprocess
import sys
from contextlib import contextmanager

import numpy as np
import pytest
from servers import wait_until
from tones import pcm

from vfstream.demo.voices import OWNER, STRANGER, hiss
from vfstream.people import People
from vfstream.store import Store


@pytest.fixture
def options(tmp_path, engine, model_path):
    with People(Store(str(tmp_path / "store.db")), engine) as people:
        people.enrol("alice", [OWNER.speech(0)])
    return ["--store", str(tmp_path / "store.db"), "--model", str(model_path)]


@contextmanager
def watching(*options):
    command = [sys.executable, "-m", "vfstream", "watch", "alice", "--device", "doormic", *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout
        finally:
            process.terminate()
    assert process.returncode == 0


def test_a_missing_microphone_is_a_fault_and_a_stranger_runs_the_command(tmp_path, plug, options):
    locked, warned = tmp_path / "locked; twice", tmp_path / "warned"
    speech = [OWNER.speech(1).samples[:64000], STRANGER.speech(0).samples, hiss(16000 * 60)]
    (tmp_path / "speech.raw").write_bytes(pcm(np.concatenate(speech)))
    commands = ["--on-other", shlex.join(["touch", str(locked)]), "--on-fault", shlex.join(["touch", str(warned)])]
    with watching(*options, *commands, "--json") as lines:
        first = json.loads(next(lines))
        assert (first["state"], "No input device" in first["problem"]) == ("unsure", True)
        wait_until(warned.exists)
        plug(tmp_path / "speech.raw")
        changes = map(json.loads, lines)
        assert next(change for change in changes if change["state"] in ("verified", "other"))["speaker"] == "alice"
        assert not locked.exists()
        next(change for change in changes if change["state"] == "other")
        wait_until(locked.exists)


def test_a_muted_microphone_is_not_taken_for_silence(tmp_path, plug, options):
    (tmp_path / "zeros.raw").write_bytes(bytes(32000 * 100))
    plug(tmp_path / "zeros.raw")
    with watching(*options) as lines:
        assert "fault: the audio is digital silence" in next(lines)


def test_a_wrong_name_or_command_is_an_error_at_once(cli, options):
    for arguments, cause in [(["alicia"], "alicia"), (["alice", "--on-other", "no-such-locker"], "no-such-locker")]:
        result = cli("watch", *arguments, *options)
        assert (result.returncode, cause in result.stderr) == (2, True)
