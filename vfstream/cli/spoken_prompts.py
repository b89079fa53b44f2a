"""Has a door's loudspeaker say the digits of an enrolment, and keeps the door's own voice out of the takes."""

import asyncio
import secrets
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

from vfstream.audio.units import Samples
from vfstream.config import Config
from vfstream.config.actions import SayConfig
from vfstream.door.loudspeaker import LONGEST_OVERRUN_SECONDS, Loudspeaker, Playback
from vfstream.errors import VfstreamError
from vfstream.mqtt.client import MqttClient


class SpokenPrompts:
    def __init__(self, config: Config, door: str, say: SayConfig) -> None:
        self._config = config
        self._door = door
        self._say = say

    def speak(self, digits: str, read: Callable[[], Samples]) -> Samples:
        """Says the digits, and reads the door's audio until they have been said. Returns what followed them."""
        playback, done = Playback(), threading.Event()
        if self._say.preset == "assist":  # a satellite sends nothing before it has spoken
            done.set()
            asyncio.run(self._play(digits, done))
            return playback.rest
        latest = time.monotonic() + self._say.seconds + LONGEST_OVERRUN_SECONDS
        with ThreadPoolExecutor(1) as pool:
            sent = pool.submit(asyncio.run, self._play(digits, done))
            while time.monotonic() < latest:
                samples = read()
                if playback.push(samples, reported=True if done.is_set() else sent.result() if sent.done() else None):
                    done.set()
                    sent.result()
                    return playback.rest
        raise VfstreamError("the door never falls silent after a prompt; enrol when it is quieter, or add --no-say")

    async def _play(self, digits: str, done: threading.Event) -> bool:
        """Sends the prompt, and waits until `done` or for as long as it may take. A report sets `done`."""
        token, client, problems = secrets.token_hex(16), MqttClient(self._config.mqtt), list[str | None]()
        loudspeaker = Loudspeaker(self._say, self._door, self._config.door_topic(self._door), client, problems.append)

        def on_report(payload: bytes) -> None:
            if token.encode() in payload:
                done.set()

        with loudspeaker.reporting(on_report):
            async with nullcontext() if self._say.command else client.running():
                loudspeaker.prompt(digits, token)
                reported = await asyncio.to_thread(done.wait, self._say.seconds)
        if problem := next(filter(None, problems), None):
            raise VfstreamError(f"{problem}; --no-say shows the digits instead")
        return reported
