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
from vfstream.demo.stage import DOOR, Stage
from vfstream.demo.voices import OWNER, STRANGER, Voice, hiss
from vfstream.engine.outcome import Take
from vfstream.sources.blocking import record_microphone

NAME = "owner"

_CHUNK = RATE // 2
_AFTERWARDS = 2 * RATE
_FRESH_TAKES = (3, 4)

Say = Callable[[str], None]


async def play(stage: Stage, say: Say, *, live: bool = False, device: str | None = None) -> bool:
    """Whether the door opened for the owner alone, who is enrolled as NAME and speaks at the microphone if `live`."""
    # Failed visits of three prompts each would otherwise end in a lockout.
    async with stage.running({"hmac_key_file": "hmac"}, lockout={"failures": 20}) as daemon:
        host, port = daemon.config.mqtt.address
        say(f"A broker on {host}:{port}, the daemon and a door controller are running.")
        async with aiomqtt.Client(host, port, username="demo", password=stage.secrets["password"]) as client:
            door = _Door(client, stage.secrets["hmac"], say)
            say("\n1. The owner comes to the door.")
            owner_visit = partial(door.live, device) if live else partial(door.voiced, OWNER)
            if not (owner_in := await owner_visit()):
                say("   A door sometimes turns its owner away. The owner tries once more.")
                owner_in = await owner_visit()
            tape = door.last_answer
            say("\n2. A stranger claims to be the owner, and says the right digits.")
            stranger_in = await door.voiced(STRANGER)
            say(f"\n3. Someone plays a recording of the owner saying {' '.join(tape.digits)}.")
            replay_in = await door.replayed(tape)
    return owner_in and not stranger_in and not replay_in


class _Door:
    """The hardware: a controller with its display and lock, and a microphone."""

    def __init__(self, client: aiomqtt.Client, key: str, say: Say) -> None:
        self._controller = Controller(client, DOOR, key.encode())
        self._client = client
        self._say = say
        self._digits = ""
        self._heard: list[Samples] = []

    @property
    def last_answer(self) -> Take:
        return Take(np.concatenate([np.zeros(0, np.float32), *self._heard]), self._digits)

    async def voiced(self, voice: Voice) -> bool:
        takes = itertools.cycle(_FRESH_TAKES)
        return await self._visit(lambda digits: self._play(voice.say(digits, next(takes)).samples))

    async def replayed(self, tape: Take) -> bool:
        opened = await self._visit(lambda _: self._play(tape.samples))
        if opened and self._digits == tape.digits:
            self._say("   The same digits came up again, as they do once in 30,000 prompts. Another try:")
            return await self.replayed(tape)
        return opened

    async def live(self, device: str | None) -> bool:
        with record_microphone(device) as microphone:
            visit = asyncio.create_task(self._visit(None))
            try:
                while not visit.done():
                    await self._hear(await asyncio.to_thread(microphone.read))
                return visit.result()
            finally:
                visit.cancel()

    async def _visit(self, answer: Callable[[str], Awaitable[None]] | None) -> bool:
        async def show(digits: str) -> None:
            self._digits, self._heard = digits, []
            self._say(f"   Please say  {' '.join(digits)}")
            if answer:
                await answer(digits)

        decision = await self._controller.visit(show, speaker=NAME)
        self._say(f"   {_describe(decision)}")
        return bool(decision["decision"] == "accept")

    async def _play(self, answer: Samples) -> None:
        """A microphone goes on after the last word."""
        await self._hear(np.concatenate([answer, hiss(_AFTERWARDS)]))

    async def _hear(self, samples: Samples) -> None:
        self._heard.append(samples)
        pcm = (np.clip(samples, -1, 1) * 32767).astype("<i2")
        for start in range(0, len(pcm), _CHUNK):
            await self._client.publish(f"vfstream/door/{DOOR}/audio", pcm[start : start + _CHUNK].tobytes())


def _describe(decision: dict[str, Any]) -> str:
    lock = "The door OPENS" if decision["decision"] == "accept" else "The door stays SHUT"
    return f"{lock}: {decision['decision']} ({decision['reason']}) after {decision['speech_seconds']:.1f} s of speech."
