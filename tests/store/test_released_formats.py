"""Never regenerate the files in released/: they stand for the stores and backups that users have."""

import base64
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import sqlalchemy as sa
from rows import add

from vfstream.access.lockout import Lockout, Strike
from vfstream.access.rules import Claim, Grant, Rules
from vfstream.store import StoreError, backup, database, migrations
from vfstream.store.location import find_database

RELEASED = Path(__file__).with_name("released")
FORMATS = {"0.1.db": "0001", "0.2.db": "0002", "0.3.db": "0003"}
EARLIER = list(FORMATS)[:-1]


@pytest.fixture
def released(location, tmp_path, monkeypatch):
    """Puts a released store in place, as its release left it, on either kind of database."""

    def put(name, *statements):
        (tmp_path / "key").write_bytes(base64.b64encode(bytes(range(32))))
        file = shutil.copyfile(RELEASED / name, tmp_path / "released.db")
        with closing(sqlite3.connect(file)) as connection, connection:
            for statement in statements:
                connection.execute(statement)
        if isinstance(location, Path):
            return shutil.copyfile(file, location) and file
        with monkeypatch.context() as patch, closing(find_database(location)) as server:
            patch.setattr(migrations, "REVISION", FORMATS[name])
            patch.setattr(database, "REVISION", FORMATS[name])
            server.open(create=True, has_key=False)
            engine, tables = sa.create_engine(f"sqlite:///{file}", poolclass=sa.NullPool), sa.MetaData()
            with engine.connect() as source, server.write() as target:
                tables.reflect(target)
                for table in tables.sorted_tables:
                    target.execute(table.delete())
                    for row in source.execute(table.select()):
                        target.execute(table.insert(), row._asdict())
                for table in ("audit", "takes"):
                    target.exec_driver_sql(f"SELECT setval('{table}_id_seq', 100)")
        return file

    return put


def check_zoe(store):
    person = store.roster.person("Zoë")
    assert (person.has_digits, person.consent, person.adaptations) == (True, "agreed", 1)
    takes = store.vault.takes(stamp := store.roster.stamp("Zoë"))
    assert [[take.digits for take in kind] for kind in takes] == [["6150427983"], ["52860"]]
    np.testing.assert_array_equal(takes.enrolment[0].samples, np.arange(-800, 800) / 32768)
    assert store.vault.voiceprint(stamp, "engine") == b"adapted"


def check_rights(store):
    zoe = store.rights.member("Zoë")
    assert zoe[3:] == (
        True,
        True,
        True,
        1000,
        2000,
        True,
        (Grant("back", "sat", group="staff"), Grant("front", "mon-fri 08:00-18:00", 10, 20)),
    )
    rules = Rules("front", None, frozenset({"card", "pin"}))
    for claim in (Claim("c", card="04a2"), Claim("c", pin="482913")):
        assert store.rights.claimant(rules, claim)[0].holder == "Zoë"
    assert store.roster.was_used("gone")
    assert store.rights.has_pass(zoe, 1500)


def check_newcomer_and_twin(store):
    assert not store.roster.person("newcomer").has_voice
    assert store.rights.member("newcomer").grants == (Grant("front", "sun"),)
    assert store.rights.cards(["newcomer"]) == {"newcomer": ["00123"]}
    (take,) = store.vault.takes(store.roster.stamp("twin")).adaptation
    assert take.confirmed
    np.testing.assert_array_equal(take.samples, np.arange(80, -80, -1) / 32768)


def test_a_store_of_format_1_opens_whole_and_takes_rights(released, reopen):
    released("0.1.db")
    store = reopen()
    check_zoe(store)
    (zoe,) = store.rights.members()
    assert (zoe.suspended, zoe.listed, zoe.has_pin, zoe.grants) == (False, True, False, ())
    assert [(e.event, e.person) for e in store.audit.entries()] == [(e, zoe.id) for e in ("enrol", "adapt", "accept")]
    assert store.lockouts.all() == {("door", "front"): Lockout(5, 100, 130, (Strike(100, "front", tries=0),) * 5)}
    assert store.claims.left_open("node") == [("front", "c1")]
    assert not store.claims.first_seen("front", "c1", 0)
    store.rights.grant("Zoë", Grant("front"), actor=None)
    store.rights.add_card("Zoë", "A1", actor=None)
    store.roster.delete("Zoë", actor=None)
    assert store.rights.card_holder("A1") is None


