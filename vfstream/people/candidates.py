"""Whom a voice is compared with: the candidates, and a cohort of the site's other people."""

import heapq
import time
from collections.abc import Callable, Hashable, Iterable
from typing import NamedTuple

from vfstream.engine.engine import MAX_COHORT
from vfstream.engine.voiceprint import Voiceprint
from vfstream.errors import EnrolmentError, VfstreamError
from vfstream.people.voiceprints import RebuildingError, Voiceprints
from vfstream.store import Store
from vfstream.store.vault import Stamp
from vfstream.text import canonical, is_name

MAX_CANDIDATES = 10_000
REBUILD_WAIT_SECONDS = 8.0
"""Less than a door allows for preparing an attempt."""
_TRIES = 5
_SIMILAR = 4
"""Of the cohort, for each candidate. Many more would raise the cohort's mean, and so the bar for the owner."""

Names = str | Iterable[str] | Callable[[], Iterable[str]] | None
"""One person, several, a function that gives those who count at the moment, or None for everyone enrolled."""


class Candidates(NamedTuple):
    stamps: dict[str, Stamp]
    voiceprints: dict[str, Voiceprint]
    cohort: dict[Stamp, Voiceprint]


class CandidateLoader:
    def __init__(self, store: Store, voiceprints: Voiceprints) -> None:
        self._roster = store.roster
        self._similar = store.vault.similar
        self._voiceprints = voiceprints
        self._cohort_pool: tuple[Hashable, list[Stamp]] = (None, [])

    def load(self, names: Names, *, wait: bool = True) -> Candidates:
        """The cohort is those who sound most like the candidates, and then the longest enrolled.

        A similar voice is kept out only by its voiceprint. So while a thread rebuilds them, this waits for those
        that it needs, for a limited time or not at all, and then raises RebuildingError.
        """
        deadline = None
        if self._voiceprints.has_rebuild_thread:
            deadline = time.monotonic() + (REBUILD_WAIT_SECONDS if wait else 0)
        names = names if names is None or isinstance(names, str) or callable(names) else list(names)
        for _ in range(_TRIES):
            if (candidates := self._load(names, deadline)) is not None:
                return candidates
        raise RebuildingError

    def _load(self, names: Names, deadline: float | None) -> Candidates | None:
        """None if somebody has changed meanwhile, as when adaptation has just stored a take."""
        pool = self._longest_enrolled()
        stamps = self._find(names)
        if not stamps:
            return Candidates({}, {}, {})
        found = self._voiceprints.load(stamps, deadline)
        if not found and (failure := self._voiceprints.failure(stamps[0])):
            raise EnrolmentError(failure)
        claimed = {stamp.name for stamp in stamps}
        pool = [*self._most_similar(claimed), *pool]
        cohort = list({stamp.name: stamp for stamp in pool if stamp.name not in claimed}.values())[:MAX_COHORT]
        if len(stamps) == 1:
            cohort = self._voiceprints.awaited(stamps[0], cohort)[:MAX_COHORT]
        others = self._voiceprints.load(cohort, deadline)
        missing = {*stamps, *cohort} - found.keys() - others.keys()
        if any(self._roster.stamp(stamp.name) != stamp for stamp in missing):
            return None
        return Candidates({stamp.name: stamp for stamp in found}, {s.name: v for s, v in found.items()}, others)

    def version(self) -> Hashable:
        """Changes whenever the candidates or the cohort might."""
        return self._voiceprints.version()

    def _most_similar(self, claimed: set[str]) -> list[Stamp]:
        """More candidates than a cohort holds have a far stricter bound instead."""
        similar = self._similar.to(claimed) if len(claimed) <= MAX_COHORT else {}
        closest = heapq.nlargest(min(_SIMILAR * len(claimed), MAX_COHORT // 4), similar, similar.__getitem__)
        return self._roster.stamps(among=closest)

    def _longest_enrolled(self) -> list[Stamp]:
        seen, pool = self._cohort_pool
        if (version := self.version()) != seen:
            self._voiceprints.forget_changed()
            pool = self._roster.stamps(limit=2 * MAX_COHORT)
            self._cohort_pool = version, pool
        return pool

    def _find(self, names: Names) -> list[Stamp]:
        if isinstance(names, str):
            return [stamp] if (stamp := self._roster.stamp(names)) else []
        names = names() if callable(names) else names
        among = None if names is None else set(filter(is_name, map(canonical, names)))
        if among is None or len(among) <= MAX_CANDIDATES:
            stamps = self._roster.stamps(among=among, limit=MAX_CANDIDATES + 1)
            if len(stamps) <= MAX_CANDIDATES:
                return stamps
        raise VfstreamError(f"a voice can be identified among {MAX_CANDIDATES} people at most; name fewer")
