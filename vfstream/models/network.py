"""Loads an ONNX speaker model, through a cache of what `campplus.rewrite` makes of it."""

import copyreg
import hashlib
import io
import logging
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import onnxruntime
from platformdirs import user_cache_path

from vfstream.errors import ModelError
from vfstream.models.runtime import MEL_BINS, Network, cosine, probe

__all__ = ["Network", "load_network"]

REWRITER = Path(__file__).with_name("campplus")
UNCHANGED = 0.99999

log = logging.getLogger(__name__)


def load_network(path: Path) -> Network:
    """The first load of a file takes a few seconds; so does every load where the cache cannot be written."""
    cached = user_cache_path("vfstream") / "networks" / _cache_name(path)
    try:
        if network := _open(cached, path):
            return network
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
        log.debug("no usable %s: %s", cached, error)
    prepared = _rewrite(path)
    try:
        _replace(cached, prepared)
    except OSError as error:
        log.warning("cannot keep the optimised model, so every start makes it again (set XDG_CACHE_HOME): %s", error)
    if network := _open(io.BytesIO(prepared), path):
        return network
    raise ModelError(f"{path} gives different outputs for the same input")


# A session cannot be pickled, so another process loads the file again.
copyreg.pickle(Network, lambda network: (load_network, (Path(network.original),)))


def _cache_name(path: Path) -> str:
    """Names the model's content, then everything that the rewrite depends on."""
    try:
        with path.open("rb") as file:
            model = hashlib.file_digest(file, "sha256")
    except OSError as error:
        raise ModelError(f"cannot read the speaker model {path}: {error.strerror}") from error
    recipe = hashlib.sha256(onnxruntime.__version__.encode())
    for source in sorted([*REWRITER.glob("*.py"), *REWRITER.glob("*.npz")]):
        recipe.update(source.read_bytes())
    return f"{model.hexdigest()[:24]}-{recipe.hexdigest()[:12]}.npz"


def _open(source: Path | io.BytesIO, original: Path) -> Network | None:
    """None if it computes otherwise here, as when a disk has moved to a machine with another processor."""
    with np.load(source) as saved:
        arrays = dict(saved)
    network = Network.from_arrays(arrays, str(original))
    if not cosine(network.embed(probe()), arrays["check"]) >= UNCHANGED:
        return None
    if "note" in arrays:
        log.info("%s runs in floating point, which is slower: %s", original, arrays["note"])
    return network


def _rewrite(path: Path) -> bytes:
    """In a child process, because this one would never get back the memory that reading the graph takes."""
    command = [sys.executable, "-P", "-m", "vfstream.models.campplus.rewrite", str(path)]
    child = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    if child.returncode:
        *_, cause = (
            f"its reader ended with status {child.returncode}",
            *child.stderr.decode(errors="replace").splitlines(),
        )
        raise ModelError(f"cannot use {path} as an ONNX speaker model with input (1, frames, {MEL_BINS}): {cause}")
    return child.stdout


def _replace(cached: Path, content: bytes) -> None:
    """Atomically, and in place of what earlier releases made of the same model."""
    cached.parent.mkdir(parents=True, exist_ok=True)
    for stale in cached.parent.glob(f"{cached.name.partition('-')[0]}-*.npz"):
        stale.unlink(missing_ok=True)
    with tempfile.TemporaryDirectory(dir=cached.parent) as folder:
        partial = Path(folder) / cached.name
        partial.write_bytes(content)
        partial.replace(cached)
