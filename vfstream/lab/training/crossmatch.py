"""Fits `--system crossmatch` on the simulated visits: each normalisation, and the scale of each of its fusions."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from vfstream.audio.units import Arrays, Floats, Indices, Mask
from vfstream.lab.training.fusion import fit_scale
from vfstream.lab.training.prepared import ALIGNMENT_GAINS, PreparedPerson
from vfstream.scoring.calibration import Scale
from vfstream.scoring.crossmatch import FUSIONS, NORMALISATIONS, fit_normaliser
from vfstream.scoring.crossmatch_door import EXPERTS, CrossmatchSystem, fuse, voiceprint
from vfstream.scoring.digit_barcodes import mean_scorer

_CAUTION = 0.5
"""More than the other systems': the thresholds rest on two sets of speakers."""


class CrossmatchLooks(NamedTuple):
    """As `fusion.Looks`, with the two experts' scores."""

    scores: Floats
    owner: Mask
    look: Indices

    @classmethod
    def joined(cls, parts: Iterable["CrossmatchLooks"]) -> "CrossmatchLooks":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


def looks_at(site: Sequence[PreparedPerson]) -> CrossmatchLooks:
    """Every visit claims to be everyone at the site. There is no cohort, since one only lowers a score."""
    people = [voiceprint(person.enrolment) for person in site]
    experts, parts = [mean_scorer(expert, people) for expert in EXPERTS], []
    for talker, person in enumerate(site):
        for looks in person.visits:
            scores = np.array([list(map(expert, looks)) for expert in experts]).T.reshape(-1, len(experts))
            owner = np.repeat(np.arange(len(site)) == talker, len(looks))
            parts.append(CrossmatchLooks(scores, owner, np.tile(np.arange(len(looks)), len(site))))
    return CrossmatchLooks.joined(parts)


def fit_file(usual_cepstra: Floats, sets: Iterable[CrossmatchLooks]) -> Arrays:
    scores, owner, look = CrossmatchLooks.joined(sets)
    scores = scores + np.outer(~owner, ALIGNMENT_GAINS)
    arrays: dict[str, Floats] = {}
    for kind in NORMALISATIONS:
        normaliser = fit_normaliser(kind, scores[owner], scores[~owner], "genuine")
        for fusion in FUSIONS:
            fused = fuse(scores, normaliser, fusion)
            # The tanh normalisation leaves a spread of 0.005, which the regression's penalty would flatten.
            standard = Scale(1 / fused.std(), -fused.mean() / fused.std(), fused[:0], fused[:0])
            scale = fit_scale(standard.apply(fused), owner, look, _CAUTION).after(standard)
            arrays |= CrossmatchSystem(normaliser, fusion, scale, usual_cepstra).to_arrays()
    return arrays
