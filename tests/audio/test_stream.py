"""Wire formats, against libsndfile."""

import io
import struct
from contextlib import suppress

import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st

from vfstream.audio.floor import BLOCK
from vfstream.audio.pace import Pace
from vfstream.audio.pcm import Format, decode
from vfstream.audio.resample import resample
from vfstream.audio.stream import Stream
from vfstream.errors import VfstreamError
from vfstream.sources.files import read_audio

MONO = Format("s16le", 16000, 1)
SUBTYPES = {"s16le": "PCM_16", "s24le": "PCM_24", "s32le": "PCM_32", "f32le": "FLOAT"}
SUBTYPES |= {"u8": "PCM_U8", "mulaw": "ULAW", "alaw": "ALAW"}
PCM = (3000 * np.sin(np.arange(8000) / 7.3)).astype("<i2")
SIGNAL = PCM / np.float32(32768)


def encoded(samples, subtype="PCM_16", rate=16000, container="WAV"):
    file = io.BytesIO()
    soundfile.write(file, samples, rate, subtype, "LITTLE" if container == "RAW" else None, container)
    return file.getvalue()


def through(payloads, pcm_format=MONO):
    stream = Stream(pcm_format)
    blocks = [block for payload in payloads if (block := stream.push(payload)) is not None]
    assert all(len(block) % BLOCK == 0 for block in blocks)
    return np.concatenate([*blocks, stream.end()])


def cut(data, size):
    return [data[start : start + size] for start in range(0, len(data), size)]


@pytest.mark.parametrize("encoding", ["u8", "mulaw", "alaw"])
def test_every_byte_has_the_value_that_libsndfile_gives(encoding):
    data = bytes(range(256))
    options = {"samplerate": 8000, "channels": 1, "format": "RAW", "subtype": SUBTYPES[encoding]}
    assert np.array_equal(decode(data, Format(encoding, 8000, 1))[:, 0], soundfile.read(io.BytesIO(data), **options)[0])


@pytest.mark.parametrize("container", ["WAV", "WAVEX", "RAW"])
@pytest.mark.parametrize("encoding", SUBTYPES)
def test_each_format_decodes(encoding, container):
    payload = encoded(SIGNAL, SUBTYPES[encoding], container=container)
    pcm_format = Format(encoding, 16000, 1) if container == "RAW" else MONO
    assert np.abs(through([payload], pcm_format) - SIGNAL).max() < 0.01


@given(st.integers(1, 7000), st.sampled_from([8000, 16000, 44100]))
def test_chunks_may_end_in_the_middle_of_a_sample(size, rate):
    assert np.array_equal(through(cut(PCM.tobytes(), size), MONO._replace(rate=rate)), resample(SIGNAL, rate))


def test_a_stream_may_be_joined_in_the_middle_of_a_sample():
    assert np.array_equal(through(cut(PCM.tobytes(), 641)[1:]), SIGNAL[321:])


