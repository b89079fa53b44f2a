"""Voiceprints as a cache: in memory, then in the store, then rebuilt from the recordings."""

import heapq
import logging
import threading
import time
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import NamedTuple

from vfstream.audio.units import Floats
from vfstream.engine.engine import Engine
from vfstream.engine.voiceprint import Voiceprint
from vfstream.errors import EnrolmentError, VfstreamError, explain
from vfstream.parallel import PEOPLE_PER_PROCESS, parallel_map
from vfstream.store import Store, StoreError
from vfstream.store.errors import DamagedError
from vfstream.store.vault import Stamp, StoredVoiceprint, Takes

CACHED = 128
"""Voiceprints kept in memory, or more if one attempt needs more."""

_PAIRED = 8
"""Of the voices that are there when a voiceprint is stored. Later ones add their own pairs."""
_AWAITED = 2
"""While the site is being rebuilt, a claim waits for this many of the most similar voices."""
_POLL_SECONDS = 5.0
_STOP_SECONDS = 1.0
_MAX_RETRY_SECONDS = 300.0

log = logging.getLogger(__name__)


class RebuildingError(VfstreamError):
    def __init__(self) -> None:
        super().__init__("voiceprints are still being rebuilt for these models; try again shortly")


class _Failure(NamedTuple):
    message: str
    since: float
    retry_at: float


