"""Chooses a door's audio source, for the daemon and for commands alike."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from vfstream.config import Config
from vfstream.errors import VfstreamError
from vfstream.mqtt.client import MqttClient
from vfstream.sources.microphone import MicrophoneSource
from vfstream.sources.pipe import CommandSource, NamedPipeSource
from vfstream.sources.rtsp import RtspSource
from vfstream.sources.source import AudioSource, SourceObserver
from vfstream.sources.subscribers import Recording, record
from vfstream.sources.topic import TopicSource
from vfstream.sources.wyoming import WyomingSource

_COMMAND_SPEED = 20.0
"""A command has no clock to keep, so it reads a virtual microphone this many times faster than real time."""


def open_source(
    config: Config, door: str, client: MqttClient, observer: SourceObserver, *, max_speed: float = 1.0
) -> AudioSource:
    """No audio comes before the source's `run`."""
    audio = config.doors[door].audio
    if topic := config.audio_topic(door):
        return TopicSource(audio, observer, client, topic)
    if audio.source == "microphone":
        return MicrophoneSource(audio, observer, max_speed)
    if audio.source == "pipe":
        return NamedPipeSource(audio, observer) if audio.path else CommandSource(audio, observer)
    if audio.source == "rtsp":
        return RtspSource(audio, observer)
    if audio.source == "wyoming":
        return WyomingSource(audio, observer, door)
    return AudioSource(audio, observer)


@asynccontextmanager
async def recording_of(config: Config, door: str) -> AsyncIterator[Recording]:
    """A door's audio for a command, which has no daemon around it."""
    if door not in config.doors:
        raise VfstreamError(f"the config has no door {door!r}; its doors are {', '.join(config.doors)}")
    if config.doors[door].audio.source == "panel":
        raise VfstreamError(f"the microphone of {door} is its panel; enrol in the web console")
    if config.doors[door].mode == "calls":
        raise VfstreamError(f"{door} takes calls, and has no microphone of its own")

    def check_connection() -> None:
        if not client.connected:
            source.interrupt(f"audio on {source.topic} was lost: the broker went away")

    client = MqttClient(config.mqtt, on_change=check_connection)
    source = open_source(config, door, client, SourceObserver(), max_speed=_COMMAND_SPEED)
    async with AsyncExitStack() as stack:
        recording = stack.enter_context(record(source))
        if source.topic:
            await stack.enter_async_context(client.running())
            await client.settle(source.topic)
        running = asyncio.create_task(source.run())
        stack.push_async_callback(asyncio.wait, [running])
        stack.callback(running.cancel)
        yield recording
