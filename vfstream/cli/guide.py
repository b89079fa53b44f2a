"""Leads a person through enrolment at a microphone."""

from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np
import typer

from vfstream.audio.units import Samples
from vfstream.cli.display import progress_bar
from vfstream.engine.outcome import Take
from vfstream.errors import EnrolmentError
from vfstream.people import People
from vfstream.people.recorder import Recorder

FREE_SPEECH = ("", "", "")
"""The prompts of an enrolment without digits."""
TRIES = 3


class Microphone(Protocol):
    def read(self) -> Samples:
        """The next samples at 16 kHz. Waits for them."""
        ...


def enrol_by_voice(
    people: People,
    name: str,
    microphone: Microphone,
    prompts: Sequence[str],
    *,
    replace: bool = False,
    consent: str = "",
) -> None:
    """Record a take for each prompt and enrol. A take that is refused is asked for again, with the reason."""
    rest = np.zeros(0, np.float32)

    def take(number: int) -> Take:
        nonlocal rest
        digits = prompts[number]
        request = f"read aloud:  {' '.join(digits)}" if digits else "talk about anything, in your everyday voice"
        typer.echo(f"Take {number + 1} of {len(prompts)}, {request}", err=True)
        recorder = _record(microphone, digits, rest)
        rest = recorder.rest
        recorded = Take(recorder.samples, digits, f"take {number + 1}")
        people.engine.check(recorded)
        return recorded

    takes = [_insist(take, number) for number in range(len(prompts))]
    for tries_left in reversed(range(TRIES)):
        try:
            people.enrol(name, takes, replace=replace, consent=consent)
            return
        except EnrolmentError as error:
            blamed = [number for number, recorded in enumerate(takes) if recorded is error.take]
            if not blamed or not tries_left:
                raise
            typer.echo(str(error), err=True)
            takes[blamed[0]] = _insist(take, blamed[0])


def _insist(take: Callable[[int], Take], number: int) -> Take:
    for _ in range(TRIES - 1):
        try:
            return take(number)
        except EnrolmentError as error:
            typer.echo(str(error), err=True)
    return take(number)


def _record(microphone: Microphone, digits: str, start: Samples) -> Recorder:
    recorder = Recorder(digits)
    recorder.push(start)
    with progress_bar() as bar:
        task = bar.add_task("listening", total=1)
        while not recorder.push(microphone.read()):
            bar.update(task, completed=recorder.progress, description=f"listening, level {recorder.level_db:4.0f} dB")
    return recorder
