"""The word model, and the streaming decoder with hmmlearn as its oracle."""

import sys
from importlib.util import find_spec
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import norm
from servers import require

from vfstream.errors import EnrolmentError, ModelError
from vfstream.scoring.hmm import STATES, Decoder, checked, fit_hmm, hmm_scores, stack, train
from vfstream.scoring.viterbi import Viterbi, entries

WORDS = np.random.default_rng(0).normal(size=(2, STATES, 12))


def token(word, seed):
    rng = np.random.default_rng(seed)
    frames = np.repeat(WORDS[word], rng.integers(3, 12, STATES), axis=0)
    return frames + rng.normal(0, 0.5, frames.shape)


@pytest.fixture(scope="module", autouse=True)
def _hmmlearn():
    require(find_spec("hmmlearn"), "hmmlearn")


@pytest.fixture(scope="module")
def oracles():
    return [train([token(word, seed) for seed in range(5)]) for word in range(2)]


@given(st.integers(5, 1000), st.lists(st.integers(0, 60), max_size=6))
def test_streaming_scores_are_hmmlearns_at_every_cut(oracles, seed, cuts):
    frames = token(seed % 2, seed)
    decoder = Decoder(stack([checked(oracle) for oracle in oracles]))
    for start, stop in pairwise([0, *sorted(cuts), 100]):
        trellis = decoder.push(frames[start:stop])
        if len(trellis):
            expected = [oracle.decode(frames[:stop], algorithm="viterbi")[0] for oracle in oracles]
            assert trellis[-1].max(axis=-1) == pytest.approx(expected, rel=1e-4)


@given(st.integers(5, 1000))
def test_the_alignment_is_hmmlearns(seed):
    oracle = train([token(0, 0)])
    oracle.transmat_ = (np.eye(STATES) + np.eye(STATES, k=1)) / 2
    oracle.transmat_[-1, -1] = 1
    frames = token(0, seed)
    deviations = np.sqrt(np.diagonal(oracle.covars_, axis1=1, axis2=2))
    emissions = norm.logpdf(frames[:, None], oracle.means_, deviations).sum(axis=-1)
    emissions[:, -1] += np.log(2)  # the last state's stay is the only transition that is not a half
    expected = np.searchsorted(oracle.predict(frames), np.arange(STATES))
    assert entries(Viterbi((STATES,)).push(emissions)).tolist() == expected.tolist()


def test_a_model_is_left_to_right_and_knows_its_word(oracles):
    assert np.array_equal(oracles[0].transmat_ > 0, np.eye(STATES) + np.eye(STATES, k=1) > 0)
    models = stack([checked(oracle) for oracle in oracles])
    assert [hmm_scores(models, token(word, 99)).argmax() for word in range(2)] == [0, 1]
    assert hmm_scores(models, token(0, 99))[0] > hmm_scores(models, token(0, 99)[::-1])[0] + 5


@pytest.mark.parametrize("length", [1, 2, 5, 6])
@pytest.mark.parametrize("scale", [0, 1])
def test_a_very_short_digit_leaves_no_state_empty(length, scale, capsys):
    model = fit_hmm([token(0, seed)[:length] * scale for seed in range(3)])
    assert np.isfinite([hmm_scores(model, token(1, 0)), hmm_scores(model, token(1, 0)[:1])]).all()
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize(("name", "value"), [("means_", np.nan), ("transmat_", 1.0), ("transmat_", 0.0)])
def test_a_broken_model_is_refused(name, value):
    model = train([token(0, 0)])
    getattr(model, name)[2, 2] = value
    with pytest.raises(EnrolmentError, match="no usable model"):
        checked(model)


def test_a_missing_hmmlearn_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "hmmlearn.hmm", None)
    with pytest.raises(ModelError, match="pip install hmmlearn"):
        fit_hmm([token(0, 0)])
