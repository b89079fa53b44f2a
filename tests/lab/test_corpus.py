"""The tools in corpus/."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile

from corpus import derive, manifest, render
from vfstream.lab.lists import Label, read_protocol


@pytest.fixture
def made_up_clips(tmp_path):
    """Three speakers with four takes of each digit, a room and a noise, all of them noise."""
    rng, clips = np.random.default_rng(0), tmp_path / "clips"
    names = [f"digits/toy/{who}/{digit}_{take:02}" for who in "abc" for digit in range(10) for take in range(4)]
    for name in [*names, "rooms/eval/room", "noise/eval/noise"]:
        (path := clips / f"{name}.flac").parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(path, rng.normal(0, 0.1, 1600), 16000)
    return clips


def test_the_clips_are_the_listed_ones(clips):
    assert list(manifest.differences(manifest.read(manifest.MANIFEST), manifest.survey(clips))) == []


def test_the_check_names_each_file_that_differs(made_up_clips, tmp_path):
    manifest.write(manifest.survey(made_up_clips), tmp_path / "clips.tsv")
    listed, folder = manifest.read(tmp_path / "clips.tsv"), made_up_clips / "digits/toy/a"
    assert listed == manifest.survey(made_up_clips)
    (folder / "0_00.flac").rename(folder / "0_09.flac")
    soundfile.write(folder / "1_00.flac", np.zeros(3200), 16000)
    soundfile.write(folder / "2_00.flac", np.zeros(1600), 16000)
    (made_up_clips / "rooms/eval/room.flac").unlink()
    assert list(manifest.differences(listed, manifest.survey(made_up_clips))) == [
        "digits/toy/a/0_00.flac is missing",
        "digits/toy/a/0_09.flac is not in the list",
        "digits/toy/a/1_00.flac lasts 200 ms, not 100",
        "rooms/eval/ is missing",
    ]


def test_a_protocol_renders_alike_anywhere_and_can_be_derived(made_up_clips, tmp_path):
    first, second = (render.render("toy-door", made_up_clips, tmp_path / out) for out in ("first", "second"))
    assert len(files := [path.relative_to(first) for path in first.rglob("*.*")]) == 3 * (3 + 2) + 3
    assert all((first / file).read_bytes() == (second / file).read_bytes() for file in files)
    derive.alone(first, alone := tmp_path / "alone")
    labels = [{trial.label for trial in read_protocol(folder / "visits.tsv").trials} for folder in (first, alone)]
    assert labels[0] - labels[1] == {Label.INSIDER}


def test_the_renderer_and_the_referee_use_none_of_the_product():
    check = "import sys, corpus.render, corpus.referee; sys.exit('vfstream' in sys.modules)"
    subprocess.run([sys.executable, "-c", check], cwd=Path(render.__file__).parents[1], check=True)
