"""The entry point: gathers the commands, and turns every failure into a message and an exit code."""

import os
import sys
from typing import Annotated

import typer

from vfstream import __version__
from vfstream.cli import (
    backup,
    demo,
    devices,
    doctor,
    enroll,
    evaluate,
    init,
    invite,
    log,
    model,
    people,
    reproduce,
    rights,
    run,
    table,
    train,
    verify,
    watch,
)
from vfstream.cli.options import COULD_NOT_RUN, REJECTED
from vfstream.errors import VfstreamError

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)
for _module in (
    demo,
    init,
    run,
    doctor,
    enroll,
    invite,
    verify,
    watch,
    people,
    rights,
    table,
    log,
    backup,
    devices,
    model,
    evaluate,
    train,
    reproduce,
):
    app.add_typer(_module.app)


def _print_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"vfstream {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", is_eager=True, callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Verify a person's voice while they speak. `vfstream demo` shows the whole system."""


def main(args: list[str] | None = None) -> None:
    """Run a command and exit. Status 1 means a rejection, so no failure may end with it."""
    # The matrices are small: more threads only spin. The libraries read these when they are first imported.
    for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"):
        os.environ.setdefault(variable, "1")
    try:
        app(args, prog_name="vfstream")
    except SystemExit as stop:
        if stop.code == REJECTED and not isinstance(stop.__context__, typer.Exit):
            sys.exit(COULD_NOT_RUN)  # typer's own status for a closed pipe or an unanswered question
        raise
    except Exception as error:
        if os.environ.get("VFSTREAM_DEBUG"):
            sys.__excepthook__(type(error), error, error.__traceback__)
        typer.echo(f"error: {_explain(error)}", err=True)
        sys.exit(COULD_NOT_RUN)


def _explain(error: Exception) -> str:
    if isinstance(error, VfstreamError):
        return f"{error}{error.command_hint}"
    if isinstance(error, OSError):
        return f"{error.filename}: {error.strerror}" if error.filename else str(error)
    return f"{type(error).__name__}: {error} (a fault in vfstream; VFSTREAM_DEBUG=1 shows where)"
