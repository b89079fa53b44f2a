"""CPU time to read each kind of file, at the length of an answer and at ten times that, and to follow a stream.

python -m benchmarks.audio_speed [RTSP_URL]
"""

import asyncio
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import av
import numpy as np
import psutil
import soxr

from vfstream.audio.units import RATE, Samples
from vfstream.config.door import AudioConfig
from vfstream.demo.voices import OWNER
from vfstream.sources.files import read_audio, read_checked
from vfstream.sources.rtsp import RtspSource
from vfstream.sources.source import AudioSource, SourceObserver
from vfstream.sources.subscribers import monitor

FILES = [
    ("wav", "pcm_s16le", 16000, "mono"),
    ("wav", "pcm_s24le", 48000, "stereo"),
    ("flac", "flac", 16000, "mono"),
    ("mp3", "libmp3lame", 44100, "mono"),
    ("m4a", "aac", 44100, "mono"),
    ("opus", "libopus", 48000, "mono"),
    ("webm", "libopus", 48000, "mono"),
]


def speech(seconds: int, rate: int) -> Samples:
    samples: Samples = soxr.resample(np.resize(OWNER.say("52860").samples, seconds * RATE), RATE, rate)
    return samples


def write(path: Path, codec: str, rate: int, layout: str, seconds: int) -> None:
    frame = av.AudioFrame.from_ndarray(speech(seconds, rate)[None], "flt", "mono")
    frame.rate = rate
    with av.open(path, "w") as output:
        stream = output.add_stream(codec, rate, layout=layout)
        assert isinstance(stream, av.AudioStream)
        output.mux(stream.encode(frame) + stream.encode(None))


def least_ms(job: Callable[[], object]) -> float:
    spent = []
    for _ in range(5):
        began = time.process_time()
        job()
        spent.append(time.process_time() - began)
    return 1000 * min(spent)


async def follow_stream(rate: int, seconds: int) -> float:
    """As a door that always listens does, in chunks of 100 ms that are stamped with their pace."""
    source = AudioSource(AudioConfig(rate=rate), SourceObserver())
    chunks = [part.tobytes() for part in np.split((speech(seconds, rate) * 32767).astype("<i2"), seconds * 10)]

    def follow() -> None:
        with monitor(source) as subscription:
            for index, chunk in enumerate(chunks):
                subscription.feed(chunk, index / 10)

    return least_ms(follow)


async def follow_camera(url: str, *lengths: int) -> None:
    source = RtspSource(AudioConfig(source="rtsp", url=url), SourceObserver())
    running = asyncio.create_task(source.run())
    with monitor(source):
        await asyncio.sleep(5)
        processes = [psutil.Process(), *psutil.Process().children()]
        print(f"RTSP: {sum(processes[1].cpu_times()[:2]):.2f} s to start, {processes[1].memory_info().rss >> 20} MB")
        for seconds in lengths:
            before = np.array([sum(process.cpu_times()[:2]) for process in processes])
            await asyncio.sleep(seconds)
            daemon, reader = 1000 * ([sum(process.cpu_times()[:2]) for process in processes] - before)
            print(f"RTSP, {seconds} s: {daemon:.0f} ms in the daemon, {reader:.0f} ms in the reader; {source.problem}")
    running.cancel()


def main(url: str | None = None) -> None:
    if url:
        asyncio.run(follow_camera(url, 5, 50))
        return
    print("ms for 5 s and 50 s; then the same with the signal check")
    with tempfile.TemporaryDirectory() as folder:
        for suffix, codec, rate, layout in FILES:
            paths = {seconds: Path(folder, f"{seconds}.{suffix}") for seconds in (5, 50)}
            for seconds, path in paths.items():
                write(path, codec, rate, layout, seconds)
            times = [least_ms(partial(read, path)) for read in (read_audio, read_checked) for path in paths.values()]
            print(f"{suffix:5} {codec:11} {rate:6} {layout:7}", *(f"{ms:7.1f}" for ms in times))
    for rate in (16000, 48000):
        print(f"a stream at {rate} Hz", *(f"{asyncio.run(follow_stream(rate, seconds)):7.1f}" for seconds in (5, 50)))


if __name__ == "__main__":
    main(*sys.argv[1:])
