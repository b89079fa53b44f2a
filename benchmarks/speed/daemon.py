"""Measurements of the whole daemon, through Mosquitto."""

import time
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import count, islice

import numpy as np

from benchmarks.answers import shuffled
from benchmarks.speed.bench import DIGITS, FREE_SPEECH, Bench, Installation, add_duplicates, cpu_seconds
from benchmarks.speed.rig import Actor, Rig, running, running_peer
from benchmarks.speed.service import Answer
from benchmarks.speed.tables import Comparison, Figure, Load, Timing, duration
from benchmarks.speed.visitors import (
    CONDITIONS,
    QUIET,
    Said,
    Visit,
    cut,
    decoded,
    visiting,
    with_digits,
    with_free_speech,
)
from vfstream.audio.units import RATE

SHORT_CHUNK_SECONDS, LONG_CHUNK_SECONDS = 0.02, 0.1
LONE_DOORS = 4
"""Each has a daemon of its own. They are visited side by side, to save time."""
BUSY_DOORS = 10
SIZING_DOORS = 500
"""The load from which the sizing table takes its costs."""
VISIT_SECONDS = 3.0
"""Roughly. The doors' first visits are spread over it."""
CLAIMS_DURING_REBUILD = 3
"""A claim ends in an error if the voiceprints take too long, and the person tries again."""
_QUANTILES = {"median": 0.5, "p95": 0.95}


def lone(bench: Bench) -> Iterator[Comparison | Figure]:
    rounds = bench.size(10, 1)
    for condition, protocol in CONDITIONS.items():
        site, kind = bench.site(protocol), f"digits in `{condition}`"
        visitors = partial(with_digits, bench, site.names, condition)
        with running(bench, site, LONE_DOORS, apart=True) as rig:
            ours, visits = _measure(rig, visitors(), rounds, prompted=True)
            memory = rig.resident_mb()
        end_seconds = _peer_end_seconds(islice(visitors(), bench.size(100, 10)))
        with running_peer(bench, bench.peer_voiceprints(protocol, site.names), LONE_DOORS, end_seconds) as rig:
            theirs, peer_visits = _measure(rig, visitors(), rounds, prompted=True)
            peer_memory = rig.resident_mb()
        yield Figure(f"Silence that ends an answer for the service in `{condition}`", duration(end_seconds))
        yield Comparison(f"Daemon CPU for a visit, against the service: {kind}", ours, theirs)
        unlocks = _quantiles([visit.unlocked - visit.speech_ended for visit in visits if visit.unlocked])
        # In noise, the service's threshold turns most owners away. It would have unlocked them at the same moment.
        peer_waits = _quantiles([v.decided - v.speech_ended for v in peer_visits if v.reason != "timeout"])
        for name, *waits in zip(_QUANTILES, unlocks, peer_waits, strict=True):
            yield Comparison(f"From the end of speech to the unlock, {name}, against the service: {kind}", *waits)
        yield from _against_the_embedding(bench, site, kind, ours, visits)
        if condition == "clean":
            yield Figure("Resident memory with one door", f"{memory:.0f} MB; the service takes {peer_memory:.0f} MB")
            bench.costs |= {"visit_seconds": ours, "one_door_mb": memory}
    site = bench.site(FREE_SPEECH)
    with running(bench, site, LONE_DOORS, apart=True, prompted=False) as rig:
        ours, visits = _measure(rig, with_free_speech(bench, site.names), bench.size(5, 1), prompted=False)
    yield from _against_the_embedding(bench, site, "free speech", ours, visits)


def _against_the_embedding(
    bench: Bench, site: Installation, kind: str, cpu: float, visits: Sequence[Visit]
) -> Iterator[Comparison]:
    bare = [[cpu_seconds(bench.peer.embed, decoded(audio)) for audio in visit.recordings] for visit in visits]
    yield Comparison(f"Daemon CPU for a visit: {kind}", cpu, float(np.mean([sum(each) for each in bare])))
    embedding = float(np.mean([each[0] for each in bare if each]))
    for name, delay in zip(_QUANTILES, _delays(site, visits), strict=True):
        yield Comparison(f"From the last audio needed to the decision, {name}: {kind}", delay, embedding)


def _peer_end_seconds(visitors: Iterable[Visit]) -> float:
    """The shortest silence with which the service ends at most one answer in twenty before its last digit does."""
    rng, size = np.random.default_rng(0), 2 * round(SHORT_CHUNK_SECONDS * RATE)
    answers = [visit.say(shuffled(rng)[:5]) for visit in visitors]

    def cut_short(said: Said, seconds: float) -> bool:
        return any(map(Answer({}, seconds).ends_with, cut(said.audio[: 2 * round(said.speech_seconds * RATE)], size)))

    tenths = next(n for n in count(3) if np.mean([cut_short(said, n / 10) for said in answers]) <= 0.05)
    return tenths / 10


