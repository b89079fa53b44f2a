import csv
import json

import numpy as np
import onnx
import pytest

from vfstream.errors import ModelError
from vfstream.lab.lists import read_protocol
from vfstream.lab.scoring import cohorts_by_person, enrol_all, score
from vfstream.lab.training import fusion
from vfstream.models import loading
from vfstream.models.runtime import Network
from vfstream.scoring.calibration import REJECT_BELOW


def gaussian_scores(rng, count):
    """One look a visit, whose true log likelihood ratio is 3 x - 4.5."""
    owner = rng.random(count) < 0.2
    return rng.standard_normal(count) + 3 * owner, owner, np.zeros(count, int)


def test_the_fit_finds_the_true_likelihood_ratio_and_holds_its_rate():
    rng = np.random.default_rng(0)
    scale = fusion.fit_scale(*gaussian_scores(rng, 40_000))
    raw, owner, _ = gaussian_scores(rng, 200_000)
    assert np.abs(scale.apply(raw) - (3 * raw - 4.5)).mean() < 0.3
    for rate in 0.01, 0.001:
        assert rate / 8 < np.mean(scale.apply(raw[~owner]) >= scale.bounds(rate).accept) < rate


def test_a_pair_of_similar_voices_in_the_list_raises_the_threshold_past_them():
    raw, owner, look = gaussian_scores(np.random.default_rng(0), 20_000)
    raw[np.flatnonzero(~owner)[:40]] = 5
    scale = fusion.fit_scale(raw, owner, look)
    assert np.mean(scale.apply(raw[~owner]) >= scale.bounds(0.001).accept) <= 0.001


def test_a_visit_peaks_at_its_best_look_before_a_rejection():
    low = REJECT_BELOW - 1
    scores, look = np.array([1, 5, 2, 0, low, 9, low, 3]), np.array([0, 1, 2, 0, 1, 2, 0, 0])
    assert fusion.peaks(scores, look).tolist() == [5, 0, low, 3]


def test_sharing_work_between_claims_changes_no_verdict(builtin_engine, protocol):
    lists = protocol("arabic-clean")
    whole = read_protocol(lists.folder / "trials.tsv")
    enrolment = [row for row in whole.enrolment if row.group == "g1"]
    voiceprints = enrol_all(builtin_engine, enrolment)
    others = cohorts_by_person(enrolment, voiceprints)
    trials = sorted((trial for trial in whole.trials if trial.claim in voiceprints), key=lambda trial: trial.paths)[:40]
    for trial, verdict in score(builtin_engine, enrolment, trials, 0.001):
        claim = {trial.claim: voiceprints[trial.claim]}
        attempt = builtin_engine.attempt(claim, others[trial.claim], prompt=trial.prompts[0])
        attempt.feed(lists.audio(trial.paths[0]))
        assert attempt.finish().reason == verdict.reason
        assert attempt.finish().score == pytest.approx(verdict.score, abs=1e-4)


@pytest.fixture
def site_lists(protocol, tmp_path):
    """Twelve people of libri-clean, with their visits split into two lists."""
    lists = protocol("libri-clean")
    people = sorted({row["speaker"] for row in lists.rows("enroll")})[:12]
    for name in "enroll", "attempts":
        (tmp_path / name).symlink_to(lists.folder / name)
    trials = [row for row in lists.rows("trials") if row["claim"] in people]
    tables = {
        "enroll": [row for row in lists.rows("enroll") if row["speaker"] in people],
        "fit": [row for row in trials if int(row["path"][-8:-4]) % 3 == 0],
        "check": [row for row in trials if int(row["path"][-8:-4]) % 3 == 1],
    }
    for name, rows in tables.items():
        with (tmp_path / f"{name}.tsv").open("w", newline="") as file:
            writer = csv.DictWriter(file, rows[0], delimiter="\t")
            writer.writeheader()
            writer.writerows(rows)
    return tmp_path


