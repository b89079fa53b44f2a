"""Both papers' fusions, against figures worked out from their equations."""

import math

import numpy as np
import pytest

from vfstream.papers.cohort import Fusion, Trials, errors, fit_fusion
from vfstream.scoring.cohort import Recipe
from vfstream.scoring.crossmatch import FUSIONS, Normaliser, fit_normaliser
from vfstream.scoring.crossmatch_door import fuse

CLAIMED, COHORT = np.array([3.0, -1.0]), np.array([[2.9, -4.0], [1.0, 0.5]])
NUMBERS = np.array([[0.7, 0.3], [2.0, -2.0], [0.05, 0.02]])


def sigmoid(value, modality):
    return 1 / (1 + math.exp(-NUMBERS[2, modality] * (value - NUMBERS[1, modality])))


def test_joint_fusion_is_equations_12_to_15():
    def fused(pair):
        return 0.7 * 100 * sigmoid(pair[0], 0) + 0.3 * 100 * sigmoid(pair[1], 1)

    expected = fused(CLAIMED) - math.log(sum(math.exp(fused(pair)) for pair in COHORT) / 2)
    assert Fusion(Recipe("joint", "mfcc+macv"), *NUMBERS).opinion(CLAIMED, COHORT) == pytest.approx(expected)


def test_opinion_fusion_is_equations_10_and_11():
    first, second = CLAIMED - np.log(np.exp(COHORT).mean(axis=0))
    expected = 0.7 * sigmoid(first, 0) + 0.3 * sigmoid(second, 1)
    assert Fusion(Recipe("opinion", "mfcc+macv"), *NUMBERS).opinion(CLAIMED, COHORT) == pytest.approx(expected)


@pytest.mark.parametrize("fusion", ["opinion", "joint"])
def test_fitting_favours_the_feature_that_tells_people_apart(fusion):
    rng = np.random.default_rng(0)
    genuine = np.arange(2000) < 500
    claimed = {"mfcc": rng.normal(3 * genuine), "macv": rng.normal(size=2000)}
    trials = Trials(claimed, {name: rng.normal(0, 0.1, (2000, 4)) for name in claimed}, genuine)
    fitted, threshold = fit_fusion(Recipe(fusion, "mfcc+macv"), trials)
    assert fitted.weights[0] >= 0.7
    assert errors(fitted.opinion(*trials.of(fitted.recipe)), genuine, threshold) == pytest.approx(
        (0.07, 0.07), abs=0.02
    )


@pytest.mark.parametrize(
    ("kind", "reading", "expected"),
    [
        ("minmax", "genuine", [-0.1, 0.5, 1.2]),
        ("zscore", "genuine", np.array([-6, 0, 7]) / math.sqrt(35 / 3)),
        ("tanh", "genuine", (np.tanh(0.01 * np.array([-6, 0, 7]) / math.sqrt(35 / 3)) + 1) / 2),
        ("mad", "genuine", [-2, 0, 7 / 3]),
        ("piecewise", "genuine", [0, 1 / 6, 1]),
        ("piecewise", "overlap", [0, 1 / 2, 1]),
    ],
)
def test_normalisations_are_equations_1_to_5(kind, reading, expected):
    normaliser = fit_normaliser(kind, np.array([[4.0], [8], [10]]), np.array([[0.0], [2], [6]]), reading)
    assert normaliser(np.array([[-1.0], [5], [12]]))[:, 0] == pytest.approx(expected)


def test_the_overlap_reading_spans_the_gap_when_scores_do_not_overlap():
    normaliser = fit_normaliser("piecewise", np.array([[6.0], [9]]), np.array([[0.0], [2]]), "overlap")
    assert normaliser(np.array([[2.0], [3], [6]]))[:, 0] == pytest.approx([0, 0.25, 1])


def test_fusions_are_table_1():
    fused = {name: fusion(np.array([0.2, 0.5]), np.array([0.75, 0.25])) for name, fusion in FUSIONS.items()}
    assert fused == pytest.approx({"sum": 0.7, "weighted": 0.275, "product": 0.1, "min": 0.2, "max": 0.5})


def test_at_a_door_two_bad_scores_do_not_multiply_into_a_good_one():
    normaliser = Normaliser("zscore", np.zeros(2), np.ones(2))
    awful, fair = fuse(np.array([[-9.0, -9], [1, 1]]), normaliser, "product")
    assert awful < fair
