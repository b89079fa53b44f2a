"""Simulates people and strangers at one door under the default lockout, for docs/measurements/checks.md.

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

from vfstream.access.lockout import DAY, HOUR, PIN_SECONDS, Ending, Lockout, Policy, Strike, Subject, tries_used
from vfstream.access.rules import Claim, Rules
from vfstream.engine.prompted import MAX_PROMPTS

START = 1.8e9
VISITS_PER_DAY = 4
OWNER_REFUSED = 0.06
"""The share of an owner's visits that fail, each after all its prompts."""

ClaimOf = Callable[[str], Claim]
CLAIMS: dict[str, ClaimOf] = {
    "name": lambda name: Claim("", name),
    "nobody": lambda _: Claim(""),
    "card": lambda name: Claim("", card=name, holder=name),
    "PIN": lambda name: Claim("", pin=name, holder=name),
}


@dataclass
class Site:
    policy: Policy = field(default_factory=Policy)
    lockouts: dict[Subject, Lockout] = field(default_factory=lambda: defaultdict(Lockout))
    visits: Iterator[int] = field(default_factory=itertools.count)

    def wait(self, claim: Claim, now: float, door: str = "front", *, backoff: bool = True) -> float:
        subjects = [*Rules(door, None).subjects(claim), *([Subject("pin", door)] if claim.pin and backoff else [])]
        return max(self.policy.wait(s.kind, self.lockouts[s], door, now, backoff=backoff) for s in subjects)

    def visit(
        self, claim: Claim, now: float, answers: int, *, accepted: bool = False, fault: bool = False
    ) -> int | None:
        """With right digits, or silent for 0 answers. Returns the answers scored, or None if it was locked out."""
        policy, subjects, visit, given = self.policy, Rules("front", None).subjects(claim), str(next(self.visits)), 0
        while given < max(1, answers) and not self.wait(claim, now, backoff=not given):
            given += 1
            for s in subjects:
                tries = tries_used(s.kind, given, named=claim.kind != "anyone")
                strike = Strike(now, "front", visit, given, given == 1, tries)
                self.lockouts[s] = policy.add(s.kind, self.lockouts[s], strike)
        scored = min(given, answers)
        for s in subjects if given else ():
            if accepted:
                self.lockouts[s] = policy.accept(s.kind, self.lockouts[s], visit, now)
            else:
                self.lockouts[s] = policy.reject(s.kind, self.lockouts[s], visit, Ending(scored, fault), now)
        return scored if given else None

    def wrong_pin(self, now: float) -> bool:
        """Whether it was looked up."""
        subject = Subject("pin", "front")
        if self.policy.wait("pin", self.lockouts[subject], "front", now):
            return False
        self.lockouts[subject] = self.policy.add("pin", self.lockouts[subject], Strike(now, "front"))
        return True


@dataclass(frozen=True)
class Stranger:
    label: str
    every: float
    """Seconds between tries."""
    names: int = 1
    """How many of the site's names they take in turn; 0 to type PINs."""
    answers: int = 1
    claim: str = "name"


STRANGERS = [
    Stranger("None", DAY * 1e6),
    Stranger("Taps the names in turn every 15 minutes, and says nothing", 900, 4, 0),
    Stranger("Taps Start every 15 minutes, and says nothing", 900, 4, 0, "nobody"),
    Stranger("Answers for one name without a rest", 30),
    Stranger("Answers for all names without a rest", 30, 4),
    Stranger("Answers without a name or a rest", 30, 4, claim="nobody"),
    Stranger("Answers with a stolen card without a rest", 30, claim="card"),
    Stranger("Types a wrong PIN every 15 minutes", 900, 0),
    Stranger("Types wrong PINs without a rest", PIN_SECONDS, 0),
]


def simulate(stranger: Stranger, kind: str, people: int, days: int, seed: int = 0) -> tuple[int, float]:
    """The stranger's most scored visits or PINs in any 24 hours, and the share of visits that found a lockout.

    Where the stranger keeps to one name or card, that person's visits are left out of the share.
    """
    rng, site, names = random.Random(seed), Site(Policy(people=people)), [f"p{n}" for n in range(people)]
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
            locked = site.visit(CLAIMS[kind](name), now, MAX_PROMPTS if fails else 1, accepted=not fails) is None
            outcomes[locked] += stranger is STRANGERS[0] or stranger.names != 1 or name != names[0]
        elif stranger.names:
            got += [now] * bool(site.visit(CLAIMS[stranger.claim](next(turn)), now, stranger.answers))
        else:
            got += [now] * site.wrong_pin(now)
    most = max((bisect_left(got, moment + DAY) - index for index, moment in enumerate(got)), default=0)
    return most, outcomes[True] / outcomes.total()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--days", type=int, default=30)
    days = parser.parse_args().days
    print("| Stranger | Most tries in 24 h | Locked out, by name | Without a name | By card | By PIN |")
    print("|---|---|---|---|---|---|")
    for stranger in STRANGERS:
        span = 2 if stranger.every == PIN_SECONDS else days  # each of those days has 9,600 guesses
        results = [simulate(stranger, kind, 4, span) for kind in CLAIMS]
        shares = " | ".join(f"{share:.1%}" for _, share in results)
        print(f"| {stranger.label} | {max(most for most, _ in results)} | {shares} |")
    print("\n| People | Locked out, by name | Without a name | By card |\n|---|---|---|---|")
    for people in (30, 75, 100, 150, 200):
        shares = " | ".join(f"{simulate(STRANGERS[0], k, people, days)[1]:.1%}" for k in ("name", "nobody", "card"))
        print(f"| {people} | {shares} |")


if __name__ == "__main__":
    main()
