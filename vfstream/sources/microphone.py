"""Microphones, through PortAudio."""

import asyncio
import sys
from pathlib import Path
from typing import NamedTuple

from vfstream.config.door import AudioConfig
from vfstream.errors import VfstreamError
from vfstream.sources.capture import CHUNKS_PER_SECOND
from vfstream.sources.pipe import ReopeningSource, output_of, wav_chunks
from vfstream.sources.source import SourceObserver

_FASTEST_CLOCK = 1.01


class Device(NamedTuple):
    name: str
    rate: int
    channels: int
    default: bool


def input_devices() -> list[Device]:
    try:
        import sounddevice  # starts PortAudio
    except OSError as error:
        raise VfstreamError(f"{error}; install PortAudio (libportaudio2 on Debian)") from error
    default = sounddevice.default.device[0]
    return [
        Device(found["name"], int(found["default_samplerate"]), found["max_input_channels"], found["index"] == default)
        for found in sounddevice.query_devices()
        if found["max_input_channels"]
    ]


class MicrophoneSource(ReopeningSource):
    def __init__(self, audio: AudioConfig, observer: SourceObserver, max_speed: float) -> None:
        """A virtual device has no clock of its own, and is read at `max_speed` times real time."""
        super().__init__(audio, observer)
        self._chunk_seconds = 1 / (CHUNKS_PER_SECOND * _FASTEST_CLOCK * max_speed)

    async def read(self) -> None:
        audio, loop = self.audio, asyncio.get_running_loop()
        program = [sys.executable, "-P", str(Path(__file__).with_name("capture.py"))]
        device = [audio.device] if audio.device else []
        name = f"the microphone {audio.device!r}" if audio.device else "the microphone"
        async with output_of([*program, str(audio.rate), str(audio.channels), *device], name) as output:
            due = None
            async for chunk in wav_chunks(output, name, audio.gap_seconds):
                self.feed(chunk)
                due = (due or loop.time()) + self._chunk_seconds
                if due > loop.time() + 2 / CHUNKS_PER_SECOND:
                    await asyncio.sleep(due - loop.time())
