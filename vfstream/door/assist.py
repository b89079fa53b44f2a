"""`mode: assist`: stands between Assist and its recogniser, and says who spoke each command. It opens nothing."""

import asyncio
import json
import time
from collections.abc import AsyncIterator, Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import TypeVar

import aiomqtt
import numpy as np
from wyoming.event import Event

from vfstream.access.rules import Rules
from vfstream.audio.stream import Stream
from vfstream.config.door import DoorConfig
from vfstream.door.publisher import DoorPublisher
from vfstream.door.services import Services
from vfstream.door.threads import SerialQueue
from vfstream.engine.outcome import Reason, Verdict
from vfstream.errors import explain
from vfstream.mqtt.messages import iso
from vfstream.sources.wyoming import WyomingSource
from vfstream.sources.wyoming_connection import WyomingConnection, WyomingError, wav_chunk

CONNECT_SECONDS = 3
SPEAKER_SECONDS = 10
"""How long after a command's end its speaker may be found. After that it has none."""

_BROKER_SECONDS = 0.25
_BRACKETS = str.maketrans("[]", "()")

Result = TypeVar("Result")


class AssistProxy:
    """The voice is scored while the recogniser works, so a command waits only for whichever is slower."""

    def __init__(
        self,
        door: DoorConfig,
        services: Services,
        publisher: DoorPublisher,
        source: WyomingSource,
        rules: Rules,
    ) -> None:
        self._door = door
        self._services = services
        self._publisher = publisher
        self._source = source
        self._loader = ThreadPoolExecutor(1, "voiceprints")
        admitted, rate = partial(services.store.admitted, rules), rules.false_accept_rate
        self._new_attempt = partial(services.people.attempt, admitted, false_accept_rate=rate, audit=False)
        source.recogniser = self

    async def run(self) -> None:
        try:
            await asyncio.Future()
        finally:
            self._loader.shutdown(wait=False, cancel_futures=True)

    async def describe(self) -> Event:
        """The recogniser's languages and models, without its other services."""
        async with self._reporting(CONNECT_SECONDS), connect_recogniser(self._door) as recogniser:
            program = await describe_recogniser(recogniser)
        own = {"name": self._source.name, "supports_transcript_streaming": False, "requires_external_vad": True}
        return Event("info", {"asr": [program | own]})

    async def transcribe(self, request: AsyncIterator[Event]) -> Event:
        # The limits of a request bound both queues.
        to_recogniser: asyncio.Queue[Event] = asyncio.Queue()
        to_engine: asyncio.Queue[Event] = asyncio.Queue()
        recognising = asyncio.create_task(self._recognise(to_recogniser))
        identifying = asyncio.create_task(self._identify(to_engine))
        try:
            async for event in request:
                to_recogniser.put_nowait(event)
                to_engine.put_nowait(event)
            speaker = await self._publish_speaker(identifying)
            async with self._reporting(self._door.speech_to_text_seconds):
                transcript = await recognising
        finally:
            recognising.cancel()
            identifying.cancel()
            await asyncio.gather(recognising, identifying, return_exceptions=True)
        return self._rewrite(transcript, speaker)

    @asynccontextmanager
    async def _reporting(self, seconds: float) -> AsyncIterator[None]:
        """A wait for the recogniser. The door's status shows how it ended."""
        try:
            async with asyncio.timeout(seconds):
                yield
        except (TimeoutError, WyomingError) as error:
            cause = error if isinstance(error, WyomingError) else f"no reply came in {seconds:g} s"
            problem = f"the recogniser at {self._door.speech_to_text}: {cause}"
            self._publisher.set_problem("audio", problem)
            raise WyomingError(problem) from None
        self._publisher.set_problem("audio", None)

    async def _recognise(self, events: asyncio.Queue[Event]) -> Event:
        async def pass_on() -> None:
            with suppress(WyomingError):  # the reply, or its absence, tells more
                while True:
                    await recogniser.write(await events.get())

        async with connect_recogniser(self._door) as recogniser:
            passing_on = asyncio.create_task(pass_on())
            try:
                transcript = await _reply(recogniser, "transcript")
            finally:
                passing_on.cancel()
        if not isinstance(transcript.data.get("text"), str):
            raise WyomingError("its transcript has no text")
        return transcript

    async def _identify(self, events: asyncio.Queue[Event]) -> Verdict:
        attempt = await asyncio.wrap_future(self._loader.submit(self._new_attempt))
        stream, parts = Stream(self._source.audio.pcm_format), []
        while (event := await events.get()).type != "audio-stop":
            if event.type == "audio-chunk" and (blocks := stream.push(wav_chunk(event))) is not None:
                parts.append(blocks)
        samples = np.concatenate([*parts, stream.end()])
        return await _run(SerialQueue(self._services.scorers), partial(attempt.identify_command, samples))

    async def _publish_speaker(self, identifying: asyncio.Task[Verdict]) -> str | None:
        """The broker has the name before Assist has the transcript, so that an automation finds the sensor set."""
        try:
            async with asyncio.timeout(SPEAKER_SECONDS):
                verdict = await identifying
        except Exception as error:
            cause = f"it took over {SPEAKER_SECONDS} s" if isinstance(error, TimeoutError) else explain(error)
            self._publisher.dropped("error", f"cannot tell who spoke a command: {cause}")
            verdict = Verdict(Reason.ERROR)
        score = None if verdict.score is None else round(verdict.score, 3)
        message = json.dumps({"speaker": verdict.speaker, "score": score, "time": iso(time.time())})
        if connection := self._services.client.connection:
            with suppress(aiomqtt.MqttError):
                await connection.publish(f"{self._publisher.topic}/speaker", message, seconds=_BROKER_SECONDS)
                await connection.round_trip(_BROKER_SECONDS)
        return verdict.speaker

    def _rewrite(self, transcript: Event, speaker: str | None) -> Event:
        text = transcript.data["text"]
        if speaker is None and self._door.block_strangers:
            return Event("transcript", {"text": ""})
        if self._door.tag_transcript and text.strip():
            # A speaker's tag must not come from the spoken words.
            tagged = f"[speaker: {speaker or 'unknown'}] {text.strip().translate(_BRACKETS)}"
            return Event("transcript", transcript.data | {"text": tagged})
        return transcript


