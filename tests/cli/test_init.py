import asyncio
import re
import ssl
import sys

import aiohttp
import pytest
import typer
from servers import free_port

from vfstream.config import load_config
from vfstream.daemon import Daemon
from vfstream.web.server import serve


def test_its_config_runs_and_its_links_work_through_its_certificate(cli, tmp_path, builtin_engine):
    result = cli("init", tmp_path / "site", "--address", "127.0.0.1", "--port", free_port(), "--model", "none")
    assert result.returncode == 0, result.stderr
    config = load_config(tmp_path / "site" / "config.yaml")
    assert (config.doors["front"].claim_kinds, config.doors["front"].audio.source) == ({"pin"}, "panel")
    assert {path.stat().st_mode & 0o777 for path in (tmp_path / "site").iterdir()} == {0o600}
    console, panel = re.findall(r"https://127.0.0.1:8470/\w*#token=(\w+)", result.stdout)
    config = config.model_copy(update={"web": config.web.model_copy(update={"host": "127.0.0.1", "port": 0})})
    trusted = ssl.create_default_context(cafile=tmp_path / "site" / "console.crt")

    async def statuses():
        async with Daemon(config, builtin_engine) as daemon, serve(daemon) as server, aiohttp.ClientSession() as http:
            for path, token in [("api/site", console), ("api/panel", panel), ("api/site", panel)]:
                async with http.get(
                    server.url / path, headers={"Authorization": f"Bearer {token}"}, ssl=trusted
                ) as page:
                    found.append(page.status)

    found = []
    asyncio.run(statuses())
    assert found == [200, 200, 401]


def test_answers_at_a_terminal_stay_text(cli, tmp_path, monkeypatch):
    answers = ["No: 1", "radio", "Microphone", "USB: #1", "card", "cards", "lock", '{"pay": $5}', "", "u", "pa ss", ""]
    monkeypatch.setattr(sys.stdin, "isatty", lambda: True)
    monkeypatch.setattr(typer, "prompt", lambda _question, default, **_: answers.pop(0) or default)
    tmp_path.chmod(0o2750)
    assert cli("init", tmp_path).returncode == 0
    config = load_config(tmp_path / "config.yaml")
    door = config.doors["No: 1"]
    assert (door.audio.device, door.reader.topic, door.unlock.payload) == ("USB: #1", "cards", '{"pay": $$5}')
    assert config.mqtt.password_file.read_text() == "pa ss\n"
    assert config.mqtt.password_file.stat().st_mode & 0o777 == 0o640


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--door", "a/b"], "part of a topic"),
        (["--broker", "broker.example.org", "--unlock-topic", "lock"], "has no login"),
        (["--address", "https://door"], "not a host name"),
    ],
)
def test_a_bad_choice_writes_nothing(cli, tmp_path, options, words):
    result = cli("init", tmp_path / "site", *options)
    assert (result.returncode, words in result.stderr, list(tmp_path.iterdir())) == (2, True, [])


def test_it_overwrites_nothing(cli, tmp_path):
    (tmp_path / "console.token").write_text("mine")
    assert "console.token already" in cli("init", tmp_path).stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
