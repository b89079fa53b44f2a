"""The default system on recorded people and sounds."""

from dataclasses import replace

import numpy as np
import pytest
import soxr

from vfstream.audio.resample import resample
from vfstream.audio.units import RATE
from vfstream.engine.outcome import Again, Reason, Take
from vfstream.errors import EnrolmentError
from vfstream.models.runtime import Network
from vfstream.sources.files import read_audio

DIGITS = "arabic-clean"
SPEAKERS = [f"ar{number:02}" for number in range(1, 9)]


def decide(engine, voiceprint, samples, prompt=None):
    attempt = engine.attempt({"owner": voiceprint}, prompt=prompt)
    attempt.feed(samples)
    return attempt.finish()


@pytest.fixture(scope="module")
def trials(protocol):
    rows = protocol(DIGITS).rows("trials")
    return lambda speaker, label: [row for row in rows if (row["claim"], row["label"]) == (speaker, label)]


@pytest.mark.parametrize(("label", "least", "most"), [("target", 0.85, 1), ("impostor", 0, 0), ("replay", 0, 0)])
def test_in_a_home_of_one_only_the_owner_gets_in(engine, protocol, enrolled, trials, label, least, most):
    accepted = [
        decide(engine, enrolled(DIGITS, speaker), protocol(DIGITS).audio(row["path"]), row["prompt"]).accepted
        for speaker in SPEAKERS
        for row in trials(speaker, label)[:10]
    ]
    assert least <= np.mean(accepted) <= most


@pytest.fixture(scope="module")
def answer(protocol, trials):
    """answer("target") is the samples and the prompt of such a trial against the first speaker."""

    def read(label):
        row = trials(SPEAKERS[0], label)[0]
        return protocol(DIGITS).audio(row["path"]), row["prompt"]

    return read


@pytest.mark.parametrize("rate", [8000, 16000, 44100])
@pytest.mark.parametrize("prompted", [True, False])
@pytest.mark.parametrize("label", ["target", "impostor", "replay"])
def test_chunk_size_never_changes_a_verdict(engine, enrolled, answer, label, prompted, rate):
    samples, prompt = answer(label)
    samples, rng, verdicts = soxr.resample(samples, RATE, rate), np.random.default_rng(rate), []
    for cuts in 0, 7, 400:
        attempt = engine.attempt(
            {"owner": enrolled(DIGITS, SPEAKERS[0])}, prompt=prompt if prompted else None, rate=rate
        )
        for chunk in np.split(samples, np.sort(rng.integers(len(samples), size=cuts))):
            attempt.feed(chunk)
        verdicts.append(replace(attempt.finish(), adaptation=None))
    assert verdicts[0] == verdicts[1] == verdicts[2]
    assert verdicts[0].score is not None


@pytest.mark.parametrize("bad", [np.nan, np.inf, -1e30])
def test_one_sample_that_is_no_number_turns_an_accept_into_an_audio_fault(engine, enrolled, answer, bad):
    (samples, prompt), owner = answer("target"), enrolled(DIGITS, SPEAKERS[0])
    assert decide(engine, owner, samples, prompt).accepted
    samples[RATE] = bad
    assert decide(engine, owner, samples, prompt).reason is Reason.AUDIO_FAULT


def test_a_network_that_returns_nan_neither_accepts_nor_enrols(engine, protocol, enrolled, answer, monkeypatch):
    owner, frames = enrolled(DIGITS, SPEAKERS[0]), Network.frames
    monkeypatch.setattr(Network, "frames", lambda self, features: frames(self, features) * np.nan)
    assert decide(engine, owner, *answer("target")).reason is Reason.ERROR
    with pytest.raises(EnrolmentError, match="not finite"):
        engine.enrol(protocol(DIGITS).takes(SPEAKERS[0]))


def test_a_replay_lends_no_voice_to_a_stranger_with_the_right_digits(engine, enrolled, answer):
    owner = enrolled(DIGITS, SPEAKERS[0])
    (replay, first), (stranger, second) = answer("replay"), answer("impostor")
    attempt = engine.attempt({"owner": owner}, prompt=first)
    attempt.feed(replay)
    assert attempt.pause() == Again(prompt_ok=False)
    attempt.prompt(second)
    attempt.feed(stranger)
    alone = decide(engine, owner, stranger, second)
    assert alone.prompt_ok
    assert not attempt.finish().accepted
    assert attempt.finish().score == pytest.approx(alone.score)


def test_the_owners_first_digit_does_not_carry_a_stranger(engine, clips, enrolled):
    def word(speaker, digit):
        samples = read_audio(clips / f"digits/arabic/{speaker}/{digit}_09.opus")
        return np.pad(samples / samples.std(), 1000)

    for owner, stranger in zip(SPEAKERS, np.roll(SPEAKERS, 1), strict=True):
        spliced = np.concatenate([word(owner, 5), *(word(stranger, digit) for digit in "2860")])
        verdict = decide(engine, enrolled(DIGITS, owner), np.pad(spliced, RATE), "52860")
        assert verdict.score is not None
        assert not verdict.accepted


@pytest.mark.parametrize("real_rate", [8000, 11025, 22050, 48000])
def test_audio_at_another_rate_than_declared_is_never_accepted(engine, protocol, enrolled, trials, real_rate):
    for speaker in SPEAKERS:
        row = trials(speaker, "target")[0]
        samples = resample(protocol(DIGITS).audio(row["path"]), max(8000, RATE * RATE // real_rate))
        for prompt in None, row["prompt"]:
            assert not decide(engine, enrolled(DIGITS, speaker), samples, prompt).accepted


def test_sounds_that_are_not_speech_neither_enrol_nor_open(engine, clips, enrolled):
    time = np.arange(5 * RATE, dtype=np.float32) / RATE
    noises = {path.name: read_audio(path) for path in (clips / "noise/events").iterdir()}
    noises |= {f"{hertz} Hz": np.sin(2 * np.pi * hertz * time) for hertz in (0, 50, 440)}
    noises |= {"buzz": np.sign(np.sin(2 * np.pi * 120 * time)) * (time % 1 < 0.6)}
    for name, sound in noises.items():
        with pytest.raises(EnrolmentError):
            engine.enrol([Take(np.tile(sound, 6), label=name)])
        assert not decide(engine, enrolled(DIGITS, SPEAKERS[0]), np.tile(sound, 2)).accepted, name
