import logging

import pytest

from vfstream import EnrolmentError, People, VfstreamError
from vfstream.demo.voices import ENROLMENT_DIGITS, NEIGHBOUR, OWNER, STRANGER
from vfstream.engine.enrolment import MAX_TAKES
from vfstream.people import NameReusedError
from vfstream.store import Store

LINE = ENROLMENT_DIGITS[1]


@pytest.fixture
def people(engine, tmp_path):
    with People(Store(tmp_path / "store.db"), engine, "porter") as people:
        people.enrol("zoë", OWNER.enrolment(), consent="form 12")
        yield people


def test_the_owners_takes_are_added_and_audited_and_the_person_stays_the_same(people):
    before = people.store.roster.stamp("zoë")
    person = people.add_takes("zoë", [OWNER.say(LINE), OWNER.speech(0)])
    assert (person.takes, person.consent) == (5, "form 12")
    assert people.store.roster.still_enrolled(before)
    assert [entry.actor for entry in people.store.audit.entries(event="add_takes")] == ["porter"]
    attempt = people.attempt("zoë", prompt="19374")
    attempt.feed(OWNER.say("19374", 4).samples)
    assert attempt.finish().accepted


def test_no_other_voice_misreading_or_excess_is_added(people):
    own, before = OWNER.say(LINE), people.store.roster.stamp("zoë")
    for takes, cause in [
        ([STRANGER.say(LINE)], "enrolled voice"),
        ([NEIGHBOUR.speech(0)], "enrolled voice"),
        ([own, OWNER.say(LINE, 4), STRANGER.say(LINE)], "another voice"),
        ([type(own)(own.samples, LINE[::-1])], "disagrees"),
        ([own] * (MAX_TAKES - 2), f"{MAX_TAKES} takes at most"),
        ([], "no takes"),
    ]:
        with pytest.raises(EnrolmentError, match=cause):
            people.add_takes("zoë", takes)
    with pytest.raises(VfstreamError, match="nobody is enrolled"):
        people.add_takes("bob", [own])
    assert people.store.roster.stamp("zoë") == before


def test_takes_checked_against_one_enrolment_are_not_added_to_its_replacement(people):
    draft = people.drafts.addition("zoë", [OWNER.say(LINE)])
    people.enrol("zoë", STRANGER.enrolment(), replace=True)
    with pytest.raises(EnrolmentError, match="changed meanwhile"):
        people.drafts.save(draft)


def test_a_known_voice_a_similar_name_and_a_deleted_name_are_pointed_out(people, caplog):
    assert people.drafts.enrolment("bob", STRANGER.enrolment()).warnings == ()
    with caplog.at_level(logging.WARNING):
        people.enrol("Zoe", [OWNER.say(digits, 3 + take % 2) for take, digits in enumerate(ENROLMENT_DIGITS)])
    assert ["separate person" in caplog.text, "enrolled already, as zoë" in caplog.text] == [True, True]
    people.delete("zoë")
    with pytest.raises(NameReusedError):
        people.check_name("zoë")
    assert people.check_name("zoë", reuse_name=True) == "zoë"
    people.enrol("zoë", STRANGER.enrolment())
    assert (people.store.rights.member("zoë").listed, "somebody else's name" in caplog.text) == (False, True)
