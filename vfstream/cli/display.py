"""Tables, notes and progress in a terminal."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import typer

if TYPE_CHECKING:
    from rich.progress import Progress


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Plain columns: no markup in a name takes effect, and no line wraps."""
    from rich.cells import cell_len

    lines = [header, *rows]
    widths = [max(map(cell_len, column)) + 2 for column in zip(*lines, strict=True)]
    padded = ("".join(c + " " * (w - cell_len(c)) for c, w in zip(line, widths, strict=True)) for line in lines)
    typer.echo("\n".join(line.rstrip() for line in padded))


def print_notes(done: str, notes: Iterable[str]) -> None:
    typer.echo(done)
    for note in notes:
        typer.echo(note, err=True)


def progress_bar() -> "Progress":
    """Shown on a terminal only, and gone when it ends."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn

    console = Console(stderr=True)
    text = TextColumn("{task.description}", markup=False)
    return Progress(BarColumn(), text, console=console, transient=True, disable=not console.is_terminal)
