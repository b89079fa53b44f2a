"""`mode: assist`: how often a command gets the right name in a home of four, and how long the command is delayed.

python -m benchmarks.assist build/protocols names --calibration build/models/held-out/neural/libri.npz
python -m benchmarks.assist build/protocols delay
"""
# mypy: disable-error-code="no-untyped-call"

import argparse
import asyncio
import json
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits
from wyoming.event import Event

from benchmarks.corpus import PADDING, Corpus, markdown, vfstream
from tests.servers import Mosquitto, free_port
from vfstream import open_store
from vfstream.audio.units import RATE, Samples
from vfstream.config.wyoming import ASSIST_FALSE_ACCEPT_RATE
from vfstream.engine.engine import Engine
from vfstream.engine.frontend import extract_blocks
from vfstream.lab.lists import Label, read_protocol
from vfstream.lab.scoring import enrol_all, takes_by_speaker, with_sample_cache
from vfstream.models.loading import load_engine
from vfstream.sources.files import read_audio
from vfstream.sources.wyoming_connection import WyomingConnection

HOME = 4
LENGTHS = (1, 2, 3)
SILENCE_SECONDS = 0.7
"""Assist ends a command after so much, by default."""
CHUNK = RATE // 100
"""Assist sends 10 ms at a time."""
LAYOUT = {"rate": RATE, "width": 2, "channels": 1}


def command(path: Path, seconds: int, silence: float = SILENCE_SECONDS) -> Samples:
    """The start of a recording's speech, between the room's own noise."""
    samples = read_audio(path)
    noise = np.concatenate([samples[-PADDING:], samples[:PADDING]])
    return np.concatenate([samples[:-PADDING][: PADDING + seconds * RATE], noise[: round(silence * RATE)]])


def names(engine: Engine, folder: Path, rate: float) -> Iterator[list[str]]:
    """Each command is spoken in its speaker's home, and as a stranger's in every other."""
    protocol = read_protocol(folder / "trials.tsv")
    people = sorted(enrol_all(engine, protocol.enrolment).items())
    homes = [dict(people[start : start + HOME]) for start in range(0, len(people) - HOME + 1, HOME)]
    engine = with_sample_cache(engine)
    for seconds in LENGTHS:
        counts: Counter[str] = Counter()
        for trial in (trial for trial in protocol.trials if trial.label is Label.TARGET):
            blocks = extract_blocks(engine.tdnn, command(trial.paths[0], seconds))
            for home in homes:
                attempt = engine.attempt(home, false_accept_rate=rate)
                attempt.feed_frames(blocks)
                named = attempt.finish_command().speaker
                if trial.claim in home:
                    counts.update(["own", "right" if named == trial.claim else "wrong" if named else "missing"])
                else:
                    counts.update(["strangers", *(["named"] if named else [])])
        shares = [f"{counts[outcome] / counts['own']:.1%}" for outcome in ("right", "wrong", "missing")]
        strangers = f"{counts['named'] / counts['strangers']:.1%} of {counts['strangers']}"
        yield [folder.name, f"{seconds} s", str(counts["own"]), *shares, strangers]


