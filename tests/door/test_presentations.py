from vfstream.access.rules import Claim
from vfstream.door.commit import ACCEPT_SECONDS
from vfstream.door.presentations import REPEAT_SECONDS, Presentations


def new_ones(presentations, times, card="A1", door="front"):
    return [now for now in times if presentations.is_new(door, Claim(f"at {now}", card=card), now)]


def test_a_card_is_presented_again_only_after_a_pause():
    presentations = Presentations()
    assert new_ones(presentations, [*range(0, 600, 2), 602, 604, 610]) == [0, 610]
    assert new_ones(presentations, [611], card="B2") == new_ones(presentations, [611], door="back") == [611]
    assert new_ones(presentations, [612], card="a-1") == []


def test_a_resting_card_that_was_turned_away_gets_one_more_turn():
    presentations = Presentations()
    new_ones(presentations, [0])
    presentations.turned_away("front", Claim("at 0", card="A1"), 0.1)
    assert new_ones(presentations, [2, 4, 5.05, 6]) == [6]
    presentations.turned_away("front", Claim("a controller's", card="A1"), 7)
    assert new_ones(presentations, range(8, 60, 2)) == []


def test_a_node_that_comes_to_a_scan_after_its_lease_cannot_unlock():
    assert REPEAT_SECONDS >= ACCEPT_SECONDS
