from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import soxr
from hypothesis import given, settings
from hypothesis import strategies as st
from rates import BUILTIN_RATE

from vfstream.audio.units import RATE
from vfstream.demo.voices import NEIGHBOUR, OWNER, STRANGER, hiss
from vfstream.engine.engine import Engine
from vfstream.engine.outcome import Again, Reason, Verdict
from vfstream.engine.vetting import VettingModels
from vfstream.engine.voiceprint import Voiceprint
from vfstream.errors import VfstreamError
from vfstream.models.loading import shipped
from vfstream.scoring.ensemble import Ensemble

PROMPTS = ("52860", "19374", "80417")


@pytest.fixture
def start(builtin_engine, owner):
    attempt = partial(builtin_engine.attempt, {"owner": owner}, false_accept_rate=BUILTIN_RATE)
    return lambda prompt=PROMPTS[0], **options: attempt(prompt=prompt, **options)


def visit(attempt, answers):
    """Each answer to the next of PROMPTS, for as long as the attempt asks."""
    for index, answer in enumerate(answers):
        if index:
            attempt.prompt(PROMPTS[index])
        attempt.feed(answer.samples)
        if isinstance(attempt.pause(), Verdict):
            break
    return attempt.finish()


def test_the_owner_is_let_in_as_the_last_digit_ends(start):
    samples = OWNER.say(PROMPTS[0]).samples
    verdict = start().feed(np.concatenate([samples, hiss(5 * RATE)]))
    assert (verdict.reason, verdict.speaker, verdict.prompt_ok) == (Reason.MATCH, "owner", True)
    last_digit_ends = len(samples) / RATE - 0.625
    assert verdict.audio_seconds - last_digit_ends < 0.35


def test_only_an_accept_is_true():
    assert [reason for reason in Reason if Verdict(reason)] == [Reason.MATCH, Reason.CARD_ONLY, Reason.FALLBACK]
    assert not any([Again(prompt_ok=True), Again(prompt_ok=False)])


@pytest.mark.parametrize(
    ("voice", "said", "accepted"),
    [(OWNER, PROMPTS[0], True), (OWNER, PROMPTS[1], False), (STRANGER, PROMPTS[0], False)],
)
def test_a_loop_that_stops_only_on_an_accept_gets_the_same_verdict(start, voice, said, accepted):
    """It feeds on after a rejection or an Again: here the owner's right answer, and then samples that are NaN."""
    answer = [voice.say(said).samples, hiss(3 * RATE)]
    blocks = [*answer, OWNER.say(PROMPTS[0]).samples, np.full(RATE, np.nan, np.float32)]
    verdicts = []
    for stops in (bool, lambda outcome: outcome is not None):
        attempt = start()
        for samples in blocks:
            if stops(attempt.feed(samples)):
                break
        verdicts.append(replace(attempt.finish(), adaptation=None))
    assert verdicts[0] == verdicts[1]
    assert bool(verdicts[0]) is accepted


def test_a_rate_written_in_percent_is_refused_with_a_hint(start):
    with pytest.raises(VfstreamError, match=r"for 0\.1%, write 0\.001"):
        start(false_accept_rate=0.1)


def test_a_glance_shows_the_voice_during_an_answer_and_changes_nothing(start):
    watched, scores = start(), set()
    for chunk in np.array_split(OWNER.say(PROMPTS[0]).samples, 30):
        if watched.feed(chunk) is None:
            scores.add(watched.glance().score)
    assert len(scores - {None}) >= 2
    assert watched.finish().score == visit(start(), [OWNER.say(PROMPTS[0])]).score