def test_the_migration_tells_apart_the_bearers_of_a_name(released, reopen):
    rows = [
        (-5, "enrol", "Zoë"),
        (-4, "delete", "Zoë"),
        (-3, "enrol", "gone"),
        (-2, "delete", "gone"),
        (-1, "reject", "gone"),
    ]
    insert = "INSERT INTO audit (id, time, event, speaker, detail) VALUES ({0}, {0}, '{1}', '{2}', '')"
    file = released("0.1.db", *(insert.format(*row) for row in rows))
    store = reopen()
    ids = [entry.person for entry in store.audit.entries()]
    zoe = store.rights.member("Zoë")
    assert ids == [ids[0]] * 2 + [ids[2]] * 2 + [None] + [zoe.id] * 3
    assert (len(set(ids)), zoe.listed, store.roster.was_used("gone")) == (4, True, True)
    with backup.open_backup(file, store.key_file) as source:
        assert backup.restore(store, source, actor=None).steps == []
    assert [entry.person for entry in store.audit.entries()] == ids


@pytest.mark.parametrize("name", EARLIER)
def test_the_count_of_claims_without_a_name_is_left_to_the_doors_own(released, reopen, name):
    insert = "INSERT INTO lockouts (kind, name, failures, updated, until) VALUES ('{}', 'back', 5, 100, 130)"
    released(name, insert.format("anyone"), insert.format("door"))
    assert [subject.kind for subject in reopen().lockouts.all() if subject.name == "back"] == ["door"]


def test_a_store_of_format_2_opens_whole(released, reopen):
    released("0.2.db")
    check_zoe(store := reopen())
    check_rights(store)
    assert [(e.person, e.card) for e in store.audit.entries(reason="card_only")] == [
        (store.rights.member("Zoë").id, "04A2")
    ]
    assert store.lockouts.get("holder", "Zoë") == Lockout(
        1, 100, 100, (Strike(100, "front", "visit", 2, False, True, False),)
    )


def test_a_store_of_format_3_opens_whole(released, reopen):
    released("0.3.db")
    check_zoe(store := reopen())
    check_rights(store)
    check_newcomer_and_twin(store)
    assert store.invitations.find("1918718884970301")[:3] == ("newcomer", False, 4e9)
    assert store.vault.similar.to(["Zoë"]) == {"twin": 0.75}
    assert store.clock.stored().latest >= 1_750_000_000


def test_the_current_format_has_a_released_store():
    assert database.REVISION in FORMATS.values()


@pytest.mark.parametrize("name", EARLIER)
@pytest.mark.parametrize("statement", ["SELECT revision FROM site", "SELECT holder FROM leases"])
def test_what_an_earlier_release_needs_for_an_accept_fails_after_the_migration(released, reopen, name, statement):
    with closing(sqlite3.connect(released(name))) as connection:
        connection.execute(statement)
    with pytest.raises(StoreError, match=r"revision|leases"), reopen().database.read() as connection:
        connection.exec_driver_sql(statement)


def test_an_open_store_refuses_matches_accepts_and_changes_once_it_has_a_later_format(store, reopen):
    add(store, "alice")
    with reopen().database.write() as connection:
        connection.exec_driver_sql("UPDATE vfstream_version SET version_num = '9999'")
    for use in (store.roster.version, store.roster.hold, lambda: store.rights.add_card("alice", "A1", actor=None)):
        with pytest.raises(StoreError, match="upgrade and restart"), store.transaction():
            use()


@pytest.mark.parametrize("name", FORMATS)
def test_a_released_backup_restores_under_another_key(store, tmp_path, name):
    (tmp_path / "old.key").write_bytes(base64.b64encode(bytes(range(32))))
    with backup.open_backup(RELEASED / name, tmp_path / "old.key") as source:
        backup.restore(store, source, actor=None)
    check_zoe(store)
    if name != "0.1.db":
        check_rights(store)
    if name == "0.3.db":
        check_newcomer_and_twin(store)
