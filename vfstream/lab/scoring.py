"""Runs a list of trials through the engine that the daemon runs."""

import copy
import logging
import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar

from vfstream.audio.units import Arrays, Samples
from vfstream.audio.utterance import Utterance, join
from vfstream.engine.alignment import spans
from vfstream.engine.answers import MIN_SPEECH_SECONDS, FreeSpeech
from vfstream.engine.attempt import Comparison
from vfstream.engine.digits import DigitModel
from vfstream.engine.engine import Engine
from vfstream.engine.frontend import HELD, extract_blocks
from vfstream.engine.outcome import Take, Verdict
from vfstream.engine.voiceprint import Voiceprint
from vfstream.errors import EnrolmentError
from vfstream.lab.lists import EnrolmentRow, Trial
from vfstream.parallel import PEOPLE_PER_PROCESS, parallel_map
from vfstream.scoring.cohort import CohortSystem
from vfstream.scoring.ensemble import Ensemble, Sample, Statistics
from vfstream.scoring.neural import NeuralSystem
from vfstream.scoring.system import DEFAULT_FALSE_ACCEPT_RATE, LOOK_SECONDS, MAX_COHORT, check_false_accept_rate
from vfstream.sources.files import read_audio

Reader = Callable[[Path], Samples]
Result = TypeVar("Result")
_State = tuple[Engine, Reader, dict[str, Voiceprint], dict[str, list[Voiceprint]]]

_KEPT = 1200
_KEPT_RECORDINGS = 16
_TRIALS_PER_PROCESS = 200
_RUNS_PER_PROCESS = 16

log = logging.getLogger(__name__)


class _CachingEnsemble(Ensemble):
    """Knows speech by its content, since each claim's attempt cuts its own utterances from a recording."""

    def __init__(self, ensemble: Ensemble) -> None:
        super().__init__(ensemble.experts, list(ensemble.projections.values()))
        self._kept: dict[Hashable, Any] = {}

    def statistics(self, utterance: Utterance) -> Statistics:
        return self._once("statistics", [utterance], partial(super().statistics, utterance))

    def vectors(self, utterances: Sequence[Utterance]) -> Arrays:
        return self._once("vectors", utterances, partial(super().vectors, utterances))

    def sample(self, utterances: Sequence[Utterance]) -> Sample:
        return self._once("sample", utterances, partial(super().sample, utterances))

    def _once(self, name: str, utterances: Sequence[Utterance], compute: Callable[[], Result]) -> Result:
        key = name, *((one.energies.sum(axis=0).tobytes(), one.speech.tobytes()) for one in utterances)
        if key not in self._kept:
            if len(self._kept) >= _KEPT:
                self._kept.clear()
            self._kept[key] = compute()
        result: Result = self._kept[key]
        return result


def with_sample_cache(engine: Engine) -> Engine:
    """An engine for one thread, in which many claims share the work on one recording. The scores are the same."""
    caching = copy.copy(engine)
    if isinstance(engine.system, NeuralSystem | CohortSystem):
        caching.system = replace(engine.system, ensemble=_CachingEnsemble(engine.system.ensemble))
    return caching


def looks_by_recording(
    recordings: Sequence[Sequence[Utterance | None]], prompts: Sequence[str], digits: DigitModel | None
) -> list[list[Utterance]]:
    """For each recording of a visit that has speech, its speech so far at each look. There is no prompt check.

    An answer to a prompt has one look. With `digits`, it has the spans of its prompt's digits too.
    """
    looks = []
    if prompts:
        for blocks, prompt in zip(recordings, prompts, strict=True):
            spoken = [block for block in blocks if block is not None and block is not HELD]
            if spoken and (answer := join(spoken)).speech_seconds >= MIN_SPEECH_SECONDS:
                said = spans(digits.align(digits.emissions(answer.phonetic_features), prompt)) if digits else ()
                looks.append([replace(answer, spans=said)])
        return looks
    speech = FreeSpeech(LOOK_SECONDS, LOOK_SECONDS)
    for blocks in recordings:
        if stretches := [segment.utterance for segment in (*map(speech.feed, blocks), speech.end()) if segment]:
            looks.append([join(stretches[: count + 1]) for count in range(len(stretches))])
    return looks


def visit_looks(recordings: Sequence[Sequence[Utterance]]) -> list[list[Utterance]]:
    """From `looks_by_recording` to what each look of the visit scores: one piece for each recording so far."""
    wholes = [looks[-1] for looks in recordings]
    return [[*wholes[:index], so_far] for index, looks in enumerate(recordings) for so_far in looks]


def takes_by_speaker(enrolment: Sequence[EnrolmentRow], read: Reader = read_audio) -> Iterator[tuple[str, list[Take]]]:
    rows = defaultdict[str, list[EnrolmentRow]](list)
    for row in enrolment:
        rows[row.speaker].append(row)
    for speaker, own in rows.items():
        yield speaker, [Take(read(row.path), row.prompt, str(row.path)) for row in own]


