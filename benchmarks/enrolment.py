"""What enrolment refuses, repairs and warns about. docs/measurements/checks.md gives the figures.

python -m benchmarks.enrolment RENDERED [--built-in] [--parts healthy voices misreadings channels members] [--every N]

Lines of digits are joined from the corpus's last three takes of each digit, and pass through the protocols' channels.
"""

import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np
from scipy import signal

from benchmarks.corpus import Corpus, markdown
from corpus import derive, render
from vfstream.audio.augmentation import change_speed
from vfstream.audio.resample import resample
from vfstream.audio.units import RATE, Samples
from vfstream.engine.engine import Engine
from vfstream.engine.outcome import Take
from vfstream.errors import EnrolmentError
from vfstream.lab.training.variety import VoiceChange
from vfstream.models.loading import load_engine

SETS = ("arabic", "words", "english", "libri")
CONDITIONS = ("clean", "site", "phone", "fluent")

Change = Callable[[Samples], Samples]
Results = Iterator[tuple[str, bool]]


def _blocks(samples: Samples, size: int) -> Samples:
    return samples[: len(samples) // size * size].reshape(-1, size)


def _read_as(samples: Samples, written: str, read: str) -> Samples:
    raw = (samples * np.iinfo(written).max).astype(written).tobytes()
    return np.asarray(np.frombuffer(raw[: len(raw) // 4 * 4], read) / np.iinfo(read).max)


FAULTS: dict[str, Change] = {
    "Twice the declared rate": derive.FAULTS["slow"],
    "Two thirds of the declared rate": derive.FAULTS["fast"],
    "Half the declared rate": lambda x: signal.resample_poly(x, 1, 2),
    "Samples swapped in pairs": derive.FAULTS["swapped"],
    "Aliased": derive.FAULTS["aliased"],
    "Rectified": lambda x: np.abs(x) - np.abs(x).mean(),
    "Clipped": derive.FAULTS["clipped"],
    "Not trained on: 16 bits read as 32": lambda x: _read_as(x, "<i2", "<i4"),
    "Not trained on: every third sample lost": lambda x: _blocks(x, 3)[:, :2].ravel(),
    "Not trained on: blocks of 4 ms reversed": lambda x: _blocks(x, 64)[:, ::-1].ravel(),
    "Not trained on: cubed": lambda x: (x / np.abs(x).max()) ** 3,
    "Not trained on: crossover distortion": lambda x: np.sign(x) * np.maximum(np.abs(x) - 0.15 * np.abs(x).max(), 0),
}
VOICES: dict[str, Change] = {
    "A child (pitch 1.6, formants 1.25)": VoiceChange(1, 1.6, 1.25).apply,
    "An adult at 1.15 times the speed": lambda x: change_speed(x, 1.15),
    "An adult at 1.25 times the speed": lambda x: change_speed(x, 1.25),
    "A deep voice (pitch 0.7, formants 0.9)": VoiceChange(1, 0.7, 0.9).apply,
}


@dataclass(frozen=True)
class Site:
    """Speakers of one set, who share a channel."""

    clips: Path
    condition: str
    engine: Engine
    rng: np.random.Generator
    channel: Callable[..., tuple[Samples, int]]

    def take(self, parts: Sequence[Samples], digits: str = "") -> Take:
        joined = render.join([render.run_together(parts)] if self.condition == "fluent" else parts, self.rng)
        samples, rate = self.channel(joined, np.random.default_rng(0))
        return Take(resample((0.3 * samples / np.abs(samples).max()).astype(np.float32), rate), digits)

    def word(self, speaker: Path, digit: str, take: int) -> Samples:
        paths = sorted(speaker.glob(f"{digit}_*"))
        return _read(paths[(-1 - take) % len(paths)])

    def speech(self, speaker: Path, session: int) -> Samples:
        sessions = sorted(speaker.iterdir())
        return np.concatenate([_read(path) for path in sorted(sessions[session % len(sessions)].iterdir())])

    def line(self, speaker: Path, take: int, misread: Callable[[str], str] = str, voice: Change = np.asarray) -> Take:
        """Ten digits, or 8 s of free speech. Takes 0 to 2 are of one session, and 3 to 5 of another."""
        if speaker.parent.name == "libri":
            speech = self.speech(speaker, take // 3)
            return self.take([voice(np.array_split(speech[: 24 * RATE], 3)[take % 3])])
        asked = "".join(self.rng.permutation(list("0123456789")))
        said = misread(asked)
        words = [self.word(speaker, digit, take + 3 * (digit in said[:place])) for place, digit in enumerate(said)]
        return self.take([voice(word) for word in words], asked)

    def enrolment(self, speaker: Path, first: int = 0, voice: Change = np.asarray) -> list[Take]:
        return [self.line(speaker, take, voice=voice) for take in range(first, first + 3)]

    def refusal(self, takes: Sequence[Take]) -> EnrolmentError | None:
        try:
            self.engine.vetter.vet(takes)
        except EnrolmentError as error:
            return error
        return None


_read = cache(render.read)


def healthy(site: Site, speaker: Path, _: Sequence[Path]) -> Results:
    takes = site.enrolment(speaker)
    if refusal := site.refusal(takes):
        print(speaker.name, site.condition, refusal, file=sys.stderr)
    yield "Healthy: refused", bool(refusal)
    if not takes[0].digits:
        yield "Healthy, from two sessions: refused", bool(site.refusal([takes[0], site.line(speaker, 3)]))


def voices(site: Site, speaker: Path, others: Sequence[Path]) -> Results:
    takes = site.enrolment(speaker)
    second, third = site.line(others[0], 1), site.line(others[1], 2)
    yield "Three takes by three people: refused", bool(site.refusal([takes[0], second, third]))
    refusal = site.refusal([takes[0], second, takes[2]])
    yield "One take of three by another: that take refused", refusal is not None and refusal.take is second
    if not second.digits:
        yield "Two people in two files: refused", bool(site.refusal([takes[0], second]))
        own, other = site.speech(speaker, 0), site.speech(others[0], 0)
        yield "Two people in one file: refused", bool(site.refusal([site.take([own[: 8 * RATE], other[: 8 * RATE]])]))
        turns = [voice[start * RATE : (start + 3) * RATE] for start in (0, 3, 6) for voice in (own, other)]
        yield "Two people taking turns of 3 s: refused", bool(site.refusal([site.take(turns)]))


def misreadings(site: Site, speaker: Path, _: Sequence[Path]) -> Results:
    if not (takes := site.enrolment(speaker))[0].digits:
        return
    index, place, shift = site.rng.integers(3), site.rng.integers(10), site.rng.integers(1, 10)

    def enrolment(misread: Callable[[str], str]) -> list[Take]:
        return [*takes[:index], site.line(speaker, int(index), misread), *takes[index + 1 :]]

    wrong = enrolment(lambda asked: asked[:place] + asked[place - shift] + asked[place + 1 :])
    yield "A wrong digit: refused", bool(site.refusal(wrong))
    yield "A skipped digit: refused", bool(site.refusal(enrolment(lambda asked: asked[:place] + asked[place + 1 :])))
    first = min(place, 8)
    swapped = enrolment(lambda asked: asked[:first] + asked[first + 1] + asked[first] + asked[first + 2 :])
    yield "Two swapped digits: refused", bool(site.refusal(swapped))
    corrected = enrolment(lambda asked: asked[:place] + asked[place - shift] + asked[place:])
    try:
        utterances, lines = site.engine.vetter.vet(corrected)
    except EnrolmentError:
        repaired = False
    else:
        repaired = lines[int(index)].utterance.speech_seconds < utterances[index].speech_seconds
    yield "A self-correction: cut out and enrolled", repaired


def channels(site: Site, speaker: Path, _: Sequence[Path]) -> Results:
    if site.condition == "fluent":
        return
    takes = site.enrolment(speaker)
    for name, fault in FAULTS.items():
        broken = [replace(take, samples=fault(take.samples).clip(-1, 1).astype(np.float32)) for take in takes]
        yield f"{name}: refused", bool(site.refusal(broken))
    for name, voice in VOICES.items():
        yield f"{name}: refused", bool(site.refusal(site.enrolment(speaker, voice=voice)))


def members(site: Site, speaker: Path, others: Sequence[Path]) -> Results:
    """In a home of one. Takes are added at a door, in its room and noise."""
    if site.condition != "clean":
        return
    vetter, stored = site.engine.vetter, site.enrolment(speaker)
    member = site.engine.enrol(stored, vetted=True)
    door = replace(site, channel=render.channels("site", site.clips, site.rng)[0])
    for who, visitor in [("A member", speaker), *(("A stranger", other) for other in others)]:
        found = vetter.resemblances(site.enrolment(visitor, 3), {"member": member})
        yield f"{who} under a new name: any warning", bool(found)
        yield f"{who} under a new name: enrolled already", any(same for _, same in found)
        try:
            vetter.check_addition(door.enrolment(visitor, 3), stored, member, [])
        except EnrolmentError:
            yield f"{who} adds takes at a door: refused", True
        else:
            yield f"{who} adds takes at a door: refused", False


PARTS = {part.__name__: part for part in (healthy, voices, misreadings, channels, members)}


def measure(corpus: Corpus, engine: Engine, parts: Sequence[str], every: int) -> dict[str, dict[str, list[bool]]]:
    """With `every` above 1, the conditions take turns, so that each speaker is still used."""
    results: dict[str, dict[str, list[bool]]] = defaultdict(lambda: defaultdict(list))
    for name in SETS:
        speakers = sorted(next(corpus.clips.glob(f"*/{name}" if name != "libri" else "speech/libri")).iterdir())
        for turn, condition in enumerate(CONDITIONS[:3] if name == "libri" else CONDITIONS):
            for number in range(turn % every, len(speakers), every):
                for part in parts:
                    rng = render.seeded(f"{name} {condition} {number} {part}")
                    site = Site(corpus.clips, condition, engine, rng, render.channels(condition, corpus.clips, rng)[0])
                    others = [
                        speakers[(number + step) % len(speakers)]
                        for step in rng.permutation(range(1, len(speakers)))[:2]
                    ]
                    for row, outcome in PARTS[part](site, speakers[number], others):
                        results[row][name].append(outcome)
        _read.cache_clear()
    return results


def main() -> None:
    parser = Corpus.parser(__doc__)
    parser.add_argument("--built-in", action="store_true", help="as with --model none")
    parser.add_argument("--system", default="fused")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--every", type=int, default=1, help="take every Nth speaker in each condition")
    options = parser.parse_args()
    corpus = Corpus.from_options(options)
    engine = load_engine("none" if options.built_in else str(corpus.model), system=options.system)
    rows = []
    for row, by_set in measure(corpus, engine, options.parts, options.every).items():
        every = [outcome for outcomes in by_set.values() for outcome in outcomes]
        cells = [f"{sum(by_set[name])} of {len(by_set[name])}" if name in by_set else "" for name in SETS]
        rows.append([row, *cells, f"{np.mean(every):.1%}"])
    print(markdown(["Enrolment", *SETS, "All"], rows))


if __name__ == "__main__":
    main()
