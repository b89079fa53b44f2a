"""The signal check, the choice of a channel and the offset."""

import numpy as np
import pytest
import soxr
from hypothesis import given
from hypothesis import strategies as st
from media import encoded, muxed

from benchmarks.signal_faults import FAULTY, HEALTHY, streamed
from vfstream.audio import faults
from vfstream.audio.faults import SignalCheck, find_fault
from vfstream.audio.mono import MonoConverter
from vfstream.audio.offset import OffsetRemover
from vfstream.audio.pcm import Format
from vfstream.audio.stream import Stream
from vfstream.demo.voices import NEIGHBOUR, OWNER, STRANGER, hiss
from vfstream.errors import VfstreamError

VOICES = [take.samples / np.abs(take.samples).max() for take in (OWNER.say("52860"), STRANGER.say("19473"))]
VOICES.append((free := NEIGHBOUR.speech(1).samples) / np.abs(free).max())
SPEECH = VOICES[0]
TIME = np.arange(48000) / 16000


@pytest.mark.parametrize("name", HEALTHY)
def test_healthy_speech_is_not_flagged(name):
    assert [streamed(*HEALTHY[name](voice)) for voice in VOICES] == [None] * 3


@pytest.mark.parametrize(
    "samples",
    [
        np.zeros(48000),
        np.full(48000, 0.5),
        np.full(48000, np.nan),
        hiss(48000),
        np.random.default_rng(0).normal(0, 0.2, 48000),
        np.round(np.random.default_rng(0).normal(0, 0.3, 48000)) / 32768,
        np.sin(2 * np.pi * 50 * TIME),
        np.sin(2 * np.pi * 1000 * TIME),
        np.sin(2 * np.pi * 330 * TIME) * np.sin(2 * np.pi * TIME) ** 2,
        np.concatenate([np.zeros(30000), SPEECH, np.zeros(30000)]),
        SPEECH * 32768,
        np.where(np.arange(len(SPEECH)) % 9000 == 0, 1, SPEECH / 20),
        np.tanh(3 * SPEECH),
    ],
    ids=lambda _: "",
)
def test_silence_noise_tones_clicks_and_limiters_are_not_flagged(samples):
    assert streamed(samples.astype(np.float32), 16000) is None


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("clipped by 30 dB", "clipped"),
        ("the same, resampled", "clipped"),
        ("wrapped by 12 dB", "wrap"),
        ("big-endian", "big-endian"),
        ("quiet big-endian", "big-endian"),
        ("alaw as mulaw", "like A-law"),
        ("mulaw as alaw", "like µ-law"),
        ("mulaw as u8", "like µ-law"),
        ("mulaw as s16", "one byte"),
        ("u8 as s16", "one byte"),
        ("s24 as s16", "bits a sample"),
        ("s32 as s16", "bits a sample"),
        ("f32 as s16", "declared format"),
        ("Vorbis as s16", "compressed"),
        ("stereo as mono", "twice"),
        ("swapped pairs", "swapped"),
        ("half-wave rectified", "rectified"),
        ("full-wave rectified", "rectified"),
    ],
)
def test_each_fault_is_named(name, words):
    for voice in VOICES:
        assert words in (find_fault(*FAULTY[name](voice)) or "")


def test_a_wrong_format_shows_though_nobody_speaks():
    for name in ("big-endian", "alaw as mulaw", "mulaw as alaw", "s24 as s16", "mulaw as s16"):
        assert "declared format" in (find_fault(*FAULTY[name](hiss(16000))) or ""), name


def test_a_fault_is_forgotten_when_it_has_left_the_window():
    check = SignalCheck()
    check.push(np.clip(30 * SPEECH, -1, 1))
    assert check.fault() == faults.CLIPPED
    check.push(hiss(round(16000 * (faults.WINDOW_SECONDS + 0.1))))
    assert check.fault() is None


@given(st.integers(100, 90000), st.integers(1, 9), st.floats(3, 7))
def test_neither_chunk_size_nor_asking_changes_the_finding(size, every, gain):
    samples, whole, check = np.tile(np.clip(gain * SPEECH, -1, 1), 3), SignalCheck(), SignalCheck()
    whole.push(samples)
    for index, start in enumerate(range(0, len(samples), size)):
        check.push(samples[start : start + size])
        if index % (every * (1 + 5000 // size)) == 0:
            check.fault()
    assert check.fault() == whole.fault()


@given(st.integers(200, 30000), st.sampled_from([8000, 16000, 44100]))
def test_chunk_size_changes_neither_the_channel_nor_the_offset(size, rate):
    speech = soxr.resample(SPEECH[:32000], 16000, rate) / 20
    stereo = np.column_stack([0.5 * np.sin(np.arange(len(speech)) * 314 / rate), speech + 0.4]).astype(np.float32)
    whole, converter = MonoConverter(rate, 2).push(stereo, last=True), MonoConverter(rate, 2)
    parts = [converter.push(stereo[start : start + size]) for start in range(0, len(stereo), size)]
    assert np.array_equal(np.concatenate([*parts, converter.push(stereo[:0], last=True)]), whole)
    assert np.corrcoef(whole[:32000], SPEECH[: len(whole[:32000])])[0, 1] > 0.98


def test_a_stream_leaves_loud_hiss_for_the_channel_where_speech_begins():
    noise = np.random.default_rng(0).normal(0, 0.1, len(SPEECH))
    mono = MonoConverter(16000, 2).push(np.column_stack([noise, SPEECH / 20]).astype(np.float32), last=True)
    onset = np.argmax(np.abs(SPEECH) > 0.1)
    assert np.array_equal(mono[onset:], (SPEECH / 20)[onset:])


def test_an_offset_that_settles_or_jumps_is_followed():
    time = np.arange(len(SPEECH)) / 16000
    for offset in (0.8 * np.exp(-time / 0.7), 0.8 * (time > 0.1)):
        left = OffsetRemover(640).push((SPEECH / 10 + offset).astype(np.float32)) - SPEECH / 10
        assert np.abs(left[8000:]).max() < 0.1


@pytest.mark.parametrize(
    ("container", "codec", "name"),
    [("ogg", "libopus", "Ogg"), ("flac", "flac", "FLAC"), ("mp3", "libmp3lame", "MP3"), ("webm", "libopus", "WebM")],
)
def test_a_container_on_a_raw_stream_is_named(container, codec, name):
    with pytest.raises(VfstreamError, match=f"declared format: it is {name}"):
        Stream(Format("s16le", 16000, 1)).push(muxed(SPEECH, 16000, container, codec)[:640])


@pytest.mark.parametrize("container", ["WAV", "WAVEX"])
@pytest.mark.parametrize("channels", [1, 2])
def test_wav_chunks_with_24_bits_in_32(container, channels):
    chunk = bytearray(encoded(np.outer(SPEECH[:5120], np.ones(channels)), 16000, "PCM_32", container))
    chunk[34] = 24
    assert np.abs(Stream(Format("s16le", 16000, 1)).push(bytes(chunk)) - SPEECH[:5120]).max() < 1e-6
