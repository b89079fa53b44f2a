"""What a door says aloud, through the broker or a local program, and when it has finished saying it."""

import asyncio
import os
import secrets
import signal
import tempfile
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from string import Template
from subprocess import DEVNULL

import numpy as np

from vfstream.audio.detector import SpeechDetector
from vfstream.audio.floor import BLOCK
from vfstream.audio.units import HOPS_PER_SECOND, RATE, Samples
from vfstream.config.actions import SayConfig
from vfstream.mqtt.client import MqttClient
from vfstream.mqtt.presets import playback_topic, say_message
from vfstream.text import printable

DIGITS_AT_ONCE = 5
"""Of an enrolment's line: as many as a door asks for. Few people can repeat ten."""

_LONGEST_OVERRUN_SECONDS = 30
_SHORTEST_PLAYBACK_SECONDS = 0.8  # of speech
_ENDED_PAUSE_SECONDS = 0.9  # longer than a synthesiser's commas
_REPORTED_PAUSE_SECONDS = 0.3
_MAX_ERROR_BYTES = 300
_PRIVATE_VARIABLES = ("VFSTREAM_", "PG", "CREDENTIALS_DIRECTORY", "NOTIFY_SOCKET", "WATCHDOG_", "SUPERVISOR_TOKEN")


class Loudspeaker:
    """It belongs to the event loop. `on_problem` learns after each run of a program whether it failed."""

    def __init__(
        self, say: SayConfig, door: str, door_topic: str, client: MqttClient, on_problem: Callable[[str | None], None]
    ) -> None:
        self.config = say
        self.topic = playback_topic(say)
        self.reports_end = bool(self.topic or say.command)
        self._door = door
        self._door_topic = door_topic
        self._client = client
        self._on_problem = on_problem
        self._listeners: list[Callable[[bytes], None]] = []
        self._program: asyncio.Task[None] | None = None

    @contextmanager
    def reporting(self, listener: Callable[[bytes], None]) -> Iterator[None]:
        """The listener gets each report that playback has ended. One that holds a prompt's token is for that prompt."""
        self._listeners.append(listener)
        try:
            with self._client.subscribed(self.topic, listener) if self.topic else nullcontext():
                yield
        finally:
            self._listeners.remove(listener)

    def prompt(self, digits: str, token: str) -> None:
        # Commas make a synthesiser read digits, not one large number.
        self._say(Template(self.config.text).substitute(digits=", ".join(digits)), token, digits)

    async def dictate(self, digits: str, read: Callable[[], Awaitable[Samples]]) -> Samples | None:
        """Prompts outside a visit, and reads the door's audio until the digits have been said.

        Returns what followed them, or None if the door never falls silent.
        """
        playback, token, reports = Playback(), secrets.token_hex(16), set[bool]()
        due = time.monotonic() + self.config.seconds
        with self.reporting(lambda report: reports.add(token.encode() in report)):
            self.prompt(digits, token)
            if self.config.preset == "assist":  # a satellite sends nothing before it has spoken
                return playback.rest
            while time.monotonic() < due + _LONGEST_OVERRUN_SECONDS:
                samples = await read()
                reported = True if True in reports else None if time.monotonic() < due else False
                if playback.push(samples, reported=reported):
                    return playback.rest
        return None

    def result(self, speaker: str | None, fallback: Sequence[str]) -> None:
        """`speaker` is who was accepted, or None after a rejection, which may offer a `fallback`."""
        say = self.config
        rejected = say.fallback_card if "card" in fallback else say.fallback_pin if fallback else say.rejected
        if template := rejected if speaker is None else say.accepted:
            self._say(Template(template).substitute(door=self._door, speaker=speaker), secrets.token_hex(16))

    async def stop(self) -> None:
        if self._program:
            self._program.cancel()
            await asyncio.wait([self._program])

    def _say(self, text: str, token: str, digits: str = "") -> None:
        if self.config.command:
            self._program = asyncio.create_task(self._speak(self.config.command, text, token, self._program))
        else:
            message = say_message(self.config, self._door_topic, text, door=self._door, token=token, digits=digits)
            self._client.send(*message)

    async def _speak(self, command: Sequence[str], text: str, token: str, earlier: asyncio.Task[None] | None) -> None:
        """It cuts the `earlier` text short, so one program runs at a time."""
        if earlier:
            earlier.cancel()
            await asyncio.wait([earlier])
        problem = await _run(command, text, self.config.seconds)
        self._on_problem(problem and f"say.command: {command[0]} {problem}")
        for listener in tuple(self._listeners):
            listener(token.encode())


async def _run(command: Sequence[str], text: str, seconds: float) -> str | None:
    """Returns what went wrong. The program and its children do not outlive the call."""
    argument = text if text[:1].isalnum() else f" {text}"  # no option begins with a space
    environment = {key: value for key, value in os.environ.items() if not key.startswith(_PRIVATE_VARIABLES)}
    # A pipe would stay open for as long as any sound server that the program has started.
    with ExitStack() as stack:
        try:
            errors = stack.enter_context(tempfile.TemporaryFile())
            process = await asyncio.create_subprocess_exec(
                *command,
                argument,
                stdin=DEVNULL,
                stdout=DEVNULL,
                stderr=errors,
                env=environment,
                start_new_session=True,
            )
        except (OSError, ValueError) as error:
            return f"cannot be run: {getattr(error, 'strerror', error)}"
        try:
            status = await asyncio.wait_for(process.wait(), seconds)
        except TimeoutError:
            return f"was stopped after {seconds:g} s; if it needs longer, raise say.seconds"
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            await process.wait()
        errors.seek(max(0, errors.tell() - _MAX_ERROR_BYTES))
        last_line = printable(errors.read().decode(errors="replace").strip().rpartition("\n")[2])
    return f"ended with status {status}: {last_line}".removesuffix(": ") if status else None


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
