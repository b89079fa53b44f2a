"""From samples to frames, once for each stream: nothing here depends on who is claimed.

A noise gate, a mel filterbank, and a small time-delay neural network (TDNN) that gives speech probabilities and
phonetic features.
"""

from collections.abc import Callable, Iterable, Iterator
from itertools import accumulate, pairwise

import numpy as np

from vfstream.audio.filterbank import BANDS, Filterbank
from vfstream.audio.floor import BLOCK, BLOCK_HOPS, NoiseFloor, rises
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
_TO_SUMMARY = np.tile(np.kron(np.eye(_SUMMARY), np.full((2, 1), 0.5 / BLOCK_HOPS)), (STEP_HOPS, 1)).astype(np.float32)

BLOCK_SECONDS = BLOCK / RATE
LOOKAHEAD_STEPS = 4
"""The TDNN describes each step this many steps after its input."""
_STEP = STEP_HOPS * HOP
LOOK_STEPS = 2
LOOK = LOOK_STEPS * _STEP
"""The smallest part of a block that is given out: 40 ms."""
BATCH_STEPS = 4 * BLOCK_STEPS
"""The most that waits. The TDNN and the filterbank cost half as much on so many steps at once as on single blocks."""

_DELAY_HOPS = LOOKAHEAD_STEPS * STEP_HOPS
_GATE = 3.5
"""The energy of 40 ms, over the floor's, that opens the noise gate: 5.4 dB."""
_LOUDEST = 1e6
HELD = Utterance(np.zeros(0, np.float32), np.zeros(0, np.bool_), np.zeros((0, BANDS), np.float32))


class Context:
    """The TDNN's input: each frame beside the recent spectrum of the signal and of its noise.

    All is scaled by the stream's last 3.2 s, so that its level plays no part.
    """

    def __init__(self) -> None:
        self._recent = np.zeros((_CONTEXT_BLOCKS, _SUMMARY), np.float32)
        self._spectra = np.zeros((2, _SUMMARY), np.float32)
        """The mean and the least of those."""
        self._block = np.zeros((BLOCK_STEPS, STEP_HOPS * _COARSE), np.float32)
        self._steps = 0

    def push(self, energies: Floats) -> Floats:
        """(steps, INPUT_WIDTH) inputs from (hops, 80) energies. A block counts in the spectra once it is whole."""
        coarse = (energies[:, ::2] + energies[:, 1::2]).reshape(-1, STEP_HOPS * _COARSE)
        inputs = np.empty((len(coarse), INPUT_WIDTH), np.float32)
        inputs[:, : -2 * _SUMMARY] = coarse
        for part in _block_parts(self._steps, len(coarse), BLOCK_STEPS):
            self._add(coarse[part])
            inputs[part, -2 * _SUMMARY :] = self._spectra.ravel()
        inputs /= inputs[:, -2 * _SUMMARY : -_SUMMARY].sum(axis=1, keepdims=True) / _SUMMARY + np.float32(1e-20)
        inputs += _RANGE
        scaled: Floats = np.log(inputs) * _LOG_SCALE + 1
        return scaled

    def _add(self, coarse: Floats) -> None:
        blocks, start = divmod(self._steps, BLOCK_STEPS)
        self._block[start : start + len(coarse)] = coarse
        self._steps += len(coarse)
        if not self._steps % BLOCK_STEPS:
            self._recent[blocks % _CONTEXT_BLOCKS] = self._block.sum(axis=0) @ _TO_SUMMARY
            recent = self._recent[: blocks + 1]
            self._spectra[0], self._spectra[1] = recent.sum(axis=0) / len(recent), recent.min(axis=0)


def _block_parts(position: int, length: int, block: int) -> Iterator[slice]:
    """Cuts the next `length` items of a stream, which has had `position` of them, at the ends of its blocks."""
    return (slice(*edges) for edges in pairwise([0, *range(block - position % block, length, block), length]))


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
        phonetic_features = self._tdnn.push(self._context.push(fresh), self._memory)
        if not len(self._energies):  # The first outputs describe the time before the stream began.
            self._energies = fresh[:_DELAY_HOPS]
            phonetic_features[:LOOKAHEAD_STEPS, 0] = -10
        samples, energies = np.concatenate([self._samples, blocks]), np.concatenate([self._energies, fresh])
        self._samples, self._energies = samples[len(blocks) :], energies[len(fresh) :]
        speech = (phonetic_features[:, 0] > 0).repeat(STEP_HOPS)
        return Utterance(samples[: len(blocks)], speech, energies[: len(fresh)], phonetic_features=phonetic_features)


