"""Files as phones, browsers, cameras and recorders write them."""

import os
import socket
import struct
import threading

import numpy as np
import pytest
import soundfile
import soxr
from media import Pipe, encoded, muxed
from scipy.signal import correlate

from vfstream.demo.voices import OWNER
from vfstream.errors import VfstreamError
from vfstream.sources.files import read_audio, read_checked

SPEECH = OWNER.say("52860").samples
PCM = np.round(SPEECH * 32768).astype("<i2")
EXACT = PCM / np.float32(32768)


def at(rate, samples=SPEECH):
    return soxr.resample(samples, 16000, rate)


@pytest.fixture(params=["file"])
def read(request, tmp_path):
    def read(data):
        path = tmp_path / "recording"
        path.unlink(missing_ok=True)
        if request.param == "pipe":
            os.mkfifo(path)
            threading.Thread(target=path.write_bytes, args=[data]).start()
        else:
            path.write_bytes(data)
        return read_audio(path)

    return read


also_from_a_pipe = pytest.mark.parametrize("read", ["file", "pipe"], indirect=True)


def assert_holds(samples, speech=SPEECH):
    """All of it, give or take a codec's delay."""
    assert abs(len(samples) - len(speech)) < 0.2 * 16000
    assert correlate(samples, speech).max() > 0.85 * np.linalg.norm(samples) * np.linalg.norm(speech)


@pytest.mark.parametrize(
    ("container", "codec", "rate", "extra"),
    [
        ("ipod", "aac", 44100, {}),
        ("ipod", "alac", 48000, {}),
        ("mp4", "aac", 48000, {"video": "mpeg4"}),
        ("mov", "pcm_s16be", 48000, {"video": "mpeg4"}),
        ("3gp", "aac", 16000, {}),
        ("matroska", "libopus", 16000, {"video": "mpeg4"}),
        ("avi", "libmp3lame", 22050, {"video": "mpeg4"}),
        ("mpegts", "ac3", 48000, {"video": "mpeg2video"}),
        ("flv", "aac", 44100, {}),
        ("wv", "wavpack", 16000, {}),
        ("mp3", "libmp3lame", 44100, {"video": "png", "cover": True}),
        ("flac", "flac", 16000, {"video": "png", "cover": True}),
        ("mp4", "aac", 44100, {"video": "png", "cover": True}),
    ],
)
def test_containers_with_and_without_pictures(read, container, codec, rate, extra):
    assert_holds(read(muxed(at(rate), rate, container, codec, **extra)))


@also_from_a_pipe
@pytest.mark.parametrize(
    ("container", "codec", "options"),
    [
        ("webm", "libopus", None),
        ("mp3", "libmp3lame", None),
        ("adts", "aac", None),
        ("flac", "flac", None),
        ("wav", "pcm_s16le", None),
        ("ogg", "libopus", None),
        ("mp4", "aac", {"movflags": "frag_keyframe+empty_moov"}),
    ],
)
def test_files_that_were_written_to_a_pipe_have_no_length(read, container, codec, options):
    assert_holds(read(muxed(at(48000), 48000, container, codec, file=Pipe(), options=options)))


@pytest.mark.parametrize(
    ("container", "subtype", "endian"),
    [
        *((container, "PCM_16", None) for container in ("RF64", "W64", "AIFF", "AU", "CAF", "NIST", "IRCAM", "VOC")),
        *(("WAV", subtype, endian) for subtype in ("PCM_24", "PCM_32", "FLOAT", "DOUBLE") for endian in (None, "BIG")),
        *(("NIST", subtype, None) for subtype in ("ULAW", "ALAW", "PCM_S8", "PCM_24")),
        *(("WAV", subtype, None) for subtype in ("PCM_U8", "ALAW", "IMA_ADPCM")),
        ("WAV", "PCM_16", "BIG"),
        ("NIST", "PCM_16", "BIG"),
        ("FLAC", "PCM_S8", None),
    ],
)
def test_the_samples_are_those_of_libsndfile(read, tmp_path, container, subtype, endian):
    samples = read(encoded(SPEECH, 16000, subtype, container, endian))
    np.testing.assert_allclose(samples, soundfile.read(tmp_path / "recording")[0], atol=0.008 * ("8" in subtype) + 1e-7)


def test_24_bits_in_32(read):
    data = bytearray(encoded(EXACT, subtype="PCM_32"))
    struct.pack_into("<H", data, 34, 24)
    assert np.array_equal(read(data), EXACT)


@also_from_a_pipe
@pytest.mark.parametrize("declared", [0, 2, 32000, 0x7FFFFFFF - 37, 0xFFFFFFFF - 36])
def test_a_wav_is_read_to_its_end_whatever_length_it_declares(read, declared):
    data = bytearray(encoded(PCM))
    struct.pack_into("<I", data, 4, declared + 36)
    struct.pack_into("<I", data, 40, declared)
    assert np.array_equal(read(data), EXACT)


