"""How failures turn into a wait. Times are seconds since the epoch, since strikes outlive the process.

Each prompt gives a strike to the claim's subjects before it goes out, and the visit's end says what those count for.
- The backoff counts prompts that were not passed. It keeps a recording from waiting for its own digits to come up.
- The allowance counts tries, which are failures that could have opened the door. It bounds a stranger's chance.
- Wrong PINs have no allowance, which would keep residents out. They lower the false accept rate of PINs instead.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

DAY = 86400.0
HOUR = 3600.0
DOOR_TRIES = 30
"""A door's allowance for a day, by default."""
LARGE_SITE = 150
"""The number of people at which a door's default allowance has doubled, and stops growing."""
PIN_SECONDS = 9.0
"""The wait after a wrong PIN. It does not grow, since it holds up every resident."""
GUESSED_VOICE_SHARE, GUESSED_FALLBACK_SHARE = 0.75, 0.2
"""A day of guessing PINs is held to the door's false accept rate. Its two ways in each get a share of that."""

Kind = Literal["person", "holder", "door", "pin"]
"""Claims by a person's name; by that person's card or PIN; and at one door, claims with neither, and wrong PINs."""
PERSON_KINDS: tuple[Kind, ...] = ("person", "holder")
DOOR_KINDS: tuple[Kind, ...] = ("door", "pin")

_DOOR_FACTOR = 6
"""Locking a door takes this many times the strikes that lock a person, so that no one person can do it."""
_KEPT_WAITS = 100
"""A strike is kept for this many of the longest waits, which by default is about a day."""


class Subject(NamedTuple):
    """What can be locked out."""

    kind: Kind
    name: str


class Strike(NamedTuple):
    """The order of the fields is part of the stored format."""

    time: float
    door: str = ""
    visit: str = ""
    number: int = 1
    """Of the prompt in its visit."""
    backoff: bool = True
    """Whether it counts towards the backoff."""
    tries: int = 1
    """How much of the allowance it uses. The last wrong PIN of each hour holds that hour's count."""
    fault: bool = False
    """The door cut the prompt short, so it counts at that door alone."""


class Lockout(NamedTuple):
    """One subject's strikes, oldest first, and what they came to at the last one's door when they were last changed."""

    failures: float = 0.0
    updated: float = 0.0
    until: float = 0.0
    strikes: tuple[Strike, ...] = ()

    def at(self, now: float) -> "Lockout":
        """If the clock was set back, the strikes move with it, so that a wait neither ends nor grows."""
        if (ahead := self.updated - now) <= 0:
            return self
        strikes = tuple(strike._replace(time=strike.time - ahead) for strike in self.strikes)
        return Lockout(self.failures, now, self.until - ahead, strikes)

    def tries(self, now: float) -> int:
        """In the last day."""
        return sum(strike.tries for strike in self.at(now).strikes if strike.time > now - DAY)


@dataclass(frozen=True)
class Ending:
    """What a rejection means for its visit's strikes."""

    scored: int = 0
    """How many of its answers, from the first, could have opened the door."""
    fault: bool = False
    """A fault of the door ended it, not the person."""


def tries_used(kind: Kind, number: int, *, named: bool) -> int:
    """By a visit's `number`th prompt.

    A door counts a visit once, as the false accept rate does. A visit without a name counts twice, so that leaving the
    name out gives no more tries at one person's voice than naming them.
    """
    if kind != "door":
        return 1
    return 0 if number > 1 else 1 if named else 2


