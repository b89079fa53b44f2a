"""Commands on the audit log: `log`, `report`, `export` and `erase`."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from vfstream.cli.display import print_table
from vfstream.cli.options import ConfigOption, JsonOption, Settings, StoreOption, YesOption, actor, confirm
from vfstream.errors import VfstreamError

DEFAULT_ROWS = 50
MAX_TABLE_ROWS = 100_000

_Names = list[str] | None
_Until = Annotated[str | None, typer.Option(metavar="TIME", help="Before then.")]

app = typer.Typer()


@app.command()
def log(
    speaker: Annotated[_Names, typer.Option(metavar="NAME", help="Only this name. Filters can be repeated.")] = None,
    person: Annotated[str | None, typer.Option(metavar="ID", help="Only this one of a name's bearers.")] = None,
    door: Annotated[_Names, typer.Option(metavar="NAME", help="Only this door.")] = None,
    event: Annotated[_Names, typer.Option(metavar="NAME", help="Such as accept, reject, enrol or grant.")] = None,
    reason: Annotated[_Names, typer.Option(metavar="NAME", help="Such as no_match or locked_out.")] = None,
    since: Annotated[str | None, typer.Option(metavar="TIME", help="From then on: 2026-03-01, or 2h.")] = None,
    until: _Until = None,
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
    from vfstream.people import history
    from vfstream.people.times import local_time
    from vfstream.store import LogFilter

    if as_json and as_csv:
        raise VfstreamError("choose --json or --csv")
    export = history.as_json if as_json else history.as_csv if as_csv else None
    if not export and (last or 0) > MAX_TABLE_ROWS:
        raise VfstreamError(f"a table shows {MAX_TABLE_ROWS} entries at most; use --csv or --json for more")
    settings = Settings(store, config)
    wanted = LogFilter(speaker or (), door or (), event or (), reason or (), person, *_period(settings, since, until))
    with settings.open_store() as opened:
        past = history.History(opened)
        found = past.entries(wanted, last=last or (None if export else DEFAULT_ROWS))
        if export:
            sys.stdout.writelines(export(found))
            return
        entries = list(found)
        labels = past.labels(entries)
    rows = []
    for entry, label in zip(entries, labels, strict=True):
        time = local_time(entry.time, settings.zone)
        score = None if entry.score is None else f"{entry.score:.1f}"
        cells = (time, entry.event, label, entry.door, entry.reason, score, entry.actor)
        detail = "; ".join(
            filter(None, [entry.card and f"card {entry.card}", history.local_detail(entry.detail, settings.zone)])
        )
        rows.append([*(cell or "-" for cell in cells), detail])
    print_table(("TIME", "EVENT", "SPEAKER", "DOOR", "REASON", "SCORE", "BY", "DETAIL"), rows)
    if last is None and len(rows) == DEFAULT_ROWS:
        typer.echo(f"These are the newest {DEFAULT_ROWS}; --last N shows more.", err=True)
    elif not rows:
        typer.echo("No entry matches.", err=True)


@app.command()
def report(
    since: Annotated[str, typer.Option(metavar="TIME", help="From then on: 2026-03-01, or 7d.")] = "30d",
    until: _Until = None,
    as_json: JsonOption = False,
    store: StoreOption = None,
    config: ConfigOption = None,
) -> None:
    """Count visits and refusals for each person and door, and show who should add takes."""
    from vfstream.people.history import History

    settings = Settings(store, config)
    with settings.open_store() as opened:
        found = History(opened).report(*_period(settings, since, until))
    if as_json:
        typer.echo(
            json.dumps({key: [row._asdict() for row in rows] for key, rows in found._asdict().items()}, indent=2)
        )
        return
    rows = (
        (
            row.name or "-",
            row.door,
            f"{row.accepted} ({row.fallbacks} by fallback)" if row.fallbacks else str(row.accepted),
            str(row.refused),
            ", ".join(f"{why} {n}" for why, n in row.reasons.items()),
        )
        for row in found.visits
    )
    print_table(("NAME", "DOOR", "ACCEPTED", "REFUSED", "REASONS"), rows)
    for advice in found.add_takes:
        typer.echo(f"{advice.name} should add takes at the door: {advice.why}.")


@app.command()
def export(name: str, file: Path, store: StoreOption = None, config: ConfigOption = None) -> None:
    """Write a person's recordings, consent, rights and log entries to a new zip file."""
    from vfstream.people.history import History
    from vfstream.store.files import check_new_file, new_private_file

    check_new_file(file, "an export")
    settings = Settings(store, config)
    with settings.open_store() as opened, new_private_file(file) as draft, draft.open("wb") as archive:
        History(opened, actor(), settings.config).export(name, archive)
    typer.echo(f"Wrote {file}. It is not encrypted, and its recordings hold every digit in their voice.")


@app.command()
def erase(
    name: Annotated[str, typer.Argument(help="If several have had it, as the log shows it: 'tom (deleted 1a2b)'.")],
    enrolled: Annotated[bool, typer.Option("--enrolled", help="Erase whoever is enrolled under it instead.")] = False,
    yes: YesOption = False,
    store: StoreOption = None,
    config: ConfigOption = None,
) -> None:
    """Erase one deleted person from the audit log."""
    from vfstream.people.history import History

    settings = Settings(store, config)
    with settings.open_store() as opened:
        confirm(f"Erase the {'enrolled' if enrolled else 'deleted'} {name} from the log for good?", yes=yes)
        count = History(opened, actor(), settings.config).erase(name, "enrolled" if enrolled else "deleted")
        spared = not enrolled and opened.roster.find(name) is not None
    typer.echo(f"Entries that no longer name them: {count}. Backups made before now still do.")
    if spared:
        typer.echo(f"The entries of the {name} who is enrolled now are kept; --enrolled erases those.", err=True)


def _period(settings: Settings, since: str | None, until: str | None) -> tuple[float | None, float | None]:
    from vfstream.people.times import parse_time

    settings.note_zone(since, until)
    zone = settings.zone
    return parse_time(since, zone) if since else None, parse_time(until, zone) if until else None