def test_an_answer_may_start_in_the_first_frame(start):
    assert start().feed(OWNER.say(PROMPTS[0]).samples[RATE // 2 :]).accepted


@pytest.mark.parametrize("voice", [STRANGER, NEIGHBOUR])
def test_another_voice_with_the_right_digits_is_kept_out(start, voice):
    verdict = visit(start(), [voice.say(prompt) for prompt in PROMPTS])
    assert not verdict.accepted
    assert verdict.speaker is None


@pytest.mark.parametrize("said", ["19374", "52160", "25860", "5286", "937152860", "0123456789" * 3])
def test_the_owner_saying_anything_else_is_a_wrong_prompt(start, said):
    verdict = visit(start(), [OWNER.say(said)])
    assert (verdict.reason, verdict.prompt_ok) == (Reason.WRONG_PROMPT, False)


def test_counting_never_passes_whatever_the_prompt(start):
    counting = OWNER.say("0123456789" * 3).samples
    for prompt in ("13579", "02468", "90234", "45679", "27049"):
        assert start(prompt).feed(counting) == Again(prompt_ok=False)


def test_a_wrong_digit_gets_another_prompt_and_three_are_the_most(start):
    assert visit(start(), [OWNER.say("41739"), OWNER.say(PROMPTS[1])]).accepted
    attempt = start()
    assert visit(attempt, [OWNER.say("63925")] * 3).reason is Reason.WRONG_PROMPT
    attempt.prompt("24681")
    assert attempt.feed(OWNER.say("24681").samples).reason is Reason.WRONG_PROMPT


def test_a_replay_lends_no_voice_to_a_stranger_with_the_right_digits(start):
    alone = visit(start(PROMPTS[1]), [NEIGHBOUR.say(PROMPTS[1])])
    after_a_replay = visit(start(), [OWNER.say("63925"), NEIGHBOUR.say(PROMPTS[1])])
    assert not after_a_replay.accepted
    assert after_a_replay.score == pytest.approx(alone.score)


def test_audio_before_the_next_prompt_does_not_count(start):
    attempt = start()
    assert attempt.pause() == Again(prompt_ok=False)
    assert attempt.feed(OWNER.say(PROMPTS[1]).samples) is None
    attempt.prompt(PROMPTS[1])
    assert attempt.finish().reason is Reason.NO_SPEECH


def test_a_cough_and_a_wait_do_not_spoil_the_answer(start):
    cough = STRANGER.say("6").samples[RATE // 2 :][: RATE // 4]
    assert start().feed(np.concatenate([hiss(RATE), cough, hiss(4 * RATE), OWNER.say(PROMPTS[0]).samples])).accepted


@pytest.mark.parametrize("prompt", [None, PROMPTS[0]])
def test_300_ms_of_speech_is_too_short(start, prompt):
    attempt = start(prompt)
    attempt.feed(np.concatenate([OWNER.say("9").samples[: RATE * 8 // 10], hiss(3 * RATE)]))
    assert attempt.finish().reason is Reason.TOO_SHORT


@settings(max_examples=25)
@given(
    cuts=st.lists(st.integers(0, 5 * RATE), max_size=40),
    rate=st.sampled_from([8000, 16000, 44100]),
    prompt=st.sampled_from([None, PROMPTS[0], PROMPTS[1]]),
    voice=st.sampled_from([OWNER, NEIGHBOUR]),
)
def test_chunk_size_never_changes_a_verdict(builtin_engine, owner, cuts, rate, prompt, voice):
    samples = soxr.resample(voice.say(PROMPTS[0]).samples, RATE, rate)
    verdicts = []
    for chunks in ([samples], np.split(samples, sorted(cuts))):
        attempt = builtin_engine.attempt({"owner": owner}, prompt=prompt, rate=rate)
        for chunk in chunks:
            attempt.feed(chunk)
        verdicts.append(replace(attempt.finish(), adaptation=None))
    assert verdicts[0] == verdicts[1]
    assert verdicts[0].score is not None


@pytest.mark.parametrize("gain", [0.003, 30000])
def test_level_does_not_change_the_score(start, gain):
    take = OWNER.say(PROMPTS[0])
    scaled = replace(take, samples=take.samples * np.float32(gain))
    assert visit(start(), [scaled]).score == pytest.approx(visit(start(), [take]).score, abs=0.01)


@pytest.mark.parametrize("bad", [np.nan, np.inf, -1e30])
def test_a_sample_that_is_no_number_is_an_audio_fault(start, bad):
    samples = OWNER.say(PROMPTS[0]).samples.copy()
    samples[RATE] = bad
    attempt = start()
    assert attempt.feed(samples).reason is Reason.AUDIO_FAULT
    assert attempt.feed(OWNER.say(PROMPTS[0]).samples).reason is Reason.AUDIO_FAULT


def test_a_model_that_returns_nan_neither_accepts_nor_enrols(builtin_engine, owner):
    ensemble = builtin_engine.system.ensemble

    class Broken:
        statistics = ensemble.experts["small"].statistics

        def vector(self, statistics):
            return np.full(128, np.nan, np.float32)

    broken = Ensemble(ensemble.experts | {"small": Broken()}, list(ensemble.projections.values()))
    engine = Engine(
        shipped("frontend"), replace(builtin_engine.system, ensemble=broken), VettingModels(ensemble, shipped)
    )
    assert visit(engine.attempt({"owner": owner}, prompt=PROMPTS[0]), [OWNER.say(PROMPTS[0])]).reason is Reason.ERROR
    with pytest.raises(VfstreamError, match="not finite"):
        engine.enrol(OWNER.enrolment())


def test_identification_names_the_talker_against_a_stricter_bound(builtin_engine, owner, neighbour):
    both = {"owner": owner, "neighbour": neighbour}
    for voice in OWNER, NEIGHBOUR, STRANGER:
        verdict = visit(builtin_engine.attempt(both, prompt=PROMPTS[0]), [voice.say(prompt) for prompt in PROMPTS])
        assert verdict.speaker == (voice.name if voice.name in both else None)
    crowds = [dict.fromkeys(map(str, range(size)), owner) for size in (1, 2, 10, 100)]
    assert np.diff([builtin_engine.attempt(crowd).progress.bounds.accept for crowd in crowds]).min() > 0.1


def test_nobody_and_no_digits_are_told_apart(builtin_engine):
    assert builtin_engine.attempt({}).finish().reason is Reason.UNKNOWN_SPEAKER
    talker = {"owner": builtin_engine.enrol([OWNER.speech(0)])}
    assert builtin_engine.attempt(talker, prompt=PROMPTS[0]).feed(hiss(1)).reason is Reason.NO_DIGITS
    assert visit(builtin_engine.attempt(talker, false_accept_rate=0.05), [OWNER.speech(1)]).accepted


@pytest.mark.parametrize(
    "options",
    [{"prompt": "12a45"}, {"prompt": "12"}, {"rate": 100}, {"false_accept_rate": 0}, {"false_accept_rate": 5}],
)
def test_bad_options_are_refused(start, options):
    with pytest.raises(VfstreamError, match=str(*options.values())):
        start(**options)


def test_a_voiceprint_survives_its_bytes(builtin_engine, owner, start):
    copy = {"owner": Voiceprint.from_bytes(owner.to_bytes())}
    answers = [OWNER.say(PROMPTS[0])]
    attempt = builtin_engine.attempt(copy, prompt=PROMPTS[0], false_accept_rate=BUILTIN_RATE)
    assert visit(attempt, answers).score == visit(start(), answers).score
