import resource
from contextlib import contextmanager

import pytest

from vfstream import People, StoreError
from vfstream.demo.voices import OWNER, STRANGER
from vfstream.store import Store
from vfstream.store.backup import back_up


@contextmanager
def no_room_past(size):
    """Writes fail past that offset of any file, as they do when a disk has no block left."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_a_full_disk_accepts_nobody_loses_nobody_and_service_resumes(engine, tmp_path):
    def claim():
        attempt = people.attempt("owner", prompt="52860")
        attempt.feed(OWNER.say("52860").samples)
        return attempt.finish()

    with People(Store(tmp_path / "store.db"), engine) as people:
        people.enrol("owner", OWNER.enrolment())
        before = people.list(), list(people.store.audit.entries())
        written = (tmp_path / "store.db-wal").stat().st_size
        with no_room_past(written + 100_000), pytest.raises(StoreError, match="space"):
            people.enrol("owner", STRANGER.enrolment(), replace=True)
        with no_room_past(written), pytest.raises(StoreError, match="space"):
            claim()
        with no_room_past(100_000), pytest.raises(StoreError, match="space"):
            back_up(people.store, tmp_path / "backup", actor=None)
        assert (people.list(), list(people.store.audit.entries())) == before
        assert list(tmp_path.glob("*backup*")) == []
        assert claim().accepted
