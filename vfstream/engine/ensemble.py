"""The default system's experts together: what they make of a sample, of an enrolment, and of the two side by side."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from vfstream.audio.units import Arrays, Floats, Mask
from vfstream.engine.digits import unit
from vfstream.engine.expert import Expert
from vfstream.engine.projection import Space
from vfstream.engine.quality import MEASURES, Quality
from vfstream.engine.utterance import Utterance

Statistics = Mapping[str, Floats]
"""By expert."""

EVIDENCE = ("enrolled", "copies", "sample_to_site", "person_to_site", "rival")
"""What each expert says of a sample and a person, all of it cosines. See `Panel.compare`."""
SETTING = ("digits", "company")
"""Whether the person enrolled with digits, which every stranger then says too, and how many peers they have."""
CONDITIONS = (*MEASURES, *(f"enrolled_{measure}" for measure in MEASURES[:2]), *SETTING)

_QUALITY = "quality"
_RIVAL_MARGIN = 0.15
_ADAPTATION_SHARE = 1 / 12
"""Of one take, against the enrolment's 1. Six takes hold a third of a voiceprint."""


@dataclass(frozen=True)
class Sample:
    """All that an attempt has heard, in constant size. It does not depend on the claim."""

    statistics: Statistics
    placed: Mapping[str, Floats]
    quality: Floats


class Lineup:
    """Voiceprints stacked for one matrix product. The first are the candidates, each scored beside its peers."""

    def __init__(self, people: Sequence[Arrays], peers: Mask, experts: Sequence[str]) -> None:
        """`peers` has a row for each candidate, and a column for each of the last people."""
        candidates, self.peers, self.first_peer = len(peers), peers, len(people) - peers.shape[1]
        # The extra one shrinks the site's mean towards zero: one peer says less about a site than nine.
        self.weights = (peers / (peers.sum(axis=1, keepdims=True) + 1)).astype(np.float32)
        enrolled = np.array([person["conditions"] for person in people[:candidates]])
        self.conditions = np.column_stack([enrolled, self.weights.sum(axis=1)])
        self.placed = {name: np.array([person[name] for person in people]) for name in experts}
        self.to_site = {
            name: np.vecdot(placed[:candidates, 1], self.weights @ placed[self.first_peer :, 1])
            for name, placed in self.placed.items()
        }


class Panel:
    def __init__(self, experts: Mapping[str, Expert], spaces: Sequence[Space]) -> None:
        self.experts: dict[str, Expert] = {**experts, _QUALITY: Quality()}
        self.spaces = {space.expert: space for space in spaces}

    def listen(self, utterance: Utterance) -> Statistics:
        return {name: expert.listen(utterance) for name, expert in self.experts.items()}

    def extend(self, sample: Sample | None, utterance: Utterance) -> Sample:
        return self.sample(total([self.listen(utterance), *([sample.statistics] if sample else [])]))

    def sample(self, statistics: Statistics) -> Sample:
        vectors = {name: expert.vector(statistics[name]) for name, expert in self.experts.items()}
        placed = {name: space.place(vectors[name]) for name, space in self.spaces.items()}
        return Sample(statistics, placed, vectors[_QUALITY])

    def person(
        self, takes: Sequence[Sequence[Statistics]], learnt: Sequence[Sequence[Statistics]] = (), *, digits: bool
    ) -> Arrays:
        """From each take's statistics as recorded, then those of its copies. Each expert keeps two directions."""
        versions = [self.sample(total(version)) for version in zip(*takes, strict=True)]
        later = [self.sample(total(version)) for version in zip(*learnt, strict=True)]
        arrays = {"conditions": np.array([*versions[0].quality[:2], digits], np.float32)}
        for name in self.spaces:
            placed = np.array([version.placed[name] for version in versions])
            if later:
                weight = len(learnt) * _ADAPTATION_SHARE
                placed += weight * np.array([version.placed[name] for version in later])
            arrays[name] = unit(np.array([placed[0], placed[0] + placed.sum(axis=0)]))
        return arrays

    def lineup(self, people: Sequence[Arrays], peers: Mask) -> Lineup:
        return Lineup(people, peers, list(self.spaces))

    def compare(self, sample: Sample, lineup: Lineup) -> tuple[Floats, Floats]:
        """For each candidate: each expert's `EVIDENCE`, and the `CONDITIONS` that it was gathered in.

        The sample is compared with the enrolment as recorded, and with its copies in other places. The site's other
        people share its room, microphone and language, so they tell how much of that any stranger would score.
        One of them who comes close to the claimed person is a rival.
        """
        count = len(lineup.peers)
        evidence = np.empty((count, len(self.spaces), len(EVIDENCE)), np.float32)
        for index, (name, placed) in enumerate(lineup.placed.items()):
            cosines, own = placed @ sample.placed[name], evidence[:, index]
            peers = cosines[lineup.first_peer :, 1]
            own[:, :2] = cosines[:count]
            own[:, 2], own[:, 3] = lineup.weights @ peers, lineup.to_site[name]
            own[:, 4] = ((peers - own[:, 1:2] + _RIVAL_MARGIN) * lineup.peers).max(axis=1, initial=0)
        return evidence, np.concatenate([sample.quality[None].repeat(count, axis=0), lineup.conditions], axis=1)


def total(parts: Sequence[Statistics]) -> Statistics:
    return {name: sum((part[name] for part in parts[1:]), first) for name, first in parts[0].items()}
