"""The range of each channel of CAM++'s activations on speech, which fixes its 8-bit steps."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from onnx import helper

from vfstream.audio.units import Floats
from vfstream.models.campplus.layers import Body, UnknownLayoutError, read_body
from vfstream.models.runtime import open_session

# The share of recordings in which a channel may pass its range at each end. A little clipping allows finer steps.
CLIPPED_SHARE = 0.01


@dataclass(frozen=True)
class Range:
    """One value for each channel."""

    low: Floats
    high: Floats
    mean: Floats

    def widened(self, factor: float) -> "Range":
        return Range(
            self.mean + (self.low - self.mean) * factor, self.mean + (self.high - self.mean) * factor, self.mean
        )


def measure_ranges(model: onnx.ModelProto, recordings: Iterable[Floats]) -> dict[str, Floats]:
    """Arrays to save, from log-mel recordings, each (frames, 80) and less its mean."""
    taps = read_body(model).taps()
    names = list(dict.fromkeys(taps))
    tapped = onnx.ModelProto()
    tapped.CopyFrom(model)
    tapped.graph.output.extend(helper.make_empty_tensor_value_info(name) for name in names)
    session = open_session(tapped.SerializeToString())
    rows = []
    for features in recordings:
        outputs = session.run(names, {model.graph.input[0].name: features[None]})
        channels = {name: output[0].reshape(output.shape[1], -1) for name, output in zip(names, outputs, strict=True)}
        rows.append([np.concatenate([f(channels[name], axis=1) for name in taps]) for f in (np.min, np.max, np.mean)])
    lows, highs, means = np.array(rows).transpose(1, 0, 2)
    table = [np.quantile(lows, CLIPPED_SHARE, axis=0), np.quantile(highs, 1 - CLIPPED_SHARE, axis=0), means.mean(0)]
    return {"ranges": np.array(table, np.float16), "widths": np.array([len(channels[name]) for name in taps])}


def load_ranges(path: Path, body: Body) -> dict[str, Range]:
    """The saved ranges, under the names that this export gives its tensors."""
    with np.load(path) as saved:
        tables = np.split(saved["ranges"].astype(np.float32), np.cumsum(saved["widths"])[:-1], axis=1)
    if len(tables) != len(body.taps()):
        raise UnknownLayoutError("its layers are not those that the ranges were measured on")
    return {name: Range(*table) for name, table in zip(body.taps(), tables, strict=True)}
