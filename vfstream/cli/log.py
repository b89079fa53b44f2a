"""`vfstream log`."""

import csv
import functools
import io
import itertools
import json
import re
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from vfstream.cli.display import local_time, parse_time, print_table
from vfstream.cli.options import ConfigOption, JsonOption, Settings, StoreOption
from vfstream.errors import VfstreamError

if TYPE_CHECKING:
    from vfstream.store import Entry

DEFAULT_ROWS = 50
MAX_TABLE_ROWS = 100_000

_PAGE_ROWS = 1000
# Some spreadsheets cut a line at semicolons whatever the quoting, so a formula can also start after one.
_FORMULA = re.compile(r'(^|;)(?=[\s"]*[=+\-@])')

app = typer.Typer()


@app.command()
def log(
    speaker: Annotated[str | None, typer.Option(metavar="NAME", help="Only this person.")] = None,
    door: Annotated[str | None, typer.Option(metavar="NAME", help="Only this door.")] = None,
    event: Annotated[str | None, typer.Option(metavar="NAME", help="Such as accept, reject, enrol or delete.")] = None,
    reason: Annotated[str | None, typer.Option(metavar="NAME", help="Such as no_match or locked_out.")] = None,
    since: Annotated[str | None, typer.Option(metavar="TIME", help="From then on: 2026-03-01, or 2h.")] = None,
    until: Annotated[str | None, typer.Option(metavar="TIME", help="Before then.")] = None,
    last: Annotated[
        int | None,
        typer.Option(
            "--last", "-n", min=1, max=10**9, metavar="N", help="The newest N. Default: 50, or all to export."
        ),
    ] = None,
    as_json: JsonOption = False,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV that is safe to open in a spreadsheet.")] = False,
    store: StoreOption = None,
    config: ConfigOption = None,
) -> None:
    """Show the audit log of decisions and changes."""
    from vfstream.text import canonical

    if as_json and as_csv:
        raise VfstreamError("choose --json or --csv")
    export = _write_json if as_json else _write_csv if as_csv else None
    if not export and (last or 0) > MAX_TABLE_ROWS:
        raise VfstreamError(f"a table shows {MAX_TABLE_ROWS} entries at most; use --csv or --json for more")
    with Settings(store, config).open_store() as opened:
        entries = opened.audit.entries(
            speaker=speaker and canonical(speaker),
            door=door,
            event=event,
            reason=reason,
            since=parse_time(since) if since else None,
            until=parse_time(until) if until else None,
            last=last or (None if export else DEFAULT_ROWS),
        )
        if export:
            export(entries)
            return
        rows = list(map(_cells, entries))
    print_table(("TIME", "EVENT", "SPEAKER", "DOOR", "REASON", "SCORE", "BY", "DETAIL"), rows)
    if last is None and len(rows) == DEFAULT_ROWS:
        typer.echo(f"These are the newest {DEFAULT_ROWS}; --last N shows more.", err=True)


def _cells(entry: "Entry") -> list[str]:
    score = None if entry.score is None else f"{entry.score:.1f}"
    cells = (local_time(entry.time), entry.event, entry.speaker, entry.door, entry.reason, score, entry.actor)
    return [*(cell or "-" for cell in cells), entry.detail]


def _pages(entries: Iterator["Entry"]) -> Iterator[list["Entry"]]:
    """One write for many entries: output may be unbuffered, as in many containers."""
    return iter(lambda: list(itertools.islice(entries, _PAGE_ROWS)), [])


def _write_json(entries: Iterator["Entry"]) -> None:
    from vfstream.mqtt.messages import iso

    sys.stdout.write("[")
    for number, page in enumerate(_pages(entries)):
        objects = json.dumps([dict(zip(entry._fields, entry, strict=True), time=iso(entry.time)) for entry in page])
        sys.stdout.write((",\n" if number else "") + objects[1:-1])
    sys.stdout.write("]\n")


def _write_csv(entries: Iterator["Entry"]) -> None:
    from vfstream.mqtt.messages import iso
    from vfstream.store import Entry

    csv.writer(sys.stdout).writerow(Entry._fields)
    for page in _pages(entries):
        lines = io.StringIO()
        csv.writer(lines).writerows(
            (event, iso(moment), *map(_as_text, texts), score, seconds, _as_text(actor), _as_text(detail))
            for event, moment, *texts, score, seconds, actor, detail in page
        )
        sys.stdout.write(lines.getvalue())


@functools.lru_cache(4096)
def _as_text(cell: str | None) -> str | None:
    return cell and _FORMULA.sub(r"\1'", cell)
