"""The leading zeros of a decimal card number, which a label has and a JSON number lacks."""

import pytest
from rows import add

from vfstream.access.rules import Claim, Rules
from vfstream.config import Config
from vfstream.errors import VfstreamError
from vfstream.people.admin import Admin
from vfstream.store.schema import cards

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


def test_numbers_that_an_earlier_release_told_apart_keep_their_holders(store, access):
    with store.database.write() as connection:
        for number, name in [("0123", "alice"), ("000123", "alice"), ("123", "bob")]:
            connection.execute(
                cards.insert(), {"key": number, "number": number, "person": store.rights.require(name).id}
            )
    assert [holder(store, card) for card in ("0123", "123", "00123")] == ["alice", "bob", None]
    with pytest.raises(VfstreamError, match="alice or bob"):
        access.remove_card("00123")
    access.remove_card("0123")
    assert store.rights.cards() == {"bob": ["123"]}
