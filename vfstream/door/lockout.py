"""How failures turn into a wait. Times are seconds since the epoch, since the counts outlive the process."""

from dataclasses import dataclass
from typing import Literal, NamedTuple


class Subject(NamedTuple):
    """What can be locked out."""

    kind: Literal["person", "door"]
    name: str


@dataclass(frozen=True)
class Strikes:
    count: int = 0
    time: float = 0.0
    """When the last one was given."""


@dataclass(frozen=True)
class Policy:
    """The wait doubles with each strike from the `failures`th, up to a cap, and strikes fade while nobody fails.

    The cap and the fading keep a passer-by from shutting the owners out.
    """

    failures: int = 5
    first_seconds: float = 30.0
    max_seconds: float = 900.0
    decay_seconds: float = 900.0
    """One strike is forgiven for each such stretch without a new one."""
    answers_per_day: int | None = None

    def wait(self, strikes: Strikes, now: float) -> float:
        """Seconds until the next try is allowed."""
        if strikes.count < self.failures:
            return 0.0
        return max(0.0, self._delay(strikes.count) - _since(strikes, now))

    def strike(self, strikes: Strikes, now: float) -> Strikes:
        count = max(0, strikes.count - int(_since(strikes, now) / self.decay_seconds))
        # Counting on past the cap would only let a long attack outlast its attacker.
        capped = count >= self.failures and self._delay(count) >= self.max_seconds
        return Strikes(count if capped else count + 1, now)

    def _delay(self, count: int) -> float:
        return min(self.max_seconds, self.first_seconds * 2.0 ** min(count - self.failures, 64))


def _since(strikes: Strikes, now: float) -> float:
    # A clock that is set back by a year must not lock anyone out for a year.
    return abs(now - strikes.time)
