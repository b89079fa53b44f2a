"""`--system cohort` and `--model none` at a door: early likelihoods, the cohort, and faults."""

import copy
from dataclasses import replace

import numpy as np
import pytest
from scipy import signal

from corpus import derive
from vfstream.audio.augmentation import Environment, room
from vfstream.audio.units import RATE
from vfstream.demo.voices import NEIGHBOUR, OWNER, STRANGER
from vfstream.engine.frontend import extract_utterance
from vfstream.engine.outcome import Again, Reason
from vfstream.errors import ModelError
from vfstream.models.loading import SHIPPED, load_engine
from vfstream.scoring.streams import StreamExpert

RATES = {"cohort": 0.01, "fused": 0.001}
FAULTS = {
    **{name: derive.FAULTS[name] for name in ("slow", "rectified", "aliased")},
    "muffled": lambda x: signal.sosfilt(signal.butter(4, 1000, fs=RATE, output="sos"), x),
    "echo": lambda x: x + 0.9 * np.roll(x, 29),
}


@pytest.fixture(scope="module", params=RATES)
def spec(request):
    return request.param


@pytest.fixture(scope="module")
def door(spec):
    return load_engine("none", system=spec)


@pytest.fixture(scope="module")
def owner(door):
    return door.enrol(OWNER.enrolment())


def test_the_owner_gets_in_and_others_do_not(door, owner):
    def reason(voice):
        attempt = door.attempt({"owner": owner}, prompt="52860", false_accept_rate=0.01)
        attempt.feed(voice.say("52860").samples)
        return attempt.finish().reason

    assert [reason(voice) is Reason.MATCH for voice in (OWNER, STRANGER, NEIGHBOUR)] == [True, False, False]


def test_the_frames_are_scored_once_and_early_unless_barcodes_need_the_last_digit(spec, door, owner, monkeypatch):
    frames, accumulate = [], StreamExpert.accumulate
    monkeypatch.setattr(StreamExpert, "accumulate", lambda self, x: frames.append(len(x)) or accumulate(self, x))
    attempt, early = door.attempt({"owner": owner}, prompt="52860", false_accept_rate=0.01), 0
    for chunk in np.array_split(np.pad(OWNER.say("52860").samples, (0, RATE), "reflect"), 200):
        early = sum(frames)
        if verdict := attempt.feed(chunk):
            break
    assert verdict.reason is Reason.MATCH
    assert 0 < sum(frames) <= 3 * 50 * verdict.speech_seconds + 3
    assert early == (sum(frames) if spec == "cohort" else 0)


def test_a_member_who_fits_better_lowers_the_score_and_an_unlike_one_does_not(door, owner):
    neighbour = door.enrol(NEIGHBOUR.enrolment())

    def score(voice, *cohort):
        answer = extract_utterance(door.tdnn, voice.say("52860").samples)
        return door.system.accumulator([owner.arrays], [other.arrays for other in cohort]).add(answer)[0]

    assert score(NEIGHBOUR, neighbour) < score(NEIGHBOUR) - 2
    assert score(OWNER, neighbour) == pytest.approx(score(OWNER), abs=0.5)


def test_an_unsure_answer_gets_another_prompt(door, owner):
    answer = OWNER.say("52860").samples
    first = door.attempt({"owner": owner}, prompt="52860")
    first.feed(answer)
    score, scale = first.finish().score, door.system.calibration.scale
    strict = copy.copy(door)
    unsure = replace(scale, thresholds=np.full(len(scale.rates), score + 1))
    strict.system = replace(door.system, calibration=replace(door.system.calibration, scale=unsure))
    attempt = strict.attempt({"owner": owner}, prompt="52860")
    attempt.feed(answer)
    assert attempt.pause() == Again(prompt_ok=True)


@pytest.mark.parametrize("fault", FAULTS)
def test_a_broken_microphone_lets_no_stranger_into_a_home_of_one(door, spec, protocol, fault):
    """The enrolments are stored ones, which no check has refused, and every answer counts as the right digits."""
    arabic = protocol("arabic-clean")
    people = [f"ar{number:02}" for number in range(1, 7)]

    def broken(take):
        return replace(take, samples=FAULTS[fault](take.samples).astype("f4"))

    takes = {name: list(map(broken, arabic.takes(name))) for name in people}
    voiceprints = [door.enrol(own, vetted=True).arrays for own in takes.values()]
    answers = [extract_utterance(door.tdnn, own[0].samples) for own in takes.values()]
    scores = np.array([[door.system.accumulator([v], []).add(answer)[0] for v in voiceprints] for answer in answers])
    assert scores[~np.eye(len(people), dtype=bool)].max() < door.system.bounds(RATES[spec]).accept


def test_an_enrolment_in_a_noisy_room_gets_a_margin(door, owner):
    rng = np.random.default_rng(0)
    noisy = Environment(room(rng, 0.6, 3), snr_db=10)
    takes = [replace(take, samples=noisy.augment(take.samples, rng)) for take in OWNER.enrolment()]
    arrays, answer = door.enrol(takes, vetted=True).arrays, extract_utterance(door.tdnn, takes[0].samples)
    with_margin, without = (door.system.accumulator([arrays | m], []).add(answer)[0] for m in ({}, {"margin": 0}))
    assert owner.arrays["margin"] == 0
    assert with_margin < without - 1


def test_each_system_takes_its_own_calibration_alone():
    assert load_engine(system="cohort", calibration=SHIPPED / "cohort.npz").system.bounds(0.01).accept > 0
    with pytest.raises(ModelError, match="not a calibration for --system cohort"):
        load_engine(system="cohort", calibration=SHIPPED / "builtin.npz")
    with pytest.raises(ModelError, match="not a calibration for --model none"):
        load_engine("none", calibration=SHIPPED / "cohort.npz")
    assert load_engine(system="crossmatch", calibration=SHIPPED / "crossmatch.npz").system.bounds(0.01).accept > 0
    with pytest.raises(ModelError, match="not a calibration for --system crossmatch"):
        load_engine(system="crossmatch", calibration=SHIPPED / "cohort.npz")
