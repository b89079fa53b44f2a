"""Degraded excerpts of the training speech, with what the small networks should make of each."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import fft, ndimage

from vfstream.audio.augmentation import Rng
from vfstream.audio.filterbank import BANDS, Filterbank, normalised
from vfstream.audio.floor import BLOCK
from vfstream.audio.units import HOP, RATE, STEP_HOPS, Floats, Indices, Mask, Samples
from vfstream.engine.frontend import BLOCK_STEPS, INPUT_WIDTH, Context
from vfstream.lab.training.data import EnvironmentSampler
from vfstream.lab.training.variety import VoiceChange, any_voice
from vfstream.scoring.experts import SMALL_RANGE_DB

SPEEDS = (0.9, 1.0, 1.1)
"""Each speed of a voice counts as a speaker of its own."""
PHONETIC = 40
TARGET_CEPSTRA = 20

_BLOCKS = 22
_STEPS = _BLOCKS * BLOCK_STEPS
_STEP = STEP_HOPS * HOP
_VOICE_HOPS = 200


@dataclass(frozen=True)
class CleanSpeech:
    """One clean voice, and for each 20 ms step whether it is speech and what sound it is."""

    samples: Samples
    speech: Mask
    targets: Floats


@dataclass(frozen=True)
class Examples:
    inputs: Floats
    """(examples, steps, INPUT_WIDTH), for the front end's TDNN."""
    speech: Mask
    targets: Floats
    voices: Floats
    """(examples, hops, 80): the speech alone, for the speaker network."""
    speakers: Indices
    """-1 where an example holds too little speech."""


def sources(voices: Sequence[Samples], states: Sequence[Floats]) -> list[CleanSpeech]:
    """Targets are the teacher's main components, half whitened, then cepstra; both less the speaker's mean."""
    speech, cepstra = zip(*map(_describe, voices), strict=True)
    means = [state[mask].mean(axis=0, dtype=np.float32) for state, mask in zip(states, speech, strict=True)]
    sample = np.concatenate([state[mask][::9] - mean for state, mask, mean in zip(states, speech, means, strict=True)])
    variances, axes = np.linalg.eigh(np.cov(sample.T))
    variances, axes = variances[::-1][:PHONETIC], axes[:, ::-1][:, :PHONETIC]
    projection = (axes / (variances * np.sqrt(variances).mean() ** 2) ** 0.25).astype(np.float32)
    spread = np.concatenate([rows[mask][::9] for rows, mask in zip(cepstra, speech, strict=True)]).std(axis=0)
    scale = np.sqrt(spread * spread.mean())
    return [
        CleanSpeech(voice, mask, np.hstack([(state - mean) @ projection, rows / scale]).astype(np.float16))
        for voice, mask, state, mean, rows in zip(voices, speech, states, means, cepstra, strict=True)
    ]


def _describe(voice: Samples) -> tuple[Mask, Floats]:
    energies = Filterbank().push(voice[: len(voice) // _STEP * _STEP]).reshape(-1, STEP_HOPS, BANDS).mean(axis=1)
    level = 10 * np.log10(np.sqrt(energies[:, 3:]).sum(axis=1) ** 2 + 1e-12)
    peak = ndimage.maximum_filter1d(level, 75)
    floor = ndimage.minimum_filter1d(ndimage.maximum_filter1d(level, 5), 100)
    loud = np.percentile(level, 97)
    speech = (level > np.maximum(peak, loud - 8) - 33) & (level > np.minimum(floor + 5, loud - 18))
    speech = ndimage.binary_opening(ndimage.binary_closing(speech, np.ones(4)), np.ones(3))
    cepstra = fft.dct(normalised(energies, 35), norm="ortho")[:, :TARGET_CEPSTRA]
    return speech, cepstra - cepstra[speech].mean(axis=0)


def _playback_steps(source: CleanSpeech, steps: int, rng: Rng) -> Indices:
    """The source's step to play at each moment, or -1 for silence: a lead-in, then runs of speech and pauses."""
    playback = np.full(steps, -1)
    onsets = np.flatnonzero(source.speech[1:] & ~source.speech[:-1])
    position = int(rng.integers(45)) if rng.random() < 0.8 else 0
    while position < steps - 12 and len(onsets):
        start = max(0, int(rng.choice(onsets)) - 3)
        shortest = int(rng.integers(15, 150))
        quiet = np.flatnonzero(~source.speech[start + shortest :])
        length = min(shortest + (quiet[0] + 3 if len(quiet) else steps), len(source.speech) - start, steps - position)
        playback[position : position + length] = np.arange(start, start + length)
        position += length + int(rng.exponential(8))
    return playback


def examples(
    material: Sequence[CleanSpeech], sampler: EnvironmentSampler, count: int, rng: Rng, *, varied: bool = False
) -> Examples:
    """Excerpts of 3.5 s. One in twenty is noise alone. `varied` voices are nobody's, so they have no speaker."""
    made = Examples(
        np.zeros((count, _STEPS, INPUT_WIDTH), np.float16),
        np.zeros((count, _STEPS), np.bool_),
        np.zeros((count, _STEPS, PHONETIC + TARGET_CEPSTRA), np.float16),
        np.zeros((count, _VOICE_HOPS, BANDS), np.float16),
        np.full(count, -1),
    )
    weights = np.array([source.speech.sum() ** 0.7 for source in material])
    for row, speaker in enumerate(rng.choice(len(material), count, p=weights / weights.sum())):
        source, speed, environment = material[speaker], int(rng.integers(len(SPEEDS))), sampler.any_kind(rng)
        change = any_voice(rng) if varied else VoiceChange(*[SPEEDS[speed]] * 3)
        playback = _playback_steps(source, int(_STEPS * change.tempo) + 2, rng)
        if rng.random() < 0.05:
            playback[:] = -1
        steps = source.samples[: len(source.speech) * _STEP].reshape(-1, _STEP)
        played = (steps[playback] * (playback >= 0)[:, None]).ravel()
        augmented = environment.augment(change.apply(played)[: _BLOCKS * BLOCK], rng)
        energies = Filterbank().push(augmented)
        made.inputs[row] = Context().push(energies)
        playback = playback[((np.arange(_STEPS) + 0.5) * change.tempo).astype(int)]
        made.speech[row] = source.speech[playback] & (playback >= 0)
        made.targets[row] = source.targets[playback]
        spoken = energies[np.repeat(ndimage.binary_dilation(made.speech[row], iterations=2), STEP_HOPS)]
        if not varied and len(spoken) >= _VOICE_HOPS // 2:
            made.voices[row] = np.resize(normalised(spoken, SMALL_RANGE_DB), (_VOICE_HOPS, BANDS))
            made.speakers[row] = speaker * len(SPEEDS) + speed
    return made


def non_speech(sampler: EnvironmentSampler, count: int, rng: Rng) -> Floats:
    """The front end's TDNN's inputs for excerpts that are loud and hold no speech."""
    inputs = np.zeros((count, _STEPS, INPUT_WIDTH), np.float16)
    for row in range(count):
        sound = sampler.non_speech(_BLOCKS * BLOCK, rng)
        sound[: int(rng.exponential(0.3) * RATE)] = 0
        inputs[row] = Context().push(Filterbank().push(sampler.any_kind(rng).augment(sound, rng)))
    return inputs
