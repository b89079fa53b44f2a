"""The lockout's policy, on a simulated clock."""

import runpy
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from vfstream.access.lockout import (
    DAY,
    GUESSED_FALLBACK_SHARE,
    GUESSED_VOICE_SHARE,
    HOUR,
    PIN_SECONDS,
    Ending,
    Lockout,
    Policy,
    Strike,
)
from vfstream.access.rules import Claim
from vfstream.scoring.system import DEFAULT_FALSE_ACCEPT_RATE as RATE

SIMULATION = runpy.run_path(Path(__file__).parents[2] / "benchmarks" / "lockout.py")
Site, Stranger, simulate = (SIMULATION[name] for name in ("Site", "Stranger", "simulate"))
POLICY = Policy()
START = 1.7e9
ALICE, BOB = Claim("", "alice"), Claim("", "bob")


def persist(tries, kind="person", ending=Ending(), policy=POLICY):  # noqa: B008
    """Somebody who tries again as soon as allowed. Returns the waits, the lockout and the time."""
    lockout, now, waits = Lockout(), START, []
    for visit in map(str, range(tries)):
        now += policy.wait(kind, lockout, "front", now)
        lockout = policy.reject(kind, policy.add(kind, lockout, Strike(now, "front", visit)), visit, ending, now)
        waits.append(policy.wait(kind, lockout, "front", now))
    return waits, lockout, now


def test_the_fifth_failure_locks_and_the_wait_doubles_up_to_a_cap():
    assert persist(12)[0] == [0, 0, 0, 0, 30, 60, 120, 240, 480, 900, 900, 900]


def test_a_day_of_prompts_without_answers_is_about_a_hundred_and_is_forgotten_in_hours():
    _, lockout, now = persist(105)
    assert now - START > 86000
    assert POLICY.add("person", lockout, Strike(now + 3 * HOUR, tries=0)).failures == 1


@settings(max_examples=40, deadline=None)
@given(st.randoms(use_true_random=True), st.sampled_from([1, 3, 40]), st.sampled_from([10, 300, 1500]))
def test_no_stranger_gets_over_30_tries_a_day_whatever_the_owners_do(rng, people, pace):
    site, now, got = Site(), START, []
    for _ in range(200):
        now += rng.expovariate(1 / pace)
        name = rng.choice([None, *map(str, range(people))])
        if rng.random() < 0.3:
            site.visit(Claim("", name), now, 1, accepted=True)
        else:
            answers = site.visit(Claim("", name), now, rng.randrange(5))
            got += [(now, name, answers)] if answers else []
        today = [(each, answers) for moment, each, answers in got if moment > now - DAY]
        assert len(today) <= 30
        assert sum(answers if name else 1 for each, answers in today if each == name) <= 15
    assert len(got) >= 5


