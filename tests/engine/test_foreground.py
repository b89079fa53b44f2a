"""Quieter talk before or after somebody's free speech counts for nobody."""

from dataclasses import replace

import numpy as np
import pytest

from vfstream.audio.units import RATE
from vfstream.demo.voices import NEIGHBOUR, OWNER, STRANGER, hiss
from vfstream.engine.outcome import Reason


@pytest.fixture(scope="module")
def start(engine):
    home = {voice.name: engine.enrol([voice.speech(0)], vetted=True) for voice in (OWNER, NEIGHBOUR)}
    return lambda: engine.attempt(home, false_accept_rate=0.01)


def speech(voice, seconds=2.5, db=0):
    samples = np.resize(voice.speech(1).samples[RATE // 2 : -RATE // 2], round(seconds * RATE))
    return samples * np.float32(0.07 / samples.std() * 10 ** (-db / 20))


def recording(*parts):
    samples = np.pad(np.concatenate(parts), RATE // 2)
    return samples + hiss(len(samples)) / 10


def at_a_door(attempt, samples):
    for chunk in np.array_split(samples, 50):
        attempt.feed(chunk)
    return attempt.finish()


@pytest.mark.parametrize("db", [10, 15, 25])
@pytest.mark.parametrize("order", [1, -1], ids=["before", "after"])
@pytest.mark.parametrize(("voice", "name"), [(STRANGER, None), (NEIGHBOUR, "neighbour")])
def test_a_members_quieter_talk_is_not_taken_for_the_speaker(start, voice, name, order, db):
    samples = recording(*[speech(OWNER, 3, db), speech(voice, 2)][::order])
    assert start().identify_command(samples).speaker == name
    assert at_a_door(start(), samples).speaker == name


@pytest.mark.parametrize("order", [1, -1], ids=["before", "after"])
def test_a_strangers_quieter_talk_keeps_no_member_out(start, order):
    samples = recording(*[speech(STRANGER, 3, 15), speech(OWNER)][::order])
    assert start().identify_command(samples).speaker == "owner"
    assert at_a_door(start(), samples).speaker == "owner"


@pytest.mark.parametrize("seconds", np.arange(2.8, 3.6, 0.1).round(1))
def test_the_first_moment_of_a_louder_talker_does_not_end_the_wait(start, seconds):
    assert not at_a_door(start(), recording(speech(OWNER, seconds, 12), speech(STRANGER, 2)))


def test_a_command_outweighs_talk_of_any_length_at_any_gain(start):
    samples = recording(speech(OWNER, 15, 15), hiss(3 * RATE), speech(STRANGER, 1))
    assert start().identify_command(100 * samples).reason is Reason.NO_MATCH


def test_loud_speech_is_accepted_at_once_and_faint_speech_after_a_pause_or_more_of_it(start):
    assert start().feed(recording(speech(OWNER, 9, -3))).speech_seconds < 3.5
    attempt = start()
    assert attempt.feed(recording(speech(OWNER, 3, 20))) is None
    assert attempt.feed(hiss(2 * RATE) / 10).accepted
    verdict = start().feed(recording(speech(OWNER, 9, 20)))
    assert verdict.accepted
    assert 4.5 <= verdict.speech_seconds < 6


def test_two_recordings_both_count_whatever_their_levels(builtin_engine):
    """The built-in experts have no 8-bit network, in which one rounding can move a score by 0.2."""
    owner, verdicts = builtin_engine.enrol([OWNER.speech(0)], vetted=True), []
    for db in 0, 20:
        attempt = builtin_engine.attempt({"owner": owner}, false_accept_rate=0.01)
        attempt.feed(recording(speech(OWNER, 0.9)) * 10 ** (-db / 20))
        attempt.pause()
        verdicts.append(replace(at_a_door(attempt, recording(speech(STRANGER, 1))), speaker=None))
    assert verdicts[0].score == pytest.approx(verdicts[1].score, abs=0.05)
