"""The state machine of a door, with no clock, store or engine."""

from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from vfstream.access.lockout import Ending
from vfstream.access.rules import Claim, Rules
from vfstream.access.visit import (
    Admit,
    Admitted,
    Cancelled,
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
CARD = Claim("card", card="04A2", holder="bob")
MATCH = Verdict(Reason.MATCH, "alice", 9.0)


def visit(rules=RULES, claim=Claim("c", "alice")):  # noqa: B008
    machine = VisitStateMachine(rules)
    return machine, machine.handle(Claimed(claim), 0) + machine.handle(Admitted(), 0)


def score(machine, outcome, now):
    return machine.handle(Scored(machine.visit and machine.visit.digits, outcome, now), now)


def kinds(actions):
    return [type(action) for action in actions]


def test_a_prompt_costs_a_strike_before_it_is_issued_and_a_match_ends_the_visit():
    machine, (admit, listen, prompt) = visit()
    assert (admit.number, admit.backoff) == (1, True)
    assert admit.digits == listen.digits == prompt.digits
    assert score(machine, MATCH, 3) == [Match(Claim("c", "alice"), MATCH, 3, due=20)]
    assert machine.handle(Scored(prompt.digits, MATCH, 3), 3) == []


def test_a_rejection_cannot_carry_an_accept():
    with pytest.raises(ValueError, match="accepted"):
        Reject(Claim("c"), MATCH)


def test_a_late_event_of_one_answer_does_not_count_for_the_next():
    machine, (first, *_) = visit()
    score(machine, Again(prompt_ok=False), 1)
    machine.handle(Admitted(), 1)
    for event in (SpeechStarted(first.digits), StreamStopped(first.digits), Scored(first.digits, MATCH, 2)):
        assert machine.handle(event, 2) == []
    assert machine.handle(Tick(), 11) == [EndAnswer(last=True)]


def test_a_refused_claim_gets_no_prompt_and_no_strike():
    (reject,) = VisitStateMachine(RULES).handle(Claimed(CARD, Reason.LOCKED_OUT, wait_seconds=9), 0)
    assert (reject.verdict.reason, reject.wait_seconds, reject.ending) == (Reason.LOCKED_OUT, 9, None)


def test_a_card_takes_the_door_over_from_a_name_but_not_from_a_card():
    machine, _ = visit()
    assert kinds(machine.handle(Claimed(CARD, Reason.NOT_ALLOWED), 1)) == [Reject]
    assert machine.visit.claim.id == "c"
    ended, admit = machine.handle(Claimed(CARD), 1)
    assert (ended.claim.id, ended.verdict.reason, ended.ending) == ("c", Reason.BUSY, Ending(0, fault=True))
    assert admit.claim is CARD
    for claim in (Claim("d", "alice"), replace(CARD, id="e")):
        (busy,) = machine.handle(Claimed(claim), 2)
        assert (busy.claim, busy.verdict.reason) == (claim, Reason.BUSY)


def test_a_pass_matches_without_a_prompt():
    machine = VisitStateMachine(RULES)
    (match,) = machine.handle(Claimed(CARD, card_only=True), 1)
    assert (match.verdict, machine.visit) == (Verdict(Reason.CARD_ONLY, "bob"), None)


@pytest.mark.parametrize(
    ("events", "reason", "ending"),
    [
        ([Cancelled("another"), Cancelled("c")], Reason.CANCELLED, Ending(0)),
        ([Tick(), Verdict(Reason.NO_SPEECH)], Reason.NO_SPEECH, Ending(0)),
        ([Verdict(Reason.NO_MATCH)], Reason.NO_MATCH, Ending(1)),
        ([Again(True), Admitted(), Verdict(Reason.NO_MATCH)], Reason.NO_MATCH, Ending(2)),
        ([Again(True), Admitted(), Tick(), Verdict(Reason.NO_MATCH)], Reason.NO_MATCH, Ending(1)),
        ([Again(True), Admitted(Reason.LOCKED_OUT), Verdict(Reason.NO_MATCH)], Reason.NO_MATCH, Ending(1)),
        ([Again(True), Admitted(), Failed(Reason.AUDIO_FAULT, "gap")], Reason.AUDIO_FAULT, Ending(1, fault=True)),
        ([Verdict(Reason.ERROR)], Reason.ERROR, Ending(0, fault=True)),
    ],
)
def test_an_ending_counts_every_answer_that_could_have_opened_the_door(events, reason, ending):
    machine, _ = visit()
    for event in events:
        now = machine.deadline
        actions = score(machine, event, now) if isinstance(event, Verdict | Again) else machine.handle(event, now)
    assert (actions[0].verdict.reason, actions[0].ending) == (reason, ending)


def test_a_second_claim_is_busy_and_leaves_the_visit_alone():
    machine, _ = visit()
    (busy,) = machine.handle(Claimed(Claim("d", "bob")), 1)
    assert (busy.claim.id, busy.verdict.reason, busy.ends_visit) == ("d", Reason.BUSY, False)
    assert score(machine, MATCH, 2)[0].claim.id == "c"


def test_only_wrong_digits_add_to_the_backoff_and_four_prompts_are_all():
    machine, (first, *_) = visit()
    (second,) = score(machine, Again(prompt_ok=False), 1)
    machine.handle(Admitted(), 1)
    (third,) = score(machine, Again(prompt_ok=True), 2)
    machine.handle(Admitted(), 2)
    assert [(admit.number, admit.backoff) for admit in (second, third)] == [(2, True), (3, False)]
    assert len({first.digits, second.digits, third.digits}) == 3
    assert kinds(score(machine, Again(prompt_ok=True), 3) + machine.handle(Admitted(), 3)) == [Admit, Listen, Prompt]
    assert score(machine, Again(prompt_ok=True), 4) == [EndAnswer(last=True)]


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
        *(Cancelled(), MATCH, Verdict(Reason.NO_MATCH)),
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
            event = Claimed(claims[-1])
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
        assert kinds(own).count(Prompt) <= kinds(own).count(Admit) <= 4
        if isinstance(own[-1], Match):
            assert kinds(own).count(Listen) == kinds(own).count(Prompt) > 0
