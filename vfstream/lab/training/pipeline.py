"""`vfstream train`: from a clips folder to every model that the package ships."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property
from itertools import combinations
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from vfstream.audio.units import RATE, Arrays, Indices, Samples
from vfstream.engine.frontend import Tdnn, Utterance
from vfstream.engine.scoring import Calibration, Ensemble
from vfstream.errors import VfstreamError
from vfstream.lab.training import fusion, projections, simulation
from vfstream.lab.training.data import EnvironmentSampler, voices
from vfstream.lab.training.fusion import Looks
from vfstream.lab.training.simulation import collect_statistics
from vfstream.models import loading
from vfstream.papers import experiments

if TYPE_CHECKING:
    from vfstream.lab.training.examples import CleanSpeech
    from vfstream.models.network import Network

ENSEMBLES = {"neural": ("onnx",), "builtin": ("small", loading.GMM_EXPERT)}
"""The experts of each calibration. Beside CAM++, neither built-in expert adds anything on unseen sets."""

_ROOM_REACH = (0.1, 0.25)
"""How far a shared room can raise the built-in experts' cosines. They follow the channel far more than CAM++."""
_BUILTIN_MARGIN = 0.6 * np.log(fusion.RATES[-1] / fusion.RATES)
"""On their thresholds. In simulations, the hardest set needed this much more than a fit to the others gave it."""
_EXAMPLES = 48_000
_FRONT_END_UPDATES = 8000
_SPEAKER_UPDATES = 4000
_BABBLE_SECONDS = 13


class Training:
    """Each step writes its files to `out`. A later step reads them there, or else takes the shipped ones."""

    def __init__(self, clips: Path, out: Path, say: Callable[[str], None]) -> None:
        self._clips, self._out, self._say = clips, out, say

    def networks(self) -> None:
        sources, report = self._sources, self._report
        from vfstream.lab.training import examples, networks

        made = examples.examples(sources, self._sampler, _EXAMPLES, np.random.default_rng(0))
        non_speech = examples.non_speech(self._sampler, _EXAMPLES // 8, np.random.default_rng(2))
        self._write("frontend", networks.train_front_end(made, non_speech, _FRONT_END_UPDATES, report))
        self._write("speaker_tdnn", networks.train_speaker_network(made, _SPEAKER_UPDATES, report))
        self._write("ubm", projections.fit_ubm(self._utterances[0]))

    def front_end(self) -> None:
        """The second stage: continues from the front end's weights, on more kinds of voice, room and noise."""
        sources = self._sources
        from vfstream.lab.training import examples, networks, variety

        sampler = variety.VariedSampler(self._clips, self._talkers)
        made = examples.examples(sources, sampler, _EXAMPLES // 2, np.random.default_rng(3), varied=True)
        non_speech = examples.non_speech(sampler, _EXAMPLES // 16, np.random.default_rng(4))
        start = self._load("frontend")
        self._write(
            "frontend", networks.train_front_end(made, non_speech, _FRONT_END_UPDATES // 2, self._report, start)
        )

    def _report(self, update: int, loss: float) -> None:
        if not update % 200:
            self._say(f"  update {update}, loss {loss:.2f}")

    @cached_property
    def _sources(self) -> list["CleanSpeech"]:
        try:
            from vfstream.lab.training import examples, teacher
        except ImportError as error:
            raise VfstreamError(f"{error}: training the networks needs `pip install '.[train]'`") from error
        self._say(f"Encoding the speech with {teacher.MODEL}")
        return examples.sources(self._voices, teacher.encode(self._voices))

    def papers(self) -> None:
        for name, arrays in experiments.train(self._clips).items():
            self._write(name, arrays)

    def calibrations(self, network: "Network | None") -> None:
        """For the built-in experts and for `network`; each also with every set's speakers left out in turn."""
        experts = loading.experts(network, self._load)
        self._say("Fitting the experts' projections")
        fitted = projections.fit_projections(projections.vectors_of(experts, self._utterances[0]), self._utterances[1])
        looks = {Path(name).name: self._simulate(name, Ensemble(experts, fitted)) for name in simulation.SETS}
        for name, members in ENSEMBLES.items():
            if set(members) <= set(experts):
                columns = [list(experts).index(member) for member in members]
                signature = network.signature if network and "onnx" in members else np.zeros(0)
                blank = Calibration.blank([fitted[c] for c in columns], signature, loading.basis(self._load))
                self._fit(name, blank, {key: value.of(columns) for key, value in looks.items()})
        for count in range(len(experts)):
            for columns in map(list, combinations(range(len(experts)), count + 1)):
                eer, refused = fusion.cross_validate([value.of(columns) for value in looks.values()])
                names = " + ".join(fitted[column].expert for column in columns)
                self._say(f"{names}: EER {eer:.2%}, owners turned away {refused:.1%} at 0.1% of strangers let in")

    def _fit(self, name: str, blank: Calibration, looks: Mapping[str, Looks]) -> None:
        for left_out in (None, *looks):
            kept = Looks.joined([value for key, value in looks.items() if key != left_out])
            if name == "builtin":
                fitted = fusion.fit(blank, fusion.in_shared_rooms(kept, _ROOM_REACH))
                fitted = replace(fitted, thresholds=fitted.thresholds + _BUILTIN_MARGIN)
            else:
                fitted = fusion.fit(blank, kept)
            self._write(f"held-out/{name}/{left_out}" if left_out else name, fitted.to_arrays())

    def _simulate(self, name: str, ensemble: Ensemble) -> Looks:
        draw, parts = simulation.load_speakers(self._clips / name), []
        for index, condition in enumerate(simulation.CONDITIONS):
            self._say(f"Simulating {name}: {condition}")
            rng = np.random.default_rng([simulation.SETS.index(name), index])
            people = draw(rng)
            for site in np.array_split(rng.permutation(len(people)), 2 if condition == "site" else 1):
                simulated = simulation.simulate([people[i] for i in site], condition, self._sampler, rng)
                parts.append(fusion.looks_at(ensemble, collect_statistics(self._tdnn, ensemble, simulated), rng))
        return Looks.joined(parts)

    @cached_property
    def _voices(self) -> list[Samples]:
        self._say("Reading the training speech")
        return voices(self._clips)

    @property
    def _talkers(self) -> list[Samples]:
        return [voice for voice in self._voices if len(voice) > _BABBLE_SECONDS * RATE]

    @cached_property
    def _sampler(self) -> EnvironmentSampler:
        return EnvironmentSampler(self._clips, self._talkers)

    @cached_property
    def _tdnn(self) -> Tdnn:
        return Tdnn(self._load("frontend"))

    @cached_property
    def _utterances(self) -> tuple[list[Utterance], Indices]:
        return projections.sample_utterances(self._tdnn, self._voices, self._sampler, np.random.default_rng(1))

    def _load(self, name: str) -> Arrays:
        path = self._out / f"{name}.npz"
        return loading.read_arrays(path) if path.exists() else loading.shipped(name)

    def _write(self, name: str, arrays: Arrays) -> None:
        loading.write_arrays(self._out / f"{name}.npz", arrays)
        self._say(f"Wrote {self._out / name}.npz")
