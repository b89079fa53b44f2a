"""Tells a new presentation of a card from the scans that a reader repeats while the card rests on it."""

import hashlib
from collections import OrderedDict
from dataclasses import dataclass

from vfstream.access.rules import Claim, card_key

REPEAT_SECONDS = 5.0
"""Scans this close together are one presentation. Readers repeat about every 2 s, and one repeat may be lost.
It must be no less than ACCEPT_SECONDS in `commit.py`."""

_MAX_CARDS = 10_000


@dataclass
class _Presentation:
    claim_id: str
    scanned: float
    """Last, in monotonic seconds."""
    turned_away: bool = False


class Presentations:
    """Those at all of a node's doors, so that they outlast a reload."""

    def __init__(self) -> None:
        self._recent: OrderedDict[str, _Presentation] = OrderedDict()

    def is_new(self, door: str, claim: Claim, now: float) -> bool:
        """For each scan."""
        name = presentation_name(door, claim)
        last = self._recent.get(name)
        if new := last is None or now - last.scanned > REPEAT_SECONDS:
            self._recent[name] = _Presentation(claim.id, now)
        elif last and not last.turned_away:
            last.scanned = now
        self._recent.move_to_end(name)
        if len(self._recent) > _MAX_CARDS:
            self._recent.popitem(last=False)
        return new

    def turned_away(self, door: str, claim: Claim, now: float) -> None:
        """The claim got no visit, through no fault of its card. If the card stays, it makes a new claim.

        The wait for that starts now, so that it outlasts the lease on this presentation.
        """
        if (last := self._recent.get(presentation_name(door, claim))) and last.claim_id == claim.id:
            last.turned_away, last.scanned = True, now


def presentation_name(door: str, claim: Claim) -> str:
    """Of its lease, which is the same on every node. The slash keeps it apart from the doors' own leases."""
    return f"{door}/{hashlib.sha256(card_key(claim.card or '').encode()).hexdigest()[:16]}"
