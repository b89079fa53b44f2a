"""`vfstream train`: from a clips folder to every model that the package ships."""

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from vfstream.audio.tdnn import Tdnn
from vfstream.audio.units import RATE, Arrays, Samples
from vfstream.errors import VfstreamError
from vfstream.lab.training import cohort as cohort_training
from vfstream.lab.training import compensation, fusion, projections, simulation, variety
from vfstream.lab.training import crossmatch as crossmatch_training
from vfstream.lab.training.crossmatch import CrossmatchLooks
from vfstream.lab.training.data import EnvironmentSampler, voices
from vfstream.lab.training.fusion import Looks
from vfstream.lab.training.prepared import PreparedPerson, prepare
from vfstream.models import loading
from vfstream.scoring.channel import ChannelClassifier
from vfstream.scoring.ensemble import Ensemble
from vfstream.scoring.neural import EXPERT, NeuralCalibration, raw_score

if TYPE_CHECKING:
    from vfstream.lab.training.examples import CleanSpeech
    from vfstream.models.network import Network

Set = TypeVar("Set")
"""The looks at one set's simulated visits."""

_EXAMPLES = 48_000
_FRONT_END_UPDATES = 8000
_CHANNEL_UPDATES = 3200
_SPEAKER_UPDATES = 4000
_BABBLE_SECONDS = 13
_NEURAL_TAIL = 0.005
"""Its strangers' scores fall off faster than exponentially, so a wider tail would set the thresholds too high."""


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
        self._train_channel(_EXAMPLES // 2, _CHANNEL_UPDATES, seed=3)

    def front_end(self) -> None:
        """The second stage: continues from the front end's weights, on more kinds of voice, room and noise."""
        sources = self._sources
        from vfstream.lab.training import examples, networks

        sampler = self._varied_sampler
        made = examples.examples(sources, sampler, _EXAMPLES // 2, np.random.default_rng(3), varied=True)
        non_speech = examples.non_speech(sampler, _EXAMPLES // 16, np.random.default_rng(4))
        start = self._load("frontend")
        self._write(
            "frontend", networks.train_front_end(made, non_speech, _FRONT_END_UPDATES // 2, self._report, start)
        )

    def channel(self) -> None:
        """The second stage of the classifier that finds a broken channel: continues from its weights."""
        self._train_channel(_EXAMPLES // 3, _CHANNEL_UPDATES, seed=5, start=self._load("channel"))

    def _train_channel(self, examples: int, updates: int, seed: int, start: Arrays | None = None) -> None:
        try:
            from vfstream.lab.training import channels, networks
        except ImportError as error:
            raise VfstreamError(f"{error}: training the classifier needs `pip install '.[train]'`") from error
        made = channels.channel_examples(self._voices, self._varied_sampler, examples, np.random.default_rng(seed))
        self._write("channel", networks.train_channel_classifier(made, updates, self._report, start))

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
        looks = {
            Path(folder).name: CrossmatchLooks.joined(map(crossmatch_training.looks_at, self._prepared_sites(folder)))
            for folder in simulation.SETS
            if folder.startswith("digits")
        }
        self._write_fits("crossmatch", looks, partial(crossmatch_training.fit_file, self._streams[0].usual_cepstra))
        self._write_streams("cohort")

    def _write_streams(self, name: str) -> None:
        (models, looks), basis = self._streams, loading.basis(self._load)
        self._write_fits(name, looks, partial(cohort_training.fit_file, models, cohort_training.FILES[name], basis))

    def _write_fits(self, name: str, sets: Mapping[str, Set], fit: Callable[[list[Set]], Arrays]) -> None:
        """On all the sets, and with each left out in turn."""
        for left_out in (None, *sets):
            kept = [looks for key, looks in sets.items() if key != left_out]
            self._write(f"held-out/{name}/{left_out}" if left_out else name, fit(kept))

    @cached_property
    def _streams(self) -> tuple[cohort_training.Models, dict[str, cohort_training.CohortLooks]]:
        self._say("Fitting the streams' background models and projections")
        excerpts = projections.augmented_excerpts(self._tdnn, self._voices, self._sampler, np.random.default_rng(1))
        models = cohort_training.fit_models(excerpts, loading.small_expert(self._load))
        return models, {
            Path(folder).name: cohort_training.looks_at(models, self._prepared_sites(folder))
            for folder in simulation.SETS
        }

    def calibrations(self, network: "Network | None") -> None:
        """For `network`, or without one for the built-in experts; also with every set's speakers left out in turn."""
        if network is None:
            self._write_streams("builtin")
            return
        self._say("Fitting the noise compensation and the projection")
        plain = loading.onnx_expert(network)
        speech = compensation.record(self._tdnn, plain, self._voices, self._varied_sampler, np.random.default_rng(1))
        affine = compensation.fit(plain, speech)
        expert = loading.onnx_expert(network, affine)
        vectors = np.array(list(map(expert.vector, speech.statistics)))
        fitted = [projections.fit_projection(EXPERT, vectors, speech.speakers, share=1, strength=0.5)]
        ensemble = Ensemble({EXPERT: expert}, fitted)

        def fit(sets: list[Looks]) -> Arrays:
            kept = Looks.joined(sets)
            # No margin is added, since strangers get in more often in these simulations than in other recordings.
            scale = fusion.fit_scale(raw_score(kept.evidence), kept.owner, kept.look, caution=1, tail=_NEURAL_TAIL)
            return NeuralCalibration(affine, fitted, scale, network.signature).to_arrays()

        self._write_fits("neural", {Path(name).name: self._simulate(name, ensemble) for name in simulation.SETS}, fit)

    def _simulate(self, name: str, ensemble: Ensemble) -> Looks:
        embed = partial(simulation.embed_people, self._tdnn, ensemble, ChannelClassifier(self._load("channel")))
        return Looks.joined([fusion.looks_at(embed(site), rng) for site, rng in self._sites(name)])

    def _prepared_sites(self, name: str) -> Iterator[list[PreparedPerson]]:
        return (prepare(self._tdnn, site) for site, _ in self._sites(name))

    def _sites(self, name: str) -> Iterator[tuple[list[simulation.SimulatedPerson], np.random.Generator]]:
        draw = simulation.load_speakers(self._clips / name)
        for index, condition in enumerate(simulation.CONDITIONS):
            self._say(f"Simulating {name}: {condition}")
            rng = np.random.default_rng([simulation.SETS.index(name), index])
            people = draw(rng)
            for site in np.array_split(rng.permutation(len(people)), 2 if condition == "site" else 1):
                yield simulation.simulate([people[i] for i in site], condition, self._sampler, rng), rng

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
    def _varied_sampler(self) -> EnvironmentSampler:
        return variety.VariedSampler(self._clips, self._talkers)

    @cached_property
    def _tdnn(self) -> Tdnn:
        return Tdnn(self._load("frontend"))

    def _load(self, name: str) -> Arrays:
        path = self._out / f"{name}.npz"
        return loading.read_arrays(path) if path.exists() else loading.shipped(name)

    def _write(self, name: str, arrays: Arrays) -> None:
        loading.write_arrays(self._out / f"{name}.npz", arrays)
        self._say(f"Wrote {self._out / name}.npz")
