"""What the front end's TDNN learns to predict: the phonetic content of clean speech, by Whisper's encoder."""

from collections.abc import Sequence

import numpy as np
import torch
from transformers import WhisperFeatureExtractor, WhisperModel

from vfstream.audio.units import HOP, RATE, STEP_HOPS, Floats, Samples

MODEL = "openai/whisper-base"
_LAYERS = 4
"""Of six. The later ones describe words more than sounds."""
_STEP = STEP_HOPS * HOP
_WINDOW = 30 * RATE


def encode(voices: Sequence[Samples]) -> list[Floats]:
    """The encoder's state every 20 ms, for each voice."""
    extractor = WhisperFeatureExtractor.from_pretrained(MODEL)
    encoder = WhisperModel.from_pretrained(MODEL, dtype=torch.bfloat16).encoder
    encoder.layers = encoder.layers[:_LAYERS]
    encoder.layer_norm = torch.nn.LayerNorm(encoder.config.d_model, elementwise_affine=False)
    steps = [len(voice) // _STEP for voice in voices]
    joined = np.concatenate([v[: n * _STEP] * (0.05 / v.std()) for v, n in zip(voices, steps, strict=True)])
    windows = []
    for start in range(0, len(joined), _WINDOW):
        mel = extractor(joined[start : start + _WINDOW], sampling_rate=RATE, return_tensors="pt").input_features
        with torch.no_grad():
            windows.append(encoder(mel.bfloat16()).last_hidden_state[0].half().numpy())
    states = np.stack(windows)
    states -= states.mean(axis=0, dtype=np.float32)  # what depends on the position in the window
    return np.split(states.reshape(-1, states.shape[-1]), np.cumsum(steps))[:-1]
