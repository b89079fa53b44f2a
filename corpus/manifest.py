"""Checks a folder of clips against clips.tsv, the list of the corpus's files.

    python -m corpus.manifest [--clips DIR] [--write]

The list has a row for each folder: a digest of its files, and each file's name and length in milliseconds.
"""

import argparse
import csv
import hashlib
import sys
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import soundfile as sf

from corpus import CLIPS

MANIFEST = Path(__file__).with_name("clips.tsv")
LENGTH_TOLERANCE_MS = 50


@dataclass(frozen=True)
class Folder:
    digest: str
    milliseconds: dict[str, int]
    """By file name."""


def survey(clips: Path) -> dict[str, Folder]:
    files = defaultdict(list)
    for path in sorted(clips.rglob("*")):
        if path.suffix in (".opus", ".flac"):
            files[path.parent.relative_to(clips).as_posix()].append(path)
    return {
        name: Folder(
            hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()[:12],
            {path.name: round(1000 * sf.info(path).duration) for path in paths},
        )
        for name, paths in files.items()
    }


def write(folders: dict[str, Folder], manifest: Path) -> None:
    with manifest.open("w", newline="") as file:
        writer = csv.writer(file, delimiter="\t", lineterminator="\n")
        writer.writerow(["folder", "sha256", "files"])
        for name, folder in folders.items():
            writer.writerow([name, folder.digest, " ".join(f"{f}:{ms}" for f, ms in folder.milliseconds.items())])


def read(manifest: Path) -> dict[str, Folder]:
    with manifest.open(newline="") as file:
        return {
            row["folder"]: Folder(
                row["sha256"], {name: int(ms) for name, ms in (entry.split(":") for entry in row["files"].split())}
            )
            for row in csv.DictReader(file, delimiter="\t")
        }


def differences(listed: dict[str, Folder], found: dict[str, Folder]) -> Iterator[str]:
    """Files that are missing, unlisted or cut otherwise. Another encoding of the same excerpt is no difference."""
    for name in sorted(listed.keys() | found.keys()):
        if name not in listed or name not in found:
            yield f"{name}/ is {'missing' if name in listed else 'not in the list'}"
            continue
        wanted, present = listed[name].milliseconds, found[name].milliseconds
        for file in sorted(wanted.keys() | present.keys()):
            if file not in wanted or file not in present:
                yield f"{name}/{file} is {'missing' if file in wanted else 'not in the list'}"
            elif abs(wanted[file] - present[file]) > LENGTH_TOLERANCE_MS:
                yield f"{name}/{file} lasts {present[file]} ms, not {wanted[file]}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--clips", type=Path, default=CLIPS)
    parser.add_argument("--write", action="store_true", help="make the list from the clips")
    args = parser.parse_args()
    if not (found := survey(args.clips)):
        parser.error(f"there are no clips in {args.clips}: see docs/measurements/corpus.md")
    if args.write:
        write(found, MANIFEST)
    listed = read(MANIFEST)
    problems = list(differences(listed, found))
    same = sum(found.get(name) == folder for name, folder in listed.items())
    print(*problems, f"{same} of {len(listed)} folders are the same bit for bit", sep="\n")
    sys.exit(bool(problems))


if __name__ == "__main__":
    main()
