"""Render the evaluation protocols from the clips.

    python -m corpus.render OUT [NAME ...] [--clips DIR]

It uses none of the product's code. The output depends only on the clips and the protocol's name.
"""

import argparse
import csv
import tempfile
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cache
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np
import soundfile as sf
from numpy.typing import NDArray
from scipy import signal

from corpus import CLIPS

RATE = 16000
CONDITIONS = ("clean", "door", "site", "phone")
ENROL_TAKES = 3
ATTEMPT_TAKES = 7
ENROL_SECONDS = 24
ATTEMPT_SECONDS = 3
ATTEMPTS_PER_SPEAKER = 20
GROUP_SIZES = (1, 4, 10)
VISIT_LENGTH = 3

Audio = NDArray[np.floating[Any]]
Rng = np.random.Generator
Channel = Callable[[Audio, Rng], tuple[Audio, int]]  # the generator draws the scene
Recording = tuple[str, Audio, str]  # speaker, samples, digits said


def seeded(name: str) -> Rng:
    return np.random.default_rng(zlib.crc32(name.encode()))


def read(path: Path) -> Audio:
    samples, rate = sf.read(path, dtype="float32", always_2d=True)
    return np.asarray(signal.resample_poly(samples[:, 0], RATE, rate))


def rms(samples: Audio) -> float:
    return float(np.sqrt(np.mean(samples**2)) + 1e-9)


