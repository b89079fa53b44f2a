"""Simulates people and strangers at one door under the default lockout, and prints the tables of docs/lockout.md.

It runs the doors' own policy and choice of subjects on a simulated clock. Verdicts are drawn at random.
"""

import argparse
import heapq
import itertools
import random
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from vfstream.door.lockout import DAY, HOUR, PERSON_KINDS, Ending, Lockout, Strike, Subject
from vfstream.door.rules import Claim, Rules
from vfstream.engine.attempt import MAX_PROMPTS

START = 1.8e9
VISITS_PER_DAY = 4
OWNER_REFUSED = 0.06
"""The share of an owner's visits that fail, each after all its prompts."""

ClaimOf = Callable[[str], Claim]
CLAIMS: dict[str, ClaimOf] = {
    "name": lambda name: Claim("", name),
    "card": lambda name: Claim("", card=name, holder=name),
    "PIN": lambda name: Claim("", pin=name, holder=name),
}


@dataclass
class Door:
    rules: Rules = field(default_factory=lambda: Rules("front", None))
    lockouts: dict[Subject, Lockout] = field(default_factory=lambda: defaultdict(Lockout))
    visits: Iterator[int] = field(default_factory=itertools.count)

    def wait(self, claim: Claim, now: float, *, backoff: bool = True) -> float:
        subjects = [*self.rules.subjects(claim), *([Subject("pin", "front")] if claim.pin and backoff else [])]
        return max(self.rules.lockout.wait(s.kind, self.lockouts[s], now, backoff=backoff) for s in subjects)

    def visit(self, claim: Claim, now: float, answers: int, *, accepted: bool = False) -> int | None:
        """With right digits, or silent for 0 answers. Returns the answers scored, or None if it was locked out."""
        policy, subjects, visit, given = self.rules.lockout, self.rules.subjects(claim), str(next(self.visits)), 0
        while given < max(1, answers) and not self.wait(claim, now, backoff=not given):
            given += 1
            for s in subjects:
                self.lockouts[s] = policy.add(s.kind, self.lockouts[s], Strike(now, "front", visit, given, given == 1))
        scored = min(given, answers)
        for s in subjects if given else ():
            ending = Ending(scored, void=accepted, recognised=accepted and s.kind in PERSON_KINDS)
            self.lockouts[s] = policy.settle(s.kind, self.lockouts[s], visit, ending, now)
        return scored if given else None

    def wrong_pin(self, now: float) -> int | None:
        subject, policy = Subject("pin", "front"), self.rules.lockout
        if policy.wait("pin", self.lockouts[subject], now):
            return None
        self.lockouts[subject] = policy.add("pin", self.lockouts[subject], Strike(now, scored=False))
        return 1


@dataclass(frozen=True)
class Stranger:
    label: str
    every: float
    """Seconds between tries."""
    names: int = 1
    """How many of the site's names they take in turn; 0 to type PINs."""
    answers: int = MAX_PROMPTS
    card: bool = False


STRANGERS = [
    Stranger("None", DAY * 1e6),
    Stranger("Taps the names in turn every 15 minutes, and says nothing", 900, 4, 0),
    Stranger("Answers for one name every 15 minutes", 900, 1, 1),
    Stranger("Answers for the names in turn every 15 minutes", 900, 4, 1),
    Stranger("Answers for one name without a rest", 30),
    Stranger("Answers for all names without a rest", 30, 4),
    Stranger("Answers with a stolen card without a rest", 30, card=True),
    Stranger("Types a wrong PIN every 15 minutes", 900, 0),
    Stranger("Types wrong PINs without a rest", 30, 0),
]


def simulate(stranger: Stranger, kind: str, people: int, days: int, seed: int = 0) -> tuple[int, float]:
    """The most that the stranger got in any 24 hours, and the share of visits that found a lockout.

    Where the stranger keeps to one name or card, that person's visits are left out of the share.
    """
    rng, door, names = random.Random(seed), Door(), [f"p{n}" for n in range(people)]
    owners = sorted(
        (START + day * DAY + rng.uniform(7 * HOUR, 23 * HOUR), name)
        for day in range(days)
        for name in names * VISITS_PER_DAY
    )
    tries = ((START + n * stranger.every, "") for n in range(1, int(days * DAY / stranger.every)))
    got: list[float] = []
    outcomes = Counter[bool]()
    turn = itertools.cycle(names[: stranger.names])
    for now, name in heapq.merge(owners, tries):
        if name:
            fails = rng.random() < OWNER_REFUSED
            locked = door.visit(CLAIMS[kind](name), now, MAX_PROMPTS if fails else 1, accepted=not fails) is None
            outcomes[locked] += stranger is STRANGERS[0] or stranger.names != 1 or name != names[0]
        elif stranger.names:
            claim = CLAIMS["card" if stranger.card else "name"](next(turn))
            got += [now] * (door.visit(claim, now, stranger.answers) or 0)
        else:
            got += [now] * (door.wrong_pin(now) or 0)
    most = max((bisect_left(got, moment + DAY) - index for index, moment in enumerate(got)), default=0)
    return most, outcomes[True] / outcomes.total()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--days", type=int, default=30)
    days = parser.parse_args().days
    print("| Stranger | Most tries in 24 h | Locked out, by name | By card | By PIN |\n|---|---|---|---|---|")
    for stranger in STRANGERS:
        results = [simulate(stranger, kind, 4, days) for kind in CLAIMS]
        shares = " | ".join(f"{share:.1%}" for _, share in results)
        print(f"| {stranger.label} | {max(most for most, _ in results)} | {shares} |")
    for people in (10, 30, 100):
        shares = ", ".join(
            f"{simulate(STRANGERS[0], kind, people, days)[1]:.1%} by {kind}" for kind in ("name", "card")
        )
        print(f"{people} people and no stranger: {shares}")


if __name__ == "__main__":
    main()