async def recognise_at_once(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    client = WyomingConnection(reader, writer)
    while event := await client.read(None):
        if event.type == "audio-stop":
            await client.write(Event("transcript", {"text": "play my music"}))
    client.close()


def cpu_seconds(pid: int) -> float:
    """Of all its threads, to the nanosecond. Linux only."""
    return sum(int(path.read_text().split()[0]) for path in Path(f"/proc/{pid}/task").glob("*/schedstat")) / 1e9


async def wait_after(samples: Samples, port: int, pid: int) -> tuple[float, float]:
    """Speaks in real time. Returns the time from `audio-stop` to the transcript, and the daemon's CPU time in it."""
    server = WyomingConnection(*await asyncio.open_connection("127.0.0.1", port))
    await server.write(Event("audio-start", LAYOUT))
    began = time.perf_counter()
    for start in range(0, len(samples), CHUNK):
        await asyncio.sleep(began + start / RATE - time.perf_counter())
        chunk = (samples[start : start + CHUNK] * 32767).astype("<i2").tobytes()
        await server.write(Event("audio-chunk", LAYOUT, chunk))
    cpu, stopped = cpu_seconds(pid), time.perf_counter()
    await server.write(Event("audio-stop"))
    reply = await server.read(60)
    waited = time.perf_counter() - stopped, cpu_seconds(pid) - cpu
    server.close()
    assert reply is not None
    assert reply.type == "transcript", reply
    return waited


@asynccontextmanager
async def proxy(corpus: Corpus) -> AsyncIterator[Callable[[Samples], Awaitable[tuple[float, float]]]]:
    """`wait_after` on the real daemon and broker. The recogniser takes no time, so that no scoring hides behind it."""
    protocol = read_protocol(corpus.protocol("libri-site") / "trials.tsv")
    async with AsyncExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        with open_store(folder / "store.db", model=corpus.model) as people:
            for _, (name, takes) in zip(range(HOME), takes_by_speaker(protocol.enrolment), strict=False):
                people.enrol(name, takes)
        stack.callback((broker := Mosquitto(folder)).kill)
        broker.start()
        recogniser, port = free_port(), free_port()
        stack.callback((await asyncio.start_server(recognise_at_once, "127.0.0.1", recogniser)).close)
        door = {"mode": "assist", "audio": {"source": "wyoming", "port": port}, "allow": "all"}
        door["speech_to_text"] = f"tcp://127.0.0.1:{recogniser}"
        config = {"mqtt": {"port": broker.port}, "store": "store.db", "model": str(corpus.model), "doors": {"a": door}}
        (folder / "config.yaml").write_text(json.dumps(config))
        run = vfstream("run", "--config", folder / "config.yaml")
        daemon = await asyncio.create_subprocess_exec(*run, stderr=subprocess.PIPE)
        stack.push_async_callback(daemon.communicate)
        stack.callback(daemon.kill)
        assert daemon.stderr
        await daemon.stderr.readuntil(b"connected to the broker")
        await wait_after(command(protocol.trials[0].paths[0], 3), port, daemon.pid)  # loads the voiceprints
        yield partial(wait_after, port=port, pid=daemon.pid)


async def delay(corpus: Corpus, count: int) -> list[list[str]]:
    trials, rows = read_protocol(corpus.protocol("libri-site") / "trials.tsv").trials, []
    clips = [trial.paths[0] for trial in trials if trial.label is Label.TARGET][:count]
    async with proxy(corpus) as speak:
        for silence in (SILENCE_SECONDS, 0.25):
            for seconds in LENGTHS:
                waits = [await speak(command(clip, seconds, silence)) for clip in clips]
                spreads = [f"{np.median(each):.1f} / {each.max():.1f}" for each in 1000 * np.array(waits).T]
                rows.append([f"{seconds} s", f"{silence} s", *spreads])
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    Corpus.add_options(parser)
    parser.add_argument("measure", choices=["names", "delay"])
    parser.add_argument("--calibration", type=Path, help="for names")
    parser.add_argument("--false-accept-rate", type=float, default=ASSIST_FALSE_ACCEPT_RATE, help="for names")
    parser.add_argument("--commands", type=int, default=20, help="of each length, for delay")
    options = parser.parse_args()
    corpus = Corpus.from_options(options)
    if options.measure == "delay":
        header = ["Speech", "Silence after it", "Delay in ms, median / worst", "The daemon's CPU time in it"]
        print(markdown(header, asyncio.run(delay(corpus, options.commands))))
        return
    engine = load_engine(str(corpus.model), calibration=options.calibration)
    header = ["Protocol", "Speech", "Commands", "Right", "Wrong", "No name", "Strangers named"]
    with threadpool_limits(1):
        folders = map(corpus.protocol, ("libri-clean", "libri-site"))
        print(markdown(header, [row for folder in folders for row in names(engine, folder, options.false_accept_rate)]))


if __name__ == "__main__":
    main()
