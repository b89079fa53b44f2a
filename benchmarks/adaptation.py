"""A first week: a clean enrolment, then ten visits in one noisy room, with the takes of `english` in order.

python -m benchmarks.adaptation build/protocols
"""

import argparse
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.corpus import Corpus, markdown
from corpus import render
from vfstream.audio.utterance import Utterance
from vfstream.engine.engine import MAX_ADAPTATION_TAKES, Engine
from vfstream.engine.frontend import extract_blocks
from vfstream.engine.outcome import Take, Verdict
from vfstream.engine.voiceprint import Voiceprint
from vfstream.lab.scoring import with_sample_cache
from vfstream.models.loading import load_engine
from vfstream.scoring.system import DEFAULT_FALSE_ACCEPT_RATE

VISITS = 10
ROOMS = 4
SPANS = {"1": [0], "2 to 5": [1, 2, 3, 4], "6 to 10": [5, 6, 7, 8, 9]}

Visit = list[tuple[str, list[Utterance | None]]]
"""Each answer's digits, and its blocks."""


class Recorder:
    """Makes recordings as the corpus makes its `clean` and `door` protocols."""

    def __init__(self, corpus: Corpus, engine: Engine) -> None:
        self._rooms, self._noises = (render.sounds(corpus.clips / f) for f in ("rooms/eval", "noise/eval"))
        self._engine, self._rng = engine, np.random.default_rng(0)

    def string(self, speaker: Path, take: int, digits: Sequence[int]) -> Take:
        words = [render.read(speaker / f"{digit}_{take:02}.flac") for digit in digits]
        return Take(render.join(words, self._rng).astype(np.float32), "".join(map(str, digits)))

    def enrolment(self, speaker: Path) -> list[Take]:
        return [self.string(speaker, take, self._rng.permutation(10).tolist()) for take in range(3)]

    def visit(self, speaker: Path, number: int, room: int) -> Visit:
        """Four answers, from the next two takes."""
        microphone = render.microphone(np.random.default_rng(room), 150, 7000, 5)
        place = self._rooms[room], self._noises[room], self._rng.uniform(5, 15), microphone
        answers = []
        for take in 3 + 2 * number, 4 + 2 * number:
            for digits in self._rng.permutation(10).reshape(2, 5).tolist():
                said = self.string(speaker, take, digits)
                samples = render.degrade(said.samples, *place, self._rng).astype(np.float32)
                answers.append((said.digits, extract_blocks(self._engine.tdnn, samples, prompted=True)))
        return answers


def decide(engine: Engine, voiceprint: Voiceprint, visit: Visit) -> Verdict:
    attempt = engine.attempt({"owner": voiceprint}, prompt=visit[0][0])
    for index, (digits, blocks) in enumerate(visit):
        if index:
            attempt.prompt(digits)
        attempt.feed_frames(blocks)
        if isinstance(attempt.pause(), Verdict):
            break
    return attempt.finish()


def first_week(engine: Engine, recorder: Recorder, speakers: list[Path]) -> str:
    """Everyone lives alone. The strangers come at the end, with the visits that they made to their own door."""
    enrolments = [recorder.enrolment(speaker) for speaker in speakers]
    anchors = [engine.enrol(takes, vetted=True) for takes in enrolments]
    refused, strangers = np.zeros((ROOMS, len(speakers), VISITS, 2)), []
    for room in range(ROOMS):
        weeks = [[recorder.visit(speaker, number, room) for number in range(VISITS)] for speaker in speakers]
        for person, (takes, fixed, week) in enumerate(zip(enrolments, anchors, weeks, strict=True)):
            adapted, learnt = fixed, list[Take]()
            for number, visit in enumerate(week):
                verdicts = [decide(engine, voiceprint, visit) for voiceprint in (fixed, adapted)]
                refused[room, person, number] = [not verdict.accepted for verdict in verdicts]
                if take := verdicts[1].adaptation:
                    learnt = [*learnt, take][-MAX_ADAPTATION_TAKES:]
                # Rebuilding only before visits 3, 6 and 9 keeps the run short, and understates the gain.
                adapted = engine.enrol(takes, learnt, vetted=True) if learnt and number % 3 == 1 else adapted
            others = [visit for other in weeks if other is not week for visit in other[-3:]]
            strangers += [[decide(engine, v, visit).score or -np.inf for v in (fixed, adapted)] for visit in others]
    rows = [
        [name, *(f"{100 * share:.0f}" for share in refused[:, :, span].mean(axis=(0, 1, 2)))]
        for name, span in SPANS.items()
    ]
    highest, accept = np.max(strangers, axis=0), engine.system.bounds(DEFAULT_FALSE_ACCEPT_RATE).accept
    return (
        f"{markdown(['Visits', 'Owners turned away, fixed', 'Adapted'], rows)}\n\n"
        f"Of {len(strangers)} strangers' visits, the highest scored {highest[0]:.1f} against the fixed voiceprint and "
        f"{highest[1]:.1f} against the adapted one. The accept bound is {accept:.1f}."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    Corpus.add_options(parser)
    corpus = Corpus.from_options(parser.parse_args())
    engine = with_sample_cache(load_engine(str(corpus.model)))
    with threadpool_limits(1):
        print(first_week(engine, Recorder(corpus, engine), sorted((corpus.clips / "digits" / "english").iterdir())))


if __name__ == "__main__":
    main()