def test_calibrate_needs_enough_recordings_and_then_holds_the_rate(cli, site_lists):
    out, common = site_lists / "site.npz", ("--model", "none", "--false-accept-rate")
    refused = cli("calibrate", site_lists / "fit.tsv", "--out", out, *common, 0.001)
    assert refused.returncode == 2
    assert "too few recordings" in refused.stderr
    assert not out.exists()
    assert cli("calibrate", site_lists / "fit.tsv", "--out", out, *common, 0.02).returncode == 0
    rates = json.loads(cli("eval", site_lists / "check.tsv", "--json", "--calibration", out, *common, 0.02).stdout)
    assert 0 < rates["impostor_accepted"] < 2
    assert rates["target_rejected"] < 50


def test_a_calibration_is_for_its_own_models_alone(model_path, tmp_path):
    with pytest.raises(ModelError, match="fitted for a speaker model"):
        loading.load_engine("none", calibration=loading.SHIPPED / "neural.npz")
    with pytest.raises(ModelError, match="not a calibration for a speaker model"):
        loading.load_engine(str(model_path), calibration=loading.SHIPPED / "builtin.npz")
    shipped = loading.shipped("builtin")
    for change, cause in [
        ({"basis": shipped["basis"] + 1}, "other built-in"),
        ({"format": np.array(9)}, "format is 9"),
        ({"format": np.array(1)}, "earlier release.*`vfstream calibrate`"),
        ({"format": np.array(2)}, "earlier release.*`vfstream calibrate`"),
    ]:
        loading.write_arrays(tmp_path / "changed.npz", shipped | change)
        with pytest.raises(ModelError, match=cause):
            loading.load_engine("none", calibration=tmp_path / "changed.npz")
    (tmp_path / "text.npz").write_text("not a calibration")
    with pytest.raises(ModelError, match="cannot read"):
        loading.load_engine("none", calibration=tmp_path / "text.npz")


def test_an_export_that_cannot_have_noise_compensation_is_refused(model_path, monkeypatch):
    network = loading.open_network(str(model_path))
    unpooled = Network.from_arrays({"signature": network.signature, "quantised": np.array(False)}, str(model_path))
    monkeypatch.setattr(loading, "open_network", lambda _: unpooled)
    with pytest.raises(ModelError, match=r"no noise compensation.*`vfstream model fetch`.*`vfstream train"):
        loading.load_engine(str(model_path))


def test_the_shipped_models_stay_small():
    assert sum(path.stat().st_size for path in loading.SHIPPED.iterdir()) < 15e6


@pytest.fixture
def few_clips(clips, tmp_path):
    few = tmp_path / "clips"
    for name, count in ("train/libri", 24), ("digits/arabic", 2), ("digits/words", 2), ("speech/libri", 2):
        (few / name).mkdir(parents=True)
        for speaker in sorted((clips / name).iterdir())[:count]:
            (few / name / speaker.name).symlink_to(speaker)
    (few / "noise").symlink_to(clips / "noise")
    return few


def test_another_onnx_model_works_once_it_is_calibrated_and_not_before(cli, few_clips, tmp_path, monkeypatch):
    model = tmp_path / "roughness.onnx"
    graph = "g (float[1, T, 80] x) => (float[1, 80] y) { y = ReduceL2 <axes = [1], keepdims = 0> (x) }"
    onnx.save(onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : 13]> {graph}'), model)
    with pytest.raises(ModelError, match="vfstream train"):
        loading.load_engine(str(model))
    monkeypatch.setattr("vfstream.lab.training.simulation.CONDITIONS", ("telephone",))
    done = cli("train", few_clips, "--out", tmp_path, "--model", model, "--part", "calibration")
    assert done.returncode == 0, done.stderr
    engine = loading.load_engine(str(model), calibration=tmp_path / "neural.npz")
    assert list(engine.system.ensemble.projections) == ["onnx"]
    assert engine.system.bounds(0.001).accept >= engine.system.bounds(0.1).accept
    assert len(list(tmp_path.glob("held-out/*/*.npz"))) == 3
