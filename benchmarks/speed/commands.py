"""Wall time of the commands, each in a process of its own, start-up included."""

import csv
import os
import shutil
import subprocess
import time
from collections.abc import Iterator
from itertools import count
from pathlib import Path

import numpy as np
import soundfile

from benchmarks.corpus import vfstream
from benchmarks.speed.bench import DIGITS, FREE_SPEECH, Bench, add_duplicates
from benchmarks.speed.tables import SpeedUp, Timing
from vfstream.audio.units import RATE
from vfstream.cli.options import REJECTED
from vfstream.lab.lists import read_trials


def seconds(*args: object, repeats: int = 1, cores: int = 2) -> float:
    """The best of the repeats. A rejection is a result like any other."""
    times, allowed = [], ",".join(map(str, sorted(os.sched_getaffinity(0))[:cores]))
    command = ["taskset", "--cpu-list", allowed, *vfstream(*args)]
    for _ in range(repeats):
        start = time.perf_counter()
        done = subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, check=False)
        times.append(time.perf_counter() - start)
        if done.returncode not in (0, REJECTED):
            raise RuntimeError(f"vfstream {args[0]} failed: {done.stderr}")
    return min(times)


def speed_up(label: str, *args: object) -> SpeedUp:
    return SpeedUp(label, seconds(*args, cores=1), seconds(*args))


def start_up(bench: Bench) -> Iterator[Timing]:
    yield Timing("`--help`", {"": seconds("--help", repeats=bench.size(3, 1))})


def enrolment(bench: Bench) -> Iterator[Timing]:
    options = ["--store", bench.scratch / "enrolment.db", "--model", bench.corpus.model, "--replace"]
    rows = bench.enrolment(DIGITS)[:3]
    prompts = ",".join(row.prompt for row in rows)
    yield Timing(
        "`enroll`, digits",
        {"3 lines": seconds("enroll", "a", *(r.path for r in rows), "--prompts", prompts, *options)},
    )
    paths, longer = [row.path for row in bench.enrolment(FREE_SPEECH)[:3]], []
    for path in paths:
        longer.append(bench.scratch / f"long-{path.name}")
        soundfile.write(longer[-1], np.tile(soundfile.read(path, dtype="int16")[0], 10), RATE)
    sizes = {"24 s": paths} | ({} if bench.quick else {"240 s": longer})
    yield Timing(
        "`enroll`, free speech", {size: seconds("enroll", "b", *files, *options) for size, files in sizes.items()}
    )


def verification(bench: Bench) -> Iterator[Timing]:
    """The long file's speech is at its end, so all of it has to be heard."""
    site, minutes = bench.site(FREE_SPEECH), bench.size(60, 1)
    (one,) = bench.genuine(FREE_SPEECH, site.names, 1)
    hiss = np.random.default_rng(0).normal(0, one.samples[:4000].std(), 60 * RATE)
    with soundfile.SoundFile(long := bench.scratch / "long.wav", "w", RATE, 1) as file:
        for part in [*[hiss] * minutes, one.samples]:
            file.write(part)
    options = ["--store", site.store, "--model", bench.corpus.model]
    sizes = {"4 s": one.path, f"{minutes} min": long}
    yield Timing("`verify`", {size: seconds("verify", one.speaker, path, *options) for size, path in sizes.items()})


def write_part(source: Path, folder: Path, people: int, recordings: int | None = None) -> int:
    """The part of a protocol in which its first people are claimed and speak. Returns the number of trials."""
    tables = {}
    for name in "enroll", "trials":
        with (source / f"{name}.tsv").open(newline="") as file:
            tables[name] = list(csv.reader(file, delimiter="\t"))
    few, theirs = sorted({row[0] for row in tables["enroll"][1:]})[:people], []
    for person in few:
        theirs += [row[1] for row in tables["trials"] if row[0] == person and row[3] == "target"][:recordings]
    for name, (header, *rows) in tables.items():
        kept = [
            [row[0], source / row[1], *row[2:]]
            for row in rows
            if row[0] in few and (name == "enroll" or row[1] in theirs)
        ]
        with (folder / f"{name}.tsv").open("w", newline="") as file:
            csv.writer(file, delimiter="\t").writerows([header, *kept])
    return len(kept)


def evaluation(bench: Bench) -> Iterator[Timing | SpeedUp]:
    """A whole protocol, and a tenth of its people."""
    source, options = bench.corpus.protocol(DIGITS), ["--model", bench.corpus.model]
    people = len({row.speaker for row in bench.enrolment(DIGITS)})
    (part := bench.scratch / "part").mkdir()
    trials = write_part(source, part, people // 10)
    sizes = {f"{people // 10} people, {trials} trials": seconds("eval", part / "trials.tsv", *options)}
    if not bench.quick:
        whole = [source / "trials.tsv", *options]
        size = f"{people} people, {len(read_trials(source / 'trials.tsv')):,} trials"
        yield (row := speed_up(f"`eval`, {size}", "eval", *whole))
        sizes[size] = row.two
        yield speed_up("`calibrate`, the same list", "calibrate", *whole, "--out", bench.scratch / "site.npz")
    yield Timing("`eval`", sizes)


def training(bench: Bench) -> Iterator[Timing]:
    """On the fewest speakers that it takes from each set, and on all."""
    clips, few = bench.corpus.clips, bench.scratch / "clips"
    speakers = sorted(clips.glob("train/*/*/"))
    some = [speaker for source in clips.glob("train/*/") for speaker in sorted(source.glob("*/"))[:36]]
    for source in [*some, *(path for path in clips.iterdir() if path.is_dir() and path.name != "train")]:
        shutil.copytree(source, few / source.relative_to(clips), copy_function=os.symlink)
    sizes = {f"{len(some)} speakers": few} | ({} if bench.quick else {f"{len(speakers):,} speakers": clips})
    options = ["--part", "papers", "--out", bench.scratch / "trained"]
    yield Timing("`train --part papers`", {size: seconds("train", folder, *options) for size, folder in sizes.items()})


def audit_log(bench: Bench) -> Iterator[Timing]:
    queries = {"`log`": [], "`log --speaker`": ["--speaker", "p7"], "`log --csv`, every row": ["--csv"]}
    for name, query in queries.items():
        stores = bench.busy_stores.items()
        yield Timing(name, {f"{rows:,} rows": seconds("log", *query, "--store", path) for (_, rows), path in stores})


def rebuilding(bench: Bench) -> Iterator[Timing | SpeedUp]:
    source, numbers = bench.site(DIGITS, builtin=True), count()

    def rebuild(people: int, cores: int = 2) -> float:
        site = bench.open(f"rebuild-{next(numbers)}", builtin=True)
        add_duplicates(site, source, np.resize(source.names, people).tolist(), with_audio=True)
        return seconds("rebuild", "--store", site.store, "--model", bench.corpus.model, cores=cores)

    sizes = {f"{people} people": rebuild(people) for people in bench.sizes(6, 2)}
    yield Timing("`rebuild`", sizes)
    if not bench.quick:
        yield SpeedUp("`rebuild`, 60 people", rebuild(60, cores=1), sizes["60 people"])
