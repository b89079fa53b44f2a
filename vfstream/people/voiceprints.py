"""Voiceprints as a cache: in memory, then in the store, then rebuilt from the recordings."""

import logging
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import NamedTuple

from vfstream.engine.engine import Engine
from vfstream.engine.voiceprint import Voiceprint
from vfstream.errors import EnrolmentError, VfstreamError
from vfstream.store import Store, StoreError
from vfstream.store.errors import DamagedError
from vfstream.store.vault import Built, Stamp

CACHED = 128
"""Voiceprints kept in memory, or more if one attempt needs more."""

_POLL_SECONDS = 5.0

log = logging.getLogger(__name__)


class Known(NamedTuple):
    stamp: Stamp
    voiceprint: Voiceprint


class Voiceprints:
    """Looked up by stamp, so an entry cannot outlive the state of the person that it was made from."""

    def __init__(self, store: Store, engine: Engine) -> None:
        self._store = store
        self._engine = engine
        self._cache: dict[Stamp, Voiceprint] = {}  # the most recently used last
        self._capacity = CACHED
        self._failures: dict[Stamp, str] = {}
        self._lock = threading.Lock()
        self.in_background = False
        self.rebuilt = 0
        """Counts this process's rebuilds."""

    def gather(self, stamps: Sequence[Stamp], *, rebuilds: int) -> list[Known]:
        """The voiceprints that are ready, and up to `rebuilds` more. A person who cannot be rebuilt is left out."""
        self._capacity = max(self._capacity, len(stamps) + CACHED // 2)
        found = []
        for stamp in stamps:
            voiceprint = self._ready(stamp)
            if voiceprint is None and rebuilds > 0 and stamp not in self._failures:
                rebuilds -= 1
                with suppress(EnrolmentError):
                    voiceprint = self.rebuild(stamp)
            if voiceprint is not None:
                found.append(Known(stamp, voiceprint))
        return found

    def failure(self, stamp: Stamp) -> str | None:
        """Why this person could not be rebuilt."""
        return self._failures.get(stamp)

    def rebuild(self, stamp: Stamp) -> Voiceprint | None:
        """None if the person changed meanwhile. A failure leaves all that is stored as it was."""
        try:
            if (takes := self._store.vault.takes(stamp)) is None:
                return None
            try:
                voiceprint = self._engine.enrol(takes.enrolment, takes.adaptation, vetted=True)
            except EnrolmentError:
                if not takes.adaptation:
                    raise
                voiceprint = self._engine.enrol(takes.enrolment, vetted=True)
        except Exception as error:
            if isinstance(error, StoreError) and not isinstance(error, DamagedError):
                raise  # it may pass, so it is not held against the person
            self._failures[stamp] = f"the voiceprint of {stamp.name} cannot be built with these models: {error}"
            log.warning("%s", self._failures[stamp])
            raise EnrolmentError(self._failures[stamp]) from error
        self._remember(stamp, voiceprint)
        self.rebuilt += 1
        return voiceprint if self._store.vault.save_voiceprint(stamp, self.serialise(voiceprint)) else None

    def serialise(self, voiceprint: Voiceprint) -> Built:
        return Built(self._engine.fingerprint, voiceprint.to_bytes())

    def forget_changed(self) -> None:
        """Drop from memory those who have changed or gone."""
        with self._lock:
            cached = set(self._cache)
        if cached:
            gone = cached.difference(self._store.roster.stamps(among=[stamp.name for stamp in cached]))
            with self._lock:
                for stamp in gone:
                    self._cache.pop(stamp, None)

    @contextmanager
    def rebuilding(self) -> Iterator[None]:
        stop = threading.Event()
        thread = threading.Thread(target=self._keep_rebuilt, args=[stop], name="rebuild", daemon=True)
        self.in_background = True
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join()
            self.in_background = False

    def _keep_rebuilt(self, stop: threading.Event) -> None:
        done = None
        while not stop.is_set():
            try:
                if (revision := self._store.roster.revision()) != done:
                    self.forget_changed()
                    self._rebuild_stale(stop)
                    done = revision
            except VfstreamError as error:
                log.warning("rebuilding voiceprints has to wait: %s", error)
            stop.wait(_POLL_SECONDS)

    def _rebuild_stale(self, stop: threading.Event) -> None:
        if stale := self._store.vault.stale(self._engine.fingerprint):
            log.info("rebuilding %d voiceprints for these models", len(stale))
        for stamp in stale:
            if stop.is_set():
                return
            if stamp not in self._failures and self._stored(stamp) is None:  # a claim or another node may be first
                with suppress(EnrolmentError):
                    self.rebuild(stamp)

    def _ready(self, stamp: Stamp) -> Voiceprint | None:
        voiceprint = self._cache.get(stamp) or self._stored(stamp)
        if voiceprint is not None:
            self._remember(stamp, voiceprint)
        return voiceprint

    def _stored(self, stamp: Stamp) -> Voiceprint | None:
        try:
            data = self._store.vault.voiceprint(stamp, self._engine.fingerprint)
        except DamagedError:
            return None
        return None if data is None else Voiceprint.from_bytes(data)

    def _remember(self, stamp: Stamp, voiceprint: Voiceprint) -> None:
        with self._lock:
            self._cache.pop(stamp, None)
            self._cache[stamp] = voiceprint
            if len(self._cache) > self._capacity:
                del self._cache[next(iter(self._cache))]
