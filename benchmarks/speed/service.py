"""What a user would build in vfstream's place: one door on aiomqtt and sherpa-onnx.

python -m benchmarks.speed.service PORT DOOR MODEL VOICEPRINTS.npz END_SECONDS

It speaks the daemon's messages. It does not check the digits, and keeps no log, lockouts or rights.
"""

import asyncio
import json
import secrets
import socket
import sys
from pathlib import Path

import aiomqtt
import numpy as np

from benchmarks.peer import THRESHOLD, Peer
from vfstream.audio.units import RATE, Samples

MIN_SPEECH_SECONDS = 0.7
"""As in the daemon: a cough does not end the answer."""
MAX_SECONDS = 10.0
"""Noise can keep an answer from ending in silence."""
_RANGE_DB = 45
"""A sound is speech while it is this near to the loudest. With less, it ends some answers between two digits."""
_ABOVE_NOISE = 10


class Answer:
    """Gathers chunks until the speech in them has been followed by `end_seconds` of silence."""

    def __init__(self, claim: dict[str, str], end_seconds: float = 0.3) -> None:
        self.claim, self._end_seconds = claim, end_seconds
        self.chunks: list[Samples] = []
        self.timed_out = False
        self._floor, self._peak = np.inf, 0.0
        self._speech = self._silence = 0.0

    def ends_with(self, payload: bytes) -> bool:
        self.chunks.append(samples := np.frombuffer(payload, "<i2") * np.float32(2**-15))
        energy, seconds = float(samples @ samples) / len(samples), len(samples) / RATE
        self._floor, self._peak = min(self._floor, energy), max(self._peak, energy)
        if energy > max(_ABOVE_NOISE * self._floor, self._peak * 10 ** (-_RANGE_DB / 10)):
            self._speech, self._silence = self._speech + seconds, 0.0
        else:
            self._silence += seconds
        self.timed_out = len(self.chunks) * seconds >= MAX_SECONDS
        return self.timed_out or (self._speech >= MIN_SPEECH_SECONDS and round(self._silence, 3) >= self._end_seconds)


async def serve(port: int, door: str, model: Path, voiceprints: Path, end_seconds: float) -> None:
    peer, people, topic = Peer(model), dict(np.load(voiceprints)), f"vfstream/door/{door}"
    no_delay = [(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)]
    async with aiomqtt.Client("127.0.0.1", port, socket_options=no_delay) as client:
        await client.subscribe([(f"{topic}/claim", 0), (f"{topic}/audio", 0)])
        await client.publish(f"vfstream/node/{door}/status", "online")
        answer = None
        async for message in client.messages:
            if message.topic.value.endswith("/claim"):
                answer = Answer(json.loads(message.payload), end_seconds)
                await client.publish(f"{topic}/prompt", json.dumps({"digits": _digits()}))
            elif answer and answer.ends_with(message.payload):
                embedding = await asyncio.to_thread(peer.embed, np.concatenate(answer.chunks))
                score = float(embedding @ people[answer.claim["speaker"]] / np.linalg.norm(embedding))
                if score >= THRESHOLD:
                    await client.publish(f"locks/{door}", "open")
                reason = "timeout" if answer.timed_out else "match" if score >= THRESHOLD else "no_match"
                decision = {"id": answer.claim["id"], "reason": reason}
                await client.publish(f"{topic}/decision", json.dumps(decision))
                answer = None


def _digits() -> str:
    return "".join(secrets.SystemRandom().sample("0123456789", 5))


if __name__ == "__main__":
    asyncio.run(serve(int(sys.argv[1]), sys.argv[2], Path(sys.argv[3]), Path(sys.argv[4]), float(sys.argv[5])))
