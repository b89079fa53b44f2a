"""A table of people, from its bytes to the store and back."""

import csv
import io
import time
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rows import add

from vfstream.config import Config
from vfstream.errors import VfstreamError
from vfstream.people.admin import Admin
from vfstream.people.importing import apply_import, plan_import
from vfstream.people.table import MAX_ROWS, card_number, iso_date, read_table, write_table
from vfstream.store import Store
from vfstream.text import as_cell, from_cell

CONFIG = Config(timezone="UTC", doors={"front": {}, "back": {}, "lab": {"allow": "all", "cards": {"77": "eve"}}})
HEADER = "name,card,group,door,hours,from,until\n"
TABLE = (
    HEADER + 'Zoë Müller,0012345678,members,front,"mon,thu 18-21",2027-03-01,2097-04-13\n'
    "Zoë Müller,04:A2:1B,,back,,,\n"
    "bob,,members,,,,\n"
)


def run(store, text, encoding="utf-8"):
    table = read_table(text if isinstance(text, bytes) else text.encode(encoding))
    return apply_import(store, table, CONFIG, plan_import(store, table, CONFIG).digest, actor="keeper")


def state(store):
    return [person._replace(id="") for person in Admin(store).people()], Admin(store).groups()


@pytest.fixture(scope="module")
def planned(tmp_path_factory):
    """Plans against a store that has alice with a card, and changes nothing."""
    with Store(tmp_path_factory.mktemp("import") / "store.db") as store:
        add(store, "alice"), Admin(store).add_card("alice", "0123")
        yield lambda text, encoding="utf-8": plan_import(store, read_table(text.encode(encoding)), CONFIG)


def test_an_import_gives_what_the_table_asks_for_once(store):
    assert run(store, TABLE).summary == "New people: 2, cards: 2, group memberships: 2, doors: 2."
    (zoe, bob), (group,) = state(store)
    assert [card.number for card in zoe.cards] == ["0012345678", "04:A2:1B"]
    dates = [datetime(*day, tzinfo=UTC).timestamp() for day in ((2027, 3, 1), (2097, 4, 13))]
    assert [right[:4] for right in zoe.doors] == [("back", "", None, None), ("front", "mon,thu 18:00-21:00", *dates)]
    assert (bob.doors, bob.has_voice, group) == ([], False, ("members", ["Zoë Müller", "bob"], []))
    log = list(store.audit.entries())
    assert len(log) == 8
    assert all(entry.person and entry.actor == "keeper" for entry in log)
    assert run(store, TABLE).changes == run(store, TABLE.replace("0012", "12")).changes == []
    assert list(store.audit.entries()) == log


def test_an_empty_cell_lifts_no_limit_and_no_suspension(store):
    add(store, "alice")
    access = Admin(store, CONFIG)
    access.grant("alice", "front", hours="mon", until="7d"), access.suspend("alice")
    assert run(store, "name,door,hours,until\nalice,front,,").changes == []
    assert "(was mon until " in run(store, "name,door,hours\nalice,front,any").changes[0]
    right = access.person("alice").doors[-1]
    assert (right.hours, right.until > time.time(), access.person("alice").suspended) == ("", True, True)


def test_nothing_is_applied_if_the_store_has_changed_or_fails(store, monkeypatch):
    table = read_table(TABLE.encode())
    shown = plan_import(store, table, CONFIG)
    Admin(store).grant("members", "back", group=True)
    with pytest.raises(VfstreamError, match="has changed since"):
        apply_import(store, table, CONFIG, shown.digest, actor=None)
    monkeypatch.setattr(store.rights, "add_all", lambda *_, **__: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        run(store, TABLE)
    assert store.roster.names() == []
    assert [entry.event for entry in store.audit.entries()] == ["grant"]


def test_a_former_name_takes_over_nothing_from_the_config(store):
    add(store, "eve"), store.roster.delete("eve", actor=None)
    assert any("deleted or renamed" in note for note in run(store, "name\neve").notes)
    add(store, "eve")
    assert Admin(store, CONFIG).person("eve").cards == []


def test_an_export_keeps_text_as_text_and_imports_to_the_same(store, tmp_path):
    run(store, TABLE)
    access = Admin(store, CONFIG)
    for name in ("=1+1", "'@x", "a;-b", "N/A"):
        access.add_person(name), access.join("+g", name)
    access.add_card("bob", "12,345"), access.add_card("bob", "1E+5"), access.add_card("bob", "'7")
    access.grant("bob", "back", until="2097-01-01T18:30")
    data = write_table(access.people(), UTC)
    cells = [cell for row in csv.reader(io.StringIO(data.decode("utf-8-sig"))) for cell in row]
    assert not [cell for cell in cells if cell.startswith(("=", "+", "-", "@", "00"))]
    assert run(store, data).changes == []
    with Store(tmp_path / "other" / "store.db") as other:
        run(other, data)
        assert state(other) == state(store)


@given(st.text("=+-@;'\" a"))
def test_a_cell_gives_back_its_text(text):
    assert from_cell(as_cell(text)) == text


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (TABLE.replace("\n", "\r\n"), "utf-8-sig"),
        (TABLE.replace(",", ";").replace("mon;", "mon,"), "cp1252"),
        (TABLE.replace(",", "\t").replace("mon\t", "mon,"), "utf-16"),
        ("Members, 2027\n\n" + TABLE.replace(HEADER, HEADER.upper()) + ",,,,,,\n" + HEADER, "utf-8"),
        (TABLE.replace("2027-03-01,2097-04-13", "01/03/2027,13/04/2097"), "utf-8"),
        (TABLE.replace("2027-03-01,2097-04-13", "3/1/27,4/13/97 12:00 AM"), "utf-8"),
        (TABLE.replace("2027-03-01,2097-04-13", '1.3.2027,"April 13, 2097"'), "utf-8"),
    ],
)
def test_the_table_as_spreadsheets_save_it(planned, text, encoding):
    assert planned(text, encoding).changes == planned(TABLE).changes


