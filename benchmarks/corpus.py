"""The corpus that the benchmarks run on, and their common options."""

import argparse
import subprocess
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from vfstream.audio.units import RATE
from vfstream.engine.engine import Engine
from vfstream.models.loading import load_engine

PADDING = RATE // 2
"""Samples without speech at each end of a rendered recording."""


@dataclass(frozen=True)
class Corpus:
    rendered: Path
    shared: Path
    model: Path

    @staticmethod
    def add_options(parser: argparse.ArgumentParser) -> None:
        parser.add_argument("rendered", type=Path, help="a folder of protocols; missing ones are rendered into it")
        parser.add_argument("--shared", type=Path, default=Path("../shared"), help="holds corpus/ and models/")
        parser.add_argument("--model", type=Path, help="CAM++, for both sides (default: the one under --shared)")

    @classmethod
    def from_options(cls, options: argparse.Namespace) -> "Corpus":
        model = options.model or options.shared / "models" / "campplus-zh-en.onnx"
        for needed in model, options.shared / "corpus" / "render.py":
            if not needed.is_file():
                sys.exit(f"{needed} is missing; see --shared and --model")
        return cls(options.rendered.resolve(), options.shared.resolve(), model.resolve())

    @property
    def clips(self) -> Path:
        return self.shared / "corpus" / "clips"

    def protocol(self, name: str) -> Path:
        if not (self.rendered / name / "visits.tsv").exists():  # The last file that is written.
            script = self.shared / "corpus" / "render.py"
            subprocess.run([sys.executable, script, self.rendered, name], check=True, stdout=sys.stderr)
        return self.rendered / name


def held_out_engine(model: str, calibrations: Path | None, name: str, *, system: str = "fused") -> Engine:
    """With the calibration that left out the set of the protocol `name`. A set that no fit has used has no file."""
    held_out = calibrations / f"{name.partition('-')[0]}.npz" if calibrations else None
    return load_engine(model, system=system, calibration=held_out if held_out and held_out.exists() else None)


def vfstream(*args: object) -> list[str]:
    return [sys.executable, "-m", "vfstream", *map(str, args)]


def markdown(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(
        ["| " + " | ".join(header) + " |", "|---" * len(header) + "|", *(f"| {' | '.join(r)} |" for r in rows)]
    )