class Voiceprints:
    """Looked up by stamp, so an entry cannot outlive the state of the person that it was made from."""

    def __init__(self, store: Store, engine: Engine) -> None:
        self._store = store
        self._engine = engine
        self._cache: dict[Stamp, Voiceprint] = {}  # the most recently used last
        self._capacity = CACHED
        self._centres: dict[Stamp, Floats] = {}
        self._failures: dict[Stamp, _Failure] = {}
        self._lock = threading.Lock()
        self._building = threading.Lock()
        self._yield_until = 0.0
        self._has_backlog = False
        self.has_rebuild_thread = False

    def load(self, stamps: Sequence[Stamp], deadline: float | None) -> dict[Stamp, Voiceprint]:
        """Rebuilds those that are missing, and raises RebuildingError if that lasts past the monotonic `deadline`.

        Only a person who has gone, or whose rebuild has failed and been logged, is left out.
        """
        self._capacity = max(self._capacity, len(stamps) + CACHED // 2)
        found = {}
        for stamp in stamps:
            voiceprint = self._ready(stamp)
            if voiceprint is None and self._due(stamp):
                # A rebuild that has failed before raises no RebuildingError.
                with suppress(EnrolmentError, RebuildingError) if stamp in self._failures else suppress(EnrolmentError):
                    voiceprint = self.rebuild(stamp, deadline)
            if voiceprint is not None:
                found[stamp] = voiceprint
        return found

    def awaited(self, claimed: Stamp, cohort: list[Stamp]) -> list[Stamp]:
        """The cohort while the site is being rebuilt: the most similar voices, and whoever else of `cohort` is ready.

        The voiceprints of earlier models tell which are similar. Without those, the claim needs its whole cohort.
        """
        stale = set(self._store.vault.stale(self._engine.fingerprint)) if self._has_backlog else set()
        if not stale - {claimed}:
            return cohort
        for fingerprint in self._store.vault.fingerprints(claimed.name):
            if fingerprint == self._engine.fingerprint:
                continue
            found = ((stamp, self._stored(stamp, fingerprint)) for stamp in self._store.roster.stamps())
            centres = {stamp: voiceprint.centre for stamp, voiceprint in found if voiceprint}
            if centres.keys() >= {claimed, *stale} and len(own := centres.pop(claimed)):
                similarities = {stamp: float(centre @ own) for stamp, centre in centres.items()}
                closest = heapq.nlargest(_AWAITED, similarities, similarities.__getitem__)
                return [*closest, *(stamp for stamp in cohort if stamp not in stale and stamp not in closest)]
        return cohort

    def peek(self, stamps: Sequence[Stamp], deadline: float) -> dict[Stamp, Voiceprint]:
        """Those that exist or can be rebuilt before the monotonic `deadline`. Stored ones do not enter the cache."""
        found: dict[Stamp, Voiceprint] = {}
        for stamp in stamps:
            with suppress(RebuildingError):
                ready = self._cache.get(stamp) or self._stored(stamp)
                found |= {stamp: ready} if ready else self.load([stamp], deadline)
        return found

    def failure(self, stamp: Stamp) -> str | None:
        """Why this person could not be rebuilt."""
        return failure.message if (failure := self._failures.get(stamp)) else None

    def version(self) -> Hashable:
        """Changes with the people, once the site is rebuilt, and when a failed rebuild is due or has succeeded."""
        failures = frozenset((stamp, self._due(stamp)) for stamp in self._failures.copy())
        return self._store.roster.version(), self._has_backlog, failures

    def rebuild(
        self, stamp: Stamp, deadline: float | None = None, stop: threading.Event | None = None
    ) -> Voiceprint | None:
        """None if the person changed meanwhile. A failure leaves all that is stored as it was."""
        if deadline is not None:
            if time.monotonic() >= deadline:
                raise RebuildingError
            self._yield_until = deadline  # The rebuild thread pauses, since the claim may need more voiceprints.
        try:
            if (takes := self._store.vault.takes(stamp)) is None:
                return None
            if not self._building.acquire(timeout=-1 if deadline is None else max(0, deadline - time.monotonic())):
                raise RebuildingError
            try:
                if stop is not None and stop.is_set():
                    return None
                voiceprint = self._cache.get(stamp) or _build(self._engine, takes)  # another thread may have been first
                self._remember(stamp, voiceprint)
            finally:
                self._building.release()
        except RebuildingError:
            raise
        except Exception as error:
            if isinstance(error, StoreError) and not isinstance(error, DamagedError):
                raise  # it may be temporary, so it is not recorded as a failed rebuild
            message = f"the voiceprint of {stamp.name} cannot be built with these models: {error}"
            log.warning("%s", message)
            # The next try may come at once. After that, the wait is as long as the failure has lasted.
            now = time.monotonic()
            since = before.since if (before := self._failures.get(stamp)) else now
            self._failures[stamp] = _Failure(message, since, now + min(now - since, _MAX_RETRY_SECONDS))
            raise EnrolmentError(message) from error
        stored = self.with_similar(stamp.name, self.serialise(voiceprint))
        return voiceprint if self._store.vault.save_voiceprint(stamp, stored) else None

    def built_ahead(self, stamps: Sequence[Stamp], processes: int) -> Iterator[Stamp]:
        """Each stamp, once a worker process has put its voiceprint in memory. `rebuild` stores it, or says why not."""
        if (processes := min(processes, len(stamps) // PEOPLE_PER_PROCESS)) < 2:
            yield from stamps
            return
        built = parallel_map(partial(_try_build, self._engine), map(self._readable_takes, stamps), processes)
        for stamp, voiceprint in zip(stamps, built, strict=True):
            if voiceprint:
                self._remember(stamp, voiceprint)
            yield stamp

    def serialise(self, voiceprint: Voiceprint) -> StoredVoiceprint:
        return StoredVoiceprint(self._engine.fingerprint, voiceprint.to_bytes())

    def with_similar(self, name: str, stored: StoredVoiceprint) -> StoredVoiceprint:
        """Compares it with every other stored voiceprint. One that is missing is compared when it is rebuilt."""
        if not len(centre := Voiceprint.from_bytes(stored.data).centre):
            return stored
        similarities, centres = {}, self._centres
        for stamp in set(self._store.roster.stamps()).difference(self._store.vault.stale(stored.fingerprint)):
            if stamp not in centres and (other := self._cache.get(stamp) or self._stored(stamp)):
                centres[stamp] = other.centre
            if stamp in centres and stamp.name != name:
                similarities[stamp.name] = float(centres[stamp] @ centre)
        closest = heapq.nlargest(_PAIRED, similarities, similarities.__getitem__)
        return stored._replace(similar={other: similarities[other] for other in closest})

    def forget_changed(self) -> None:
        """Drop from memory those who have changed or gone."""
        with self._lock:
            cached, self._centres = {*self._cache, *self._failures.copy()}, {}
        if cached:
            gone = cached.difference(self._store.roster.stamps(among=[stamp.name for stamp in cached]))
            with self._lock:
                for stamp in gone:
                    self._cache.pop(stamp, None)
                    self._failures.pop(stamp, None)

    @contextmanager
    def rebuilding(self) -> Iterator[None]:
        stop = threading.Event()
        thread = threading.Thread(target=self._keep_rebuilt, args=[stop], name="rebuild", daemon=True)
        self.has_rebuild_thread = self._has_backlog = True
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join(_STOP_SECONDS)  # it may be waiting for the store
            with self._building:  # but it must not be in the network's code when the process exits
                self.has_rebuild_thread = self._has_backlog = False

    def _keep_rebuilt(self, stop: threading.Event) -> None:
        done = None
        while not stop.is_set():
            try:
                if (version := self._store.roster.version()) != done or any(map(self._due, self._failures.copy())):
                    self.forget_changed()
                    self._rebuild_stale(stop)
                    done = version
            except Exception as error:
                log.warning("rebuilding voiceprints has to wait: %s", explain(error))
            stop.wait(_POLL_SECONDS)

    def _rebuild_stale(self, stop: threading.Event) -> None:
        """The longest enrolled first, since they are in every claim's cohort."""
        if stale := self._store.vault.stale(self._engine.fingerprint):
            log.info("rebuilding %d voiceprints for these models", len(stale))
        self._has_backlog = bool(stale)
        for stamp in stale:
            if stop.wait(max(0, self._yield_until - time.monotonic())):
                return
            if self._due(stamp) and self._stored(stamp) is None:  # a claim or another node may be first
                with suppress(EnrolmentError):
                    self.rebuild(stamp, stop=stop)
        self._has_backlog = False

    def _due(self, stamp: Stamp) -> bool:
        failure = self._failures.get(stamp)
        return failure is None or time.monotonic() >= failure.retry_at

    def _readable_takes(self, stamp: Stamp) -> Takes | None:
        with suppress(DamagedError):
            return self._store.vault.takes(stamp)
        return None

    def _ready(self, stamp: Stamp) -> Voiceprint | None:
        voiceprint = self._cache.get(stamp) or self._stored(stamp)
        if voiceprint is not None:
            self._remember(stamp, voiceprint)
        return voiceprint

    def _stored(self, stamp: Stamp, fingerprint: str = "") -> Voiceprint | None:
        try:
            data = self._store.vault.voiceprint(stamp, fingerprint or self._engine.fingerprint)
        except DamagedError:
            return None
        return None if data is None else Voiceprint.from_bytes(data)

    def _remember(self, stamp: Stamp, voiceprint: Voiceprint) -> None:
        with self._lock:
            self._failures.pop(stamp, None)
            self._cache.pop(stamp, None)
            self._cache[stamp] = voiceprint
            if len(self._cache) > self._capacity:
                del self._cache[next(iter(self._cache))]


def _build(engine: Engine, takes: Takes) -> Voiceprint:
    try:
        return engine.enrol(takes.enrolment, takes.adaptation, vetted=True)
    except EnrolmentError:
        if not takes.adaptation:
            raise
        return engine.enrol(takes.enrolment, vetted=True)


def _try_build(engine: Engine, takes: Takes | None) -> Voiceprint | None:
    with suppress(Exception):
        return _build(engine, takes) if takes else None
    return None
