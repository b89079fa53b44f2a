"""Voices, rooms and noises that the training clips lack, simulated."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import fft

from vfstream.audio.augmentation import Environment, Noise, Rng, coloured_noise
from vfstream.audio.resample import resample
from vfstream.audio.units import RATE, Samples
from vfstream.lab.training.data import EnvironmentSampler, excerpt

_FRAME = 512
_HALF = _FRAME // 2
_HANN = np.hanning(_FRAME + 1)[:-1].astype(np.float32)
_ENVELOPE_TERMS = 36
"""Cosines that describe a spectral envelope: too few to follow the harmonics of an adult's voice."""
_SEARCH = 128
_OCTAVES_HZ = 125 * 2.0 ** np.arange(7)


@dataclass(frozen=True)
class VoiceChange:
    """Factors on a voice's tempo, pitch and formants. All three alike is a recording played at another speed."""

    tempo: float
    pitch: float
    formants: float

    def apply(self, samples: Samples) -> Samples:
        if self.formants != self.pitch:
            samples = _warp_envelope(samples, self.formants / self.pitch)
        if self.tempo != self.pitch:
            samples = _change_tempo(samples, self.tempo / self.pitch)
        return resample(samples, int(RATE * self.pitch))


def any_voice(rng: Rng) -> VoiceChange:
    """Half stay near the adult who was recorded. The others are children, deep voices, and slow or fast talkers."""
    draw, tempo = rng.random(), rng.uniform(0.8, 1.2)
    if draw < 0.6:
        speed = int(rng.integers(17, 24) if draw < 0.5 else rng.integers(24, 33)) / 20
        return VoiceChange(speed, speed, speed)
    if draw < 0.85:
        return VoiceChange(tempo, int(rng.integers(25, 44)) / 20, rng.uniform(1.05, 1.45))
    if draw < 0.92:
        return VoiceChange(tempo, int(rng.integers(12, 17)) / 20, rng.uniform(0.85, 1))
    return VoiceChange(rng.uniform(0.6, 1.5), 1, 1)


def _overlap_add(frames: Samples) -> Samples:
    added: Samples = (frames[1:, :_HALF] + frames[:-1, _HALF:]).ravel()
    return added


def _warp_envelope(samples: Samples, factor: float) -> Samples:
    """Moves the formants by `factor`, and leaves the harmonics where they are."""
    frames = np.lib.stride_tricks.sliding_window_view(np.pad(samples, (_HALF, _FRAME)), _FRAME)[::_HALF]
    spectra = fft.rfft(frames * np.sqrt(_HANN))
    bins, terms = np.arange(_HALF + 1), np.arange(1, _ENVELOPE_TERMS)[:, None] * np.pi / _HALF
    cosines = np.cos(terms * bins).astype(np.float32)
    moved = np.cos(terms * np.minimum(bins / factor, _HALF)).astype(np.float32)
    magnitudes = np.abs(spectra)
    cepstra = np.log(magnitudes + 3e-3 * magnitudes.max(axis=1, keepdims=True) + 1e-9) @ cosines.T * (2 / _HALF)
    gains = np.exp(np.clip(cepstra @ (moved - cosines), -4, 3))
    return _overlap_add(fft.irfft(spectra * gains) * np.sqrt(_HANN))[: len(samples)]


def _change_tempo(samples: Samples, factor: float) -> Samples:
    """Waveform-similarity overlap-add: each frame is taken from where it best continues the one before."""
    padded = np.pad(samples, (_HALF + _SEARCH, 4 * _FRAME))
    starts = [_SEARCH]
    for nominal in np.arange(1, len(samples) / factor / _HALF + 1) * _HALF * factor:
        first, natural = int(nominal), starts[-1] + _HALF
        likeness = np.correlate(padded[first : first + 2 * _SEARCH + _HALF], padded[natural : natural + _HALF])
        starts.append(first + int(likeness.argmax()))
    return _overlap_add(np.lib.stride_tricks.sliding_window_view(padded, _FRAME)[starts] * _HANN)


