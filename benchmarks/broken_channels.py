"""Strangers let into homes of one, when the enrolment and the visits share an audio fault.

python -m benchmarks.broken_channels build/protocols --calibrations build/models/held-out/neural
"""

import logging
from collections import Counter
from pathlib import Path

import numpy as np
from scipy import signal

from benchmarks.corpus import Corpus, held_out_engine, markdown
from corpus import derive
from corpus.derive import Fault
from vfstream.audio.units import Samples
from vfstream.engine.engine import Engine
from vfstream.errors import EnrolmentError
from vfstream.lab.lists import Label, Protocol, read_protocol
from vfstream.lab.scoring import Scorer, in_scoring_order, takes_by_speaker
from vfstream.scoring.system import DEFAULT_FALSE_ACCEPT_RATE
from vfstream.sources.files import read_audio

PROTOCOLS = ("arabic-clean", "words-site", "libri-clean")
PEOPLE = 10
VISITS = 3
FAULTS: dict[str, Fault] = derive.FAULTS | {
    "22.05 kHz": lambda samples: signal.resample_poly(samples, 441, 320),  # taken as 16 kHz
    "24 kHz": lambda samples: signal.resample_poly(samples, 3, 2),
}


def smaller(protocol: Protocol) -> Protocol:
    """The first people, each with some visits that share their recordings, against everyone else among them."""
    people = sorted({row.speaker for row in protocol.enrolment})[:PEOPLE]
    ordered, chosen = in_scoring_order(protocol.trials), set[tuple[Path, ...]]()
    for name in people:
        chosen.update([trial.paths for trial in ordered if (trial.claim, trial.label) == (name, Label.TARGET)][:VISITS])
    others = [trial for trial in ordered if trial.label in (Label.IMPOSTOR, Label.INSIDER)]
    return Protocol(
        [row for row in protocol.enrolment if row.speaker in people],
        [trial for trial in others if trial.claim in people and trial.paths in chosen],
    )


def measure(engine: Engine, protocol: Protocol, fault: Fault) -> Counter[str]:
    def read(path: Path) -> Samples:
        return np.asarray(np.round(fault(read_audio(path)).clip(-1, 1) * 32767) / 32768, np.float32)

    refused = set()
    for name, takes in takes_by_speaker(protocol.enrolment, read):
        try:
            engine.vetter.vet(takes)
        except EnrolmentError:
            refused.add(name)
    scorer = Scorer(engine, protocol.enrolment, read)
    let_in = [t.claim for t in protocol.trials if scorer.verdict(t, DEFAULT_FALSE_ACCEPT_RATE, alone=True).accepted]
    new = sum(claim not in refused for claim in let_in)
    return Counter(people=PEOPLE, refused=len(refused), visits=len(protocol.trials), stored=len(let_in), new=new)


def main() -> None:
    parser = Corpus.parser(__doc__, calibrations=True)
    options = parser.parse_args()
    corpus = Corpus.from_options(options)
    logging.getLogger("vfstream").setLevel(logging.ERROR)
    counts = {name: Counter[str]() for name in FAULTS}
    for name in PROTOCOLS:
        engine = held_out_engine(str(corpus.model), options.calibrations, name)
        protocol = smaller(read_protocol(corpus.protocol(name) / "visits.tsv"))
        for kind, fault in FAULTS.items():
            counts[kind] += measure(engine, protocol, fault)
    header = ["Fault", "Enrolments refused", "Strangers' visits", "Let in, new enrolment", "Let in, stored enrolment"]
    rows = [
        [
            kind,
            f"{count['refused']} of {count['people']}",
            str(count["visits"]),
            *(f"{100 * count[key] / count['visits']:.1f}" for key in ("new", "stored")),
        ]
        for kind, count in counts.items()
    ]
    print(markdown(header, rows))


if __name__ == "__main__":
    main()
