"""Learning from other days, on the separate recording sessions of the `speech/libri` speakers.

python -m benchmarks.adaptation build/protocols --calibrations build/held-out/neural
"""

import argparse
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.corpus import Corpus, held_out_engine, markdown
from corpus import render
from vfstream.audio.units import RATE
from vfstream.audio.utterance import Utterance
from vfstream.engine.adaptation import learnt
from vfstream.engine.attempt import AttemptScorer
from vfstream.engine.engine import Engine
from vfstream.engine.enrolment import prepare_stored
from vfstream.engine.frontend import extract_blocks
from vfstream.engine.outcome import Take
from vfstream.engine.voiceprint import Voiceprint
from vfstream.lab.scoring import with_sample_cache

HOME = 4
"""People in each installation."""
VISITS = 5
"""In each later session."""
VISIT_SECONDS = 9
ROOMS = 2
NONE, CONFIRMED, DOOR = "Nothing", "One confirmed visit", "Three visits to a door with the fallback"

Visit = list[Utterance | None]
"""The front end's blocks."""


@dataclass
class Speaker:
    home: int
    enrolment: list[Utterance]
    voiceprint: Voiceprint
    later: list[list[render.Audio]]
    """The visits of each later session."""


def read_speaker(engine: Engine, folder: Path, home: int, rng: np.random.Generator) -> Speaker:
    first, *later = (np.concatenate(render.sounds(session)) for session in sorted(folder.iterdir()))
    parts = np.array_split(first[: render.ENROL_SECONDS * RATE], 3)
    enrolment = prepare_stored(engine.tdnn, [Take(render.join([part], rng).astype(np.float32)) for part in parts])
    size = VISIT_SECONDS * RATE
    visits = [
        [render.join([day[at : at + size]], rng) for at in range(0, len(day) - size, size)[:VISITS]] for day in later
    ]
    return Speaker(home, enrolment, Voiceprint(engine.system.enrol(enrolment, [])), visits)


def attempt(
    engine: Engine, owner: Voiceprint, cohort: Sequence[Voiceprint], visit: Visit, *, uniform: bool = False
) -> AttemptScorer:
    scorer = engine.attempt({"owner": owner}, cohort, uniform=uniform)
    scorer.feed_frames(visit)
    scorer.finish()
    return scorer


def takes(
    engine: Engine, owner: Voiceprint, cohort: Sequence[Voiceprint], day: Sequence[Visit]
) -> Iterator[Take | None]:
    """What each visit leaves at a door with the fallback: an accept's take, a near miss's confirmed one, or none."""
    for visit in day:
        scorer = attempt(engine, owner, cohort, visit, uniform=True)
        near_miss = scorer.near_miss()
        yield scorer.finish().adaptation or (replace(near_miss.take, confirmed=True) if near_miss else None)


def measure(engine: Engine, speakers: Sequence[Speaker], visits: Sequence[list[list[Visit]]]) -> list[list[str]]:
    """Each later session teaches in turn, and the others test. Strangers are from other homes with the same room."""
    away, let_in = defaultdict[str, list[bool]](list), defaultdict[str, list[bool]](list)
    for speaker, days in zip(speakers, visits, strict=True):
        if len(days) < 2:
            continue
        cohort = [other.voiceprint for other in speakers if other.home == speaker.home and other is not speaker]
        strangers = [
            their_days
            for other, their_days in zip(speakers, visits, strict=True)
            if other.home != speaker.home and other.home % ROOMS == speaker.home % ROOMS
        ]
        for turn, day in enumerate(days):
            left = list(takes(engine, speaker.voiceprint, cohort, day[:3]))
            confirmed = [replace(take, confirmed=True) for take in left if take][:1]
            for name, taught in {NONE: [], CONFIRMED: confirmed, DOOR: [take for take in left if take]}.items():
                later = learnt(engine.tdnn, engine.system, speaker.enrolment, speaker.voiceprint, taught)
                owner = Voiceprint(engine.system.enrol(speaker.enrolment, later)) if later else speaker.voiceprint
                own = [visit for other in days if other is not day for visit in other]
                away[name] += [not attempt(engine, owner, cohort, visit).finish() for visit in own]
                theirs = [visit for their_days in strangers for visit in their_days[turn % len(their_days)][:3]]
                let_in[name] += [attempt(engine, owner, cohort, visit).finish().accepted for visit in theirs]
    return [[name, *(f"{sum(each[name])} of {len(each[name])}" for each in (away, let_in))] for name in away]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    Corpus.add_options(parser)
    parser.add_argument("--calibrations", type=Path, help="a folder of calibrations that each leave out one set")
    options = parser.parse_args()
    corpus, rng = Corpus.from_options(options), np.random.default_rng(0)
    engine = with_sample_cache(held_out_engine(str(corpus.model), options.calibrations, "libri"))
    rooms, noises = (render.sounds(corpus.clips / folder) for folder in ("rooms/eval", "noise/eval"))
    microphones = [render.microphone(rng, 150, 7000, 5) for _ in range(ROOMS)]

    def heard(samples: render.Audio, room: int | None) -> Visit:
        if room is not None:
            samples = render.degrade(samples, rooms[room], noises[room], rng.uniform(5, 15), microphones[room], rng)
        return extract_blocks(engine.tdnn, samples.astype(np.float32), prompted=False)

    with threadpool_limits(1):
        folders = sorted((corpus.clips / "speech" / "libri").iterdir())
        speakers = [read_speaker(engine, folder, index // HOME, rng) for index, folder in enumerate(folders)]
        for title, noisy in (("As recorded", False), ("In a noisy room", True)):
            visits = [
                [[heard(visit, each.home % ROOMS if noisy else None) for visit in day] for day in each.later]
                for each in speakers
            ]
            header = [f"{title}, after learning", "Owners turned away", "Strangers let in"]
            print(markdown(header, measure(engine, speakers, visits)), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
