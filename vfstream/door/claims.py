"""The claims that wait for one door, of which it takes a bounded number."""

import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

from vfstream.access.rules import Claim
from vfstream.door.publisher import DoorPublisher
from vfstream.mqtt.messages import ClaimError, read_claim

MAX_CLAIMS = 500
"""In one burst."""
CLAIMS_PER_SECOND = 50
"""After a burst."""


@dataclass(frozen=True)
class QueuedClaim:
    claim: Claim
    arrived: float
    problem: str | None = None
    """Why it gets an `error`."""
    registered: bool = False
    """Whether the store has its id already."""
    scanned: bool = False
    """Whether it is from the card reader. Each node gives such a claim an id of its own."""
    may_have_waited: bool = False
    """Through a stall of the broker or a reconnection. Only a prompt can then show that somebody is still there."""


class ClaimQueue:
    def __init__(self, door: str, publisher: DoorPublisher, on_claim: Callable[[], None]) -> None:
        self.waiting: deque[QueuedClaim] = deque()
        self._door = door
        self._publisher = publisher
        self._on_claim = on_claim
        self._allowance = float(MAX_CLAIMS)
        self._counted_at = 0.0

    def read(self, payload: bytes, *, may_have_waited: bool) -> None:
        """A message on the claim topic."""
        self._refill()
        try:
            claim = read_claim(payload, door=self._door, key=self._publisher.key, now=time.time())
            self.put(claim, may_have_waited=may_have_waited)
        except ClaimError as error:
            # Replies to broken claims must leave room for good ones.
            if error.claim_id is None or min(self._allowance, MAX_CLAIMS - len(self.waiting)) < 0.9 * MAX_CLAIMS:
                self._publisher.dropped("malformed", f"ignored a claim: {error}")
            else:
                self.put(Claim(error.claim_id), problem=str(error))

    def put(
        self, claim: Claim, *, problem: str | None = None, scanned: bool = False, may_have_waited: bool = False
    ) -> None:
        """As if it had come over MQTT with a good signature."""
        now = self._refill()
        if self._allowance < 1 or len(self.waiting) >= MAX_CLAIMS:
            self._publisher.dropped("claim_flood", "ignored claims, which flood this door")
            return
        self._allowance -= 1
        self.waiting.append(QueuedClaim(claim, now, problem, scanned=scanned, may_have_waited=may_have_waited))
        self._on_claim()

    def put_undecided(self, claim_id: str) -> None:
        """A claim that an earlier run took up and never decided."""
        self.waiting.append(QueuedClaim(Claim(claim_id), 0.0, "the daemon ended during the visit", registered=True))
        self._on_claim()

    def _refill(self) -> float:
        now = time.monotonic()
        self._allowance = min(MAX_CLAIMS, self._allowance + (now - self._counted_at) * CLAIMS_PER_SECOND)
        self._counted_at = now
        return now