@pytest.mark.parametrize("size", [333, 641])
def test_8_bits_widened_to_16_are_read_from_any_chunk(size):
    wide = PCM & ~255
    chunks = cut(wide.tobytes(), size)
    assert np.array_equal(through(chunks) * 32768, wide)
    assert np.array_equal(through(chunks[1:]) * 32768, wide[size // 2 : -1])


@pytest.mark.parametrize("channels", [1, 2])
@pytest.mark.parametrize("level", [0.01, 1, 3])
def test_24_bits_in_32_with_a_zero_top_byte(tmp_path, channels, level):
    words = np.outer(np.round(SIGNAL * level * 2**23), [0, 1][-channels:]).astype("<i4")
    raw, pcm_format = (words & 0xFFFFFF).tobytes(), Format("s32le", 16000, channels)
    header = bytearray(encoded(words, "PCM_32")[:44])
    for header[34] in (24, 32):
        (path := tmp_path / "i2s.wav").write_bytes(header + raw)
        for samples in read_audio(path), through([path.read_bytes()]), through(cut(raw, 641), pcm_format):
            assert np.array_equal(samples * 2**23, words[:, -1])


@pytest.mark.parametrize("offset", [10, 128, 250])
def test_quiet_audio_with_an_offset_is_not_taken_for_a_zero_top_byte(offset):
    noise = np.random.default_rng(0).normal(0, np.linspace(0, 60, 160000))
    assert np.abs(through([(offset + noise).astype("<i2").tobytes()])).max() < 0.02


def test_a_block_is_ready_with_the_chunk_that_completes_it():
    stream = Stream(MONO)
    ready = [index + 1 for index, chunk in enumerate(cut(PCM.tobytes(), 640)) if stream.push(chunk) is not None]
    assert ready == [8, 16, 24]


@pytest.mark.parametrize("declared", [0, 100, 4096, 2**32 - 1])
def test_wav_chunks_are_read_by_their_real_length(declared):
    chunks = [bytearray(encoded(part)) for part in cut(SIGNAL, 256)]
    for chunk in chunks:
        struct.pack_into("<I", chunk, 4, declared)
        struct.pack_into("<I", chunk, 40, declared)
    assert np.array_equal(through(map(bytes, chunks)), SIGNAL)


def test_tags_after_the_samples_are_not_audio():
    assert np.array_equal(through([encoded(SIGNAL) + b"LIST\4\0\0\0INFO"]), SIGNAL)


@pytest.mark.parametrize("live", [0, 1])
def test_stereo_with_a_dead_channel_is_mono(live):
    stereo = np.zeros((len(PCM), 2), "<i2")
    stereo[:, live] = PCM
    assert np.array_equal(through(cut(stereo.tobytes(), 1280), MONO._replace(channels=2)), SIGNAL)


@pytest.mark.parametrize(
    ("payloads", "cause"),
    [
        ([encoded(np.full(BLOCK, np.nan), "FLOAT")], "NaN"),
        ([encoded(SIGNAL)[:30]], "broken header"),
        ([encoded(SIGNAL, "IMA_ADPCM")], "not supported"),
        ([encoded(SIGNAL, rate=100)], "sample rate"),
        ([encoded(SIGNAL), encoded(SIGNAL, rate=8000)], "two devices"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_faults_name_their_cause(payloads, cause):
    with pytest.raises(VfstreamError, match=cause):
        through(payloads)


@settings(max_examples=500)
@given(st.lists(st.tuples(st.integers(0, 90), st.integers(0, 255)), max_size=6), st.integers(0, 600), st.booleans())
def test_a_damaged_wav_chunk_gives_finite_samples_or_a_clear_error(changes, length, extensible):
    payload = bytearray(encoded(SIGNAL[:256], container="WAVEX" if extensible else "WAV"))
    for position, value in changes:
        payload[position] = value
    with suppress(VfstreamError):
        assert np.isfinite(through([bytes(payload[:length])] * 2)).all()


@pytest.mark.parametrize(
    ("declared", "speed", "stall", "seen"),
    [
        (16000, 48000, 0, 48000),
        (16000, 8000, 0, 8000),
        (48000, 44100, 0, 44100),
        (48000, 48000, 0, None),
        (48000, 48000, 0.17, None),
        (16000, 14500, 0, None),
        (16000, 1e6, 0, None),
    ],
)
def test_pace_names_a_steady_wrong_rate_and_ignores_stalls_and_bursts(declared, speed, stall, seen):
    pace, jitter = Pace(), np.random.default_rng(0).uniform(0, 0.01, 14)
    for block in range(14):
        frames = block * declared * 16 // 100 * max(1, speed // declared if speed < 1e6 else 1)
        pace.record(frames, frames / speed + jitter[block] + stall * (block > 6))
    assert pace.rate(declared) in ([seen] if seen else [None, declared])


def test_parts_of_blocks_come_on_request_and_whole_ones_keep_their_places():
    stream, sizes = Stream(MONO), [BLOCK] * 8 + [BLOCK // 4] * 2 + [BLOCK] * 15
    given = [stream.push(chunk, size) for chunk, size in zip(cut(PCM.tobytes(), 640), sizes, strict=True)]
    parts = [part for part in given if part is not None]
    assert list(map(len, parts)) == [BLOCK, BLOCK // 4, 3 * BLOCK // 4, BLOCK]
    assert np.array_equal(np.concatenate([*parts, stream.end()]), SIGNAL)
