import tracemalloc
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import logsumexp
from scipy.stats import norm

from vfstream.errors import EnrolmentError
from vfstream.papers.cohort import fit_person, log_ratio
from vfstream.scoring.mixture import Likelihoods, coefficients, fit_mixture

RNG = np.random.default_rng(0)
MEANS, VARIANCES = RNG.normal(size=(3, 16, 8)), RNG.uniform(0.1, 2, (3, 16, 8))
LOG_WEIGHTS = np.log(RNG.dirichlet(np.ones(16), 3))
MIXTURES = coefficients(MEANS, VARIANCES, LOG_WEIGHTS)
FRAMES = RNG.normal(size=(300, 8)).astype("f4")


def mean_likelihoods(mixtures, frames):
    likelihoods = Likelihoods(mixtures)
    likelihoods.push(frames)
    return likelihoods.means


@given(st.lists(st.integers(0, len(FRAMES)), max_size=8), st.sampled_from([1, 50]))
def test_pieces_add_up_to_equation_4(cuts, scale):
    frames = FRAMES * scale
    densities = norm.logpdf(frames[:, None, None], MEANS, np.sqrt(VARIANCES)).sum(axis=-1) + LOG_WEIGHTS
    likelihoods = Likelihoods(MIXTURES)
    for start, stop in pairwise([0, *sorted(cuts), len(frames)]):
        likelihoods.push(frames[start:stop])
    assert likelihoods.means == pytest.approx(logsumexp(densities, axis=-1).mean(axis=0), rel=1e-5)


def test_memory_does_not_grow_with_the_stream():
    frames, likelihoods = np.tile(FRAMES, (200, 1)), Likelihoods(MIXTURES)
    tracemalloc.start()
    likelihoods.push(frames)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < frames.nbytes / 10


def test_a_trained_mixture_is_a_density_that_prefers_its_own_data():
    rng = np.random.default_rng(1)
    data = np.concatenate([rng.normal(-0.3, 0.05, 500), rng.normal(0.4, 0.1, 500)])[:, None]
    mixture = fit_mixture(data, 4)
    density = {x: np.exp(mean_likelihoods([mixture], np.array([[x / 100]]))[0]) for x in range(-150, 150)}
    assert sum(density.values()) / 100 == pytest.approx(1, abs=0.001)
    assert density[-30] > density[40] > 20 * density[5]
    assert np.array_equal(mixture, fit_mixture(data, 4))


def test_concatenated_features_get_16_components_each():
    features = {"mfcc": FRAMES, "macv": FRAMES[:, :2]}
    assert fit_person("mfcc", [features]).shape == (16, 17)
    assert fit_person("mfcc+macv", [features]).shape == (32, 21)


def test_identical_frames_stay_finite_and_too_few_are_refused():
    assert np.isfinite(fit_mixture(np.ones((100, 4)), 16)).all()
    with pytest.raises(EnrolmentError, match="too little speech"):
        fit_mixture(FRAMES[:20], 16)


def test_the_ratio_is_against_the_cohorts_mean_likelihood():
    assert log_ratio(np.log(0.6) - 900, np.log([0.1, 0.5]) - 900) == pytest.approx(np.log(2))
