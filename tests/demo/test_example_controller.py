import asyncio
import json
import subprocess
import sys
import time
from dataclasses import replace

import aiomqtt
import pytest
from rates import BUILTIN_RATE

from vfstream.access.events import Decided
from vfstream.demo import controller
from vfstream.demo.broker import HOST, embedded_broker
from vfstream.demo.environment import DemoEnvironment
from vfstream.demo.voices import OWNER
from vfstream.engine.outcome import Reason
from vfstream.mqtt import messages

KEY = b"0123456789abcdef"


def test_only_a_signed_fresh_decision_on_its_own_claim_counts(mosquitto):
    shown = []

    async def show(digits):
        shown.append(digits)

    async def daemon(client):
        claim = messages.read_claim((await anext(client.messages)).payload, door="front", key=KEY, now=time.time())
        assert claim.card == "77"
        accept = Decided("front", claim.id, "alice", True, Reason.MATCH, 9.0, 2.0, time.time(), time.time() + 600)
        reject = messages.decision(replace(accept, accepted=False, reason=Reason.NO_MATCH), KEY)
        expired = messages.decision(replace(accept, expires=time.time() - 1), KEY)
        invalid = [
            messages.decision(accept, None),
            messages.decision(accept, b"another key, just as long"),
            messages.decision(replace(accept, id="an earlier claim"), KEY),
            messages.decision(replace(accept, door="back"), KEY),
            expired,
            json.dumps(json.loads(expired) | {"expires": messages.iso(accept.expires)}),
            reject.replace('"reject"', '"accept"'),
            *(json.dumps(json.loads(reject) | {field: odd}) for field in ("sig", "speaker") for odd in ("é", [1], 1)),
            *("", "[]", "null", "{}", "[" * 100000, b"\xff"),
        ]
        await client.publish("vfstream/door/front/prompt", json.dumps({"id": "another", "digits": "11111"}))
        await client.publish("vfstream/door/front/prompt", json.dumps({"id": claim.id, "digits": "05286"}))
        for payload in [*invalid, reject]:
            await client.publish("vfstream/door/front/decision", payload)
        return json.loads(reject)

    async def visit():
        address = mosquitto.host, mosquitto.port
        async with aiomqtt.Client(*address) as ours, aiomqtt.Client(*address) as theirs:
            await theirs.subscribe("vfstream/door/front/claim")
            door = controller.Controller(ours, "front", KEY)
            return await asyncio.gather(door.visit(show, card="77"), daemon(theirs))

    trusted, last_sent = asyncio.run(visit())
    assert (trusted, shown) == (last_sent, ["05286"])


def test_as_a_program_it_opens_for_a_card_and_its_owners_voice(builtin_engine, tmp_path):
    environment = DemoEnvironment(builtin_engine, tmp_path, BUILTIN_RATE)
    with environment.people() as people:
        people.enrol("alice", OWNER.enrolment())

    async def run():
        door = {"cards": {"0077": "alice"}, "hmac_key_file": "hmac", "answer_seconds": 60}
        async with environment.running(door) as daemon, asyncio.timeout(120):
            options = f"front hmac --port {daemon.config.mqtt.port} --username demo --password-file password".split()
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "cwd": tmp_path}
            process = await asyncio.create_subprocess_exec(sys.executable, "-P", controller.__file__, *options, **pipes)
            process.stdin.write(b"0078\n\n0077\r\n")
            process.stdin.close()
            lines = []
            async for line in process.stdout:
                word, *digits = line.decode().split()
                lines.append(word)
                if word == "SAY":
                    daemon.doors["front"].source.feed(
                        (OWNER.say("".join(digits)).samples * 32767).astype("<i2").tobytes()
                    )
            assert await process.wait() == 0
            return lines

    lines = asyncio.run(run())
    assert (lines[0], set(lines[1:-1]), lines[-1]) == ("SHUT", {"SAY"}, "OPEN")


@pytest.mark.parametrize("login", [{}, {"username": "demo", "password": "wrong"}])
def test_the_demos_broker_needs_its_password(login):
    async def connect():
        async with embedded_broker("right") as port:
            async with aiomqtt.Client(HOST, port, username="demo", password="right"):
                pass
            with pytest.raises(aiomqtt.MqttError):
                async with aiomqtt.Client(HOST, port, timeout=0.5, **login):
                    pass

    asyncio.run(connect())
