"""A voice satellite sends only what is said to it, so `doctor` asks its recogniser and does not listen."""

import asyncio

from vfstream.cli.checks import Finding
from vfstream.config.door import DoorConfig
from vfstream.door.assist import CONNECT_SECONDS, connect_recogniser, describe_recogniser
from vfstream.sources.wyoming_connection import WyomingError


async def check_satellite(name: str, door: DoorConfig) -> Finding:
    check = f"satellite {name}"
    if door.speech_to_text is None:
        return Finding(check, "ok", f"not listened to; Assist sends each answer to port {door.audio.port}")
    try:
        async with connect_recogniser(door) as recogniser, asyncio.timeout(CONNECT_SECONDS):
            program = await describe_recogniser(recogniser)
    except (WyomingError, TimeoutError) as error:
        problem = f"the recogniser at {door.speech_to_text}: {str(error) or 'it does not reply'}"
        return Finding(check, "fault", problem, "Start a Wyoming speech-to-text server there, such as Whisper's.")
    return Finding(check, "ok", f"the recogniser at {door.speech_to_text} is {program.get('name')!r:.60}")
