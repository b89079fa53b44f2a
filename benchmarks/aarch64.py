"""Runs a small protocol here and on an emulated 64-bit Arm processor, compares the verdicts, and runs tests there.

scripts/install_aarch64.sh build/aarch64
python -m benchmarks.aarch64 build/protocols build/aarch64/bin/python
"""

import csv
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from benchmarks.corpus import Corpus
from benchmarks.speed.commands import write_part

PROTOCOL = "arabic-door"
PEOPLE, RECORDINGS = 2, 6
TESTS = [
    "tests/engine/test_attempt.py",
    "tests/engine/test_mixture.py",
    "tests/audio/test_filterbank.py",
]
VERDICT = ("decision", "reason", "prompt_ok", "seconds")
_IS_QUANTISED = """
import sys
from vfstream.models.loading import open_network
sys.exit(None if open_network(sys.argv[1]).quantised else "the network does not run in 8 bits")
"""


def evaluate(python: str, folder: Path, model: Path) -> list[dict[str, str]]:
    subprocess.run([python, "-c", _IS_QUANTISED, model], check=True)
    options = ["--model", str(model), "--scores", str(scores := folder / "scores.tsv")]
    subprocess.run([python, "-m", "vfstream", "eval", str(folder / "trials.tsv"), *options], check=True)
    with scores.open(newline="") as file:
        return list(csv.DictReader(file, delimiter="\t"))


def main() -> None:
    parser = Corpus.parser(__doc__)
    parser.add_argument("python", help="the emulated one")
    parser.add_argument("--tests", nargs="*", default=TESTS, metavar="PATH", help="in place of the usual ones")
    options = parser.parse_args()
    corpus = Corpus.from_options(options)
    with tempfile.TemporaryDirectory() as scratch:
        write_part(corpus.protocol(PROTOCOL), folder := Path(scratch), PEOPLE, RECORDINGS)
        here, there = (evaluate(python, folder, corpus.model) for python in (sys.executable, options.python))
    pairs = list(zip(here, there, strict=True))
    different = [(one, other) for one, other in pairs if any(one[key] != other[key] for key in VERDICT)]
    gap = max(
        abs(float(one["score"]) - float(other["score"])) for one, other in pairs if one["score"] and other["score"]
    )
    print(f"{len(pairs)} trials, here {dict(Counter(row['reason'] for row in here))}.")
    print(f"{len(different)} verdicts differ, and the scores by {gap:.3f} at most.", *different, sep="\n", flush=True)
    failed = options.tests and subprocess.run([options.python, "-m", "pytest", *options.tests], check=False).returncode
    sys.exit(bool(different or failed))


if __name__ == "__main__":
    main()
