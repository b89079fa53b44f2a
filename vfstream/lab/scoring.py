"""Runs a list of trials through the engine that the daemon runs."""

import copy
import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from vfstream.engine.engine import Engine
from vfstream.engine.frontend import Utterance, extract_blocks
from vfstream.engine.outcome import Take, Verdict, check_false_accept_rate
from vfstream.engine.scoring import MAX_COHORT, Ensemble, FusedSystem, Sample
from vfstream.engine.voiceprint import Voiceprint
from vfstream.errors import EnrolmentError
from vfstream.lab.lists import Recording, Trial
from vfstream.sources.files import read_audio

_KEPT = 400

log = logging.getLogger(__name__)


class _CachingEnsemble(Ensemble):
    def __init__(self, ensemble: Ensemble) -> None:
        super().__init__(ensemble.experts, list(ensemble.projections.values()))
        self._samples: dict[tuple[int, bytes, bytes], tuple[Sample | None, Sample]] = {}

    def extend(self, sample: Sample | None, utterance: Utterance) -> Sample:
        key = id(sample), utterance.energies.tobytes(), utterance.speech.tobytes()
        if key not in self._samples:
            if len(self._samples) >= _KEPT:
                self._samples.clear()
            # The earlier sample is held so that no other can take its id.
            self._samples[key] = sample, super().extend(sample, utterance)
        return self._samples[key][1]


def with_sample_cache(engine: Engine) -> Engine:
    """An engine for one thread, in which many claims share the work on one recording. The scores are the same."""
    if not isinstance(engine.system, FusedSystem):
        return engine
    twin = copy.copy(engine)
    twin.system = replace(engine.system, ensemble=_CachingEnsemble(engine.system.ensemble))
    return twin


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


def cohorts_by_person(
    enrolment: Sequence[Recording], voiceprints: dict[str, Voiceprint]
) -> dict[str, list[Voiceprint]]:
    """For each person, the other people of their own group."""
    group = {row.speaker: row.group for row in enrolment}
    names = sorted(voiceprints)
    return {
        name: [voiceprints[n] for n in names if n != name and group[n] == group[name]][:MAX_COHORT] for name in names
    }


def score(
    engine: Engine, enrolment: Sequence[Recording], trials: Sequence[Trial], false_accept_rate: float
) -> Iterator[tuple[Trial, Verdict]]:
    """Each trial's verdict, in the order that lets one pass over a recording serve all its claims."""
    check_false_accept_rate(false_accept_rate)
    voiceprints = enrol_all(engine, enrolment)
    engine = with_sample_cache(engine)
    cohorts = cohorts_by_person(enrolment, voiceprints)

    @lru_cache(maxsize=16)
    def frames(path: Path, prompted: bool) -> list[Utterance | None]:
        return extract_blocks(engine.tdnn, read_audio(path), prompted=prompted)

    for trial in sorted(trials, key=lambda trial: (sorted(map(str, trial.paths)), trial.written_path)):
        attempt = engine.attempt(
            {trial.claim: voiceprints[trial.claim]} if trial.claim in voiceprints else {},
            cohorts.get(trial.claim, ()),
            prompt=trial.prompts[0] if trial.prompts else None,
            false_accept_rate=false_accept_rate,
        )
        for index, path in enumerate(trial.paths):
            if index and trial.prompts:
                attempt.prompt(trial.prompts[index])
            attempt.feed_frames(frames(path, bool(trial.prompts)))
            if isinstance(attempt.pause(), Verdict):
                break
        yield trial, attempt.finish()
