"""The signal check: names overload, and samples that were decoded in another format than they were made in.

Each frame of 40 ms is measured once, and a fault needs many frames to agree, so a click or a loud syllable is none.
"""

from collections import deque
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from vfstream.audio.pcm import BYTE_TABLES, WRONG_FORMAT, Encoding
from vfstream.audio.units import RATE, Floats, Mask, Samples

WINDOW_SECONDS = 10.0
"""How far back a stream's check looks."""

CLIPPED = "the audio is overloaded: its samples are clipped; lower the microphone's gain"
WRAPPED = (
    "the audio is overloaded: its samples overflow and wrap round; "
    "lower the gain, or check that the format's samples are signed or unsigned as declared"
)
OVERLOADS = (CLIPPED, WRAPPED)
RECTIFIED = "the audio is rectified: one half of its waveform is cut off or folded; check the microphone's bias"
BYTE_ORDER = f"{WRONG_FORMAT}: its samples look big-endian; send them in little-endian byte order"
NOISE = f"{WRONG_FORMAT}: it is noise at full scale, as when compressed audio or another format is read as PCM"
ONE_BYTE = f"{WRONG_FORMAT}: it looks like one byte a sample (mulaw, alaw or u8), not two"
INTERLEAVED = f"{WRONG_FORMAT}: its samples take turns; check the channels and the bits a sample"
REPEATED = f"{WRONG_FORMAT}: each sample comes twice, as when stereo is read as mono; check the channels"
SWAPPED = f"{WRONG_FORMAT}: its samples are swapped in pairs, as some I2S drivers deliver them"
_LAW_NAMES: dict[Encoding, str] = {"mulaw": "µ-law (mulaw)", "alaw": "A-law (alaw)", "u8": "8-bit PCM (u8)"}

_FRAME_SECONDS = 0.04
_PHASES = 6  # covers samples that take turns in twos and in threes
_BATCH_FRAMES = 125
_MIN_FRAMES = 8
_MAX_PAIR_RATE = 24000  # above it, resampling undoes swapped pairs
_MAX_CLIPPED = 0.1
_MIN_SPEECH_FRAMES = 40  # overload is a share of no fewer, or the loudest word alone would decide
_CLICK_KURTOSIS = 50
_MAX_SQUARE = 0.25
_MAX_WRAPPED = 0.002
_FRAME = np.dtype(
    [(name, "f4") for name in ("low", "high", "spread", "kurtosis", "flat", "jumps", "pairs")]
    + [(name, "?") for name in ("byte_order", "bytes", "noise", "interleaved")]
    + [("declared_law", "i1"), ("best_law", "i1")]
)

_LAWS = np.array([BYTE_TABLES[law] for law in _LAW_NAMES])
_CODES = np.full((len(_LAWS), 1 << 16), -1, np.int16)
"""For each one-byte format, the byte of each 16-bit value; -1 where it has none."""
np.put_along_axis(_CODES, (_LAWS * 32768).astype(np.intp), np.arange(256), axis=1)
_LEVELS = [sorted(set(law)) for law in _LAWS]  # np.unique would load numpy.ma
_STEPS = np.array([np.interp(law, own, np.gradient(own)) for law, own in zip(_LAWS, _LEVELS, strict=True)], np.float32)
_IS_CODED = _CODES.max(axis=0) >= 0


class SignalCheck:
    """Watches one channel at its own rate, since resampling blurs most of these faults."""

    def __init__(self, rate: int = RATE, seconds: float = WINDOW_SECONDS) -> None:
        self._rate = rate
        self._frame = int(rate * _FRAME_SECONDS) // _PHASES * _PHASES
        self._window = int(seconds / _FRAME_SECONDS) + 1
        self._frames = np.zeros(0, _FRAME)
        self._pending: deque[Samples] = deque()
        self._start = self._stop = 0  # of the pending samples, in the stream

    def push(self, samples: Samples) -> None:
        """Only keeps them, so they must not be changed afterwards. The work is done when `fault` is asked."""
        self._pending.append(samples)
        self._stop += len(samples)
        while self._stop - self._start - len(self._pending[0]) > (self._window + 2) * self._frame:
            self._start += len(self._pending.popleft())

    def restart(self) -> None:
        """Forgets the audio so far."""
        self._frames, self._pending, self._start = self._frames[:0], deque(), self._stop

    def fault(self) -> str | None:
        """What is wrong with the newest audio, and how to put it right."""
        first, last = -self._start % self._frame, self._stop - self._stop % self._frame - self._start
        if last > first:
            samples = np.concatenate(self._pending, dtype=np.float32)
            self._pending, self._start = deque([samples[last:].copy()]), self._start + last
            fresh = samples[first:last].reshape(-1, self._frame)[-self._window :]
            with np.errstate(all="ignore"):  # NaN is the engine's to refuse
                new = [_measure(fresh[at : at + _BATCH_FRAMES]) for at in range(0, len(fresh), _BATCH_FRAMES)]
            self._frames = np.concatenate([self._frames, *new], dtype=_FRAME)[-self._window :]
        frames = self._frames[(self._frames["spread"] > 0) & (self._frames["kurtosis"] < _CLICK_KURTOSIS)]
        if len(frames) < _MIN_FRAMES:
            return None
        return _wrong_format(frames) or _distortion(frames, self._rate)


