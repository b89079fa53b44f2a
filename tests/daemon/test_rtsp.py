"""Doorbells, against a real RTSP server."""

import itertools
import json
import os
import re
import signal
import socket
import socketserver
import struct
import subprocess
import threading
import time
from contextlib import suppress

import av
import psutil
import pytest
from media import audio_frame, encoded
from servers import free_port, require_program, wait_until
from tones import tone

from vfstream.config import load_config
from vfstream.errors import VfstreamError

PASSWORD = "s3cret@(#)"
IN_URL = "s3cret%40(%23)"


class Doorbell:
    """MediaMTX, and a thread that publishes alice's tone to it in real time."""

    def __init__(self, folder):
        self._program, self.port = require_program("mediamtx"), free_port()
        self._config = folder / "mediamtx.yml"
        users = [
            {"user": "any", "permissions": [{"action": "publish"}]},
            {"user": "door", "pass": PASSWORD, "permissions": [{"action": "read"}]},
        ]
        settings = {"rtspAddress": f"127.0.0.1:{self.port}", "rtspTransports": ["tcp"], "authInternalUsers": users}
        others = dict.fromkeys(("rtmp", "hls", "webrtc", "srt"), False)
        self._config.write_text(json.dumps(settings | others | {"paths": {"all_others": None}}))
        self.process = self._thread = None

    def url(self, login=f"door:{IN_URL}", path="bell"):
        return f"rtsp://{login}@127.0.0.1:{self.port}/{path}"

    def start(self, codec="pcm_mulaw", rate=8000):
        self.process = subprocess.Popen(
            [self._program, self._config], stdout=subprocess.DEVNULL, cwd=self._config.parent
        )
        wait_until(self._listening)
        self._thread = threading.Thread(target=self._publish, args=[codec, rate], daemon=True)
        self._thread.start()

    def stop(self):
        if self.process:
            self.process.kill()
            self.process.wait()
            self._thread.join()

    def _listening(self):
        assert self.process.poll() is None
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def _publish(self, codec, rate):
        url, began = f"rtsp://127.0.0.1:{self.port}/bell", time.monotonic()
        with suppress(av.FFmpegError), av.open(url, "w", "rtsp", {"rtsp_transport": "tcp"}) as output:
            stream = output.add_stream(codec, rate, layout="mono")
            for index in range(1 << 30):
                frame = audio_frame(tone("alice", 0.04, rate), rate)
                frame.pts = index * frame.samples
                output.mux(stream.encode(frame))
                time.sleep(max(0, began + 0.04 * index - time.monotonic()))
                if self.process.poll() is not None:
                    return


@pytest.fixture
def doorbell(tmp_path):
    yield (doorbell := Doorbell(tmp_path))
    doorbell.stop()


def wait_for_audio(node):
    chunks = node.count("audio_chunks_total", "front")
    wait_until(lambda: node.count("audio_chunks_total", "front") > chunks)


@pytest.mark.parametrize(("codec", "rate"), [("aac", 16000), ("aac", 44100), ("pcm_mulaw", 8000), ("pcm_alaw", 8000)])
def test_a_visit_through_a_doorbell(site, controller, doorbell, codec, rate):
    doorbell.start(codec, rate)
    wait_for_audio(site.start({"audio": {"source": "rtsp", "url": doorbell.url()}}))
    assert (controller.refused("alice"), controller.refused("bob")) == ("match", "no_match")


