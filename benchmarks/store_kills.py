"""Kills `vfstream enroll` with SIGKILL at random moments, and checks the store after each.

    python benchmarks/store_kills.py --rounds 100

Writing takes a few milliseconds of a run, so three kills in four are aimed at it: they wait for the store's files
to change. A round creates a store, adds a person to one, or replaces a person.
"""

import argparse
import collections
import random
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import soundfile

from vfstream import read_audio
from vfstream.demo.voices import ENROLMENT_DIGITS, OWNER, STRANGER, Voice
from vfstream.engine.voiceprint import Voiceprint
from vfstream.models.loading import load_engine
from vfstream.store import Store

AIM_SECONDS = 0.004


class Trial:
    def __init__(self, folder: Path, seed: int) -> None:
        self.folder = folder
        self.random = random.Random(seed)
        self.fingerprint = load_engine("none").fingerprint
        self.files = {voice.name: self._write(voice) for voice in (OWNER, STRANGER)}
        self.enrolled: dict[Path, dict[str, str]] = collections.defaultdict(dict)
        self.store = folder / "store.db"
        started = time.monotonic()
        if self.start(self.store, "p0", "owner").wait():
            sys.exit("the first enrolment, which nobody kills, failed")
        self.seconds = time.monotonic() - started
        self.enrolled[self.store]["p0"] = "owner"

    def start(self, store: Path, name: str, voice: str) -> subprocess.Popen[bytes]:
        options = ["--prompts", ",".join(ENROLMENT_DIGITS), "--replace", "--model", "none", "--store", str(store)]
        command = [sys.executable, "-m", "vfstream", "enroll", name, *map(str, self.files[voice]), *options]
        return subprocess.Popen(command, stdout=subprocess.DEVNULL)

    def round(self, number: int) -> str:
        kind = ("replace", "add", "create")[number % 3]
        store = self.folder / f"new{number}.db" if kind == "create" else self.store
        people = self.enrolled[store]
        name = self.random.choice(sorted(people)) if kind == "replace" else f"p{number + 1}"
        voice = "stranger" if people.get(name) == "owner" else "owner"
        process = self.start(store, name, voice)
        if number % 4 == 3:
            time.sleep(self.random.uniform(0, self.seconds))
        else:
            while process.poll() is None and not _is_writing(store, new=kind == "create"):
                time.sleep(0.0005)
            time.sleep(self.random.uniform(0, AIM_SECONDS) * (100 if kind == "create" else 1))
        process.kill()
        if process.wait() > 0:
            sys.exit(f"round {number}: the command failed by itself")
        found = self.read(store)
        if found not in (people, people | {name: voice}) or (process.returncode == 0 and found == people):
            sys.exit(f"round {number}: the store held {people}, and now holds {found}")
        self.enrolled[store] = found
        ending = "ended first" if process.returncode == 0 else "killed"
        return f"{kind}, {ending}: {'as before' if found == people else 'enrolled in full'}"

    def read(self, path: Path) -> dict[str, str]:
        """Whose voice each person has, after checking that all of them are whole."""
        found = {}
        with Store(path) as store:
            with store.database.read() as connection:
                assert connection.exec_driver_sql("PRAGMA integrity_check").scalar() == "ok"
            for stamp in store.roster.stamps():
                takes, data = store.vault.takes(stamp), store.vault.voiceprint(stamp, self.fingerprint)
                assert takes is not None
                assert data is not None
                assert Voiceprint.from_bytes(data).has_digits
                (found[stamp.name],) = [
                    voice
                    for voice, files in self.files.items()
                    if all(
                        np.array_equal(t.samples, read_audio(f)) for t, f in zip(takes.enrolment, files, strict=True)
                    )
                ]
            assert sorted(str(entry.speaker) for entry in store.audit.entries(event="enrol")) == sorted(found)
        return found

    def _write(self, voice: Voice) -> list[Path]:
        paths = [self.folder / f"{voice.name}{number}.wav" for number in range(3)]
        for path, take in zip(paths, voice.enrolment(), strict=True):
            soundfile.write(path, take.samples, 16000)
        return paths


def _is_writing(store: Path, *, new: bool) -> bool:
    with suppress(FileNotFoundError):
        return store.exists() if new else Path(f"{store}-wal").stat().st_size > 0
    return False


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rounds", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        trial = Trial(Path(folder), args.seed)
        outcomes = collections.Counter(trial.round(number) for number in range(args.rounds))
    for outcome, count in sorted(outcomes.items()):
        print(f"{count:4}  {outcome}")
    print(f"{args.rounds} rounds, and nobody was lost or half written")


if __name__ == "__main__":
    main()
