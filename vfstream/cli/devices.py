"""`vfstream devices`."""

import json

import typer

from vfstream.cli.display import print_table
from vfstream.cli.options import JsonOption

app = typer.Typer()


@app.command()
def devices(as_json: JsonOption = False) -> None:
    """Show this machine's microphones."""
    from vfstream.sources.microphone import input_devices

    found = input_devices()
    if as_json:
        typer.echo(json.dumps([device._asdict() for device in found], indent=2))
    elif found:
        rows = ((d.name, str(d.rate), str(d.channels), "yes" if d.default else "") for d in found)
        print_table(("NAME", "RATE", "CHANNELS", "DEFAULT"), rows)
    else:
        typer.echo("No microphone was found. Check that one is plugged in, and that this user is in the audio group.")
