"""`vfstream backup` and `vfstream restore`."""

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
    """Make the people in the store those of a backup. The daemon can keep running."""
    from vfstream.people.names import short_list
    from vfstream.store import backup
    from vfstream.store.location import find_database, find_key_file

    settings = Settings(store, config)
    key_file = key_file or find_key_file(find_database(settings.location), settings.key_file)
    with backup.open_backup(file, key_file) as source, settings.open_store(create=True, restoring=True) as target:
        planned = backup.compare(target, source)
        for heading, names in zip(("Adds", "Erases", "Takes back to the backup's state"), planned, strict=True):
            if names:
                typer.echo(f"{heading}: {short_list(names, _NAMES_SHOWN)}")
        # Adding is no safer than erasing: it gives a deleted person their way in again.
        confirm("Restore?", yes=yes or not any(planned) or target.roster.revision() == 0)
        backup.restore(target, source, actor=actor())
        typer.echo(f"Restored {file} into {target.name}, whose key is {target.key_file}.")
