"""Three visits to one door: the owner, a stranger, and a recording of the owner."""

import asyncio
import itertools
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

import aiomqtt
import numpy as np

from vfstream.audio.units import RATE, Samples
from vfstream.demo.controller import Controller
from vfstream.demo.environment import DOOR, DemoEnvironment
from vfstream.demo.voices import OWNER, STRANGER, Voice, hiss
from vfstream.engine.outcome import Take
from vfstream.sources.blocking import record_microphone

NAME = "owner"

_CHUNK = RATE // 2
_TRAILING_SAMPLES = 2 * RATE
_FRESH_TAKES = (3, 4)

Echo = Callable[[str], None]


async def run_visits(
    environment: DemoEnvironment, echo: Echo, *, live: bool = False, device: str | None = None
) -> bool:
    """Whether the door opened for the owner alone, who is enrolled as NAME and speaks at the microphone if `live`."""
    # Failed visits of three prompts each would otherwise end in a lockout.
    async with environment.running({"hmac_key_file": "hmac"}, lockout={"failures": 20}) as daemon:
        host, port = daemon.config.mqtt.address
        echo(f"A broker on {host}:{port}, the daemon and a door controller are running.")
        async with aiomqtt.Client(host, port, username="demo", password=environment.secrets["password"]) as client:
            door = _DoorHardware(client, environment.secrets["hmac"], echo)
            echo("\n1. The owner comes to the door.")
            owner_visit = partial(door.visit_live, device) if live else partial(door.visit_as, OWNER)
            if not (owner_in := await owner_visit()):
                echo("   A door sometimes turns its owner away. The owner tries once more.")
                owner_in = await owner_visit()
            recording = door.last_answer
            echo("\n2. A stranger claims to be the owner, and says the right digits.")
            stranger_in = await door.visit_as(STRANGER)
            echo(f"\n3. Someone plays a recording of the owner saying {' '.join(recording.digits)}.")
            replay_in = await door.visit_with_replay(recording)
    return owner_in and not stranger_in and not replay_in


class _DoorHardware:
    """A controller with its display and lock, and a microphone."""

    def __init__(self, client: aiomqtt.Client, key: str, echo: Echo) -> None:
        self._controller = Controller(client, DOOR, key.encode())
        self._client = client
        self._echo = echo
        self._digits = ""
        self._sent: list[Samples] = []

    @property
    def last_answer(self) -> Take:
        return Take(np.concatenate([np.zeros(0, np.float32), *self._sent]), self._digits)

    async def visit_as(self, voice: Voice) -> bool:
        takes = itertools.cycle(_FRESH_TAKES)
        return await self._visit(lambda digits: self._play(voice.say(digits, next(takes)).samples))

    async def visit_with_replay(self, recording: Take) -> bool:
        opened = await self._visit(lambda _: self._play(recording.samples))
        if opened and self._digits == recording.digits:
            self._echo("   The same digits came up again, as they do once in 30,000 prompts. Another try:")
            return await self.visit_with_replay(recording)
        return opened

    async def visit_live(self, device: str | None) -> bool:
        with record_microphone(device) as microphone:
            visit = asyncio.create_task(self._visit(None))
            try:
                while not visit.done():
                    await self._send(await asyncio.to_thread(microphone.read))
                return visit.result()
            finally:
                visit.cancel()

    async def _visit(self, answer: Callable[[str], Awaitable[None]] | None) -> bool:
        async def show(digits: str) -> None:
            self._digits, self._sent = digits, []
            self._echo(f"   Please say  {' '.join(digits)}")
            if answer:
                await answer(digits)

        decision = await self._controller.visit(show, speaker=NAME)
        self._echo(f"   {_describe(decision)}")
        return bool(decision["decision"] == "accept")

    async def _play(self, answer: Samples) -> None:
        """A microphone goes on after the last word."""
        await self._send(np.concatenate([answer, hiss(_TRAILING_SAMPLES)]))

    async def _send(self, samples: Samples) -> None:
        self._sent.append(samples)
        pcm = (np.clip(samples, -1, 1) * 32767).astype("<i2")
        for start in range(0, len(pcm), _CHUNK):
            await self._client.publish(f"vfstream/door/{DOOR}/audio", pcm[start : start + _CHUNK].tobytes())


def _describe(decision: dict[str, Any]) -> str:
    lock = "The door OPENS" if decision["decision"] == "accept" else "The door stays SHUT"
    return f"{lock}: {decision['decision']} ({decision['reason']}) after {decision['speech_seconds']:.1f} s of speech."