def test_rows_for_one_door_add_up_their_hours(planned):
    plan = planned("name,door,hours\nbob,front,sun\nbob,front,7-8\nbob,front,sat 9-12\nbob,front,sun")
    assert plan.rights.grants[0][1].hours == "sun; mon-sun 07:00-08:00; sat 09:00-12:00"


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        (",1", "name is empty"),
        ("Alice", "looks like alice"),
        ("```", "no letter or digit"),
        ("bob,1.2E+9", "rounded"),
        ("bob,1234567890123450", "rounded"),
        ('bob,"1,234"', "separator"),
        ("bob,123", "belongs to alice"),
        ("bob,005", "belongs to carol"),
        ("bob,77", "config gives"),
        ("bob,#N/A", "spreadsheet's error"),
        ('bob,,"a, b"', "looks like several"),
        ("bob,,members,,,,2027-03-01", "has none"),
        ("bob,,,frnt", "no door 'frnt'"),
        ("bob,,,front,9-17; mon", "days come before"),
        ("bob,,,front,,,01/03/2027", "day or its month"),
        ("bob,,,front,,27-03-01", "day or its year"),
        ("bob,,,front,,,7d", "not a date"),
        ("bob,,,front,,,46447", "not a date"),
        ("bob,,,front,,,0027-03-01", "year 27"),
        ("bob,,,front,,2027-03-02,2027-03-01", "before it starts"),
        ("bob,,,front,,,,mon", "in no column"),
        ('bob,"1\ndan,2', "quote is left open"),
        ("carol,,,front", "row 2 gives carol other limits"),
    ],
)
def test_an_error_names_its_row_and_its_cause(planned, row, cause):
    with pytest.raises(VfstreamError, match=f"row 4: .*{cause}"):
        planned(f"{HEADER}carol,5,,front,mon\n\n{row}")


def test_columns_and_files_that_are_refused(planned):
    assert "These columns are left out: email, phone." in planned("Email,Name,Phone\na@example.org,bob,555-12-34").notes
    assert "nearly the same names: Álice." in planned("name\nÁlice").notes[0]
    for text, cause in (
        ("name,expires\nbob,March", "'expires' may matter"),
        ("name,bis\nbob,1.3.2027", "'bis' may matter"),
        ("name,zeiten\nbob,Mo 8-12", "'zeiten' may matter"),
        ("name,dooor\nbob,front", "'dooor' may matter"),
        ("name,group\nbob,staff\ndan,Staff.", "looks like staff"),
        ("name,door,door\nbob,front,back", "twice"),
        ('name,notes\nbob,"new\ndan,', "row 2: a quote is left open"),
        ("bob,1", "row of headings"),
        ("", "is empty"),
        ("PK\3\4\0\0", "save it as CSV"),
        ("name\n" + "bob\n" * (MAX_ROWS + 1), "rows at most"),
    ):
        with pytest.raises(VfstreamError, match=cause):
            planned(text)
    assert card_number('="0012"') == card_number("'0012") == "0012"
    assert iso_date("01-Mar-27", None) == iso_date("2027/3/1", None) == "2027-03-01T00:00:00"


def test_an_old_table_says_which_lost_cards_and_deleted_people_it_brings_back(store):
    assert not any("removed" in note or "deleted" in note for note in run(store, TABLE).notes)
    Admin(store).remove_card("0012345678"), store.roster.delete("bob", actor=None)
    lost, deleted = (note for note in run(store, TABLE.replace("0012", "12")).notes if " were " in note)
    assert lost.endswith("would work again: 12345678.")
    assert deleted.endswith("return with the table's rights but not the config's: bob.")


def test_cards_that_no_door_takes_are_noted(store):
    config = Config(doors={"front": {"claims": ["pin"]}})
    assert plan_import(store, read_table(b"name,card\nbob,1"), config).notes[0].startswith("No door takes cards")
