"""CAM++ up to its pooling, in 8 bits, with time before channels and one context mask for each segment.

Inputs: `x` (1, frames, 80); `context` (segments, steps), whose rows average the whole input plus one segment; and
`segment` (steps), each step's segment. The output is (1, steps, channels), where a step is two frames.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import onnx
from onnx import TensorProto, helper

from vfstream.audio.units import Floats
from vfstream.models.campplus.integer import CONTRIB, MIDDLE, ONE, TOP, ZERO, Builder, Bytes, Grid
from vfstream.models.campplus.layers import Body, Conv, DenseBlock, DenseLayer, Residual, UnknownLayoutError
from vfstream.models.campplus.ranges import Range
from vfstream.models.runtime import MEL_BINS

# The kernels take input channels four at a time. Four copies of the input, each shifted by a quarter of a step before
# it is rounded, fill them and add two bits.
STEM_COPIES = 4
# The dense blocks' channels respond to single traits of a voice, so an unusual voice goes past their measured ranges.
DENSE_HEADROOM = 1.25
# A layer's inner tensors lose next to nothing by coarser steps.
INNER_HEADROOM = 2.0


def build_graph(body: Body, ranges: Mapping[str, Range], *, signed: bool) -> onnx.ModelProto:
    graph = _Graph(ranges, signed=signed)
    x = graph.head(body)
    for block in body.blocks:
        transit = ranges[block.transit.output].widened(DENSE_HEADROOM)
        last = block is body.blocks[-1]
        x = graph.dense_block(
            x, block, Grid.rectified(transit.high) if last else Grid.spanning(transit.low, transit.high)
        )
    frames = graph.op("Mul", graph.op("DequantizeLinear", x.name, ONE, ZERO), x.grid.step.astype(np.float32))
    inputs = [
        helper.make_tensor_value_info("x", TensorProto.FLOAT, [1, "frames", MEL_BINS]),
        helper.make_tensor_value_info("context", TensorProto.FLOAT, ["segments", "steps"]),
        helper.make_tensor_value_info("segment", TensorProto.INT64, ["steps"]),
    ]
    return graph.model(inputs, frames)


class _Graph(Builder):
    def __init__(self, ranges: Mapping[str, Range], *, signed: bool) -> None:
        super().__init__(signed=signed)
        self._ranges = ranges

    def head(self, body: Body) -> Bytes:
        """The two-dimensional front end and the first time-delay layer."""
        x = self._stem(body.stem)
        first, second, third, fourth = body.residuals
        x = self._stage(self._stage(x, first, second, third.first), third, fourth, body.neck)
        x = self._layer(x, body.neck)
        channels, tdnn = len(body.neck.weight), body.tdnn
        bins = tdnn.weight.shape[1] // channels
        x = self.reshape(x, [1, -1, bins * channels], np.tile(np.arange(channels), bins))
        order = np.arange(channels * bins).reshape(channels, bins).T.ravel()  # The export has bins within channels.
        mean = self._ranges[tdnn.input].mean[order]
        grid = Grid.rectified(self._ranges[tdnn.output].high * DENSE_HEADROOM)
        return self.conv(x, mean, tdnn.weight[:, order], tdnn.bias, grid, **_geometry(tdnn))

    def dense_block(self, x: Bytes, block: DenseBlock, grid: Grid) -> Bytes:
        whole, start = self._ranges[block.norm.input].widened(DENSE_HEADROOM), len(x.grid.step)
        added = Grid.centred(whole.low[start:], whole.high[start:])
        full = Grid(np.concatenate([x.grid.step, added.step]), np.concatenate([x.grid.origin, added.origin]))
        for layer in block.layers:
            width = len(x.grid.step)
            grown = width + len(layer.local.weight)
            inner = Grid.rectified(self._ranges[layer.bottleneck.output].high * INNER_HEADROOM)
            hidden = self._layer(self.norm_relu(x, whole.mean[:width], layer.norm), layer.bottleneck, inner)
            new = self._masked(hidden, layer, full[width:grown])
            x = Bytes(self.op("Concat", x.name, new, axis=2), full[:grown])
        transit = block.transit
        x, sources = self.repeat_heavy(self.norm_relu(x, whole.mean, block.norm), transit.weight)
        shared_out = (transit.weight / np.bincount(sources)[:, None])[:, sources]
        return self.conv(x, self._ranges[transit.input].mean[sources], shared_out, transit.bias, grid)

    def _layer(self, x: Bytes, conv: Conv, grid: Grid | None = None) -> Bytes:
        """Followed by a ReLU, unless another grid is given."""
        weight = conv.weight.swapaxes(2, 3) if conv.weight.ndim == 4 else conv.weight
        grid = grid or Grid.rectified(self._ranges[conv.output].high)
        mean = np.broadcast_to(self._ranges[conv.input].mean, weight.shape[1])
        return self.conv(x, mean, weight, conv.bias, grid, **_geometry(conv))

    def _stem(self, conv: Conv) -> Bytes:
        measured = self._ranges[conv.input]
        grid = _shared(
            np.repeat(measured.low, STEM_COPIES), np.repeat(measured.high, STEM_COPIES), np.ones(STEM_COPIES)
        )
        step, zero = np.float32(grid.step[0]), int(grid.origin[0])
        # A product, because broadcasting over four values at a time is slow.
        copies = self.op("MatMul", "x", np.repeat(np.eye(MEL_BINS, dtype=np.float32), STEM_COPIES, axis=1))
        shifts = ((np.arange(STEM_COPIES) + 0.5) / STEM_COPIES - 0.5) * step
        copies = self.op("Add", copies, np.tile(shifts, MEL_BINS).astype(np.float32))
        x = Bytes(self.op("QuantizeLinear", copies, step, np.uint8(zero)), grid, zero)
        x = self.reshape(x, [1, -1, MEL_BINS, STEM_COPIES], slice(None))
        return self._layer(x, replace(conv, weight=np.repeat(conv.weight, STEM_COPIES, axis=1) / STEM_COPIES))

    def _stage(self, x: Bytes, first: Residual, second: Residual, reader: Conv) -> Bytes:
        """Two residual blocks. An addition has one scale for each operand, so all share one profile of steps."""
        if first.shortcut is None or second.shortcut is not None:
            raise UnknownLayoutError("its shortcuts are not where CAM++ has them")
        main, shortcut, between, more, end = (
            self._ranges[name]
            for name in (
                first.second.output,
                first.shortcut.output,
                second.first.input,
                second.second.output,
                reader.input,
            )
        )
        # The ReLU hides how far a sum lies below zero, so an operand need only go low enough to cancel the other.
        main_low, more_low = np.maximum(main.low, -shortcut.high), np.maximum(more.low, -between.high)
        shortcut_low = np.maximum(shortcut.low, -main.high)
        needs = [-main_low, main.high, -shortcut_low, shortcut.high, between.high, -more_low, more.high, end.high]
        profile = np.max([need / need.max() for need in needs], axis=0)
        skip = self._layer(x, first.shortcut, _shared(shortcut_low, shortcut.high, profile))
        x = self._residual(x, first, _shared(main_low, main.high, profile), skip, between.high)
        return self._residual(x, second, _shared(more_low, more.high, profile), x, end.high)

    def _residual(self, x: Bytes, block: Residual, grid: Grid, skip: Bytes, high: Floats) -> Bytes:
        main = self._layer(self._layer(x, block.first), block.second, grid)
        total = _shared(0 * high, high, grid.step)
        operands: list[str | np.generic] = []
        for operand in main, skip:
            operands += [
                operand.name,
                np.float32(operand.grid.step[0] / total.step[0]),
                np.uint8(operand.grid.origin[0]),
            ]
        return Bytes(self.op("QLinearAdd", *operands, ONE, ZERO, domain=CONTRIB), total)

    def _masked(self, hidden: Bytes, layer: DenseLayer, grid: Grid) -> str:
        """The mask is so little work that it stays in floating point."""
        reach = self._ranges[layer.local.output].widened(INNER_HEADROOM)
        local = self._layer(hidden, layer.local, Grid.centred(reach.low, reach.high))
        mask = self.op("MatMul", "context", self.op("DequantizeLinear", hidden.name, ONE, ZERO))
        mask = self.op("Flatten", mask, axis=2)
        for conv, scale, activation in (layer.squeeze, hidden.grid.step, "Relu"), (layer.excite, 1, "Sigmoid"):
            weight = (conv.weight[:, :, 0] * scale).T.astype(np.float32)
            mask = self.op("FusedGemm", mask, weight, conv.bias, domain=CONTRIB, activation=activation)
        mask = self.op("Gather", self.op("Mul", mask, (local.grid.step / grid.step).astype(np.float32)), "segment")
        masked = self.op("Mul", self.op("DequantizeLinear", local.name, ONE, np.uint8(MIDDLE)), mask)
        return self.op("QuantizeLinear", masked, ONE, np.uint8(MIDDLE))


def _shared(low: Floats, high: Floats, profile: Floats) -> Grid:
    """A grid with one whole origin for all channels, and steps in proportion to `profile`."""
    below, above = max(-(low / profile).min(), 0), max((high / profile).max(), 0)
    step = (below + above) / TOP
    return Grid(profile * step, np.full_like(profile, round(below / step)))


def _geometry(conv: Conv) -> dict[str, list[int]]:
    """Reversed, since time comes first here and last in the export. Every layer pads to keep its length."""
    pads = [(size // 2) * dilation for size, dilation in zip(conv.weight.shape[2:], conv.dilations, strict=True)]
    return {"strides": list(conv.strides[::-1]), "dilations": list(conv.dilations[::-1]), "pads": pads[::-1] * 2}
