"""How many calls of constant 8 kHz speech one daemon carries, and whether its memory returns.

python -m benchmarks.calls build/protocols --calls 15 150 400
"""
# mypy: disable-error-code="no-untyped-call, import-untyped"

import json
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np
import soxr

from benchmarks.background import talk
from benchmarks.corpus import Corpus, markdown, vfstream
from benchmarks.speed.rig import Actor, Rig, open_rig
from tests.media import encoded
from tests.servers import Mosquitto, free_port
from vfstream import Take, open_store, read_audio
from vfstream.lab.lists import Label, read_protocol

CHUNK_BYTES, CHUNK_SECONDS = 800, 0.1
SETTLE_SECONDS = 12
"""The daemon gives freed memory back every 10 s."""


def enrol(folder: Path, store: Path, model: Path, count: int) -> dict[str, bytes]:
    """Each person's later speech, in mu-law."""
    protocol, speech = read_protocol(folder / "trials.tsv"), {}
    with open_store(str(store), model=str(model)) as people:
        for name in list(dict.fromkeys(row.speaker for row in protocol.enrolment))[:count]:
            people.enrol(name, [Take(read_audio(row.path)) for row in protocol.enrolment if row.speaker == name])
            own = talk([t.paths[0] for t in protocol.trials if t.claim == name and t.label is Label.TARGET])
            speech[name] = encoded(soxr.resample(own, 16000, 8000), 8000, "ULAW", "RAW")
    return speech


def call(rig: Rig, call_id: str, speaker: str, audio: bytes, start: float, ends: list[tuple[float, str]]) -> Actor:
    """Adds to `ends` the wait from the stop to the outcome, which is the call's backlog, and the outcome."""
    topic = f"vfstream/door/support/call/{call_id}"
    yield start
    rig.publish(f"{topic}/start", json.dumps({"speaker": speaker}).encode())
    for index, offset in enumerate(range(0, len(audio), CHUNK_BYTES)):
        yield start + index * CHUNK_SECONDS
        rig.publish(f"{topic}/audio", audio[offset : offset + CHUNK_BYTES])
        rig.chunks_sent += 1
    rig.publish(f"{topic}/stop", b"")
    stopped = time.perf_counter()
    while not (replies := rig.replies[call_id]) or "ended" not in replies[-1][1]:
        yield time.perf_counter() + 0.05
    ends.append((replies[-1][0] - stopped, replies[-1][1]["ended"]))


def measure(rig: Rig, speech: dict[str, bytes], count: int, seconds: int) -> list[str]:
    names, ends, peak = list(speech), list[tuple[float, str]](), [rig.resident_mb()]
    lost, cpu, began = rig.chunks_lost(), rig.cpu_seconds(), time.perf_counter()
    calls = []
    for index in range(count):
        name = names[index % len(names)]
        audio = np.resize(np.roll(np.frombuffer(speech[name], np.uint8), -997 * index), seconds * 8000).tobytes()
        calls.append(call(rig, f"{count}-{index}", name, audio, began + 3 * index / count, ends))

    def memory() -> Actor:
        while True:
            peak.append(rig.resident_mb())
            yield time.perf_counter() + 1

    rig.run(calls, [memory()], seconds=seconds + 60)
    cores = (rig.cpu_seconds() - cpu) / seconds
    rig.run([iter([time.perf_counter() + SETTLE_SECONDS])])
    return [
        str(count),
        str(rig.chunks_lost() - lost),
        f"{cores:.2f}",
        f"{np.quantile([wait for wait, _ in ends], 0.95):.2f} s",
        f"{peak[0]:.0f}, {max(peak):.0f}, {rig.resident_mb():.0f} MB",
        ", ".join(f"{number} {outcome}" for outcome, number in Counter(outcome for _, outcome in ends).most_common()),
    ]


def main() -> None:
    parser = Corpus.parser(__doc__)
    parser.add_argument("--calls", type=int, nargs="+", default=[15, 150])
    parser.add_argument("--seconds", type=int, default=30, help="of each call")
    options = parser.parse_args()
    corpus = Corpus.from_options(options)
    with tempfile.TemporaryDirectory() as name, open_rig(folder := Path(name)) as (rig, port, start):
        speech = enrol(corpus.protocol("libri-phone"), folder / "store.db", corpus.model, 10)
        rig.metrics_port = free_port()
        door = {"mode": "calls", "allow": "all", "audio": {"rate": 8000, "format": "mulaw"}}
        config = {"mqtt": {"host": Mosquitto.host, "port": port}, "store": "store.db", "model": str(corpus.model)}
        config |= {"metrics": {"port": rig.metrics_port}, "doors": {"support": door}}
        (folder / "config.yaml").write_text(json.dumps(config))
        start(vfstream("run", "--config", folder / "config.yaml"))
        rows = [measure(rig, speech, count, options.seconds) for count in options.calls]
    header = ["Calls", "Chunks lost", "Cores", "From the stop to the outcome, p95", "Memory before, at most, after"]
    print(markdown([*header, "Outcomes"], rows))


if __name__ == "__main__":
    main()
