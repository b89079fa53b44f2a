"""Background verification on joined speech: how soon a takeover is flagged, how often the owner is, and memory.

python -m benchmarks.background build/protocols --calibrations build/models/held-out/neural --hours 24
"""

from collections.abc import Iterator
from copy import deepcopy
from pathlib import Path

import numpy as np
import psutil
import soundfile

from benchmarks.corpus import PADDING, Corpus, held_out_engine, markdown
from vfstream.audio.floor import BLOCK
from vfstream.audio.resample import resample
from vfstream.audio.units import RATE, Samples
from vfstream.engine.engine import Engine
from vfstream.engine.outcome import Talker
from vfstream.engine.watch import WatchScorer
from vfstream.lab.lists import Label, read_protocol
from vfstream.lab.scoring import cohorts_by_person, enrol_all
from vfstream.sources.files import read_audio

PROTOCOLS = ("libri-clean", "libri-site", "libri-phone")
TAKEOVERS = 5
"""For each owner, by the next speakers in the list."""
OWNER_FIRST = 3
STRANGER_CLIPS = 4
BURSTS = 4
BURST_PERIOD = 5


def talk(paths: list[Path]) -> Samples:
    """One after the other at one level, with a breath between them."""
    clips = [read_audio(path)[PADDING * 3 // 4 : -PADDING] for path in paths]
    return np.concatenate([clip * (0.05 / clip.std()) for clip in clips])


def bursts(speech: Samples, seconds: float, period: float, count: int, rate: int) -> Samples:
    """The loudest `seconds` of each of `count` parts, one each `period`, over the faint hiss of a source at `rate`."""
    size, parts = int(seconds * RATE), []
    for part in np.array_split(speech, count):
        energy = np.cumsum(np.square(part, dtype=float))
        start = int((energy[size:] - energy[:-size]).argmax())
        parts.append(np.pad(part[start : start + size], (int(period * RATE) - size, 0)))
    joined = np.pad(np.concatenate(parts), (0, RATE))
    hiss = np.random.default_rng(0).normal(0, 5e-4, len(joined)).astype(np.float32)
    return joined + resample(hiss, rate)[: len(joined)]


def changes(watch: WatchScorer, samples: Samples) -> Iterator[tuple[float, Talker]]:
    for start in range(0, len(samples), BLOCK):
        for presence in watch.feed(samples[start : start + BLOCK]):
            yield (start + BLOCK) / RATE, presence.state


def measure(engine: Engine, folder: Path) -> list[str]:
    def branch(watch: WatchScorer) -> WatchScorer:
        """A copy that shares the models."""
        return deepcopy(watch, {id(shared): shared for shared in (engine.tdnn, engine.system, *experts)})

    experts = engine.system.ensemble.experts.values()
    protocol = read_protocol(folder / "trials.tsv")
    people, rate = enrol_all(engine, protocol.enrolment), soundfile.info(protocol.enrolment[0].path).samplerate
    cohorts, names = cohorts_by_person(protocol.enrolment, people), list(people)
    clips = {
        name: [t.paths[0] for t in protocol.trials if t.claim == name and t.label is Label.TARGET] for name in names
    }
    seconds = verified = alarms = 0.0
    delays, flagged, lapses, burst_alarms, let_in = [], [], [], 0, 0
    for index, name in enumerate(names):
        own = talk(clips[name])
        events = list(changes(engine.watch({name: people[name]}, cohorts[name]), own))
        ends = [time for time, _ in events[1:]] + [len(own) / RATE]
        seconds += len(own) / RATE
        verified += sum(
            end - time for (time, state), end in zip(events, ends, strict=False) if state is Talker.VERIFIED
        )
        alarms += sum(state is Talker.OTHER for _, state in events)
        verified_watch = engine.watch({name: people[name]}, cohorts[name])
        verified_watch.feed(talk(clips[name][:OWNER_FIRST]))
        sparse = bursts(talk(clips[name][OWNER_FIRST:]), 1.2, BURST_PERIOD, 12, rate)
        burst_alarms += any(state is Talker.OTHER for _, state in changes(branch(verified_watch), sparse))
        for stranger in np.roll(names, -index - 1)[:TAKEOVERS]:
            speech = talk(clips[stranger][:STRANGER_CLIPS])
            events = list(changes(branch(verified_watch), bursts(speech, 1.2, BURST_PERIOD, BURSTS, rate)))
            flagged.append(any(state is Talker.OTHER for _, state in events))
            events = list(changes(branch(verified_watch), bursts(speech, 0.4, 2.5, 4, rate)))
            lapses.append(next((time for time, state in events if state is not Talker.VERIFIED), 0))
            events = list(changes(branch(verified_watch), speech))
            delays.append(next((time for time, state in events if state is Talker.OTHER), np.inf))
            let_in += any(state is Talker.VERIFIED and time > 3 for time, state in events)
    return [
        folder.name,
        f"{np.median(delays):.1f} s",
        f"{np.isinf(delays).sum()} of {len(delays)}",
        f"{np.mean(flagged):.0%}",
        f"{np.median(lapses):.1f} s, at most {max(lapses):.1f} s",
        f"{let_in} of {len(delays)}",
        f"{alarms / seconds * 600:.1f} ({alarms:.0f} in {seconds / 60:.0f} min)",
        f"{burst_alarms} of {len(names)}",
        f"{verified / seconds:.0%}",
    ]


def endure(engine: Engine, folder: Path, hours: int) -> str:
    """Each minute holds about 12 s of two people's speech, then faint hiss."""
    protocol = read_protocol(folder / "trials.tsv")
    watch = engine.watch(enrol_all(engine, protocol.enrolment[:6]))
    speech = talk([row.path for row in protocol.enrolment[2:4]])[2 * RATE : 14 * RATE]
    minute = np.append(speech, np.random.default_rng(0).normal(0, 1e-3, 48 * RATE).astype(np.float32))
    resident = []
    for _ in range(hours):
        for _ in range(60):
            watch.feed(minute)
        resident.append(psutil.Process().memory_info().rss / 1e6)
    return f"Resident memory: {resident[0]:.0f} MB after one hour of audio, {resident[-1]:.0f} MB after {hours}."


def main() -> None:
    parser = Corpus.parser(__doc__, calibrations=True)
    parser.add_argument("--hours", type=int, default=0, help="also feed one stream this long")
    options = parser.parse_args()
    corpus = Corpus.from_options(options)
    engine = held_out_engine(str(corpus.model), options.calibrations, "libri")
    header = ["Stream", "Takeover flagged, median", "Not in 12 s", "Flagged within four bursts"]
    header += ["Verified on a stranger's words", "Stranger became verified"]
    header += ["False alarms in 10 min", "Owners flagged in 12 bursts", "Owner's time verified"]
    print(markdown(header, [measure(engine, corpus.protocol(name)) for name in PROTOCOLS]))
    if options.hours:
        print(endure(engine, corpus.protocol("libri-clean"), options.hours))


if __name__ == "__main__":
    main()
