"""Simulated people as the papers' systems receive them: their enrolments and answers, with the digits aligned."""

import logging
from collections.abc import Sequence
from typing import NamedTuple

from vfstream.audio.tdnn import Tdnn
from vfstream.audio.utterance import Utterance
from vfstream.engine.alignment import digit_model
from vfstream.engine.enrolment import prepare_stored
from vfstream.errors import EnrolmentError
from vfstream.lab.scoring import visit_looks
from vfstream.lab.training.simulation import SimulatedPerson, looks_by_take

ALIGNMENT_GAINS = (0.02, 0.035)
"""What a near stranger's HMM and barcode scores gain when a door aligns the answer to the claimed person's digits.

The second was measured on simulated visits. The first is in proportion to the spread of strangers' scores.
"""

log = logging.getLogger(__name__)


class PreparedPerson(NamedTuple):
    enrolment: list[Utterance]
    visits: list[list[list[Utterance]]]
    """All the speech so far, at each look."""


def prepare(tdnn: Tdnn, site: Sequence[SimulatedPerson]) -> list[PreparedPerson]:
    """An answer is aligned once, to its talker's digits, where a door would align it to each claimed person's."""
    prepared = []
    for person in site:
        try:
            enrolment = prepare_stored(tdnn, person.enrolment)
        except EnrolmentError as error:
            log.warning("left out: %s", error)
            continue
        digits = digit_model(enrolment) if enrolment[0].spans else None
        visits = [looks_by_take(tdnn, visit, digits) for visit in person.visits]
        prepared.append(PreparedPerson(enrolment, [visit_looks(visit) for visit in visits if visit]))
    return prepared
