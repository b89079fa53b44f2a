"""What the measurements share: the peer, enrolled sites, and genuine recordings."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np

import vfstream
from benchmarks import rights
from benchmarks.corpus import Corpus
from benchmarks.peer import Peer
from vfstream import Again, People, Take, Verdict
from vfstream.audio.units import HOP, RATE, Samples
from vfstream.engine.engine import Engine
from vfstream.lab.lists import ENROLMENT_LIST, EnrolmentRow, Label, read_enrolment, read_trials
from vfstream.models.loading import load_engine, write_arrays
from vfstream.scoring.experts import unit
from vfstream.store import Store
from vfstream.store.vault import StoredVoiceprint

DIGITS, NOISY_DIGITS, FREE_SPEECH = "arabic-clean", "arabic-door", "libri-clean"
CHUNK = RATE // 50
"""20 ms."""
SPEECH_RANGE_DB = 30


@dataclass(frozen=True)
class Genuine:
    speaker: str
    path: Path
    samples: Samples = field(repr=False)
    prompt: str | None


@dataclass(frozen=True)
class Installation:
    store: Path
    people: People
    names: list[str]


class Bench:
    def __init__(self, corpus: Corpus, scratch: Path, stack: ExitStack, *, quick: bool) -> None:
        self.corpus = corpus
        self.scratch = scratch
        self.stack = stack
        self.quick = quick
        self.costs: dict[str, float] = {}
        """What the sizing table is worked out from."""
        self._sites: dict[tuple[str, bool], Installation] = {}

    @cached_property
    def engine(self) -> Engine:
        return load_engine(str(self.corpus.model))

    @cached_property
    def peer(self) -> Peer:
        return Peer(self.corpus.model)

    def peer_voiceprints(self, protocol: str, speakers: Sequence[str]) -> Path:
        """A file with the mean embedding of each speaker's enrolment."""
        means = {
            name: np.mean([self.peer.embed(t.samples) for t in self.takes(protocol, name)], 0) for name in speakers
        }
        write_arrays(path := self.scratch / "peer.npz", {name: unit(mean) for name, mean in means.items()})
        return path

    @cached_property
    def busy_stores(self) -> dict[tuple[int, int], Path]:
        """By their numbers of people and of rows in the log, which covers the last year. The people have no voices."""
        stores = {}
        for people, rows in zip(self.sizes(1000, 100), self.sizes(100_000, 20_000), strict=True):
            with Store(path := self.scratch / f"busy-{people}.db") as store:
                rights.add_people(store, range(people), self.engine.fingerprint)
                rights.add_entries(store, rows, time.time() - rights.YEAR)
            stores[people, rows] = path
        return stores

    def size(self, full: int, quick: int) -> int:
        return quick if self.quick else full

    def sizes(self, usual: int, quick: int) -> tuple[int, ...]:
        """The usual size and ten times that, or one small size."""
        return (quick,) if self.quick else (usual, 10 * usual)

    def enrolment(self, protocol: str) -> list[EnrolmentRow]:
        return read_enrolment(self.corpus.protocol(protocol) / ENROLMENT_LIST)

    def takes(self, protocol: str, speaker: str) -> list[Take]:
        return [vfstream.read_take(row.path, row.prompt) for row in self.enrolment(protocol) if row.speaker == speaker]

    def open(self, name: str, *, builtin: bool = False) -> Installation:
        """A store in the scratch folder, with the default system or the built-in experts."""
        store = self.scratch / f"{name}.db"
        people = self.stack.enter_context(vfstream.open_store(store, model="none" if builtin else self.corpus.model))
        return Installation(store, people, [])

    def site(self, protocol: str, *, builtin: bool = False) -> Installation:
        """The protocol's first ten speakers."""
        if (protocol, builtin) not in self._sites:
            site = self._sites[protocol, builtin] = self.open(f"{protocol}-{builtin}", builtin=builtin)
            site.names.extend(sorted({row.speaker for row in self.enrolment(protocol)})[: self.size(10, 3)])
            for name in site.names:
                site.people.enrol(name, self.takes(protocol, name))
        return self._sites[protocol, builtin]

    def genuine(self, protocol: str, speakers: Sequence[str], count: int) -> list[Genuine]:
        """Their own attempts, in turns."""
        trials = [t for t in read_trials(self.corpus.protocol(protocol) / "trials.tsv") if t.label is Label.TARGET]
        turns = zip_longest(*([trial for trial in trials if trial.claim == speaker] for speaker in speakers))
        chosen = [trial for turn in turns for trial in turn if trial][:count]
        return [
            Genuine(t.claim, t.paths[0], vfstream.read_audio(t.paths[0]), "".join(t.prompts) or None) for t in chosen
        ]


def add_duplicates(
    target: Installation, source: Installation, originals: Sequence[str], *, with_audio: bool = False
) -> list[str]:
    """Enrols a copy of each original's voiceprint under a new name, in a millisecond and not a second."""
    vault, fingerprint = source.people.store.vault, source.people.engine.fingerprint
    made: dict[str, tuple[list[Take], StoredVoiceprint]] = {}
    for name in set(originals):
        stamp = source.people.store.roster.require(name)
        takes, data = vault.takes(stamp), vault.voiceprint(stamp, fingerprint)
        assert takes is not None
        assert data is not None
        kept = takes.enrolment if with_audio else [Take(take.samples[:16], take.digits) for take in takes.enrolment[:1]]
        made[name] = kept, StoredVoiceprint(fingerprint, data)
    first = len(target.names)
    with target.people.store.transaction():
        for name in originals:
            target.names.append(f"{name}-{len(target.names)}")
            target.people.store.roster.add(target.names[-1], *made[name], replace=False, consent="", actor=None)
    return target.names[first:]


def chunks(samples: Samples, size: int = CHUNK) -> Iterator[Samples]:
    return (samples[start : start + size] for start in range(0, len(samples), size))


def answer(attempt: vfstream.Attempt, samples: Samples, size: int = CHUNK) -> tuple[Verdict | Again | None, int]:
    """The first outcome, and the number of chunks that it took."""
    count = 0
    for count, chunk in enumerate(chunks(samples, size), 1):
        if (outcome := attempt.feed(chunk)) is not None:
            return outcome, count
    return None, count


def visit(people: People, names: str | None, recording: Genuine) -> Verdict:
    """One recording through the Python API, in 20 ms chunks."""
    attempt = people.attempt(names, prompt=recording.prompt)
    outcome, _ = answer(attempt, recording.samples)
    return outcome if isinstance(outcome, Verdict) else attempt.finish()


def speech_end(samples: Samples) -> int:
    """A word has ended with its last 10 ms that are within SPEECH_RANGE_DB of the recording's loudest."""
    energy = samples[: len(samples) // HOP * HOP].reshape(-1, HOP).var(axis=1)
    return int(np.flatnonzero(energy > energy.max() * 10 ** (-SPEECH_RANGE_DB / 10))[-1] + 1) * HOP


def wall_seconds(job: Callable[..., Any], *args: Any) -> float:
    start = time.perf_counter()
    job(*args)
    return time.perf_counter() - start


def cpu_seconds(job: Callable[..., Any], *args: Any) -> float:
    start = time.process_time()
    job(*args)
    return time.process_time() - start
