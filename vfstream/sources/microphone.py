"""Microphones, through PortAudio."""

import asyncio
import sys
from collections.abc import AsyncGenerator
from pathlib import Path
from typing import NamedTuple

from vfstream.config.door import AudioConfig
from vfstream.errors import VfstreamError
from vfstream.sources.capture import CHUNKS_PER_SECOND
from vfstream.sources.pipe import output_of, reading

_WAV_HEADER_BYTES = 44
_START_SECONDS = 30.0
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


async def read_microphone(audio: AudioConfig, *, paced: bool = True) -> AsyncGenerator[bytes, None]:
    """WAV chunks, until a VfstreamError says why there are no more.

    `paced` holds a virtual device that has no clock of its own to real time.
    """
    device = [audio.device] if audio.device else []
    program = str(Path(__file__).with_name("capture.py"))
    name = f"the microphone {audio.device!r}" if audio.device else "the microphone"
    loop = asyncio.get_running_loop()
    async with output_of(
        [sys.executable, "-P", program, str(audio.rate), str(audio.channels), *device], name
    ) as output:
        patience, due = _START_SECONDS, None
        while True:
            async with reading(name, patience):
                header = await output.readexactly(_WAV_HEADER_BYTES)
                chunk = header + await output.readexactly(int.from_bytes(header[-4:], "little"))
            yield chunk
            patience = audio.gap_seconds
            due = (due or loop.time()) + 1 / (CHUNKS_PER_SECOND * _FASTEST_CLOCK)
            if paced and due > loop.time() + 2 / CHUNKS_PER_SECOND:
                await asyncio.sleep(due - loop.time())
