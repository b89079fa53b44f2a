"""Learning from other days, on the separate recording sessions of the `speech/libri` speakers.

python -m benchmarks.adaptation build/protocols --calibrations build/models/held-out/neural
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import permutations
from pathlib import Path

import numpy as np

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
"""In each session."""
VISIT_SECONDS = 9
ROOMS = 2
LESSONS = {"One confirmed visit, heard to its end": 1e-12, "One confirmed visit, heard until it passes": 0.001}
"""By the false accept rate of that visit. At the first, hardly any passes, so its take is as long as a near miss's."""

Visit = list[Utterance | None]
"""The front end's blocks."""


@dataclass
class Session:
    enrolment: list[Utterance]
    voiceprint: Voiceprint
    recordings: list[render.Audio]
    visits: list[Visit] = field(default_factory=list)


def read_session(engine: Engine, folder: Path, rng: np.random.Generator) -> Session:
    audio, size = np.concatenate(render.sounds(folder)), VISIT_SECONDS * RATE
    parts = np.array_split(audio[: render.ENROL_SECONDS * RATE], 3)
    enrolment = prepare_stored(engine.tdnn, [Take(render.join([part], rng).astype(np.float32)) for part in parts])
    recordings = [render.join([audio[at : at + size]], rng) for at in range(0, len(audio) - size, size)[:VISITS]]
    return Session(enrolment, Voiceprint(engine.system.enrol(enrolment, [])), recordings)


def finished(scorer: AttemptScorer, visit: Visit) -> AttemptScorer:
    scorer.feed_frames(visit)
    scorer.finish()
    return scorer


def taught(engine: Engine, enrolled: Session, cohort: list[Voiceprint], day: Session, rate: float) -> list[Utterance]:
    """From the day's first visit that is an accept or a near miss."""
    for visit in day.visits:
        scorer = engine.attempt({"owner": enrolled.voiceprint}, cohort, false_accept_rate=rate, uniform=True)
        if near_miss := finished(scorer, visit).near_miss():
            takes = [replace(near_miss.take, confirmed=True)]
            return learnt(engine.tdnn, engine.system, enrolled.enrolment, enrolled.voiceprint, takes)
    return []


def measure(engine: Engine, speakers: Sequence[list[Session]]) -> list[list[str]]:
    """Each session enrols in turn, each other one teaches, and the rest test. Strangers use the same room."""
    counts = defaultdict[str, tuple[list[bool], list[bool], list[bool]]](lambda: ([], [], []))
    for index, days in enumerate(speakers):
        others = [(at // HOME, theirs) for at, theirs in enumerate(speakers) if at != index]
        cohort = [theirs[0].voiceprint for home, theirs in others if home == index // HOME]
        strangers = [theirs for home, theirs in others if home != index // HOME and (home - index // HOME) % ROOMS == 0]
        for turn, (enrolled, day) in enumerate(permutations(days, 2) if len(days) > 2 else ()):
            own = [visit for other in days if other is not day and other is not enrolled for visit in other.visits]
            foreign = [visit for theirs in strangers for visit in theirs[turn % len(theirs)].visits[turn % 3 :][:2]]
            lessons = {name: taught(engine, enrolled, cohort, day, rate) for name, rate in LESSONS.items()}
            for name, later in ({"Nothing": []} | lessons).items():
                owner = Voiceprint(engine.system.enrol(enrolled.enrolment, later)) if later else enrolled.voiceprint
                away, far, let_in = counts[name]
                for visit in own:
                    scorer = finished(engine.attempt({"owner": owner}, cohort), visit)
                    away.append(not scorer.finish())
                    far.append(not scorer.near_miss())
                let_in += [finished(engine.attempt({"owner": owner}, cohort), v).finish().accepted for v in foreign]
    return [[name, *(f"{sum(column)} of {len(column)}" for column in columns)] for name, columns in counts.items()]


def main() -> None:
    parser = Corpus.parser(__doc__, calibrations=True)
    options = parser.parse_args()
    corpus, rng = Corpus.from_options(options), np.random.default_rng(0)
    engine = with_sample_cache(held_out_engine(str(corpus.model), options.calibrations, "libri"))
    rooms, noises = (render.sounds(corpus.clips / folder) for folder in ("rooms/eval", "noise/eval"))
    microphones = [render.microphone(rng, 150, 7000, 5) for _ in range(ROOMS)]

    def heard(samples: render.Audio, room: int | None) -> Visit:
        if room is not None:
            samples = render.degrade(samples, rooms[room], noises[room], rng.uniform(5, 15), microphones[room], rng)
        return extract_blocks(engine.tdnn, samples.astype(np.float32))

    folders = sorted((corpus.clips / "speech" / "libri").iterdir())
    speakers = [[read_session(engine, day, rng) for day in sorted(folder.iterdir())] for folder in folders]
    for title, noisy in (("As recorded", False), ("In a noisy room", True)):
        for index, days in enumerate(speakers):
            for day in days:
                day.visits = [heard(one, index // HOME % ROOMS if noisy else None) for one in day.recordings]
        header = [f"{title}, after learning", "Owners turned away", "Not even a near miss", "Strangers let in"]
        print(markdown(header, measure(engine, speakers)), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