@also_from_a_pipe
@pytest.mark.parametrize("name", [b"LIST", b"id3 ", b"cue ", b"iXML"])
def test_tags_after_a_wavs_samples_are_not_audio(read, name):
    data = bytearray(encoded(PCM) + name + struct.pack("<I", 4000) + b"INFO" + bytes(range(1, 223)) * 18)
    struct.pack_into("<I", data, 4, len(data) - 8)
    assert np.array_equal(read(data), EXACT)


def test_wav_chunks_that_were_saved_one_after_another(read):
    assert np.array_equal(read(b"".join(map(encoded, np.array_split(PCM, 7)))), EXACT)


@pytest.mark.parametrize(
    "links",
    [
        [("VORBIS", 16000, 1)] * 2,
        [("OPUS", 48000, 1)] * 3,
        [("VORBIS", 16000, 1), ("VORBIS", 44100, 1)],
        [("VORBIS", 44100, 2), ("VORBIS", 16000, 1)],
        [("OPUS", 48000, 1), ("OPUS", 48000, 2), ("VORBIS", 22050, 1)],
    ],
)
def test_each_link_of_a_chained_ogg_may_have_its_own_format(read, links):
    parts = [encoded(np.outer(at(rate), np.ones(channels)), rate, codec, "OGG") for codec, rate, channels in links]
    for samples in np.array_split(read(b"".join(parts)), len(links)):
        assert_holds(samples)


def test_mp3_files_that_were_joined(read):
    parts = [muxed(at(rate), rate, "mp3", "libmp3lame") for rate in (44100, 22050)]
    for samples in np.array_split(read(b"".join(parts)), 2):
        assert_holds(samples)


@pytest.mark.parametrize(
    ("container", "codec"),
    [("wav", "pcm_s24le"), ("flac", "flac"), ("ogg", "libopus"), ("mp3", "libmp3lame"), ("webm", "libopus")],
)
def test_a_file_that_was_cut_off_is_read_as_far_as_it_goes(read, container, codec):
    data = muxed(at(48000, np.tile(SPEECH, 2)), 48000, container, codec)
    samples = read(data[: len(data) * 3 // 4 + 1])
    assert len(samples) < 2 * len(SPEECH)
    assert_holds(samples[: len(SPEECH)])


def test_a_video_without_sound_says_so(read):
    with pytest.raises(VfstreamError, match="no audio in it"):
        read(muxed(None, 0, "mp4", None, video="mpeg4"))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("list.m3u8", "#EXTM3U\n#EXT-X-TARGETDURATION:9\n#EXTINF:9,\n{target}\n#EXT-X-ENDLIST\n"),
        ("list.wav", "ffconcat version 1.0\nfile '{target}'\n"),
    ],
)
def test_a_playlist_opens_nothing(tmp_path, monkeypatch, name, text):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "other.wav").write_bytes(encoded(PCM))
    with socket.create_server(("127.0.0.1", 0)) as server:
        for target in ("other.wav", f"http://127.0.0.1:{server.getsockname()[1]}/other.wav"):
            (tmp_path / name).write_text(text.format(target=target))
            with pytest.raises(VfstreamError, match="cannot be read as audio"):
                read_audio(name)
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


@pytest.mark.parametrize(("offset", "rate"), [(0.8, 16000), (-0.8, 48000), (0.02, 8000), (50, 44100)])
def test_an_offset_of_any_size_is_removed(read, offset, rate):
    speech = at(rate) / 10
    clean, shifted = (read(encoded(speech + shift, rate, "FLOAT")) for shift in (0, offset))
    assert np.abs(shifted - clean).max() < 0.01 * np.abs(clean).max()


@pytest.mark.parametrize("first", [0, 1])
@pytest.mark.parametrize("other", ["hum", "buzz", "hiss", "clicks", "beeps"])
def test_the_channel_with_speech_is_taken_though_another_is_louder(read, other, first):
    time = np.arange(len(PCM)) / 16000
    noise = {
        "hum": np.sin(2 * np.pi * 50 * time) + 0.3 * np.sin(2 * np.pi * 150 * time),
        "buzz": sum(np.sin(2 * np.pi * 60 * k * time) / k for k in range(1, 40)),
        "hiss": np.random.default_rng(0).normal(0, 0.5, len(PCM)),
        "clicks": np.arange(len(PCM)) % 16000 == 4000,
        "beeps": np.sin(2 * np.pi * 1000 * time) * (time % 1 < 0.5),
    }[other]
    stereo = np.roll(np.column_stack([EXACT / 8, 0.5 * noise]), first, axis=1)
    assert np.array_equal(read(encoded(stereo, subtype="FLOAT")), EXACT / 8)


@pytest.mark.parametrize("rate", [8000, 16000, 48000])
def test_overload_is_found_at_the_files_own_rate(tmp_path, rate):
    loud = 5 * at(rate) / np.abs(SPEECH).max()
    (path := tmp_path / "loud.flac").write_bytes(encoded((loud + 1) % 2 - 1, rate, container="FLAC"))
    assert "wrap" in read_checked(path)[1]
    path.write_bytes(encoded(loud / 6, rate, container="FLAC"))
    assert read_checked(path)[1] is None
