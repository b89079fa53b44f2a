"""The one audio format inside the engine, and the array types that go with it."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from vfstream.errors import VfstreamError

RATE = 16000
"""Samples a second."""
HOP = 160
"""Samples from one frame to the next: 10 ms."""
HOPS_PER_SECOND = RATE // HOP
STEP_HOPS = 2
"""Hops to one step of the TDNNs: 20 ms."""

Samples = NDArray[np.float32]
"""Mono audio, full scale at 1."""
Floats = NDArray[np.floating[Any]]
Mask = NDArray[np.bool_]
Indices = NDArray[np.intp]
Arrays = Mapping[str, NDArray[Any]]
"""Named arrays: the form in which models and voiceprints are saved."""


def as_samples(audio: ArrayLike) -> Samples:
    """What a caller of the Python API gives as audio. An error describes it, and never quotes it."""
    try:
        array = np.asarray(audio)
    except (TypeError, ValueError):
        raise VfstreamError("audio must be one array of samples; join its chunks with numpy.concatenate") from None
    if array.dtype.kind != "f" or array.ndim == 0:
        given = f"an array of {array.dtype}" if isinstance(audio, np.ndarray) else type(audio).__name__
        raise VfstreamError(
            f"audio must be an array of floats with full scale at 1, not {given}; "
            'for 16-bit PCM, use numpy.frombuffer(pcm, "<i2") / 32768'
        )
    if array.shape[1:] not in ((), (1,)):
        raise VfstreamError(f"audio must be mono, with the shape (n,) or (n, 1), not {array.shape}; take one channel")
    return array.reshape(-1).astype(np.float32, copy=False)
