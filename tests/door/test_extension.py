"""An answer's time, in the state machine."""

from vfstream.access.rules import Claim, Rules
from vfstream.access.visit import (
    Admitted,
    Claimed,
    EndAnswer,
    Extend,
    RightSoFar,
    SpeechStarted,
    StreamStopped,
    Tick,
    VisitStateMachine,
)

CLAIM = Claim("c", "alice")


def prompted(say_seconds=0, **options):
    machine = VisitStateMachine(Rules("front", None, say_seconds=say_seconds), lambda: "52860", **options)
    machine.handle(Claimed(CLAIM), 0)
    machine.handle(Admitted(), 0)
    return machine


def test_right_digits_extend_the_time_up_to_a_limit():
    machine = prompted()
    assert machine.handle(RightSoFar("52860"), 2) == []
    assert machine.handle(RightSoFar("19374"), 9) == []
    assert machine.handle(SpeechStarted("52860"), 9) == [Extend(CLAIM, 12)]
    for now in range(11, 30, 4):
        assert machine.handle(Tick(), now) == []
        assert machine.handle(RightSoFar("52860"), now) == [Extend(CLAIM, min(now + 5, 30))]
    assert machine.handle(RightSoFar("52860"), 29.9) == []
    assert machine.handle(Tick(), 30) == [EndAnswer(last=False)]
    assert machine.handle(RightSoFar("52860"), 30) == []


def test_a_stream_that_stops_ends_the_answer_unless_it_is_right_so_far():
    machine = prompted()
    machine.handle(SpeechStarted("52860"), 1)
    assert machine.handle(StreamStopped("52860", right_so_far=True), 3) == []
    assert machine.handle(StreamStopped("52860"), 6) == [EndAnswer(last=False)]


def test_where_no_report_can_come_listening_reaches_back_to_the_prompt():
    machine = prompted(5, playback_reported=False)
    (listen,) = machine.handle(Tick(), 1.5)
    assert (listen.since, listen.playback_seconds, listen.until) == (0, 5, 15)
