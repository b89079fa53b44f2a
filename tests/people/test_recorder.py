import numpy as np
import pytest

from vfstream.demo.voices import OWNER, hiss
from vfstream.people.recorder import MAX_RECORDING_SECONDS, Recorder

DIGITS = "0123456789"


def record(digits, stream, chunk=4000):
    recorder = Recorder(digits)
    assert any(recorder.push(stream[start : start + chunk]) for start in range(0, len(stream), chunk))
    return recorder


@pytest.mark.parametrize("chunk", [320, 4001, 10**6])
@pytest.mark.parametrize("cut", [3, 9])
def test_a_take_outlasts_a_late_start_and_a_hesitation_and_ends_soon_after_the_digits(chunk, cut):
    first, second = OWNER.say(DIGITS[:cut]).samples, OWNER.say(DIGITS[cut:]).samples  # each with 0.5 s at both ends
    said = np.concatenate([hiss(96000), first, hiss(20000), second])
    stream = np.concatenate([said, hiss(160000)])
    recorder = record(DIGITS, stream, chunk)
    assert len(said) <= len(recorder.samples) <= len(said) + 48000
    pushed = np.concatenate([recorder.samples, recorder.rest])
    np.testing.assert_array_equal(pushed, stream[: len(pushed)])
    assert recorder.progress == 1


def test_the_end_of_a_satellites_burst_ends_digits_but_not_a_little_free_speech():
    end, digits, talk = np.zeros(0, np.float32), Recorder(DIGITS), Recorder()
    assert [digits.push(part) for part in (hiss(8000), end, OWNER.say(DIGITS).samples, end)] == [0, 0, 0, 1]
    assert not any(talk.push(part) for part in (OWNER.speech(1).samples, end))


def test_free_speech_ends_once_there_is_enough():
    assert 8 * 16000 < len(record("", np.tile(OWNER.speech(0).samples, 3)).samples) < 20 * 16000


def test_silence_ends_a_take_at_the_limit():
    recorder = record(DIGITS, np.zeros(40 * 16000, np.float32))
    assert len(recorder.samples) / 16000 == pytest.approx(MAX_RECORDING_SECONDS, abs=0.2)
    assert (recorder.progress, recorder.level_db) == (0, -100)
