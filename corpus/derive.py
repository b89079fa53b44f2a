"""Make a harder protocol from a rendered one: python -m corpus.derive PROTOCOL NAME...

Each result lies beside PROTOCOL, as PROTOCOL+NAME. `alone` makes every person a home of one. The other names give
enrolment and attempts the same audio fault, as one broken microphone would.
"""

import csv
import shutil
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
import soundfile as sf
from scipy import signal

from corpus.render import Audio

Fault = Callable[[Audio], Audio]

FAULTS: dict[str, Fault] = {
    "fast": lambda x: signal.resample_poly(x, 2, 3),  # the device's rate is two thirds of the declared one
    "slow": lambda x: signal.resample_poly(x, 2, 1),  # it is twice the declared one
    "swapped": lambda x: x[: len(x) // 2 * 2].reshape(-1, 2)[:, ::-1].ravel(),  # samples change places in pairs
    "clipped": lambda x: np.clip(12 * x / np.abs(x).max(), -1, 1) / 2,
    "rectified": np.abs,
    "aliased": lambda x: x[::4].repeat(4),
}


def alone(source: Path, out: Path) -> None:
    shutil.copytree(source, out, dirs_exist_ok=True)
    for name in ("enroll.tsv", "trials.tsv", "visits.tsv"):
        with (source / name).open(newline="") as file:
            rows = list(csv.DictReader(file, delimiter="\t"))
        for row in rows:
            if "group" in row:
                row["group"] = row["speaker"]
            elif row["label"] == "insider":
                row["label"] = "impostor"
        with (out / name).open("w", newline="") as file:
            writer = csv.DictWriter(file, list(rows[0]), delimiter="\t", lineterminator="\n")
            writer.writeheader()
            writer.writerows(rows)


def faulty(source: Path, out: Path, fault: Fault) -> None:
    shutil.copytree(source, out, dirs_exist_ok=True)
    for path in out.rglob("*.wav"):
        samples, rate = sf.read(path)
        sf.write(path, fault(samples).clip(-1, 1), rate, "PCM_16")


def main() -> None:
    if len(sys.argv) < 3 or not set(sys.argv[2:]) <= {"alone", *FAULTS}:
        sys.exit(f"{__doc__}\nNames: alone, {', '.join(FAULTS)}")
    source = Path(sys.argv[1])
    for name in sys.argv[2:]:
        out = source.with_name(f"{source.name}+{name}")
        if name == "alone":
            alone(source, out)
        else:
            faulty(source, out, FAULTS[name])
        print(out)


if __name__ == "__main__":
    main()
