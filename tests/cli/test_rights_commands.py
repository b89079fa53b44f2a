"""The commands for rights and the log."""

import io
import json
import sys
import zipfile
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from vfstream.access.rules import Claim, Rules
from vfstream.config import Config
from vfstream.engine.outcome import Reason, Take, Verdict
from vfstream.people.admin import Admin
from vfstream.store import Entry, Store
from vfstream.store.vault import StoredVoiceprint


@pytest.fixture
def store(tmp_path):
    with Store(tmp_path / "store.db") as store:
        for name in ("alice", "bob"):
            take, built = Take(np.full(160, 0.5, np.float32), "0123456789"), StoredVoiceprint("engine", b"")
            store.roster.add(name, [take], built, replace=False, consent="yes", actor=None)
        yield store


@pytest.fixture
def run(cli, store, tmp_path, monkeypatch):
    config = tmp_path / "doors.yaml"
    doors = "{front: {}, back: {}, gate: {claims: [card, pin]}, lab: {allow: [bob]}}"
    config.write_text(f"store: store.db\ntimezone: Asia/Tokyo\ndoors: {doors}")

    def run(*args, status=0, typed=""):
        monkeypatch.setattr(sys, "stdin", io.StringIO(typed))
        result = cli(*args, "--config", config)
        assert result.returncode == status, result.stderr
        return result.stdout + result.stderr

    return run


def test_a_joiner_a_cleaner_and_a_leaver(run):
    run("grant", "alice", "--door", "front", "--door", "frnt", status=2)
    said = run(
        "grant",
        "alice",
        "--door",
        "back",
        "--hours",
        "mon-fri 18:00-21:00",
        "--from",
        "2030-01-01",
        "--until",
        "2030-02-01",
    )
    assert said == "alice has back mon-fri 18:00-21:00 from 2030-01-01 00:00:00 until 2030-02-01 00:00:00.\n"
    run("group", "add", "staff", "alice", "bob")
    run("grant", "staff", "--group", "--door", "front")
    run("card", "add", "alice", "04:A2")
    run("pass", "alice", "--until", "3d")
    run("suspend", "bob")
    alice, bob = json.loads(run("rights", "--json"))
    assert [(right["door"], right["start"], right["now"]) for right in alice["doors"]] == [
        ("back", "2029-12-31T15:00:00.000Z", False),
        ("front", None, True),
    ]
    assert (bool(alice["pass_until"]), bob["suspended"]) == (True, True)
    assert "lab (config) | front (group staff)" in run("rights", "bob")
    assert "alice, bob" in run("group", "list")
    run("resume", "bob"), run("pass", "alice", "--end"), run("card", "remove", "04a2"), run("revoke", "alice")
    assert "still has lab through the config" in run("revoke", "bob")
    run("rename", "alice", "Alice B"), run("group", "delete", "staff")
    assert run("rights", "Alice B").splitlines()[1].split() == ["Alice", "B", *"-----"]


@pytest.mark.parametrize("grantee", [["alice"], ["staff", "--group"]])
def test_granting_again_changes_only_the_limits_that_are_given(run, grantee):
    def grant(*options, status=0):
        return run("grant", *grantee, "--door", "front", *options, status=status).splitlines()[0].partition("front")[2]

    start, until = " from 2090-01-01 00:00:00", " until 2090-03-01 00:00:00."
    grant("--hours", "sat", "--from", "2090-01-01", "--until", "2090-02-01")
    assert grant("--until", "2090-03-01") == f" sat{start}{until}"
    grant("--until", "1d", status=2)
    assert grant("--hours", "sun") == grant() == f" sun{start}{until}"
    assert grant("--hours", "Any") == f"{start}{until}"
    assert grant("--from", "now") == until
    assert grant("--until", "never") == "."


def test_a_command_says_when_it_reads_a_date_in_the_machines_zone(run, cli, store):
    day = str(datetime.now(UTC).date() + timedelta(days=3))
    for command in (
        ("grant", "alice", "--door", "front", "--until"),
        ("grant", "bob", "--door", "front", "--from"),
        ("pass", "alice", "--until"),
        ("log", "--until"),
        ("report", "--since"),
        ("undo-adaptation", "alice", "--since"),
    ):
        assert "this machine's time zone" in cli(*command, day, "--store", store.name).stderr
        assert "time zone" not in run(*command, day) + cli(*command, "3d", "--store", store.name).stderr


