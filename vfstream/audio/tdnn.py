"""The time-delay neural network (TDNN) that the front end and the small shipped models run on."""

import numpy as np

from vfstream.audio.units import Arrays, Floats

TAPS = 3


class Tdnn:
    """Causal three-tap convolutions with rectifiers; all but the first layer are residual. Read-only."""

    def __init__(self, arrays: Arrays) -> None:
        self._layers = [
            (arrays[f"weight{index}"].astype(np.float32), arrays[f"bias{index}"].astype(np.float32), int(dilation))
            for index, dilation in enumerate(arrays["dilations"])
        ]
        self._weight = arrays["weight_out"].astype(np.float32)
        self._bias = arrays["bias_out"].astype(np.float32)

    def start(self) -> list[Floats]:
        """The memory of a stream that has not begun."""
        return [np.zeros(((TAPS - 1) * gap, len(weight) // TAPS), np.float32) for weight, _, gap in self._layers]

    def push(self, frames: Floats, memory: list[Floats]) -> Floats:
        """The output for each of a stream's next frames. Updates `memory`."""
        count = len(frames)
        for index, (weight, bias, gap) in enumerate(self._layers):
            past = np.concatenate([memory[index], frames])
            memory[index] = past[count:]
            hidden = np.concatenate([past[:count], past[gap : gap + count], frames], axis=1) @ weight
            hidden += bias
            np.maximum(hidden, 0, out=hidden)
            if index:
                hidden += frames
            frames = hidden
        output: Floats = frames @ self._weight + self._bias
        return output
