"""The command that imports a table of people."""

import tempfile
from pathlib import Path
from typing import Annotated

import typer

from vfstream.cli.display import print_notes
from vfstream.cli.options import ConfigOption, Settings, StoreOption, YesOption, actor, confirm

app = typer.Typer()


@app.command("import")
def import_table(
    file: Annotated[Path, typer.Argument(help="CSV with the columns name, card, group, door, hours, from, until.")],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show what would change.")] = False,
    yes: YesOption = False,
    store: StoreOption = None,
    config: ConfigOption = None,
) -> None:
    """Add people, with their cards, groups and doors, from a spreadsheet. `rights --csv` writes such a table."""
    from vfstream.people.importing import apply_import, plan_import
    from vfstream.people.table import MAX_BYTES, date_cell, read_table
    from vfstream.store import NoStoreError, Store

    settings = Settings(store, config)
    with file.open("rb") as opened_file:
        table = read_table(opened_file.read(MAX_BYTES + 1))
    try:
        with settings.open_store() as opened:
            plan = plan_import(opened, table, settings.config)
    except NoStoreError:
        with tempfile.TemporaryDirectory() as folder, Store(folder, key_file=Path(folder, "key")) as empty:
            plan = plan_import(empty, table, settings.config)
    print_notes("\n".join([*plan.changes, plan.summary]), plan.notes)
    settings.note_zone(*(date_cell(grant.until or grant.start, None) for _, grant in plan.rights.grants))
    if plan.changes and not dry_run:
        confirm("Import this?", yes=yes)
        with settings.open_store(create=True) as opened:
            apply_import(opened, table, settings.config, plan.digest, actor=actor())
        typer.echo("Imported.")
