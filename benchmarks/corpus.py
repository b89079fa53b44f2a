"""The corpus that the benchmarks run on, and their common options."""

import argparse
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from corpus import CLIPS
from corpus.model import MODEL
from corpus.render import render
from vfstream.audio.units import RATE
from vfstream.engine.engine import Engine
from vfstream.models.loading import load_engine

PADDING = RATE // 2
"""Samples without speech at each end of a rendered recording."""


@dataclass(frozen=True)
class Corpus:
    rendered: Path
    clips: Path
    model: Path

    @staticmethod
    def add_options(parser: argparse.ArgumentParser) -> None:
        parser.add_argument("rendered", type=Path, help="a folder of protocols; missing ones are rendered into it")
        parser.add_argument("--clips", type=Path, default=CLIPS, help="the recordings (default: corpus/clips)")
        parser.add_argument("--model", type=Path, default=MODEL, help="CAM++, for both sides (default: as fetched)")

    @classmethod
    def parser(cls, description: str, *, calibrations: bool = False) -> argparse.ArgumentParser:
        parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
        cls.add_options(parser)
        if calibrations:
            parser.add_argument("--calibrations", type=Path, help="a folder of <set>.npz, each fitted without that set")
        return parser

    @classmethod
    def from_options(cls, options: argparse.Namespace) -> "Corpus":
        if not options.model.is_file():
            sys.exit("there is no speaker model: run `vfstream model fetch`, or name one with --model")
        if not options.clips.is_dir():
            sys.exit("there are no clips: see docs/measurements/corpus.md, or name their folder with --clips")
        return cls(options.rendered.resolve(), options.clips.resolve(), options.model.resolve())

    def protocol(self, name: str) -> Path:
        return render(name, self.clips, self.rendered)


def held_out_engine(model: str, calibrations: Path | None, name: str, *, system: str = "fused") -> Engine:
    """With the calibration that left out the set of the protocol `name`. A set that no fit has used has no file."""
    if calibrations and not any(calibrations.glob("*.npz")):
        sys.exit(f"{calibrations} holds no calibrations")
    held_out = calibrations / f"{name.partition('-')[0]}.npz" if calibrations else None
    return load_engine(model, system=system, calibration=held_out if held_out and held_out.exists() else None)


def vfstream(*args: object) -> list[str]:
    return [sys.executable, "-m", "vfstream", *map(str, args)]


def markdown(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(
        ["| " + " | ".join(header) + " |", "|---" * len(header) + "|", *(f"| {' | '.join(r)} |" for r in rows)]
    )
