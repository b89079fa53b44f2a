"""Rights and the log, through the layer that the commands and the console share."""

import io
import json
import time
import zipfile

import numpy as np
import pytest
import soundfile
from rows import add, contents, noise

from vfstream.access.lockout import Lockout
from vfstream.access.rules import Claim, Rules
from vfstream.config import Config
from vfstream.errors import VfstreamError
from vfstream.people.admin import Admin, Card
from vfstream.people.history import History
from vfstream.store import Entry, LogFilter, Store, backup
from vfstream.store.audit import EVENTS
from vfstream.store.vault import StoredVoiceprint

CONFIG = Config.model_validate(
    {"doors": {"front": {}, "lab": {"allow": ["alice"], "cards": {"C0": "alice"}}}, "timezone": "Europe/Berlin"}
)
PIN = "482913"


@pytest.fixture
def access(store):
    add(store, "alice"), add(store, "bob", 2)
    access = Admin(store, CONFIG, "keeper")
    access.grant("alice", "front", hours="Mon-Fri 8-18", start="2027-07-01", until="2027-07-31T24:00")
    access.join("staff", "alice"), access.grant("staff", "front", hours="sat", group=True)
    access.add_card("alice", "04:A2"), access.set_pin("alice", PIN), access.give_pass("alice", "2d")
    return access


def pin_holder(store, pin=PIN):
    return store.rights.claimant(Rules("front", None, frozenset({"pin"})), Claim("c", pin=pin))[0].holder


def test_a_person_has_the_configs_rights_as_fixed_and_the_stores(access):
    alice = access.person("alice")
    assert [right[:6] for right in alice.doors] == [
        ("lab", "", None, None, None, True),
        ("front", "mon-fri 08:00-18:00", 1814392800, 1817071200, None, False),  # midnights in Berlin's summer
        ("front", "sat", None, None, "staff", False),
    ]
    assert (alice.cards, alice.groups, alice.has_pin) == ([Card("04:A2"), Card("C0", "lab")], ["staff"], True)
    assert access.people() == [alice, access.person("bob")]


def test_each_change_is_logged_and_says_what_it_leaves(store, access):
    revision = store.roster.revision()
    assert "through the group staff" in access.revoke("alice", "front")[0]
    assert "still has lab through the config" in access.revoke("alice")[0]
    assert "`allow`" in access.grant("bob", "lab")[0]
    access.suspend("alice"), access.resume("alice"), access.remove_card("04a2"), access.remove_pin("alice")
    access.end_pass("alice"), access.delete_group("staff"), access.record_consent("bob", "in writing")
    entries = list(store.audit.entries())[2:]
    assert [entry.event for entry in entries] == [
        *("grant", "join_group", "grant", "add_card", "set_pin", "give_pass", "revoke", "leave_group", "grant"),
        *("suspend", "resume", "remove_card", "remove_pin", "end_pass", "revoke", "delete_group", "consent"),
    ]
    assert {entry.actor for entry in entries} == {"keeper"}
    assert {entry.event for entry in entries} <= set(EVENTS)
    assert store.roster.revision() > revision
    assert (access.groups(), pin_holder(store)) == ([], None)


def test_bad_changes_name_their_cause_and_change_nothing(store, access):
    before = access.people(), list(store.audit.entries())
    for change, cause in [
        (lambda: access.grant("nobody", "front"), "nobody is enrolled"),
        (lambda: access.grant("bob", "frnt"), "no door"),
        (lambda: access.grant("bob", "front", hours=""), "empty"),
        (lambda: access.grant("bob", "front", start="2d", until="1d"), "before it starts"),
        (lambda: access.grant("bob", "front", until="999999999w"), "not a time"),
        (lambda: access.add_card("bob", "04-a2"), "belongs to alice"),
        (lambda: access.add_card("bob", "c0"), "config gives"),
        (lambda: access.add_card("bob", " : "), "number"),
        (lambda: access.remove_card("C0"), "remove it there"),
        (lambda: access.set_pin("bob", PIN), "cannot be used"),
        (lambda: access.set_pin("bob", "48291"), "6 to 16"),
        (lambda: access.set_pin("bob", "890123"), "guess"),
        (lambda: access.give_pass("bob", "169h"), "7 days"),
        (lambda: access.rename("bob", "alice"), "enrolled already"),
        (lambda: access.leave("staff", "bob"), "not in the group"),
    ]:
        with pytest.raises(VfstreamError, match=cause) as refusal:
            change()
        assert "48291" not in str(refusal.value)
    assert (access.people(), list(store.audit.entries())) == before


