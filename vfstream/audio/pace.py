"""Telling a stream's real sample rate from how fast its samples arrive."""

from collections import deque
from itertools import combinations
from statistics import median

_USUAL_RATES = (8000, 11025, 16000, 22050, 24000, 32000, 44100, 48000, 88200, 96000)
_TOLERANCE = 0.025
_FAST = 1.3
_FAST_TOLERANCE = 0.08
"""A network can slow a stream down, but cannot keep it fast. So a fast one may be far less steady, and still count."""
_BURST = 7.0
"""No wrong rate makes a stream this many times faster than real time: it is a recording."""
_MIN_SECONDS = 1.2
_MIN_FAST_SECONDS = 0.3
_MIN_POINTS = 5
_STEP_SECONDS = 0.05
_POINTS = 24


class Pace:
    """Bursts and stalls are normal on a network. Only a steady pace that matches a usual rate counts as one."""

    def __init__(self, frames: int = 0) -> None:
        """`frames` have arrived before it begins."""
        self._before = frames
        self._points: deque[tuple[float, int]] = deque(maxlen=_POINTS)
        self._began: float | None = None
        self._seconds = 0.0
        self._frames = 0

    def record(self, frames: int, now: float) -> None:
        """`frames` have arrived in all by `now`, in seconds."""
        if self._began is None:
            self._began = now
        self._seconds, self._frames = now - self._began, frames - self._before
        if not self._points or now - self._points[-1][0] >= _STEP_SECONDS:
            self._points.append((now, frames))

    def rate(self, declared: int, *, final: bool = False) -> int | None:
        """The rate that the stream seems to have, if one shows. A `final` look makes do with less of a fast stream."""
        points = list(self._points)
        if len(points) < _MIN_POINTS or self._seconds < (_MIN_FAST_SECONDS if final else _MIN_SECONDS):
            return None
        middle = len(points) // 2
        speeds = [_speed(points[: middle + 1]), _speed(points[middle:])]

        def error(rate: int) -> float:
            return max(abs(speed / rate - 1) for speed in speeds)

        if error(declared) < _TOLERANCE:
            return declared
        if (rate := min(_USUAL_RATES, key=error)) > _FAST * declared:
            steady = abs(_speed(points) / rate - 1) < _FAST_TOLERANCE and error(rate) < 2 * _FAST_TOLERANCE
        else:
            steady = error(rate) < _TOLERANCE and self._seconds >= _MIN_SECONDS
        return rate if steady else None

    def is_suspect(self, declared: int) -> bool:
        """Whether the stream is too fast so far, and too young to tell a wrong rate from catching up."""
        points = list(self._points)
        return self._seconds < _MIN_SECONDS and len(points) > 1 and _FAST < _speed(points) / declared < _BURST

    def is_burst(self, declared: int) -> bool:
        """Whether all of it came at once, so that its pace says nothing."""
        return self._frames > _BURST * declared * (self._seconds + _STEP_SECONDS)


def _speed(points: list[tuple[float, int]]) -> float:
    """The median of the slopes between all pairs, which a few late chunks do not move."""
    return median((later[1] - first[1]) / (later[0] - first[0]) for first, later in combinations(points, 2))
