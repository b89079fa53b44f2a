"""From the packets of a file or a camera to samples, through PyAV."""

import av
import numpy as np
from av.audio.frame import AudioFrame
from av.container import InputContainer

from vfstream.audio.units import Samples
from vfstream.errors import VfstreamError


def audio_stream(container: InputContainer) -> av.AudioStream:
    """The default track, where there are several."""
    if not container.streams.audio:
        raise VfstreamError("there is no audio in it")
    stream = container.streams.best("audio") or container.streams.audio[0]
    assert isinstance(stream, av.AudioStream)
    if stream.codec_context is None:
        raise VfstreamError("FFmpeg has no decoder for its audio")
    return stream


def to_samples(frames: list[AudioFrame]) -> Samples:
    """(samples, channels) from frames of one format."""
    if frames[0].format.is_planar:
        values = np.concatenate([frame.to_ndarray() for frame in frames], axis=1).T
    else:
        values = np.concatenate([frame.to_ndarray() for frame in frames], axis=1).reshape(
            -1, frames[0].layout.nb_channels
        )
    samples = values.astype(np.float32, copy=False)
    if values.dtype.kind == "u":
        samples -= 128
    if values.dtype.kind != "f":
        samples *= 2.0 ** (1 - 8 * values.itemsize)
    return samples
