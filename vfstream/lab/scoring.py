"""Runs a list of trials through the engine that the daemon runs."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path

from vfstream.engine.engine import Engine
from vfstream.engine.frontend import hear
from vfstream.engine.outcome import Take, Verdict, check_false_accept_rate
from vfstream.engine.system import MAX_COHORT
from vfstream.engine.utterance import Utterance
from vfstream.engine.voiceprint import Voiceprint
from vfstream.errors import EnrolmentError
from vfstream.lab.lists import Recording, Trial
from vfstream.lab.memory import remembering
from vfstream.sources.files import read_audio

log = logging.getLogger(__name__)


def takes_by_speaker(enrolment: Sequence[Recording]) -> Iterator[tuple[str, list[Take]]]:
    rows = defaultdict[str, list[Recording]](list)
    for row in enrolment:
        rows[row.speaker].append(row)
    for speaker, own in rows.items():
        yield speaker, [Take(read_audio(row.path), row.prompt, str(row.path)) for row in own]


def enrol_all(engine: Engine, enrolment: Sequence[Recording]) -> dict[str, Voiceprint]:
    """A list's recordings count as vetted, since nobody can record them again. Someone unusable stays unknown."""
    voiceprints = {}
    for speaker, takes in takes_by_speaker(enrolment):
        try:
            voiceprints[speaker] = engine.enrol(takes, vetted=True)
        except EnrolmentError as error:
            log.warning("%s is not enrolled, so every claim to be them is rejected: %s", speaker, error)
    return voiceprints


def neighbours(enrolment: Sequence[Recording], voiceprints: dict[str, Voiceprint]) -> dict[str, list[Voiceprint]]:
    """For each person, the others of their own group."""
    group = {row.speaker: row.group for row in enrolment}
    names = sorted(voiceprints)
    return {
        name: [voiceprints[n] for n in names if n != name and group[n] == group[name]][:MAX_COHORT] for name in names
    }


def score(
    engine: Engine, enrolment: Sequence[Recording], trials: Sequence[Trial], false_accept_rate: float
) -> Iterator[tuple[Trial, Verdict]]:
    """Each trial's verdict, in the order that lets one hearing of a recording serve all its claims."""
    check_false_accept_rate(false_accept_rate)
    voiceprints = enrol_all(engine, enrolment)
    engine = remembering(engine)
    others = neighbours(enrolment, voiceprints)

    @lru_cache(maxsize=16)
    def heard(path: Path, prompted: bool) -> list[Utterance | None]:
        return hear(engine.sounds, read_audio(path), prompted=prompted)

    for trial in sorted(trials, key=lambda trial: (sorted(map(str, trial.paths)), trial.written_path)):
        attempt = engine.attempt(
            {trial.claim: voiceprints[trial.claim]} if trial.claim in voiceprints else {},
            others.get(trial.claim, ()),
            prompt=trial.prompts[0] if trial.prompts else None,
            false_accept_rate=false_accept_rate,
        )
        for index, path in enumerate(trial.paths):
            if index and trial.prompts:
                attempt.prompt(trial.prompts[index])
            attempt.hear(heard(path, bool(trial.prompts)))
            if isinstance(attempt.pause(), Verdict):
                break
        yield trial, attempt.finish()