class CameraThatNeedsItsVideo(socketserver.StreamRequestHandler):
    """Answers every request, but plays only if both of its tracks were set up."""

    DESCRIPTION = (
        "v=0\r\ns=camera\r\nt=0 0\r\nm=video 0 RTP/AVP 96\r\na=rtpmap:96 H264/90000\r\na=control:video\r\n"
        "m=audio 0 RTP/AVP 8\r\na=control:audio\r\n"
    )

    def handle(self):
        tracks = 0
        while request := b"".join(itertools.takewhile(bytes.strip, self.rfile)).decode():
            body = self.DESCRIPTION if request.startswith("DESCRIBE") else ""
            echoed = "".join(re.findall(r"(?:CSeq|Transport):.*\n", request))
            self.wfile.write(
                f"RTSP/1.0 200 OK\r\n{echoed}Session: 1\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode()
            )
            tracks += request.startswith("SETUP")
            if request.startswith("PLAY") and tracks == 2:
                with suppress(OSError):
                    self.play()
                return

    def play(self):
        audio, began = encoded(tone("alice", 0.04, 8000), 8000, "ALAW", "RAW"), time.monotonic()
        for index in itertools.count():
            for channel, kind, rate, payload in (0, 128 | 96, 90000, b"\x41" * 1000), (2, 8, 8000, audio):
                packet = struct.pack(">BBHII", 128, kind, index, index * rate // 25, channel) + payload
                self.wfile.write(struct.pack(">cBH", b"$", channel, len(packet)) + packet)
            time.sleep(max(0, began + 0.04 * index - time.monotonic()))


def test_a_camera_that_sends_no_audio_without_its_video(site, controller):
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), CameraThatNeedsItsVideo) as camera:
        camera.daemon_threads = True
        node = site.start({"audio": {"source": "rtsp", "url": f"rtsp://127.0.0.1:{camera.server_address[1]}/bell"}})
        camera.handle_request()
        wait_for_audio(node)
        assert controller.refused() == "match"


def test_it_comes_back_after_a_restart_and_after_a_hang(site, controller, doorbell):
    (site.folder / "camera").write_text(f"{PASSWORD}\n")
    audio = {"source": "rtsp", "url": doorbell.url("door"), "password_file": "camera", "gap_seconds": 3}
    node = site.start({"audio": audio})
    controller.problem("the camera: Connection refused")
    doorbell.start()
    wait_for_audio(node)
    os.kill(doorbell.process.pid, signal.SIGSTOP)
    controller.problem("the camera has sent no audio")
    doorbell.stop()
    doorbell.start("aac", 16000)
    wait_for_audio(node)
    assert controller.refused() == "match"


def test_the_password_shows_nowhere(site, controller, doorbell):
    doorbell.start()
    urls = {"front": doorbell.url(), "wrong": doorbell.url("door:s3cret"), "lost": doorbell.url(path="other")}
    doors = {name: {"audio": {"source": "rtsp", "url": url}} for name, url in urls.items()}
    site.write(doors.pop("front"), doors)
    node = site.spawn()
    controller.problem("refuses the user name or the password", "wrong")
    controller.problem("no stream at this path", "lost")
    wait_until(lambda: controller.refused() == "match")
    shown = [repr(load_config(site.path)), *(entry.detail for entry in site.audit()), *node.log]
    shown += [message.payload.decode() for message in controller.seen]
    for child in psutil.Process(node.process.pid).children():
        with suppress(psutil.Error):
            shown.append(str((child.cmdline(), child.environ().values())))
    assert "camera.py" in "".join(shown)
    assert "s3cret" not in "".join(shown)


def test_a_camera_that_never_answers_delays_neither_other_doors_nor_the_stop(site, controller):
    with socket.create_server(("127.0.0.1", 0)) as mute:
        url = f"rtsp://127.0.0.1:{mute.getsockname()[1]}/bell"
        node = site.start(doors={"bell": {"audio": {"source": "rtsp", "url": url}}})
        with mute.accept()[0] as connection:
            assert controller.visit() == "match"
            node.stop()
            assert b"".join(iter(lambda: connection.recv(4096), b"")).startswith(b"OPTIONS")


@pytest.mark.parametrize(
    ("audio", "words"),
    [
        ({}, "required"),
        ({"url": "http://door:s3cret@bell/"}, "write rtsp://"),
        ({"url": "file:///s3cret"}, "write rtsp://"),
        ({"url": "rtsp://door:s3cret/1@bell/"}, "password_file"),
        ({"url": "rtsp://door:12#s3cret@bell/"}, "password_file"),
        ({"url": "rtsp://door:s3cret@bell/", "password_file": "camera"}, "no password"),
        ({"url": "rtsp://door:s3cret@bell/", "rate": 8000}, "does not apply"),
    ],
)
def test_a_wrong_address_is_refused_without_being_repeated(tmp_path, audio, words):
    (path := tmp_path / "config.yaml").write_text(json.dumps({"doors": {"a": {"audio": {"source": "rtsp"} | audio}}}))
    with pytest.raises(VfstreamError, match=words) as error:
        load_config(path)
    assert "s3cret" not in str(error.value)
