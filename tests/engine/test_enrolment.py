from dataclasses import replace

import numpy as np
import pytest

from vfstream.audio.units import HOP, RATE
from vfstream.demo.voices import ENROLMENT_DIGITS, NEIGHBOUR, OWNER, STRANGER, hiss
from vfstream.engine import enrolment
from vfstream.engine.outcome import Take
from vfstream.errors import EnrolmentError

SPEECH = OWNER.speech(0).samples


@pytest.mark.parametrize(
    ("take", "cause"),
    [
        (Take(np.zeros(10 * RATE, np.float32)), "silent"),
        (Take(np.zeros(0, np.float32)), "silent"),
        (Take(hiss(10 * RATE)), "silent"),
        (Take(SPEECH[: 4 * RATE]), "too short"),
        (Take(np.clip(SPEECH * 30, -1, 1)), "clipped"),
        (Take(np.append(SPEECH, np.float32("nan"))), "NaN"),
        (Take(np.tile(SPEECH, 10)), "longer than 120 s"),
    ],
)
def test_an_unfit_recording_is_refused_with_its_name_and_cause(builtin_engine, take, cause):
    with pytest.raises(EnrolmentError, match=f"^first.wav: .*{cause}"):
        builtin_engine.enrol([replace(take, label="first.wav")])


def test_digits_need_three_whole_strings(builtin_engine):
    with pytest.raises(EnrolmentError, match="3 strings"):
        builtin_engine.enrol(OWNER.enrolment()[:2])
    with pytest.raises(EnrolmentError, match="each of the ten digits once"):
        builtin_engine.enrol([*OWNER.enrolment()[:2], OWNER.say("0123456788")])


@pytest.mark.parametrize("index", range(3))
@pytest.mark.parametrize("fault", ["swap", "other digit", "other voice"])
def test_the_string_that_disagrees_is_the_one_refused(builtin_engine, index, fault):
    takes, asked = OWNER.enrolment(), ENROLMENT_DIGITS[index]
    said = {"swap": asked[:3] + asked[4] + asked[3] + asked[5:], "other digit": asked.replace("7", "2")}.get(fault)
    takes[index] = replace(OWNER.say(said, index) if said else STRANGER.say(asked, index), digits=asked)
    with pytest.raises(EnrolmentError, match="again") as refusal:
        builtin_engine.enrol(takes)
    assert refusal.value.take is takes[index]
    assert builtin_engine.enrol(takes, vetted=True).has_digits


@pytest.mark.parametrize("pause", [0, RATE // 3])
def test_digits_are_found_with_and_without_pauses(builtin_engine, pause):
    takes, truth = [], []
    for take, said in enumerate(ENROLMENT_DIGITS):
        words = [np.append(OWNER.say(digit, take).samples[RATE // 2 : -RATE * 5 // 8], hiss(pause)) for digit in said]
        takes.append(Take(np.concatenate([hiss(RATE // 4), *words, hiss(RATE)]), said))
        truth.append([np.square(word).sum() for word in words])
    utterances = enrolment.prepare(builtin_engine.tdnn, takes, vetted=False)
    found = [[np.square(u.samples[span.start * HOP : span.stop * HOP]).sum() for span in u.spans] for u in utterances]
    np.testing.assert_allclose(found, truth, rtol=0.15)


def test_adaptation_learns_from_the_owner_and_not_from_another_voice(engine):
    owner = engine.enrol(OWNER.enrolment())

    def score(voiceprint):
        attempt = engine.attempt({"owner": voiceprint}, prompt="19374")
        attempt.feed(OWNER.say("19374", 4).samples)
        return attempt.finish().score

    later = [OWNER.say(said, 4) for said in ("31749", "49173")]
    assert score(engine.enrol(OWNER.enrolment(), later)) > score(owner)
    bounded = [engine.enrol(OWNER.enrolment(), later * times).to_bytes() for times in (3, 20)]
    assert bounded[0] == bounded[1]
    assert engine.enrol(OWNER.enrolment(), [NEIGHBOUR.say("52860")] * 6).to_bytes() == owner.to_bytes()
