"""Writes audio and video through PyAV, for tests of files and of RTSP."""

import io

import av
import numpy as np
import soundfile


def encoded(samples, rate=16000, subtype="PCM_16", container="WAV", endian=None):
    """Through libsndfile, which is independent of the code under test."""
    file = io.BytesIO()
    soundfile.write(file, samples, rate, subtype, endian, container)
    return file.getvalue()


class Pipe(io.BytesIO):
    """A muxer cannot go back in it to write a length."""

    def seekable(self):
        return False


def audio_frame(samples, rate):
    frame = av.AudioFrame.from_ndarray(np.asarray(samples, np.float32)[None], "flt", "mono")
    frame.rate = rate
    return frame


def muxed(samples, rate, container, codec, *, video=None, cover=False, file=None, options=None):
    file = file or io.BytesIO()
    with av.open(file, "w", container, options) as output:
        if video:
            pictures = output.add_stream(video, 25, width=32, height=32, pix_fmt="rgb24" if cover else "yuv420p")
            if cover:
                pictures.disposition = av.stream.Disposition.attached_pic
        sound = output.add_stream(codec, rate, layout="mono") if codec else None
        if video:
            for _ in range(1 if cover else 25):
                output.mux(pictures.encode(av.VideoFrame.from_ndarray(np.zeros((32, 32, 3), np.uint8))))
            output.mux(pictures.encode(None))
        if sound:
            output.mux(sound.encode(audio_frame(samples, rate)))
            output.mux(sound.encode(None))
    return file.getvalue()
