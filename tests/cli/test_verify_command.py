import json
import re
from pathlib import Path

import numpy as np
import pytest
import soundfile
import soxr

import vfstream
from vfstream.demo.voices import ENROLMENT_DIGITS, NEIGHBOUR, OWNER, STRANGER, hiss
from vfstream.models import loading as models
from vfstream.sources import files
from vfstream.store import Store


@pytest.fixture(scope="module")
def home(model_path, tmp_path_factory):
    store = tmp_path_factory.mktemp("home") / "store.db"
    with vfstream.open_store(store, model=model_path) as people:
        people.enrol("owner", OWNER.enrolment())
        people.enrol("talker", [NEIGHBOUR.speech(0)])
    return store


@pytest.fixture
def decide(cli, home, engine, tmp_path, monkeypatch):
    """Runs a command with --json. Takes among its arguments become files."""
    monkeypatch.setattr(models, "load_engine", lambda *_, **__: engine)

    def run(*args):
        paths = {id(arg): tmp_path / f"{n}.wav" for n, arg in enumerate(args) if isinstance(arg, vfstream.Take)}
        for arg in args:
            if id(arg) in paths:
                soundfile.write(paths[id(arg)], arg.samples, 16000, "FLOAT")
        result = cli(*(paths.get(id(arg), arg) for arg in args), "--store", home, "--json")
        assert result.returncode in (0, 1), result.stderr
        decision = json.loads(result.stdout)
        assert decision["decision"] == ("accept", "reject")[result.returncode]
        return decision

    return run


def test_the_owner_is_accepted_and_a_stranger_rejected_with_a_score(decide):
    owner = decide("verify", "owner", OWNER.say("52860"), "--prompt", "52860")
    stranger = decide("verify", "owner", STRANGER.say("52860"), "--prompt", "52860")
    assert list(owner) == ["id", "speaker", "decision", "reason", "score", "speech_seconds", "time", "expires"]
    assert (owner["reason"], stranger["reason"]) == ("match", "no_match")
    assert owner["score"] > stranger["score"]


@pytest.mark.parametrize(
    ("name", "samples", "reason"),
    [
        ("owner", OWNER.say("19473").samples, "wrong_prompt"),
        ("owner", hiss(48000), "no_speech"),
        ("owner", hiss(48000) * np.nan, "audio_fault"),
        ("nobody", hiss(48000), "unknown_speaker"),
        ("talker", hiss(48000), "no_digits"),
    ],
)
def test_a_rejection_has_its_reason(decide, name, samples, reason):
    assert decide("verify", name, vfstream.Take(samples), "--prompt", "52860")["reason"] == reason


def test_identify_names_the_speaker_among_those_asked_for(decide):
    said = (OWNER.say("52860"), "--prompt", "52860")
    assert decide("identify", *said)["speaker"] == "owner"
    assert decide("identify", NEIGHBOUR.speech(1))["speaker"] == "talker"
    assert decide("identify", NEIGHBOUR.speech(1), "--among", "owner")["speaker"] is None


def test_several_files_are_one_visit(decide):
    first, second = np.array_split(NEIGHBOUR.speech(1).samples, [6000])
    assert decide("verify", "talker", vfstream.Take(first))["decision"] == "reject"
    assert decide("verify", "talker", vfstream.Take(first), vfstream.Take(second))["decision"] == "accept"