def test_a_pass_that_was_written_without_the_key_does_not_count(store, access):
    now = time.time()
    assert store.rights.has_pass(store.rights.member("alice"), now)
    for name in ("alice", "bob"):
        store.rights.change(name, "give_pass", {"pass_start": now, "pass_until": now + 1e9}, actor=None)
        assert not store.rights.has_pass(store.rights.member(name), now)


def test_a_new_enrolment_or_name_keeps_the_person(store, access):
    before = access.person("alice")
    add(store, "alice", 5, replace=True)
    assert store.roster.add_takes(store.roster.stamp("alice"), [noise(9)], StoredVoiceprint("engine", b"v"), actor=None)
    assert (access.person("alice"), store.roster.person("alice").takes) == (before, 3)
    voice = contents(store)["alice"][1:]
    store.lockouts.update("holder", "alice", lambda _: Lockout(5, 1, 2))
    assert "still says alice at lab" in access.rename("alice", "Alice B")[0]
    assert (contents(store)["Alice B"][1:], pin_holder(store)) == (voice, "Alice B")
    assert access.person("Alice B") == before._replace(name="Alice B", doors=before.doors[1:], cards=before.cards[:1])
    assert (list(store.audit.entries(speaker="alice")), list(store.lockouts.all())) == ([], [("holder", "Alice B")])
    access.rename("Alice B", "alice")
    assert access.person("alice") == before


def test_the_next_bearer_of_a_name_inherits_nothing_and_the_log_keeps_them_apart(store, access):
    store.roster.delete("alice", actor=None)
    assert store.roster.was_used("alice")
    add(store, "alice", 7)
    new = access.person("alice")
    assert (new.listed, new.has_pin, new.pass_until, new.groups, new.doors, new.cards) == (
        False,
        False,
        None,
        [],
        [],
        [],
    )
    access.rename("alice", "x"), access.rename("x", "alice")
    assert not access.person("alice").listed
    history = History(store)
    entries = list(history.entries(LogFilter(["alice"], events=["enrol", "delete"])))
    assert history.labels(entries) == [f"alice (deleted {entries[0].person[:4]})"] * 2 + ["alice"]
    store.roster.delete("alice", actor=None)
    store.roster.add(
        "alice", [noise(1)], StoredVoiceprint("e", b""), replace=False, consent="", actor=None, reuse_name=True
    )
    assert access.person("alice").cards == [Card("C0", "lab")]


def test_rights_outlive_a_backup_also_into_a_store_with_another_key(store, access, tmp_path):
    access.suspend("bob")
    before = access.people(), access.groups()
    backup.back_up(store, tmp_path / "backup", actor=None)
    with backup.open_backup(tmp_path / "backup", store.key_file) as source, Store(tmp_path / "other.db") as other:
        backup.restore(other, source, actor=None)
        restored = Admin(other, CONFIG)
        assert (restored.people(), restored.groups(), pin_holder(other)) == (*before, "alice")
        assert len(list(other.audit.entries(event="add_card", speaker="alice"))) == 1


def test_a_restore_that_undoes_a_renaming_leaves_no_name_for_an_erasure_to_miss(store, access, tmp_path):
    backup.back_up(store, tmp_path / "backup", actor=None)
    access.rename("alice", "Philippa"), store.roster.delete("Philippa", actor=None)
    with backup.open_backup(tmp_path / "backup", store.key_file) as source:
        backup.restore(store, source, actor=None)
    history = History(store)
    assert set(history.labels(list(history.entries(LogFilter(person=access.person("alice").id))))) == {"alice"}
    store.roster.delete("alice", actor=None)
    history.erase("alice")
    assert {entry.speaker for entry in store.audit.entries()} == {None, "bob"}


def test_an_export_holds_one_persons_recordings_consent_rights_and_visits(store, access):
    store.roster.delete("bob", actor=None)
    store.audit.record(Entry("accept", 1, "alice", "front", reason="match"))
    add(store, "bob", 4, consent="gladly")
    store.audit.record(Entry("accept", time.time(), "bob", "lab", reason="match"))
    History(store, "keeper", CONFIG).export("bob", file := io.BytesIO())
    with zipfile.ZipFile(file) as archive:
        about, log = json.loads(archive.read("person.json")), archive.read("log.csv").decode("utf-8-sig")
        samples, rate = soundfile.read(io.BytesIO(archive.read(about["recordings"][1]["file"])), dtype="float32")
    np.testing.assert_array_equal(samples, noise(5).samples)
    assert (about["consent"], about["doors"], rate) == ("gladly", [], 16000)
    assert [line.split(",")[0] for line in log.splitlines()] == ["event", "enrol", "accept", "export"]


