import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from vfstream.scoring.crossmatch import BUILDS, build_barcode, match, similarities, update_barcode

WORD = np.random.default_rng(0).normal(size=(40, 12))


@given(st.lists(st.integers(3, 14), min_size=2, max_size=4))
def test_equations_6_and_7_at_every_position(lengths):
    rng = np.random.default_rng(lengths)
    token, *references = (rng.normal(1, 1, (length, 12)) for length in lengths)
    correlations, t_values = (similarities(references, token, name) for name in ("correlation", "t-value"))
    for (index, position), found in np.ndenumerate(correlations):
        offset = position + 1 - len(token)
        own = references[index][max(offset, 0) : offset + len(token)]
        if len(own) < 3:
            assert found == t_values[index, position] == -np.inf
            continue
        r = np.corrcoef(own.ravel(), token[max(-offset, 0) :][: len(own)].ravel())[0, 1]
        assert found == pytest.approx(r)
        assert t_values[index, position] == pytest.approx(r * np.sqrt((len(own) - 2) / (1 - r**2)))


def test_the_t_value_is_not_fooled_by_a_match_at_the_very_end():
    rng = np.random.default_rng(1)
    token = WORD + rng.normal(0, 0.6, WORD.shape)
    token[:3] = WORD[-3:] + rng.normal(0, 0.3, (3, 12))
    offsets = [similarities([WORD], token, name).argmax() + 1 - len(token) for name in ("correlation", "t-value")]
    assert offsets == [37, 0]


@pytest.mark.parametrize("build", BUILDS)
def test_a_barcode_puts_shifted_tokens_back_together(build):
    barcode = build_barcode([WORD[10:30], WORD[5:35], WORD[:20], WORD[18:]], "t-value", build)
    np.testing.assert_allclose(barcode.frames, WORD)


def test_pairwise_favours_the_last_token_and_all_at_once_does_not():
    tokens = [WORD, WORD, WORD + 6]
    np.testing.assert_allclose(build_barcode(tokens, "t-value", "pairwise").frames, WORD + 3)
    np.testing.assert_allclose(build_barcode(tokens, "t-value", "all-at-once").frames, WORD + 2)


def test_an_update_is_a_weighted_mean_that_keeps_the_length():
    barcode = build_barcode([WORD[5:30]] * 3, "t-value", "all-at-once")
    np.testing.assert_allclose(update_barcode(barcode, [WORD + 4], "t-value").frames, WORD[5:30] + 1)
    np.testing.assert_allclose(update_barcode(barcode, [], "t-value").frames, barcode.frames)


def test_identical_and_flat_tokens_score_finite_values():
    same, flat = match([WORD, np.zeros((9, 12))], WORD, "t-value")
    assert 100 < same < np.inf
    assert flat == 0
