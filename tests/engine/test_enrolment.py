from dataclasses import replace

import numpy as np
import pytest

from corpus.derive import FAULTS
from vfstream.audio.augmentation import change_speed
from vfstream.audio.units import HOP, RATE
from vfstream.demo.voices import ENROLMENT_DIGITS, NEIGHBOUR, OWNER, STRANGER, hiss
from vfstream.engine import enrolment
from vfstream.engine.outcome import Take
from vfstream.errors import EnrolmentError
from vfstream.lab.training.variety import VoiceChange
from vfstream.models.loading import load_engine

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


@pytest.mark.parametrize("seed", range(4))
def test_stored_takes_build_whatever_was_said_in_them(builtin_engine, seed):
    rng = np.random.default_rng(seed)
    said = ["".join(map(str, rng.integers(10, size=size))) for size in rng.permutation([2, rng.integers(3, 9), 14])]
    takes = [replace(OWNER.say(words), digits=asked) for words, asked in zip(said, ENROLMENT_DIGITS, strict=True)]
    assert builtin_engine.enrol(takes, vetted=True).has_digits


def test_a_stored_take_without_speech_is_passed_over(builtin_engine):
    noise, takes = Take(hiss(3 * RATE)), OWNER.enrolment()
    with_noise, without = (builtin_engine.enrol(stored, vetted=True) for stored in ([noise, *takes], takes))
    assert with_noise.to_bytes() == without.to_bytes()
    builtin_engine.vetter.check_addition([OWNER.say(ENROLMENT_DIGITS[0], 3)], [noise, *takes], without, [])


def test_stored_takes_do_not_build_without_most_of_them_or_without_their_digits(builtin_engine):
    noise, takes = Take(hiss(3 * RATE)), OWNER.enrolment()
    for stored in [Take(SPEECH), noise, noise], [*takes[:2], replace(noise, digits=takes[2].digits), Take(SPEECH)]:
        with pytest.raises(EnrolmentError, match="silent"):
            builtin_engine.enrol(stored, vetted=True)


def test_digits_need_three_whole_lines(builtin_engine):
    with pytest.raises(EnrolmentError, match="3 lines"):
        builtin_engine.enrol(OWNER.enrolment()[:2])
    with pytest.raises(EnrolmentError, match="each of the ten digits once"):
        builtin_engine.enrol([*OWNER.enrolment()[:2], OWNER.say("0123456788")])


@pytest.mark.parametrize("index", range(3))
@pytest.mark.parametrize("fault", ["swap", "other digit", "skip", "other voice"])
def test_the_string_that_disagrees_is_the_one_refused(builtin_engine, index, fault):
    takes, asked = OWNER.enrolment(), ENROLMENT_DIGITS[index]
    swapped = asked[:3] + asked[4] + asked[3] + asked[5:]
    said = {"swap": swapped, "other digit": asked.replace("7", "2"), "skip": asked.replace("4", "")}.get(fault)
    takes[index] = replace(OWNER.say(said, index) if said else STRANGER.say(asked, index), digits=asked)
    with pytest.raises(EnrolmentError, match="again") as refusal:
        builtin_engine.enrol(takes)
    assert refusal.value.take is takes[index]
    assert builtin_engine.enrol(takes, vetted=True).has_digits


def test_lines_given_in_the_wrong_order_are_refused(builtin_engine):
    takes = [replace(take, digits=ENROLMENT_DIGITS[index - 1]) for index, take in enumerate(OWNER.enrolment())]
    with pytest.raises(EnrolmentError, match="disagrees"):
        builtin_engine.enrol(takes)


@pytest.mark.parametrize("said", ["50879" + "3916274", "5083" + "5083916274"], ids=["correction", "fresh start"])
def test_extra_words_are_cut_out_also_when_the_voiceprint_is_rebuilt(builtin_engine, said):
    takes = OWNER.enrolment()
    plain = builtin_engine.check(takes[1])
    takes[1] = replace(OWNER.say(said, 1), digits=ENROLMENT_DIGITS[1])
    assert builtin_engine.vetter.prepare(takes)[1].speech_seconds == pytest.approx(plain, abs=0.25)
    assert builtin_engine.enrol(takes).to_bytes() == builtin_engine.enrol(takes, vetted=True).to_bytes()


@pytest.mark.parametrize("system", ["fused", "cohort", "crossmatch"])
def test_three_lines_by_three_people_are_refused_in_any_system(system):
    takes = [voice.enrolment()[index] for index, voice in enumerate([OWNER, STRANGER, NEIGHBOUR])]
    vetter = load_engine("none", system=system).vetter
    with pytest.raises(enrolment.MixedVoicesError, match="different voices") as refusal:
        vetter.vet(takes)
    assert refusal.value.take is None
    vetter.vet(OWNER.enrolment())


@pytest.mark.parametrize("files", [1, 2])
def test_two_people_talking_are_refused(engine, protocol, files):
    libri = protocol("libri-site")
    first, second = (libri.takes(row["speaker"]) for row in libri.rows("enroll")[:6:3])
    takes = [first[0], second[0]] if files == 2 else [Take(np.concatenate([first[0].samples, second[0].samples]))]
    with pytest.raises(enrolment.MixedVoicesError):
        engine.vetter.vet(takes)
    engine.vetter.vet(first)


def changed(change):
    return [replace(take, samples=change(take.samples).astype(np.float32)) for take in OWNER.enrolment()]


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (lambda x: change_speed(x, 0.5), "slowed down.*rate is probably higher"),
        (lambda x: change_speed(x, 2), "sped up.*rate is probably lower"),
        (FAULTS["swapped"], "swapped"),
        (lambda x: x[::4].repeat(4), "repeated|twice"),
        (lambda x: np.diff(np.abs(x)), "rectified"),
        (lambda x: x * np.sin(np.arange(len(x)) * 0.3), "garbled"),
    ],
)
def test_a_broken_channel_is_refused_with_its_cause_but_stored_takes_still_build(builtin_engine, fault, cause):
    with pytest.raises(EnrolmentError, match=cause):
        builtin_engine.enrol(changed(fault))
    assert builtin_engine.enrol(changed(fault), vetted=True).has_digits


@pytest.mark.parametrize("change", [VoiceChange(1, 1.7, 1.25), VoiceChange(1.2, 1.2, 1.2), VoiceChange(1, 0.7, 0.9)])
def test_high_and_deep_voices_enrol(builtin_engine, change):
    builtin_engine.vetter.vet(changed(change.apply))


@pytest.mark.parametrize("pause", [0, RATE // 3])
def test_digits_are_found_with_and_without_pauses(builtin_engine, pause):
    takes, truth = [], []
    for take, said in enumerate(ENROLMENT_DIGITS):
        words = [np.append(OWNER.say(digit, take).samples[RATE // 2 : -RATE * 5 // 8], hiss(pause)) for digit in said]
        takes.append(Take(np.concatenate([hiss(RATE // 4), *words, hiss(RATE)]), said))
        truth.append([np.square(word).sum() for word in words])
    utterances = enrolment.prepare_stored(builtin_engine.tdnn, takes)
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
