"""The state machine of a door, with no clock, store or engine."""

from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from vfstream.door.lockout import Subject
from vfstream.door.rules import Claim, Rules, card_key
from vfstream.door.visit import (
    Admit,
    Admitted,
    Claimed,
    EndAnswer,
    Failed,
    Listen,
    Match,
    PlaybackEnded,
    Prompt,
    Reject,
    Scored,
    SpeechStarted,
    StreamStopped,
    Tick,
    VisitStateMachine,
)
from vfstream.engine.outcome import Again, Reason, Verdict

RULES = Rules("front", frozenset({"alice", "bob"}))
CARDS = replace(RULES, claims=frozenset({"card"}), cards={card_key("04:A2"): "alice", card_key("77"): "carol"})
ALICE, DOOR = Subject("person", "alice"), Subject("door", "front")
MATCH = Verdict(Reason.MATCH, "alice", 9.0)


def visit(rules=RULES, claim=Claim("c", "alice")):  # noqa: B008
    machine = VisitStateMachine(rules)
    return machine, machine.handle(Claimed(claim, enrolled=True), 0) + machine.handle(Admitted(), 0)


def score(machine, outcome, now):
    return machine.handle(Scored(machine.visit and machine.visit.digits, outcome, now), now)


def kinds(actions):
    return [type(action) for action in actions]


def test_a_prompt_costs_a_strike_before_it_is_issued_and_a_match_ends_the_visit():
    machine, (admit, listen, prompt) = visit()
    assert admit.subjects == (ALICE, DOOR)
    assert admit.digits == listen.digits == prompt.digits
    assert score(machine, MATCH, 3) == [Match(Claim("c", "alice"), MATCH, 3, due=20)]
    assert machine.handle(Scored(prompt.digits, MATCH, 3), 3) == []


def test_a_rejection_cannot_carry_an_accept():
    with pytest.raises(ValueError, match="accepted"):
        Reject(Claim("c"), "alice", MATCH)


def test_a_late_event_of_one_answer_does_not_count_for_the_next():
    machine, (first, *_) = visit()
    score(machine, Again(prompt_ok=False), 1)
    machine.handle(Admitted(), 1)
    for event in (SpeechStarted(first.digits), StreamStopped(first.digits), Scored(first.digits, MATCH, 2)):
        assert machine.handle(event, 2) == []
    assert machine.handle(Tick(), 11) == [EndAnswer(last=True)]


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


def test_a_nameless_claim_counts_against_the_door():
    _, (admit, *_) = visit(replace(RULES, claims=frozenset({"anyone"})), Claim("c"))
    assert admit.subjects == (DOOR,)


def test_a_second_claim_is_busy_and_leaves_the_visit_alone():
    machine, _ = visit()
    (busy,) = machine.handle(Claimed(Claim("d", "bob"), True), 1)
    assert (busy.claim.id, busy.verdict.reason, busy.ends_visit) == ("d", Reason.BUSY, False)
    assert score(machine, MATCH, 2)[0].claim.id == "c"


def test_wrong_digits_cost_another_strike_right_ones_do_not_and_three_prompts_are_all():
    machine, (first, *_) = visit()
    (second,) = score(machine, Again(prompt_ok=False), 1)
    machine.handle(Admitted(), 1)
    (third,) = score(machine, Again(prompt_ok=True), 2)
    machine.handle(Admitted(), 2)
    assert (second.subjects, third.subjects) == ((ALICE, DOOR), ())
    assert len({first.digits, second.digits, third.digits}) == 3
    assert score(machine, Again(prompt_ok=True), 3) == [EndAnswer(last=True)]


def test_listening_and_expiry_start_after_playback():
    machine, actions = visit(replace(RULES, say_seconds=5))
    assert kinds(actions) == [Admit, Prompt]
    assert score(machine, MATCH, 1) == []
    assert machine.handle(PlaybackEnded(b"another", 2), 2) == []
    (listen,) = machine.handle(PlaybackEnded(f"id: {actions[1].token}".encode(), 1.9), 2)
    assert (listen.since, listen.until) == (1.9, 12)
    assert machine.handle(Tick(), 11.9) == []
    assert machine.handle(Tick(), 12) == [EndAnswer(last=True)]


def test_playback_that_never_reports_ends_by_the_clock():
    machine, _ = visit(replace(RULES, say_seconds=5))
    (listen,) = machine.handle(Tick(), 5)
    assert (listen.since, listen.playback_seconds, listen.until) == (0, 5, 15)


def test_a_visit_that_is_long_overdue_is_an_error():
    machine, _ = visit()
    assert machine.handle(Tick(), 60)[0].verdict.reason is Reason.ERROR


EVENTS = st.sampled_from(
    [
        *("claim", "claim", "playback", Admitted(), Admitted(), Admitted(Reason.LOCKED_OUT)),
        *(SpeechStarted, StreamStopped, Tick(), Again(True), Again(False), Failed(Reason.AUDIO_FAULT, "gap")),
        *(MATCH, Verdict(Reason.NO_MATCH)),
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
        elif event == "playback":
            event = PlaybackEnded(machine.visit.token.encode() if machine.visit else b"", now)
        elif event in (SpeechStarted, StreamStopped):
            event = event(machine.visit and machine.visit.digits)
        elif isinstance(event, Verdict | Again):
            event = Scored(machine.visit and machine.visit.digits, event, now)
        actions += machine.handle(event, now)
    for claim in claims:
        own = [action for action in actions if getattr(action, "claim", None) == claim]
        assert kinds(own).count(Match) + kinds(own).count(Reject) == 1
        assert kinds(own).count(Prompt) <= kinds(own).count(Admit) <= 3
        if isinstance(own[-1], Match):
            assert kinds(own).count(Listen) == kinds(own).count(Prompt) > 0
