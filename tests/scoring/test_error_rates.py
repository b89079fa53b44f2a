import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from vfstream.scoring.error_rates import (
    binomial_interval,
    bootstrap_by_speaker,
    equal_error_rate,
    equal_error_threshold,
    error_curve,
)

tied_scores = st.lists(st.sampled_from([-np.inf, -1.0, 0.0, 0.5, 1.0, 2.0]), min_size=1, max_size=30)


@pytest.mark.parametrize(
    ("targets", "impostors", "rate", "threshold"),
    [([2, 3], [0, 1], 0, 2), ([0, 1], [2, 3], 1, 2), ([1, 1], [1, 1], 0.5, 1), ([1, 3, 4, 5], [-1, 0, 0, 2], 0.25, 2)],
)
def test_equal_error_point(targets, impostors, rate, threshold):
    assert equal_error_rate(targets, impostors) == rate
    assert equal_error_threshold(targets, impostors) == threshold


@given(tied_scores, tied_scores)
def test_curve_counts_a_score_at_the_threshold_as_an_accept(targets, impostors):
    curve = error_curve(targets, impostors)
    assert curve.false_rejects == pytest.approx([np.mean(np.array(targets) < t) for t in curve.thresholds])
    assert curve.false_accepts == pytest.approx([np.mean(np.array(impostors) >= t) for t in curve.thresholds])


@pytest.mark.parametrize("targets", [[], [1.0, np.nan]])
def test_no_rate_is_made_up(targets):
    with pytest.raises(ValueError, match="target"):
        equal_error_rate(targets, [0.0])


@pytest.mark.parametrize(("count", "total"), [(0, 1), (0, 3000), (3, 10), (12, 12000), (40, 40)])
def test_binomial_interval_is_the_exact_one(count, total):
    interval = binomial_interval(count, total)
    assert (interval.low, interval.high) == pytest.approx(tuple(binomtest(count, total).proportion_ci()), abs=1e-9)


def test_errors_of_one_speaker_widen_the_bootstrap():
    errors = np.arange(1000) < 100

    def width(speakers):
        interval = bootstrap_by_speaker(lambda rows: errors[rows].mean(), [str(name) for name in speakers])
        return interval.high - interval.low

    assert width(np.arange(1000) % 10) == 0
    assert width(np.arange(1000) // 100) >= 0.3
