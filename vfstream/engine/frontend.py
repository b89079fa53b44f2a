"""From samples to frames, once for each stream: nothing here depends on who is claimed.

A noise gate, a mel filterbank, and a small time-delay neural network (TDNN) that gives speech probabilities and
phonetic features.
"""

from collections.abc import Iterable, Iterator

import numpy as np

from vfstream.audio.filterbank import BANDS, Filterbank
from vfstream.audio.floor import BLOCK, BLOCK_HOPS, NoiseFloor
from vfstream.audio.offset import OffsetRemover
from vfstream.audio.resample import Resampler
from vfstream.audio.tdnn import Tdnn
from vfstream.audio.units import HOP, RATE, STEP_HOPS, Floats, Samples
from vfstream.audio.utterance import Utterance, join
from vfstream.errors import VfstreamError

BLOCK_STEPS = BLOCK_HOPS // STEP_HOPS
_COARSE = BANDS // 2
_SUMMARY = BANDS // 4
INPUT_WIDTH = STEP_HOPS * _COARSE + 2 * _SUMMARY

_CONTEXT_BLOCKS = 20
_RANGE = np.float32(1e-5)
_LOG_SCALE = np.float32(0.25)
_TO_SUMMARY = np.kron(np.eye(_SUMMARY), np.full((2, 1), 0.5 / BLOCK_HOPS)).astype(np.float32)

BLOCK_SECONDS = BLOCK / RATE
LOOKAHEAD_STEPS = 4
"""The TDNN describes each step this many steps after its input."""

