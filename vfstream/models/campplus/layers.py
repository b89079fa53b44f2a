"""CAM++'s layers and weights, read out of an ONNX export.

Only convolutions and batch norms are read, in their order; the wiring between them is the published architecture's.
An export that is wired otherwise is caught later, when the two graphs' outputs are compared.
"""

from collections import defaultdict, deque
from dataclasses import dataclass

import numpy as np
import onnx
from onnx import helper, numpy_helper

from vfstream.audio.units import Floats

RESIDUAL_BLOCKS = 4
DENSE_LAYERS = (12, 24, 16)


class UnknownLayoutError(Exception):
    """The graph is not laid out as CAM++ is."""


@dataclass(frozen=True)
class Norm:
    """A batch norm, as `gain * x + offset` for each channel."""

    gain: Floats
    offset: Floats
    input: str


@dataclass(frozen=True)
class Conv:
    """A convolution, with any batch norm that directly follows it folded in."""

    weight: Floats
    """(out, in, time) or (out, in, frequency, time)."""
    bias: Floats
    strides: tuple[int, ...]
    dilations: tuple[int, ...]
    input: str
    output: str


@dataclass(frozen=True)
class Residual:
    first: Conv
    second: Conv
    shortcut: Conv | None


@dataclass(frozen=True)
class DenseLayer:
    """Adds channels to its block: a local convolution, scaled by a mask that depends on the context."""

    norm: Norm
    bottleneck: Conv
    local: Conv
    squeeze: Conv
    excite: Conv


@dataclass(frozen=True)
class DenseBlock:
    layers: list[DenseLayer]
    norm: Norm
    transit: Conv


@dataclass(frozen=True)
class Body:
    """Everything before statistics pooling."""

    stem: Conv
    residuals: list[Residual]
    neck: Conv
    tdnn: Conv
    blocks: list[DenseBlock]

    def taps(self) -> list[str]:
        """The export's tensors whose ranges quantisation needs, in an order that does not depend on their names."""
        convs = [self.stem]
        for residual in self.residuals:
            convs += [residual.first, residual.second, *([residual.shortcut] if residual.shortcut else [])]
        convs += [self.neck, self.tdnn]
        for block in self.blocks:
            convs += [conv for layer in block.layers for conv in (layer.bottleneck, layer.local)] + [block.transit]
        names = [name for conv in convs for name in (conv.input, conv.output)]
        return names + [block.norm.input for block in self.blocks]


@dataclass(frozen=True)
class Tail:
    """Statistics pooling and the affine layer after it."""

    frames: str
    """The tensor that is pooled: (batch, channels, time)."""
    projection: Conv


def read_tail(model: onnx.ModelProto) -> Tail:
    """Needs less of the structure than `read_body` does, so that an unusual export can still be pooled by digit."""
    convs = [layer for layer in _layers(model) if isinstance(layer, Conv)]
    if len(convs) < 2 or convs[-1].weight.shape[1:] != (2 * len(convs[-2].weight), 1):
        raise UnknownLayoutError("it does not end in statistics pooling and an affine layer")
    for node in model.graph.node:
        if node.op_type == "Relu" and node.input[0] == convs[-2].output:
            return Tail(node.output[0], convs[-1])
    raise UnknownLayoutError("no ReLU comes before its pooling")


def read_body(model: onnx.ModelProto) -> Body:
    layers = _layers(model)
    convs = deque(layer for layer in layers if isinstance(layer, Conv))
    norms = deque(layer for layer in layers if isinstance(layer, Norm))
    conv, norm = convs.popleft, norms.popleft
    try:
        stem, residuals = conv(), []
        for _ in range(RESIDUAL_BLOCKS):
            first, second = conv(), conv()
            residuals.append(Residual(first, second, conv() if first.strides != second.strides else None))
        neck, tdnn = conv(), conv()
        blocks = [
            DenseBlock([DenseLayer(norm(), conv(), conv(), conv(), conv()) for _ in range(count)], norm(), conv())
            for count in DENSE_LAYERS
        ]
    except IndexError:
        raise UnknownLayoutError("it has too few layers") from None
    if len(convs) != 1 or norms:
        raise UnknownLayoutError("it has too many layers")
    return Body(stem, residuals, neck, tdnn, blocks)


def _layers(model: onnx.ModelProto) -> list[Conv | Norm]:
    constants = {tensor.name: tensor for tensor in model.graph.initializer}
    readers: dict[str, list[onnx.NodeProto]] = defaultdict(list)
    for node in model.graph.node:
        if node.op_type == "Constant" and node.attribute[0].name == "value":
            constants[node.output[0]] = node.attribute[0].t
        elif node.op_type == "Identity" and node.input[0] in constants:
            constants[node.output[0]] = constants[node.input[0]]
        for name in node.input:
            readers[name].append(node)

    def weights(node: onnx.NodeProto) -> list[Floats]:
        if not all(name in constants for name in node.input[1:]):
            raise UnknownLayoutError(f"the weights of {node.name} are computed")
        return [numpy_helper.to_array(constants[name]).astype(np.float32) for name in node.input[1:]]

    def read_norm(node: onnx.NodeProto) -> Norm:
        scale, shift, mean, variance = weights(node)
        gain = scale / np.sqrt(variance + next((a.f for a in node.attribute if a.name == "epsilon"), 1e-5))
        return Norm(gain, shift - gain * mean, node.input[0])

    def norm_after(name: str) -> onnx.NodeProto | None:
        """The batch norm that alone reads a tensor, which then belongs to the convolution that wrote it."""
        match readers[name]:
            case [node] if node.op_type == "Squeeze":
                return norm_after(node.output[0])
            case [node] if node.op_type == "BatchNormalization":
                return node
        return None

    layers: list[Conv | Norm] = []
    folded = set()
    for node in model.graph.node:
        if node.op_type == "BatchNormalization" and node.output[0] not in folded:
            layers.append(read_norm(node))
        elif node.op_type == "Conv":
            weight, *rest = weights(node)
            bias, output = rest[0] if rest else np.zeros(len(weight), np.float32), node.output[0]
            if (after := norm_after(output)) is not None:
                norm, output = read_norm(after), after.output[0]
                weight, bias = (weight.T * norm.gain).T, bias * norm.gain + norm.offset
                folded.add(output)
            given = {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
            strides, dilations = (tuple(given.get(key, [1] * (weight.ndim - 2))) for key in ("strides", "dilations"))
            layers.append(Conv(weight, bias, strides, dilations, node.input[0], output))
    return layers
