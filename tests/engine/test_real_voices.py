"""The default system on recorded people and sounds."""

import numpy as np
import pytest

from vfstream.audio.resample import resample
from vfstream.audio.units import RATE
from vfstream.engine.outcome import Take
from vfstream.errors import EnrolmentError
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


def test_the_owners_first_digit_does_not_carry_a_stranger(engine, shared, enrolled):
    def word(speaker, digit):
        samples = read_audio(shared / f"corpus/clips/digits/arabic/{speaker}/{digit}_09.opus")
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


def test_sounds_that_are_not_speech_neither_enrol_nor_open(engine, shared, enrolled):
    time = np.arange(5 * RATE, dtype=np.float32) / RATE
    sounds = {path.name: read_audio(path) for path in (shared / "corpus/clips/noise/events").iterdir()}
    sounds |= {f"{hertz} Hz": np.sin(2 * np.pi * hertz * time) for hertz in (0, 50, 440)}
    sounds |= {"buzz": np.sign(np.sin(2 * np.pi * 120 * time)) * (time % 1 < 0.6)}
    for name, sound in sounds.items():
        with pytest.raises(EnrolmentError):
            engine.enrol([Take(np.tile(sound, 6), label=name)])
        assert not decide(engine, enrolled(DIGITS, SPEAKERS[0]), np.tile(sound, 2)).accepted, name