@asynccontextmanager
async def connect_recogniser(door: DoorConfig) -> AsyncIterator[WyomingConnection]:
    assert door.speech_to_text
    try:
        async with asyncio.timeout(CONNECT_SECONDS):
            connection = WyomingConnection(*await asyncio.open_connection(*door.speech_to_text))
    except (OSError, UnicodeError):
        raise WyomingError("cannot connect; check that it runs, and `speech_to_text`") from None
    try:
        yield connection
    finally:
        connection.close()


async def describe_recogniser(recogniser: WyomingConnection) -> dict[str, object]:
    """The program that it uses unless told otherwise."""
    await recogniser.write(Event("describe"))
    match (await _reply(recogniser, "info")).data:
        case {"asr": [dict() as program, *_]}:
            return program
    raise WyomingError("it offers no speech-to-text")


async def _reply(recogniser: WyomingConnection, kind: str) -> Event:
    while event := await recogniser.read(None):
        if event.type == kind:
            return event
        if event.type == "error":
            raise WyomingError(f"it reports {event.data.get('text')!r:.200}")
    raise WyomingError("it closed the connection without a reply")


async def _run(queue: SerialQueue, job: Callable[[], Result]) -> Result:
    """On a scoring thread."""
    future: Future[Result] = Future()

    def run() -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(job())
            except Exception as error:
                future.set_exception(error)

    queue.put(run)
    return await asyncio.wrap_future(future)
