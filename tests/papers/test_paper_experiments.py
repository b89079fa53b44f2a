"""`vfstream reproduce`, and the training of the papers' shipped models."""

import json
import shutil
from importlib.util import find_spec

import numpy as np
import pytest
import soundfile
from servers import require

from vfstream.models.loading import load_engine, read_arrays
from vfstream.papers import cohort_experiment
from vfstream.papers.crossmatch_experiment import identification_error
from vfstream.papers.crossmatch_sessions import score_sessions
from vfstream.scoring.cohort import RECIPES, Recipe
from vfstream.scoring.selection import build
from vfstream.sources.files import read_audio


def test_joint_fusion_meets_its_target_on_telephone(protocol):
    joint, singles = Recipe("joint", "mfcc+macv+cms"), [recipe for recipe in RECIPES if recipe.fusion == "single"]
    results = cohort_experiment.run(protocol("telephone").folder, [joint, *singles])
    assert (results.true_claims, results.impostor_claims) == (128 * 2, 128 * 117 * 2)
    assert results.outcomes[joint].total <= 17.0
    assert all(results.outcomes[joint].total < results.outcomes[single].total for single in singles)


@pytest.fixture
def ntimit(protocol, tmp_path):
    """Twelve speakers, laid out as NTIMIT's test folder is."""
    names = ["SA1", "SA2", "SI1027", "SI1657", "SI648", "SX127", "SX217", "SX307", "SX37", "SX397"]
    for index, speaker in enumerate(sorted(protocol("telephone").folder.iterdir())[:12]):
        folder = tmp_path / "TEST" / f"DR{index % 3 + 1}" / f"FAKS{index}"
        folder.mkdir(parents=True)
        for name, path in zip(names, sorted(speaker.iterdir()), strict=True):
            soundfile.write(folder / f"{name}.WAV", read_audio(path)[:40000], 16000, "PCM_16", format="NIST")
            (folder / f"{name}.PHN").write_text("0 3050 h#\n")
        shutil.copy(folder / "SA1.WAV", folder / "SA1.WAV.wav")
    return tmp_path / "TEST"


def test_cohort_reads_ntimit_and_prints_every_table(cli, ntimit):
    report = json.loads(cli("reproduce", "cohort", ntimit, "--json").stdout)
    combinations = ["mfcc+macv", "mfcc+cms", "cms+macv", "mfcc+macv+cms"]
    assert {fusion: list(totals) for fusion, totals in report["te"].items()} == {
        "single": ["mfcc", "macv", "cms"],
        **dict.fromkeys(["concatenation", "opinion", "joint"], combinations),
    }
    assert (report["speakers"], report["true_claims"], report["impostor_claims"]) == (12, 24, 24)
    assert report["te"]["single"]["mfcc"] < 60
    printed = cli("reproduce", "cohort", ntimit).stdout
    assert f"{report['te']['joint']['mfcc+macv+cms']:.2f} (17.03)" in printed
    assert "(15.53)" in printed  # the paper's Table III follows from its other two


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda path: path.unlink(), "FAKS0 holds 9 recordings"),
        (lambda path: path.write_text("not audio"), "SX37.WAV: cannot be read"),
        (lambda path: soundfile.write(path, np.zeros(16000), 16000), "SX37.WAV: no speech"),
        (lambda path: shutil.rmtree(path.parent), "11 speakers, and 12 or more are needed"),
        (lambda path: shutil.rmtree(path.parents[2]), "TEST is not a folder"),
    ],
)
def test_cohort_names_what_is_wrong_with_a_folder(cli, ntimit, damage, message):
    damage(ntimit / "DR1/FAKS0/SX37.WAV")
    result = cli("reproduce", "cohort", ntimit)
    assert result.returncode == 2
    assert message in " ".join(result.stderr.split())


def link(source, target, paths):
    for path in paths:
        (target / path.relative_to(source)).parent.mkdir(parents=True, exist_ok=True)
        (target / path.relative_to(source)).symlink_to(path)


