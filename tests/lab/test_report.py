"""The figures and the scores file, against the corpus's own referee."""

from pathlib import Path

import numpy as np
import pytest
from matplotlib.image import imread

from corpus.referee import judge
from vfstream.engine.outcome import Reason, Verdict
from vfstream.lab.lists import EnrolmentRow, Label, Trial, read_protocol
from vfstream.lab.plots import draw_det, draw_distributions
from vfstream.lab.report import as_percentages, summarise
from vfstream.lab.scorefile import ScoredTrial, in_list_order, write_scores


def made_up(trials, seed):
    """Verdicts in any order, with tied scores and some that have none."""
    rng = np.random.default_rng(seed)
    for index in rng.permutation(len(trials)):
        trial = trials[index]
        score = None if rng.random() < 0.03 else round(rng.normal(3 * (trial.label is Label.TARGET)), 1)
        reason = Reason.MATCH if score and score > 2 else Reason.NO_MATCH
        yield trial, Verdict(reason, score=score, prompt_ok=bool(rng.random() < 0.8) if trial.prompts else None)


def row(claim, label, *, accepted):
    verdict = Verdict(Reason.MATCH if accepted else Reason.NO_MATCH, score=float(accepted))
    return ScoredTrial(Trial(claim, (Path("a.wav"),), label=label), verdict)


@pytest.mark.parametrize("name", ["arabic-clean/visits.tsv", "libri-clean/trials.tsv"])
def test_the_referee_gets_the_same_figures(protocol, tmp_path, name):
    trial_list = protocol(Path(name).parent.name).folder / Path(name).name
    lists = read_protocol(trial_list)
    rows = in_list_order(lists.trials, made_up(lists.trials, seed=1))
    write_scores(tmp_path / "scores.tsv", rows)
    ours = as_percentages(summarise(rows, lists.enrolment))
    intervals = ours.pop("intervals")
    assert ours == judge(trial_list, tmp_path / "scores.tsv")
    assert all(low < ours[rate] < high for rate, (low, high) in intervals.items())


def test_an_interval_has_width_without_errors_and_allows_for_one_bad_speaker():
    rows = [row(f"p{index % 10}", Label.IMPOSTOR, accepted=False) for index in range(1000)]
    rows += [row(f"p{index % 10}", Label.TARGET, accepted=index % 10 > 0) for index in range(1000)]
    rates = summarise(rows, [EnrolmentRow("p0", Path("e.wav"))])
    assert rates["impostor_accepted"].interval.high == pytest.approx(0.00368, abs=1e-5)
    assert (rates["target_rejected"].value, rates["target_rejected"].interval.low) == (0.1, 0)
    assert rates["target_rejected"].interval.high > 0.25
    assert rates["impostor_accepted_in_one_person_homes"].trials == 100


def test_rates_that_the_labels_do_not_allow_are_left_out():
    assert summarise([row("p", None, accepted=True)], []) == {}
    assert list(summarise([row("p", Label.TARGET, accepted=True)], [])) == ["target_rejected"]


@pytest.mark.parametrize("draw", [draw_det, draw_distributions])
def test_pictures_show_the_strangers(tmp_path, draw):
    trials = [Trial("p", (), label=label, line=line) for line, label in enumerate([Label.TARGET, Label.IMPOSTOR] * 200)]
    draw(in_list_order(trials, made_up(trials, seed=2)), r"costs $\5 or $6", tmp_path / "picture.png")
    red, green, blue, _ = imread(tmp_path / "picture.png").transpose(2, 0, 1)
    assert ((red > green + 0.2) & (green > blue + 0.1)).sum() > 1000