def load(bench: Bench) -> Iterator[Load | Timing]:
    site, starts, rows = bench.site(DIGITS), {}, list[Load]()
    visitors = with_digits(bench, site.names)
    for doors in (10, 20) if bench.quick else (10, 100, 500, 1000, 2000):
        with running(bench, site, doors, always=True) as rig:
            before, seconds = rig.cpu_seconds(), bench.size(3, 1)
            rig.run([_pause(seconds)], _idle(rig, range(doors)))
            stream_share = (rig.cpu_seconds() - before) / seconds / doors
            before, began = rig.cpu_seconds(), time.perf_counter()
            idle = _idle(rig, range(BUSY_DOORS, doors))
            visits = _visit(rig, visitors, BUSY_DOORS, bench.size(2, 1), LONG_CHUNK_SECONDS, alongside=idle)
            busy = (rig.cpu_seconds() - before) / (time.perf_counter() - began)
            rig.run([_pause(0.5)])
            lost, memory = rig.chunks_lost(), rig.resident_mb()
        rows.append(Load(doors, rig.chunks_sent, lost, busy, _delays(site, visits)[1], memory))
        yield rows[-1]
        if len(rows) > 1 and doors <= SIZING_DOORS:
            further = (memory - rows[0].memory_mb) / (doors - rows[0].doors)
            bench.costs |= {"stream_share": stream_share, "further_door_mb": further}
        if len(starts) < 2:
            starts[f"{doors} doors"] = rig.start_seconds
        if lost:
            break
    yield Timing("`run`, until it is online", starts)


def upgrade(bench: Bench) -> Iterator[Timing]:
    """The daemon starts on voiceprints of other models, and the last person in its queue comes to the door."""
    source, waits = bench.site(DIGITS, builtin=True), {}
    for people in (2,) if bench.quick else (10, 100):
        stale = bench.open(f"stale-{people}")
        add_duplicates(stale, source, [*np.resize(source.names[1:], people - 1), source.names[0]], with_audio=True)
        visits = list(islice(with_digits(bench, source.names[:1]), CLAIMS_DURING_REBUILD))
        for visit in visits:
            visit.speaker = stale.names[-1]
        with running(bench, stale, 1) as rig:
            rig.run([visiting(rig, "d0", visits, LONG_CHUNK_SECONDS, 0, prompted=True)])
        prompted = next((visit.prompted for visit in visits if visit.reason == "match"), np.inf)
        waits[f"{people} people"] = prompted - visits[0].claimed
    yield Timing("Wait for a prompt while the daemon rebuilds voiceprints", waits)


def _measure(rig: Rig, visitors: Iterator[Visit], rounds: int, *, prompted: bool) -> tuple[float, list[Visit]]:
    """The CPU time for a visit, and the visits."""
    _visit(rig, visitors, LONE_DOORS, 1, SHORT_CHUNK_SECONDS, prompted=prompted)  # Loads the voiceprints.
    before = rig.cpu_seconds()
    visits = _visit(rig, visitors, LONE_DOORS, rounds, SHORT_CHUNK_SECONDS, prompted=prompted)
    return (rig.cpu_seconds() - before) / len(visits), visits


def _visit(
    rig: Rig,
    visitors: Iterator[Visit],
    doors: int,
    rounds: int,
    chunk_seconds: float,
    *,
    prompted: bool = True,
    alongside: Sequence[Actor] = (),
) -> list[Visit]:
    queues, now = [list(islice(visitors, rounds)) for _ in range(doors)], time.perf_counter()
    starts = now + np.arange(doors) * (VISIT_SECONDS + chunk_seconds) / doors
    actors = [visiting(rig, f"d{i}", queues[i], chunk_seconds, starts[i], prompted=prompted) for i in range(doors)]
    rig.run(actors, alongside, seconds=20 + 5 * rounds * VISIT_SECONDS)
    return [visit for queue in queues for visit in queue if visit.claimed]


def _idle(rig: Rig, doors: range) -> list[Actor]:
    now, period = time.perf_counter(), LONG_CHUNK_SECONDS
    chunk = QUIET[: 2 * round(period * RATE)]
    return [rig.idle(f"d{door}", chunk, period, now + period * index / len(doors)) for index, door in enumerate(doors)]


def _pause(seconds: float) -> Actor:
    yield time.perf_counter() + seconds


def _delays(site: Installation, visits: Sequence[Visit]) -> list[float]:
    return _quantiles([delay for visit in visits if (delay := visit.delay(site)) is not None])


def _quantiles(values: list[float]) -> list[float]:
    return [float(np.quantile(values or [np.inf], share, method="inverted_cdf")) for share in _QUANTILES.values()]
