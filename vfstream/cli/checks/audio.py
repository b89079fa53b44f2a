"""Listens to each door for a few seconds, and judges its level."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import aclosing, suppress

import numpy as np

from vfstream.audio.pace import Pace
from vfstream.audio.stream import Stream
from vfstream.audio.units import RATE, Samples
from vfstream.cli.checks import Finding
from vfstream.config import Config
from vfstream.errors import VfstreamError
from vfstream.sources.blocking import door_audio

_AT_ONCE = 50
_START_SECONDS = 15.0
_SILENT_DB = -80
_QUIET_DB = -40
_MAX_CLIPPED = 0.002
_FIXES = {
    "microphone": "Check audio.device, that no running daemon holds it, and that this user is in the group `audio`.",
    "pipe": "Try audio.command, or whatever writes to audio.path, by hand.",
    "mqtt": "Check the device's topic and format, and that the broker's ACL lets it write and the daemon read.",
}


async def check_doors(config: Config, names: Sequence[str], seconds: float) -> list[Finding]:
    room = asyncio.Semaphore(_AT_ONCE)

    async def check(name: str) -> Finding:
        async with room:
            return await _check_door(config, name, seconds)

    return await asyncio.gather(*map(check, names))


async def _check_door(config: Config, name: str, seconds: float) -> Finding:
    audio, topic, check = config.doors[name].audio, config.audio_topic(name), f"microphone {name}"
    fix = _FIXES["mqtt" if topic else audio.source]
    stream, pace, blocks = Stream(audio.layout), Pace(), []
    try:
        with suppress(TimeoutError):
            async with (
                asyncio.timeout(seconds + _START_SECONDS) as limit,
                aclosing(door_audio(config, name)) as source,
            ):
                opening = True
                async for payload in source:
                    if opening:
                        limit.reschedule(asyncio.get_running_loop().time() + seconds)
                        opening = False
                    if payload and (samples := stream.push(payload)) is not None:
                        blocks.append(samples)
                        pace.mark(stream.frames, time.monotonic())
                    if stream.layout and stream.frames >= 2 * seconds * stream.layout.rate:
                        break  # a source with no clock of its own
    except VfstreamError as error:
        return Finding(check, "fault", str(error), fix)
    if not (blocks and stream.layout):
        if topic:
            fix = f"That is normal for a device that sends only after a prompt. {fix}"
        return Finding(check, "warning" if topic else "fault", f"no audio came from {topic or 'it'}", fix)
    if seen := pace.other_rate(stream.layout.rate):
        message = f"audio arrives at about {seen} samples a second, not {stream.layout.rate}"
        return Finding(check, "fault", message, "Set audio.rate, format and channels to what the device sends.")
    return _judge_level(check, np.concatenate(blocks))


def _judge_level(check: str, samples: Samples) -> Finding:
    peak = 20 * np.log10(np.abs(samples - samples.mean()).max() + 1e-9)
    if peak < _SILENT_DB:
        return Finding(check, "fault", "it is silent", "Unmute it and raise its capture volume, as with `alsamixer`.")
    if (clipped := np.mean(np.abs(samples) > 0.97)) > _MAX_CLIPPED:
        fix = "Lower its gain. If nobody shouted, check audio.format."
        return Finding(check, "warning", f"{clipped:.1%} of its samples are clipped", fix)
    message = f"it peaks at {peak:.0f} dBFS over {len(samples) / RATE:.1f} s"
    if peak < _QUIET_DB:
        return Finding(check, "warning", message, "If someone spoke, raise its gain until speech peaks near -12 dBFS.")
    return Finding(check, "ok", message)
