"""The table of people and their rights, as spreadsheets save it. This module knows nothing of the store."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime, tzinfo
from difflib import get_close_matches
from itertools import islice, zip_longest
from typing import Literal, NamedTuple

from bs4.dammit import UnicodeDammit

from vfstream.errors import VfstreamError
from vfstream.people.admin import PersonRights
from vfstream.people.names import short_list
from vfstream.people.times import local_time
from vfstream.text import as_cell, canonical, from_cell, printable

MAX_BYTES = 4 << 20
MAX_ROWS = 20_000
MAX_ERRORS = 50

_MAX_COLUMNS = 100
_TITLE_ROWS = 20
_OTHER_HEADINGS = {"full name": "name", "card number": "card", "valid from": "from", "valid until": "until"}
_OTHER_HEADINGS |= {"cards": "card", "groups": "group", "doors": "door"}
_LIMIT_HEADING = re.compile(
    r"expir|valid|until|hour|activ|status|suspend|block|"
    r"\b(to|till|ends?|starts?|days?|times?|schedule)\b|last ?name|surname"
)
_LIMIT_CELL = re.compile(
    r"(\d{4}[-./]\d\d?[-./]\d\d?|\d\d?[-./]\w+[-./]\d{2,4})( .*)?|(.* )?\d\d?(:\d\d)?-\d\d?(:\d\d)?"
)
_EMPTY = re.compile(r"[-\u2013\u2014]|n/a|null", re.IGNORECASE)
"""In any column but the name."""
_FAILED_FORMULA = re.compile(r"#{3,}|#N/A|#[A-Z/0]+[!?]")
_CARD_TO_MARK = re.compile(r"0\d+|\d{12,}|[\d.]+e[+-]?\d+|\d+([-:./]\d+)+|.*[,;].*|['=].*", re.IGNORECASE)
"""Those that a spreadsheet would change, or that `card_number` would not take as they are."""
_DATE = re.compile(r"(\d{1,4})([-./]) ?(\d\d?)\2 ?(\d{1,4})\b(.*)")
_DAY_FORMATS = ("%Y %m %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d %b %y")
_TIME_FORMATS = {(1, False): " %H:%M", (2, False): " %H:%M:%S", (1, True): " %I:%M %p", (2, True): " %I:%M:%S %p"}
"""By the count of colons, and whether it has AM or PM."""
_END = "\0"
"""A last line that no table holds. A quote that is left open takes it into its cell."""

DateOrder = Literal["day first", "month first"] | None


class Row(NamedTuple):
    """Cells as text. `number` is the row's in a spreadsheet."""

    number: int
    name: str
    card: str
    group: str
    door: str
    hours: str
    start: str
    until: str


COLUMNS = ("name", "card", "group", "door", "hours", "from", "until")


class Table(NamedTuple):
    rows: list[Row]
    notes: list[str]


class TableError(VfstreamError):
    def __init__(self, errors: list[tuple[int, str]]) -> None:
        lines = [f"row {number}: {cause}" for number, cause in errors[:MAX_ERRORS]]
        lines += ["and more"] if len(errors) > MAX_ERRORS else []
        super().__init__("\n".join(["nothing was imported, since the table has errors", *lines]))


def read_table(data: bytes) -> Table:
    if len(data) > MAX_BYTES:
        raise VfstreamError(f"a table is {MAX_BYTES >> 20} MB at most; import it in parts")
    if not data:
        raise VfstreamError("the file is empty")
    decoded = UnicodeDammit(data, user_encodings=["utf-8", "windows-1252"])
    if "\0" in (text := decoded.unicode_markup or "") or decoded.contains_replacement_characters:
        raise VfstreamError("the file is not a table in plain text; in the spreadsheet, save it as CSV UTF-8")
    headings, records = _find_header(text)
    others = {heading for heading in headings if heading and heading not in COLUMNS}
    # To leave out a column of limits would give more than the table asks for.
    doubtful = {it for it in others if _LIMIT_HEADING.search(it) or get_close_matches(it, COLUMNS, cutoff=0.75)}
    rows, errors = list[Row](), list[tuple[int, str]]()
    for number, record in records:
        if any("\n" in cell.strip() for heading, cell in zip(headings, record, strict=False) if heading in COLUMNS):
            errors.append((number, "a cell has several lines, or a quote is left open; give each value a row"))
        cells = list(map(canonical, record))
        if not any(cells) or _is_header(cells, headings):
            continue
        if len(rows) == MAX_ROWS:
            raise VfstreamError(f"a table has {MAX_ROWS:,} rows at most; import it in parts")
        found = {}
        for heading, cell in zip_longest(headings, cells, fillvalue=""):
            if cell and not heading:
                errors.append((number, f"{cell[:40]!r} is in no column; put a cell that has a separator in quotes"))
            elif cell and heading not in COLUMNS and (heading in doubtful or _LIMIT_CELL.fullmatch(cell)):
                cause = f"the column {heading[:40]!r} may matter, and is not one of {', '.join(COLUMNS)}"
                raise TableError([(number, f"{cause}; rename or delete it")])
            elif heading in COLUMNS and _FAILED_FORMULA.fullmatch(cell):
                errors.append((number, f"the {heading} is the spreadsheet's error {cell[:40]}"))
            found[heading] = "" if heading != "name" and _EMPTY.fullmatch(cell) else from_cell(cell)
        rows.append(Row(number, *(found.get(column, "") for column in COLUMNS)))
    if errors:
        raise TableError(errors)
    notes = [f"These columns are left out: {printable(short_list(others))}."] if others else []
    if decoded.original_encoding == "windows-1252":
        notes.append("The file was read as Windows-1252. If a name looks wrong, save it as CSV UTF-8.")
    return Table(rows, notes)