def find_fault(samples: Samples, rate: int = RATE) -> str | None:
    """What is wrong with a whole mono recording, and how to put it right."""
    check = SignalCheck(rate, 2 * len(samples) / rate)
    check.push(samples)
    return check.fault()


def _measure(samples: Samples) -> NDArray[np.void]:
    """One row for each of (frames, samples)."""
    found, size = np.zeros(len(samples), _FRAME), samples.shape[1]
    low, high = samples.min(axis=1), samples.max(axis=1)
    # Two arrays are reused throughout: fresh memory costs more than the arithmetic.
    squares = samples - (samples.sum(axis=1) / size)[:, None]
    squares *= squares
    steps = np.empty_like(samples)
    np.abs(np.subtract(samples.ravel()[1:], samples.ravel()[:-1], out=steps.ravel()[:-1]), out=steps.ravel()[:-1])
    steps[:, -1] = 0
    by_phase, steps_by_phase = squares @ _phases(size), steps @ _phases(size)
    spread = np.sqrt(by_phase.sum(axis=1) / size)
    even = (steps_by_phase[:, ::2].sum(axis=1) - steps[:, -2]) / (size // 2 - 1)
    odd = steps_by_phase[:, 1::2].sum(axis=1) / (size // 2 - 1)
    rough = (even + odd) / 2
    found["low"], found["high"] = low, high
    found["spread"] = np.where((high > low) & np.isfinite(spread), spread, 0)
    found["pairs"] = np.log((even + 1e-3 * rough) / (odd + 1e-3 * rough))
    span = (high - low)[:, None]
    at_rail = (samples > high[:, None] - 0.002 * span) | (samples < low[:, None] + 0.002 * span)
    found["flat"] = _count(at_rail[:, 1:] & at_rail[:, :-1]) / size
    found["jumps"] = _count(steps > 0.75 * span) / size
    found["interleaved"] = (by_phase.max(axis=1) > 8 * by_phase.min(axis=1)) & (spread > 2**-14)
    found["kurtosis"] = np.vecdot(squares, squares) / (size * spread**4)
    found["noise"] = (rough > 0.9 * spread) & (spread > np.where(found["kurtosis"] < 2.3, 0.12, 0.28)) & (high < 1.01)
    found["declared_law"] = found["best_law"] = -1
    words = np.multiply(samples, 32768, out=squares).astype(np.int16)
    if (exact := (words == squares).all(axis=1)).any():
        steps[:] = words.byteswap()
        steps -= (steps.sum(axis=1) / size)[:, None]
        swapped = np.sqrt(np.vecdot(steps, steps) / size) / 32768
        _compare_bytes(words, exact & (np.bitwise_or.reduce(words, axis=1) & 255 > 0), rough, swapped, found)
        if (coded := exact & (high > low) & _IS_CODED[words[:, :16]].all(axis=1)).any():
            _compare_laws(words, coded, found)
    return found


@lru_cache(maxsize=8)
def _phases(size: int) -> Floats:
    """Sums a frame's values by their place in each group of six."""
    return np.tile(np.eye(_PHASES, dtype=np.float32), (size // _PHASES, 1))


def _count(mask: Mask) -> NDArray[np.uint16]:
    counts: NDArray[np.uint16] = mask.view(np.uint8).sum(axis=1, dtype=np.uint16)
    return counts


def _compare_bytes(
    words: NDArray[np.int16], rows: Mask, rough: Floats, swapped: Floats, found: NDArray[np.void]
) -> None:
    """The low byte of a loud 16-bit sample is random. Finds frames in which it holds the signal too, or alone.

    `swapped` is each frame's spread in the other byte order.
    """
    spread = found["spread"]
    found["byte_order"] = rows & (swapped < spread * np.where(rough > 0.2, 0.5, 0.01))
    if (rows := rows & (spread > 0.15)).any():
        halves = np.array([words[rows] & 255, words[rows] >> 8 & 255], np.float32)
        means, spreads = halves.mean(axis=2), halves.std(axis=2)
        alike = (np.abs(means[0] - means[1]) < 16) & (np.abs(spreads[0] - spreads[1]) < 6)
        uneven = np.abs((halves[0] % 128).std(axis=1) - 128 / 12**0.5) > 14
        halves -= means[..., None]
        correlation = np.vecdot(*halves) / np.linalg.norm(halves, axis=2).prod(axis=0)
        # Where the two are the same, 8 bits were widened to 16 by repeating them.
        found["bytes"][rows] = ((correlation > 0.3) | (alike & uneven)) & (correlation < 0.999)


def _compare_laws(words: NDArray[np.int16], exact: Mask, found: NDArray[np.void]) -> None:
    """Where samples come from single bytes, finds the format under which those are the most likely.

    The model is that each sample is predicted from the one before, with a Laplacian error.
    """
    for law in np.flatnonzero(np.any((_CODES[:, words[:, :16]] >= 0).all(axis=2), axis=1)):
        codes = _CODES[law, words]
        rows = exact & (codes >= 0).all(axis=1)
        values, steps = _LAWS[:, codes[rows]], _STEPS[:, codes[rows]]
        values -= values.mean(axis=2, keepdims=True)
        past, now = values[..., :-1], values[..., 1:]
        weight = np.vecdot(past, now) / (np.vecdot(past, past) + 1e-20)
        errors = np.abs(now - weight[..., None] * past).mean(axis=2)
        costs: Floats = np.log(errors + 0.25 * steps.mean(axis=2)) - np.log(steps).mean(axis=2)
        costs[law] -= 0.1
        found["declared_law"][rows], found["best_law"][rows] = law, costs.argmin(axis=0)


def _most(votes: Mask) -> bool:
    return bool(np.count_nonzero(votes) >= max(_MIN_FRAMES, len(votes) / 2))


def _wrong_format(frames: NDArray[np.void]) -> str | None:
    if _most(frames["byte_order"]):
        return BYTE_ORDER
    if _most(frames["interleaved"]):
        return INTERLEAVED
    if _most(other := frames["best_law"] != frames["declared_law"]):
        names = list(_LAW_NAMES.values())
        best, declared = (names[np.bincount(frames[key][other]).argmax()] for key in ("best_law", "declared_law"))
        return f"{WRONG_FORMAT}: it looks more like {best} than {declared}"
    if _most(frames["bytes"] & (frames["declared_law"] < 0)):
        return ONE_BYTE
    return None


def _distortion(frames: NDArray[np.void], rate: int) -> str | None:
    """Judged on the frames within 20 dB of the loudest few, which stand for the speech."""
    loud = frames[frames["spread"] >= 0.1 * np.sort(frames["spread"])[-_MIN_FRAMES // 2]]
    if len(loud) < _MIN_FRAMES:
        return None
    if _most(frames["noise"]) and np.median(frames["jumps"]) < 0.2:
        return NOISE
    if _is_one_sided(frames):
        return RECTIFIED
    if overload := _overload(loud):
        return overload
    pairs = abs(loud["pairs"].mean())
    if pairs > 3:
        return REPEATED if rate <= RATE else None
    return SWAPPED if pairs > 0.45 and rate <= _MAX_PAIR_RATE else None


def _overload(loud: NDArray[np.void]) -> str | None:
    """At whatever level the samples were cut off, since a volume control may have come after it."""
    low, high = loud["low"].min(), loud["high"].max()
    if high - low < (0.25 if (loud["declared_law"] == list(_LAW_NAMES).index("u8")).any() else 0.01):
        return None  # so few values that many samples share the highest
    below, above = (loud["low"] - low) / (high - low), (high - loud["high"]) / (high - low)
    flat = loud["flat"] * (np.minimum(below, above) < 0.05)
    wraps = loud["jumps"] * (np.maximum(below, above) < 0.05)
    # Resampling and lossy coding put ripples on the flat tops, but leave the wave squarer than a sine.
    square = (loud["kurtosis"] < 1.42) & (loud["spread"] > 0.8 * loud["spread"].max())
    count = max(len(loud), _MIN_SPEECH_FRAMES)
    if np.count_nonzero(wraps) >= _MIN_FRAMES // 2 and wraps.sum() > max(_MAX_WRAPPED * count, flat.sum() / 2):
        return WRAPPED
    return CLIPPED if flat.sum() > _MAX_CLIPPED * count or np.count_nonzero(square) > _MAX_SQUARE * count else None


def _is_one_sided(frames: NDArray[np.void]) -> bool:
    """Whether the peaks on one side follow the speech, while those on the other stay where they are."""
    lows, highs = frames["low"], frames["high"]
    if len(frames) < 3 * _MIN_FRAMES:
        return False
    narrow, wide = sorted(float(np.diff(np.sort(peaks)[[_MIN_FRAMES, -_MIN_FRAMES]])[0]) for peaks in (lows, highs))
    return narrow < 0.1 * wide and wide > 0.3 * float(highs.max() - lows.min())
