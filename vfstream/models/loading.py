"""Reads the shipped models, a speaker model and a calibration, and makes an engine of them."""

import hashlib
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from vfstream.audio.units import Arrays, Floats
from vfstream.engine.engine import Engine
from vfstream.engine.vetting import VettingModels
from vfstream.engine.voices import NEURAL_THRESHOLDS
from vfstream.errors import ModelError
from vfstream.models.hub import locate
from vfstream.scoring import selection
from vfstream.scoring.channel import ChannelClassifier
from vfstream.scoring.cohort import BUILT_IN, NETWORK, CohortCalibration, CohortSystem
from vfstream.scoring.ensemble import Ensemble
from vfstream.scoring.experts import ONNX_RANGE_DB, SMALL_RANGE_DB, Expert, NeuralExpert, SmallNetwork, unit
from vfstream.scoring.neural import EXPERT, NeuralCalibration, NeuralSystem

if TYPE_CHECKING:
    from vfstream.models.network import Network

SHIPPED = Path(__file__).parent
SAME_MODEL = 0.999
"""The cosine between two files' embeddings of a fixed signal, from which they count as one model."""
_VOICEPRINT_FORMAT = 2
_EARLIER_FORMATS = (1, 2)


def load_engine(model: str | None = None, *, system: str = "fused", calibration: Path | None = None) -> Engine:
    """`model` is a path, "none" for the built-in experts alone, or None for the one that was fetched."""
    if system != "fused":
        with _reading(calibration or SHIPPED, f"--system {system}"):
            chosen = selection.build(system, lambda name: _calibration_arrays(calibration or SHIPPED / f"{name}.npz"))
        return Engine(shipped("frontend"), chosen, _built_in_vetting(_built_in_system(SHIPPED / "builtin.npz")))
    if (network := open_network(model)) is None:
        built_in = _built_in_system(calibration or SHIPPED / "builtin.npz")
        return Engine(shipped("frontend"), built_in, _built_in_vetting(built_in))
    fitted = read_calibration(calibration or SHIPPED / "neural.npz")
    _check_fit(network, fitted, model or "the fetched model", str(calibration) if calibration else "")
    neural = _neural_system(network, fitted)
    return Engine(shipped("frontend"), neural, VettingModels(neural.ensemble, shipped, NEURAL_THRESHOLDS))


def _built_in_system(path: Path) -> CohortSystem:
    arrays = _calibration_arrays(path)
    if np.size(arrays.get("signature", ())):
        raise ModelError(f"{path} was fitted for a speaker model: give that model in place of none")
    with _reading(path, "--model none"):
        fitted = CohortCalibration.from_arrays(BUILT_IN, arrays)
    if not np.array_equal(fitted.basis, basis()):
        raise ModelError(f"{path} was fitted on other built-in experts than this release has: fit it again")
    return CohortSystem.of(fitted, small_expert())


def _built_in_vetting(system: CohortSystem) -> VettingModels:
    ensemble = system.ensemble
    return VettingModels(Ensemble({NETWORK: ensemble.experts[NETWORK]}, [ensemble.projections[NETWORK]]), shipped)


def open_network(model: str | None) -> "Network | None":
    if (path := locate(model)) is None:
        return None
    from vfstream.models.network import load_network

    return load_network(path)


@cache
def shipped(name: str) -> Arrays:
    return read_arrays(SHIPPED / f"{name}.npz")


def onnx_expert(network: "Network", compensation: Floats | None = None) -> NeuralExpert:
    return NeuralExpert(network, ONNX_RANGE_DB, compensation)


def small_expert(load: Callable[[str], Arrays] = shipped) -> Expert:
    return NeuralExpert(SmallNetwork(load("speaker_tdnn")), SMALL_RANGE_DB)


def basis(load: Callable[[str], Arrays] = shipped) -> Floats:
    """A few values of the small network, which any retraining changes. The front end only marks the speech."""
    return load("speaker_tdnn")["bias_pooled"][:16]


def _neural_system(network: "Network", calibration: NeuralCalibration) -> NeuralSystem:
    """The projections' means stand for their experts in the fingerprint, so new weights alone rebuild no voiceprint."""
    ensemble = Ensemble({EXPERT: onnx_expert(network, calibration.compensation)}, calibration.projections)
    digest = hashlib.sha256(b"".join(p.mean.tobytes() + p.shrink.tobytes() for p in calibration.projections))
    digest.update(shipped("channel")["weight_out"].tobytes() + bytes([_VOICEPRINT_FORMAT]))
    return NeuralSystem(ensemble, ChannelClassifier(shipped("channel")), calibration, digest.hexdigest())


def _check_fit(network: "Network", fitted: NeuralCalibration, model: str, calibration: str) -> None:
    named = calibration or "the shipped calibration"
    advice = "`vfstream train CLIPS --model MODEL --out FOLDER`, and give FOLDER/neural.npz as --calibration"
    if fitted.signature.shape != network.signature.shape or (
        not unit(fitted.signature) @ unit(network.signature) >= SAME_MODEL
    ):
        raise ModelError(
            f"{model} is not the speaker model that {named} was fitted for, so its scores would mean nothing. "
            f"Run {advice}"
        )
    if len(fitted.compensation) != len(network.signature if network.weight is None else network.weight) + 1:
        raise ModelError(
            f"{model} is another export of the speaker model than {named} was fitted for. Its pooling layer does not "
            "match, so it can have no noise compensation and would turn many owners away. Use the file from "
            f"`vfstream model fetch` with the shipped calibration, or run {advice}"
        )


def read_calibration(path: Path) -> NeuralCalibration:
    with _reading(path, "a speaker model"):
        return NeuralCalibration.from_arrays(_calibration_arrays(path))


def _calibration_arrays(path: Path) -> Arrays:
    arrays = read_arrays(path)
    if np.isin(arrays.get("format", ()), _EARLIER_FORMATS).any():
        raise ModelError(
            f"{path} was fitted for an earlier release's score. Make it again with `vfstream calibrate` on the same "
            "list (for another speaker model, with `vfstream train` first), or leave it out to use the shipped one"
        )
    return arrays


@contextmanager
def _reading(path: Path, purpose: str) -> Iterator[None]:
    try:
        yield
    except (KeyError, IndexError, TypeError, ValueError) as error:
        raise ModelError(
            f"{path} is not a calibration for {purpose} from `vfstream train` or `calibrate`: {error}"
        ) from error


def read_arrays(path: Path) -> Arrays:
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as saved:
            return dict(saved)
    except (OSError, ValueError, EOFError, zipfile.BadZipFile) as error:
        raise ModelError(f"cannot read {path}: {error}") from error


def write_arrays(path: Path, arrays: Arrays) -> None:
    """Atomically, since a daemon may be reading it."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            partial = Path(folder) / "arrays.npz"
            np.savez(partial, allow_pickle=False, **arrays)
            partial.replace(path)
    except OSError as error:
        raise ModelError(f"cannot write {path}: {error.strerror}") from error
