"""Who may pass when, with no store and no clock."""

from collections import Counter
from dataclasses import replace
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from vfstream.access.hours import clean_hours, parse_hours
from vfstream.access.rules import Claim, Grant, Member, Rules, new_prompt
from vfstream.engine.outcome import Reason
from vfstream.errors import VfstreamError

BERLIN = ZoneInfo("Europe/Berlin")
LISTED = Rules("front", frozenset({"alice"}), frozenset({"name", "card"}))
STORED = Rules("front", frozenset(), from_store=True)
ALICE, GRANTED = Member("alice"), Member("bob", grants=(Grant("front"),))


def at(text):
    return datetime.fromisoformat(text).timestamp()


@pytest.mark.parametrize(
    ("rules", "claim", "member", "reason"),
    [
        (LISTED, Claim("c", "alice"), ALICE, None),
        (LISTED, Claim("c", "alice"), None, Reason.UNKNOWN_SPEAKER),
        (LISTED, Claim("c", "alice"), ALICE._replace(suspended=True), Reason.NOT_ALLOWED),
        (LISTED, Claim("c", "alice"), ALICE._replace(listed=False), Reason.NOT_ALLOWED),
        (replace(LISTED, allow=None), Claim("c", "alice"), ALICE._replace(suspended=True), Reason.NOT_ALLOWED),
        (LISTED, Claim("c", "bob"), GRANTED, Reason.NOT_ALLOWED),
        (LISTED, Claim("c"), None, Reason.NOT_ALLOWED),
        (LISTED, Claim("c", pin="482913"), None, Reason.NOT_ALLOWED),
        (LISTED, Claim("c", "bob", "04A2", holder="alice"), ALICE, Reason.NOT_ALLOWED),
        (STORED, Claim("c", "bob"), GRANTED, None),
        (STORED, Claim("c", "alice"), ALICE, Reason.NOT_ALLOWED),
        (replace(STORED, door="back"), Claim("c", "bob"), GRANTED, Reason.NOT_ALLOWED),
    ],
)
def test_refusals(rules, claim, member, reason):
    assert rules.refusal(claim, member, 0) is reason


def test_claims_with_a_card_or_a_pin_share_no_lockout_with_those_without():
    without = {*LISTED.subjects(Claim("c", "alice")), *LISTED.subjects(Claim("c"))}
    for claim in (Claim("c", "alice", card="1", holder="alice"), Claim("c", pin="482913", holder="alice")):
        assert len(subjects := LISTED.subjects(claim)) == 1
        assert subjects[0] not in without
        assert "482913" not in repr(claim)


@pytest.mark.parametrize(
    ("hours", "inside", "outside"),
    [
        # 2027-01-04 is a Monday.
        ("mon-fri 18:00-21:00", ["01-04T18:00+01", "01-08T20:59:59+01"], ["01-04T21:00+01", "01-09T19:00+01"]),
        (
            "fri 22:00-06:00",
            ["01-08T22:00+01", "01-09T00:00+01", "01-09T05:59+01"],
            ["01-08T05:00+01", "01-09T22:30+01"],
        ),
        ("sun 23:00-01:00", ["01-04T00:30+01"], ["01-03T00:30+01"]),
        ("sat-mon", ["01-02T00:00+01", "01-04T23:59+01"], ["01-05T00:00+01"]),
        ("mon,wed 8-12, 14-24, sat", ["01-06T23:59+01", "01-09T03:00+01"], ["01-06T13:00+01", "01-05T09:00+01"]),
        ("mon-fri 8-12; 13-17", ["01-04T09:00+01", "01-08T14:00+01"], ["01-03T14:00+01", "01-04T12:30+01"]),
        ("mon-fri; 9-17; sat", ["01-04T09:00+01", "01-09T03:00+01"], ["01-03T14:00+01", "01-04T03:00+01"]),
        # Summer time starts on 03-28, when 02:00 becomes 03:00, and ends on 10-31.
        ("daily 08:00-09:00", ["03-27T07:00Z", "03-28T06:00Z", "10-31T07:00Z"], ["03-28T07:00Z", "10-31T06:00Z"]),
        ("sat 22:00-06:00", ["03-28T03:59Z", "10-31T04:59Z"], ["03-28T04:00Z", "10-31T05:00Z"]),
        ("sun 02:00-03:00", ["10-31T00:30Z", "10-31T01:30Z"], ["03-28T00:59Z", "03-28T01:00Z"]),
    ],
)
def test_hours_follow_the_wall_clock_past_midnight_and_through_summer_time(hours, inside, outside):
    grant = Grant("front", parse_hours(hours).text)
    assert [moment for moment in inside + outside if grant.holds(at(f"2027-{moment}"), BERLIN)] == inside