def _coloured_room(rng: Rng) -> Samples:
    """An impulse response with strong single reflections, and its own level and decay in each octave."""
    decay = np.exp(rng.uniform(np.log(0.15), np.log(1.3)))
    count = 1024 * (1 + int(0.7 * decay * RATE / 1024))
    time = np.arange(count, dtype=np.float32) / RATE
    white = rng.standard_normal(count, np.float32) * np.minimum(time / rng.uniform(0.002, 0.04), 1)
    white[rng.integers(8, 900, 10)] += rng.normal(0, rng.uniform(1, 10), 10)
    frequencies = fft.rfftfreq(count, 1 / RATE)
    bands = np.array([np.interp(frequencies, _OCTAVES_HZ, row) for row in np.eye(len(_OCTAVES_HZ))], np.float32)
    decays = decay * (_OCTAVES_HZ / 700) ** rng.uniform(-0.4, 0.05) * rng.uniform(0.75, 1.3, len(_OCTAVES_HZ))
    envelopes = np.exp(np.outer(-6.9 / decays, time).astype(np.float32))
    tail = 10 ** rng.uniform(-0.3, 0.3, len(_OCTAVES_HZ)) @ (fft.irfft(bands * fft.rfft(white)) * envelopes)
    response: Samples = (tail * 10 ** (-rng.uniform(-6, 12) / 20) / np.linalg.norm(tail)).astype(np.float32)
    response[0] = 1
    return response


def _swell(count: int, rng: Rng) -> Samples:
    """Wind and passing traffic: noises whose levels wander apart."""
    sound = np.zeros(count, np.float32)
    for _ in range(2):
        knots = 10 ** rng.normal(0, 0.25, 2 + int(rng.uniform(0.5, 6) * count / RATE))
        level = np.interp(np.arange(count), np.linspace(0, count, len(knots)), knots).astype(np.float32)
        sound += excerpt(coloured_noise(count, rng), count, rng) * level
    return sound


def _patter(count: int, rng: Rng) -> Samples:
    """Rain and gravel: many small impacts."""
    impacts = rng.standard_normal(count, np.float32) ** 3 * (rng.random(count) < 10 ** rng.uniform(-3, -1.3))
    ring = coloured_noise(200, rng) * np.exp(-np.arange(200, dtype=np.float32) / rng.uniform(10, 60))
    return np.convolve(impacts.astype(np.float32), ring, "same")


def _notes(count: int, rng: Rng) -> Samples:
    """Chimes and music: overlapping notes, each of a steady pitch."""
    sound = np.zeros(count, np.float32)
    levels, decay = rng.random(6, np.float32) ** 2, rng.uniform(0.08, 1)
    for start in rng.integers(count, size=1 + int(rng.uniform(1.5, 5) * count / RATE)):
        time = np.arange(min(RATE // 2, count - start), dtype=np.float32) / RATE
        harmonics = np.arange(1, 7, dtype=np.float32) * np.float32(2 * np.pi * 82 * 2 ** rng.uniform(0, 4))
        sound[start : start + len(time)] += levels @ np.sin(np.outer(harmonics, time)) * np.exp(-time / decay)
    return sound


def siren(count: int, rng: Rng) -> Samples:
    """A wail, yelp, two-tone horn or buzzer, at pitches that voices have too."""
    time = np.arange(count) / RATE
    cycle = time * np.exp(rng.uniform(np.log(0.2), np.log(6))) + rng.random()
    sweep = [np.sin(2 * np.pi * cycle), 2 * (cycle % 1) - 1, np.sign(np.sin(2 * np.pi * cycle))][rng.integers(3)]
    pitch = np.exp(rng.uniform(np.log(70), np.log(1000)) + rng.uniform(0, 0.45) * sweep)
    phase = (2 * np.pi / RATE * np.cumsum(pitch) % (2 * np.pi)).astype(np.float32)
    harmonics = np.arange(1, min(RATE / 2 / pitch.max(), rng.integers(2, 25)), rng.integers(1, 3), dtype=np.float32)
    on = np.sin(rng.uniform(2, 20) * time) > rng.uniform(-3, 0.3)
    sound: Samples = harmonics ** np.float32(rng.uniform(-2, -0.3)) @ np.sin(np.outer(harmonics, phase)) * on
    return sound


def _both(first: Noise, second: Noise, count: int, rng: Rng) -> Samples:
    one, other = (excerpt(noise(count, rng), count, rng) for noise in (first, second))
    return one + other * np.float32(rng.uniform(0.2, 1))


class VariedSampler(EnvironmentSampler):
    """Adds these rooms and noises to the recorded ones."""

    def noise(self, rng: Rng) -> Noise:
        if rng.random() < 0.6:
            return super().noise(rng)
        added: list[Noise] = [_swell, _swell, _patter, _notes]
        return partial(_both, added[rng.integers(len(added))], super().noise(rng))

    def non_speech(self, count: int, rng: Rng) -> Samples:
        draw = rng.random()
        if draw < 0.25:
            return siren(count, rng) if draw < 0.2 else _notes(count, rng)
        return super().non_speech(count, rng)

    def noisy_room(self, rng: Rng, snr_db: tuple[float, float]) -> Environment:
        environment = super().noisy_room(rng, snr_db)
        return replace(environment, room=_coloured_room(rng)) if rng.random() < 0.6 else environment