def write_table(people: Iterable[PersonRights], zone: tzinfo | None) -> bytes:
    """What the store gives each person themselves. The byte-order mark tells Excel that it is UTF-8."""
    writer = csv.writer(text := io.StringIO())
    writer.writerow(COLUMNS)
    for person in people:
        numbers = [card.number for card in person.cards if card.fixed_at is None]
        cards = [f"'{number}" if _CARD_TO_MARK.fullmatch(number) else number for number in numbers]
        doors = [
            (right.door, right.hours, date_cell(right.start, zone), date_cell(right.until, zone))
            for right in person.doors
            if not (right.fixed or right.group)
        ]
        for card, group, door in zip_longest(cards or [""], person.groups, doors, fillvalue=""):
            writer.writerow(map(as_cell, (person.name, card, group, *(door or [""] * 4))))
    return text.getvalue().encode("utf-8-sig")


def date_cell(moment: float | None, zone: tzinfo | None) -> str:
    return "" if moment is None else local_time(moment, zone).removesuffix(" 00:00:00")


def card_number(cell: str) -> str:
    """Refuses what a spreadsheet has made of a number, since that could be another card's."""
    if marked := re.fullmatch(r"'(.+)|=\"(.+)\"", cell):
        return marked[1] or marked[2]
    if re.fullmatch(r"\d+([.,]\d+)?e[+-]\d+|\d{15}0+", cell, re.IGNORECASE):
        raise VfstreamError(
            f"a spreadsheet seems to have rounded the card {cell[:40]}; type it again in a column that is formatted as "
            "text, or put ' before it if it is right"
        )
    if re.search("[,;]", cell) or re.fullmatch(r"\d+(\.\d+)+", cell):
        raise VfstreamError(
            f"the card {cell[:40]!r} has a separator; give each card a row, and format the column as text. If that is "
            "its number, put ' before it"
        )
    return cell


def date_order(rows: Iterable[Row]) -> DateOrder:
    """What a date such as 13/03/2027 shows of all the table's."""
    dates = [found for row in rows for cell in (row.start, row.until) if (found := _DATE.fullmatch(cell))]
    orders = {_own_order(found) for found in dates if len(found[1]) <= 2} - {None}
    return orders.pop() if len(orders) == 1 else None


def iso_date(cell: str, order: DateOrder) -> str:
    """A span such as 7d is refused, since it would mean another time at each import."""
    if re.match(r"\d{4}-\d\d-\d\d", cell):
        with suppress(ValueError):
            return datetime.fromisoformat(cell).isoformat()
    plain = cell
    if found := _DATE.fullmatch(cell):
        year, month, day = found[1], found[3], found[4]
        if len(year) <= 2:
            order = _own_order(found) or order
            if found[2] == "-" and len(found[4]) <= 2:
                raise VfstreamError(f"the date {cell[:40]} may have its day or its year first; write it as 2027-03-01")
            if order is None and int(found[1]) != int(found[3]):
                raise VfstreamError(f"the date {cell[:40]} may have its day or its month first; write it as 2027-03-01")
            day, month = (found[1], found[3]) if order == "day first" else (found[3], found[1])
            year = f"20{found[4]}" if len(found[4]) == 2 else found[4]
        plain = f"{year} {month} {day}{found[5]}"
    plain = " ".join(re.sub(r"[-.,/]", " ", plain).split())
    time_format = _TIME_FORMATS.get((plain.count(":"), plain.lower().endswith("m")), "")
    for day_format in _DAY_FORMATS:
        with suppress(ValueError):
            return datetime.strptime(plain, day_format + time_format).isoformat()  # noqa: DTZ007
    raise VfstreamError(f"{cell[:40]!r} is not a date; write 2027-03-01 or 2027-03-01 18:30")


def _own_order(date: re.Match[str]) -> DateOrder:
    if int(date[3]) > 12:
        return "month first"
    return "day first" if int(date[1]) > 12 or date[2] == "." else None


def _find_header(text: str) -> tuple[list[str], Iterator[tuple[int, list[str]]]]:
    """The headings, and the numbered records below them."""
    for separator in "\t;,":
        records = _records(text, separator)
        for number, record in islice(records, _TITLE_ROWS):
            if "name" in (headings := list(map(_heading, record))):
                if twice := [column for column in COLUMNS if headings.count(column) > 1]:
                    raise TableError([(number, f"the column {twice[0]} is there twice; give a person several rows")])
                if len(headings) > _MAX_COLUMNS:
                    raise TableError([(number, f"a table has {_MAX_COLUMNS} columns at most")])
                return headings, records
    raise VfstreamError(f"the table needs a row of headings that has `name`, and may have {', '.join(COLUMNS[1:])}")


def _records(text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    number = 0
    try:
        reader = csv.reader(io.StringIO(f"{text}\n{_END}", newline=""), delimiter=separator, skipinitialspace=True)
        for number, record in enumerate(reader, 1):
            if record == [_END]:
                return
            if record and _END in record[-1]:
                raise TableError([(number, "a quote is left open")])
            yield number, record
    except csv.Error as error:
        raise TableError([(number + 1, f"{error}; a quote may be left open")]) from None


def _heading(cell: str) -> str:
    heading = canonical(cell.replace("_", " ")).casefold().rstrip(":*")
    return _OTHER_HEADINGS.get(heading, heading)


def _is_header(cells: list[str], headings: list[str]) -> bool:
    return _heading(cells[0]) == headings[0] and list(map(_heading, cells)) == headings
