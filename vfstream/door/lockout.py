"""How failures turn into a wait. Times are seconds since the epoch, since strikes outlive the process.

Each prompt gives a strike to the claim's subjects before it goes out. When the visit ends, `Policy.settle` takes back
what should not count. Two rules turn strikes into a wait:
- A backoff, for prompts that were not passed. It keeps a recording from waiting for its own digits to come up.
- An allowance of answers that were scored, for a day and for an hour. It bounds a stranger's chance of an accept.
"""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

DAY = 86400.0
HOUR = 3600.0
ANSWERS_PER_DAY = 30
MAX_STRIKES = 1000
"""Kept for each subject. A limit above this never locks."""

Kind = Literal["person", "holder", "door", "anyone", "pin"]
"""Claims by a person's name; by that person's card or PIN; and at one door, all claims without a card or a PIN, the
nameless ones, and wrong PINs."""
PERSON_KINDS: tuple[Kind, ...] = ("person", "holder")
DOOR_KINDS: tuple[Kind, ...] = ("door", "anyone", "pin")

_DOOR_FACTOR = 6
"""A door bears this many times a person's strikes, so that no one person can lock it."""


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
    scored: bool = True
    """Whether it counts towards the allowance of answers."""
    excused: bool = False
    """The door failed, so it counts only towards the number of such excuses."""


class Lockout(NamedTuple):
    """One subject's strikes, oldest first, and what they came to when they were last changed."""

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


@dataclass(frozen=True)
class Ending:
    """What a visit's end means for its strikes."""

    scored: int = 0
    """How many of its answers, from the first, could have opened the door."""
    fault: bool = False
    """The door cut it short, through no doing of the person's."""
    void: bool = False
    """None of its strikes count."""
    recognised: bool = False
    """The subject has proved who they are, which ends their backoff."""


@dataclass(frozen=True)
class Policy:
    """The wait doubles with each strike from the `failures`th, up to a cap, and strikes fade while nobody fails."""

    failures: int = 5
    first_seconds: float = 30.0
    max_seconds: float = 900.0
    decay_seconds: float = 900.0
    """One strike is forgiven for each such stretch without a new one."""
    answers_per_day: int | None = None
    """At a door; half as many for one name. By default it grows with `failures`."""

    def wait(self, kind: Kind, lockout: Lockout, now: float, *, backoff: bool = True) -> float:
        """Seconds until the next prompt is allowed. `backoff` is False for one that follows right digits."""
        strikes = lockout.at(now).strikes
        ends = [now, self._of(kind)._backoff(strikes)[1] if backoff else now]
        scored = [strike.time for strike in strikes if strike.scored]
        daily = self._door_answers if kind == "door" else self._door_answers // 2
        # With a third held back, a burst of failures costs an hour and not a day.
        ends += [scored[-most] + span for most, span in ((daily, DAY), (daily * 2 // 3, HOUR)) if len(scored) >= most]
        return max(ends) - now

    def add(self, kind: Kind, lockout: Lockout, strike: Strike) -> Lockout:
        return self._summed(kind, [*lockout.at(strike.time).strikes, strike], strike.time)

    def settle(self, kind: Kind, lockout: Lockout, visit: str, ending: Ending, now: float) -> Lockout:
        """Only this visit's strikes are taken back, so an owner's accept gives a stranger no further answers."""
        before = lockout.at(now).strikes
        # Whoever can provoke a fault would otherwise get any number of prompts.
        excuse = ending.fault and sum(s.excused and s.time > now - DAY for s in before) < self._door_answers
        strikes = []
        for strike in before:
            if strike.visit != visit:
                strikes.append(strike._replace(backoff=False) if ending.recognised else strike)
            elif not ending.void:
                if strike.number > ending.scored:
                    strike = strike._replace(scored=False, backoff=strike.backoff and not excuse, excused=excuse)
                strikes.append(strike)
        return self._summed(kind, strikes, now)

    @property
    def _door_answers(self) -> int:
        return self.answers_per_day or max(ANSWERS_PER_DAY, _DOOR_FACTOR * self.failures)

    def _of(self, kind: Kind) -> "Policy":
        """What many people share fades faster, so that an occasional passer-by cannot keep it locked."""
        if kind == "door":
            return replace(self, failures=self.failures * _DOOR_FACTOR, decay_seconds=self.decay_seconds / _DOOR_FACTOR)
        return replace(self, decay_seconds=self.decay_seconds / 2) if kind in DOOR_KINDS else self

    def _backoff(self, strikes: tuple[Strike, ...]) -> tuple[int, float]:
        """The count, and when its wait ends."""
        count, last = 0, 0.0
        for strike in strikes:
            if strike.backoff:
                count, last = max(0, count - int((strike.time - last) / self.decay_seconds)), strike.time
                # Counting on past the cap would only let a long attack outlast its attacker.
                count += count < self.failures or self._delay(count) < self.max_seconds
        return count, last + self._delay(count) if count >= self.failures else 0.0

    def _delay(self, count: int) -> float:
        return min(self.max_seconds, self.first_seconds * 2.0 ** min(count - self.failures, 64))

    def _summed(self, kind: Kind, strikes: list[Strike], now: float) -> Lockout:
        faded = now - max(DAY, self.decay_seconds * (self.failures + 16))
        kept = [
            s for s in strikes if (s.backoff and s.time > faded) or ((s.scored or s.excused) and s.time > now - DAY)
        ]
        if not kept:
            return Lockout()
        lockout = Lockout(0, now, now, tuple(kept[-MAX_STRIKES:]))
        failures = max(self._of(kind)._backoff(lockout.strikes)[0], sum(strike.scored for strike in lockout.strikes))
        return lockout._replace(failures=failures, until=now + self.wait(kind, lockout, now))
