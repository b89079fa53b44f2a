"""People who come to a door of the rig and answer in real time."""

import sys
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, cycle
from typing import NamedTuple

import numpy as np

import vfstream
from benchmarks.answers import with_noise_going_on
from benchmarks.corpus import PADDING
from benchmarks.speed.bench import DIGITS, FREE_SPEECH, Bench, Installation, answer, speech_end
from benchmarks.speed.rig import Actor, Rig
from corpus.render import channels, seeded
from vfstream.audio.units import RATE, Samples

GAP = RATE * 85 // 1000
"""Between digits: the mean of the protocols' pauses."""
CONDITIONS = {"clean": DIGITS, "site": "arabic-site", "door": DIGITS}
"""Each with the protocol of its enrolments."""


def pcm(samples: Samples) -> bytes:
    """Over a hiss 50 dB below speech, as in the protocols."""
    hiss = np.random.default_rng(len(samples)).normal(0, 4, len(samples))
    return np.clip(samples * 32767 + hiss, -32768, 32767).astype("<i2").tobytes()


def decoded(audio: bytes) -> Samples:
    return np.frombuffer(audio, "<i2").astype(np.float32) / np.float32(32768)


QUIET = pcm(np.zeros(PADDING, np.float32))


class Said(NamedTuple):
    audio: bytes
    speech_seconds: float
    """Up to the end of the speech, as it was before any room or noise."""


@dataclass
class Visit:
    speaker: str
    say: Callable[[str], Said]
    """How they answer a prompt, or the lack of one."""
    prompt: str | None = None
    recordings: list[bytes] = field(default_factory=list)
    """Each up to half a second after its speech."""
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
        undecided = not isinstance(outcome, vfstream.Verdict)  # In noise, the door's deadline may end an answer.
        if undecided if asked_again else outcome is None and self.reason == "no_match":
            return None
        if asked_again or undecided or outcome.reason != self.reason:
            print(f"the daemon said {self.reason} where a replay gives {outcome}", file=sys.stderr)
            return np.inf
        return self.decided - self.sent[needed - 1][0]


def with_digits(bench: Bench, speakers: Sequence[str], condition: str = "clean") -> Iterator[Visit]:
    """Endless visits. Each prompt is joined from single digits, of takes that the enrolment does not have.

    They pass through the rooms, noises and microphones of the condition's protocol, and the noise goes on after them.
    """
    _, channel = channels(condition, bench.corpus.clips, seeded(f"arabic-{condition}"))

    def voice(speaker: str, take: int) -> list[Samples]:
        folder = bench.corpus.clips / "digits" / "arabic" / speaker
        words = [vfstream.read_audio(sorted(folder.glob(f"{digit}*"))[-1 - take]) for digit in range(10)]
        gain = np.float32(0.04 / np.concatenate(words).std())
        return [np.pad(word * gain, (0, GAP)) for word in words]

    def say(words: Sequence[Samples], scene: int, prompt: str) -> Said:
        dry = np.pad(np.concatenate([words[int(digit)] for digit in prompt]), PADDING)
        heard, _ = channel(dry, np.random.default_rng(scene))
        return Said(pcm(with_noise_going_on(heard * (dry.std() / heard.std()))), speech_end(dry) / RATE)

    voices = cycle([(speaker, voice(speaker, take)) for take in range(2) for speaker in speakers])
    return (Visit(speaker, partial(say, words, scene)) for scene, (speaker, words) in enumerate(voices))


def with_free_speech(bench: Bench, speakers: Sequence[str]) -> Iterator[Visit]:
    """Endless visits, each of one recording."""

    def say(samples: Samples, _prompt: str) -> Said:
        return Said(pcm(samples), speech_end(samples) / RATE)

    return (Visit(one.speaker, partial(say, one.samples)) for one in cycle(bench.genuine(FREE_SPEECH, speakers, 40)))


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
            audio, seconds = visit.say(reply["digits"])
            began = time.perf_counter()
            visit.speech_ended = began + seconds
            visit.recordings.append(audio[: 2 * (round(seconds * RATE) + PADDING)])
            after = audio[-2 * PADDING :] if prompted else audio
            for index, chunk in enumerate(chain(cut(audio, size), cycle(cut(after, size))), 1):
                yield began + index * chunk_seconds
                if rig.replies[door]:
                    break
                visit.sent.append((rig.send(door, chunk), chunk))
            visit.decided, reply = rig.replies[door].popleft()
        visit.reason, visit.unlocked = reply["reason"], rig.unlocked.pop(door, None)


def cut(audio: bytes, size: int) -> Iterator[bytes]:
    return (audio[start : start + size] for start in range(0, len(audio) - size + 1, size))
