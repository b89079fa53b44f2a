import asyncio
import re
import ssl
import sys

import aiohttp
import pytest
import typer
from servers import free_port

from vfstream.config import load_config
from vfstream.config.rtsp import url_with_password
from vfstream.daemon import Daemon
from vfstream.mqtt.homeassistant import device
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
    answers = [
        "",
        "radio",
        "Microphone",
        "USB: #1",
        "No: 1",
        "espeak-ng -v 'en us'",
        "lock",
        '{"pay": $5}',
        "card",
        "yes",
        "cards",
    ]
    answers += ["", "u", "pa ss", ""]
    monkeypatch.setattr(sys.stdin, "isatty", lambda: True)
    monkeypatch.setattr(typer, "prompt", lambda _question, default, **_: answers.pop(0) or default)
    tmp_path.chmod(0o2750)
    assert cli("init", tmp_path).returncode == 0
    config = load_config(tmp_path / "config.yaml")
    door = config.doors["No: 1"]
    assert (door.audio.device, door.reader.topic, door.unlock.payload) == ("USB: #1", "cards", '{"pay": $$5}')
    assert (door.fallback, door.claim_kinds) == (True, {"card", "pin"})
    assert door.say.command == ("espeak-ng", "-v", "en us")
    assert config.mqtt.password_file.read_text() == "pa ss\n"
    assert config.mqtt.password_file.stat().st_mode & 0o777 == 0o640


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--door", "a/b"], "part of a topic"),
        (["--broker", "broker.example.org", "--unlock-topic", "lock"], "has no login"),
        (["--address", "https://door"], "not a host name"),
        (["--speech-to-text", "whisper:10300", "--fallback"], "opens nothing"),
        (["--say-command", "espeak-ng", "--media-player", "media_player.porch"], "does not apply"),
        (["--audio", "rtsp"], "required for `source: rtsp`"),
        (["--speech-to-text", "whisper:10300", "--unlock-topic", "lock"], "opens nothing"),
        (["--allow-from", "homeassistant.local"], "write an IP address"),
    ],
)
def test_a_bad_choice_writes_nothing(cli, tmp_path, options, words):
    result = cli("init", tmp_path / "site", *options)
    assert (result.returncode, words in result.stderr, list(tmp_path.iterdir())) == (2, True, [])


@pytest.mark.parametrize(
    ("options", "claims"),
    [
        ([], {"name"}),
        (["--unlock-topic", "lock"], {"pin"}),
        (["--reader-topic", "cards"], {"card"}),
        (["--fallback"], {"name", "pin"}),
    ],
)
def test_home_assistant_needs_no_signature_and_a_lock_takes_no_names(cli, tmp_path, options, claims):
    assert cli("init", tmp_path, "--home-assistant", *options).returncode == 0
    config = load_config(tmp_path / "config.yaml")
    door, components = config.doors["front"], device(config, "front", ["alice"])["components"].values()
    assert (bool(config.home_assistant), door.hmac_key_file, door.claim_kinds) == (True, None, claims)
    assert any(component["platform"] == "button" for component in components) == ("name" in claims)


def test_a_camera_keeps_its_password_out_of_the_config_and_a_media_player_speaks(cli, tmp_path):
    url = "rtsp://admin:p%40ss@bell.local:554/a@b"
    result = cli("init", tmp_path, "--camera", url, "--media-player", "media_player.porch")
    door = load_config(tmp_path / "config.yaml").doors["front"]
    assert (url_with_password(door.audio.url, door.audio.password_file), "p%40ss" in door.audio.url) == (url, False)
    assert (door.say.media_player, "media-player.yaml" in result.stdout) == ("media_player.porch", True)


def test_a_satellite_is_a_door_or_says_who_spoke(cli, tmp_path):
    assert "satellite.yaml" in cli("init", tmp_path / "door", "--audio", "satellite").stdout
    door = load_config(tmp_path / "door" / "config.yaml").doors["front"]
    assert (door.mode, door.say.preset, door.audio.host) == ("door", "assist", "127.0.0.1")
    assert "10310" in cli("init", tmp_path, "--speech-to-text", "whisper:10300", "--allow-from", "192.0.2.10").stdout
    door = load_config(tmp_path / "config.yaml").doors["assist"]
    assert (door.mode, door.allow, list(map(str, door.audio.allow_from))) == ("assist", None, ["192.0.2.10/32"])


def test_it_overwrites_nothing(cli, tmp_path):
    (tmp_path / "console.token").write_text("mine")
    assert "console.token already" in cli("init", tmp_path).stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
