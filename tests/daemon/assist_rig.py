"""Assist's side of Wyoming, and a recogniser, both through the library's own reader and writer."""

import socket
import socketserver
import threading
from contextlib import contextmanager, suppress

from rig import PATIENCE
from tones import pcm
from wyoming.event import Event, read_event, write_event

PCM_FORMAT = {"rate": 16000, "width": 2, "channels": 1}
ABOUT = {
    "name": "stand-in",
    "attribution": {"name": "", "url": ""},
    "installed": True,
    "description": "",
    "version": "",
}
TRANSCRIPT = {"text": "turn on the [kitchen] light", "language": "en"}


class Client:
    def __init__(self, port, source="127.0.0.1"):
        self.socket = socket.create_connection(("127.0.0.1", port), PATIENCE, (source, 0))
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.file = self.socket.makefile("rwb")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with self.socket, suppress(OSError):
            self.file.close()

    def send(self, kind, data=None, payload=None):
        write_event(Event(kind, data or {}, payload), self.file)

    def start(self):
        self.send("transcribe", {"language": "en"})
        self.send("audio-start", PCM_FORMAT)

    def audio(self, samples, rate=16000):
        data = pcm(samples)
        for start in range(0, len(data), 2048):
            self.send("audio-chunk", PCM_FORMAT | {"rate": rate}, data[start : start + 2048])

    def read(self):
        """None once the connection is closed."""
        with suppress(ConnectionResetError):
            return read_event(self.file)


def command(port, samples, rate=16000):
    """The reply to one utterance, sent as Home Assistant sends it."""
    with Client(port) as client:
        client.start()
        client.audio(samples, rate)
        client.send("audio-stop")
        return client.read()


class Server(socketserver.ThreadingTCPServer):
    """Calls `handle(event, send)` for each event, and closes the connection when that returns False."""

    daemon_threads = True

    def __init__(self):
        server, self.events = self, []

        class Handler(socketserver.StreamRequestHandler):
            disable_nagle_algorithm = True

            def handle(self):
                with suppress(OSError):
                    while event := read_event(self.rfile):
                        server.events.append(event)
                        if server.handle(event, self.send) is False:
                            return

            def send(self, kind, data=None, payload=None):
                with server.sending:
                    write_event(Event(kind, data or {}, payload), self.wfile)

        super().__init__(("127.0.0.1", 0), Handler)
        self.port, self.sending = self.server_address[1], threading.Lock()

    @contextmanager
    def running(self):
        with self:
            threading.Thread(target=self.serve_forever, args=[0.02]).start()
            try:
                yield self
            finally:
                self.shutdown()


class Recogniser(Server):
    """`reply` is what follows `audio-stop`."""

    def reply(self, send):
        send("transcript", TRANSCRIPT)

    def handle(self, event, send):
        if event.type == "describe":
            program = ABOUT | {"models": [ABOUT | {"languages": ["en", "de"]}], "supports_transcript_streaming": True}
            return send("info", {"asr": [program], "wake": [ABOUT | {"models": []}]})
        return self.reply(send) if event.type == "audio-stop" else None

    @property
    def audio(self):
        return b"".join(event.payload for event in self.events if event.type == "audio-chunk")


def assist_door(port, recogniser, **keys):
    audio = {"source": "wyoming", "port": port} | keys.pop("audio", {})
    return {"mode": "assist", "audio": audio, "speech_to_text": f"tcp://127.0.0.1:{recogniser.port}"} | keys
