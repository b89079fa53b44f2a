"""`mode: assist`: how often a command gets the right name in a home of four, and how long the command is delayed.

python -m benchmarks.assist build/protocols names --calibrations build/models/held-out/neural
python -m benchmarks.assist build/protocols talk --calibrations build/models/held-out/neural
python -m benchmarks.assist build/protocols delay
"""
# mypy: disable-error-code="no-untyped-call"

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
from wyoming.event import Event

from benchmarks.corpus import PADDING, Corpus, held_out_engine, markdown, vfstream
from tests.servers import Mosquitto, free_port
from vfstream import open_store
from vfstream.audio.units import RATE, Samples
from vfstream.config.wyoming import ASSIST_FALSE_ACCEPT_RATE
from vfstream.engine.engine import Engine
from vfstream.engine.voiceprint import Voiceprint
from vfstream.lab.lists import Label, read_protocol
from vfstream.lab.scoring import enrol_all, takes_by_speaker, with_sample_cache
from vfstream.sources.files import read_audio
from vfstream.sources.wyoming_connection import WyomingConnection

HOME = 4
LENGTHS = (1, 2, 3)
TALK_DB = (10, 15, 25)
SILENCE_SECONDS = 0.7
"""Assist ends a command after so much, by default."""
CHUNK = RATE // 100
"""Assist sends 10 ms at a time."""
PCM_FORMAT = {"rate": RATE, "width": 2, "channels": 1}


def command(path: Path, seconds: int, silence: float = SILENCE_SECONDS) -> Samples:
    """The start of a recording's speech, between the room's own noise."""
    samples = read_audio(path)
    noise = np.concatenate([samples[-PADDING:], samples[:PADDING]])
    return np.concatenate([samples[:-PADDING][: PADDING + seconds * RATE], noise[: round(silence * RATE)]])


def with_talk(said: Samples, talk: Samples, db: float, *, before: bool) -> Samples:
    """Two commands, of which `talk` is turned down to `db` under `said`, and comes straight before or after it."""
    margins = said[:PADDING], said[-round(SILENCE_SECONDS * RATE) :]
    said, talk = (samples[len(margins[0]) : -len(margins[1])] for samples in (said, talk))
    talk = talk * np.float32(said.std() / talk.std() * 10 ** (-db / 20))
    talk += np.resize(margins[1], len(talk))
    return np.concatenate([margins[0], *((talk, said) if before else (said, talk)), margins[1]])


def homes_and_commands(engine: Engine, folder: Path) -> tuple[list[dict[str, Voiceprint]], list[tuple[str, Path]]]:
    protocol = read_protocol(folder / "trials.tsv")
    people = sorted(enrol_all(engine, protocol.enrolment).items())
    homes = [dict(people[start : start + HOME]) for start in range(0, len(people) - HOME + 1, HOME)]
    return homes, [(trial.claim, trial.paths[0]) for trial in protocol.trials if trial.label is Label.TARGET]


def talk(engine: Engine, folder: Path, rate: float) -> Iterator[list[str]]:
    """A member talks for 2 s beside each command of 1 to 3 s: in the speaker's own home, and in another one.

    A door with `challenge: none` gets the same audio, as a stranger's claim to be that member.
    """
    homes, commands = homes_and_commands(engine, folder)
    rng, rows = np.random.default_rng(0), {db: Counter[str]() for db in TALK_DB}

    def named(home: dict[str, Voiceprint], samples: Samples) -> str | None:
        return engine.attempt(home, false_accept_rate=rate).identify_command(samples).speaker

    for index, (speaker, path) in enumerate(commands):
        said, db = command(path, int(rng.choice(LENGTHS))), TALK_DB[index % len(TALK_DB)]
        own = [home for home in homes if speaker in home]
        others = [home for home in homes if speaker not in home]
        in_quiet = bool(own) and named(own[0], said) == speaker
        for home in (*own, others[index % len(others)]):
            talks = [(name, clip) for name, clip in commands if name in home and name != speaker]
            talker, clip = talks[rng.integers(len(talks))]
            samples = with_talk(said, command(clip, 2), db, before=bool(index % 2))
            name = named(home, samples)
            if speaker in home:
                rows[db].update(own=1, wrong=name not in (None, speaker), quiet=in_quiet)
                rows[db].update(kept=in_quiet and name == speaker)
                continue
            door = engine.attempt({talker: home[talker]}, [home[other] for other in home if other != talker])
            door.feed(samples)
            rows[db].update(strangers=1, named=name is not None, accepted=door.finish().accepted)
    pairs = ("kept", "quiet"), ("wrong", "own"), ("named", "strangers"), ("accepted", "strangers")
    for db, counts in rows.items():
        yield [folder.name, f"{db} dB", *(f"{counts[a] / counts[b]:.1%} of {counts[b]}" for a, b in pairs)]


def names(engine: Engine, folder: Path, rate: float) -> Iterator[list[str]]:
    """Each command is spoken in its speaker's home, and as a stranger's in every other."""
    homes, commands = homes_and_commands(engine, folder)
    engine = with_sample_cache(engine)
    for seconds in LENGTHS:
        counts: Counter[str] = Counter()
        for speaker, path in commands:
            samples = command(path, seconds)
            for home in homes:
                named = engine.attempt(home, false_accept_rate=rate).identify_command(samples).speaker
                if speaker in home:
                    counts.update(["own", "right" if named == speaker else "wrong" if named else "missing"])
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
    await server.write(Event("audio-start", PCM_FORMAT))
    began = time.perf_counter()
    for start in range(0, len(samples), CHUNK):
        await asyncio.sleep(began + start / RATE - time.perf_counter())
        chunk = (samples[start : start + CHUNK] * 32767).astype("<i2").tobytes()
        await server.write(Event("audio-chunk", PCM_FORMAT, chunk))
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
    parser = Corpus.parser(__doc__, calibrations=True)
    parser.add_argument("measure", choices=["names", "talk", "delay"])
    parser.add_argument("--false-accept-rate", type=float, default=ASSIST_FALSE_ACCEPT_RATE, help="for names and talk")
    parser.add_argument("--commands", type=int, default=20, help="of each length, for delay")
    options = parser.parse_args()
    corpus = Corpus.from_options(options)
    if options.measure == "delay":
        header = ["Speech", "Silence after it", "Delay in ms, median / worst", "The daemon's CPU time in it"]
        print(markdown(header, asyncio.run(delay(corpus, options.commands))))
        return
    engine = held_out_engine(str(corpus.model), options.calibrations, "libri")
    measure, header = {
        "names": (names, ["Speech", "Commands", "Right", "Wrong", "No name", "Strangers named"]),
        "talk": (
            talk,
            ["Talk, down by", "Still named", "Members misnamed", "Strangers named", "Let in at a door"],
        ),
    }[options.measure]
    folders = map(corpus.protocol, ("libri-clean", "libri-site"))
    rows = [row for folder in folders for row in measure(engine, folder, options.false_accept_rate)]
    print(markdown(["Protocol", *header], rows))


if __name__ == "__main__":
    main()
