"""Which visits a voiceprint learns from, and which it keeps.

- A confirmed take counts, since a second credential has vouched for it.
- Any other take must be accepted by the enrolment and the confirmed takes alone, so no chain of unconfirmed steps leads
  to another voice.
- The takes of other days must accept it too, so a stranger's lucky visit teaches nothing. Until they do, only a take
  that was accepted by a wide margin counts, and for little.
- The takes of one day share that day's weight, since they repeat the same voice, room and noise.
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
_DAY_WEIGHT, _UNSUPPORTED_WEIGHT, _MAX_WEIGHT = 0.6, 1 / 12, 1.5
"""Against the enrolment's 1: of a day, of one that no other day supports, and of all days together."""
_WIDE_MARGIN = 10
"""A wide accept passes at a false accept rate this many times lower."""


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
    """The takes that count, with their weights and augmentations. `enrolled` is built from the enrolment alone."""

    def score(voiceprint: Arrays, index: int) -> float:
        return float(system.accumulator([voiceprint], []).add(speech[index])[0])

    def weight(index: int) -> float:
        others = [other for at, other in augmented.items() if day[at] != day[index]]
        # A few answers do not hold every digit.
        comparable = others and not system.needs_digits
        if takes[index].confirmed or (comparable and score(system.enrol(others, []), index) >= needed):
            return _DAY_WEIGHT
        return _UNSUPPORTED_WEIGHT if scores[index] >= wide else 0.0

    def weighted(weights: dict[int, float]) -> list[Utterance]:
        counts = Counter(day[index] for index in weights)
        shares = {index: weight / counts[day[index]] for index, weight in weights.items()}
        excess = max(1.0, sum(shares.values()) / _MAX_WEIGHT)
        return [replace(augmented[index], weight=share / excess) for index, share in shares.items()]

    day = days(takes)
    needed, wide = (system.bounds(DEFAULT_FALSE_ACCEPT_RATE / n).accept for n in (1, _WIDE_MARGIN))
    found = enumerate(_speech(tdnn, enrolled, take) for take in takes)
    speech = {index: said for index, said in found if said and (said.spans or not system.needs_digits)}
    augmented = {index: with_augmentations(tdnn, speech[index], index) for index in speech if takes[index].confirmed}
    trusted = enrolled.arrays
    if 0 < len(augmented) < len(speech):
        trusted = system.enrol(enrolment, weighted(dict.fromkeys(augmented, _DAY_WEIGHT)))
    scores = {index: score(trusted, index) for index in speech if index not in augmented}
    augmented |= {index: with_augmentations(tdnn, speech[index], index) for index in scores if scores[index] >= needed}
    return weighted({index: full for index in augmented if (full := weight(index))})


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
