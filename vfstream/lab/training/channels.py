"""Examples for the channel classifier: every kind of voice through healthy channels, and speech through broken ones."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import signal

from vfstream.audio.augmentation import Rng, change_speed
from vfstream.audio.units import RATE, Floats, Indices, Mask, Samples
from vfstream.lab.training.data import EnvironmentSampler, excerpt
from vfstream.lab.training.variety import VoiceChange
from vfstream.scoring.channel import Channel, spectrum

_SAMPLES = 26 * RATE // 16
_SHARES = np.array([0.48, 0.12, 0.19, 0.04, 0.09, 0.06, 0.02])
"""Of each `Channel`."""
_SPARE = 1024


class ChannelExamples(NamedTuple):
    frames: Floats
    loud: Mask
    labels: Indices


def _at_speed(samples: Samples, speed: float) -> Samples:
    """In two steps below half speed, which is the resampler's limit."""
    return change_speed(samples, speed) if speed >= 0.5 else _at_speed(change_speed(samples, 0.5), 2 * speed)


def _filtered(samples: Samples, kind: str, hertz: float | Sequence[float], order: int = 4) -> Samples:
    return np.asarray(signal.sosfilt(signal.butter(order, hertz, kind, fs=RATE, output="sos"), samples))


def _blocks(samples: Samples, size: int) -> Samples:
    return samples[: len(samples) // size * size].reshape(-1, size)


def _mirrored(samples: Samples, rng: Rng) -> Samples:
    step = int(rng.integers(2, 7))
    kinds: list[Callable[[], Samples]] = [
        lambda: _blocks(samples, 2)[:, ::-1].ravel(),
        lambda: _blocks(samples, step + 1)[:, ::-1].ravel(),
        lambda: samples[::step].repeat(step),
        lambda: samples * (np.arange(len(samples)) % step == 0),
        lambda: samples * np.resize([1, -1], len(samples)),
        lambda: _at_speed(samples[:: max(step, 4)], 1 / max(step, 4)),
    ]
    return kinds[rng.choice(len(kinds), p=[0.3, 0.1, 0.3, 0.1, 0.1, 0.1])]()


def _distorted(samples: Samples, rng: Rng) -> Samples:
    gain, levels = 10 ** rng.uniform(1.05, 2), rng.uniform(1.5, 4)
    kinds: list[Callable[[], Samples]] = [
        lambda: np.abs(samples),
        lambda: np.maximum(samples, 0),
        lambda: np.clip(samples * gain, -1, 1),
        lambda: np.tanh(samples * gain * 2),
        lambda: np.round(samples * levels),
        lambda: (samples * levels * 2 + 1) % 2 - 1,
        lambda: samples * samples,
    ]
    broken = kinds[rng.choice(len(kinds), p=[0.25, 0.25, 0.2, 0.08, 0.08, 0.07, 0.07])]()
    return _filtered(broken, "highpass", rng.uniform(20, 200), 2) if rng.random() < 0.5 else broken


def _garbled(samples: Samples, rng: Rng) -> Samples:
    phase = 2 * np.pi * np.arange(len(samples)) / RATE
    blocks, delay = _blocks(samples, int(2 ** rng.uniform(4, 8.4))), int(rng.uniform(16, 200))
    kinds: list[Callable[[], Samples]] = [
        lambda: samples * np.sin(phase * 10 ** rng.uniform(1.7, 3.5)),
        lambda: (signal.hilbert(samples) * np.exp(1j * phase * rng.uniform(300, 1500))).real,
        lambda: (blocks * (np.arange(len(blocks)) % 2)[:, None]).ravel(),
        lambda: blocks[::2].repeat(2, axis=0).ravel(),
        lambda: _blocks(blocks.ravel(), 2 * blocks.shape[1]).reshape(-1, 2, blocks.shape[1])[:, ::-1].ravel(),
        lambda: signal.lfilter([1], [1, -rng.uniform(0.85, 0.97)], _blocks(samples, delay), axis=0).ravel(),
    ]
    return kinds[rng.integers(len(kinds))]()


def _narrow(samples: Samples, rng: Rng) -> Samples:
    if rng.random() < 0.55:
        return _filtered(samples, "lowpass", rng.uniform(400, 1200), int(rng.integers(6, 12)))
    low = rng.uniform(900, 2500)
    return _filtered(samples, "bandpass", (low, low * rng.uniform(1.4, 3)), int(rng.integers(4, 8)))


def _harmless(samples: Samples, rng: Rng) -> Samples:
    """What working devices do to speech."""
    envelope = np.sqrt(np.abs(_filtered(samples * samples, "lowpass", 12, 1))) + 1e-6
    blocks, slower = _blocks(samples, 320), rng.uniform(0.65, 0.85)
    kinds: list[Callable[[], Samples]] = [
        lambda: np.clip(samples * rng.uniform(1, 3), -1, 1),
        lambda: np.round(samples * 2 ** rng.uniform(5.5, 9)),
        lambda: samples * np.minimum(envelope / envelope.max() * rng.uniform(4, 20), 1) ** 3,
        lambda: samples / (envelope + 0.05 * envelope.max()) ** rng.uniform(0.3, 0.8),
        lambda: (blocks * (rng.random((len(blocks), 1)) > 0.03)).ravel(),
        lambda: _at_speed(_at_speed(samples, 2), 0.5),
        lambda: _at_speed(_at_speed(samples, 1 / slower), slower),  # so that a band limit alone is not taken as SLOW
        lambda: _filtered(samples, "lowpass", rng.uniform(1500, 5000), 2),
        lambda: _filtered(samples, "highpass", rng.uniform(200, 700), 2),
    ]
    return kinds[rng.integers(len(kinds))]()


_FAULTS = {
    Channel.MIRRORED: _mirrored,
    Channel.DISTORTED: _distorted,
    Channel.GARBLED: _garbled,
    Channel.NARROW: _narrow,
}


def _speech(voice: Samples, count: int, rng: Rng, *, adult: bool) -> Samples:
    """An adult as recorded or a little changed, or else perhaps a child or a very deep voice."""
    draw = rng.random()
    if draw < 0.15:
        pitch, formants, tempo = rng.uniform(0.85, 1.15), rng.uniform(0.95, 1.05), rng.uniform(0.8, 1.25)
    elif adult or draw < 0.62:
        return excerpt(voice, count, rng)
    elif draw < 0.82:
        pitch, formants, tempo = rng.uniform(1.3, 2.1), rng.uniform(1.05, 1.38), rng.uniform(0.75, 1.15)
    else:
        pitch, formants, tempo = rng.uniform(0.55, 0.85), rng.uniform(0.85, 1), rng.uniform(0.8, 1.15)
    return VoiceChange(tempo, pitch, formants).apply(excerpt(voice, int(count * tempo) + _SPARE, rng))[:count]


def _speed(label: Channel, rng: Rng) -> float:
    """A small change of speed is only another voice."""
    if label is Channel.SLOW:
        return float(rng.choice([0.5, RATE / 24_000, RATE / 22_050, rng.uniform(0.3, 0.73)], p=[0.15, 0.25, 0.4, 0.2]))
    if label is Channel.FAST:
        return float(rng.choice([1.5, 2, rng.uniform(1.45, 1.7), rng.uniform(1.7, 3)], p=[0.5, 0.1, 0.3, 0.1]))
    return float(rng.choice([1, rng.uniform(1.05, 1.33), rng.uniform(0.8, 0.95)], p=[0.7, 0.22, 0.08]))


def _example(voice: Samples, label: Channel, sampler: EnvironmentSampler, rng: Rng) -> Samples:
    """The speed changes before the room or after it, so that it has to be told from the voice."""
    speed, early = _speed(label, rng), rng.random() < 0.4
    count = int(_SAMPLES * speed) + _SPARE
    if label is Channel.HEALTHY and rng.random() < 0.04:
        samples = sampler.non_speech(count, rng)
    else:
        samples = _speech(voice, count, rng, adult=speed != 1)
        if early:
            samples, speed = _at_speed(samples, speed), 1
        if (draw := rng.random()) < 0.4:
            samples = sampler.any_kind(rng).augment(samples, rng)
        elif draw < 0.65:
            samples = sampler.noisy_room(rng, (10, 35)).augment(samples, rng)
    samples = _normalised(samples)
    if rng.random() < 0.3:
        samples = _normalised(_harmless(samples, rng))
    samples = _at_speed(samples, speed)
    if label in _FAULTS:
        samples = _FAULTS[label](samples, rng)
    hiss = rng.standard_normal(_SAMPLES, np.float32) * samples.std() * 10 ** rng.uniform(-5, -2.5)
    return _normalised(np.resize(samples, _SAMPLES) + hiss)


def _normalised(samples: Samples) -> Samples:
    return np.asarray(samples / (np.abs(samples).max() + 1e-9), np.float32)


def channel_examples(voices: Sequence[Samples], sampler: EnvironmentSampler, count: int, rng: Rng) -> ChannelExamples:
    """Speakers with more speech are drawn more often, though not in proportion."""
    weights = np.sqrt([len(voice) for voice in voices])
    labels, speakers = (
        rng.choice(len(Channel), count, p=_SHARES),
        rng.choice(len(voices), count, p=weights / weights.sum()),
    )
    frames, loud = [], []
    for label, speaker in zip(labels, speakers, strict=True):
        inputs, mask = spectrum(_example(voices[speaker], Channel(label), sampler, rng))
        frames.append(inputs.astype(np.float16))
        loud.append(mask)
    return ChannelExamples(np.array(frames), np.array(loud), labels)
