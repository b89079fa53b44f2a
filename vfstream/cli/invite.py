"""`vfstream invite`."""

from typing import Annotated

import typer

from vfstream.cli.options import ConfigOption, Settings, StoreOption, actor

app = typer.Typer()


@app.command()
def invite(
    name: str,
    until: Annotated[str, typer.Option(metavar="TIME", help="Before then: 2026-04-01, or 2h.")] = "7d",
    cancel: Annotated[bool, typer.Option("--cancel", help="End their code, and make no new one.")] = False,
    store: StoreOption = None,
    config: ConfigOption = None,
) -> None:
    """Print a one-time code with which a person enrols, or adds takes, at a door's panel."""
    from vfstream.people import invitations
    from vfstream.people.times import local_time

    settings = Settings(store, config)
    with settings.open_store() as opened:
        if cancel:
            typer.echo(invitations.cancel(opened, name, actor()))
            return
        settings.note_zone(until)
        [made] = invitations.invite(opened, settings.config, [name], until, actor())
    typer.echo(made.code.replace(" ", ""))
    end = local_time(made.until, settings.zone)
    purpose = "add takes to their voice" if made.has_voice else "enrol"
    typer.echo(f"{made.name} can type this code on a door's panel to {purpose}, once, until {end}.", err=True)
    if settings.config and not (settings.config.web and settings.config.web.panels):
        typer.echo("No door has a panel yet; add one under `web.panels` in the config.", err=True)
