"""The noise floor, and the speech detector on top of it."""

import numpy as np
import pytest
from scipy import signal

from vfstream.audio.detector import SpeechDetector, detect
from vfstream.audio.features import LongMacv
from vfstream.audio.floor import BLOCK, NoiseFloor
from vfstream.audio.units import HOP, RATE
from vfstream.demo.voices import OWNER


def noise(seconds, level=0.001, seed=0):
    return (level * np.random.default_rng(seed).standard_normal(int(seconds * RATE))).astype("f4")


def above_floor(samples):
    floor = NoiseFloor()
    blocks = samples[: len(samples) // BLOCK * BLOCK].reshape(-1, BLOCK)
    return np.concatenate([floor.push(block) for block in blocks])


@pytest.fixture(scope="module")
def speech():
    samples = OWNER.speech(1).samples
    return samples[: len(samples) // HOP * HOP]


def loud_hops(samples):
    energy = (samples.reshape(-1, HOP) ** 2).mean(axis=1)
    return energy > energy.max() / 30


def test_floor_follows_rising_noise_within_two_seconds():
    ratio = above_floor(np.concatenate([noise(3), noise(5, 0.03)]))
    assert np.median(ratio[300:400]) > 500
    assert np.median(ratio[480:520]) < 2


def test_floor_follows_falling_noise_at_once():
    ratio = above_floor(np.concatenate([noise(3.2, 0.03), noise(2)]))
    assert 0.8 < np.median(ratio[320:336]) < 2


@pytest.mark.parametrize(
    "sound",
    [
        np.zeros(20 * RATE, "f4"),
        noise(20),
        noise(20, 0.3),
        noise(20) + np.float32(0.2),
        noise(20) * np.geomspace(1, 30, 20 * RATE, dtype="f4"),
        noise(20) * np.geomspace(30, 1, 20 * RATE, dtype="f4"),
        (0.3 * np.sin(2 * np.pi * 1000 * np.arange(20 * RATE) / RATE)).astype("f4") + noise(20),
    ],
    ids=["zeros", "hiss", "roar", "offset", "rising", "falling", "tone"],
)
def test_noise_is_not_speech(sound):
    assert detect(sound).mean() < 0.01


def test_a_step_up_in_noise_stops_counting_as_speech():
    assert not detect(np.concatenate([noise(3), noise(5, 0.03)]))[500:].any()


def test_a_click_is_not_speech():
    sound = noise(2)
    sound[100 * HOP + 80] = 1
    assert not detect(sound).any()


def test_quiet_speech_is_found_straight_after_loud_noise(speech):
    found = detect(np.concatenate([noise(3, 0.3), speech / 100]))[300:]
    assert found[loud_hops(speech)].mean() > 0.95


def test_speech_is_found_in_noise_and_the_pauses_are_not(speech):
    padded = np.pad(speech, 2 * RATE)
    found = detect(padded + noise(len(padded) / RATE + 1, speech.std() / 3)[: len(padded)])
    assert found[loud_hops(padded)].mean() > 0.9
    assert not found[:190].any()
    assert not found[-180:].any()


def test_speech_may_start_in_the_first_frame(speech):
    loud = loud_hops(speech)
    starts = np.flatnonzero(loud[:-100])[::10]
    shares = [detect(speech[start * HOP :])[:100][loud[start : start + 100]].mean() for start in starts]
    assert np.mean(shares) > 0.75


def test_level_makes_no_difference(speech):
    assert np.array_equal(detect(speech), detect(speech / 16))


def test_a_recording_gives_what_its_stream_gives(speech):
    detector = SpeechDetector()
    blocks = speech[: len(speech) // BLOCK * BLOCK].reshape(-1, BLOCK)
    streamed = np.concatenate([detector.push(block) for block in blocks])
    assert np.array_equal(detect(speech)[: len(streamed)], streamed)
    assert [len(detect(speech[:count])) for count in (0, 159, 160, 3000)] == [0, 0, 1, 18]


@pytest.mark.parametrize("pitch", [70, 85, 110, 160, 220, 330, 400, 450])
@pytest.mark.parametrize("formants", [(730, 1090), (300, 2290), (320, 870)], ids=["a", "i", "u"])
def test_any_voice_is_heard_in_noise_and_macv_shows_its_pitch(pitch, formants):
    vowel = np.diff(np.arange(RATE + 1) * pitch // RATE).astype(float)
    for hertz in formants:
        vowel = signal.lfilter([1], [1, -2 * 0.98 * np.cos(2 * np.pi * hertz / RATE), 0.98**2], vowel)
    vowel -= vowel.mean()
    sound = np.pad(vowel / vowel.std() / 10, RATE).astype("f4") + noise(3, 0.03)
    found = detect(sound)
    assert found[105:200].mean() > 0.95
    assert not found[:100].any()
    maxima = LongMacv().push(sound, found).mean(axis=0)
    unvoiced = LongMacv().push(sound, ~found).mean(axis=0)
    period = int(16 * np.log(500 / pitch) / np.log(8))
    assert maxima[period] > 3 * unvoiced[period]