@dataclass(frozen=True)
class Policy:
    """The wait doubles with each strike from the `failures`th, up to a cap, and strikes fade while nobody fails."""

    failures: int = 5
    first_seconds: float = 30.0
    max_seconds: float = 900.0
    decay_seconds: float = 900.0
    """One strike is forgiven for each such stretch without a new one."""
    answers_per_day: int | None = None
    """A door's tries; a person has half as many. By default it grows with `failures` and `people`."""
    people: int = 0
    """How many are enrolled."""

    @property
    def growth(self) -> float:
        """Of a door's allowance, for the failures of many owners. Its false accept rate must shrink by as much."""
        return 1.0 if self.answers_per_day else max(1.0, 2 * min(self.people, LARGE_SITE) / LARGE_SITE)

    def wait(self, kind: Kind, lockout: Lockout, door: str, now: float, *, backoff: bool = True) -> float:
        """Seconds until the door may give the next prompt. `backoff` is False for one that follows right digits."""
        strikes = lockout.at(now).strikes
        ends = [now, self._backoff(kind, strikes, door)[1] if backoff else now]
        tries = [] if kind == "pin" else [strike.time for strike in strikes for _ in range(strike.tries)]
        daily = self._allowance(kind)
        # An hour may use two thirds of the allowance, so a burst of failures costs an hour and not a day.
        ends += [tries[-most] + span for most, span in ((daily, DAY), (daily * 2 // 3, HOUR)) if len(tries) >= most]
        return max(ends) - now

    def add(self, kind: Kind, lockout: Lockout, strike: Strike) -> Lockout:
        strikes = [*lockout.at(strike.time).strikes]
        if kind == "pin" and strikes and strikes[-1].time // HOUR == strike.time // HOUR:
            strike = strike._replace(tries=strikes[-1].tries + strike.tries)
            strikes[-1] = strikes[-1]._replace(tries=0)
        return self._summed(kind, [*strikes, strike], strike.time)

    def rate_for_pin(self, rate: float, hits: float, limit: float) -> float:
        """The false accept rate, lowered so that guessing PINs opens a door with a chance of at most `limit` a day.

        `hits` is how many PINs the day's guesses can be expected to have found. Each gives a day's answers. The rate
        stays whole until that risk is half the limit. It then falls with the square of the risk, so that any number of
        further guesses adds at most the other half.
        """
        return rate / max(1.0, 2 * hits * self._allowance("holder") * rate / limit) ** 2

    def accept(self, kind: Kind, lockout: Lockout, visit: str, now: float) -> Lockout:
        """Takes back the visit's strikes, and ends a person's backoff. The tries of other visits stay used."""
        others = [strike for strike in lockout.at(now).strikes if strike.visit != visit]
        return self._summed(kind, [s._replace(backoff=False) for s in others] if kind in PERSON_KINDS else others, now)

    def reject(self, kind: Kind, lockout: Lockout, visit: str, ending: Ending, now: float) -> Lockout:
        """The visit's prompts that got no scored answer use no try."""
        strikes = (
            s._replace(tries=0, fault=ending.fault) if s.visit == visit and s.number > ending.scored else s
            for s in lockout.at(now).strikes
        )
        return self._summed(kind, strikes, now)

    def _allowance(self, kind: Kind) -> int:
        daily = self.answers_per_day or max(DOOR_TRIES, _DOOR_FACTOR * self.failures)
        return int(daily * self.growth) if kind == "door" else daily // 2

    def _of(self, kind: Kind) -> "Policy":
        """A door's strikes are forgiven faster than a person's, so that occasional passers-by cannot lock it."""
        if kind == "door":
            return replace(self, failures=self.failures * _DOOR_FACTOR, decay_seconds=self.decay_seconds / 2)
        return Policy(self.failures, PIN_SECONDS, PIN_SECONDS, 2 * PIN_SECONDS) if kind == "pin" else self

    def _backoff(self, kind: Kind, strikes: tuple[Strike, ...], door: str) -> tuple[int, float]:
        """The count, and when its wait ends.

        Prompts that a fault cut short count at their own door, against a door's higher limit. Otherwise whoever can
        provoke faults would get any number of prompts.
        """
        policy = self._of(kind)
        count, end = policy._count(s for s in strikes if not s.fault)
        lenient = replace(policy, failures=self.failures * _DOOR_FACTOR)
        count_here, end_here = lenient._count(s for s in strikes if not s.fault or s.door == door)
        return (count_here, end_here) if end_here > end else (count, end)

    def _count(self, strikes: Iterable[Strike]) -> tuple[int, float]:
        count, last = 0, 0.0
        for strike in strikes:
            if strike.backoff:
                count, last = max(0, count - int((strike.time - last) / self.decay_seconds)), strike.time
                # The count is capped where the wait is longest, so forgiving it takes no longer after a long attack.
                count += count < self.failures or self._delay(count) < self.max_seconds
        return count, last + self._delay(count) if count >= self.failures else 0.0

    def _delay(self, count: int) -> float:
        return min(self.max_seconds, self.first_seconds * 2.0 ** min(count - self.failures, 64))

    def _summed(self, kind: Kind, strikes: Iterable[Strike], now: float) -> Lockout:
        policy = self._of(kind)
        faded = now - _KEPT_WAITS * max(policy.max_seconds, policy.decay_seconds)
        kept = tuple(s for s in strikes if (s.backoff and s.time > faded) or (s.tries and s.time > now - DAY))
        if not kept:
            return Lockout()
        door = kept[-1].door
        failures = max(self._backoff(kind, kept, door)[0], sum(strike.tries for strike in kept))
        return Lockout(failures, now, now + self.wait(kind, Lockout(0, now, now, kept), door, now), kept)
