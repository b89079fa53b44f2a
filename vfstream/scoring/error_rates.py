"""Error rates and their intervals. A score at or above the threshold is an accept; rates are fractions of one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betaincinv

from vfstream.audio.units import Floats, Indices

CONFIDENCE = 0.95
_TAIL = (1 - CONFIDENCE) / 2


@dataclass(frozen=True)
class Interval:
    low: float
    high: float


@dataclass(frozen=True)
class Curve:
    """Both error rates at every threshold that changes one, in rising order of threshold."""

    thresholds: Floats
    false_rejects: Floats
    false_accepts: Floats


def error_curve(targets: ArrayLike, impostors: ArrayLike) -> Curve:
    """Tied scores fall on the same side of every threshold. Minus infinity stands for a trial with no score."""
    genuine, foreign = _sorted(targets, "target"), _sorted(impostors, "impostor")
    thresholds = np.unique(np.concatenate([genuine, foreign, [np.inf]]))
    return Curve(
        thresholds,
        false_rejects=np.searchsorted(genuine, thresholds) / len(genuine),
        false_accepts=1 - np.searchsorted(foreign, thresholds) / len(foreign),
    )


def equal_error_rate(targets: ArrayLike, impostors: ArrayLike) -> float:
    """The mean of the two error rates at the lowest threshold where they are closest."""
    curve = error_curve(targets, impostors)
    closest = _closest(curve)
    return float(curve.false_rejects[closest] + curve.false_accepts[closest]) / 2


def equal_error_threshold(targets: ArrayLike, impostors: ArrayLike) -> float:
    """The threshold at which `equal_error_rate` is read."""
    curve = error_curve(targets, impostors)
    return float(curve.thresholds[_closest(curve)])


def binomial_interval(count: int, total: int) -> Interval:
    """The exact (Clopper-Pearson) interval for `count` events in `total` independent trials."""
    if not 0 <= count <= total:
        raise ValueError(f"{count} events in {total} trials")
    return Interval(
        float(betaincinv(count, total - count + 1, _TAIL)) if count else 0.0,
        float(betaincinv(count + 1, total - count, 1 - _TAIL)) if count < total else 1.0,
    )


def bootstrap_by_speaker(
    statistic: Callable[[Indices], float | None], speakers: Sequence[str], *, rounds: int = 500, seed: int = 0
) -> Interval:
    """A percentile interval from drawing whole speakers, since one speaker's trials are not independent.

    `speakers` names each row's speaker. `statistic` is given the rows of one draw, and returns None where they
    leave it undefined.
    """
    names, owner = np.unique(np.asarray(speakers), return_inverse=True)
    rows = np.split(np.argsort(owner, kind="stable"), np.cumsum(np.bincount(owner))[:-1])
    draws = np.random.default_rng(seed).integers(len(names), size=(rounds, len(names)))
    values = [value for draw in draws if (value := statistic(np.concatenate([rows[i] for i in draw]))) is not None]
    if not values:
        raise ValueError("the statistic is undefined in every draw")
    low, high = np.quantile(values, [_TAIL, 1 - _TAIL])
    return Interval(float(low), float(high))


def _closest(curve: Curve) -> int:
    return int(np.abs(curve.false_rejects - curve.false_accepts).argmin())


def _sorted(scores: ArrayLike, kind: str) -> Floats:
    values = np.sort(np.asarray(scores, dtype=np.float64), axis=None)
    if not len(values):
        raise ValueError(f"there are no {kind} scores")
    if np.isnan(values[-1]):
        raise ValueError(f"a {kind} score is NaN")
    return values
