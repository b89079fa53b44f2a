"""The console's requests, where a browser would add nothing."""

import csv
import io
import time
from http.client import IncompleteRead

import pytest
from console_rig import door, store_door

from vfstream.people.history import History
from vfstream.store import Entry, StoreError
from vfstream.web import records


def test_recent_decisions_are_found_behind_any_number_of_other_entries(console):
    audit = console.people.store.audit
    with console.people.store.transaction():
        audit.record(Entry("accept", time.time() - 60, "alice", "front", reason="match"))
        for _ in range(250):
            audit.change("trial", "test", speaker="bob")
    assert [entry["label"] for entry in console.get("overview")["decisions"]] == ["alice"]


def test_the_log_is_paged_and_exported_whole_in_the_sites_time(console, monkeypatch):
    midnight = time.time() // 86400 * 86400 - 86400 - 5.75 * 3600
    with console.people.store.transaction():
        for number in range(-1, 2 * records.SHOWN_ROWS + 1):
            console.people.store.audit.record(Entry("reject", midnight + number // 3, f"={number}", "front"))
    day = time.strftime("%Y-%m-%d", time.gmtime(midnight + 86400))
    entries, before = [], ""
    while before is not None:
        page = console.get("log", since=day, until=f"{day}T24:00", event=["accept", "reject"], before=before)
        entries, before = entries + page["entries"], page["next"]
    assert [entry["speaker"] for entry in entries] == [f"={number}" for number in range(100, -1, -1)]
    assert entries[-1]["time"] == f"{day}T00:00:00"
    rows = list(csv.DictReader(io.StringIO(console.request(f"/api/log/export?since={day}&door=front")[1][1:])))
    assert len(rows) == len(entries)
    assert not any(row["speaker"].startswith("=") for row in rows)

    def failing(*_):
        yield from [Entry("reject", midnight)] * 2000
        raise StoreError("gone")

    monkeypatch.setattr(History, "entries", failing)
    with pytest.raises((IncompleteRead, ConnectionError)):
        console.request("/api/log/export")


def test_a_group_is_deleted_and_a_reused_name_confirmed(console):
    for name in ("alice", "bob"):
        console.enrol(name)
    console.reload(front=store_door(), back=door(allow=["alice"], audio={}))
    console.get("rights/grant", {"name": "staff", "group": True, "door": "front"})
    console.get("groups/member", {"name": "bob", "group": "staff", "member": True})
    console.get("people/delete", {"name": "alice"})
    assert "somebody else's name" in console.get("people/rename", {"name": "bob", "new": "alice"})[0]

    def doors():
        return [right["door"] for right in console.get("person", name="alice")["doors"]]

    assert doors() == ["front"]
    console.get("people/confirm-name", {"name": "alice"})
    assert doors() == ["back", "front"]
    console.get("groups/delete", {"name": "staff"})
    assert (doors(), console.get("groups")) == (["back"], [])
    assert console.get("people/undo-adaptation", {"name": "alice"}) == ["Takes forgotten: 0."]


def test_what_cannot_be_done_is_refused_in_words_and_changes_nothing(console):
    console.enrol("../x?y")
    console.reload(front=store_door())
    who, before = {"name": "../x?y"}, console.audit()
    for route, body, words in [
        ("rights/grant", who | {"door": "up"}, "no door"),
        ("rights/grant", who | {"door": "front", "hours": "often"}, "often"),
        ("rights/grant", who | {"door": "front", "until": "soon"}, "soon"),
        ("pins/set", who | {"pin": "123"}, "digits"),
        ("cards/pass", who | {"until": "8d"}, "7 days"),
        ("people/suspend", {"name": "nobody", "suspended": True}, "nobody"),
        ("person?name=%00", None, "enrolled"),
        ("person/export?name=nobody", None, "nobody"),
        ("log?event=accepted", None, "accepted"),
        ("log?before=x", None, "place"),
        ("report?since=x", None, "x"),
    ]:
        status, text = console.request(f"/api/{route}", body)
        assert (status, words in text) == (400, True), (route, text)
    assert console.audit() == before