def test_crossmatch_prints_every_table(cli, clips, tmp_path):
    require(find_spec("hmmlearn"), "hmmlearn")
    english = clips / "digits/english"
    link(english, tmp_path, english.glob("[gjl]*/?_[01]?.flac"))
    report = json.loads(cli("reproduce", "crossmatch", tmp_path, "--json").stdout)
    rates = report["eer"]
    assert (report["speakers"], report["test_tokens"]) == (["george", "jackson", "lucas"], 300)
    assert (len(rates["fusions"]), len(rates["variants"])) == (25, 8)
    assert rates["fused"] == rates["variants"][":".join(report["chosen"].values())]
    assert rates["fused"]["verification"] < rates["hmm"]["verification"] < 20
    printed = " ".join(cli("reproduce", "crossmatch", tmp_path).stdout.split())
    assert all(f"Table {number}." in printed for number in range(2, 6))
    assert f"{rates['fused']['identification']:.2f} (1.23)" in printed
    assert "blocks of takes stand in" in printed

    for path in tmp_path.glob("lucas/7_0*"):
        path.unlink()
    (tmp_path / "lucas/7_10.flac").unlink()
    assert "lucas holds 9 takes of the digit 7" in " ".join(cli("reproduce", "crossmatch", tmp_path).stderr.split())


def test_no_model_learns_from_a_test_token_or_a_later_session():
    require(find_spec("hmmlearn"), "hmmlearn")
    speakers = np.random.default_rng(0).normal(size=(3, 10, 20, 12))
    changed = speakers.copy()
    changed[:, [3, 6]] *= -1  # the second session's test token, and the fourth's update
    before, after = (score_sessions([list(takes) for takes in tokens]) for tokens in (speakers, changed))
    take = 2 * before.session + before.test
    variant = ("t-value", "all-at-once")
    for old, new in [(before.updated[variant], after.updated[variant]), (before.retrained_hmm, after.retrained_hmm)]:
        assert set(take[(old != new).any(axis=1)]) == {3, 6, 8, 9}
    assert set(take[(before.fixed[variant] != after.fixed[variant]).any(axis=1)]) == {3, 6}


def test_a_wrong_name_is_an_identification_error():
    genuine = np.eye(4, dtype=bool)
    scores = genuine * 5.0
    assert identification_error(scores, genuine) == 0
    scores[0, 1] = 6
    assert identification_error(scores, genuine) == 0.25


def test_training_gives_files_that_build_every_system(cli, clips, tmp_path, monkeypatch):
    require(find_spec("hmmlearn"), "hmmlearn")
    out = tmp_path / "out"
    folders = [*sorted(clips.glob("train/libri/*"))[:20], *clips.glob("digits/*/??0[12]")]
    folders += sorted(clips.glob("speech/libri/*"))[:2]
    link(clips, tmp_path, [path for folder in folders for path in folder.rglob("*.*")])
    link(clips, tmp_path, [min(clips.glob(f"noise/{kind}/*.opus")) for kind in ("train", "events")])
    monkeypatch.setattr("vfstream.lab.training.simulation.CONDITIONS", ("telephone",))
    done = cli("train", tmp_path, "--out", out, "--model", "none")
    assert done.returncode == 0, done.stderr
    models = {name: read_arrays(out / f"{name}.npz") for name in ("cohort", "crossmatch", "builtin")}
    assert all(np.isfinite(array).all() for arrays in models.values() for array in arrays.values())
    for spec in [*(f"cohort:{recipe.name}" for recipe in RECIPES), "crossmatch", "crossmatch:mad:max"]:
        assert build(spec, models.__getitem__).needs_digits == spec.startswith("crossmatch")
    for system, name in ("fused", "builtin"), ("cohort", "cohort"):
        held_out = load_engine("none", system=system, calibration=out / f"held-out/{name}/words.npz").system
        assert held_out.bounds(0.001).accept > held_out.bounds(0.1).accept
