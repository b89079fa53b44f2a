"""Wall time of the commands, each in a process of its own, start-up included."""

import csv
import os
import shutil
import subprocess
import time
from collections.abc import Iterator

import numpy as np
import soundfile
from sqlalchemy import create_engine, insert

from benchmarks.corpus import vfstream
from benchmarks.speed.bench import DIGITS, FREE_SPEECH, Bench, add_duplicates
from benchmarks.speed.tables import Timing
from vfstream.audio.units import RATE
from vfstream.store.schema import audit


def seconds(*args: object, repeats: int = 1) -> float:
    """The best of the repeats. A rejection is a result like any other."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        done = subprocess.run(
            vfstream(*args), stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, check=False
        )
        times.append(time.perf_counter() - start)
        if done.returncode not in (0, 1):
            raise RuntimeError(f"vfstream {args[0]} failed: {done.stderr}")
    return min(times)


def start_up(bench: Bench) -> Iterator[Timing]:
    yield Timing("`--help`", {"": seconds("--help", repeats=bench.size(3, 1))})


def enrolment(bench: Bench) -> Iterator[Timing]:
    options = ["--store", bench.scratch / "enrolment.db", "--model", bench.corpus.model, "--replace"]
    rows = bench.enrolment(DIGITS)[:3]
    prompts = ",".join(row.prompt for row in rows)
    yield Timing(
        "`enroll`, digits",
        {"3 strings": seconds("enroll", "a", *(r.path for r in rows), "--prompts", prompts, *options)},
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


def evaluation(bench: Bench) -> Iterator[Timing]:
    """A whole protocol, and the part of it in which the first tenth of its people are claimed and speak."""
    source, part = bench.corpus.protocol(DIGITS), bench.scratch / "part"
    part.mkdir()
    tables = {}
    for name in "enroll", "trials":
        with (source / f"{name}.tsv").open(newline="") as file:
            tables[name] = list(csv.reader(file, delimiter="\t"))
    everyone = sorted({row[0] for row in tables["enroll"][1:]})
    few = everyone[: len(everyone) // 10]
    theirs = {row[1] for row in tables["trials"] if row[0] in few and row[3] == "target"}
    for name, (header, *rows) in tables.items():
        kept = [
            [row[0], source / row[1], *row[2:]]
            for row in rows
            if row[0] in few and (name == "enroll" or row[1] in theirs)
        ]
        with (part / f"{name}.tsv").open("w", newline="") as file:
            csv.writer(file, delimiter="\t").writerows([header, *kept])
    sizes = {f"{len(few)} people, {len(kept)} trials": part}
    if not bench.quick:
        sizes[f"{len(everyone)} people, {len(rows):,} trials"] = source
    options = ["--model", bench.corpus.model]
    yield Timing("`eval`", {size: seconds("eval", folder / "trials.tsv", *options) for size, folder in sizes.items()})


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
    site, usual, now = bench.open("audit", builtin=True), bench.size(100_000, 1000), time.time()
    queries = {"`log`": [], "`log --speaker`": ["--speaker", "person-7"], "`log --csv`, every row": ["--csv"]}
    times: dict[str, dict[str, float]] = {name: {} for name in queries}
    database = create_engine(f"sqlite:///{site.store}")
    for batch in range(1, 11):
        common = {
            "event": "accept",
            "reason": "match",
            "score": 9.5,
            "speech_seconds": 2.5,
            "actor": "node",
            "detail": "",
        }
        rows = [
            common
            | {"time": now - 10 * usual + i, "speaker": f"person-{i % 1000}", "door": f"d{i % 100}", "claim": str(i)}
            for i in range((batch - 1) * usual, batch * usual)
        ]
        with database.begin() as connection:
            connection.execute(insert(audit), rows)
        if batch in (1, 10):
            for name, query in queries.items():
                times[name][f"{batch * usual:,} rows"] = seconds("log", *query, "--store", site.store)
    database.dispose()
    yield from (Timing(name, sizes) for name, sizes in times.items())


def rebuilding(bench: Bench) -> Iterator[Timing]:
    source, sizes = bench.site(DIGITS, builtin=True), {}
    for count in (2,) if bench.quick else (2, 20):
        site = bench.open(f"rebuild-{count}", builtin=True)
        add_duplicates(site, source, np.resize(source.names, count).tolist(), with_audio=True)
        sizes[f"{count} people"] = seconds("rebuild", "--store", site.store, "--model", bench.corpus.model)
    yield Timing("`rebuild`", sizes)
