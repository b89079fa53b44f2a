"""The state machine of a door, with no clock, store or engine."""

from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from vfstream.door.lockout import Subject
from vfstream.door.rules import Claim, Rules, card_key
from vfstream.door.signals import (
    Admit,
    Admitted,
    Ask,
    Claimed,
    Conclude,
    Decide,
    Failed,
    Listen,
    Spoken,
    Stopped,
    Tick,
)
from vfstream.door.visit import VisitStateMachine
from vfstream.engine.outcome import Again, Reason, Verdict

RULES = Rules("front", frozenset({"alice", "bob"}))
CARDS = replace(RULES, claims=frozenset({"card"}), cards={card_key("04:A2"): "alice", card_key("77"): "carol"})
ALICE, DOOR = Subject("person", "alice"), Subject("door", "front")
MATCH = Verdict(Reason.MATCH, "alice", 9.0)


def visit(rules=RULES, claim=Claim("c", "alice")):  # noqa: B008
    machine = VisitStateMachine(rules)
    return machine, machine.handle(Claimed(claim, enrolled=True), 0) + machine.handle(Admitted(), 0)


def kinds(actions):
    return [type(action) for action in actions]


def test_a_prompt_is_paid_for_then_issued_and_an_accept_forgives():
    machine, (admit, listen, ask) = visit()
    assert admit.subjects == (ALICE, DOOR)
    assert admit.digits == listen.digits == ask.digits
    (decide,) = machine.handle(MATCH, 3)
    assert (decide.verdict, decide.forgiven) == (MATCH, (ALICE, DOOR))
    assert machine.handle(MATCH, 3) == []


@pytest.mark.parametrize(
    ("rules", "claim", "enrolled", "reason"),
    [
        (RULES, Claim("c", "carol"), True, Reason.NOT_ALLOWED),
        (RULES, Claim("c", "alice"), False, Reason.UNKNOWN_SPEAKER),
        (RULES, Claim("c"), False, Reason.NOT_ALLOWED),
        (RULES, Claim("c", card="04A2"), True, Reason.NOT_ALLOWED),
        (CARDS, Claim("c", "alice"), True, Reason.NOT_ALLOWED),
        (CARDS, Claim("c", card="99"), False, Reason.UNKNOWN_SPEAKER),
        (CARDS, Claim("c", card="77"), True, Reason.NOT_ALLOWED),
        (CARDS, Claim("c", "bob", "04A2"), True, Reason.NOT_ALLOWED),
    ],
)
def test_refusals_issue_no_prompt(rules, claim, enrolled, reason):
    (decide,) = VisitStateMachine(rules).handle(Claimed(claim, enrolled), 0)
    assert decide.verdict.reason is reason


def test_a_card_is_exempt_from_the_doors_lockout_only():
    _, (admit, *_) = visit(CARDS, Claim("c", card="04-a2"))
    assert admit.subjects == (ALICE,)


def test_a_nameless_claim_counts_against_the_door_and_admits_only_the_allowed():
    machine, (admit, *_) = visit(replace(RULES, claims=frozenset({"anyone"})), Claim("c"))
    assert admit.subjects == (DOOR,)
    assert machine.handle(replace(MATCH, speaker="carol"), 1)[0].verdict.reason is Reason.NOT_ALLOWED


def test_a_second_claim_is_busy_and_leaves_the_visit_alone():
    machine, _ = visit()
    (busy,) = machine.handle(Claimed(Claim("d", "bob"), True), 1)
    assert (busy.claim.id, busy.verdict.reason, busy.ends_visit) == ("d", Reason.BUSY, False)
    assert machine.handle(MATCH, 2)[0].claim.id == "c"


def test_wrong_digits_cost_another_strike_right_ones_do_not_and_three_prompts_are_all():
    machine, (first, *_) = visit()
    (second,) = machine.handle(Again(prompt_ok=False), 1)
    machine.handle(Admitted(), 1)
    (third,) = machine.handle(Again(prompt_ok=True), 2)
    machine.handle(Admitted(), 2)
    assert (second.subjects, third.subjects) == ((ALICE, DOOR), ())
    assert len({first.digits, second.digits, third.digits}) == 3
    assert machine.handle(Again(prompt_ok=True), 3) == [Conclude(last=True)]


def test_listening_and_expiry_start_after_playback():
    machine, actions = visit(replace(RULES, say_seconds=5))
    assert kinds(actions) == [Admit, Ask]
    assert machine.handle(MATCH, 1) == []
    assert kinds(machine.handle(Spoken(), 2)) == [Listen]
    assert machine.handle(Tick(), 11.9) == []
    assert machine.handle(Tick(), 12) == [Conclude(last=True)]


def test_playback_that_never_reports_ends_by_the_clock():
    machine, _ = visit(replace(RULES, say_seconds=5))
    assert kinds(machine.handle(Tick(), 5)) == [Listen]


@pytest.mark.parametrize("event", [MATCH, Tick(heard_speech=True)])
def test_nothing_opens_long_after_the_prompt_expired(event):
    machine, _ = visit()
    assert machine.handle(event, 60)[0].verdict.reason is Reason.ERROR


EVENTS = st.sampled_from(
    [
        *("claim", "claim", Admitted(), Admitted(), Admitted(Reason.LOCKED_OUT), Spoken(), Stopped()),
        *(Tick(), Tick(True), Again(True), Again(False), Failed(Reason.AUDIO_FAULT, "gap")),
        *(MATCH, replace(MATCH, speaker="bob"), Verdict(Reason.NO_MATCH)),
    ]
)


@settings(max_examples=300)
@given(st.lists(st.tuples(EVENTS, st.sampled_from([0, 0, 1, 6])), min_size=20, max_size=60), st.sampled_from([0, 5]))
def test_invariants_hold_for_any_order_of_events(steps, say_seconds):
    machine, now, claims, actions = VisitStateMachine(replace(RULES, say_seconds=say_seconds)), 0, [], []
    for event, wait in [*steps, (Failed(Reason.ERROR, "end"), 0)]:
        now += wait
        if event == "claim":
            claims.append(Claim(str(len(claims)), "alice"))
            event = Claimed(claims[-1], True)
        actions += machine.handle(event, now)
    for claim in claims:
        own = [action for action in actions if getattr(action, "claim", None) == claim]
        assert kinds(own).count(Decide) == 1
        assert kinds(own).count(Ask) <= kinds(own).count(Admit) <= 3
        if own[-1].verdict.accepted:
            assert own[-1].speaker == "alice"
            assert kinds(own).count(Listen) == kinds(own).count(Ask) > 0
