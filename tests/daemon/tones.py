"""An engine that tells people apart by the pitch of a tone, so that tests of the daemon can script any outcome.

As a program it is `vfstream` with this engine.
"""

import functools
import time

import numpy as np

from vfstream.audio.floor import BLOCK
from vfstream.engine.outcome import Again, NearMiss, Presence, Progress, Reason, Take, Talker, Verdict
from vfstream.engine.voiceprint import Voiceprint
from vfstream.scoring.system import Bounds

PITCH = {"alice": 300, "bob": 500, "carol": 700, "stranger": 900, "wrong digits": 1100, "crash": 1300, "hang": 1500}
PITCH["hoarse"] = 1700
"""A near miss for whoever is claimed."""
ANSWER_BLOCKS = 4


def tone(who, seconds=1.0, rate=16000):
    return (0.1 * np.sin(2 * np.pi * PITCH[who] * np.arange(round(seconds * rate)) / rate)).astype(np.float32)


def pcm(samples):
    return np.round(samples * 32768).clip(-32768, 32767).astype("<i2").tobytes()


def pitch(block):
    return round(np.abs(np.fft.rfft(block)).argmax() * 160 / len(block)) * 100 if block.std() > 0.01 else None


class ToneVetter:
    def resemblances(self, takes, members):
        return []


class ToneEngine:
    vetter = ToneVetter()

    def __init__(self, fingerprint="tones"):
        self.fingerprint = fingerprint
        self.attempts = []

    def enrol(self, takes, adaptation=(), **_):
        arrays = {"pitch": np.array(pitch(takes[0].samples)), "adaptations": np.array(len(adaptation))}
        return Voiceprint(arrays | {"prompted": np.array(bool(takes[0].digits))})

    def attempt(self, candidates, others=(), *, prompt=None, **_):
        self.attempts.append(attempt := ToneAttempt(candidates, prompt))
        return attempt

    def watch(self, candidates, others=(), **_):
        return ToneWatch(candidates)


class ToneAttempt:
    def __init__(self, candidates, prompt):
        self._names = {int(person.arrays["pitch"]): name for name, person in candidates.items()}
        self._verdict = None
        if not any(person.arrays["prompted"] or not prompt for person in candidates.values()):
            self._verdict = Verdict(Reason.NO_DIGITS if candidates else Reason.UNKNOWN_SPEAKER)
        self._prompts, self._blocks, self.samples = [], 0, 0
        self.prompt(prompt)

    @property
    def wanted(self):
        return BLOCK - len(self._rest)

    @property
    def progress(self):
        return Progress(None, Bounds(0, 5), self._blocks * 0.16)

    def glance(self):
        return self.progress

    def prompt(self, digits):
        self._prompts.append(digits)
        self._pitches, self._rest = [], np.zeros(0, np.float32)

    def feed(self, samples):
        self.samples += len(samples)
        self._rest = np.concatenate([self._rest, samples])
        while len(self._rest) >= BLOCK and not self._verdict:
            block, self._rest = self._rest[:BLOCK], self._rest[BLOCK:]
            if heard := pitch(block):
                self._blocks += 1
                self._pitches.append(heard)
            if self._pitches[-ANSWER_BLOCKS:] == [heard] * ANSWER_BLOCKS:
                return self._judge(heard, block)
        return self._verdict

    def expect_playback(self, seconds):
        pass

    def right_so_far(self):
        return False

    def skip(self, seconds):
        return self._verdict

    def pause(self):
        return self.finish() if len(self._prompts) == 3 else self._verdict or Again(prompt_ok=False)

    def finish(self):
        wrong = PITCH["wrong digits"] in self._pitches
        reason = Reason.WRONG_PROMPT if wrong else Reason.TOO_SHORT if self._blocks else Reason.NO_SPEECH
        return self._verdict or Verdict(reason)

    def fail(self, fault):
        return self._verdict or Verdict(Reason.AUDIO_FAULT)

    def near_miss(self):
        return (
            NearMiss(0.05, Take(tone("hoarse"), self._prompts[0] or "")) if PITCH["hoarse"] in self._pitches else None
        )

    def identify_command(self, samples):
        self.feed(samples)
        return self.finish()

    def _judge(self, heard, block):
        if heard == PITCH["crash"]:
            raise FloatingPointError("a model gave NaN")
        if heard == PITCH["hang"]:
            time.sleep(3600)
        if heard == PITCH["wrong digits"]:
            return self.pause()
        take = Take(np.tile(block, 20), self._prompts[0]) if self._prompts[0] else None
        name = self._names.get(heard)
        self._verdict = (
            Verdict(Reason.MATCH, name, 9.0, 0.64, adaptation=take) if name else Verdict(Reason.NO_MATCH, None, -3.0)
        )
        return self._verdict


class ToneWatch:
    def __init__(self, candidates):
        self._names = {int(person.arrays["pitch"]): name for name, person in candidates.items()}

    def reset(self):
        return [Presence(Talker.UNSURE)]

    def feed(self, samples):
        if len(samples) < BLOCK:
            return []
        name = self._names.get(heard := pitch(samples[-BLOCK:]))
        return [Presence(Talker.VERIFIED if name else Talker.OTHER if heard else Talker.SILENT, name)]


if __name__ == "__main__":
    from vfstream import daemon
    from vfstream.cli.main import main
    from vfstream.people import People

    daemon.load_engine = lambda *_, **__: ToneEngine()
    People.adapt = functools.partialmethod(People.adapt, interval=0)
    main()