def test_one_person_who_fails_all_day_locks_out_nobody_else():
    for answers in (0, 1, 4):
        site = Site()
        for step in range(600):
            site.visit(ALICE, now := START + step * 10 * (1 + step // 20), answers)
            assert site.wait(BOB, now) == 0
        assert site.wait(ALICE, now)


def test_a_burst_of_failures_costs_an_hour_and_not_a_day():
    site = Site()
    assert [site.visit(ALICE, START, 4) for _ in range(4)] == [4, 4, 2, None]
    assert site.wait(ALICE, START) == HOUR


@pytest.mark.parametrize("kind", ["door", "pin"])
def test_a_passer_by_every_15_minutes_cannot_hold_a_shared_lockout(kind):
    waits, lockout, now = persist(40, kind)
    assert waits[-1]
    for _ in range(8):
        lockout = POLICY.add(kind, lockout, Strike(now := now + 900, tries=0))
    assert POLICY.wait(kind, lockout, "front", now) == 0


@pytest.mark.parametrize("claim", [ALICE, Claim(""), Claim("", card="1", holder="alice")])
def test_faults_are_limited_at_their_door_and_count_at_no_other(claim):
    site, prompts = Site(), []
    for now in range(int(START), int(START + DAY), 60):
        prompts += [now] * (site.visit(claim, now, 0, fault=True) is not None)
        assert site.wait(claim, now, "back") == 0
    assert prompts[29] - prompts[0] == 29 * 60
    assert len(prompts) < (140 if claim.person else 240)


def test_29_taps_without_a_name_lock_nobody_out_and_more_are_limited():
    site = Site()
    assert [site.visit(Claim(""), START, 0) for _ in range(29)] == [0] * 29
    assert site.wait(Claim(""), START) == site.wait(ALICE, START) == 0
    assert [site.visit(Claim(""), START, 0) for _ in range(2)] == [0, None]


def test_wrong_pins_keep_nobody_waiting_for_10_seconds():
    waits, lockout, _ = persist(400, "pin", policy=Policy(first_seconds=900))
    assert waits == [0] * 4 + [PIN_SECONDS] * 396
    assert PIN_SECONDS < 10
    assert len(lockout.strikes) <= 200


@settings(max_examples=25, deadline=None)
@given(st.lists(st.sampled_from([0, 0, 0, 1, 8, 9, 10, 18, 45, 1000]), min_size=50, max_size=150))
def test_no_rhythm_of_wrong_pins_gets_more_than_one_every_9_seconds(pauses):
    site, now, guesses = Site(), START, []
    for pause in pauses:
        now += pause
        guesses += [now] * site.wrong_pin(now)
        assert all(count <= 5 + (now - at) / 9 for count, at in enumerate(reversed(guesses), 1))


def test_wrong_pins_count_for_a_day_in_few_strikes_and_use_no_allowance():
    site, times = Site(), range(int(START), int(START + 1.5 * DAY), 200)
    assert all(map(site.wrong_pin, times))
    lockout = site.lockouts["pin", "front"]
    assert DAY / 200 <= lockout.tries(times[-1]) <= (DAY + HOUR) / 200
    assert (len(lockout.strikes) < 40, lockout.tries(times[-1] + DAY)) == (True, 0)


@pytest.mark.parametrize(("people", "digits"), [(1, 6), (7, 6), (100, 6), (100, 8), (10_000, 6), (10_000, 10)])
def test_a_day_of_guesses_at_ten_doors_unlocks_less_than_once_in_a_thousand(people, digits):
    site, stolen, hit = Site(), Claim("", pin="1", holder="alice"), people / 10**digits
    answers = sum(site.visit(stolen, START + step, 1) or 0 for step in range(0, int(DAY), 300))
    chance = sum(
        hit / (1 - hit) * answers * POLICY.rate_for_pin(rate, guesses * hit, share * RATE)
        for guesses in range(1, 10 * int(POLICY.failures + DAY / PIN_SECONDS))
        for rate, share in [(RATE, GUESSED_VOICE_SHARE), (0.05, GUESSED_FALLBACK_SHARE)]
    )
    assert 0 < chance < RATE


def test_100_people_seldom_meet_a_lockout_by_name():
    assert simulate(SIMULATION["STRANGERS"][0], "name", 100, 10)[1] < 0.01


@pytest.mark.parametrize(("people", "tries"), [(4, 30), (75, 30), (100, 40), (5000, 60)])
def test_a_large_site_gives_more_tries_and_no_better_chance(people, tries):
    policy = Policy(people=people)
    site = Site(policy)
    got = sum(site.visit(Claim("", str(step)), START + step, 1) or 0 for step in range(0, int(DAY), 300))
    assert (got, round(got / policy.growth)) == (tries, 30)


def test_an_allowance_of_any_size_is_reached():
    policy, burst = Policy(failures=10**6, answers_per_day=1600), Strike(START, "front")
    lockout = policy.add("door", Lockout(strikes=(burst,) * 1065), burst)
    assert policy.wait("door", lockout, "front", START) == HOUR
    lockout = policy.add("door", Lockout(strikes=(burst,) * 1599), Strike(START + HOUR, "front"))
    assert policy.wait("door", lockout, "front", START + HOUR) == DAY - HOUR


def test_a_fault_does_not_take_back_an_answer_that_was_scored():
    assert persist(5, ending=Ending(1, fault=True))[0][-1] == 30


def test_raising_failures_raises_the_allowance_of_answers_unless_that_is_set():
    assert not any(persist(99, ending=Ending(1), policy=Policy(failures=100))[0])
    assert persist(10, ending=Ending(1), policy=Policy(failures=100, answers_per_day=30))[0][-2:] == [0, HOUR]


@pytest.mark.parametrize("jump", [60, HOUR, 365 * DAY])
def test_a_clock_that_is_set_back_neither_ends_a_wait_nor_lengthens_it(jump):
    waits, lockout, now = persist(10, ending=Ending(1))
    assert POLICY.wait("person", lockout, "front", now - jump) == waits[-1] > 0
    assert POLICY.wait("person", lockout.at(now - jump), "front", now - jump + waits[-1]) == 0


def test_the_simulation_refuses_no_card_holder():
    assert simulate(Stranger("", 120, 4), "card", 4, 2) == (30, 0)