class FrontEnd:
    """Cuts one stream into blocks, and keeps those that do not rise above the noise away from the TDNN.

    It gives one item for each 160 ms: its frames, or None where it was quiet.
    """

    def __init__(self, tdnn: Tdnn, rate: int = RATE) -> None:
        self._resampler = Resampler(rate)
        self._offset = OffsetRemover(LOOK)
        self._floor = NoiseFloor()
        self._frames = FrameExtractor(tdnn)
        self._batch, self._filled = np.empty(BLOCK, np.float32), 0
        self._begun: Samples = np.zeros(0, np.float32)
        """The parts of the current block that have been given out."""
        self._quiet: list[Samples] = []
        self._was_loud = self._speaking = False

    @property
    def wanted(self) -> int:
        """It does nothing before so many more samples have come, at the engine's rate."""
        return len(self._batch) - self._filled

    def push(self, samples: Samples, patience: Callable[[], int] = lambda: BATCH_STEPS) -> Iterable[Utterance | None]:
        """Lazily, so that a caller who has enough does not pay for the rest of a long chunk.

        `patience` says for how many more steps the caller can do without frames. So many are worked on at once, and
        where they are few, a block comes in parts.
        """
        samples = self._resampler.push(samples)
        if (filled := self._filled + len(samples)) >= len(self._batch):
            return self._cut(samples, patience)
        self._batch[self._filled : filled], self._filled = samples, filled
        return ()

    def drain(self, patience: Callable[[], int] = lambda: BATCH_STEPS) -> Iterator[Utterance | None]:
        """What is left when the stream ends. A last part of a block is completed by its own mirror image."""
        yield from self._cut(self._resampler.push(np.zeros(0, np.float32), last=True), patience)
        if self._filled:
            missing = -(len(self._begun) + self._filled) % BLOCK
            yield from self._process(np.pad(self._batch[: self._filled], (0, missing), "symmetric"))

    def _cut(self, samples: Samples, patience: Callable[[], int]) -> Iterator[Utterance | None]:
        while len(samples) >= (wanted := self.wanted):
            self._batch[self._filled :], samples = samples[:wanted], samples[wanted:]
            yield from self._process(self._batch)
            self._batch, self._filled = np.empty(self._next_length(patience()), np.float32), 0
        self._batch[self._filled : self._filled + len(samples)] = samples
        self._filled += len(samples)

    def _next_length(self, patience: int) -> int:
        """Up to the end of a block, or a part of one that is sure to pass the gate."""
        wanted, rest = min(patience, BATCH_STEPS) * _STEP, BLOCK - len(self._begun)
        if wanted < rest and (self._was_loud or self._speaking):
            return wanted
        return rest + max(wanted - rest, 0) // BLOCK * BLOCK

    def _process(self, samples: Samples) -> Iterator[Utterance | None]:
        """A block passes the gate if it is loud, or if the one before was loud or ended in speech."""
        if not np.abs(samples).max() < _LOUDEST:
            raise BadSamplesError("the audio holds samples that are NaN or infinite")
        samples, begun = self._offset.push(samples), len(self._begun)
        self._begun = np.concatenate([self._begun, samples]) if begun else samples
        if len(self._begun) < BLOCK:
            yield self._frames.push(samples)
            return
        levels, self._begun = self._floor.push(self._begun), self._begun[:0]
        passed: list[Samples] = []
        for part, loud in zip(_block_parts(begun, len(samples), BLOCK), rises(levels, _GATE), strict=True):
            if not (loud or self._was_loud):
                yield from self._extract(passed)
            if loud or self._was_loud or self._speaking:
                passed.append(np.concatenate([*self._quiet, samples[part]]))
                self._quiet = []
            else:  # Two are kept, for the soft start of a word and so that the TDNN knows the noise.
                self._quiet = [*self._quiet[-1:], samples[part]]
                yield None
            self._was_loud = loud
        yield from self._extract(passed)

    def _extract(self, blocks: list[Samples]) -> Iterator[Utterance]:
        """Empties the list."""
        if blocks:
            frames = self._frames.push(np.concatenate(blocks))
            self._speaking = bool(frames.speech[-BLOCK_HOPS // 2 :].any())
            edges = [*accumulate((len(block) // _STEP for block in blocks), initial=0)]
            blocks.clear()
            yield from (frames.between(*pair) for pair in pairwise(edges))


def duration(frames: Utterance | None) -> float:
    """The stream's seconds that one of the front end's items stands for. Its frames may begin before them."""
    return BLOCK_SECONDS if frames is None else min(len(frames.samples) / RATE, BLOCK_SECONDS)


def extract_blocks(tdnn: Tdnn, samples: Samples) -> list[Utterance | None]:
    """A whole recording, block by block."""
    front_end = FrontEnd(tdnn)
    return [*front_end.push(samples), *front_end.drain()]


def extract_utterance(tdnn: Tdnn, samples: Samples) -> Utterance | None:
    """A whole recording as one utterance; None if it never rises above its noise."""
    parts = [part for part in extract_blocks(tdnn, samples) if part]
    return join(parts) if parts else None


def extract_aligned(tdnn: Tdnn, samples: Samples) -> Utterance:
    """Another version of an utterance's samples, hop for hop."""
    return FrameExtractor(tdnn).push(np.roll(samples, -_DELAY_HOPS * HOP))
