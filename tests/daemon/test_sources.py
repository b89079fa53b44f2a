"""Audio from the broker, from pipes and from PortAudio, and what goes wrong with it."""

import io
import itertools
import os
import signal
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
import soundfile
from servers import wait_until
from tones import pcm, tone

from vfstream.config import load_config
from vfstream.errors import VfstreamError
from vfstream.sources.blocking import record_door, record_microphone
from vfstream.sources.source import AudioSubscription
from vfstream.sources.subscribers import record


def encoded(samples, rate, subtype, container):
    file = io.BytesIO()
    soundfile.write(file, samples, rate, subtype, format=container)
    return file.getvalue()


def test_formats_of_doorbells_and_satellites(site, controller):
    doors = {name: {"audio": {"rate": 8000, "format": name}} for name in ("mulaw", "alaw")}
    site.start({"audio": {"source": "hermes", "site": "hall"}}, doors | {"odd": {}})
    for door, subtype in [("mulaw", "ULAW"), ("alaw", "ALAW")]:
        controller.prompted(door=door)
        controller.send(encoded(tone("alice", rate=8000), 8000, subtype, "RAW"), door, 160)
    controller.prompted(door="odd")
    controller.send(pcm(tone("alice")), "odd", 333)
    controller.prompted()
    for part in np.split(tone("alice", 0.64), 40):
        chunk = encoded(part, 16000, "PCM_16", "WAV")
        controller.client.publish("hermes/audioServer/hall/audioFrame", chunk[:40] + bytes(4) + chunk[44:])
    assert [controller.event("decision", door)["reason"] for door in ("mulaw", "alaw", "odd", "front")] == ["match"] * 4


def test_an_idle_door_fetches_no_audio(site, controller):
    node = site.start()
    controller.speak("alice")
    controller.refused("nobody")
    assert node.count("audio_chunks_total", "front") == 0


def test_a_door_that_always_listens_reports_a_dead_microphone(site, controller):
    site.start({"audio": {"always": True, "gap_seconds": 0.1}})
    problem = controller.problem("no audio")["problem"]
    assert problem.startswith("no audio arrives on vfstream/door/front/audio")
    assert "ACL" in problem


def test_nan_voids_the_visit_and_nothing_is_stored(site, controller):
    site.start({"audio": {"format": "f32le"}})
    controller.prompted()
    controller.send(np.where(np.arange(16000) == 5000, np.nan, tone("alice")).astype("<f4").tobytes())
    assert controller.event("decision")["reason"] == "audio_fault"
    assert controller.problem("NaN")["state"] == "fault"
    assert site.people.undo_adaptation("alice") == 0


def test_a_stream_that_stops_ends_the_answer_with_every_sample_heard(site, controller):
    site.start({"challenge": "none", "audio": {"gap_seconds": 0.3}})
    controller.claim()
    controller.send(pcm(tone("alice", 0.3)), size=9600)
    assert controller.event("decision")["reason"] == "too_short"
    assert site.engine.attempts[0].samples == 4800


