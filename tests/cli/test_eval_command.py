import csv
import json

import pytest

from corpus.referee import judge


def table(path, rows):
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0], delimiter="\t")
        writer.writeheader()
        writer.writerows(rows)
    return path


def read(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file, delimiter="\t"))


@pytest.fixture
def visits(protocol, tmp_path):
    """Two people, each a site of their own, and every claim on three visits of each."""
    corpus, names = protocol("arabic-clean"), ("ar01", "ar02")
    for folder in "enroll", "attempts":
        (tmp_path / folder).symlink_to(corpus.folder / folder)
    table(
        tmp_path / "enroll.tsv",
        [row | {"group": name} for name in names for row in corpus.rows("enroll", speaker=name)],
    )
    paths = {row["path"] for name in names for row in corpus.rows("visits", claim=name, label="target")[:3]}
    rows = [row for row in corpus.rows("visits") if row["claim"] in names and row["path"] in paths]
    return table(
        tmp_path / "visits.tsv", [row | {"label": row["label"].replace("insider", "impostor")} for row in rows]
    )


def test_eval_writes_scores_that_the_referee_reads_alike(cli, visits, model_path, tmp_path):
    scores, det, histogram = tmp_path / "scores.tsv", tmp_path / "det.png", tmp_path / "scores.svg"
    result = cli(
        "eval", visits, "--scores", scores, "--model", model_path, "--json", "--det", det, "--distributions", histogram
    )
    assert result.returncode == 0, result.stderr
    printed = json.loads(result.stdout)
    del printed["intervals"]
    assert printed == judge(visits, scores)
    assert printed["impostor_accepted"] == printed["replay_accepted"] == 0
    assert printed["target_rejected"] < 50
    assert list(read(scores)[0]) == ["claim", "path", "prompt", "score", "decision", "reason", "prompt_ok", "seconds"]
    assert "Scoring" in result.stderr
    assert det.read_bytes().startswith(b"\x89PNG")
    assert b"<svg" in histogram.read_bytes()


def test_labels_change_the_report_and_no_score(cli, visits, tmp_path):
    labelled = cli("eval", visits, "--scores", tmp_path / "with.tsv", "--model", "none")
    assert "Equal error rate" in labelled.stdout
    assert "95% interval" in labelled.stdout
    bare = table(tmp_path / "bare.tsv", [row | {"label": ""} for row in read(visits)])
    assert "need a label column" in cli("eval", bare, "--scores", tmp_path / "without.tsv", "--model", "none").stdout
    assert read(tmp_path / "with.tsv") == read(tmp_path / "without.tsv")


@pytest.mark.parametrize(
    ("option", "value", "message"),
    [
        ("--scores", "visits.tsv", "is one of the lists"),
        ("--scores", "absent/scores.tsv", "cannot write"),
        ("--det", "curve.txt", "must end in"),
        ("--false-accept-rate", "5", "false accept rate"),
    ],
)
def test_bad_options_are_refused(cli, visits, monkeypatch, option, value, message):
    monkeypatch.chdir(visits.parent)
    before = visits.read_bytes()
    result = cli("eval", visits, option, value, "--model", "none")
    assert result.returncode == 2
    assert message in result.stderr
    assert visits.read_bytes() == before


def test_a_missing_recording_is_named(cli, visits):
    table(visits, [{"claim": "ar01", "path": "absent.wav"}])
    result = cli("eval", visits, "--model", "none")
    assert result.returncode == 2
    assert "absent.wav: No such file" in result.stderr
