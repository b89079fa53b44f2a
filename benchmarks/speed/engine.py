"""Measurements through the Python API."""

import time
from collections.abc import Iterator

import numpy as np

import vfstream
from benchmarks.corpus import PADDING
from benchmarks.speed.bench import (
    CHUNK,
    DIGITS,
    FREE_SPEECH,
    NOISY_DIGITS,
    Bench,
    Genuine,
    add_duplicates,
    answer,
    chunks,
    cpu_seconds,
    visit,
)
from benchmarks.speed.tables import Figure, Timing, ratio, rounded
from vfstream.audio.units import HOP, RATE, Samples

SPEECH_RANGE_DB = 30
"""A word has ended with its last 10 ms that are this near to the recording's loudest."""


def attempts(bench: Bench) -> Iterator[Figure]:
    for builtin, system, limits in (False, "default system", (0.7, 0.5)), (True, "`--model none`", (0.15, 0.1)):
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
            yield ratio(f"Engine CPU for an attempt, {system}: {kind}", ours, theirs, *limits)


def listening(bench: Bench) -> Iterator[Figure]:
    site, waits = bench.site(DIGITS), []
    for one in bench.genuine(DIGITS, site.names, bench.size(100, 9)):
        outcome, count = answer(site.people.attempt(one.speaker, prompt=one.prompt), one.samples)
        waits.append((count * CHUNK - _speech_end(one.samples)) / RATE if outcome else np.inf)
    yield Figure("Audio needed after the last digit ends, median", 1000 * _median(waits), "ms", 300, 150)

    site, needs = bench.site(FREE_SPEECH), []
    for one in bench.genuine(FREE_SPEECH, site.names, bench.size(100, 9)):
        verdict = visit(site.people, one.speaker, one)
        needs.append((verdict.speech_seconds, verdict.audio_seconds) if verdict.accepted else (np.inf, np.inf))
    speech, audio = map(_median, zip(*needs, strict=True))
    basis = f"{rounded(audio - PADDING / RATE)} s with its pauses"
    yield Figure("Speech needed to accept in `libri-clean`, median", speech, "s", 2, 1.5, basis)


def silence(bench: Bench) -> Iterator[Figure]:
    site, length = bench.site(FREE_SPEECH), bench.size(60, 8) * RATE
    hiss = np.random.default_rng(0).normal(0, 0.003, length).astype(np.float32)
    noises = [vfstream.read_audio(path) for path in sorted((bench.corpus.clips / "noise/eval").iterdir())]
    # A longer clip costs the peer less for each second than a clip of one second does.
    theirs = float(np.mean([cpu_seconds(bench.peer.embed, hiss[: 4 * RATE]) / 4 for _ in range(bench.size(20, 3))]))
    for kind, streams in ("steady hiss", [hiss]), ("recorded noises", [np.resize(noise, length) for noise in noises]):
        ours = np.mean([cpu_seconds(_watch, site.people.watch(site.names[0]), stream) for stream in streams])
        yield ratio(f"Engine CPU for a second without speech: {kind}", float(ours) * RATE / length, theirs, 0.03, 0.01)


def crowd(bench: Bench) -> Iterator[Figure]:
    """Each claim in the large store is for somebody not claimed before, whose voiceprint must be read."""
    small, large, total = bench.site(DIGITS), bench.open("crowd"), bench.size(10_000, 100)
    recordings = bench.genuine(DIGITS, small.names[:2], bench.size(28, 4))
    add_duplicates(large, small, np.resize(small.names[2:], total - len(recordings)).tolist())
    claimed = add_duplicates(large, small, [one.speaker for one in recordings])

    def seconds(people: vfstream.People, name: str, recording: Genuine) -> float:
        start = time.perf_counter()
        visit(people, name, recording)
        return time.perf_counter() - start

    for site in small, large:
        visit(site.people, site.names[0], recordings[0])
    pairs = zip(claimed, recordings, strict=True)
    many, few = np.median([(seconds(large.people, n, r), seconds(small.people, r.speaker, r)) for n, r in pairs], 0)
    yield ratio(f"A named claim with {total:,} people enrolled, against {len(small.names)}", many, few, 1.2)


def identification(bench: Bench) -> Iterator[Timing]:
    source, site, sizes = bench.site(DIGITS), bench.open("identification"), {}
    recordings = bench.genuine(DIGITS, source.names, bench.size(10, 2))
    for count in 10, 100:
        add_duplicates(site, source, np.resize(source.names, count - len(site.names)).tolist())
        visit(site.people, None, recordings[0])
        sizes[f"{count} people"] = float(np.mean([cpu_seconds(visit, site.people, None, one) for one in recordings]))
    yield Timing("Identification by digits, CPU", sizes)


def background(bench: Bench) -> Iterator[Timing]:
    site, usual = bench.site(FREE_SPEECH), bench.size(60, 6)
    speech = np.concatenate([one.samples[PADDING:-PADDING] for one in bench.genuine(FREE_SPEECH, site.names[:1], 20)])
    sizes = {}
    for seconds in usual, 10 * usual:
        cost = cpu_seconds(_watch, site.people.watch(None), np.resize(speech, seconds * RATE))
        sizes[f"{seconds} s of speech"], bench.costs["watch_share"] = cost, cost / seconds
    yield Timing(f"Background verification among {len(site.names)}, CPU", sizes)


def _watch(watch: vfstream.Watch, samples: Samples) -> None:
    for chunk in chunks(samples):
        watch.feed(chunk)


def _speech_end(samples: Samples) -> int:
    energy = samples[: len(samples) // HOP * HOP].reshape(-1, HOP).var(axis=1)
    return int(np.flatnonzero(energy > energy.max() * 10 ** (-SPEECH_RANGE_DB / 10))[-1] + 1) * HOP


def _median(values: object) -> float:
    """An attempt that never got there counts as infinite."""
    return float(np.quantile(np.array(values), 0.5, method="higher"))
