"""`vfstream model`: the neural model's file."""

from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer()
model = typer.Typer(no_args_is_help=True, help="Download the neural model.")
app.add_typer(model, name="model")


@model.command()
def fetch(
    to: Annotated[
        Path | None,
        typer.Option(metavar="PATH", help="Save it here, for `--model`. Default: your data folder, where it is found."),
    ] = None,
) -> None:
    """Download CAM++ (28 MB) from the Hugging Face hub, verify its checksum, and print its path.

    An intact copy is kept and a damaged one replaced. HF_ENDPOINT names a mirror.
    """
    from vfstream.models import hub

    typer.echo(hub.fetch(to))
