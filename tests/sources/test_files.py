import os
import threading
import tracemalloc

import numpy as np
import pytest
import soundfile

from vfstream.errors import VfstreamError
from vfstream.sources.files import read_audio, read_blocks


def chord(rate, seconds=5):
    time = np.arange(int(rate * seconds)) / rate
    return sum(0.1 * np.sin(2 * np.pi * hertz * time) for hertz in (220, 710, 1900)) * np.hanning(len(time))


def error_db(samples, reference):
    assert len(samples) == len(reference)
    return 10 * np.log10(np.sum((samples - reference) ** 2) / np.sum(reference**2))


@pytest.mark.parametrize(
    ("container", "subtype", "rate", "limit_db"),
    [
        ("WAV", "PCM_16", 16000, -60),
        ("WAV", "PCM_U8", 11025, -20),
        ("WAV", "ULAW", 8000, -30),
        ("WAVEX", "PCM_24", 96000, -60),
        ("WAV", "FLOAT", 44100, -60),
        ("FLAC", "PCM_24", 48000, -60),
        ("OGG", "VORBIS", 44100, -20),
        ("OGG", "OPUS", 48000, -20),
        ("MP3", "MPEG_LAYER_III", 44100, -20),
        ("NIST", "PCM_16", 16000, -60),
    ],
)
def test_every_format_gives_the_same_samples_whatever_the_file_is_called(tmp_path, container, subtype, rate, limit_db):
    path = tmp_path / "clip.raw"
    soundfile.write(path, chord(rate), rate, subtype, format=container)
    samples = read_audio(path)
    assert samples.dtype == np.float32
    assert error_db(samples, chord(16000)) < limit_db


def test_mp3_in_blocks_equals_mp3_in_one_read(tmp_path, capfd):
    path = tmp_path / "noise.mp3"
    soundfile.write(path, np.random.default_rng(0).normal(0, 0.1, 160000), 16000)
    np.testing.assert_allclose(read_audio(path), soundfile.read(path)[0], atol=1e-5)
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("gains", [(1, 1), (1, 0), (0, 1), (1, -1), (0, 0, 0.01, 1, 0, 0)])
def test_dead_and_inverted_channels_give_the_mono_samples(tmp_path, gains):
    mono = np.concatenate([np.zeros(48000), chord(16000)])
    offsets = 0.25 * (np.array(gains) == 0)
    soundfile.write(tmp_path / "clip.wav", np.outer(mono, gains), 16000, "FLOAT")
    assert error_db(read_audio(tmp_path / "clip.wav"), mono) < -100
    soundfile.write(tmp_path / "clip.wav", np.outer(mono, gains)[48000:] + offsets, 16000, "FLOAT")
    assert error_db(read_audio(tmp_path / "clip.wav"), mono[48000:]) < -100


def test_a_pipe_is_read(tmp_path):
    soundfile.write(tmp_path / "clip.wav", chord(16000), 16000)
    os.mkfifo(tmp_path / "pipe")
    threading.Thread(target=(tmp_path / "pipe").write_bytes, args=[(tmp_path / "clip.wav").read_bytes()]).start()
    assert error_db(read_audio(tmp_path / "pipe"), chord(16000)) < -60


def test_blocks_take_flat_memory(tmp_path):
    soundfile.write(tmp_path / "long.flac", np.zeros(8000 * 600, np.int16), 8000)
    tracemalloc.start()
    length = sum(map(len, read_blocks(tmp_path / "long.flac")))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert length == 16000 * 600
    assert peak < 2_000_000


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda path: None, "No such file"),
        (lambda path: path.mkdir(), "Is a directory"),
        (lambda path: path.write_bytes(b""), "cannot be read as audio"),
        (lambda path: path.write_text("not audio" * 99), "cannot be read as audio"),
        (lambda path: soundfile.write(path, np.zeros(0), 16000), "no samples"),
        (lambda path: soundfile.write(path, np.zeros(99), 100), "100 Hz"),
        (lambda path: soundfile.write(path, np.zeros((9, 65)), 16000), "65 channels"),
        (lambda path: soundfile.write(path, np.zeros(48000), 8000), "limit of 5 seconds"),
    ],
)
def test_errors_name_the_file_and_the_cause(tmp_path, make, cause):
    make(tmp_path / "bad.wav")
    with pytest.raises(VfstreamError, match=rf"bad\.wav: .*{cause}"):
        read_audio(tmp_path / "bad.wav", max_seconds=5)


@pytest.mark.parametrize("suffix", ["wav", "flac", "ogg", "mp3"])
def test_a_damaged_file_is_read_or_refused_by_name(tmp_path, suffix):
    path, random, refusals = tmp_path / f"clip.{suffix}", np.random.default_rng(1), []
    soundfile.write(path, chord(16000, 1), 16000)
    whole = np.fromfile(path, np.uint8)
    for _ in range(40):
        damaged = whole[: random.integers(1, len(whole))].copy()
        damaged[random.integers(0, min(len(damaged), 100), 3)] = random.integers(0, 256, 3)
        damaged.tofile(path)
        try:
            read_audio(path)
        except VfstreamError as error:
            refusals.append(str(error))
    assert refusals
    assert all(refusal.startswith(str(path)) for refusal in refusals)
