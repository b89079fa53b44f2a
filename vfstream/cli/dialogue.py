"""Enrolment in a terminal: asks for each take, has a door say it if the door can, and records it."""

import asyncio
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from functools import partial

import numpy as np
import typer

from vfstream.audio.units import Samples
from vfstream.cli.display import progress_bar
from vfstream.cli.options import agrees
from vfstream.config import Config
from vfstream.config.actions import SayConfig
from vfstream.door.loudspeaker import DIGITS_AT_ONCE, Loudspeaker
from vfstream.errors import VfstreamError
from vfstream.mqtt.client import MqttClient
from vfstream.people.dialogue import EnrolmentDialogue
from vfstream.people.recorder import Recorder
from vfstream.sources.blocking import record_door


class SpokenPrompts:
    """A door's loudspeaker, for a command that runs no event loop."""

    def __init__(self, config: Config, door: str, say: SayConfig) -> None:
        self._config = config
        self._door = door
        self._say = say
        self._reader = ThreadPoolExecutor(1)  # after Ctrl-C, asyncio.run would wait for a read on a thread of its own

    def speak(self, digits: str, read: Callable[[], Samples]) -> Samples:
        """Says the digits, and reads the door's audio until they have been said. Returns what followed them."""
        return asyncio.run(self._speak(digits, read))

    async def _speak(self, digits: str, read: Callable[[], Samples]) -> Samples:
        client, problems = MqttClient(self._config.mqtt), list[str | None]()
        loudspeaker = Loudspeaker(self._say, self._door, self._config.door_topic(self._door), client, problems.append)
        read_on_thread = partial(asyncio.get_running_loop().run_in_executor, self._reader, read)
        async with nullcontext() if self._say.command else client.running():
            rest = await loudspeaker.dictate(digits, read_on_thread)
        if problem := next(filter(None, problems), None):
            raise VfstreamError(f"{problem}; --no-say shows the digits instead")
        if rest is None:
            raise VfstreamError("the door never falls silent after a prompt; enrol when it is quieter, or add --no-say")
        return rest


def run_at_door(dialogue: EnrolmentDialogue, config: Config, door: str, *, say: bool) -> None:
    with record_door(config, door) as microphone:
        entry = config.doors[door]
        spoken = SpokenPrompts(config, door, entry.say) if say and entry.say else None
        if not spoken and entry.audio.source == "wyoming":
            typer.echo("Say the wake word before each take, and again after any pause.", err=True)
        run_dialogue(dialogue, microphone.read, spoken)


def run_dialogue(dialogue: EnrolmentDialogue, read: Callable[[], Samples], spoken: SpokenPrompts | None = None) -> None:
    """Enrol in the terminal. `read` waits for the microphone's next samples, at 16 kHz."""
    warn(shown := dialogue.warnings)
    typer.echo("Stand where you will stand to be let in, and speak as you will then.", err=True)
    rest, started_over = Recorder().rest, False
    while not dialogue.ready:
        if (request := dialogue.request) is None:
            dialogue.prepare()
            continue
        if request.refusal:
            typer.echo(request.refusal, err=True)
        if request.offer_start_over and not started_over and _starts_over(ask=spoken is None):
            dialogue.start_over()
            started_over = True
            continue
        digits = " ".join(request.digits)
        instruction = f"read aloud:  {digits}" if digits else "talk about anything, in your everyday voice"
        typer.echo(f"Take {request.index + 1} of {len(dialogue.prompts)}, {instruction}", err=True)
        if spoken:
            dialogue.submit(_record_spoken(request.digits, spoken, read))
        else:
            recorder = _record(request.digits, rest, read)
            rest = recorder.rest
            dialogue.submit(recorder.samples)
    warn([warning for warning in dialogue.warnings if warning not in shown])
    dialogue.enrol()


def _record(digits: str, start: Samples, read: Callable[[], Samples]) -> Recorder:
    recorder = Recorder(digits)
    recorder.push(start)
    with progress_bar() as bar:
        task = bar.add_task("recording", total=1)
        while not recorder.push(read()):
            bar.update(task, completed=recorder.progress, description=f"recording, level {recorder.level_db:4.0f} dB")
    return recorder


def _record_spoken(digits: str, spoken: SpokenPrompts, read: Callable[[], Samples]) -> Samples:
    """The door says a few digits at a time, and the answers are joined."""
    answers = []
    for start in range(0, len(digits), DIGITS_AT_ONCE):
        some = digits[start : start + DIGITS_AT_ONCE]
        recorder = _record(some, spoken.speak(some, read), read)
        answers.append(recorder.samples)
        if not recorder.progress:
            break
    return np.concatenate(answers)


def warn(warnings: Sequence[str]) -> None:
    for warning in warnings:
        typer.echo(f"Warning: {warning}", err=True)


def _starts_over(*, ask: bool) -> bool:
    """Yes, where nobody is at a terminal to answer."""
    why = "The other takes may be the wrong ones"
    if ask and sys.stdin.isatty():
        return agrees(f"{why}. Start over?")
    typer.echo(f"{why}, so all are recorded again.", err=True)
    return True
