"""Which visits a voiceprint learns from, and which it keeps.

- A confirmed take counts, since a second credential has vouched for it.
- Any other take must be accepted by the enrolment and the confirmed takes alone, so no chain of unconfirmed steps leads
  to another voice.
- If that accept is narrow, the takes of other days must accept it too, so a stranger's lucky day teaches nothing.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from vfstream.audio.tdnn import Tdnn
from vfstream.audio.units import Arrays
from vfstream.audio.utterance import Utterance
from vfstream.engine.answers import DigitAnswer
from vfstream.engine.digits import DigitModel
from vfstream.engine.enrolment import with_augmentations
from vfstream.engine.frontend import extract_utterance
from vfstream.engine.outcome import Take
from vfstream.engine.voiceprint import Voiceprint
from vfstream.scoring.system import DEFAULT_FALSE_ACCEPT_RATE, System

MAX_ADAPTATION_TAKES = 6
MAX_CONFIRMED_TAKES = 3
"""So many are never replaced by takes that are not confirmed."""

_DAY_SECONDS = 18 * 3600
"""From a day's first take. It is under 24 hours, so that a visit each morning starts a new day."""
_WIDE_MARGIN = 100
"""A take that passes at a false accept rate this many times lower is not checked against other days."""


def days(takes: Sequence[Take]) -> list[int]:
    """For each take, the index of the first one of its day."""
    found: list[int] = []
    for index, take in enumerate(takes):
        found.append(next((day for day in found if abs(take.time - takes[day].time) < _DAY_SECONDS), index))
    return found


def surplus(takes: Sequence[Take]) -> int | None:
    """The index of the take to drop, if there is one too many: the oldest of the day that has the most."""
    if len(takes) <= MAX_ADAPTATION_TAKES:
        return None
    confirmed = sum(take.confirmed for take in takes) > MAX_CONFIRMED_TAKES
    alike = {index: day for index, day in enumerate(days(takes)) if takes[index].confirmed == confirmed}
    counts = Counter(alike.values())
    return max(alike, key=lambda index: counts[alike[index]])


def learnt(
    tdnn: Tdnn, system: System, enrolment: Sequence[Utterance], enrolled: Voiceprint, takes: Sequence[Take]
) -> list[Utterance]:
    """The takes that count, with their days and augmentations. `enrolled` is the voiceprint of the enrolment alone."""

    def augmented(index: int) -> Utterance:
        return with_augmentations(tdnn, speech[index], index)

    def score(voiceprint: Arrays, index: int) -> float:
        return float(system.accumulator([voiceprint], []).add(speech[index])[0])

    def others_agree(index: int) -> bool:
        others = [other for other in (*confirmed, *accepted.values()) if other.day != speech[index].day]
        # A few answers do not hold every digit.
        return bool(others) and not system.needs_digits and score(system.enrol(others, []), index) >= needed

    speech = {
        index: replace(found, day=day)
        for index, (take, day) in enumerate(zip(takes, days(takes), strict=True))
        if (found := _speech(tdnn, enrolled, take)) and (found.spans or not system.needs_digits)
    }
    needed, wide = (system.bounds(DEFAULT_FALSE_ACCEPT_RATE / n).accept for n in (1, _WIDE_MARGIN))
    confirmed = [augmented(index) for index in speech if takes[index].confirmed]
    unconfirmed = [index for index in speech if not takes[index].confirmed]
    trusted = system.enrol(enrolment, confirmed) if confirmed and unconfirmed else enrolled.arrays
    scores = {index: score(trusted, index) for index in unconfirmed}
    accepted = {index: augmented(index) for index in unconfirmed if scores[index] >= needed}
    return confirmed + [take for index, take in accepted.items() if scores[index] >= wide or others_agree(index)]


def _speech(tdnn: Tdnn, enrolled: Voiceprint, take: Take) -> Utterance | None:
    """With the spans of its digits. A confirmed take in which they are not found again counts as free speech."""
    if not (whole := extract_utterance(tdnn, take.samples)):
        return None
    if take.digits and enrolled.has_digits:
        digits = DigitModel.from_arrays(enrolled.arrays)
        answer = DigitAnswer(take.digits, lambda _: digits)
        said = answer.feed(whole) or answer.end()
        # Less than the whole means that the check took a part for a correction.
        if said and said.prompt_ok and len(said.utterance.speech) == len(whole.speech):
            return said.utterance
    return whole if take.confirmed or not take.digits else None
