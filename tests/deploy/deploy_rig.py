"""What the tests of an installed daemon share: the manual's commands, and the devices around its door."""

import asyncio
import json
import re
import subprocess
import wave
from pathlib import Path

import aiomqtt

from vfstream.audio.units import RATE
from vfstream.demo.voices import ENROLMENT_DIGITS, OWNER

PROJECT = Path(__file__).parents[2]
FRONT = "vfstream/door/front"
LOCK = "locks/front/set"
READER = "readers/front"
DOOR_OPTIONS = f"--reader-topic {READER} --unlock-topic {LOCK}"
ENROL = f"enroll alice --prompts {','.join(ENROLMENT_DIGITS)} /sounds/0.wav /sounds/1.wav /sounds/2.wav"
PASSWORD = "0123456789abcdef"


def manual_blocks(page):
    return re.findall(r"^```sh\n(.*?)^```$", (PROJECT / "docs" / page).read_text(), re.MULTILINE | re.DOTALL)


def run(command, *, script="", check=True):
    """Returns the output, or with `check=False` the exit status."""
    result = subprocess.run(command, input=script, text=True, capture_output=True, timeout=300)
    assert not (check and result.returncode), result.stdout + result.stderr
    return result.stdout.strip() if check else result.returncode


def pcm(samples):
    return (samples * 32767).astype("<i2").tobytes()


def write_wav(path, samples):
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, RATE, 0, "NONE", ""))
        file.writeframes(pcm(samples))


def write_enrolment(folder):
    """The files of `ENROL`, where `folder` is mounted as /sounds."""
    folder.chmod(0o755)
    for number, take in enumerate(OWNER.enrolment()):
        write_wav(folder / f"{number}.wav", take.samples)


def login(user):
    return aiomqtt.Client("127.0.0.1", username=user, password=PASSWORD, timeout=60)


def visit(card, answer):
    """Presents the card, and calls `answer(digits)` for each prompt. Returns the decision, and what the lock got."""

    async def present():
        async with asyncio.timeout(120), login("front-controller") as reader, login("front-lock") as lock:
            await lock.subscribe(LOCK)
            await reader.subscribe([(f"{FRONT}/prompt", 0), (f"{FRONT}/decision", 0)])
            await reader.publish(READER, card)
            while "digits" in (message := json.loads((await anext(reader.messages)).payload)):
                await asyncio.to_thread(answer, message["digits"])
            await lock.unsubscribe(LOCK)  # its acknowledgement comes behind the unlock
            return message, [(await anext(lock.messages)).payload for _ in range(len(lock.messages))]

    return asyncio.run(present())
