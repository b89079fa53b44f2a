"""Time to read each kind of file, and to take audio from a camera and from Home Assistant."""
# mypy: disable-error-code="import-not-found, import-untyped"

import asyncio
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import av
import numpy as np
import psutil
import soxr

from benchmarks import assist
from benchmarks.corpus import PADDING
from benchmarks.speed.bench import FREE_SPEECH, Bench, cpu_seconds
from benchmarks.speed.tables import Figure, Timing
from vfstream.audio.units import RATE, Samples
from vfstream.config.door import AudioConfig
from vfstream.demo.voices import OWNER
from vfstream.sources.files import read_audio, read_checked
from vfstream.sources.rtsp import RtspSource
from vfstream.sources.source import SourceObserver
from vfstream.sources.subscribers import monitor

FILES = {
    "WAV, 16 kHz": ("wav", "pcm_s16le", 16000, "mono"),
    "WAV, 48 kHz, 24 bits, stereo": ("wav", "pcm_s24le", 48000, "stereo"),
    "FLAC, 16 kHz": ("flac", "flac", 16000, "mono"),
    "MP3, 44.1 kHz": ("mp3", "libmp3lame", 44100, "mono"),
    "M4A, 44.1 kHz": ("m4a", "aac", 44100, "mono"),
    "Opus in Ogg": ("opus", "libopus", 48000, "mono"),
    "Opus in WebM": ("webm", "libopus", 48000, "mono"),
}
CAMERAS = {"AAC at 16 kHz": ("aac", 16000), "G.711": ("pcm_mulaw", 8000)}
TESTS = Path(__file__).parents[2] / "tests"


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


def files(bench: Bench) -> Iterator[Timing]:
    for name, (suffix, codec, rate, layout) in FILES.items():
        sizes = {}
        for seconds in bench.sizes(5, 5):
            write(path := bench.scratch / f"{seconds}.{suffix}", codec, rate, layout, seconds)
            sizes[f"{seconds} s"] = min(cpu_seconds(read_checked, path) for _ in range(3))
        yield Timing(f"Reading {name}", sizes)


def cameras(bench: Bench) -> Iterator[Timing | Figure]:
    """The tests' doorbell, which needs MediaMTX."""
    sys.path += [str(TESTS), str(TESTS / "daemon")]
    from test_rtsp import Doorbell

    for name, (codec, rate) in CAMERAS.items():
        doorbell = Doorbell(bench.scratch)
        try:
            doorbell.start(codec, rate)
            sizes, memory = asyncio.run(_follow_camera(doorbell.url(), bench.sizes(1, 1)))
        finally:
            doorbell.stop()
        yield Timing(f"RTSP with {name}", sizes)
    yield Figure("Resident memory of a camera's process", f"{memory:.0f} MB")


def wyoming(bench: Bench) -> Iterator[Timing]:
    commands, waits = {}, {}
    for seconds in bench.sizes(2, 2):
        commands[f"{seconds} s of speech"] = [_command(bench, seconds)] * (bench.size(3, 1) if not commands else 1)

    async def speak() -> None:
        async with assist.proxy(bench.corpus) as wait_after:
            for size, spoken in commands.items():
                waits[size] = float(np.median([(await wait_after(samples))[0] for samples in spoken]))

    asyncio.run(speak())
    yield Timing("Wyoming's added delay", waits)


def _command(bench: Bench, seconds: int) -> Samples:
    speech = np.concatenate([read_audio(row.path) for row in bench.enrolment(FREE_SPEECH)[:3]])
    return np.pad(speech[: PADDING + seconds * RATE], (0, round(assist.SILENCE_SECONDS * RATE)))


async def _follow_camera(url: str, lengths: Sequence[int]) -> tuple[dict[str, float], float]:
    """The CPU time of the event loop and of the camera's process together, and that process's memory."""
    source, others = RtspSource(AudioConfig(source="rtsp", url=url), SourceObserver()), psutil.Process().children()
    running, sizes = asyncio.create_task(source.run()), {}
    with monitor(source) as subscription:
        async with asyncio.timeout(30):
            while not subscription.received:  # noqa: ASYNC110
                await asyncio.sleep(0.5)
        (reader,) = set(psutil.Process().children()) - set(others)
        for seconds in lengths:
            before = time.thread_time() + assist.cpu_seconds(reader.pid)
            await asyncio.sleep(seconds)
            sizes[f"{seconds} s"] = time.thread_time() + assist.cpu_seconds(reader.pid) - before
        memory = reader.memory_info().rss / 1e6
    assert source.problem is None, source.problem
    running.cancel()
    return sizes, memory