_DELAY_HOPS = LOOKAHEAD_STEPS * STEP_HOPS
_GATE = 4 * 3.5
"""The summed energy of four hops, over the floor's, that opens the noise gate: 5.4 dB."""
_FOURS = np.kron(np.eye(BLOCK_HOPS // 4), np.ones(4)).astype(np.float32)
_LOUDEST = 1e6
_BATCH_BLOCKS = 4
_FREE_HELD_BLOCKS = 6
"""Of free speech, which has no look before 1.5 s."""
_STILL_TALKING = 0.1
"""Of the loudest energy so far."""


HELD = Utterance(np.zeros(0, np.float32), np.zeros(0, np.bool_), np.zeros((0, BANDS), np.float32))
"""Stands for a block whose frames will come with a later one's."""


class Context:
    """The TDNN's input: each frame beside the recent spectrum of the signal and of its noise.

    All is scaled by the stream's last 3.2 s, so that its level plays no part.
    """

    def __init__(self) -> None:
        self._recent = np.zeros((_CONTEXT_BLOCKS, _SUMMARY), np.float32)
        self._blocks = 0

    def push(self, energies: Floats) -> Floats:
        """(8, INPUT_WIDTH) inputs from one block's (16, 80) filterbank energies."""
        coarse = energies[:, ::2] + energies[:, 1::2]
        self._recent[self._blocks % _CONTEXT_BLOCKS] = coarse.sum(axis=0) @ _TO_SUMMARY
        self._blocks += 1
        recent = self._recent[: self._blocks]
        mean = recent.sum(axis=0) / len(recent)
        inputs = np.empty((BLOCK_STEPS, INPUT_WIDTH), np.float32)
        inputs[:, : -2 * _SUMMARY] = coarse.reshape(BLOCK_STEPS, -1)
        inputs[:, -2 * _SUMMARY : -_SUMMARY] = mean
        inputs[:, -_SUMMARY:] = recent.min(axis=0)
        inputs /= mean.sum() / _SUMMARY + np.float32(1e-20)
        inputs += _RANGE
        scaled: Floats = np.log(inputs) * _LOG_SCALE + 1
        return scaled


class BadSamplesError(VfstreamError):
    """The audio holds NaN or infinite samples."""


class FrameExtractor:
    """The filterbank and the TDNN on one stream. The output is 80 ms behind the input."""

    def __init__(self, tdnn: Tdnn) -> None:
        self._tdnn = tdnn
        self._memory = tdnn.start()
        self._filterbank = Filterbank()
        self._context = Context()
        self._samples = np.zeros(_DELAY_HOPS * HOP, np.float32)
        self._energies = np.zeros((0, BANDS), np.float32)

    def push(self, blocks: Samples) -> Utterance:
        fresh = self._filterbank.push(blocks)
        inputs = [self._context.push(block) for block in fresh.reshape(-1, BLOCK_HOPS, BANDS)]
        phonetic_features = self._tdnn.push(np.concatenate(inputs), self._memory)
        if not len(self._energies):  # The first outputs describe the time before the stream began.
            self._energies = fresh[:_DELAY_HOPS]
            phonetic_features[:LOOKAHEAD_STEPS, 0] = -10
        samples, energies = np.concatenate([self._samples, blocks]), np.concatenate([self._energies, fresh])
        self._samples, self._energies = samples[len(blocks) :], energies[len(fresh) :]
        speech = (phonetic_features[:, 0] > 0).repeat(STEP_HOPS)
        return Utterance(samples[: len(blocks)], speech, energies[: len(fresh)], phonetic_features=phonetic_features)


class FrontEnd:
    """Cuts one stream into blocks, and keeps those that do not rise above the noise away from the TDNN.

    It gives one item for each 160 ms: its frames, None where it was quiet, or `HELD`. The TDNN costs half as much
    on several blocks at once, so blocks wait while no decision can fall: an answer cannot end in a loud one.
    """

    def __init__(self, tdnn: Tdnn, rate: int = RATE, *, prompted: bool = False) -> None:
        self._resampler = Resampler(rate)
        self._offset = OffsetRemover(BLOCK // 4)
        self._floor = NoiseFloor()
        self._frames = FrameExtractor(tdnn)
        self._block = np.empty(BLOCK, np.float32)
        self._filled = 0
        self._waiting: list[Samples] = []
        self._may_hold = np.inf if prompted else _FREE_HELD_BLOCKS
        self._peak = 0.0
        self._gate_blocks = 0

    def push(self, samples: Samples) -> Iterable[Utterance | None]:
        """Lazily, so that a caller who has enough does not pay for the rest of a long chunk."""
        samples = self._resampler.push(samples)
        filled = self._filled + len(samples)
        if filled >= BLOCK:
            return self._cut(samples)
        self._block[self._filled : filled] = samples
        self._filled = filled
        return ()

    def drain(self) -> Iterator[Utterance | None]:
        """What is left when the stream ends. A last part of a block is completed by its own mirror image."""
        yield from self._cut(self._resampler.push(np.zeros(0, np.float32), last=True))
        self._may_hold = 0
        if self._filled:
            yield self._process(np.pad(self._block[: self._filled], (0, BLOCK - self._filled), "symmetric"))
        elif self._gate_blocks and self._waiting:
            yield self._frames.push(np.concatenate(self._waiting))

    def _cut(self, samples: Samples) -> Iterator[Utterance | None]:
        while self._filled + len(samples) >= BLOCK:
            block, needed = self._block, BLOCK - self._filled
            block[self._filled :], samples = samples[:needed], samples[needed:]
            self._block, self._filled = np.empty(BLOCK, np.float32), 0
            yield self._process(block)
        self._block[self._filled : self._filled + len(samples)] = samples
        self._filled += len(samples)

    def _process(self, block: Samples) -> Utterance | None:
        if not np.abs(block).max() < _LOUDEST:
            raise BadSamplesError("the audio holds samples that are NaN or infinite")
        block = self._offset.push(block)
        levels = (_FOURS @ self._floor.push(block)).tolist()
        if max(levels) > _GATE:
            self._gate_blocks = 2
        self._waiting.append(block)
        if not self._gate_blocks:
            # Two are kept, for the soft start of a word and so that the TDNN knows the noise.
            del self._waiting[:-2]
            return None
        self._peak = max(self._peak, *levels)
        loud = max(levels[1:]) > max(_GATE, _STILL_TALKING * self._peak)
        self._may_hold -= 1
        if loud and self._may_hold >= 0 and len(self._waiting) < _BATCH_BLOCKS:
            return HELD
        frames = self._frames.push(np.concatenate(self._waiting))
        self._waiting = []
        self._gate_blocks = max(self._gate_blocks - 1, int(frames.speech[-BLOCK_HOPS // 2 :].any()))
        return frames


def extract_blocks(tdnn: Tdnn, samples: Samples, *, prompted: bool = False) -> list[Utterance | None]:
    """A whole recording, block by block."""
    front_end = FrontEnd(tdnn, prompted=prompted)
    return [*front_end.push(samples), *front_end.drain()]


def extract_utterance(tdnn: Tdnn, samples: Samples) -> Utterance | None:
    """A whole recording as one utterance; None if it never rises above its noise."""
    parts = [part for part in extract_blocks(tdnn, samples, prompted=True) if part is not None and part is not HELD]
    return join(parts) if parts else None


def extract_aligned(tdnn: Tdnn, samples: Samples) -> Utterance:
    """Another version of an utterance's samples, hop for hop."""
    return FrameExtractor(tdnn).push(np.roll(samples, -_DELAY_HOPS * HOP))