def test_hours_are_the_sites_and_a_grant_ends_before_its_until():
    noon = at("2027-01-04T12:00Z")
    grant = Grant("front", "tue 00:00-02:00", noon, noon + 60)
    assert [grant.holds(noon + late, ZoneInfo("Pacific/Auckland")) for late in (-1, 0, 59, 60)] == [0, 1, 1, 0]
    assert not grant.holds(noon, BERLIN)


def test_a_clock_that_is_not_set_brings_back_no_right_that_has_ended():
    grants = Grant("front", until=at("2026-01-01T00:00Z")), Grant("front", "00:00-06:00"), Grant("front")
    assert [grant.holds(60, BERLIN) for grant in grants] == [False, False, True]


def test_hours_that_an_earlier_release_stored_give_only_the_days_that_they_name():
    grant = Grant("front", "mon-fri 08:00-12:00; 13:00-17:00")
    assert [grant.holds(at(f"2027-01-0{day}T14:00+01"), BERLIN) for day in (3, 4)] == [False, True]


@pytest.mark.parametrize(
    ("stored", "meant"),
    [
        ("09:00-17:00; mon-fri", "mon-fri 9-17"),
        ("09:00-17:00, mon; wed", "mon,wed 9-17"),
        ("09:00-17:00, mon-fri 10:00-12:00, sat", "mon-fri 9-17, sat 10-12"),
        ("09:00-17:00, mon-fri 18:00-20:00, sat", "mon-fri 9-17, sat 18-20"),
        ("08:00-12:00; sat 09:00-11:00", "sat 9-11"),
        ("09:00-17:00; mon-fri; sat 10:00-12:00", "mon-fri 9-17, sat 10-12"),
        ("22:00-06:00; sun", "sun 22-06"),
    ],
)
def test_stored_hours_that_start_with_a_time_hold_only_what_was_surely_meant(stored, meant):
    assert parse_hours(stored).minutes == parse_hours(meant).minutes


def test_hours_as_people_type_them():
    assert clean_hours("Monday and Thursday") == "mon,thu"
    assert (
        clean_hours("Mondays & Tue/Wed 9 to 12 and 14-18, weekends") == "mon,tue,wed 09:00-12:00, 14:00-18:00, sat-sun"
    )
    assert parse_hours(" Monday \u2013 FRI\u00a08.30 - 18 ").text == "mon-fri 08:30-18:00"
    assert parse_hours("fri 22-6, sat 09:00-05:00").text == "fri 22:00-06:00, sat 09:00-05:00"


@pytest.mark.parametrize(
    "text",
    [
        "",
        ";",
        "mon 9-5",
        "mon 9:00-5:00",
        "mon 8-12, 1-5",
        "mon 12:30-4:30",
        "mon 25:00-26:00",
        "mon 8:00-8:00",
        "9-17 mon",
        "9-17; mon-fri",
        "8-12; sat 9-11",
        "s 8-9",
        "mon 8am-5pm",
        "mon 8:60-9",
        "x" * 999,
    ],
)
def test_hours_that_could_mean_something_else_are_refused(text):
    with pytest.raises(VfstreamError, match="hours"):
        clean_hours(text)


@given(
    st.lists(st.sampled_from(["mon", "fri-tue", "Sunday", "8-12", "22:30-06:00", "0-24", ",", ";", "-"]), max_size=7)
)
def test_the_stored_spelling_of_hours_means_the_same(words):
    try:
        hours = parse_hours(" ".join(words))
    except VfstreamError:
        return
    assert parse_hours(hours.text).minutes == hours.minutes


def test_a_pass_does_not_last_when_the_clock_is_set_back():
    member = Member("alice", pass_start=1e9, pass_until=1e9 + 100)
    assert [member.has_pass(1e9 + late) for late in (-86400, 0, 99, 100)] == [False, True, True, False]


def test_prompts_are_five_different_digits_spread_evenly_and_never_a_count():
    prompts = [new_prompt() for _ in range(20000)]
    assert all(len(set(prompt)) == 5 and prompt.isdigit() for prompt in prompts)
    assert not any(prompt in "01234567890123" or prompt in "98765432109876" for prompt in prompts)
    assert len(set(prompts)) > 14000  # 14,630 expected of 30,220 possible, give or take 50
    assert min(Counter(prompt[0] for prompt in prompts).values()) > 1600
