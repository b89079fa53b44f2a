"""The lockout's policy, on a simulated clock."""

import runpy
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from vfstream.door.lockout import DAY, HOUR, Ending, Lockout, Policy, Strike
from vfstream.door.rules import Claim

SIMULATION = runpy.run_path(Path(__file__).parents[2] / "benchmarks" / "lockout.py")
POLICY = Policy()
START = 1.7e9
ALICE, BOB = Claim("", "alice"), Claim("", "bob")


def persist(tries, kind="person", ending=Ending(), policy=POLICY):  # noqa: B008
    """Somebody who tries again as soon as allowed. Returns the waits, the lockout and the time."""
    lockout, now, waits = Lockout(), START, []
    for visit in map(str, range(tries)):
        now += policy.wait(kind, lockout, now)
        lockout = policy.settle(kind, policy.add(kind, lockout, Strike(now, "front", visit)), visit, ending, now)
        waits.append(policy.wait(kind, lockout, now))
    return waits, lockout, now


def test_the_fifth_failure_locks_and_the_wait_doubles_up_to_a_cap():
    assert persist(12)[0] == [0, 0, 0, 0, 30, 60, 120, 240, 480, 900, 900, 900]


def test_a_day_of_prompts_without_answers_is_about_a_hundred_and_is_forgotten_in_hours():
    _, lockout, now = persist(105)
    assert now - START > 86000
    assert POLICY.add("person", lockout, Strike(now + 3 * HOUR, scored=False)).failures == 1


@settings(max_examples=40, deadline=None)
@given(st.randoms(use_true_random=True), st.sampled_from([1, 3, 40]), st.sampled_from([10, 300, 1500]))
def test_no_stranger_gets_over_30_answers_a_day_whatever_the_owners_do(rng, people, pace):
    door, now, got = SIMULATION["Door"](), START, []
    for _ in range(200):
        now += rng.expovariate(1 / pace)
        name = rng.choice([None, *map(str, range(people))])
        if rng.random() < 0.3:
            door.visit(Claim("", name), now, 1, accepted=True)
        else:
            got += [(now, name)] * (door.visit(Claim("", name), now, rng.randrange(5)) or 0)
        today = [each for moment, each in got if moment > now - DAY]
        assert len(today) <= 30
        assert today.count(name) <= 15
    assert len(got) >= 10


def test_one_person_who_fails_all_day_locks_out_nobody_else():
    for answers in (0, 1, 4):
        door = SIMULATION["Door"]()
        for step in range(600):
            door.visit(ALICE, now := START + step * 10 * (1 + step // 20), answers)
            assert door.wait(BOB, now) == 0
        assert door.wait(ALICE, now)


def test_a_burst_of_failures_costs_an_hour_and_not_a_day():
    door = SIMULATION["Door"]()
    assert [door.visit(ALICE, START, 4) for _ in range(4)] == [4, 4, 2, None]
    assert door.wait(ALICE, START) == HOUR


@pytest.mark.parametrize("kind", ["door", "anyone", "pin"])
def test_a_passer_by_every_15_minutes_cannot_hold_a_shared_lockout(kind):
    waits, lockout, now = persist(40, kind)
    assert waits[-1]
    for _ in range(8):
        lockout = POLICY.add(kind, lockout, Strike(now := now + 900, scored=False))
    assert POLICY.wait(kind, lockout, now) == 0


def test_faults_cost_no_strike_until_there_are_too_many_to_be_chance():
    assert persist(36, ending=Ending(fault=True))[0] == [0] * 34 + [30, 60]


def test_a_fault_does_not_take_back_an_answer_that_was_scored():
    assert persist(5, ending=Ending(1, fault=True))[0][-1] == 30


def test_raising_failures_raises_the_allowance_of_answers_unless_that_is_set():
    assert not any(persist(99, ending=Ending(1), policy=Policy(failures=100))[0])
    assert persist(10, ending=Ending(1), policy=Policy(failures=100, answers_per_day=30))[0][-2:] == [0, HOUR]


@pytest.mark.parametrize("jump", [60, HOUR, 365 * DAY])
def test_a_clock_that_is_set_back_neither_ends_a_wait_nor_lengthens_it(jump):
    waits, lockout, now = persist(10, ending=Ending(1))
    assert POLICY.wait("person", lockout, now - jump) == waits[-1] > 0
    assert POLICY.wait("person", lockout.at(now - jump), now - jump + waits[-1]) == 0


def test_the_simulation_refuses_no_card_holder():
    stranger = SIMULATION["Stranger"]("", 120, 4)
    assert SIMULATION["simulate"](stranger, "card", 4, 2) == (30, 0)
