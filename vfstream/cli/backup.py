"""`vfstream backup` and `vfstream restore`."""

from pathlib import Path
from typing import Annotated

import typer

from vfstream.cli.opening import Site, actor
from vfstream.cli.options import ConfigOption, StoreOption, YesOption, confirm

_NAMES_SHOWN = 20

app = typer.Typer()


@app.command()
def backup(file: Path, store: StoreOption = None, config: ConfigOption = None) -> None:
    """Copy the store to a new file. The daemon can keep running."""
    from vfstream.store.backup import back_up

    with Site(store, config).store() as opened:
        back_up(opened, file, actor=actor())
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
    from vfstream.store import backup as backups
    from vfstream.store.location import find_database, find_key_file

    site = Site(store, config)
    key_file = key_file or find_key_file(find_database(site.location), site.key_file)
    with backups.open_backup(file, key_file) as source, site.store(create=True) as target:
        planned = backups.compare(target, source)
        for heading, names in zip(("Adds", "Erases", "Takes back to the backup's state"), planned, strict=True):
            if names:
                more = f" and {len(names) - _NAMES_SHOWN} more" if len(names) > _NAMES_SHOWN else ""
                typer.echo(f"{heading}: {', '.join(names[:_NAMES_SHOWN])}{more}")
        # Adding is no safer than erasing: it gives a deleted person their way in again.
        confirm("Restore?", yes=yes or not any(planned) or target.roster.revision() == 0)
        backups.restore(target, source, actor=actor())
        typer.echo(f"Restored {file} into {target.name}, whose key is {target.key_file}.")
