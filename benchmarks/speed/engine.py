"""Measurements through the Python API."""

from collections.abc import Iterator

import numpy as np

import vfstream
from benchmarks.corpus import PADDING
from benchmarks.speed.bench import (
    DIGITS,
    FREE_SPEECH,
    NOISY_DIGITS,
    Bench,
    add_duplicates,
    chunks,
    cpu_seconds,
    visit,
    wall_seconds,
)
from benchmarks.speed.tables import Comparison, Figure, Timing, duration
from vfstream.audio.units import RATE, Samples


def attempts(bench: Bench) -> Iterator[Comparison]:
    for builtin, system in (False, ""), (True, ", `--model none`"):
        for kind, enrolled, heard in (
            ("digits", DIGITS, DIGITS),
            ("digits in noise", DIGITS, NOISY_DIGITS),  # That protocol enrols the same clean recordings.
            ("free speech", FREE_SPEECH, FREE_SPEECH),
        ):
            site = bench.site(enrolled, builtin=builtin)
            recordings = bench.genuine(heard, site.names, bench.size(40, 6))
            visit(site.people, site.names[0], recordings[0])
            # In turns, so that both sides meet the same machine.
            ours, theirs = np.mean(
                [
                    (cpu_seconds(visit, site.people, one.speaker, one), cpu_seconds(bench.peer.embed, one.samples))
                    for one in recordings
                ],
                axis=0,
            )
            yield Comparison(f"Engine CPU{system}: {kind}", ours, theirs)


def listening(bench: Bench) -> Iterator[Figure]:
    site, needs = bench.site(FREE_SPEECH), []
    for one in bench.genuine(FREE_SPEECH, site.names, bench.size(100, 9)):
        verdict = visit(site.people, one.speaker, one)
        needs.append((verdict.speech_seconds, verdict.audio_seconds) if verdict.accepted else (np.inf, np.inf))
    speech, audio = map(_median, zip(*needs, strict=True))
    result = f"{duration(speech)}, or {duration(audio - PADDING / RATE)} with its pauses"
    yield Figure("Speech needed to accept in `libri-clean`, median", result)


def silence(bench: Bench) -> Iterator[Comparison]:
    site, length = bench.site(FREE_SPEECH), bench.size(60, 8) * RATE
    hiss = np.random.default_rng(0).normal(0, 0.003, length).astype(np.float32)
    theirs = _peer_second(bench, hiss)

    def cost(samples: Samples) -> float:
        return cpu_seconds(_watch, site.people.watch(site.names[0]), np.resize(samples, length)) * RATE / length

    costs = {path.stem: cost(vfstream.read_audio(path)) for path in (bench.corpus.clips / "noise/eval").iterdir()}
    worst = max(costs, key=costs.__getitem__)
    yield Comparison("Background CPU: hiss", cost(hiss), theirs)
    yield Comparison("Background CPU: recorded noise, mean", float(np.mean([*costs.values()])), theirs)
    yield Comparison(f"Background CPU: the costliest noise, `{worst}`", costs[worst], theirs)


def crowd(bench: Bench) -> Iterator[Timing]:
    """Each claim in the large store is for somebody not claimed before, whose voiceprint must be read."""
    small, large, total = bench.site(DIGITS), bench.open("crowd"), bench.size(10_000, 100)
    recordings = bench.genuine(DIGITS, small.names[:2], bench.size(28, 4))
    add_duplicates(large, small, np.resize(small.names[2:], total - len(recordings)).tolist())
    claimed = add_duplicates(large, small, [one.speaker for one in recordings])
    for site in small, large:
        visit(site.people, site.names[0], recordings[0])
    times = [
        (wall_seconds(visit, small.people, one.speaker, one), wall_seconds(visit, large.people, name, one))
        for name, one in zip(claimed, recordings, strict=True)
    ]
    few, many = np.median(times, axis=0)
    yield Timing("An attempt by a named person", {f"{len(small.names)} people": few, f"{total:,} people": many})


def identification(bench: Bench) -> Iterator[Timing]:
    source, site, sizes = bench.site(DIGITS), bench.open("identification"), {}
    recordings = bench.genuine(DIGITS, source.names, bench.size(10, 2))
    for count in 10, 100:
        add_duplicates(site, source, np.resize(source.names, count - len(site.names)).tolist())
        visit(site.people, None, recordings[0])
        sizes[f"{count} people"] = float(np.mean([cpu_seconds(visit, site.people, None, one) for one in recordings]))
    yield Timing("Identification by digits, CPU", sizes)


def background(bench: Bench) -> Iterator[Comparison | Timing]:
    site, sizes = bench.site(FREE_SPEECH), {}
    speech = np.concatenate([one.samples[PADDING:-PADDING] for one in bench.genuine(FREE_SPEECH, site.names[:1], 20)])
    for seconds in bench.sizes(60, 20):
        cost = cpu_seconds(_watch, site.people.watch(None), np.resize(speech, seconds * RATE))
        sizes[f"{seconds} s of speech"], bench.costs["watch_share"] = cost, cost / seconds
    yield Comparison("Background CPU: speech", bench.costs["watch_share"], _peer_second(bench, speech))
    yield Timing(f"Background verification among {len(site.names)}, CPU", sizes)


def _peer_second(bench: Bench, samples: Samples) -> float:
    """In clips of 4 s, which cost the peer less for each second than shorter ones do."""
    return float(np.mean([cpu_seconds(bench.peer.embed, samples[: 4 * RATE]) / 4 for _ in range(bench.size(20, 3))]))


def _watch(watch: vfstream.Watch, samples: Samples) -> None:
    for chunk in chunks(samples):
        watch.feed(chunk)


def _median(values: object) -> float:
    """An attempt that never got there counts as infinite."""
    return float(np.quantile(np.array(values), 0.5, method="higher"))
