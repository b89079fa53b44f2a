"""Simulated rooms, noises and microphones. Enrolment and training both augment speech with them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from vfstream.audio.resample import resample
from vfstream.audio.units import RATE, Floats, Samples

Rng = np.random.Generator
Noise = Callable[[int, Rng], Samples]
"""Makes so many samples of noise."""

_MU = 255


def room(rng: Rng, decay_seconds: float, direct_db: float) -> Samples:
    """An impulse response: the direct sound, `direct_db` over early reflections and a tail whose highs die first."""
    time = np.arange(int(decay_seconds * RATE)) / RATE
    white = rng.standard_normal(len(time))
    low = np.convolve(white, np.hanning(10) / 4.5, "same")
    envelope = 10 ** (-3 * time / decay_seconds)
    tail = low * envelope + (white - low) * envelope ** rng.uniform(1, 2)
    tail *= np.minimum(time / rng.uniform(0.003, 0.03), 1)
    tail[rng.integers(30, 500, 6)] += rng.normal(0, 4, 6)
    tail *= 10 ** (-direct_db / 20) / np.linalg.norm(tail)
    tail[0] = 1
    response: Samples = tail.astype(np.float32)
    return response


def microphone(rng: Rng, low_hz: float, high_hz: float, ripple_db: float) -> Floats:
    """A pass band with a smooth random response, as a row of frequencies over a row of gains."""
    knots = np.geomspace(low_hz, high_hz, rng.integers(4, 10))
    gains = 10 ** (rng.uniform(-ripple_db, ripple_db, len(knots)) / 20)
    edges = [low_hz * rng.uniform(0.3, 0.8), *knots, high_hz * rng.uniform(1.04, 1.25)]
    return np.array([edges, [0.003, *gains, 0.001]])


def _spectrum(samples: Samples, size: int) -> np.ndarray:
    return np.fft.rfft(samples, size, norm="ortho")


def _samples(spectrum: np.ndarray, count: int) -> Samples:
    return np.asarray(np.fft.irfft(spectrum)[:count], np.float32)


def _size(samples: int) -> int:
    return -(-samples // 8192) * 8192


def coloured_noise(count: int, rng: Rng) -> Samples:
    """Steady noise with a random spectrum, from rumble to hiss."""
    size = _size(count)
    knots = np.geomspace(50, RATE / 2, 8)
    gains = (knots / 1000) ** rng.uniform(-1, 0.1) * 10 ** rng.uniform(-0.3, 0.3, len(knots))
    shape = np.interp(np.fft.rfftfreq(size, 1 / RATE), knots, gains).astype(np.float32)
    return _samples(_spectrum(rng.standard_normal(size, np.float32), size) * shape, count)


def change_speed(samples: Samples, speed: float) -> Samples:
    """As a tape played so many times as fast: the pitch and the formants move with it."""
    return resample(samples, round(RATE * speed))


def power(samples: Samples) -> float:
    return float(samples @ samples) / len(samples) + 1e-20


@dataclass(frozen=True)
class Environment:
    """A room, its noise and a channel."""

    room: Samples | None = None
    noise: Noise = coloured_noise
    snr_db: float = 60
    microphone: Floats | None = None
    telephone: bool = False
    """Whether the sound then passes through 8 kHz µ-law."""

    def augment(self, samples: Samples, rng: Rng) -> Samples:
        """The samples as recorded here: as many, and not delayed."""
        count = len(samples)
        if self.room is not None:
            size = _size(count + len(self.room))
            samples = _samples(_spectrum(samples, size) * _spectrum(self.room, size), count)
        noise = self.noise(count, rng)
        samples = samples + noise * np.float32(np.sqrt(power(samples) / power(noise) * 10 ** (-self.snr_db / 10)))
        if self.microphone is not None:
            size = _size(count + 512)
            gains = np.interp(np.fft.rfftfreq(size, 1 / RATE), self.microphone[0], self.microphone[1])
            samples = _samples(_spectrum(samples, size) * gains.astype(np.float32), count)
        samples = samples * np.float32(0.3 / np.abs(samples).max())
        return _telephone(samples)[:count] if self.telephone else samples


def _telephone(samples: Samples) -> Samples:
    narrow = resample(np.pad(samples, (0, 4)), 2 * RATE)
    code = np.round(np.log1p(_MU * np.abs(narrow)) * (127 / np.log1p(_MU)))
    return resample((np.sign(narrow) * np.expm1(code * (np.log1p(_MU) / 127)) / _MU).astype(np.float32), RATE // 2)
