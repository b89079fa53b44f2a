"""`say` with a local program."""

import asyncio
import json
import os
import sys

import pytest
from pydantic import ValidationError
from servers import wait_until

from vfstream.config.actions import SayConfig
from vfstream.config.load import parse_config
from vfstream.door.loudspeaker import Loudspeaker


def speak(command, speaker=None, **say):
    """The reports and the problems of one prompt, or of the welcome of `speaker`."""
    reports, problems = asyncio.Queue(), []

    async def run():
        loudspeaker = Loudspeaker(SayConfig(command=command, **say), "front", "v/front", None, problems.append)
        with loudspeaker.reporting(reports.put_nowait):
            loudspeaker.result(speaker, ()) if speaker else loudspeaker.prompt("528", "token")
            return await reports.get(), problems

    return asyncio.run(run())


@pytest.mark.parametrize(
    ("speaker", "text"), [(None, "Please say 5, 2, 8"), ("--out=x", " --out=x"), ("a; b $(c)", "a; b $(c)")]
)
def test_the_text_is_one_argument_and_no_option(tmp_path, monkeypatch, speaker, text):
    monkeypatch.setenv("VFSTREAM_STORE", "a URL with its password")
    script = "import json, os, sys; json.dump([sys.argv[2:], 'VFSTREAM_STORE' in os.environ], open(sys.argv[1], 'w'))"
    report, problems = speak([sys.executable, "-Sc", script, str(tmp_path / "seen")], speaker, accepted="$speaker")
    assert json.loads((tmp_path / "seen").read_text()) == [[text], False]
    assert (report == b"token", problems) == (speaker is None, [None])


@pytest.mark.parametrize(
    ("command", "problem"),
    [
        ("no-such-synthesiser -v en", "no-such-synthesiser cannot be run: No such file"),
        (["sh", "-c", "echo no voice >&2; exit 3"], "sh ended with status 3: no voice"),
    ],
)
def test_a_program_that_fails_is_reported_and_the_door_listens(command, problem):
    report, [found] = speak(command)
    assert (report, problem in found) == (b"token", True)


def test_a_program_that_hangs_is_stopped_with_its_children(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    assert "stopped after 0.5 s" in speak(["sh", "-c", f"sleep 600 > {pipe} & wait"], seconds=0.5)[1][0]

    def no_writer():
        try:
            return os.read(reader, 1) == b""
        except BlockingIOError:
            return False

    wait_until(no_writer)
    os.close(reader)


def test_a_command_in_a_config(tmp_path):
    text = b"doors: {a: {allow: all, say: {command: [./speak, -s, 150]}}}"
    say = parse_config(text, tmp_path / "config.yaml").doors["a"].say
    assert (say.command, say.seconds) == ((str(tmp_path / "speak"), "-s", "150"), 15)
    for bad, why in [
        ({"command": []}, "at least 1"),
        ({"command": "a $text"}, "last argument"),
        ({"command": "a", "topic": "t"}, "does not apply to a `command`"),
    ]:
        with pytest.raises(ValidationError, match=why):
            SayConfig(**bad)
