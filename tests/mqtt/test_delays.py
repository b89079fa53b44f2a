import pytest

from vfstream.mqtt.delays import Delays


def test_a_broker_that_answers_steadily_delays_nothing():
    delays = Delays()
    for now in range(100):
        assert not delays.stalled(now)
        delays.answered(now)
        assert not delays.may_have_waited(f"topic {now}", 1, now)


def test_all_that_follows_a_stall_at_once_may_have_waited():
    delays = Delays()
    delays.answered(0)
    assert [delays.stalled(now) for now in (3, 8, 8.1)] == [False, True, False]
    assert [delays.may_have_waited("a", 0, now) for now in (8, 9, 11)] == [True, True, False]


@pytest.mark.parametrize(("qos", "back", "waited"), [(1, 50, True), (1, 125, True), (0, 50, False), (1, 600, False)])
def test_what_a_sender_resends_when_it_is_back_may_have_waited_and_its_next_message_has_not(qos, back, waited):
    delays = Delays()
    delays.may_have_waited("reader", qos, -60)
    delays.interrupted(0)
    delays.may_have_waited("another", qos, 10)
    assert [delays.may_have_waited("reader", qos, back + later) for later in (0, 0.1, 3)] == [waited, waited, False]
