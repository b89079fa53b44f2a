from collections import Counter

from vfstream.door.lockout import Policy, Strikes
from vfstream.door.rules import new_prompt

POLICY = Policy()
START = 1.7e9


def persist(tries):
    """An attacker who tries again as soon as allowed. Returns the waits, the strikes and the time."""
    strikes, now, waits = Strikes(), START, []
    for _ in range(tries):
        now += POLICY.wait(strikes, now)
        strikes = POLICY.strike(strikes, now)
        waits.append(POLICY.wait(strikes, now))
    return waits, strikes, now


def test_the_fifth_failure_locks_and_the_wait_doubles_up_to_a_cap():
    assert persist(12)[0] == [0, 0, 0, 0, 30, 60, 120, 240, 480, 900, 900, 900]


def test_a_day_of_attack_gets_about_a_hundred_tries_and_is_forgotten_in_hours():
    _, strikes, now = persist(105)
    assert now - START > 86000
    assert POLICY.strike(strikes, now + 3 * 3600).count == 1


def test_a_clock_that_is_set_back_locks_nobody_out_for_long():
    assert POLICY.wait(Strikes(50, START), START - 365 * 86400) == 0


def test_prompts_are_five_different_digits_spread_evenly_and_never_a_count():
    prompts = [new_prompt() for _ in range(20000)]
    assert all(len(set(prompt)) == 5 and prompt.isdigit() for prompt in prompts)
    assert not any(prompt in "01234567890123" or prompt in "98765432109876" for prompt in prompts)
    assert len(set(prompts)) > 14000  # 14,630 expected of 30,220 possible, give or take 50
    assert min(Counter(prompt[0] for prompt in prompts).values()) > 1600
