"""Whom a voice is compared with: the candidates, and other people of the site."""

from collections.abc import Iterable
from typing import NamedTuple

from vfstream.engine.engine import MAX_COHORT
from vfstream.engine.voiceprint import Voiceprint
from vfstream.errors import EnrolmentError, VfstreamError
from vfstream.people.voiceprints import Voiceprints
from vfstream.store import Store
from vfstream.store.vault import Stamp
from vfstream.text import canonical, is_name

MAX_CANDIDATES = 10_000

Names = str | Iterable[str] | None
"""One person, several, or None for everyone enrolled."""


class Candidates(NamedTuple):
    stamps: dict[str, Stamp]
    candidates: dict[str, Voiceprint]
    others: list[Voiceprint]
    other_names: list[str]


class CandidateLoader:
    def __init__(self, store: Store, voiceprints: Voiceprints) -> None:
        self._roster = store.roster
        self._voiceprints = voiceprints
        self._eldest: tuple[int | None, list[Stamp]] = (None, [])

    def draw(self, names: Names) -> Candidates:
        """The others are the longest enrolled: the same for nearly every claim, however large the site."""
        eldest = self._longest_enrolled()
        stamps = self._find(names)
        if not stamps:
            return Candidates({}, {}, [], [])
        # While a thread rebuilds everyone, a door waits for one voiceprint at most and goes without the rest.
        patient = not self._voiceprints.in_background
        known = self._voiceprints.gather(stamps, rebuilds=len(stamps) if patient else 1)
        if not known and (failure := self._voiceprints.failure(stamps[0])):
            raise EnrolmentError(failure)
        claimed = {stamp.name for stamp in stamps}
        rest = [stamp for stamp in eldest if stamp.name not in claimed][:MAX_COHORT]
        others = self._voiceprints.gather(rest, rebuilds=len(rest) if patient else 0)
        return Candidates(
            {stamp.name: stamp for stamp, _ in known},
            {stamp.name: voiceprint for stamp, voiceprint in known},
            [voiceprint for _, voiceprint in others],
            [stamp.name for stamp, _ in others],
        )

    def version(self) -> tuple[int, int]:
        """Changes whenever a lineup might."""
        return self._roster.revision(), self._voiceprints.rebuilt

    def _longest_enrolled(self) -> list[Stamp]:
        seen, eldest = self._eldest
        if (revision := self._roster.revision()) != seen:
            self._voiceprints.forget_changed()
            eldest = self._roster.stamps(limit=2 * MAX_COHORT)
            self._eldest = revision, eldest
        return eldest

    def _find(self, names: Names) -> list[Stamp]:
        if isinstance(names, str):
            return [stamp] if (stamp := self._roster.stamp(names)) else []
        among = None if names is None else set(filter(is_name, map(canonical, names)))
        if among is None or len(among) <= MAX_CANDIDATES:
            stamps = self._roster.stamps(among=among, limit=MAX_CANDIDATES + 1)
            if len(stamps) <= MAX_CANDIDATES:
                return stamps
        raise VfstreamError(f"a voice can be identified among {MAX_CANDIDATES} people at most; name fewer")
