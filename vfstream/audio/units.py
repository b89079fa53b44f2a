"""The one audio format inside the engine, and the array types that go with it."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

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