def test_a_pin_is_random_or_piped_in_and_is_never_shown_again(run, store):
    run("grant", "alice", "--door", "front")
    said = run("pin", "set", "alice")
    assert "The voice alone still opens front" in said
    assert "482913" not in run("pin", "set", "bob", "--choose", typed="482913\r\n")
    rules, pins = Rules("front", None, frozenset({"pin"})), [said.splitlines()[0].split()[-1], "482913"]
    assert [store.rights.claimant(rules, Claim("c", pin=pin))[0].holder for pin in pins] == ["alice", "bob"]
    assert not any(pin in run("log") + run("rights") for pin in pins)


def test_a_card_is_added_by_presenting_it(run, store, monkeypatch):
    def present(card):
        store.audit.record_decision(Verdict(Reason.UNKNOWN_SPEAKER), speaker=None, actor=None, door="front", card=card)

    present("earlier")
    monkeypatch.setattr("time.sleep", lambda _: present("B7"))
    assert "alice has the card B7" in run("card", "add", "alice", "--door", "front", "--yes")


def test_the_logs_filters_can_be_repeated_and_a_misspelt_one_is_an_error(run, store):
    store.audit.record_decision(Verdict(Reason.MATCH), speaker="alice", actor=None)
    store.audit.record_decision(Verdict(Reason.MATCH), speaker="alice", actor=None, door="front", card="A1")
    store.audit.record_decision(Verdict(Reason.NO_MATCH), speaker="bob", actor=None, door="front")
    found = json.loads(run("log", "--event", "accept", "--event", "reject", "--json"))
    assert [(entry["speaker"], entry["card"]) for entry in found] == [("alice", "A1"), ("bob", None)]
    assert "did you mean accept?" in run("log", "--event", "accepted", "--csv", status=2)
    assert "card A1" in run("log", "--person", found[0]["person"])
    assert run("report").splitlines()[1].split() == ["bob", "front", "0", "1", "no_match", "1"]


def test_export_and_erase(run, store, tmp_path):
    store.audit.record(Entry("accept", 1, "alice", "front"))
    run("export", "alice", file := tmp_path / "alice.zip")
    with zipfile.ZipFile(file) as archive:
        assert archive.namelist() == ["recordings/enrolment-1.wav", "person.json", "log.csv"]
    assert file.stat().st_mode & 0o777 == 0o600
    assert "overwrites nothing" in run("export", "bob", file, status=2)
    run("delete", "alice", "--yes")
    assert "alice (deleted" in run("log")
    run("erase", "alice", status=2), run("erase", "alice", "--yes")
    assert "alice" not in run("log")
    run("delete", "bob", "--erase", "--yes")
    assert ("bob" in run("log"), store.roster.all()) == (False, [])


def test_a_change_that_does_less_than_it_seems_to_says_so(run, cli, store):
    run("grant", "alice", "--door", "front", "--hours", "mon-fri 8-18")
    assert "the place of the hours mon-fri 08:00-18:00" in run("grant", "alice", "--door", "front", "--hours", "sat")
    assert "the place of" not in run("grant", "alice", "--door", "front", "--hours", "sat; sun 8-12")
    assert "Their grants are for front" in cli("revoke", "alice", "--door", "frnt", "--store", store.name).stderr
    assert "`allow` in the config may still admit" in cli("revoke", "bob", "--store", store.name).stderr
    assert "knows no door 'frnt'" in cli("grant", "alice", "--door", "frnt", "--store", store.name).stderr
    assert "also needs a card or a PIN" in run("grant", "alice", "--door", "gate")
    run("pin", "set", "alice")
    assert "also needs" not in run("grant", "alice", "--door", "gate")
    store.audit.record(Entry("accept", 1, "alice", "front", person="an earlier one"))
    assert "who is enrolled now are kept" in run("erase", "alice", "--yes")


def test_the_last_day_of_the_calendar_can_be_shown_in_any_time_zone(run, store):
    Admin(store, Config(doors={"front": {}}, timezone="UTC")).grant("alice", "front", until="9999-12-31T23:59")
    assert "front until 9999-12" in run("rights", "alice")
