"""What the two papers' printed tables have in common."""

from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Group
from rich.table import Table
from rich.text import Text


def table(title: str, columns: Sequence[str], rows: Iterable[Sequence[str]]) -> Group:
    """A titled table. The first column holds names, and the others figures."""
    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for index, column in enumerate(columns):
        grid.add_column(column, justify="right" if index else "left", overflow="fold")
    for row in rows:
        grid.add_row(*map(Text, row))
    return Group(Text(title, style="bold"), grid, "")


def beside(measured: float, published: float) -> str:
    return f"{measured:.2f} ({published:.2f})"


def reduction(before: float, after: float) -> float:
    """By how many % an error fell; negative if it rose. Zero where there was no error to cut."""
    return 100 * (before - after) / before if before else 0.0
