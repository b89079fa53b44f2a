"""Pauses, corrections and the door's own voice."""

from itertools import combinations

import numpy as np
import pytest

from vfstream.audio.units import RATE
from vfstream.demo.voices import NEIGHBOUR, OWNER, STRANGER, hiss
from vfstream.engine.answers import DigitAnswer
from vfstream.engine.digits import DigitModel
from vfstream.engine.frontend import LOOK, FrontEnd, extract_blocks
from vfstream.engine.outcome import Again, Reason
from vfstream.scoring.experts import NeuralExpert

PROMPT = "52860"


@pytest.fixture
def start(engine, neural_owner):
    return lambda prompt=PROMPT: engine.attempt({"owner": neural_owner}, prompt=prompt)


@pytest.fixture(scope="module")
def neural_owner(engine):
    return engine.enrol(OWNER.enrolment(), vetted=True)


def audio(*parts):
    """A number is so many seconds of quiet, a string is the owner's digits, and a pair is another voice's."""

    def samples(part):
        if isinstance(part, int | float):
            return hiss(round(part * RATE))
        voice, digits = (OWNER, part) if isinstance(part, str) else part
        if digits == "...":
            return voice.speech(1).samples[RATE // 2 : RATE * 3 // 2]
        return voice.say(digits).samples[RATE // 2 : -RATE // 2]

    return np.concatenate([samples(part) for part in parts])


@pytest.mark.parametrize(
    "parts",
    [
        ("528", 2.5, "60"),
        ("5", 4, "2860"),
        ("52", 2.5, "8", 2.5, "6", 2.5, "0"),
        ("529860",),
        ("5917", 0.5, "52860"),
        ("529", 0.4, "8", 3, "60"),
        ("952860",),
        ("528952860",),
        ("19", 0.6, "52860"),
    ],
    ids=str,
)
def test_a_pause_one_correction_or_a_fresh_start_passes_at_the_last_digit(start, parts):
    verdict = start().feed(audio(0.5, *parts, 0.5))
    assert verdict.accepted
    assert verdict.speech_seconds < 1.3 * start().feed(audio(0.5, PROMPT, 0.5)).speech_seconds


@pytest.mark.parametrize("said", ["5928160", "52913760", "529", "52861", "59860", "19374"])
def test_two_corrections_or_wrong_digits_end_the_answer_after_two_seconds(start, said):
    assert start().feed(audio(0.5, said, 2.5)) == Again(prompt_ok=False)


@pytest.mark.parametrize("place", range(5))
@pytest.mark.parametrize("pause", [0.1, 0.4])
def test_a_digit_that_was_not_said_fails_the_answer(builtin_engine, owner, place, pause):
    model, rng = DigitModel.from_arrays(owner.arrays), np.random.default_rng(place)
    for prompt in ("".join(map(str, rng.permutation(10)[:5])) for _ in range(6)):
        parts = filter(None, [0.5, prompt[:place], pause, prompt[place + 1 :], 0.5])
        answer, blocks = DigitAnswer(prompt, lambda _: model), extract_blocks(builtin_engine.tdnn, audio(*parts))
        assert not (next(filter(None, map(answer.feed, blocks)), None) or answer.end()).prompt_ok


def test_a_pause_has_a_limit(start):
    attempt = start()
    assert attempt.feed(audio(0.5, "528", 5)) is None
    assert attempt.right_so_far()
    assert attempt.feed(audio(2)) == Again(prompt_ok=False)


def test_a_pause_may_be_a_gap_in_the_audio(start):
    attempt = start()
    attempt.feed(audio(0.3, "528"))
    assert attempt.skip(2.5) is None
    assert attempt.right_so_far()
    assert attempt.feed(audio(0.1, "60", 0.5)).accepted


def test_a_false_start_lends_no_voice_to_a_strangers_digits(start):
    scores = []
    for lead in [], ["529173", 0.5]:
        attempt = start()
        attempt.feed(audio(0.5, *lead, (NEIGHBOUR, PROMPT), 0.5))
        assert not attempt.finish().accepted
        scores.append(attempt.finish().score)
    assert max(scores) < attempt.progress.bounds.accept


def test_a_word_straight_after_the_last_digit_is_not_scored(start):
    verdicts = []
    for rest in [], ["7"]:
        attempt = start()
        attempt.feed(np.concatenate([audio(0.5, PROMPT)[: -RATE // 8], audio(*rest, 2.5)]))
        verdicts.append(attempt.finish())
    plain, longer = verdicts
    assert longer.accepted
    assert longer.speech_seconds == pytest.approx(plain.speech_seconds, abs=0.12)


@pytest.mark.parametrize("place", range(6))
def test_a_fragment_of_another_voice_beside_the_digits_is_not_scored(builtin_engine, owner, place):
    talk = NEIGHBOUR.speech(1).samples
    start = np.convolve(talk**2, np.ones(RATE // 5), "valid").argmax()
    fragment = talk[start : start + RATE // 5]
    words = [audio(digit) for digit in PROMPT]
    words.insert(place, np.concatenate([fragment, hiss(RATE // 8)]))
    samples = np.concatenate([hiss(RATE // 2), *words, hiss(RATE // 2)])
    plain, said = (scored(builtin_engine, owner, each) for each in (audio(0.5, PROMPT, 0.5), samples))
    assert said.prompt_ok
    assert -0.15 < said.utterance.speech_seconds - plain.utterance.speech_seconds < 0.03


def scored(engine, person, samples):
    blocks = extract_blocks(engine.tdnn, samples)
    digits = DigitModel.from_arrays(person.arrays)
    answer = DigitAnswer(PROMPT, lambda _: digits)
    return next(filter(None, map(answer.feed, blocks)), None) or answer.end()


@pytest.mark.parametrize("prompt", ["01235", "02345", "01456", "12367"])
def test_counting_is_no_correction(start, prompt):
    assert start(prompt).feed(audio(0.5, "0123456789", 2.5)) == Again(prompt_ok=False)


def test_ten_digits_pass_few_prompts(builtin_engine, owner):
    said, model = "7305918264", DigitModel.from_arrays(owner.arrays)
    blocks, passed = extract_blocks(builtin_engine.tdnn, audio(0.5, said, 0.5)), 0
    for prompt in combinations(said[:9], 5):
        answer = DigitAnswer("".join(prompt), lambda _: model)
        passed += (next(filter(None, map(answer.feed, blocks)), None) or answer.end()).prompt_ok
    assert 5 < passed <= 20


def spoken(start, *parts):
    attempt = start()
    attempt.expect_playback(5)
    return attempt, attempt.feed(audio(*parts))


PLAYBACKS = [
    (0.2, (STRANGER, "..."), (STRANGER, PROMPT)),
    (0.2, (NEIGHBOUR, PROMPT)),
    (1.8, (STRANGER, PROMPT)),
    (0.2, (STRANGER, "..."), 0.6, (STRANGER, "19374")),  # digits in another language
    (0.3, (OWNER, PROMPT)),
    (1.6, (OWNER, "..."), (OWNER, PROMPT)),
]


@pytest.mark.parametrize("playback", PLAYBACKS, ids=range(len(PLAYBACKS)))
def test_the_doors_own_voice_is_no_answer_even_if_it_is_like_the_owners(start, playback):
    attempt, outcome = spoken(start, *playback, 3)
    assert outcome is None
    assert attempt.finish().reason is Reason.NO_SPEECH


@pytest.mark.parametrize("wait", [0.25, 1.5])
@pytest.mark.parametrize("playback", [*PLAYBACKS, (2.5,)], ids=range(len(PLAYBACKS) + 1))
def test_an_answer_may_follow_the_playback_at_once(start, playback, wait):
    assert spoken(start, *playback, wait, PROMPT, 0.5)[1].accepted


def test_playback_does_not_let_a_recording_say_more(start):
    attempt, _ = spoken(start, 2, "19374", PROMPT, 3)
    assert not attempt.finish().accepted


@pytest.mark.parametrize("lost", [0.05, 0.1, 0.15])
def test_an_answer_whose_last_sounds_are_lost_ends_at_once(builtin_engine, owner, lost):
    said = audio(0.5, PROMPT)
    end = np.flatnonzero(np.abs(said) > np.abs(said).max() / 20)[-1] - round(lost * RATE)
    digits = DigitModel.from_arrays(owner.arrays)
    answer = DigitAnswer(PROMPT, lambda _: digits)
    blocks = FrontEnd(builtin_engine.tdnn).push(np.concatenate([said[:end], audio(0.5)]), answer.patience)
    assert next(filter(None, map(answer.feed, blocks))).prompt_ok


@pytest.mark.parametrize(("digits", "right"), [(PROMPT, True), ("52130", False)])
def test_quieter_talk_around_the_digits_neither_fails_nor_passes_an_answer(builtin_engine, owner, digits, right):
    said = audio(1.2, digits[:3], 0.5, digits[3:], 1)
    talk = np.resize(NEIGHBOUR.speech(0).samples, len(said))
    gain = audio(digits).std() / talk.std() * 10 ** (-10 / 20)
    assert scored(builtin_engine, owner, said + talk * np.float32(gain)).prompt_ok == right


def test_the_answer_is_embedded_once_while_its_end_is_awaited(start, monkeypatch):
    calls, statistics = [], NeuralExpert.statistics
    monkeypatch.setattr(NeuralExpert, "statistics", lambda *args: calls.append(fed) or statistics(*args))
    attempt, samples = start(), audio(0.5, PROMPT, 1)
    for fed in range(0, len(samples), LOOK):
        if verdict := attempt.feed(samples[fed : fed + LOOK]):
            break
    assert verdict.accepted
    assert len(calls) == 1
    assert calls[0] < fed


def test_the_wait_after_the_last_digit_does_not_depend_on_its_place_in_a_block(start):
    ends = [start().feed(audio(lead, PROMPT, 1)).audio_seconds - lead for lead in (0.5, 0.54, 0.58, 0.62)]
    assert np.ptp(ends) < 0.05


@pytest.mark.parametrize("size", [77, 333, LOOK, 7000])
def test_chunk_size_changes_neither_the_end_of_an_answer_nor_its_score(start, size):
    samples, attempt = audio(0.5, "528", 0.6, "60", 1), start()
    for begin in range(0, len(samples), size):
        attempt.feed(samples[begin : begin + size])
    whole, verdict = start().feed(samples), attempt.finish()
    assert (verdict.score, verdict.audio_seconds) == (whole.score, whole.audio_seconds)


def test_a_draft_holds_no_speech_that_the_answer_leaves_out(builtin_engine, owner):
    for parts in ("952860",), ("529860",), (PROMPT, (NEIGHBOUR, "7")):
        said = scored(builtin_engine, owner, audio(0.5, *parts, 1))
        assert said.prompt_ok
        assert said.draft is None or said.draft.speech_seconds <= said.utterance.speech_seconds
