"""Trains the front end's TDNN and the speaker network, with PyTorch."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from vfstream.audio.filterbank import BANDS
from vfstream.audio.tdnn import TAPS
from vfstream.audio.units import STEP_HOPS, Arrays, Floats
from vfstream.engine.frontend import INPUT_WIDTH, LOOKAHEAD_STEPS
from vfstream.lab.training.channels import ChannelExamples
from vfstream.lab.training.examples import PHONETIC, TARGET_CEPSTRA, Examples
from vfstream.scoring.channel import INPUT_BANDS, Channel

OnUpdate = Callable[[int, float], None]
"""Told the number of updates so far, and the loss."""

_BATCH = 64
_NON_SPEECH = 8
_POOLED = 384
_EMBEDDING = 128
_LEARNING_RATE = 4e-3
_WEIGHT_SPREAD = 0.12
"""Of a restored layer. Batch normalisation hides its scale, and the larger that is, the less an update changes."""


class _Tdnn(nn.Module):
    """The trainable form of `audio.tdnn.Tdnn`, with batch normalisation that the export folds away."""

    def __init__(self, inputs: int, width: int, outputs: int, dilations: Sequence[int]) -> None:
        super().__init__()
        self.dilations = dilations
        self.linears = [nn.Linear(TAPS * (width if i else inputs), width, bias=False) for i in range(len(dilations))]
        self.norms = [nn.BatchNorm1d(width) for _ in dilations]
        self.out = nn.Linear(width, outputs)
        self.layers = nn.ModuleList([*self.linears, *self.norms])

    def forward(self, frames: Tensor) -> Tensor:
        batch, count, _ = frames.shape
        for index, (linear, norm, gap) in enumerate(zip(self.linears, self.norms, self.dilations, strict=True)):
            past = functional.pad(frames, (0, 0, 2 * gap, 0))
            taps = torch.cat([past[:, :count], past[:, gap : gap + count], frames], dim=2)
            hidden = torch.relu(norm(linear(taps).flatten(0, 1))).view(batch, count, -1)
            frames = hidden + frames if index else hidden
        output: Tensor = self.out(frames)
        return output

    @torch.no_grad()
    def restore(self, arrays: Arrays, frames: Tensor) -> None:
        """Undoes `export`. The statistics that it folded away are measured again, on `frames`."""
        saved = {name: torch.from_numpy(array).float() for name, array in arrays.items()}
        self.out.weight.copy_(saved["weight_out"].T)
        self.out.bias.copy_(saved["bias_out"])
        hooks = []
        for index, (linear, norm) in enumerate(zip(self.linears, self.norms, strict=True)):
            scale = saved[f"weight{index}"].std(dim=0) / _WEIGHT_SPREAD + 1e-6
            linear.weight.copy_((saved[f"weight{index}"] / scale).T)
            hooks.append(norm.register_forward_pre_hook(partial(_unfold, scale, saved[f"bias{index}"])))
        self(frames)
        for hook in hooks:
            hook.remove()

    def export(self) -> dict[str, np.ndarray]:
        arrays = {"weight_out": self.out.weight.T, "bias_out": self.out.bias}
        for index, (linear, norm) in enumerate(zip(self.linears, self.norms, strict=True)):
            arrays[f"weight{index}"], arrays[f"bias{index}"] = _fold(linear, norm)
        return {"dilations": np.array(self.dilations)} | {name: _saved(value) for name, value in arrays.items()}


def _fold(linear: nn.Linear, norm: nn.BatchNorm1d) -> tuple[Tensor, Tensor]:
    assert norm.running_var is not None and norm.running_mean is not None  # noqa: PT018
    scale = norm.weight / torch.sqrt(norm.running_var + norm.eps)
    return linear.weight.T * scale, norm.bias - norm.running_mean * scale


def _unfold(scale: Tensor, bias: Tensor, norm: nn.BatchNorm1d, inputs: tuple[Tensor, ...]) -> None:
    norm.weight.copy_(scale * inputs[0].std(dim=0))
    norm.bias.copy_(bias + scale * inputs[0].mean(dim=0))


def _saved(value: Tensor) -> np.ndarray:
    return np.ascontiguousarray(value.detach().half().numpy())


def _fit(parameters: Iterable[Tensor], loss: Callable[[float], Tensor], updates: int, report: OnUpdate) -> None:
    """Muon for the matrices, which converges in far fewer updates than Adam, and Adam for the rest."""
    tensors = list(parameters)
    hidden = [tensor for tensor in tensors if tensor.ndim == 2 and tensor.shape[0] <= _POOLED]
    rest = [tensor for tensor in tensors if not any(tensor is other for other in hidden)]
    optimisers = [
        torch.optim.Muon(hidden, lr=_LEARNING_RATE, weight_decay=0.1, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW(rest, lr=_LEARNING_RATE, weight_decay=0.01, fused=True),
    ]
    for update in range(updates):
        done = update / updates
        with torch.autocast("cpu", torch.bfloat16):
            value = loss(done)
        torch.autograd.backward(value)
        for optimiser in optimisers:
            optimiser.param_groups[0]["lr"] = _LEARNING_RATE * min(done * 30 + 0.02, 1, (1 - done) / 0.7)
            optimiser.step()
            optimiser.zero_grad()
        report(update + 1, value.item())


def train_front_end(
    examples: Examples, non_speech: Floats, updates: int, report: OnUpdate, start: Arrays | None = None
) -> Arrays:
    """For each step: the odds that it is speech, and what it would be without room, noise and microphone.

    Training continues from the weights `start`, if there are any.
    """
    torch.manual_seed(0)
    network = _Tdnn(INPUT_WIDTH, 144, 1 + PHONETIC + TARGET_CEPSTRA, (1, 1, 2, 3, 5))
    inputs, speech, targets = map(torch.from_numpy, (examples.inputs, examples.speech, examples.targets))
    if start:
        network.restore(start, inputs[: 4 * _BATCH].float())

    def loss(_: float) -> Tensor:
        rows = torch.randint(len(inputs), (_BATCH,))
        noises = torch.from_numpy(non_speech)[torch.randint(len(non_speech), (_NON_SPEECH,))]
        output = network(torch.cat([inputs[rows].bfloat16(), noises.bfloat16()]))[:, LOOKAHEAD_STEPS:].float()
        spoken = speech[rows, :-LOOKAHEAD_STEPS].float()
        error = (output[:_BATCH, :, 1:] - targets[rows, :-LOOKAHEAD_STEPS]).square().mean(dim=2)
        truth = functional.pad(spoken, (0, 0, 0, _NON_SPEECH))
        detection = functional.binary_cross_entropy_with_logits(output[..., 0], truth)
        both: Tensor = (error * spoken).sum() / spoken.sum() + 0.3 * detection
        return both

    _fit(network.parameters(), loss, updates, report)
    return network.export()


def train_channel_classifier(
    examples: ChannelExamples, updates: int, report: OnUpdate, start: Arrays | None = None
) -> Arrays:
    """Each step gives logits of the `Channel`, and those of the loud steps are averaged."""
    torch.manual_seed(0)
    network = _Tdnn(INPUT_BANDS, 112, len(Channel), (1, 2, 4))
    frames, loud, labels = map(torch.from_numpy, examples)
    if start:
        network.restore(start, frames[: 4 * _BATCH].float())

    def loss(_: float) -> Tensor:
        rows = torch.randint(len(frames), (_BATCH,))
        first = int(torch.randint(frames.shape[1] - 64, ()))
        weights = loud[rows, first : first + 64, None].float() + 1e-3
        ripple = functional.interpolate(torch.randn(_BATCH, 1, 6) * 0.15, INPUT_BANDS, mode="linear")
        logits = network((frames[rows, first : first + 64] + ripple).bfloat16()).float()
        pooled = (logits * weights).sum(dim=1) / weights.sum(dim=1)
        return functional.cross_entropy(pooled, labels[rows], label_smoothing=0.005)

    _fit(network.parameters(), loss, updates, report)
    return network.export()


def train_speaker_network(examples: Examples, updates: int, report: OnUpdate) -> Arrays:
    """Statistics pooling over a time-delay network, taught to tell speakers apart by an additive margin."""
    torch.manual_seed(0)
    network = _Tdnn(STEP_HOPS * BANDS, 192, _POOLED, (1, 1, 2, 3))
    linear, norm = nn.Linear(2 * _POOLED, _EMBEDDING, bias=False), nn.BatchNorm1d(_EMBEDDING)
    voices, speakers = torch.from_numpy(examples.voices), torch.from_numpy(examples.speakers)
    centres = nn.Parameter(torch.randn(int(speakers.max()) + 1, _EMBEDDING) * 0.1)
    usable = torch.nonzero(speakers >= 0)[:, 0]

    def loss(done: float) -> Tensor:
        rows = usable[torch.randint(len(usable), (2 * _BATCH,))]
        start = int(torch.randint(40, ()))
        excerpts = voices[rows, start : start + 160].bfloat16()
        first = torch.randint(-20, BANDS, (len(rows), 1, 1))
        excerpts = excerpts * ((torch.arange(BANDS) < first) | (torch.arange(BANDS) >= first + 6))
        frames = torch.relu(network(excerpts.view(len(rows), -1, STEP_HOPS * BANDS)))
        mean = frames.mean(dim=1, keepdim=True)
        deviation = ((frames - mean).square().mean(dim=1).float() + 1e-4).sqrt()
        embeddings = norm(linear(functional.dropout(torch.cat([mean[:, 0], deviation], dim=1), 0.1)))
        cosines = (functional.normalize(embeddings) @ functional.normalize(centres).T).float()
        margin = torch.zeros_like(cosines).scatter_(1, speakers[rows, None], 0.2 * min(1, 3 * done))
        return functional.cross_entropy(30 * (cosines - margin), speakers[rows])

    _fit([*network.parameters(), *linear.parameters(), *norm.parameters(), centres], loss, updates, report)
    weight, bias = _fold(linear, norm)
    return network.export() | {"weight_pooled": _saved(weight), "bias_pooled": _saved(bias)}