@pytest.mark.parametrize(("voice", "reason"), [(OWNER, "match"), (STRANGER, "no_match")], ids=["owner", "stranger"])
def test_one_clip_in_many_forms_gives_one_decision(decide, tmp_path, voice, reason):
    forms = {
        "a.wav": (44100, "PCM_24", [1, 1]),
        "quiet.wav": (48000, "FLOAT", [0.01]),
        "dead.flac": (22050, "PCM_16", [0, 1]),
        "inverted.wav": (16000, "PCM_16", [0.5, -0.5]),
        "wide.wav": (96000, "PCM_32", [0.1, 0, 0, 0.8]),
        "a.ogg": (32000, "VORBIS", [0.8]),
        "a.mp3": (44100, "MPEG_LAYER_III", [0.8, 0.8]),
        "a.nist": (16000, "PCM_16", [1]),
    }
    for name, (rate, subtype, gains) in forms.items():
        samples = soxr.resample(voice.say("52860").samples, 16000, rate)
        soundfile.write(tmp_path / name, np.outer(samples, gains), rate, subtype)
    reasons = {name: decide("verify", "owner", tmp_path / name, "--prompt", "52860")["reason"] for name in forms}
    assert reasons == dict.fromkeys(forms, reason)


def test_reading_stops_at_the_decision(decide, monkeypatch):
    read, whole = [], files.read_blocks
    monkeypatch.setattr(files, "read_blocks", lambda *a, **k: (read.append(len(b)) or b for b in whole(*a, **k)))
    assert decide("verify", "talker", vfstream.Take(np.tile(NEIGHBOUR.speech(1).samples, 30)))["reason"] == "match"
    assert 0 < sum(read) <= 20 * 16000


@pytest.mark.usefixtures("decide")
@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["owner", "gone.wav"], "gone.wav: No such file"),
        (["owner", __file__], "cannot be read as audio"),
        (["owner", __file__, "--prompt", ""], "string of digits"),
        (["owner", __file__, "--false-accept-rate", "5"], "rate"),
        (["owner"], "Missing argument"),
    ],
)
def test_what_cannot_run_exits_with_2(cli, home, args, cause):
    result = cli("verify", *args, "--store", home)
    assert (result.returncode, result.stdout) == (2, "")
    assert cause in result.stderr
    assert "fault in vfstream" not in result.stderr


def test_the_example_in_the_manual_runs(model_path, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("VFSTREAM_MODEL", str(model_path))
    manual = (Path(__file__).parents[2] / "docs" / "python.md").read_text(encoding="utf-8")
    example = re.search(r"```python\n(.*?)```", manual, re.DOTALL)[1]
    for digits, take in zip(ENROLMENT_DIGITS, OWNER.enrolment(), strict=True):
        soundfile.write(f"{digits}.wav", take.samples, 16000)
    soundfile.write("answer.wav", OWNER.say("52860").samples, 16000)
    exec(example, {})
    assert capsys.readouterr().out.startswith("True match ")
    assert all(getattr(vfstream, name).__name__ == name for name in vfstream.__all__)


@pytest.mark.parametrize("rate", [16000, 48000])
def test_overload_is_named_and_logged(decide, cli, home, tmp_path, rate):
    speech = soxr.resample(OWNER.say("52860").samples, 16000, rate)
    soundfile.write(path := tmp_path / "loud.flac", (5 * speech / np.abs(speech).max() + 1) % 2 - 1, rate)
    decision = decide("verify", "owner", path, "--prompt", "52860")
    assert (decision["reason"], "overloaded" in decision["detail"]) == ("audio_fault", True)
    assert "overloaded" in cli("verify", "owner", path, "--prompt", "52860", "--store", home).stdout
    assert "overloaded" in cli("log", "--store", home, "--json").stdout


@pytest.mark.parametrize("size", [160, 10**6])
def test_the_python_api_removes_an_offset_and_names_a_fault(home, engine, size):
    def verdict(samples):
        attempt = people.attempt("owner", prompt="52860")
        for start in range(0, len(samples), size):
            attempt.feed(samples[start : start + size])
        return attempt.finish()

    speech = OWNER.say("52860").samples
    with Store(home) as store:
        people = vfstream.People(store, engine)
        assert verdict(speech / 10 + 0.8).accepted
        assert "clipped" in verdict(np.clip(30 * speech / speech.max(), -1, 1)).detail
        assert not verdict((speech * 32767).astype(np.int16).byteswap() / np.float32(32768))
