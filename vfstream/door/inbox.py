"""What waits for one door: the events of its visit first, then claims, of which it takes a bounded number."""

import asyncio
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from vfstream.door.publisher import Outlet
from vfstream.door.rules import Claim
from vfstream.door.signals import Event, Tick
from vfstream.mqtt.messages import ClaimError, read_claim

MAX_CLAIMS = 500
"""In one burst."""
CLAIMS_PER_SECOND = 50
"""After a burst."""


@dataclass(frozen=True)
class Waiting:
    claim: Claim
    arrived: float
    problem: str | None = None
    """Why it gets an `error`."""
    taken: bool = False
    """Whether the store has its id already."""


class Inbox:
    def __init__(self, door: str, outlet: Outlet, on_claim: Callable[[], None]) -> None:
        self._door = door
        self._outlet = outlet
        self._on_claim = on_claim
        self._events: deque[Event] = deque(maxlen=100)
        self._claims: deque[Waiting] = deque()
        self._wake = asyncio.Event()
        self._allowance = float(MAX_CLAIMS)
        self._counted_at = 0.0
        self.closed = False

    @property
    def has_claims(self) -> bool:
        return bool(self._claims)

    def read(self, payload: bytes) -> None:
        """A message on the claim topic."""
        self._refill()
        try:
            self.claim(read_claim(payload, door=self._door, key=self._outlet.key, now=time.time()))
        except ClaimError as error:
            # Replies to broken claims must leave room for good ones.
            if error.claim_id is None or min(self._allowance, MAX_CLAIMS - len(self._claims)) < 0.9 * MAX_CLAIMS:
                self._outlet.dropped("malformed", f"ignored a claim: {error}")
            else:
                self.claim(Claim(error.claim_id), problem=str(error))

    def claim(self, claim: Claim, *, problem: str | None = None) -> None:
        now = self._refill()
        if self._allowance < 1 or len(self._claims) >= MAX_CLAIMS:
            self._outlet.dropped("claim_flood", "ignored claims, which flood this door")
            return
        self._allowance -= 1
        self._claims.append(Waiting(claim, now, problem))
        self._on_claim()
        self._wake.set()

    def orphan(self, claim_id: str) -> None:
        """A claim that an earlier run took up and never decided."""
        self._claims.append(Waiting(Claim(claim_id), 0.0, "the daemon ended during the visit", taken=True))
        self._wake.set()

    def put(self, event: Event) -> None:
        self._events.append(event)
        self._wake.set()

    def forget_events(self) -> None:
        """They belong to a visit that has ended."""
        self._events.clear()

    def close(self) -> None:
        self.closed = True
        self._wake.set()

    async def get(self, deadline: float | None) -> Event | Waiting | None:
        """A Tick at the deadline, and None once the inbox is closed and empty."""
        while True:
            if self._events:
                return self._events.popleft()
            if deadline is not None and time.monotonic() >= deadline:
                return Tick()
            if self._claims:
                return self._claims.popleft()
            if self.closed:
                return None
            self._wake.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout_at(deadline):
                    await self._wake.wait()

    def _refill(self) -> float:
        now = time.monotonic()
        self._allowance = min(MAX_CLAIMS, self._allowance + (now - self._counted_at) * CLAIMS_PER_SECOND)
        self._counted_at = now
        return now