def join(clips: list[Audio], rng: Rng) -> Audio:
    """Clips with short pauses between them, half a second before and after, over a faint hiss."""
    parts = [np.zeros(RATE // 2)]
    for clip in clips:
        faded = clip * signal.windows.tukey(len(clip), min(1.0, 320 / len(clip)))
        parts += [faded, np.zeros(int(rng.uniform(0.02, 0.15) * RATE))]
    joined = np.concatenate([*parts, np.zeros(RATE // 2)])
    return joined + rng.normal(0, rms(joined) * 10 ** (-50 / 20), len(joined))


# Channels


@cache
def sounds(folder: Path) -> list[Audio]:
    return [read(path) for path in sorted(folder.iterdir())]


def microphone(rng: Rng, low: float, high: float, ripple_db: float) -> Audio:
    """A band-limited filter with a random smooth response."""
    knots = np.geomspace(low, high, 7)
    gains = 10 ** (rng.uniform(-ripple_db, ripple_db, len(knots)) / 20)
    edges = [0, low * 0.6, *knots, min(high * 1.08, RATE / 2 - 1), RATE / 2]
    return np.asarray(signal.firwin2(257, edges, [0, 0, *gains, 0, 0], fs=RATE))


def degrade(samples: Audio, room: Audio, noise: Audio, snr_db: float, mic: Audio, rng: Rng) -> Audio:
    wet = signal.fftconvolve(samples, room[np.abs(room).argmax() :])[: len(samples)]
    background = np.resize(np.roll(noise, -rng.integers(len(noise))), len(wet))
    mixed = wet + background * rms(wet) / rms(background) * 10 ** (-snr_db / 20)
    return np.asarray(signal.fftconvolve(mixed, mic, "same"))


def telephone(samples: Audio, scene: Rng, rng: Rng) -> Audio:
    """A random handset and line: 300-3400 Hz, hiss at 25-35 dB, 8 kHz."""
    hiss = rng.normal(0, rms(samples) * 10 ** (-scene.uniform(25, 35) / 20), len(samples))
    line = signal.fftconvolve(samples + hiss, microphone(scene, 300, 3400, 3), "same")
    return np.asarray(signal.resample_poly(line, 1, 2))


def channels(condition: str, clips: Path, rng: Rng) -> tuple[Channel, Channel]:
    """What the enrolment recordings and the attempts pass through."""
    rooms, noises = sounds(clips / "rooms/eval"), sounds(clips / "noise/eval")

    def place(scene: Rng) -> tuple[Audio, Audio, Audio]:
        return rooms[scene.integers(len(rooms))], noises[scene.integers(len(noises))], microphone(scene, 150, 7000, 5)

    fixed = place(rng)

    def clean(x: Audio, scene: Rng) -> tuple[Audio, int]:
        return x, RATE

    def door(x: Audio, scene: Rng) -> tuple[Audio, int]:
        room, noise, mic = place(scene)
        return degrade(x, room, noise, scene.uniform(5, 15), mic, rng), RATE

    def site(x: Audio, scene: Rng) -> tuple[Audio, int]:
        room, noise, mic = fixed
        return degrade(x, room, noise, scene.uniform(10, 20), mic, rng), RATE

    def phone(x: Audio, scene: Rng) -> tuple[Audio, int]:
        return telephone(x, scene, rng), RATE // 2

    return {"door": (clean, door), "site": (site, site), "phone": (phone, phone)}.get(condition, (clean, clean))


# Material


def run_together(clips: list[Audio]) -> Audio:
    """Words cut to their loud part and overlapped by 30 ms, as a fast talker says them."""
    joined, overlap = np.zeros(480), 480
    for clip in clips:
        envelope = np.convolve(clip**2, np.ones(320), "same")
        loud = np.flatnonzero(envelope > envelope.max() * 10 ** (-28 / 10))
        word = clip[max(0, loud[0] - overlap // 2) : loud[-1] + overlap // 2]
        word = word * signal.windows.tukey(len(word), min(1.0, 2 * overlap / len(word)))
        joined = np.concatenate([joined[:-overlap], joined[-overlap:] + word[:overlap], word[overlap:]])
    return joined


def digit_strings(folder: Path, rng: Rng, fluent: bool) -> tuple[list[Recording], list[Recording]]:
    """Enrolment: all ten digits, three times. Attempts: five digits, from the last takes."""
    enrolment: list[Recording] = []
    attempts: list[Recording] = []
    for speaker in sorted(folder.iterdir()):
        takes = defaultdict(list)
        for path in sorted(speaker.iterdir()):
            takes[int(path.name[0])].append(path)
        count = min(len(takes[digit]) for digit in range(10))
        if count <= ENROL_TAKES:
            continue
        for take in [*range(ENROL_TAKES), *range(ENROL_TAKES, count)[-ATTEMPT_TAKES:]]:
            order = rng.permutation(10)
            into, strings = (enrolment, [order]) if take < ENROL_TAKES else (attempts, [order[:5], order[5:]])
            for string in strings:
                words = [read(takes[digit][take]) for digit in string]
                audio = join([run_together(words)] if fluent else words, rng)
                into.append((speaker.name, audio, "".join(map(str, string))))
    return enrolment, attempts


def free_speech(folder: Path, rng: Rng) -> tuple[list[Recording], list[Recording]]:
    """Enrolment from a speaker's first recording session, attempts from the others."""
    enrolment: list[Recording] = []
    attempts: list[Recording] = []
    for speaker in sorted(folder.iterdir()):
        first, *later = sorted(speaker.iterdir())
        heard = np.concatenate([read(path) for path in sorted(first.iterdir())])[: ENROL_SECONDS * RATE]
        enrolment += [(speaker.name, join([part], rng), "") for part in np.array_split(heard, 3)]
        utterances = [read(path) for session in later for path in sorted(session.iterdir())]
        usable = [x for x in utterances if len(x) >= (ATTEMPT_SECONDS + 0.3) * RATE]
        for index in rng.permutation(len(usable))[:ATTEMPTS_PER_SPEAKER]:
            excerpt = usable[index][int(0.3 * RATE) :][: ATTEMPT_SECONDS * RATE]
            attempts.append((speaker.name, join([excerpt], rng), ""))
    return enrolment, attempts


def fresh_prompt(said: str, rng: Rng) -> str:
    other = said
    while sum(a != b for a, b in zip(other, said, strict=True)) < 2:
        other = "".join(map(str, rng.permutation(10)[:5]))
    return other


def near_prompt(said: str, rng: Rng) -> str:
    place, digit = rng.integers(5), rng.choice(sorted(set("0123456789") - set(said)))
    return said[:place] + str(digit) + said[place + 1 :]


def claims(speaker: str, recordings: list[tuple[str, str]], group: dict[str, str], rng: Rng) -> Iterator[list[str]]:
    """The recordings offered as every speaker, then as their own speaker against the wrong prompts."""
    paths = ",".join(path for path, _ in recordings)
    spoken = [said for _, said in recordings if said]
    for claim in group:
        label = "target" if claim == speaker else "insider" if group[claim] == group[speaker] else "impostor"
        yield [claim, paths, ",".join(spoken), label]
    for label, wrong in [("replay", fresh_prompt), ("near", near_prompt)] if spoken else []:
        yield [speaker, paths, ",".join(wrong(said, rng) for said in spoken), label]


def installations(speakers: list[str], rng: Rng) -> dict[str, str]:
    """Speakers dealt into separate installations: one person, a family, an office, and again."""
    seats = (f"g{number}" for number, size in enumerate(cycle(GROUP_SIZES)) for _ in range(size))
    return dict(zip(map(str, rng.permutation(speakers)), seats, strict=False))


# Output


def save(path: Path, samples: Audio, rate: int, rng: Rng) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    level = 10 ** (rng.uniform(-20, -3) / 20) / np.abs(samples).max()
    sf.write(path, samples * level, rate, "ULAW" if rate < RATE else "PCM_16")


def table(path: Path, header: list[str], rows: list[list[str]]) -> None:
    with path.open("w", newline="") as file:
        csv.writer(file, delimiter="\t", lineterminator="\n").writerows([header, *rows])


def render_trials(source: Path, condition: str, clips: Path, out: Path) -> None:
    if source.parent.name == "digits":
        enrolment, attempts = digit_strings(source, seeded(source.name), fluent=condition == "fluent")
    else:
        enrolment, attempts = free_speech(source, seeded(source.name))
    rng = seeded(out.name)
    enrol_channel, attempt_channel = channels(condition, clips, rng)
    speakers = sorted({speaker for speaker, _, _ in enrolment})
    group = installations(speakers, seeded(source.name))
    enrolled: list[list[str]] = []
    trials: list[list[str]] = []
    visits: list[list[str]] = []
    for index, (speaker, audio, said) in enumerate(enrolment):
        path = f"enroll/{speaker}/{index % 3}.wav"
        save(out / path, *enrol_channel(audio, seeded(f"{out.name}/{speaker}")), rng)
        enrolled.append([speaker, path, said, group[speaker]])
    paths = [f"attempts/{number:04}.wav" for number in rng.permutation(len(attempts))]
    for speaker in speakers:
        own = [index for index, attempt in enumerate(attempts) if attempt[0] == speaker]
        for block in np.array_split(own, max(1, len(own) // VISIT_LENGTH)):
            for position, index in enumerate(block):
                scene = seeded(f"{out.name}/{block[0]}")  # a block shares its room, noise and microphone
                save(out / paths[index], *attempt_channel(attempts[index][1], scene), rng)
                visit = [(paths[i], attempts[i][2]) for i in np.roll(block, -position)[:VISIT_LENGTH]]
                trials += claims(speaker, visit[:1], group, rng)
                visits += claims(speaker, visit, group, rng)
    table(out / "enroll.tsv", ["speaker", "path", "prompt", "group"], enrolled)
    table(out / "trials.tsv", ["claim", "path", "prompt", "label"], sorted(trials))
    table(out / "visits.tsv", ["claim", "path", "prompt", "label"], sorted(visits))


def render_telephone(clips: Path, out: Path) -> None:
    """One folder of ten telephone utterances a speaker, the shape of NTIMIT's test section."""
    rng = seeded(out.name)
    for speaker in sorted((clips / "train/speechocean").iterdir()):
        for index, path in enumerate(sorted(speaker.rglob("*.opus"))[:10]):
            save(out / speaker.name / f"{index}.wav", telephone(read(path), rng, rng), RATE // 2, rng)


def render(name: str, clips: Path, out: Path) -> Path:
    """The folder of the protocol `name` in `out`. It is rendered unless it is there, and appears only when whole."""
    if not (folder := out / name).is_dir():
        out.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=out) as scratch:
            partial = Path(scratch) / name  # Its name seeds the channels.
            if name == "telephone":
                render_telephone(clips, partial)
            else:
                render_trials(*protocols(clips)[name], clips, partial)
            partial.rename(folder)
    return folder


def protocols(clips: Path) -> dict[str, tuple[Path, str]]:
    """The set's folder and the condition of each protocol that the clips allow."""
    sources = [*sorted(clips.glob("digits/*/")), *sorted(clips.glob("speech/*/"))]
    found = {f"{s.name}-{c}": (s, c) for s in sources for c in CONDITIONS}
    return found | {f"{s.name}-fluent": (s, "fluent") for s in sources if s.parent.name == "digits"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("out", type=Path)
    parser.add_argument("names", nargs="*", help="protocols to render (default: all)")
    parser.add_argument("--clips", type=Path, default=CLIPS)
    args = parser.parse_args()
    known = [*protocols(args.clips), *(["telephone"] if (args.clips / "train/speechocean").is_dir() else [])]
    if not known:
        parser.error(f"there are no clips in {args.clips}: see docs/measurements/corpus.md")
    if unknown := set(args.names) - set(known):
        parser.error(f"no protocol {', '.join(sorted(unknown))}; there are: {', '.join(known)}")
    for name in args.names or known:
        print(render(name, args.clips, args.out), flush=True)


if __name__ == "__main__":
    main()
