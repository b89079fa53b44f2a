"""The leading zeros of a decimal card number, which a label has and a JSON number lacks."""

import pytest
from rows import add
from test_released_formats import released  # noqa: F401

from vfstream.access.rules import Claim, Rules
from vfstream.config import Config
from vfstream.errors import VfstreamError
from vfstream.people.admin import Admin

EITHER_WAY = pytest.mark.parametrize(("stored", "sent"), [("0004660123", "4660123"), ("4660123", "0004660123")])


@pytest.fixture
def access(store):
    add(store, "alice"), add(store, "bob", 2)
    return Admin(store, Config.model_validate({"doors": {"front": {"cards": {"0077": "alice"}}}}), "keeper")


def holder(store, card, **fixed):
    return store.rights.claimant(Rules("front", None, cards=fixed), Claim("c", card=card))[0].holder


@EITHER_WAY
def test_one_card_whatever_its_leading_zeros(store, access, stored, sent):
    assert holder(store, sent, **{stored: "bob"}) == "bob"
    access.add_card("alice", stored)
    assert [holder(store, card) for card in (sent, stored, sent + "0", "660123")] == ["alice", "alice", None, None]
    with pytest.raises(VfstreamError, match="belongs to alice"):
        access.add_card("bob", sent)
    access.remove_card(sent)
    assert holder(store, stored) is None


def test_the_configs_card_cannot_go_to_another_person_without_its_zeros(access):
    with pytest.raises(VfstreamError, match="the config gives"):
        access.add_card("bob", "77")


def test_numbers_that_an_earlier_release_told_apart_stay_apart(released, reopen):  # noqa: F811
    released(
        "0.2.db",
        "INSERT INTO people (name, enrolment, version, key, has_digits, enrolled_at, consent, id) "
        "SELECT 'ann', 'a', 'a', key, has_digits, enrolled_at, consent, 'a' FROM people WHERE name = 'Zoë'",
        "INSERT INTO cards (key, number, person) VALUES ('0123', '0123', 'a'), ('055', '055', 'a')",
        "INSERT INTO cards (key, number, person) SELECT '123', '123', id FROM people WHERE name = 'Zoë'",
    )
    store = reopen()
    assert [holder(store, card) for card in ("0123", "123", "00123", "55")] == ["ann", "Zoë", None, "ann"]
    Admin(store).remove_card("0123")
    assert [holder(store, card) for card in ("0123", "123")] == [None, "Zoë"]
    with pytest.raises(VfstreamError, match="nobody has"):
        Admin(store).remove_card("0123")
