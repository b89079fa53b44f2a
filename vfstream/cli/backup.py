"""`vfstream backup`, `vfstream restore` and `vfstream trust-clock`."""

from datetime import UTC
from pathlib import Path
from typing import Annotated

import typer

from vfstream.cli.options import ConfigOption, Settings, StoreOption, YesOption, actor, confirm

_NAMES_SHOWN = 20

app = typer.Typer()


@app.command("backup")
def backup_store(file: Path, store: StoreOption = None, config: ConfigOption = None) -> None:
    """Copy the store to a new file. The daemon can keep running."""
    from vfstream.store import backup

    with Settings(store, config).open_store() as opened:
        backup.back_up(opened, file, actor=actor())
    typer.echo(f"Wrote {file}. It opens only with the key {opened.key_file}: keep a copy of that in another place.")


@app.command()
def restore(
    file: Path,
    key_file: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The backup's key, if it is not this store's.")
    ] = None,
    yes: YesOption = False,
    store: StoreOption = None,
    config: ConfigOption = None,
) -> None:
    """Fill an empty store from a backup, or bring back the people and recordings that a store in use has lost."""
    from vfstream.people.names import short_list
    from vfstream.store import backup
    from vfstream.store.location import find_database, find_key_file
    from vfstream.store.restore_plan import plan_restore

    settings = Settings(store, config)
    key_file = key_file or find_key_file(find_database(settings.location), settings.key_file)
    with backup.open_backup(file, key_file) as source, settings.open_store(create=True, restoring=True) as target:
        plan = plan_restore(target, source)
        if plan.in_use:
            typer.echo("The store is in use, so its people keep their present rights. Its log gains what it lacks.")
            for step in plan.steps:
                typer.echo(step.description)
            confirm("Restore?", yes=yes or all(step.kind == "skipped" for step in plan.steps))
        elif plan.steps:
            typer.echo(f"Adds: {short_list([step.name for step in plan.steps], _NAMES_SHOWN)}")
        backup.restore(target, source, plan, actor=actor())
        typer.echo(f"Restored {file} into {target.name}, whose key is {target.key_file}.")


@app.command()
def trust_clock(yes: YesOption = False, store: StoreOption = None, config: ConfigOption = None) -> None:
    """Confirm that the clock is right, after it was ahead. Rights that it ended too early hold again."""
    from vfstream.people.times import local_time

    with Settings(store, config).open_store() as opened:
        typer.echo(f"The store has seen {local_time(opened.clock.seen().latest, UTC)} UTC.")
        confirm(f"Is it really {local_time(opened.lockouts.now(), UTC)} UTC now?", yes=yes)
        opened.clock.trust(actor=actor())