def enrol_all(
    engine: Engine, enrolment: Sequence[EnrolmentRow], read: Reader = read_audio, processes: int = 1
) -> dict[str, Voiceprint]:
    """A list's recordings count as vetted, since nobody can record them again. Someone unusable stays unknown."""
    voiceprints, processes = {}, min(processes, len({row.speaker for row in enrolment}) // PEOPLE_PER_PROCESS)
    for speaker, result in parallel_map(partial(_enrol, engine), takes_by_speaker(enrolment, read), processes):
        if isinstance(result, Voiceprint):
            voiceprints[speaker] = result
        else:
            log.warning("%s is not enrolled, so every claim to be them is rejected: %s", speaker, result)
    return voiceprints


def _enrol(engine: Engine, person: tuple[str, list[Take]]) -> tuple[str, Voiceprint | str]:
    speaker, takes = person
    try:
        return speaker, engine.enrol(takes, vetted=True)
    except EnrolmentError as error:
        return speaker, str(error)


def cohorts_by_person(
    enrolment: Sequence[EnrolmentRow], voiceprints: dict[str, Voiceprint]
) -> dict[str, list[Voiceprint]]:
    """For each person, the other people of their own group."""
    group = {row.speaker: row.group for row in enrolment}
    names = sorted(voiceprints)
    return {
        name: [voiceprints[n] for n in names if n != name and group[n] == group[name]][:MAX_COHORT] for name in names
    }


class Scorer:
    """Runs trials against one enrolment list. Those that follow `in_scoring_order` share the work on a recording."""

    def __init__(
        self, engine: Engine, enrolment: Sequence[EnrolmentRow], read: Reader = read_audio, processes: int = 1
    ) -> None:
        voiceprints, self._processes = enrol_all(engine, enrolment, read, processes), processes
        self.__setstate__((engine, read, voiceprints, cohorts_by_person(enrolment, voiceprints)))

    def __getstate__(self) -> _State:
        """Another process starts with empty caches."""
        return self._state

    def __setstate__(self, state: _State) -> None:
        engine, self._read, self.voiceprints, self.cohorts = self._state = state
        self.engine = with_sample_cache(engine)
        self.blocks = lru_cache(_KEPT_RECORDINGS)(self._blocks)

    def map(self, job: Callable[["Scorer", Trial], Result], trials: Sequence[Trial]) -> Iterator[Result]:
        """In order. Each process takes runs of neighbouring trials, which share their recordings."""
        processes = min(self._processes, len(trials) // _TRIALS_PER_PROCESS)
        size = math.ceil(len(trials) / (processes * _RUNS_PER_PROCESS)) if processes > 1 else 1
        runs = (trials[start : start + size] for start in range(0, len(trials), size))
        return chain.from_iterable(parallel_map(partial(self._run, job), runs, processes))

    def verdict(self, trial: Trial, false_accept_rate: float, *, alone: bool = False) -> Verdict:
        """With `alone`, as if nobody but the claimed person were enrolled."""
        claimed = self.voiceprints.get(trial.claim)
        attempt = self.engine.attempt(
            {trial.claim: claimed} if claimed else {},
            () if alone else self.cohorts.get(trial.claim, ()),
            prompt=trial.prompts[0] if trial.prompts else None,
            false_accept_rate=false_accept_rate,
        )
        for index, path in enumerate(trial.paths):
            if index and trial.prompts:
                attempt.prompt(trial.prompts[index])
            attempt.feed_frames(self.blocks(path))
            if isinstance(attempt.pause(), Verdict):
                break
        return attempt.finish()

    def scores(self, trial: Trial, *, alone: bool = False) -> list[float]:
        """The score at each of `looks`. There are none without speech, or for a person who is not enrolled."""
        if (claimed := self.voiceprints.get(trial.claim)) is None:
            return []
        cohort = [] if alone else self.cohorts[trial.claim]
        comparison = Comparison(self.engine.system, {trial.claim: claimed}, cohort, DEFAULT_FALSE_ACCEPT_RATE)
        if trial.prompts:  # Each look adds one answer, where a look at free speech may lengthen the last piece.
            accumulator = comparison.accumulator()
            return [float(accumulator.add(answers[-1])[0]) for answers in self.looks(trial)]
        return [float(comparison.scores(pieces)[0]) for pieces in self.looks(trial)]

    def looks(self, trial: Trial) -> list[list[Utterance]]:
        """What an attempt would score if it never stopped, and every answer held the right digits."""
        claimed = self.voiceprints.get(trial.claim)
        recordings = [self.blocks(path) for path in trial.paths]
        digits = DigitModel.from_arrays(claimed.arrays) if trial.prompts and claimed and claimed.has_digits else None
        return visit_looks(looks_by_recording(recordings, trial.prompts, digits))

    def _run(self, job: Callable[["Scorer", Trial], Result], trials: Sequence[Trial]) -> list[Result]:
        return [job(self, trial) for trial in trials]

    def _blocks(self, path: Path) -> list[Utterance | None]:
        return extract_blocks(self.engine.tdnn, self._read(path))


def in_scoring_order(trials: Sequence[Trial]) -> list[Trial]:
    """Trials that share recordings come together."""
    first: dict[Path, str] = {}
    for paths in {trial.paths for trial in trials}:
        least = min(map(str, paths))
        first |= {path: min(least, first.get(path, least)) for path in paths}
    return sorted(trials, key=lambda trial: (first[trial.paths[0]], trial.claim))


def score(
    engine: Engine,
    enrolment: Sequence[EnrolmentRow],
    trials: Sequence[Trial],
    false_accept_rate: float,
    processes: int = 1,
) -> Iterator[tuple[Trial, Verdict]]:
    """Each trial's verdict, in scoring order."""
    check_false_accept_rate(false_accept_rate)
    scorer, ordered = Scorer(engine, enrolment, processes=processes), in_scoring_order(trials)
    verdicts = scorer.map(partial(Scorer.verdict, false_accept_rate=false_accept_rate), ordered)
    yield from zip(ordered, verdicts, strict=True)
