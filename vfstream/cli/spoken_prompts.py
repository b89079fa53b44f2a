"""Has a door's loudspeaker say the digits of an enrolment, and keeps the door's own voice out of the takes."""

import asyncio
import secrets
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import numpy as np

from vfstream.audio.detector import SpeechDetector
from vfstream.audio.floor import BLOCK
from vfstream.audio.units import HOPS_PER_SECOND, RATE, Samples
from vfstream.config import Config
from vfstream.config.actions import SayConfig
from vfstream.errors import VfstreamError
from vfstream.mqtt.client import MqttClient
from vfstream.mqtt.presets import playback_topic, say_message

DIGITS_AT_ONCE = 5
"""As many as a door asks for. Few people can repeat ten."""

_SHORTEST_PLAYBACK_SECONDS = 0.8  # of speech
_ENDED_PAUSE_SECONDS = 0.9  # longer than a synthesiser's commas
_REPORTED_PAUSE_SECONDS = 0.3
_LONGEST_OVERRUN_SECONDS = 30


class Playback:
    """Follows the audio from the sending of a prompt, to tell when the door has stopped speaking."""

    def __init__(self) -> None:
        self._detector = SpeechDetector()
        self.rest: Samples = np.zeros(0, np.float32)
        """What was pushed after the end."""
        self._speech, self._pause = 0.0, np.inf

    def push(self, samples: Samples, *, reported: bool | None) -> bool:
        """Whether the playback is over. `reported` is None until its end is reported or its time is up.

        Speech that is under way by then still belongs to it, since audio arrives late and playback may overrun.
        """
        self.rest = np.concatenate([self.rest, samples])
        while not (over := self._over(reported)) and len(self.rest) >= BLOCK:
            block, self.rest = self.rest[:BLOCK], self.rest[BLOCK:]
            speech = int(self._detector.push(block).sum()) / HOPS_PER_SECOND
            self._speech += speech
            self._pause = 0 if speech else self._pause + BLOCK / RATE
        return over

    def _over(self, reported: bool | None) -> bool:
        if reported is None and self._speech < _SHORTEST_PLAYBACK_SECONDS:
            return False
        return self._pause >= (_REPORTED_PAUSE_SECONDS if reported else _ENDED_PAUSE_SECONDS)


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
        latest = time.monotonic() + self._say.seconds + _LONGEST_OVERRUN_SECONDS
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
        token, topic, client = secrets.token_hex(16), playback_topic(self._say), MqttClient(self._config.mqtt)

        def on_report(payload: bytes) -> None:
            if token.encode() in payload:
                done.set()

        with client.subscribed(topic, on_report) if topic else nullcontext():
            async with client.running():
                door_topic = self._config.door_topic(self._door)
                client.send(*say_message(self._say, door_topic, door=self._door, digits=digits, token=token), qos=1)
                return await asyncio.to_thread(done.wait, self._say.seconds)
