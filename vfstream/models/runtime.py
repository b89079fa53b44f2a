"""onnxruntime, set up for many short calls from many threads, and the speaker network that runs on it."""

import tempfile
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from vfstream.audio.units import Arrays, Floats
from vfstream.errors import ModelError

MEL_BINS = 80
SEGMENT_STEPS = 100
"""CAM++ takes its local context over segments of this many steps, each of two frames."""


@dataclass(frozen=True)
class Network:
    """A speaker network. Read-only, and shared between threads. Input is log-mel, (frames, 80), less its mean."""

    session: onnxruntime.InferenceSession = field(repr=False)
    signature: Floats = field(repr=False)
    """The file's own embedding of `probe()`, in floating point: the same for every export of one model."""
    weight: Floats | None = field(default=None, repr=False)
    bias: Floats | None = field(default=None, repr=False)
    quantised: bool = False
    input_name: str = "x"
    original: str = ""
    """The model's file."""

    @classmethod
    def from_arrays(cls, arrays: Arrays, original: str) -> "Network":
        """From what `campplus.rewrite` made of the file `original`."""
        quantised = bool(arrays["quantised"])
        if "graph" in arrays:
            session = _open_graph(arrays["graph"].tobytes(), optimise=not quantised)
        else:
            session = open_session(original, optimise=not quantised)
        name = session.get_inputs()[0].name
        return cls(session, arrays["signature"], arrays.get("weight"), arrays.get("bias"), quantised, name, original)

    @property
    def pools(self) -> bool:
        """Whether `frames` gives activations to pool, as for CAM++, or only the finished embedding."""
        return self.weight is not None

    def embed(self, features: Floats) -> Floats:
        """Not normalised. For CAM++ it is the affine layer's output, even if the export puts a ReLU after that."""
        rows = self.frames(features)
        return self.project(pool(rows)) if self.pools else rows.ravel()

    def frames(self, features: Floats) -> Floats:
        """The activations before pooling, a row for every two frames; without `pools`, the embedding as one row."""
        if features.ndim != 2 or features.shape[1] != MEL_BINS or not len(features):
            raise ValueError(f"expected (frames, {MEL_BINS}) features, not {features.shape}")
        if not np.isfinite(features).all():  # Eight bits have no NaN: it would come out as a plausible voice.
            raise ValueError("the features are not finite")
        inputs = {self.input_name: np.ascontiguousarray(features, np.float32)[None]}
        output: Floats = self.session.run(None, inputs | _context(len(features)) if self.quantised else inputs)[0]
        return output[0] if self.pools else output.reshape(1, -1)

    def project(self, statistics: Floats) -> Floats:
        """Embeddings from pooled activations, (..., 2 * channels): the means, then the standard deviations."""
        if self.weight is None or self.bias is None:
            raise ModelError("this speaker model gives whole embeddings only, and cannot be pooled in parts")
        return statistics @ self.weight + self.bias


def pool(rows: Floats) -> Floats:
    """The mean and the unbiased standard deviation over time, as the network was trained."""
    return np.concatenate([rows.mean(0), rows.std(0, ddof=min(1, len(rows) - 1))])


def cosine(first: Floats, second: Floats) -> float:
    return float(first @ second / (np.linalg.norm(first) * np.linalg.norm(second) + 1e-30))


def probe(frames: int = 2 * SEGMENT_STEPS, pitch_hz: float = 120) -> Floats:
    """Fixed features that resemble babble: harmonics under moving formants, four syllables a second.

    The default fills one segment exactly, since versions of onnxruntime disagree on the mean of a partial one.
    Calibrations store their model's embedding of it, so it must never change.
    """
    time = np.arange(frames)[:, None] / 100
    hertz = 700 * np.expm1(np.linspace(0.06, 2.44, MEL_BINS))
    formants = [(550, 220, 1.7, 90), (1500, 450, 1.1, 130), (2600, 250, 0.7, 170), (3600, 150, 0.4, 220)]
    envelope = sum(
        (500 / centre) ** 2 / (1 + ((hertz - centre - swing * np.sin(2 * np.pi * rate * time)) / width) ** 2) ** 2
        for centre, swing, rate, width in formants
    )
    pitch = pitch_hz * (1 + 0.15 * np.sin(2 * np.pi * 0.9 * time))
    harmonics = np.exp(2 * np.cos(2 * np.pi * hertz / pitch) * np.exp(-hertz / 1500))
    loudness = np.sin(2 * np.pi * 2 * time) ** 4
    hiss = np.exp(np.sin((np.arange(frames * MEL_BINS).reshape(frames, -1) ** 2 % 1009).astype(np.float64)))
    features: Floats = np.log((envelope * harmonics * loudness + 1e-4) * hiss)
    features -= features.mean(0)
    return features.astype(np.float32)


def open_session(model: bytes | str, *, optimise: bool = True) -> onnxruntime.InferenceSession:
    """A session that runs on its caller's thread and keeps no memory between calls."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    # An arena stays as large as the longest input ever was, and a pattern is kept for every length ever seen.
    options.enable_cpu_mem_arena = options.enable_mem_pattern = False
    options.log_severity_level = 4  # Errors arrive as exceptions.
    if not optimise:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    session.disable_fallback()  # It would read the model again for another provider, and there is no other.
    return session


def _open_graph(graph: bytes, *, optimise: bool) -> onnxruntime.InferenceSession:
    """Through a temporary file where one can be written, since a session keeps the bytes that it was made from."""
    with suppress(OSError), tempfile.NamedTemporaryFile(suffix=".onnx") as file:
        file.write(graph)
        file.flush()
        return open_session(file.name, optimise=optimise)
    return open_session(graph, optimise=optimise)


def _context(frames: int) -> dict[str, NDArray[Any]]:
    """What the quantised graph needs to know of its input's length."""
    steps = (frames + 1) // 2
    segment = np.arange(steps, dtype=np.int64) // SEGMENT_STEPS
    member = segment == np.arange(segment[-1] + 1)[:, None]
    context = member / member.sum(1, keepdims=True) + 1 / steps
    return {"context": context.astype(np.float32), "segment": segment}
