"""The speed benchmark's arithmetic and its page. Nothing is timed here."""

import shutil
from pathlib import Path

import numpy as np
import pytest

TOP = Path(__file__).parents[2]
COSTS = {"visit_seconds": 0.03, "stream_share": 0.001, "watch_share": 0.01, "one_door_mb": 150, "further_door_mb": 0.5}


@pytest.fixture(autouse=True)
def _from_the_checkout(monkeypatch):
    monkeypatch.syspath_prepend(TOP)


def test_the_peer_service_ends_an_answer_after_300_ms_of_silence_and_not_at_a_shorter_pause():
    pytest.importorskip("sherpa_onnx")
    from benchmarks.speed.service import Answer

    noise = np.random.default_rng(0).normal(0, 1, 320)
    quiet, loud = ((noise * level).astype("<i2").tobytes() for level in (4, 1000))
    answer, chunks = Answer({}), [quiet] * 25 + [loud] * 40 + [quiet] * 14 + [loud] * 10 + [quiet] * 15
    assert [answer.ends_with(chunk) for chunk in chunks] == [False] * (len(chunks) - 1) + [True]


def test_every_table_has_its_place_on_the_page(tmp_path):
    from benchmarks.speed.__main__ import machine, write
    from benchmarks.speed.tables import Comparison, Figure, Load, SpeedUp, Timing, render

    page = Path(shutil.copy(TOP / "docs" / "measurements" / "speed.md", tmp_path))
    rows = [Comparison("CPU", 0.01, 0.04), Timing("`log`", {"9 rows": 2}), SpeedUp("`eval`", 9, 5), Figure("a", "b")]
    parts = {"machine": machine(), **render([*rows, Load(10, 100, 0, 0.1, 0.02, 150)], COSTS)}
    write(page, parts)
    once = page.read_text()
    write(page, parts)
    assert page.read_text() == once
    assert "| CPU | 10 ms | 40 ms | 0.25 |" in once
    assert "| `log` | 9 rows | 2.0 s |" in once
    assert "| 1.1%, 150 MB | 11%, 154 MB | 110%, 498 MB, 3 daemons |" in once


def test_a_sample_has_as_many_visits_by_each_speaker_with_every_claim_and_no_replay():
    pytest.importorskip("sherpa_onnx")
    from benchmarks.accuracy import sampled
    from vfstream.lab.lists import Label, Trial

    visits = [
        Trial(claim, (Path(talker, str(number)),), label=label)
        for talker, other in ("ab", "ba")
        for number in range(20)
        for claim, label in ((talker, Label.TARGET), (talker, Label.REPLAY), (other, Label.IMPOSTOR))
    ]
    sample = sampled(visits, 6)
    assert sample == sampled(visits, 6)
    assert [visit.label for visit in sample] == [Label.TARGET, Label.IMPOSTOR] * 6
    assert [visit.claim for visit in sample] == list("abababbababa")
