"""`vfstream watch`: background verification of this machine's microphone, with no broker."""

import shlex
import shutil
from typing import Annotated

import typer

from vfstream.cli.options import (
    CalibrationOption,
    ConfigOption,
    FalseAcceptRateOption,
    JsonOption,
    ModelOption,
    Settings,
    StoreOption,
    SystemOverride,
)
from vfstream.errors import VfstreamError

app = typer.Typer()


@app.command()
def watch(
    name: Annotated[str, typer.Argument(help="Who is meant to be talking.")],
    on_other: Annotated[
        str | None, typer.Option(metavar="COMMAND", help="Run this, with no shell, when somebody else talks.")
    ] = None,
    on_fault: Annotated[
        str | None, typer.Option(metavar="COMMAND", help="Run this when the microphone fails or is muted.")
    ] = None,
    device: Annotated[str | None, typer.Option(metavar="NAME", help="A microphone from `vfstream devices`.")] = None,
    as_json: JsonOption = False,
    false_accept_rate: FalseAcceptRateOption = None,
    store: StoreOption = None,
    config: ConfigOption = None,
    model: ModelOption = None,
    system: SystemOverride = None,
    calibration: CalibrationOption = None,
) -> None:
    """Follow the microphone until Ctrl-C, and print each change of who is talking."""
    import asyncio
    from functools import partial

    from vfstream.desktop import Desktop

    settings, commands = Settings(store, config), (_words(on_other), _words(on_fault))
    with settings.open_people(model, system, calibration) as people:
        new_watch = partial(people.watch, name, false_accept_rate=settings.false_accept_rate(false_accept_rate))
        new_watch()  # a wrong name or rate is an error at once
        typer.echo("Listening. Each change of who is talking is printed; Ctrl-C stops.", err=True)
        asyncio.run(Desktop(device, *commands, as_json=as_json).follow(new_watch))


def _words(command: str | None) -> list[str]:
    if command is None:
        return []
    try:
        words = shlex.split(command)
    except ValueError as error:
        raise VfstreamError(f"cannot read the command {command!r}: {error}") from None
    if not words or not shutil.which(words[0]):
        raise VfstreamError(f"there is no program to run in {command!r}")
    return words
