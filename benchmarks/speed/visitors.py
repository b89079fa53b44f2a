"""People who come to a door of the rig and answer in real time."""

import sys
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, count, repeat

import numpy as np

import vfstream
from benchmarks.corpus import PADDING
from benchmarks.speed.bench import FREE_SPEECH, Bench, Installation, answer, speech_end
from benchmarks.speed.rig import Actor, Rig
from vfstream.audio.units import RATE, Samples

GAP = RATE * 85 // 1000
"""Between digits: the mean of the protocols' pauses."""


def pcm(samples: Samples) -> bytes:
    """Over a hiss 50 dB below speech, as in the protocols."""
    hiss = np.random.default_rng(len(samples)).normal(0, 4, len(samples))
    return np.clip(samples * 32767 + hiss, -32768, 32767).astype("<i2").tobytes()


def decoded(audio: bytes) -> Samples:
    return np.frombuffer(audio, "<i2").astype(np.float32) / np.float32(32768)


QUIET = pcm(np.zeros(PADDING, np.float32))


@dataclass
class Visit:
    speaker: str
    say: Callable[[str], bytes]
    """The recording with which they answer a prompt, or the lack of one."""
    prompt: str | None = None
    recordings: list[bytes] = field(default_factory=list)
    sent: list[tuple[float, bytes]] = field(default_factory=list)
    claimed: float = 0.0
    prompted: float = 0.0
    speech_ended: float = 0.0
    """In the last answer."""
    unlocked: float | None = None
    decided: float = 0.0
    reason: str = ""

    def delay(self, site: Installation) -> float | None:
        """From sending the last chunk that the engine needs, as found by a replay, to the decision's arrival.

        None where there is no such chunk: the engine is still unsure, or asks again, when audio in flight leaves the
        start of the next answer in doubt. Infinite where the daemon did otherwise, having lost audio or fallen behind.
        """
        if not self.reason or not self.sent:
            return np.inf
        attempt = site.people.attempt(self.speaker, prompt=self.prompt, audit=False)
        size = len(self.sent[0][1]) // 2
        outcome, needed = answer(attempt, decoded(b"".join(chunk for _, chunk in self.sent)), size)
        asked_again = len(self.recordings) > 1
        if isinstance(outcome, vfstream.Again) if asked_again else outcome is None and self.reason == "no_match":
            return None
        if asked_again or not isinstance(outcome, vfstream.Verdict) or outcome.reason != self.reason:
            print(f"the daemon said {self.reason} where a replay gives {outcome}", file=sys.stderr)
            return np.inf
        return self.decided - self.sent[needed - 1][0]


def with_digits(bench: Bench, speakers: Sequence[str]) -> Iterator[Visit]:
    """Endless visits. Each prompt is joined from single digits, of takes that the enrolment does not have."""

    def voice(speaker: str, take: int) -> Callable[[str], bytes]:
        folder = bench.corpus.clips / "digits" / "arabic" / speaker
        words = [vfstream.read_audio(sorted(folder.glob(f"{digit}*"))[-1 - take]) for digit in range(10)]
        gain = np.float32(0.04 / np.concatenate(words).std())
        said = [pcm(np.pad(word * gain, (0, GAP))) for word in words]
        return lambda prompt: b"".join([QUIET, *(said[int(digit)] for digit in prompt), QUIET])

    voices = [(speaker, voice(speaker, take)) for take in range(2) for speaker in speakers]
    return (Visit(*voices[index % len(voices)]) for index in count())


def with_free_speech(bench: Bench, speakers: Sequence[str]) -> Iterator[Visit]:
    """Endless visits, each of one recording."""
    said = [(one.speaker, pcm(one.samples)) for one in bench.genuine(FREE_SPEECH, speakers, 40)]
    return (Visit(speaker, lambda _, audio=audio: audio) for turn in repeat(said) for speaker, audio in turn)  # type: ignore[misc]


def visiting(
    rig: Rig, door: str, visits: Sequence[Visit], chunk_seconds: float, start: float, *, prompted: bool
) -> Actor:
    """One visit after another. Speech that is not prompted starts again until there is a decision."""
    size = 2 * round(chunk_seconds * RATE)
    yield start
    for visit in visits:
        rig.claim(door, visit.speaker)
        visit.claimed, reply = time.perf_counter(), {"digits": ""}
        if prompted:
            yield from rig.until_reply(door)
            visit.prompted, reply = rig.replies[door].popleft()
            visit.prompt = reply.get("digits")
        while "digits" in reply:
            visit.recordings.append(audio := visit.say(reply["digits"]))
            ends, began = speech_end(decoded(audio)) / RATE, time.perf_counter()
            visit.speech_ended = began + ends
            for index, chunk in enumerate(chain(_cut(audio, size), _endless(QUIET if prompted else audio, size)), 1):
                yield began + index * chunk_seconds
                if rig.replies[door]:
                    break
                visit.sent.append((rig.send(door, chunk), chunk))
            visit.decided, reply = rig.replies[door].popleft()
        visit.reason, visit.unlocked = reply["reason"], rig.unlocked.pop(door, None)


def _cut(audio: bytes, size: int) -> Iterator[bytes]:
    return (audio[start : start + size] for start in range(0, len(audio) - size + 1, size))


def _endless(audio: bytes, size: int) -> Iterator[bytes]:
    return chain.from_iterable(_cut(audio, size) for _ in count())
