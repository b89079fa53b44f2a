"""What the experts hear of simulated or recorded visits, kept as statistics so that fits can be repeated cheaply."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

from vfstream.audio.tdnn import Tdnn
from vfstream.engine.answers import MIN_SPEECH_SECONDS, FreeSpeech
from vfstream.engine.enrolment import check, with_copies
from vfstream.engine.ensemble import Panel, Statistics
from vfstream.engine.frontend import hear, hear_whole
from vfstream.engine.outcome import Take
from vfstream.engine.system import LOOK_SECONDS
from vfstream.engine.utterance import Utterance
from vfstream.errors import EnrolmentError
from vfstream.lab.training.simulation import Person

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Heard:
    """One person."""

    digits: bool
    takes: list[list[Statistics]]
    """Each enrolment take as recorded, then its copies."""
    visits: list[list[Statistics]]
    """What each look of each visit adds."""


def stretches(sounds: Tdnn, visit: Sequence[Take]) -> list[Utterance]:
    """What an attempt would look at if it never stopped, and every answer held the right digits."""
    if visit[0].digits:
        answers = [hear_whole(sounds, take.samples) for take in visit]
        return [answer for answer in answers if answer and answer.speech_seconds >= MIN_SPEECH_SECONDS]
    speech, looks = FreeSpeech(LOOK_SECONDS, LOOK_SECONDS), []
    for take in visit:
        looks += [*map(speech.hear, hear(sounds, take.samples)), speech.end()]
    return [look.utterance for look in looks if look]


def listen(sounds: Tdnn, panel: Panel, people: Sequence[Person]) -> list[Heard]:
    heard = []
    for person in people:
        try:
            takes = [with_copies(sounds, check(sounds, take), seed) for seed, take in enumerate(person.enrolment)]
        except EnrolmentError as error:
            log.warning("left out: %s", error)
            continue
        visits = [list(map(panel.listen, stretches(sounds, visit))) for visit in person.visits]
        versions = [[panel.listen(version) for version in (take, *take.copies)] for take in takes]
        heard.append(Heard(bool(person.enrolment[0].digits), versions, [looks for looks in visits if looks]))
    return heard
