"""Recording an enrolment's takes and its trial, for the enrolment page and for a panel alike."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing

import numpy as np

from vfstream.access.rules import new_prompt
from vfstream.audio.units import Samples
from vfstream.door.door import Door
from vfstream.door.loudspeaker import DIGITS_AT_ONCE
from vfstream.engine.attempt import AttemptScorer
from vfstream.engine.outcome import Again, Verdict
from vfstream.errors import VfstreamError
from vfstream.people import Attempt
from vfstream.people.recorder import Recorder
from vfstream.sources.subscribers import Recording, is_recorded, record

Listen = Callable[[str, Recorder], AsyncGenerator[Samples, None]]
"""Asks for the digits, and yields what is heard once it has pushed that into the recorder."""

OTHER_ENROLMENT = "somebody else is enrolling at this door; try again when they have finished"


class AudioLostError(VfstreamError):
    """It costs the take that was being recorded, and no other."""


async def record_take(listen: Listen, digits: str, door: Door | None) -> Samples:
    """A door that speaks asks for a few digits at a time, and the answers are joined."""
    at_once, answers = DIGITS_AT_ONCE if door and door.publisher.loudspeaker else len(digits), []
    for start in range(0, len(digits), at_once):
        recorder = Recorder(some := digits[start : start + at_once])
        async with aclosing(listen(some, recorder)) as audio:
            async for _ in audio:
                if recorder.done:
                    break
        answers.append(recorder.samples)
        if not recorder.progress:
            break
    return np.concatenate(answers)


async def run_trial(
    listen: Listen, begin: Callable[[str], Attempt | AttemptScorer], announce: Callable[[str, bool], Awaitable[None]]
) -> Verdict:
    """As a door would ask, but it opens nothing and counts towards no lockout.

    `begin` blocks, and makes the attempt for the first prompt. `announce` gets each, and whether it is a later one.
    """
    attempt = await asyncio.to_thread(begin, digits := new_prompt())
    await announce(digits, False)
    while isinstance(outcome := await _answer(listen, attempt, digits), Again):
        attempt.prompt(digits := new_prompt())
        await announce(digits, True)
    return outcome


async def _answer(listen: Listen, attempt: Attempt | AttemptScorer, digits: str) -> Verdict | Again:
    recorder = Recorder(digits)
    async with aclosing(listen(digits, recorder)) as audio:
        async for samples in audio:
            if (outcome := await asyncio.to_thread(attempt.feed, samples)) is not None:
                return outcome
            if recorder.done:
                break
    return await asyncio.to_thread(attempt.pause if recorder.progress else attempt.finish)


async def door_audio(
    door: Door, digits: str, show: Callable[[str], None], stop: asyncio.Future[None] | None = None
) -> AsyncGenerator[Samples, None]:
    """What the door hears after it has said the digits. `show` gets the phase: speaking, then listening.

    A visit comes first. Neither its voice nor that of another enrolment must get into a take.
    """
    _check_free(door)
    if is_recorded(door.source):
        raise AudioLostError(OTHER_ENROLMENT)
    with record(door.source) as recording:
        if loudspeaker := door.publisher.loudspeaker:
            show("speaking")
            if (rest := await loudspeaker.dictate(digits, lambda: _read(door, recording))) is None:
                raise AudioLostError("the door never falls silent after a prompt; try again when it is quieter")
            if len(rest):
                yield rest
        show("listening")
        if stop:  # a satellite sends nothing between utterances, and the next one would be lost to Assist
            stop.add_done_callback(lambda _: recording.end_burst())
        while not (stop and stop.done()):
            yield await _read(door, recording)


async def _read(door: Door, recording: Recording) -> Samples:
    try:
        samples = await recording.read()
    except VfstreamError as error:
        raise AudioLostError(f"the door's audio was lost: {error}") from None
    _check_free(door)
    return samples


def _check_free(door: Door) -> None:
    if door.session.visit:
        raise AudioLostError("somebody is using the door; try again when they have finished")
