"""Listens to each door for a few seconds, and checks its level."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from vfstream.audio.faults import OVERLOADS
from vfstream.audio.pcm import WRONG_FORMAT
from vfstream.audio.units import RATE, Samples
from vfstream.cli.checks import Finding
from vfstream.cli.checks.wyoming import check_satellite
from vfstream.config import Config
from vfstream.errors import VfstreamError
from vfstream.sources.opening import recording_of

_AT_ONCE = 50
_START_SECONDS = 15.0
_SILENT_DB = -80
_QUIET_DB = -40
_MAX_CLIPPED = 0.002
_FIXES = {
    "microphone": "Check audio.device, that no running daemon holds it, and that this user is in the group `audio`.",
    "pipe": "Try audio.command, or whatever writes to audio.path, by hand.",
    "rtsp": "Check audio.url and its password, and that the camera's audio is switched on.",
    "mqtt": "Check the device's topic and format, and that the broker's ACL lets it write and the daemon read.",
}


async def check_doors(config: Config, names: Sequence[str], seconds: float) -> list[Finding]:
    room = asyncio.Semaphore(_AT_ONCE)

    async def check(name: str) -> Finding:
        async with room:
            if config.doors[name].audio.source == "wyoming":
                return await check_satellite(name, config.doors[name])
            return await _check_door(config, name, seconds)

    return await asyncio.gather(*map(check, names))


async def _check_door(config: Config, name: str, seconds: float) -> Finding:
    audio, topic, check = config.doors[name].audio, config.audio_topic(name), f"microphone {name}"
    fix = _FIXES["mqtt" if topic else audio.source]
    blocks: list[Samples] = []
    try:
        async with recording_of(config, name) as recording:
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds if topic else _START_SECONDS) as limit:
                    while sum(map(len, blocks)) < 2 * seconds * RATE:  # a source may have no clock of its own
                        blocks.append(await recording.read(_START_SECONDS + seconds))
                        if len(blocks) == 1:
                            limit.reschedule(asyncio.get_running_loop().time() + seconds)
            if problem := recording.source.check(final=True):
                return Finding(check, "fault", problem, _advice(problem, fix))
    except VfstreamError as error:
        return Finding(check, "fault", str(error), _advice(str(error), fix))
    if not blocks:
        if topic:
            fix = f"That is normal for a device that sends only after a prompt. {fix}"
        return Finding(check, "warning" if topic else "fault", f"no audio came from {topic or 'it'}", fix)
    return _check_level(check, np.concatenate(blocks))


def _advice(problem: str, otherwise: str) -> str:
    if problem in OVERLOADS:
        return "Lower its gain until speech peaks near -12 dBFS. If nobody shouted, check audio.format."
    if WRONG_FORMAT in problem or "audio.rate" in problem:
        return "Set audio.rate, format and channels to what the device sends."
    return otherwise


def _check_level(check: str, samples: Samples) -> Finding:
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
