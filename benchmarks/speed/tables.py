"""The figures, and the tables of docs/measurements/speed.md."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from benchmarks.corpus import markdown

SECONDS_BETWEEN_VISITS = 60
CORE_SHARE = 0.5
"""Of one core, for a daemon: its Python runs on one at a time, and a queue needs room."""
COSTS = {"visit_seconds", "stream_share", "watch_share", "one_door_mb", "further_door_mb"}


@dataclass(frozen=True)
class Comparison:
    """The seconds that vfstream and the peer take for the same job."""

    measure: str
    ours: float
    theirs: float

    def cells(self) -> list[str]:
        return [self.measure, duration(self.ours), duration(self.theirs), rounded(self.ours / self.theirs)]


@dataclass(frozen=True)
class SpeedUp:
    """The seconds that a command takes on one core and on two."""

    command: str
    one: float
    two: float

    def cells(self) -> list[str]:
        return [self.command, duration(self.one), duration(self.two), rounded(self.one / self.two)]


@dataclass(frozen=True)
class Figure:
    measure: str
    result: str

    def cells(self) -> list[str]:
        return [self.measure, self.result]


@dataclass(frozen=True)
class Load:
    """One daemon whose doors all stream."""

    doors: int
    sent: int
    lost: int
    core_share: float
    delay: float
    memory_mb: float

    def cells(self) -> list[str]:
        counts = [f"{count:,}" for count in (self.doors, self.sent, self.lost)]
        return [*counts, f"{rounded(100 * self.core_share)}%", duration(self.delay), f"{self.memory_mb:.0f} MB"]


@dataclass(frozen=True)
class Timing:
    """Another interface: each size with its seconds."""

    interface: str
    sizes: Mapping[str, float]

    def cells(self) -> list[str]:
        cells = [cell for size, seconds in self.sizes.items() for cell in (size, duration(seconds))]
        return [self.interface, *cells, *[""] * (4 - len(cells))]


Row = Comparison | SpeedUp | Figure | Load | Timing
_TABLES: dict[str, tuple[type[Row], list[str]]] = {
    "peer": (Comparison, ["Measure", "vfstream", "Peer", "Ratio"]),
    "figures": (Figure, ["Measure", "Result"]),
    "load": (Load, ["Doors", "Chunks sent", "Lost", "Share of a core", "Delay, p95", "Memory"]),
    "cores": (SpeedUp, ["Command", "One core", "Two cores", "Speed-up"]),
    "interfaces": (Timing, ["Interface", "Usual size", "Time", "Ten times or more", "Time"]),
}


def rounded(value: float) -> str:
    """Two significant digits, or all of the whole ones."""
    return f"{value:,.0f}" if abs(value) >= 9.95 else f"{value:#.2g}" if value else "0"


def duration(seconds: float) -> str:
    if math.isinf(seconds):
        return "never"
    return f"{rounded(seconds)} s" if seconds >= 1 else f"{rounded(seconds * 1000)} ms"


def render(rows: Sequence[Row], costs: Mapping[str, float]) -> dict[str, str]:
    """Each table that has rows, under its name."""
    tables = {}
    for name, (kind, header) in _TABLES.items():
        if cells := [row.cells() for row in rows if isinstance(row, kind)]:
            tables[name] = markdown(header, cells)
    if costs.keys() >= COSTS:
        tables["sizing"] = _sizing(costs)
    return tables


def _sizing(costs: Mapping[str, float]) -> str:
    visits = costs["visit_seconds"] / SECONDS_BETWEEN_VISITS
    shares = {
        "Prompts, a visit a minute": visits,
        "The same, with `audio.always`": visits + costs["stream_share"],
        "Background verification, constant speech": costs["watch_share"] + costs["stream_share"],
    }
    counts = (10, 100, 1000)

    def cell(share: float, doors: int) -> str:
        daemons = math.ceil(share * doors / CORE_SHARE)
        memory = daemons * costs["one_door_mb"] + (doors - daemons) * max(costs["further_door_mb"], 0)
        return f"{rounded(100 * share * doors)}%, {memory:,.0f} MB" + (f", {daemons} daemons" if daemons > 1 else "")

    rows = ([kind, *(cell(share, doors) for doors in (1, *counts))] for kind, share in shares.items())
    table = markdown(["Kind of door", "1 door", *(f"{count:,} doors" for count in counts)], rows)
    return (
        f"{table}\n\nA second of a stream in 100 ms chunks takes {duration(costs['stream_share'])} of the daemon's CPU."
    )
