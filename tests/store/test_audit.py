import math

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from vfstream.engine.outcome import Reason
from vfstream.store import Entry, audit, database

ENTRIES = [
    Entry(("accept", "reject", "enrol")[n % 3], 100 + n // 4, f"p{n % 2}", f"d{n % 5}", f"c{n}") for n in range(40)
]


@pytest.fixture
def filled(store, monkeypatch):
    monkeypatch.setattr(audit, "PAGE_ROWS", 3)
    monkeypatch.setattr(database, "PAGE_ROWS", 3)
    monkeypatch.setattr(database, "TURN_SECONDS", 0)
    with store.transaction():
        for entry in ENTRIES:
            store.audit.record(entry)
    return store


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.differing_executors])
@given(
    equal=st.fixed_dictionaries(
        {}, optional={"speaker": st.just("p1"), "door": st.just("d2"), "event": st.just("accept")}
    ),
    since=st.none() | st.integers(99, 111),
    until=st.none() | st.integers(99, 111),
    last=st.none() | st.integers(1, 50),
)
def test_filters_and_pages_agree_with_a_plain_list(filled, equal, since, until, last):
    wanted = [e for e in ENTRIES if equal.items() <= e._asdict().items() and (since or 0) <= e.time < (until or 999)]
    assert list(filled.audit.entries(**equal, since=since, until=until, last=last)) == wanted[-(last or 0) :]


def test_retention_drops_old_entries(filled):
    filled.prune(105 + 86400, days=1)
    assert list(filled.audit.entries()) == ENTRIES[20:]


def test_a_flood_of_rejections_does_not_push_out_other_entries(filled):
    for moment in range(200, 260):
        filled.audit.record(Entry("reject", moment))
    filled.prune(300, rows=30)
    assert [entry.time for entry in filled.audit.entries(event="reject")] == list(range(230, 260))
    assert list(filled.audit.entries(until=200)) == [entry for entry in ENTRIES if entry.event != "reject"]


def test_any_text_and_number_can_be_logged(store):
    store.audit.record(Entry("reject", 1, "a\0\x1b\n\ud800", claim="x" * 10**6, reason=Reason.ERROR, score=math.nan))
    (entry,) = store.audit.entries(speaker="a\0\x1b\n\ud800", reason="error")
    assert (entry.speaker, len(entry.claim), entry.score) == (r"a\x00\x1b\n\ud800", audit.MAX_TEXT_LENGTH, None)
