import csv
import io
import json
import os
import subprocess
import sys
import time

import pytest

from vfstream import People
from vfstream.demo.voices import OWNER
from vfstream.store import Entry, Lockout, Store
from vfstream.store.vault import StoredVoiceprint

NAME = "[red]<b>O'Neil</b>"


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("VFSTREAM_STORE", "store.db")
    with Store() as store:
        store.roster.add(
            NAME, OWNER.enrolment(), StoredVoiceprint("old", b""), replace=False, consent="yes", actor=None
        )
        yield store


def at_a_terminal(monkeypatch, typed):
    monkeypatch.setattr(sys, "stdin", io.StringIO(typed))
    sys.stdin.isatty = lambda: True


def test_a_listing_shows_names_as_text_and_creates_no_store(cli, store, tmp_path):
    assert NAME in cli("list").stdout
    missing = cli("list", "--json", "--store", "typo.db")
    assert (missing.stdout, "no store at typo.db" in missing.stderr) == ("[]\n", True)
    assert cli("log", "--store", "typo.db").returncode == 2
    assert not (tmp_path / "typo.db").exists()


def test_deleting_needs_a_yes(cli, store, monkeypatch):
    assert "--yes" in cli("delete", NAME).stderr
    for typed in ("n\n", "\n", ""):
        at_a_terminal(monkeypatch, typed)
        assert cli("delete", NAME).returncode == 2
    assert len(store.roster.all()) == 1
    at_a_terminal(monkeypatch, "y\n")
    assert cli("delete", NAME).returncode == 0
    assert "nobody is enrolled as" in cli("delete", NAME, "--yes").stderr
    assert cli("scrub").returncode == 0


def test_adaptation_is_undone_and_voiceprints_are_rebuilt(cli, store, builtin_engine):
    store.roster.adapt(
        store.roster.stamp(NAME), OWNER.say("52860"), StoredVoiceprint("old", b""), drop=None, actor=None
    )
    assert "dropped: 0" in cli("undo-adaptation", NAME, "--since", "2999-01-01").stdout
    assert "dropped: 1" in cli("undo-adaptation", NAME, "--since", "1h").stdout
    assert "rebuilt: 1" in cli("rebuild", "--model", "none").stdout
    assert People(store, builtin_engine).stale() == 0


def test_lockouts_are_shown_and_cleared_one_by_one_or_all(cli, store):
    def shown():
        return [(row["name"], row["until"] is not None) for row in json.loads(cli("lockouts", "--json").stdout)]

    for kind, name, until in [("person", NAME, time.time() + 999), ("door", "front", 1), ("door", "back", 1)]:
        store.lockouts.update(kind, name, lambda _, until=until: Lockout(5, 1, until))
    assert NAME in cli("lockouts").stdout
    assert cli("clear-lockout").returncode == 2
    cli("clear-lockout", "--door", "back")
    assert shown() == [("front", False), (NAME, True)]
    cli("clear-lockout", NAME)
    assert shown() == [("front", False)]
    cli("clear-lockout", "--all")
    assert shown() == []


def test_the_log_is_filtered_and_exported(cli, store):
    for day in range(60):
        store.audit.record(Entry("reject", day * 86400, "bob", "front", reason="no_match", score=-day))
    table = cli("log", "--speaker", "bob")
    assert (len(table.stdout.splitlines()), "--last" in table.stderr) == (51, True)
    span = ("--since", "1970-01-03T00:00Z", "--until", "1970-01-05T01:00+01:00")
    found = json.loads(cli("log", "--json", "--door", "front", "--reason", "no_match", *span).stdout)
    assert [(entry["time"][:13], entry["score"]) for entry in found] == [("1970-01-03T00", -2), ("1970-01-04T00", -3)]
    assert len(cli("log", "--csv").stdout.splitlines()) == 62
    assert json.loads(cli("log", "--json", "--event", "accept").stdout) == []
    assert "not a time" in cli("log", "--since", "01/02/2026").stderr


def test_no_cell_of_the_csv_is_a_formula(cli, store):
    texts = ["=1+1", "+1", "-1", "@SUM(A1)", " =1", "\t=1", "a;=1", 'a",=1', "plain"]
    for text in texts:
        store.audit.record(Entry("reject", 1, text, text, text, score=-1.5, actor=text, detail=text))
    output = cli("log", "--csv", "--event", "reject").stdout
    rows = list(csv.DictReader(io.StringIO(output)))
    safe = ["'=1+1", "'+1", "'-1", "'@SUM(A1)", "' =1", r"\t=1", "a;'=1", 'a",=1', "plain"]
    for column in ("speaker", "door", "claim", "actor", "detail"):
        assert [row[column] for row in rows] == safe
    assert {row["score"] for row in rows} == {"-1.5"}


def test_a_restore_says_what_it_changes_and_needs_a_yes(cli, store):
    assert "store.db.key" in cli("backup", "saved").stdout
    cli("delete", NAME, "--yes")
    refused = cli("restore", "saved")
    assert (refused.returncode, f"Adds {NAME}, suspended" in refused.stdout, store.roster.all()) == (2, True, [])
    assert cli("restore", "saved", "--yes").returncode == 0
    assert [person.name for person in store.roster.all()] == [NAME]


def test_a_restore_on_a_new_machine_needs_the_old_key(cli, store, tmp_path):
    cli("backup", "saved")
    assert "is missing" in cli("restore", "saved", "--store", "new/s.db").stderr
    assert not (tmp_path / "new").exists()
    assert cli("restore", "saved", "--store", "new/s.db", "--key-file", "store.db.key").returncode == 0
    assert NAME in cli("list", "--store", "new/s.db").stdout


def test_an_unforeseen_failure_is_no_traceback_and_no_rejection(cli, store, monkeypatch):
    monkeypatch.setattr(Store, "__enter__", lambda _: 1 / 0)
    result = cli("list")
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert "ZeroDivisionError" in result.stderr


def test_a_closed_pipe_is_no_rejection(store):
    reader, writer = os.pipe()
    os.close(reader)
    result = subprocess.run([sys.executable, "-m", "vfstream", "list"], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (result.returncode, result.stderr) == (2, b"")
