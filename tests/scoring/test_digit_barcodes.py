"""Prompted digits against a person's barcodes, in `--system crossmatch` and `--model none`."""

import copy
from dataclasses import replace
from importlib.util import find_spec

import pytest
from servers import require

from corpus import derive
from vfstream.audio.utterance import Span
from vfstream.demo.voices import NEIGHBOUR, OWNER, STRANGER
from vfstream.engine.digits import DigitModel
from vfstream.engine.frontend import extract_blocks
from vfstream.engine.outcome import Again, Reason
from vfstream.lab.scoring import looks_by_recording
from vfstream.models.loading import load_engine
from vfstream.scoring.digit_barcodes import has_barcodes, tokens

RATES = {"crossmatch:zscore:sum": 0.01, "fused": 0.001}


@pytest.fixture(scope="module", params=RATES)
def spec(request):
    require(request.param == "fused" or find_spec("hmmlearn"), "hmmlearn")
    return request.param


@pytest.fixture(scope="module")
def door(spec):
    return load_engine("none", system=spec)


@pytest.fixture(scope="module")
def owner(door):
    return door.enrol(OWNER.enrolment(), vetted=True)


def aligned(door, claimed, take):
    blocks = extract_blocks(door.tdnn, take.samples)
    [[answer]] = looks_by_recording([blocks], [take.digits], DigitModel.from_arrays(claimed.arrays))
    return answer


def score(door, claimed, take, *cohort):
    return door.system.accumulator([claimed.arrays], cohort).add(aligned(door, claimed, take))[0]


@pytest.mark.parametrize("spec", ["crossmatch:zscore:sum"], indirect=True)
def test_an_unsure_answer_gets_another_prompt_and_a_sure_one_does_not(door, owner):
    def outcome(engine, voice):
        attempt = engine.attempt({"owner": owner}, prompt="52860", false_accept_rate=0.01)
        attempt.feed(voice.say("52860").samples)
        return attempt.pause()

    accepted, strict = outcome(door, OWNER), copy.copy(door)
    assert accepted.reason is Reason.MATCH
    assert getattr(outcome(door, STRANGER), "reason", None) is not Reason.MATCH
    scale = door.system.scale
    strict.system = replace(door.system, scale=replace(scale, thresholds=scale.rates * 0 + accepted.score + 1))
    assert outcome(strict, OWNER) == Again(prompt_ok=True)


def test_a_member_who_fits_better_lowers_the_score_and_one_without_digits_is_passed_over(door, owner):
    neighbour = door.enrol(NEIGHBOUR.enrolment(), vetted=True).arrays
    no_digits = {name: array for name, array in neighbour.items() if not name.startswith("barcode")}
    theirs, own = NEIGHBOUR.say("52860"), OWNER.say("52860")
    assert score(door, owner, theirs, neighbour) < score(door, owner, theirs, no_digits) - 1
    assert score(door, owner, own, neighbour) == pytest.approx(score(door, owner, own), abs=0.5)


def test_the_owners_digits_in_the_wrong_places_score_lower(door, owner):
    answer = aligned(door, owner, OWNER.say("52860"))
    wrong = replace(answer, spans=tuple(span._replace(digit=(span.digit + 1) % 10) for span in answer.spans))
    right_score, wrong_score = (door.system.accumulator([owner.arrays], []).add(one)[0] for one in (answer, wrong))
    assert wrong_score < right_score - 3


@pytest.mark.parametrize("spec", ["fused"], indirect=True)
def test_the_margin_for_a_noisy_room_spares_the_barcodes_share_and_a_faults_penalty_does_not(door, owner):
    answer = aligned(door, owner, OWNER.say("52860"))
    plain, noisy, broken = (
        door.system.accumulator([owner.arrays | {"margin": 0, "penalty": 0} | change], []).add(answer)[0]
        for change in ({}, {"margin": 0.1}, {"penalty": 0.1})
    )
    assert (plain - noisy) / (plain - broken) == pytest.approx(0.4, abs=0.01)


def test_tokens_do_not_depend_on_the_level_and_an_empty_span_gives_zeros(door, owner):
    answer = aligned(door, owner, OWNER.say("52860"))
    assert tokens(replace(answer, energies=answer.energies * 100)) == pytest.approx(tokens(answer), abs=1e-3)
    assert not tokens(replace(answer, spans=(Span(1, 9, 9), Span(2, 9000, 9009)))).any()


def test_without_the_model_an_enrolment_in_free_speech_has_no_barcodes():
    free = [replace(take, digits="") for take in OWNER.enrolment()]
    assert not has_barcodes(load_engine("none").enrol(free, vetted=True).arrays)


def test_a_broken_microphone_lets_no_stranger_into_a_home_of_one(door, spec, protocol):
    """The enrolments are stored ones, which no check has refused, and every answer counts as the right digits."""
    arabic, fault = protocol("arabic-clean"), derive.FAULTS["aliased"]
    takes = [
        [replace(take, samples=fault(take.samples).astype("f4")) for take in arabic.takes(name)]
        for name in ("ar01", "ar02", "ar03")
    ]
    for own in takes:
        claimed = door.enrol(own, vetted=True)
        strangers = [score(door, claimed, theirs[0]) for theirs in takes if theirs is not own]
        assert max(strangers) < door.system.bounds(RATES[spec]).accept