@pytest.mark.parametrize(("declared", "real"), [(48000, 44100), (16000, 32000), (16000, 48000)])
def test_a_wrong_rate_is_never_accepted_and_the_status_names_it(site, controller, monkeypatch, declared, real):
    # Chunks are stamped as a device of the real rate would send them, so that the test needs no real time.
    push, clock = AudioSubscription.feed, itertools.count()
    monkeypatch.setattr(AudioSubscription, "feed", lambda self, payload, _: push(self, payload, next(clock) * 0.02))
    monkeypatch.setattr(AudioSubscription, "_check_gap", lambda self: None)
    site.start({"audio": {"rate": declared}})
    controller.prompted()
    controller.send(pcm(np.concatenate([np.zeros(2 * real), tone("alice", 1, real)])), size=real // 25)
    assert controller.event("decision")["reason"] == "audio_fault"
    assert f"not {declared}" in controller.problem(f"about {real} samples a second")["problem"]


def test_a_named_pipe(site, controller):
    os.mkfifo(site.folder / "fifo")
    site.start({"audio": {"source": "pipe", "path": "fifo"}})
    controller.prompted()
    (site.folder / "fifo").write_bytes(pcm(tone("alice")))
    assert controller.event("decision")["reason"] == "match"


def test_a_named_pipe_that_is_made_anew(site, controller):
    os.mkfifo(fifo := site.folder / "fifo")
    site.start({"audio": {"source": "pipe", "path": "fifo"}})
    prompt = controller.prompted()
    fifo.unlink()
    os.mkfifo(fifo)
    assert controller.decision(prompt["id"])["reason"] == "audio_fault"
    with fifo.open("wb", 0) as writer:  # waits for a reader
        controller.prompted()
        writer.write(pcm(tone("alice")))
        assert controller.event("decision")["reason"] == "match"


@pytest.mark.parametrize("held", [">/dev/null", "2>/dev/null"])
def test_a_program_is_started_again_though_its_child_holds_a_pipe(site, held):
    starts, children = site.folder / "starts", site.folder / "children"
    script = f"setsid sleep 100 {held} & echo $! >>{children}; printf 'xx'; echo >>{starts}"
    node = site.start({"audio": {"source": "pipe", "command": ["sh", "-c", script], "gap_seconds": 0.1}})
    try:
        wait_until(lambda: starts.exists() and len(starts.read_text()) >= 2)
    finally:
        node.stop()
        for child in children.read_text().split():
            with suppress(ProcessLookupError):
                os.kill(int(child), signal.SIGKILL)
    assert node.count("audio_chunks_total", "front") >= 1


def test_a_program_that_fails_is_named_without_its_password_and_started_again(site, controller):
    fifo = site.folder / "fifo"
    script = f"test -p {fifo} && exec cat {fifo}; echo rtsp://me:secret@camera: refused >&2"
    site.start({"audio": {"source": "pipe", "command": ["sh", "-c", script]}})
    assert controller.problem("refused")["problem"] == "sh: <address> refused"
    os.mkfifo(fifo)
    with fifo.open("wb", 0) as camera:
        controller.prompted()
        camera.write(pcm(tone("alice")))
        assert controller.event("decision")["reason"] == "match"
        controller.prompted()
    assert controller.event("decision")["reason"] == "audio_fault"


def capture_process():
    for task in Path("/proc/self/task").iterdir():
        with suppress(OSError):
            for child in (task / "children").read_text().split():
                if b"capture.py" in Path(f"/proc/{child}/cmdline").read_bytes():
                    return int(child)
    return None


def test_a_microphone_that_appears_late_then_hangs_and_comes_back_at_another_index(site, controller, plug):
    (silence := site.folder / "silence.raw").write_bytes(bytes(96000 * 100))
    (speech := site.folder / "speech.raw").write_bytes(pcm(tone("alice", 100, 48000)))
    node = site.start({"audio": {"source": "microphone", "device": "doormic", "rate": 48000, "gap_seconds": 2}})
    assert "vfstream devices" in controller.problem("No input device")["problem"]
    plug(silence)
    wait_until(lambda: node.count("audio_chunks_total", "front"))

    controller.prompted()
    plug(speech, before='pcm.another { type null; hint.description "takes the first index" }')
    os.kill(capture_process(), signal.SIGSTOP)  # as when callbacks just stop
    assert controller.event("decision")["reason"] == "audio_fault"
    assert "unplugged" in site.audit()[-1].detail
    chunks = node.count("audio_chunks_total", "front")
    wait_until(lambda: node.count("audio_chunks_total", "front") > chunks)
    assert controller.refused() == "match"


def test_a_microphone_is_read_bit_for_bit(tmp_path, plug):
    samples = np.random.default_rng(0).integers(-9000, 9000, 32000).astype("<i2")
    (tmp_path / "in.raw").write_bytes(samples.tobytes())
    plug(tmp_path / "in.raw")
    with record_microphone("doormic") as microphone:
        heard = np.concatenate([microphone.read() for _ in range(10)])
    assert np.array_equal(heard * 32768, samples[: len(heard)])


FUSSY_DEVICE = """
class PortAudioError(Exception): ...
def query_devices(*_): return {"index": 3, "default_samplerate": 48000.0, "max_input_channels": 2}
class RawInputStream:
    def __init__(self, rate, blocksize, channels, **_):
        if (rate, channels) != (48000, 2): raise PortAudioError("Invalid sample rate")
        self.samplerate, self.blocksize, self.channels, self.file = rate, blocksize, 2, open(__file__ + ".raw", "rb")
    def __enter__(self): return self
    def __exit__(self, *_): ...
    def read(self, frames): return (data := self.file.read(4 * frames)), not data
"""


def test_a_microphone_with_only_48_khz_stereo_that_then_overflows(tmp_path, monkeypatch):
    """ALSA's virtual devices take any rate and never overflow, so this one stands in for sounddevice."""
    (tmp_path / "sounddevice.py").write_text(FUSSY_DEVICE)
    (tmp_path / "sounddevice.py.raw").write_bytes(pcm(np.outer(tone("alice", 0.4, 48000), [0, 1])))
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with record_microphone() as microphone:
        assert np.abs(np.concatenate([microphone.read(), microphone.read()]) - tone("alice", 0.32))[99:].max() < 0.001
        with pytest.raises(VfstreamError, match="overflow"):
            microphone.read()


@pytest.mark.usefixtures("mosquitto")
def test_a_command_can_record_a_door(site, controller):
    with record_door(load_config(site.write()), "front") as door:
        controller.speak("alice")
        assert pcm(door.read()) == pcm(tone("alice", 0.16))
        site.broker.kill()
        with pytest.raises(VfstreamError, match="broker"):
            [door.read() for _ in range(9)]


def test_a_recording_and_the_level_in_the_daemons_own_process(site):
    node = site.start()

    async def read():
        door = node.daemon.doors["front"]
        with record(door.source) as recording:
            door.source.feed(pcm(tone("alice", 0.16)))
            return await recording.read(), door.view().level_db

    samples, level = node.run(read())
    assert (pcm(samples), round(level)) == (pcm(tone("alice", 0.16)), -23)
