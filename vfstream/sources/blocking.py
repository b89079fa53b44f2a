"""A door's audio, or a microphone's, for a command that is not the daemon."""

import asyncio
import queue
import threading
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from typing import Self

from vfstream.audio.pcm import Format
from vfstream.audio.stream import Stream
from vfstream.audio.units import RATE, Samples
from vfstream.config import Config
from vfstream.config.broker import MqttConfig
from vfstream.config.door import AudioConfig
from vfstream.errors import VfstreamError
from vfstream.mqtt.client import connect
from vfstream.sources.microphone import read_microphone
from vfstream.sources.pipe import read_pipe

_MAX_MESSAGES = 4000
_PATIENCE_SECONDS = 35.0


class Hearing:
    """Captures in the background from `with` on, so that nothing is lost between reads."""

    rate = RATE

    def __init__(self, source: AsyncGenerator[bytes, None], layout: Format) -> None:
        self._source = source
        self._stream = Stream(layout)
        self._messages: queue.Queue[bytes | Exception] = queue.Queue()

    def __enter__(self) -> Self:
        """Returns once the source is open."""
        self._loop = asyncio.new_event_loop()
        self._task = self._loop.create_task(self._gather())
        self._thread = threading.Thread(target=self._run, name="hearing", daemon=True)
        self._thread.start()
        try:
            self._first = self._next()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._loop.call_soon_threadsafe(self._task.cancel)
        self._thread.join()
        self._loop.close()

    def read(self) -> Samples:
        """The next 160 ms or more."""
        while True:
            payload, self._first = self._first or self._next(), b""
            if payload and (samples := self._stream.push(payload)) is not None:
                return samples

    def _next(self) -> bytes:
        try:
            message = self._messages.get(timeout=_PATIENCE_SECONDS)
        except queue.Empty:
            raise VfstreamError("no audio arrives; check that the door's microphone is sending") from None
        if isinstance(message, Exception):
            raise message
        return message

    def _run(self) -> None:
        with suppress(asyncio.CancelledError):
            self._loop.run_until_complete(self._task)

    async def _gather(self) -> None:
        try:
            async with aclosing(self._source):
                async for payload in self._source:
                    self._messages.put(payload)
                    while self._messages.qsize() > _MAX_MESSAGES:  # noqa: ASYNC110 - the reader is another thread
                        await asyncio.sleep(0.1)
        except Exception as error:
            self._messages.put(error)


def record_microphone(device: str | None = None) -> Hearing:
    """`device` is a part of its name; None is the default microphone."""
    audio = AudioConfig(source="microphone", device=device)
    return Hearing(read_microphone(audio, paced=False), audio.layout)


def record_door(config: Config, door: str) -> Hearing:
    return Hearing(door_audio(config, door), config.doors[door].audio.layout)


def door_audio(config: Config, door: str) -> AsyncGenerator[bytes, None]:
    """The door's messages as they come. The first may be empty."""
    if door not in config.doors:
        raise VfstreamError(f"the config has no door {door!r}; its doors are {', '.join(config.doors)}")
    audio = config.doors[door].audio
    if topic := config.audio_topic(door):
        return _read_topic(config.mqtt, topic)
    if audio.source == "panel":
        raise VfstreamError(f"the microphone of {door} is its panel; enrol in the web console")
    return read_pipe(audio) if audio.source == "pipe" else read_microphone(audio, paced=False)


async def _read_topic(config: MqttConfig, topic: str) -> AsyncGenerator[bytes, None]:
    payloads: asyncio.Queue[bytes | None] = asyncio.Queue()

    def deliver(_: str, payload: bytes) -> None:
        if payloads.qsize() <= _MAX_MESSAGES:
            payloads.put_nowait(payload if payloads.qsize() < _MAX_MESSAGES else None)

    async with connect(config) as connection:
        connection.deliver = deliver
        connection.lost.add_done_callback(lambda _: payloads.put_nowait(None))
        if await connection.listen([(topic, 0)]):
            raise VfstreamError(f"the broker does not let this login read {topic}")
        yield b""  # says that it is open, before the door sends anything
        while (payload := await payloads.get()) is not None:
            yield payload
    raise VfstreamError(f"audio on {topic} was lost: the broker went away, or the door floods it")
