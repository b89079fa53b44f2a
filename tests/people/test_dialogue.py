import time

import pytest

from vfstream import EnrolmentError, People
from vfstream.config import Config
from vfstream.demo.voices import ENROLMENT_DIGITS, NEIGHBOUR, OWNER, STRANGER, hiss
from vfstream.engine.outcome import Reason, Verdict
from vfstream.people.dialogue import TRIES, EnrolmentDialogue, TakeRequest
from vfstream.people.invitations import InvitedEnrolment
from vfstream.people.voiceprints import Voiceprints
from vfstream.store import NameTakenError, Store

GOOD = [take.samples for take in OWNER.enrolment()]
WRONG_DIGITS = OWNER.say(ENROLMENT_DIGITS[1][::-1], 1).samples
SILENCE = hiss(32000)


@pytest.fixture
def people(builtin_engine, tmp_path):
    with People(Store(tmp_path / "store.db"), builtin_engine) as people:
        yield people


def dialogue_after(people, recordings, **options):
    dialogue = EnrolmentDialogue(people, " alice ", ENROLMENT_DIGITS, **options)
    for samples in recordings:
        dialogue.submit(samples)
    return dialogue


def test_a_refused_take_and_a_blamed_take_are_requested_again_and_nothing_is_stored_meanwhile(people):
    dialogue = dialogue_after(people, [], consent="form 12", actor="porter")
    assert dialogue.request == TakeRequest(0, ENROLMENT_DIGITS[0])
    dialogue.submit(SILENCE)
    assert (dialogue.request.index, "silent" in dialogue.request.refusal) == (0, True)
    dialogue.submit(GOOD[0])
    assert dialogue.request == TakeRequest(1, ENROLMENT_DIGITS[1])
    with pytest.raises(RuntimeError):
        dialogue.enrol()
    dialogue.submit(WRONG_DIGITS)
    dialogue.submit(GOOD[2])
    assert dialogue.request is None
    dialogue.enrol()
    assert (dialogue.request.index, dialogue.enrolled, people.list()) == (1, False, [])
    assert dialogue.request.refusal.startswith("take 2")
    dialogue.submit(GOOD[1])
    dialogue.enrol()
    assert (dialogue.enrolled, dialogue.request) == (True, None)
    assert [(person.name, person.consent) for person in people.list()] == [("alice", "form 12")]
    assert [entry.actor for entry in people.store.audit.entries(event="enrol")] == ["porter"]
    with pytest.raises(NameTakenError):
        dialogue_after(people, [])
    assert dialogue_after(people, [], replace=True).name == "alice"


def test_it_offers_to_start_over_when_someone_else_read_two_lines(people):
    dialogue = dialogue_after(people, [*(take.samples for take in STRANGER.enrolment()[:2]), GOOD[2]], tries=None)
    dialogue.prepare()
    assert (dialogue.request.index, dialogue.request.offer_start_over) == (2, False)
    dialogue.submit(GOOD[2])
    dialogue.prepare()
    assert (dialogue.request.index, dialogue.request.offer_start_over) == (2, True)
    dialogue.start_over()
    for samples in GOOD:
        dialogue.submit(samples)
    dialogue.enrol()
    assert "alice" in people


def test_three_voices_are_all_requested_again(people):
    dialogue = dialogue_after(people, [GOOD[0], STRANGER.enrolment()[1].samples, NEIGHBOUR.enrolment()[2].samples])
    dialogue.prepare()
    assert (dialogue.request.index, "different voices" in dialogue.request.refusal) == (0, True)
    dialogue.submit(GOOD[0])
    assert dialogue.request.index == 1


def test_warnings_come_before_anything_is_stored_and_cancelling_stores_nothing(people):
    people.enrol("Alice", OWNER.enrolment())
    dialogue = dialogue_after(people, GOOD)
    assert dialogue.warnings == ("Alice is enrolled already, and alice will be a separate person.",)
    dialogue.prepare()
    assert (dialogue.ready, "enrolled already, as Alice" in dialogue.warnings[1]) == (True, True)
    dialogue.cancel()
    dialogue.enrol()
    assert (dialogue.enrolled, "alice" in people) == (False, False)


def test_each_take_has_its_own_tries(people):
    almost = [SILENCE] * (TRIES - 1)
    dialogue = dialogue_after(people, [*almost, GOOD[0], *almost])
    with pytest.raises(EnrolmentError, match="take 2"):
        dialogue.submit(SILENCE)


def test_without_a_limit_it_keeps_asking(people):
    assert dialogue_after(people, [SILENCE] * (TRIES + 1), tries=None).request.index == 0


def test_it_gives_up_on_takes_that_never_agree(people):
    dialogue = dialogue_after(people, [GOOD[0], WRONG_DIGITS, GOOD[2]], tries=2)
    dialogue.enrol()
    dialogue.submit(WRONG_DIGITS)
    with pytest.raises(EnrolmentError, match="take 2"):
        dialogue.enrol()
    assert people.list() == []


def test_a_refusal_that_blames_no_take_ends_it(people):
    dialogue = EnrolmentDialogue(people, "alice", ENROLMENT_DIGITS[:1], tries=None)
    dialogue.submit(GOOD[0])
    with pytest.raises(EnrolmentError):
        dialogue.enrol()


def test_an_invited_voice_is_compared_with_the_others_before_the_store_is_locked(people, monkeypatch):
    store, config = people.store, Config.model_validate({"doors": {"front": {"claims": ["pin"]}}})
    people.add("alice")
    invitation = store.invitations.find(store.invitations.issue("alice", time.time() + 600, actor=None))
    enrolment = InvitedEnrolment(people, config, "front", invitation, ENROLMENT_DIGITS, "yes")
    for samples in GOOD:
        enrolment.dialogue.submit(samples)
    enrolment.prepare()
    enrolment.record_trial(Verdict(Reason.MATCH, "alice"))
    before, seen = store.roster.revision(), []
    monkeypatch.setattr(Voiceprints, "with_similar", lambda _, name, it: seen.append(store.roster.revision()) or it)
    assert enrolment.finish().isdigit()
    assert (seen, "alice" in people, store.invitations.open()) == ([before], True, [])
