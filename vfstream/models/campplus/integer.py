"""Builds an ONNX graph of 8-bit, channels-last operators.

The runtime knows one scale for a whole tensor. Here each channel has its own step and origin, which the next layer's
weights and bias absorb, so the scales that the runtime sees are all one.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx import helper, numpy_helper

from vfstream.audio.units import Floats, Indices
from vfstream.models.campplus.layers import Norm
from vfstream.models.runtime import open_session

TOP = 255
MIDDLE = 128
TINY = 1e-9
CONTRIB = "com.microsoft"
WEIGHT_LIMIT = 127
EXTRA_CHANNELS = 16
FRAME_CORRELATION = 0.8
ONE, ZERO = np.float32(1), np.uint8(0)


@dataclass(frozen=True)
class Grid:
    """The byte `q` in a channel stands for `step * (q - origin)`."""

    step: Floats
    origin: Floats

    @classmethod
    def spanning(cls, low: Floats, high: Floats) -> "Grid":
        step = np.maximum(high - low, TINY) / TOP
        return cls(step, -low / step)

    @classmethod
    def rectified(cls, high: Floats) -> "Grid":
        """Starts at zero, so that saturation is the ReLU."""
        # A channel that the measured speech hardly activated may be active in other speech.
        return cls.spanning(np.zeros_like(high), np.maximum(high, np.median(high[high > 0]) / 4))

    @classmethod
    def centred(cls, low: Floats, high: Floats) -> "Grid":
        reach = np.maximum(-low, high)
        return cls(np.maximum(reach, TINY) / (TOP - MIDDLE), np.full_like(reach, MIDDLE))

    def __getitem__(self, channels: Any) -> "Grid":
        return Grid(self.step[channels], self.origin[channels])


@dataclass(frozen=True)
class Bytes:
    """A uint8 tensor in the graph."""

    name: str
    grid: Grid
    padding: int = 0
    """The byte that stands for zero in every channel, where a convolution pads it."""


class Builder:
    def __init__(self, *, signed: bool) -> None:
        """Signed and unsigned weights give the same sums where both are exact; signed ones are faster."""
        self._signed = signed
        self._nodes: list[onnx.NodeProto] = []
        self._constants: dict[tuple[str, tuple[int, ...], bytes], onnx.TensorProto] = {}

    def op(self, kind: str, *inputs: str | ArrayLike, domain: str = "", **attributes: Any) -> str:
        """Add a node. Inputs that are not names become constants."""
        names = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        output = f"t{len(self._nodes)}"
        self._nodes.append(helper.make_node(kind, names, [output], domain=domain, **attributes))
        return output

    def conv(self, x: Bytes, mean: Floats, weight: Floats, bias: Floats, grid: Grid, **attributes: Any) -> Bytes:
        """`weight` is (out, in, time, ...). The bias makes up for its rounding at the input's `mean`."""
        flat = weight.reshape(*weight.shape[:2], -1).astype(np.float64)
        scaled = flat * x.grid.step[:, None]
        at_mean = bias + flat.sum(2) @ mean + grid.origin * grid.step
        unit = np.maximum(np.abs(scaled).max((1, 2)) / WEIGHT_LIMIT, np.abs(at_mean) / 2**29 + 1e-20)
        rounded = _round_along_time((scaled / unit[:, None, None]).reshape(weight.shape)).reshape(flat.shape)
        offset = at_mean / unit - rounded.sum(2) @ (mean / x.grid.step + x.grid.origin - x.padding)
        kind, zero = (np.int8, 0) if self._signed else (np.uint8, MIDDLE)
        inputs = (
            *(x.name, ONE, np.uint8(x.padding)),
            *((rounded + zero).astype(kind).reshape(weight.shape), (unit / grid.step).astype(np.float32), kind(zero)),
            *(ONE, ZERO, np.rint(offset).astype(np.int32)),
        )
        return Bytes(self.op("QLinearConv", *inputs, domain=CONTRIB, channels_last=1, **attributes), grid)

    def norm_relu(self, x: Bytes, mean: Floats, norm: Norm) -> Bytes:
        """A batch norm and a ReLU are only a clamp at each channel's knee: the rest is a change of grid."""
        gain = np.where(norm.gain == 0, 1e-12, norm.gain)
        knee = x.grid.origin - norm.offset / (gain * x.grid.step)
        clamp = np.clip(np.rint(knee), 0, TOP)
        name = self.op("Max", x.name, np.where(gain > 0, clamp, 0).astype(np.uint8))
        if (gain < 0).any():
            name = self.op("Min", name, np.where(gain < 0, clamp, TOP).astype(np.uint8))
        # The knee falls between two bytes, so only one of its sides can be exact: take the one that is met more often.
        mostly_on = gain * mean + norm.offset > 0
        return Bytes(name, Grid(gain * x.grid.step, np.where(mostly_on, knee, clamp)))

    def repeat_heavy(self, x: Bytes, weight: Floats) -> tuple[Bytes, Indices]:
        """Appends copies of the channels whose weights would make all others coarse. Also gives each one's source."""
        size = np.abs(weight[:, :, 0] * x.grid.step)
        size /= np.linalg.norm(size, axis=1, keepdims=True) + TINY
        copies = np.ones(size.shape[1], np.intp)
        for _ in range(EXTRA_CHANNELS):
            shares = size / copies
            copies[np.bincount(shares.argmax(1), shares.max(1) ** 2).argmax()] += 1
        channels = np.arange(len(copies))
        extra = np.repeat(channels, copies - 1)
        sources = np.concatenate([channels, extra])
        name = self.op("Concat", x.name, self.op("Gather", x.name, extra, axis=2), axis=2)
        return Bytes(name, x.grid[sources]), sources

    def reshape(self, x: Bytes, shape: list[int], channels: Any) -> Bytes:
        """`channels` gives, for each new channel, the old one whose grid it has."""
        return replace(x, name=self.op("Reshape", x.name, np.array(shape, np.int64)), grid=x.grid[channels])

    def model(self, inputs: list[onnx.ValueInfoProto], output: str) -> onnx.ModelProto:
        outputs = [helper.make_tensor_value_info(output, onnx.TensorProto.FLOAT, None)]
        graph = helper.make_graph(self._nodes, "campplus-int8", inputs, outputs, list(self._constants.values()))
        opsets = [helper.make_opsetid("", 13), helper.make_opsetid(CONTRIB, 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=8)

    def _constant(self, value: ArrayLike) -> str:
        array = np.asarray(value)
        key = (array.dtype.str, array.shape, array.tobytes())
        if key not in self._constants:
            self._constants[key] = numpy_helper.from_array(array, f"c{len(self._constants)}")
        return self._constants[key].name


def signed_weights_are_exact() -> bool:
    """False on x86 without VNNI, whose kernels add pairs of products in 16 bits and saturate."""
    width, expected = 64, 200
    builder, ones = Builder(signed=True), np.ones(width)
    x = Bytes("x", Grid(ones, 0 * ones))
    y = builder.conv(x, 0 * ones, np.ones((width, width, 1)), 0 * ones, Grid(ones * width * TOP / expected, 0 * ones))
    inputs = [helper.make_tensor_value_info("x", onnx.TensorProto.UINT8, [1, width, width])]
    model = builder.model(inputs, builder.op("DequantizeLinear", y.name, ONE, ZERO))
    (sums,) = open_session(model.SerializeToString()).run(None, {"x": np.full((1, width, width), TOP, np.uint8)})
    return bool((sums == expected).all())


def _round_along_time(weight: Floats) -> Floats:
    """Neighbouring frames are alike, so the next tap can take over most of a tap's rounding error."""
    rounded, carried = np.empty_like(weight), np.zeros_like(weight[:, :, 0])
    for tap in range(weight.shape[2]):
        wanted = weight[:, :, tap] + carried
        rounded[:, :, tap] = np.clip(np.rint(wanted), -WEIGHT_LIMIT, WEIGHT_LIMIT)
        carried = FRAME_CORRELATION * (wanted - rounded[:, :, tap])
    return rounded
