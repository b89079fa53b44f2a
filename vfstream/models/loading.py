"""Reads the shipped models, a speaker model and a calibration, and makes an engine of them."""

import hashlib
import tempfile
import zipfile
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from vfstream.audio.units import Arrays, Floats
from vfstream.engine.calibration import FORMAT, Calibration
from vfstream.engine.digits import unit
from vfstream.engine.engine import Engine
from vfstream.engine.experts import ONNX_RANGE_DB, SMALL_RANGE_DB, Expert, GmmSupervector, NeuralExpert, SmallNetwork
from vfstream.engine.scoring import Ensemble, FusedSystem
from vfstream.engine.vetting import VettingModels
from vfstream.errors import ModelError
from vfstream.models.hub import locate

if TYPE_CHECKING:
    from vfstream.models.network import Network

SHIPPED = Path(__file__).parent
GMM_EXPERT = "background"
"""The name of `GmmSupervector` in stored calibrations and voiceprints."""
SAME_MODEL = 0.999
"""The cosine between two files' embeddings of a fixed signal, from which they count as one model."""


def load_engine(model: str | None = None, *, system: str = "fused", calibration: Path | None = None) -> Engine:
    """`model` is a path, "none" for the built-in experts alone, or None for the one that was fetched."""
    if system != "fused":
        from vfstream import papers

        if calibration:
            raise ModelError(f"a calibration is for the fused system; {system} has thresholds of its own")
        built_in = fused_system(None, read_calibration(SHIPPED / "builtin.npz"))
        return Engine(shipped("frontend"), papers.build(system, shipped), VettingModels(built_in.ensemble, shipped))
    network = open_network(model)
    path = calibration or SHIPPED / ("neural.npz" if network else "builtin.npz")
    fitted = read_calibration(path)
    _check_fit(network, fitted, model or "the fetched model", str(calibration) if calibration else "")
    fused = fused_system(network, fitted)
    return Engine(shipped("frontend"), fused, VettingModels(fused.ensemble, shipped))


def open_network(model: str | None) -> "Network | None":
    if (path := locate(model)) is None:
        return None
    from vfstream.models.network import load_network

    return load_network(path)


@cache
def shipped(name: str) -> Arrays:
    return read_arrays(SHIPPED / f"{name}.npz")


def experts(network: "Network | None", load: Callable[[str], Arrays] = shipped) -> dict[str, Expert]:
    """Every expert there is. A calibration names those that it uses."""
    built_in: dict[str, Expert] = {
        "small": NeuralExpert(SmallNetwork(load("speaker_tdnn")), SMALL_RANGE_DB),
        GMM_EXPERT: GmmSupervector(load("ubm")),
    }
    return {"onnx": NeuralExpert(network, ONNX_RANGE_DB), **built_in} if network else built_in


def basis(load: Callable[[str], Arrays] = shipped) -> Floats:
    """A few values of each built-in expert, which any retraining changes. The front end only marks the speech."""
    parts = load("speaker_tdnn")["bias_pooled"], load("ubm")["weights"]
    return np.concatenate([part[:16] for part in parts])


def fused_system(network: "Network | None", calibration: Calibration) -> FusedSystem:
    """The projections' means stand for their experts in the fingerprint, so new weights alone rebuild no voiceprint."""
    every = experts(network)
    ensemble = Ensemble(
        {projection.expert: every[projection.expert] for projection in calibration.projections}, calibration.projections
    )
    digest = hashlib.sha256(
        b"".join(projection.mean.tobytes() + projection.shrink.tobytes() for projection in calibration.projections)
    )
    return FusedSystem(ensemble, calibration, digest.hexdigest())


def _check_fit(network: "Network | None", fitted: Calibration, model: str, calibration: str) -> None:
    if len(fitted.basis) and not np.array_equal(fitted.basis, basis()):
        raise ModelError(f"{calibration} was fitted on other built-in experts than this release has: fit it again")
    if network is None:
        if len(fitted.signature):
            raise ModelError(f"{calibration} was fitted for a speaker model: give that model in place of none")
    elif fitted.signature.shape != network.signature.shape or (
        not unit(fitted.signature) @ unit(network.signature) >= SAME_MODEL
    ):
        raise ModelError(
            f"{model} is not the speaker model that {calibration or 'the shipped calibration'} was fitted for, so its "
            "scores would mean nothing. Run `vfstream train CLIPS --model MODEL --out FOLDER`, and give "
            "FOLDER/neural.npz as --calibration"
        )


def read_calibration(path: Path) -> Calibration:
    arrays = read_arrays(path)
    if np.array_equal(arrays.get("format", FORMAT), 1):
        raise ModelError(
            f"{path} was fitted for an earlier release's score. Make it again with `vfstream calibrate` on the same "
            "list (for another speaker model, with `vfstream train` first), or leave it out to use the shipped one"
        )
    try:
        return Calibration.from_arrays(arrays)
    except (KeyError, TypeError, ValueError) as error:
        raise ModelError(f"{path} is not a calibration from `vfstream train` or `calibrate`: {error}") from error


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
