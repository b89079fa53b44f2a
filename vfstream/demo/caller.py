"""An example client of `mode: calls`: it sends its input as a call's audio, and prints who is talking.

It needs aiomqtt and nothing from vfstream. The input is 8 kHz mu-law, and is sent in real time.
"""

import argparse
import asyncio
import json
import secrets
import sys

import aiomqtt

CHUNK_BYTES = 800
CHUNK_SECONDS = 0.1


async def call(client: aiomqtt.Client, door: str, speaker: str) -> bool:
    """Whether the speaker was verified, and nobody else was heard."""
    topic = f"vfstream/door/{door}/call/{secrets.token_hex(16)}"
    await client.subscribe(f"{topic}/presence")
    await client.publish(f"{topic}/start", json.dumps({"speaker": speaker}))
    sending = asyncio.create_task(send_audio(client, topic))
    try:
        while True:
            async with asyncio.timeout(30):  # the daemon repeats the state every 10 s
                presence = json.loads((await anext(client.messages)).payload)
            print(presence.get("ended") or presence["state"], flush=True)
            if "ended" in presence:
                return bool(presence["ended"] == "match")
    finally:
        sending.cancel()


async def send_audio(client: aiomqtt.Client, topic: str) -> None:
    clock = asyncio.get_running_loop().time
    due = clock()
    while chunk := await asyncio.to_thread(sys.stdin.buffer.read, CHUNK_BYTES):
        await client.publish(f"{topic}/audio", chunk)
        due += CHUNK_SECONDS
        await asyncio.sleep(due - clock())
    await client.publish(f"{topic}/stop")


async def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("door")
    parser.add_argument("speaker")
    parser.add_argument("--host", default="localhost")
    parser.add_argument("--port", type=int, default=1883)
    options = parser.parse_args()
    async with aiomqtt.Client(options.host, options.port) as client:
        return 0 if await call(client, options.door, options.speaker) else 1


if __name__ == "__main__":
    sys.exit(asyncio.run(main()))
