"""Measurements of the whole daemon, through Mosquitto."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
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
    for condition, protocol in CONDITIONS.items():
        site, kind = bench.site(protocol), f"`{condition}`"
        visitors = partial(with_digits, bench, site.names, condition)
        end_seconds = _peer_end_seconds(islice(visitors(), bench.size(100, 10)))
        with (
            running(bench, site, LONE_DOORS, apart=True) as rig,
            running_peer(bench, bench.peer_voiceprints(protocol, site.names), LONE_DOORS, end_seconds) as peer_rig,
        ):
            (ours, visits), (theirs, peer_visits) = _measure([rig, peer_rig], visitors, bench.size(10, 1))
            memory, peer_memory = rig.resident_mb(), peer_rig.resident_mb()
        yield Figure(f"The service's closing silence: {kind}", duration(end_seconds))
        yield Comparison(f"Daemon CPU: {kind}", ours, theirs)
        unlocks = _quantiles([visit.unlocked - visit.speech_ended for visit in visits if visit.unlocked])
        # In noise, the service's threshold turns most owners away. It would have unlocked them at the same moment.
        peer_waits = _quantiles([v.decided - v.speech_ended for v in peer_visits if v.reason != "timeout"])
        for name, *waits in zip(_QUANTILES, unlocks, peer_waits, strict=True):
            yield Comparison(f"Unlock delay, {name}: {kind}", *waits)
        yield from _decision_delays(bench, site, kind, visits)
        if condition == "clean":
            yield Figure("Resident memory with one door", f"{memory:.0f} MB; the service takes {peer_memory:.0f} MB")
            bench.costs |= {"visit_seconds": ours, "one_door_mb": memory}
    site = bench.site(FREE_SPEECH)
    with running(bench, site, LONE_DOORS, apart=True, prompted=False) as rig:
        [(_, visits)] = _measure([rig], partial(with_free_speech, bench, site.names), bench.size(5, 1), prompted=False)
    yield from _decision_delays(bench, site, "free speech", visits)


def _decision_delays(bench: Bench, site: Installation, kind: str, visits: Sequence[Visit]) -> Iterator[Comparison]:
    firsts = [decoded(visit.recordings[0]) for visit in visits if visit.recordings]
    embedding = float(np.mean([cpu_seconds(bench.peer.embed, samples) for samples in firsts]))
    for name, delay in zip(_QUANTILES, _delays(site, visits), strict=True):
        yield Comparison(f"Decision delay, {name}: {kind}", delay, embedding)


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
    yield Timing("A prompt during a rebuild", waits)


def _measure(
    rigs: Sequence[Rig], visitors: Callable[[], Iterator[Visit]], rounds: int, *, prompted: bool = True
) -> list[tuple[float, list[Visit]]]:
    """Each rig's CPU time for a visit, and its visits. The rigs take turns, since a virtual machine's speed drifts."""
    queues, seconds, visits = [visitors() for _ in rigs], np.zeros(len(rigs)), [list[Visit]() for _ in rigs]
    for turn in range(rounds + 1):
        for index, rig in enumerate(rigs):
            before = rig.cpu_seconds()
            made = _visit(rig, queues[index], LONE_DOORS, 1, SHORT_CHUNK_SECONDS, prompted=prompted)
            if turn:  # The first loads the voiceprints.
                seconds[index] += rig.cpu_seconds() - before
                visits[index] += made
    return [(float(total) / len(made), made) for total, made in zip(seconds, visits, strict=True)]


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