def test_an_erased_name_leaves_the_log_and_no_restore_brings_it_back(store, access, tmp_path):
    history, name = History(store, "keeper"), "Wilhelmina"
    access.rename("alice", "Philippa"), access.rename("Philippa", name)
    store.audit.record(Entry("accept", 1, name, "front", reason="match", card="04A2"))
    with pytest.raises(VfstreamError, match="still enrolled"):
        history.erase(name)
    assert history.erase("Philippa") == 1
    store.roster.delete(name, actor=None)
    backup.back_up(store, tmp_path / "backup", actor=None)
    count = len(list(store.audit.entries()))
    assert history.erase(name) == 10
    with backup.open_backup(tmp_path / "backup", store.key_file) as source:
        backup.restore(store, source, actor=None)
    entries = list(store.audit.entries())
    assert len(entries) == count + 1
    left = repr(entries).encode() + b"".join(file.read_bytes() for file in tmp_path.glob("store.db*"))
    assert [word for word in (b"Wilhelmina", b"Philippa", b"04A2", b"04:A2") if word in left] == []
    assert store.roster.was_used(name)


def test_a_report_counts_each_person_at_each_door_and_names_who_should_add_takes(store, access):
    visits = [("alice", "front", "match")] * 30 + [("alice", "front", "no_match")] * 3 + [("alice", None, "match")]
    visits += [("bob", "lab", "match")] * 5 + [("bob", "lab", "no_match")] * 3 + [("eve", "lab", "unknown_speaker")]
    with store.transaction():
        for moment, (name, door, reason) in enumerate([*visits, ("bob", "lab", "match")], 1):
            store.audit.record(Entry("accept" if reason == "match" else "reject", moment, name, door, reason=reason))
    report = History(store).report(1, len(visits) + 1)
    assert [(row.name, *row[2:6]) for row in report.visits] == [
        ("alice", "front", 30, 3, {"no_match": 3}),
        ("bob", "lab", 5, 3, {"no_match": 3}),
        (None, "lab", 0, 1, {"unknown_speaker": 1}),
    ]
    assert [advice.name for advice in report.add_takes] == ["bob"]


def test_a_report_counts_a_failed_unlock_once_as_a_refusal(store, access):
    for moment, door, claim in [(1, "front", "c"), (1, "lab", "c"), (2, "front", "d"), (40 * 86400, "front", "c")]:
        store.audit.record(Entry("accept", moment, "alice", door, claim, "match"))
    store.audit.record(Entry("reject", 4, "alice", "front", "c", "error"))
    assert [row[2:6] for row in History(store).report().visits] == [("front", 2, 1, {"error": 1}), ("lab", 1, 0, {})]


def test_pages_of_the_log_hold_each_match_once_and_a_misspelt_filter_is_an_error(store):
    entries = [Entry(("accept", "reject", "grant")[n % 3], n // 7 + 0.1, None, f"d{n % 4}", str(n)) for n in range(60)]
    with store.transaction():
        for entry in entries:
            store.audit.record(entry)
    history, wanted = History(store), LogFilter(doors=["d0", "d1", "d3"], events=["accept", "reject"], since=1)
    pages = [history.page(wanted, limit=4)]
    while pages[-1].next:
        pages.append(history.page(wanted, before=pages[-1].next, limit=4))
    expected = [entry for entry in entries if entry.door != "d2" and entry.event != "grant" and entry.time >= 1]
    assert [entry for page in pages for entry in page.entries] == expected[::-1]
    assert list(history.entries(wanted, last=5)) == expected[-5:]
    with pytest.raises(VfstreamError, match="did you mean accept"):
        history.page(LogFilter(events=["accepted"]))


def test_a_name_or_a_group_that_looks_like_another_is_pointed_out(access):
    assert access.rename("bob", "Alice") == ["alice is enrolled too, and is a separate person."]
    assert access.join("Staff", "Alice") == ["The group Staff has no doors yet.", "staff is a separate group."]
    assert access.join("staff", "Alice") == []
