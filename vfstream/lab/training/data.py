"""Training speech and noise from a clips folder, and random environments to augment it with."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from vfstream.audio.augmentation import Environment, Noise, Rng, coloured_noise, microphone, power, room
from vfstream.audio.resample import resample
from vfstream.audio.units import RATE, Samples
from vfstream.errors import VfstreamError
from vfstream.sources.files import read_audio


def recordings(folder: Path) -> list[Path]:
    """Every audio file under a folder, in a fixed order."""
    found = sorted(path for path in folder.rglob("*") if path.suffix in {".opus", ".flac", ".wav", ".ogg"})
    if not found:
        raise VfstreamError(f"{folder} holds no recordings")
    return found


def voices(clips: Path) -> list[Samples]:
    """All the speech of each training speaker, joined."""
    speakers = sorted(path for path in clips.glob("train/*/*") if path.is_dir())
    if not speakers:
        raise VfstreamError(f"{clips} has no speakers: they belong in train/<set>/<speaker>/")
    return [np.concatenate([read_audio(path) for path in recordings(speaker)]) for speaker in speakers]


def excerpt(samples: Samples, count: int, rng: Rng) -> Samples:
    """A random excerpt, looped if need be, at unit power."""
    start = int(rng.integers(len(samples)))
    cut = np.concatenate([samples[start : start + count], np.resize(samples, max(0, start + count - len(samples)))])
    scaled: Samples = cut / np.float32(np.sqrt(power(cut)))
    return scaled


def _clatter(count: int, rng: Rng) -> Samples:
    """Knocks and clinks over a faint hiss."""
    sound = excerpt(coloured_noise(count, rng), count, rng) * np.float32(10 ** rng.uniform(-2, -0.7))
    for start in rng.integers(count, size=1 + int(rng.uniform(0.5, 5) * count / RATE)):
        time = np.arange(min(4000, count - start), dtype=np.float32) / RATE
        tones = np.sin(np.outer(2 * np.pi * rng.uniform(300, 7000, 4).astype(np.float32), time)).sum(axis=0)
        hit = tones * rng.random() + rng.standard_normal(len(time), np.float32) * rng.random()
        sound[start : start + len(time)] += hit * np.exp(-time / rng.uniform(0.005, 0.06)) * rng.random()
    return sound


def _tone(count: int, rng: Rng) -> Samples:
    """A hum, beep, siren or motor: harmonics of a wandering pitch, switched on and off."""
    time = np.arange(count) / RATE
    pitch = np.exp(rng.uniform(np.log(50), np.log(1500)) + rng.exponential(0.1) * np.sin(rng.uniform(1, 20) * time))
    phase = (2 * np.pi / RATE * np.cumsum(pitch) % (2 * np.pi)).astype(np.float32)
    harmonics = np.arange(1, rng.integers(2, 12), dtype=np.float32)
    on = np.sin(rng.uniform(2, 25) * time) > rng.uniform(-1.5, 0.5)
    tone: Samples = rng.random(len(harmonics), np.float32) @ np.sin(np.outer(harmonics, phase)) * on
    return tone


class EnvironmentSampler:
    """Only every second file of `noise/events` is used, so that the rest can test the result."""

    def __init__(self, clips: Path, talkers: list[Samples]) -> None:
        self._backgrounds = [read_audio(path) for path in recordings(clips / "noise/train")]
        self._events = [read_audio(path) for path in recordings(clips / "noise/events")[::2]]
        self._talkers = talkers

    def noise(self, rng: Rng) -> Noise:
        kind = rng.choice(["background", "babble", "event", "clatter", "steady"], p=[0.35, 0.25, 0.12, 0.13, 0.15])
        if kind == "clatter":
            return _clatter
        if kind == "steady":
            return coloured_noise
        pool = {"background": self._backgrounds, "babble": self._talkers, "event": self._events}[kind]
        sources = [
            pool[index] for index in rng.integers(len(pool), size=rng.integers(5, 12) if kind == "babble" else 1)
        ]
        return partial(_mix, sources, rng.uniform(0.8, 1.25), 10 ** rng.uniform(-2, -0.2))

    def non_speech(self, count: int, rng: Rng) -> Samples:
        """A sound in the foreground that is not speech."""
        draw = rng.random()
        if draw < 0.7:
            return _mix([self._events[rng.integers(len(self._events))]], rng.uniform(0.65, 1.5), 0, count, rng)
        return _tone(count, rng) if draw < 0.8 else self.noise(rng)(count, rng)

    def noisy_room(self, rng: Rng, snr_db: tuple[float, float]) -> Environment:
        """A room or porch with noise, through a wideband microphone."""
        return Environment(
            room(rng, float(np.exp(rng.uniform(np.log(0.15), np.log(1.1)))), rng.uniform(-3, 16)),
            self.noise(rng),
            rng.uniform(*snr_db),
            microphone(rng, rng.uniform(60, 250), rng.uniform(5500, 7800), 6),
        )

    def handset(self, rng: Rng) -> Environment:
        band = microphone(rng, rng.uniform(100, 380), rng.uniform(3200, 3800), 4)
        return Environment(snr_db=rng.uniform(20, 40), microphone=band, telephone=True)

    def any_kind(self, rng: Rng) -> Environment:
        """The mix that the small networks learn from."""
        draw = rng.random()
        if draw < 0.17:
            return Environment(snr_db=rng.uniform(30, 60), microphone=microphone(rng, 40, 7900, 4))
        if draw < 0.32:
            return self.handset(rng)
        environment = self.noisy_room(rng, (0, 22))
        return (
            replace(environment, microphone=self.handset(rng).microphone, telephone=True)
            if draw < 0.42
            else environment
        )


def _mix(sources: list[Samples], speed: float, hiss: float, count: int, rng: Rng) -> Samples:
    needed = int(count * speed) + 64
    mixed = np.sum([excerpt(source, needed, rng) for source in sources], axis=0) / np.float32(np.sqrt(len(sources)))
    steady = excerpt(coloured_noise(count, rng), count, rng)
    return resample(mixed, round(RATE * speed / 100) * 100 - 100)[:count] + steady * np.float32(hiss)
