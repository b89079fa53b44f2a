"""config/mosquitto.conf and config/mosquitto.acl, on a real Mosquitto."""

import asyncio
import re
import subprocess
from contextlib import AsyncExitStack
from pathlib import Path

import aiomqtt
import pytest
from rates import BUILTIN_RATE
from servers import require_program

from vfstream.cli.checks.broker import check_broker
from vfstream.config import Config
from vfstream.daemon import Daemon
from vfstream.demo.controller import Controller
from vfstream.demo.voices import OWNER

CONFIG = Path(__file__).parents[2] / "config"
ACL = (CONFIG / "mosquitto.acl").read_text()
USERS = re.findall(r"^user (\S+)", ACL, re.MULTILINE)
PASSWORD = "0123456789abcdef"
FRONT = "vfstream/door/front"
UNLOCK = "locks/front/lock/action"
TOPICS = [
    *(
        f"vfstream/door/{door}/{leaf}"
        for door in ("front", "back")
        for leaf in ("audio", "claim", "prompt", "decision", "presence", "status", "say", "say/done")
    ),
    *(UNLOCK, "vfstream/node/one/status", "homeassistant/device/x/config", "hermes/tts/sayFinished", "other"),
]


@pytest.fixture
def broker(mosquitto):
    """With one more login, `witness`, which may do anything."""
    passwords, acl = mosquitto.folder / "vfstream.passwd", mosquitto.folder / "vfstream.acl"
    passwords.touch(0o600)
    passwords.write_text("".join(f"{user}:{PASSWORD}\n" for user in [*USERS, "witness"]))
    subprocess.run([require_program("mosquitto_passwd"), "-U", passwords], check=True)
    acl.write_text(f"{ACL}\nuser witness\ntopic readwrite #\n")
    settings = (CONFIG / "mosquitto.conf").read_text().replace("/etc/mosquitto", str(mosquitto.folder))
    mosquitto.start(settings.replace("listener 1883 127.0.0.1", ""))
    return mosquitto


def login(broker, user):
    return aiomqtt.Client(broker.host, broker.port, username=user, password=PASSWORD, timeout=60)


async def passed(broker, sender, receiver):
    """The topics on which a message gets from one login to the other."""
    async with login(broker, sender) as source, login(broker, receiver) as sink:
        await sink.subscribe("#")
        for topic in TOPICS:
            await source.publish(topic, "x", qos=1)
        await sink.unsubscribe("#")  # its acknowledgement comes behind every message
        return {(await anext(sink.messages)).topic.value for _ in range(len(sink.messages))}


def test_a_microphone_sends_its_own_audio_and_nothing_else(broker):
    assert asyncio.run(passed(broker, "witness", "witness")) == set(TOPICS)
    assert asyncio.run(passed(broker, "front-microphone", "witness")) == {f"{FRONT}/audio"}
    assert asyncio.run(passed(broker, "witness", "front-microphone")) == set()


def test_a_loudspeaker_gets_the_prompts_and_reports_their_end(broker):
    for user in ("front-loudspeaker", "homeassistant"):
        assert f"{FRONT}/say" in asyncio.run(passed(broker, "vfstream", user))
        assert f"{FRONT}/say/done" in asyncio.run(passed(broker, user, "vfstream"))


def test_only_the_daemon_decides_unlocks_and_hears(broker):
    for user in USERS:
        writes, reads = asyncio.run(passed(broker, user, "witness")), asyncio.run(passed(broker, "witness", user))
        powers = [UNLOCK in writes, f"{FRONT}/decision" in writes, f"{FRONT}/prompt" in writes]
        assert [*powers, f"{FRONT}/audio" in reads] == [user == "vfstream"] * 4, user
        if user.startswith("front-"):
            assert not any("back" in topic for topic in writes | reads)


def test_nobody_connects_without_a_login(broker):
    async def connect():
        async with aiomqtt.Client(broker.host, broker.port, timeout=60):
            pass

    with pytest.raises(aiomqtt.MqttError, match="authori"):
        asyncio.run(connect())


def test_a_whole_visit_gets_through(broker, builtin_engine, tmp_path):
    (tmp_path / "secret").write_text(PASSWORD)
    front = {
        "allow": ["alice"],
        "cards": {"77": "alice"},
        "answer_seconds": 60,
        "false_accept_rate": BUILTIN_RATE,
        "hmac_key_file": "secret",
        "unlock": {"preset": "nuki-hub", "topic": "locks/front"},
    }
    mqtt = {"port": broker.port, "username": "vfstream", "password_file": "secret"}
    fields = {"mqtt": mqtt, "store": "store.db", "adapt": False, "home_assistant": True, "doors": {"front": front}}
    config = Config.model_validate(fields, context={"folder": tmp_path})

    async def visit():
        async with AsyncExitStack() as stack, asyncio.timeout(120):
            daemon = await stack.enter_async_context(Daemon(config, builtin_engine))
            daemon.people.enrol("alice", OWNER.enrolment())
            await daemon.online()
            microphone, reader, _, lock, home = [await stack.enter_async_context(login(broker, u)) for u in USERS[1:]]
            await lock.subscribe(UNLOCK)
            await home.subscribe("homeassistant/device/#")

            async def answer(digits):
                await microphone.publish(f"{FRONT}/audio", (OWNER.say(digits).samples * 32767).astype("<i2").tobytes())

            decision = await Controller(reader, "front", PASSWORD.encode()).visit(answer, card="77")
            assert decision["decision"] == "accept"
            assert (await anext(lock.messages)).payload == b"unlock"
            assert FRONT.encode() in (await anext(home.messages)).payload
            assert (await check_broker(config)).status == "ok"

    asyncio.run(visit())
