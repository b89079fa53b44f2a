"""Simulated installations, for fitting a calibration: people who enrol and then come to the door.

Their visits are kept as embeddings, so that fits can be repeated cheaply.
"""

import logging
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from vfstream.audio.augmentation import Environment, Rng
from vfstream.audio.tdnn import Tdnn
from vfstream.audio.units import HOP, RATE, Arrays, Samples
from vfstream.audio.utterance import Utterance
from vfstream.engine.digits import DigitModel
from vfstream.engine.enrolment import check, with_augmentations
from vfstream.engine.frontend import extract_blocks
from vfstream.engine.outcome import Take
from vfstream.engine.prompted import MAX_PROMPTS
from vfstream.errors import EnrolmentError
from vfstream.lab.scoring import looks_by_recording, visit_looks
from vfstream.lab.training.data import EnvironmentSampler, recordings
from vfstream.scoring.channel import ChannelClassifier
from vfstream.scoring.ensemble import Ensemble, Sample
from vfstream.scoring.neural import voiceprint
from vfstream.sources.files import read_audio

SETS = ("digits/arabic", "digits/words", "speech/libri")
CONDITIONS = ("home", "site", "telephone")

_VISITS = 4
_FREE_EXCERPTS = 3
_SCORED_RECORDINGS = 3
"""Of a visit. A door has a fourth prompt, but a stranger also loses answers to the prompt check, which is left out."""

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class SimulatedPerson:
    enrolment: list[Take]
    visits: list[list[Take]]


def load_speakers(folder: Path) -> Callable[[Rng], list[SimulatedPerson]]:
    """Reads one set. Each call of the result draws its clips into fresh strings, as recorded."""
    speakers = {path.name: {clip: read_audio(clip) for clip in recordings(path)} for path in sorted(folder.iterdir())}
    draw = _digit_speaker if folder.parent.name == "digits" else _free_speaker
    return lambda rng: [draw(name, clips, rng) for name, clips in speakers.items()]


def _digit_speaker(name: str, clips: dict[Path, Samples], rng: Rng) -> SimulatedPerson:
    """Enrols on the earliest takes or the latest, so that the visits lie as far from them as they can."""
    words = defaultdict[int, list[Samples]](list)
    for path in sorted(clips, reverse=bool(rng.integers(2))):
        words[int(path.name[0])].append(clips[path])
    fluent = rng.random() < 0.25

    def say(digits: Sequence[int], takes: Sequence[int]) -> Take:
        spoken = [words[digit][take % len(words[digit])] for digit, take in zip(digits, takes, strict=True)]
        return Take(_string(spoken, fluent, rng), "".join(map(str, digits)), name)

    def answer() -> Take:
        return say(rng.permutation(10)[:5].tolist(), (-1 - rng.integers(6, size=5)).tolist())

    enrolment = [say(rng.permutation(10).tolist(), [take] * 10) for take in range(3)]
    return SimulatedPerson(enrolment, [[answer() for _ in range(MAX_PROMPTS)] for _ in range(_VISITS)])


def _free_speaker(name: str, clips: dict[Path, Samples], rng: Rng) -> SimulatedPerson:
    """Enrols on one recording session and visits on the others."""
    sessions = defaultdict[Path, list[Samples]](list)
    for path, samples in clips.items():
        sessions[path.parent].append(samples)
    later = [np.concatenate(parts) for parts in sessions.values()]
    first = later.pop(rng.choice([index for index, session in enumerate(later) if len(session) > 14 * RATE]))
    enrolled = np.array_split(first[: int(rng.uniform(14, 28) * RATE)], 3)

    def visit(session: Samples) -> list[Take]:
        starts = rng.integers(max(1, len(session) - 3 * RATE), size=_FREE_EXCERPTS)
        return [Take(_string([session[start : start + 3 * RATE]], False, rng), "", name) for start in starts]

    visits = [visit(later[index % len(later)]) for index in range(2 * _VISITS)]
    return SimulatedPerson([Take(_string([part], False, rng), "", name) for part in enrolled], visits)


def _string(words: Sequence[Samples], fluent: bool, rng: Rng) -> Samples:
    parts = [np.zeros(int(rng.uniform(0.2, 0.9) * RATE), np.float32)]
    for word in words:
        if fluent:
            level = np.square(word[: len(word) // HOP * HOP]).reshape(-1, HOP).sum(axis=1)
            loud = np.flatnonzero(level > level.max() / 400)
            word = word[loud[0] * HOP : (loud[-1] + 1) * HOP]
        ramp = np.minimum(np.arange(len(word), dtype=np.float32) / HOP, 1)
        parts += [word * ramp * ramp[::-1], np.zeros(0 if fluent else int(rng.exponential(0.1) * RATE), np.float32)]
    return np.concatenate([*parts, np.zeros(RATE // 2, np.float32)])


def simulate(
    people: Sequence[SimulatedPerson], condition: str, sampler: EnvironmentSampler, rng: Rng
) -> list[SimulatedPerson]:
    """The people as one installation's microphones record them. A visit's answers share an environment.

    In `home` they enrol in quiet, and every other visit is from a noisy room.
    """
    site = sampler.noisy_room(rng, (10, 20))

    def environment(visit: int) -> Environment:
        """Visit 0 is the enrolment."""
        if condition == "site":
            return replace(site, snr_db=rng.uniform(8, 24))
        if condition == "telephone":
            return sampler.handset(rng)
        return sampler.noisy_room(rng, (3, 18)) if visit % 2 else Environment(snr_db=rng.uniform(40, 60))

    def record(takes: Sequence[Take], where: Environment) -> list[Take]:
        return [replace(take, samples=where.augment(take.samples, rng)) for take in takes]

    return [
        SimulatedPerson(
            record(person.enrolment, environment(0)),
            [record(visit, environment(number)) for number, visit in enumerate(person.visits, 1)],
        )
        for person in people
    ]


@dataclass(frozen=True)
class EmbeddedPerson:
    voiceprint: Arrays
    visits: list[list[Sample]]
    """All the speech so far, at each look."""


def looks_by_take(tdnn: Tdnn, visit: Sequence[Take], digits: DigitModel | None = None) -> list[list[Utterance]]:
    prompts = [take.digits for take in visit if take.digits]
    recordings = [extract_blocks(tdnn, take.samples) for take in visit]
    return looks_by_recording(recordings, prompts, digits)


def embed_people(
    tdnn: Tdnn, ensemble: Ensemble, channel: ChannelClassifier, people: Sequence[SimulatedPerson]
) -> list[EmbeddedPerson]:
    """A visit is used once for each of its recordings, starting there, which costs no further pass through a model."""
    embedded = []
    for person in people:
        try:
            takes = [with_augmentations(tdnn, check(tdnn, take), seed) for seed, take in enumerate(person.enrolment)]
        except EnrolmentError as error:
            log.warning("left out: %s", error)
            continue
        visits = []
        for visit in person.visits:
            parts = looks_by_take(tdnn, visit)
            for first in range(len(parts)):
                turned = (parts[first:] + parts[:first])[:_SCORED_RECORDINGS]
                visits.append(list(map(ensemble.sample, visit_looks(turned))))
        embedded.append(EmbeddedPerson(voiceprint(ensemble, channel, takes), visits))
    return embedded
