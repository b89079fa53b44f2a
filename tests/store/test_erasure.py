"""Erasing removes one person, and all of them."""

import pytest
from rows import add, on_disk
from test_released_formats import released  # noqa: F401

from vfstream.config import Config
from vfstream.errors import VfstreamError
from vfstream.people.admin import Admin
from vfstream.people.history import History
from vfstream.store import Entry, LogFilter
from vfstream.store.schema import leases


def visit(store, name=None, card=None, event="reject"):
    store.audit.record(Entry(event, 1, name, "front", card=card))


def entries_of(store, person):
    return list(store.audit.find(LogFilter(person=person)))


def enrol_tom(store):
    add(store, "tom")
    Admin(store).add_card("tom", "04:A2")
    visit(store, "tom", "04A2", "accept"), visit(store, "tom", "04A2")
    return store.rights.require("tom").id


@pytest.mark.parametrize("whom", ["deleted", "enrolled", "delete"])
def test_an_earlier_bearer_of_the_name_and_the_card_keeps_every_entry(store, whom):
    first = enrol_tom(store)
    store.roster.delete("tom", actor=None)
    second, history, name = enrol_tom(store), History(store), "tom"
    kept = entries_of(store, first)
    if whom == "deleted":
        store.roster.delete("tom", actor=None)
        (name,) = set(history.labels(entries_of(store, second)))
        with pytest.raises(VfstreamError, match=rf"several people.*tom \(deleted {second[:4]}\)"):
            history.erase("tom")
    assert history.erase(name, whom) == (4 if whom == "enrolled" else 5)
    assert (entries_of(store, first), entries_of(store, second)) == (kept, [])
    assert (store.roster.stamp("tom") is not None) == (whom == "enrolled")


def test_a_later_bearer_and_somebody_who_was_renamed_keep_every_entry(store):
    add(store, "tom"), Admin(store).rename("tom", "thomas")
    first = enrol_tom(store)
    store.roster.delete("tom", actor=None)
    others = enrol_tom(store), store.rights.require("thomas").id
    kept = [entries_of(store, person) for person in others]
    History(store).erase("tom")
    assert (entries_of(store, first), [entries_of(store, person) for person in others]) == ([], kept)


def test_a_card_that_they_only_presented_stays_in_the_log(store):
    add(store, "tom"), add(store, "bob"), visit(store, card="B0B")
    Admin(store).add_card("bob", "B0B")
    visit(store, "tom", "B0B")
    History(store).erase("tom", "delete")
    assert [entry.card for entry in store.audit.entries()].count("B0B") == 2


@pytest.mark.parametrize("at_once", [False, True])
def test_no_name_or_card_of_theirs_is_left_in_the_log_or_the_files(store, request, at_once):
    config = Config.model_validate({"doors": {"front": {"cards": {"FEEDF00D": "Philippa"}}}})
    access, history = Admin(store), History(store, "keeper", config)
    visit(store, card="0004660123"), visit(store, card="de:ad:be:ef"), visit(store, card="FEEDF00D", event="bypass")
    add(store, "Philippa"), add(store, "bob", 2)
    access.add_card("Philippa", "4660123"), access.add_card("Philippa", "DEADBEEF"), access.remove_card("DEADBEEF")
    access.rename("Philippa", "Wilhelmina")
    visit(store, "Philippa"), visit(store, "bob", "4660123"), visit(store, "Wilhelmina"), visit(store, "Wilhelmina")
    with store.database.read() as connection:
        if connection.dialect.name == "postgresql":
            connection.exec_driver_sql("ANALYZE")  # as the server does by itself
    words = b"Philippa", b"Wilhelmina", b"4660123", b"de:ad:be:ef", b"DEADBEEF", b"FEEDF00D"
    before = on_disk(store, request)
    assert all(word in before for word in words)
    if not at_once:
        store.roster.delete("Wilhelmina", actor=None)
    history.erase("Wilhelmina", "delete" if at_once else "deleted")
    left = repr(list(store.audit.entries())).encode() + on_disk(store, request)
    assert [word for word in words if word in left] == []
    assert [entry.event for entry in store.audit.entries(speaker="bob")] == ["reject", "enrol"]


def test_a_deletion_with_an_erasure_is_all_or_nothing(store, monkeypatch):
    def fail_last(event, *arguments, **fields):
        if event == "erase":
            raise OSError
        change(event, *arguments, **fields)

    person, change = enrol_tom(store), store.audit.change
    before = entries_of(store, person)
    monkeypatch.setattr(store.audit, "change", fail_last)
    with pytest.raises(OSError):  # noqa: PT011
        History(store).erase("tom", "delete")
    assert (store.rights.require("tom").id, entries_of(store, person)) == (person, before)


def test_the_card_of_an_old_bypass_moves_to_where_an_erasure_finds_it(released, reopen):  # noqa: F811
    detail = "the reader opened the door by itself"
    released("0.2.db", f"INSERT INTO audit (time, event, detail) VALUES (1, 'bypass', '{detail} for the card 04 A2')")
    assert [(entry.card, entry.detail) for entry in reopen().audit.entries(event="bypass")] == [("04 A2", detail)]


def test_a_name_in_the_error_of_a_claim_without_a_name_goes_too(store):
    add(store, "Al_")
    errors = [f"the voiceprint of {name} cannot be built" for name in ("Al_", "Ali")]
    store.audit.record(*(Entry("reject", 1, door="front", reason="error", detail=error) for error in errors))
    store.leases.acquire("front/hash-of-a-card", "c1", -1)
    History(store).erase("Al_", "delete")
    assert [entry.detail for entry in store.audit.entries(event="reject")] == ["", errors[1]]
    with store.database.read() as connection:
        assert not connection.execute(leases.select()).all()
