"""Measurements of the whole daemon, through Mosquitto."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from benchmarks.speed.bench import DIGITS, FREE_SPEECH, Bench, Installation, add_duplicates, cpu_seconds
from benchmarks.speed.rig import Actor, Rig, running
from benchmarks.speed.tables import Figure, Timing, duration, ratio, rounded
from benchmarks.speed.visitors import QUIET, Visit, decoded, visiting, with_digits, with_free_speech
from vfstream.audio.units import RATE

SHORT_CHUNK_SECONDS, LONG_CHUNK_SECONDS = 0.02, 0.1
LONE_DOORS = 4
"""Each has a daemon of its own. They are visited side by side, to save time."""
BUSY_DOORS = 10
VISIT_SECONDS = 3.0
"""Roughly. The doors' first visits are spread over it."""


def lone(bench: Bench) -> Iterator[Figure]:
    for kind, protocol, people in ("digits", DIGITS, with_digits), ("free speech", FREE_SPEECH, with_free_speech):
        site, prompted = bench.site(protocol), protocol == DIGITS
        visitors = people(bench, site.names)
        with running(bench, site, LONE_DOORS, apart=True, prompted=prompted) as rig:
            _visit(rig, visitors, LONE_DOORS, 1, SHORT_CHUNK_SECONDS, prompted=prompted)  # Loads the voiceprints.
            before = rig.cpu_seconds()
            visits = _visit(rig, visitors, LONE_DOORS, bench.size(5, 1), SHORT_CHUNK_SECONDS, prompted=prompted)
            ours = (rig.cpu_seconds() - before) / len(visits)
        theirs = [[cpu_seconds(bench.peer.embed, decoded(audio)) for audio in visit.recordings] for visit in visits]
        yield ratio(f"Daemon CPU for a visit: {kind}", ours, float(np.mean([sum(each) for each in theirs])), 1, 0.7)
        (median, delay), embedding = _delays(site, visits), float(np.mean([each[0] for each in theirs if each]))
        figure = ratio(f"Delay to the decision, p95: {kind}", delay, embedding, 0.5, 0.2)
        yield replace(figure, basis=f"{figure.basis}; median {duration(median)}")
        if prompted:
            bench.costs |= {"visit_seconds": ours, "lone_delay": delay}


def load(bench: Bench) -> Iterator[Figure | Timing]:
    site = bench.site(DIGITS)
    visitors, starts = with_digits(bench, site.names), {}
    with running(bench, site, 1, always=True) as rig:
        # Without the lone doors' many visits to compare with, this door has to supply them.
        visits = _visit(rig, visitors, 1, 1 if "lone_delay" in bench.costs else bench.size(12, 2), LONG_CHUNK_SECONDS)
        one_door, starts["1 door"] = rig.resident_mb(), rig.start_seconds
    alone = bench.costs.get("lone_delay") or _delays(site, visits)[1]
    for doors in (20,) if bench.quick else (100, 500):
        with running(bench, site, doors, always=True) as rig:
            before, seconds = rig.cpu_seconds(), bench.size(3, 1)
            rig.run([_pause(seconds)], _idle(rig, range(doors)))
            stream_share = (rig.cpu_seconds() - before) / seconds / doors
            before, began = rig.cpu_seconds(), time.perf_counter()
            idle = _idle(rig, range(BUSY_DOORS, doors))
            visits = _visit(rig, visitors, BUSY_DOORS, bench.size(3, 1), LONG_CHUNK_SECONDS, alongside=idle)
            busy = (rig.cpu_seconds() - before) / (time.perf_counter() - began)
            rig.run([_pause(0.5)])
            lost, memory = rig.chunks_lost(), rig.resident_mb()
        aim = " (the goal)" if doors > 100 else ""
        basis = f"{rig.chunks_sent:,} sent; {rounded(100 * busy)}% of a core"
        yield Figure(f"{doors} doors streaming{aim}, {BUSY_DOORS} in an attempt: chunks lost", lost, "", 0, basis=basis)
        yield ratio("The same: p95 delay, against a lone door's", _delays(site, visits)[1], alone, 3)
        if len(starts) == 1:
            further, starts[f"{doors} doors"] = (memory - one_door) / (doors - 1), rig.start_seconds
            bench.costs |= {"stream_share": stream_share, "one_door_mb": one_door, "further_door_mb": further}
    yield Figure("Resident memory, one door", one_door, "MB", 250, 150)
    yield Figure("Resident memory, each further door", bench.costs["further_door_mb"], "MB", 1)
    yield Timing("`run`, until it is online", starts)


def upgrade(bench: Bench) -> Iterator[Timing]:
    """The daemon starts on voiceprints of other models, and the last person in its queue comes to the door."""
    source, waits = bench.site(DIGITS, builtin=True), {}
    for count in (2,) if bench.quick else (10, 100):
        stale = bench.open(f"stale-{count}")
        add_duplicates(stale, source, [*np.resize(source.names[1:], count - 1), source.names[0]], with_audio=True)
        visit = next(with_digits(bench, source.names[:1]))
        visit.speaker = stale.names[-1]
        with running(bench, stale, 1) as rig:
            rig.run([visiting(rig, "d0", [visit], LONG_CHUNK_SECONDS, 0, prompted=True)])
        waits[f"{count} people"] = visit.prompted - visit.claimed if visit.reason == "match" else np.inf
    yield Timing("Wait for a prompt while the daemon rebuilds voiceprints", waits)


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
    rig.run(actors, alongside, seconds=20 + 3 * rounds * VISIT_SECONDS)
    return [visit for queue in queues for visit in queue if visit.claimed]


def _idle(rig: Rig, doors: range) -> list[Actor]:
    now, period = time.perf_counter(), LONG_CHUNK_SECONDS
    chunk = QUIET[: 2 * round(period * RATE)]
    return [rig.idle(f"d{door}", chunk, period, now + period * index / len(doors)) for index, door in enumerate(doors)]


def _pause(seconds: float) -> Actor:
    yield time.perf_counter() + seconds


def _delays(site: Installation, visits: Sequence[Visit]) -> list[float]:
    """The median and the 95th percentile."""
    delays = [delay for visit in visits if (delay := visit.delay(site)) is not None]
    return [float(np.quantile(delays or [np.inf], share, method="inverted_cdf")) for share in (0.5, 0.95)]
