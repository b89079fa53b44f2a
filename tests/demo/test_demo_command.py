import io
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
import urllib.request

import numpy as np
import pytest
import typer

from vfstream.audio.floor import BLOCK
from vfstream.demo import browser, visits
from vfstream.demo.voices import NEIGHBOUR, OWNER, hiss
from vfstream.errors import ModelError
from vfstream.models import hub
from vfstream.sources import blocking

OUTCOMES = r"The door (OPENS|stays SHUT): \w+ \((\w+)\)"


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    """Where the demo's store goes. The user's own store and key are named too, and must not appear."""
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setenv("VFSTREAM_STORE", str(tmp_path / "mine.db"))
    monkeypatch.setenv("VFSTREAM_KEY_FILE", str(tmp_path / "mine.key"))
    yield tmp_path
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(("system", "last"), [("fused", "the small built-in network"), ("cohort", "a GMM of CMS")])
def test_the_owner_gets_in_and_a_stranger_and_a_replay_do_not(cli, system, last):
    result = cli("demo", "--system", system)
    assert (result.returncode, result.stderr) == (0, ""), result.stdout
    assert ("falls back to the built-in experts" in result.stdout) == (system == "fused")
    assert re.search(f"experts that decide: a GMM of MFCC, a GMM of MACV.* and {last}, jointly", result.stdout)
    assert "synthetic" in result.stdout
    owner, stranger, replay = (re.findall(OUTCOMES, part)[-1] for part in re.split(r"\n\d\. ", result.stdout)[1:])
    assert (owner, stranger[0], replay) == (("OPENS", "match"), "stays SHUT", ("stays SHUT", "wrong_prompt"))


def test_it_runs_on_the_neural_model(cli, model_path):
    result = cli("demo", "--model", model_path)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "falls back" not in result.stdout
    assert "The experts that decide: the neural speaker model.\n" in result.stdout


def test_a_model_that_was_asked_for_is_never_replaced(cli):
    result = cli("demo", "--model", "missing.onnx")
    assert (result.returncode, result.stdout) == (2, "")
    assert "missing.onnx" in result.stderr


def test_it_fails_if_the_door_opens_for_the_stranger(cli, monkeypatch):
    monkeypatch.setattr(visits, "STRANGER", OWNER)
    result = cli("demo", "--model", "none")
    assert result.returncode == 1
    assert "not how it should go" in result.stdout


def test_it_fails_if_the_owner_is_turned_away_twice(cli, monkeypatch):
    monkeypatch.setattr(visits, "OWNER", visits.STRANGER)
    result = cli("demo", "--model", "none")
    assert (result.returncode, result.stdout.count("tries once more"), "OPENS" in result.stdout) == (1, 1, False)


class PersonAtMicrophone:
    """A person at the microphone, who reads out whatever digits the terminal shows."""

    def __init__(self):
        self._unsaid, self._takes = hiss(0), 0

    def echo(self, text="", **_):
        print(text)
        if digits := re.search(r"(?:read aloud:|Please say) +([\d ]+)", text):
            self._unsaid = NEIGHBOUR.say(digits[1].replace(" ", ""), min(self._takes, 4)).samples
            self._takes += 1

    def read(self):
        block, self._unsaid = self._unsaid[:BLOCK], self._unsaid[BLOCK:]
        time.sleep(0.01)
        return np.concatenate([block, hiss(BLOCK)[len(block) :]])

    def __enter__(self):
        return self

    def __exit__(self, *_):
        pass


def test_with_a_microphone_the_user_is_the_owner(cli, monkeypatch):
    person = PersonAtMicrophone()
    monkeypatch.setattr(typer, "echo", person.echo)
    for module in (blocking, visits):
        monkeypatch.setattr(module, "record_microphone", lambda _: person)
    result = cli("demo", "--mic")
    assert result.returncode == 0, result.stdout
    assert "You are enrolled as the owner" in result.stdout


@pytest.mark.parametrize(("reply", "downloads"), [("\n", 1), ("n\n", 0)])
def test_at_a_terminal_it_offers_the_model_and_goes_on_without_it(cli, monkeypatch, reply, downloads):
    tried = []

    def fetch(_):
        tried.append(True)
        raise ModelError("the hub is out of reach")

    async def serve_console(*_):
        print("serving")

    monkeypatch.setattr(hub, "fetch", fetch)
    monkeypatch.setattr(browser, "serve_console", serve_console)
    monkeypatch.setattr(sys, "stdin", type("Terminal", (io.StringIO,), {"isatty": lambda _: True})(reply))
    result = cli("demo", "--web")
    assert (result.returncode, len(tried), result.stderr.count("out of reach")) == (0, downloads, downloads)
    assert "Download it now" in result.stderr
    assert re.search("(?s)falls back to the built-in experts.*serving", result.stdout)


def test_the_web_demo_prints_a_link_that_works_and_erases_its_store_when_killed(scratch):
    command = [sys.executable, "-m", "vfstream", "demo", "--web"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=os.environ) as process:
        try:
            pattern = r"(http://127.0.0.1:\d+/)enrol#token=(\S+)&panel=(\S+)"
            url, *tokens = next(filter(None, (re.search(pattern, line) for line in process.stdout))).groups()
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            answers = [
                json.load(opener.open(urllib.request.Request(url + path, headers={"Authorization": f"Bearer {token}"})))
                for path, token in zip(["api/names", "api/panel"], tokens, strict=True)
            ]
            assert (answers[0], answers[1]["door"]) == (["synthetic neighbour"], "front")
            assert list(scratch.glob("*/store.db"))
        finally:
            process.send_signal(signal.SIGTERM)
            process.communicate(timeout=60)
    assert process.returncode == 0
