"""Makes the fastest network that agrees with a model file. As a program, it writes the arrays to standard output.

It falls back step by step: CAM++ in 8 bits; CAM++ as exported, cut before its pooling; any speaker model, untouched.
"""

import io
import sys
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper

from vfstream.errors import ModelError
from vfstream.models.campplus.graph import build_graph
from vfstream.models.campplus.integer import signed_weights_are_exact
from vfstream.models.campplus.layers import UnknownLayoutError, read_body, read_tail
from vfstream.models.campplus.ranges import load_ranges
from vfstream.models.runtime import Network, cosine, open_session, probe

RANGES = Path(__file__).with_name("ranges.npz")
SAME = 0.9999
# The probes are further from the measured ranges than speech is. A wrong graph, or other weights, score far lower.
AGREES = 0.985
CHECKS = ((90, 110), (200, 150), (331, 210))  # Frames, and pitch in Hz.

Prepared = dict[str, NDArray[Any]]


def prepare(path: Path) -> Prepared:
    """Arrays for `Network.from_arrays`, with `check`: what that network makes of the probe on this machine."""
    prepared = _untouched(path)
    try:
        model = onnx.load(path)
        prepared = _cut(model, prepared)
        prepared = _quantised(model, prepared)
    except UnknownLayoutError as error:
        prepared["note"] = np.array(str(error))
    return prepared | {"check": Network.from_arrays(prepared, str(path)).embed(probe())}


def _untouched(path: Path) -> Prepared:
    session = open_session(str(path), optimise=False)
    signature = session.run(None, {session.get_inputs()[0].name: probe()[None]})[0].ravel()
    if not np.isfinite(signature).all() or not signature.any():
        raise ModelError("its output is zero or not finite")
    return {"signature": signature, "quantised": np.array(False)}


def _cut(model: onnx.ModelProto, untouched: Prepared) -> Prepared:
    tail = read_tail(model)
    for node in model.graph.node:
        given = {attribute.name: attribute for attribute in node.attribute}
        # With no padding to count, this changes only what onnxruntime 1.28 and its like do: they divide a partial
        # last segment by the full length, unlike PyTorch, in which the model was trained.
        if "count_include_pad" in given and not ("pads" in given and any(given["pads"].ints)):
            given["count_include_pad"].i = 0
    model.graph.node.append(helper.make_node("Transpose", [tail.frames], ["vfstream_frames"], perm=[0, 2, 1]))
    model.graph.ClearField("output")
    model.graph.output.append(helper.make_tensor_value_info("vfstream_frames", onnx.TensorProto.FLOAT, None))
    projection = {"weight": np.ascontiguousarray(tail.projection.weight[:, :, 0].T), "bias": tail.projection.bias}
    cut = untouched | projection | {"graph": _bytes(model)}
    signature = Network.from_arrays(cut, "").embed(probe())
    expected = untouched["signature"]
    if signature.shape != expected.shape or max(cosine(s, expected) for s in (signature, signature.clip(0))) < SAME:
        raise UnknownLayoutError("it does not pool as CAM++ does")
    return cut | {"signature": signature}


def _quantised(model: onnx.ModelProto, cut: Prepared) -> Prepared:
    body = read_body(model)
    try:
        graph = build_graph(body, load_ranges(RANGES, body), signed=signed_weights_are_exact())
        quantised = cut | {"graph": _bytes(graph), "quantised": np.array(True)}
        fast, exact = Network.from_arrays(quantised, ""), Network.from_arrays(cut, "")
        agreement = np.min([cosine(fast.embed(probe(*check)), exact.embed(probe(*check))) for check in CHECKS])
    except Exception as error:  # Other layer sizes, or a runtime without the operators; its errors share no base.
        raise UnknownLayoutError(f"it cannot be run in 8 bits: {error}") from error
    if not agreement >= AGREES:
        raise UnknownLayoutError(f"in 8 bits it agrees with the original only to a cosine of {agreement:.3f}")
    return quantised


def _bytes(model: onnx.ModelProto) -> NDArray[np.uint8]:
    return np.frombuffer(model.SerializeToString(), np.uint8)


if __name__ == "__main__":
    try:
        arrays = prepare(Path(sys.argv[1]))
    except Exception as error:  # The parent shows the message; a traceback would only bury it.
        sys.exit(" ".join(str(error).split()))
    buffer = io.BytesIO()
    np.savez(buffer, allow_pickle=False, **arrays)
    sys.stdout.buffer.write(buffer.getbuffer())
