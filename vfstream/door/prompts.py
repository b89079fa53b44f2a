"""Digits for a person to say."""

import secrets
from itertools import pairwise

PROMPT_DIGITS = 5


def new_prompt() -> str:
    """Five different digits that nobody can foresee, and that counting up or down does not answer."""
    while True:
        digits = secrets.SystemRandom().sample(range(10), PROMPT_DIGITS)
        if {(second - first) % 10 for first, second in pairwise(digits)} not in ({1}, {9}):
            return "".join(map(str, digits))
