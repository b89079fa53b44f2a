"""What may be a PIN."""

import secrets
from itertools import pairwise

from vfstream.errors import VfstreamError

MIN_PIN_DIGITS = 6
MAX_PIN_DIGITS = 16
GUESSES_PER_HIT = 150_000
"""With PINs this long, even a whole day of guesses lowers their false accept rate only a little."""


def clean_pin(typed: str) -> str:
    """No error repeats it."""
    pin = "".join(typed.split())
    if not (pin.isascii() and pin.isdigit() and MIN_PIN_DIGITS <= len(pin) <= MAX_PIN_DIGITS):
        raise VfstreamError(f"a PIN is {MIN_PIN_DIGITS} to {MAX_PIN_DIGITS} digits")
    if _is_obvious(pin):
        raise VfstreamError(
            "this PIN is among the first that anyone would guess; choose one that does not count or repeat"
        )
    return pin


def random_pin(people: int) -> str:
    """So long that a guess hits the PIN of one of that many people less than once in GUESSES_PER_HIT."""
    length = max(MIN_PIN_DIGITS, len(str(people * GUESSES_PER_HIT)))
    while True:
        if not _is_obvious(pin := f"{secrets.randbelow(10**length):0{length}}"):
            return pin


def _is_obvious(pin: str) -> bool:
    steps = {(int(second) - int(first)) % 10 for first, second in pairwise(pin)}
    return steps in ({0}, {1}, {9}) or pin[2:] == pin[:-2]
