"""The daemon and its console on a thread, and clients for them."""

import asyncio
import concurrent.futures
import http.client
import itertools
import json
import secrets
import threading
import time
from contextlib import contextmanager
from urllib.parse import urlencode

import numpy as np
from rates import BUILTIN_RATE
from websockets.sync.client import connect

from vfstream.access.lockout import Lockout, Strike
from vfstream.access.rules import Claim
from vfstream.demo.environment import DemoEnvironment
from vfstream.demo.voices import hiss
from vfstream.people.admin import Admin
from vfstream.web.server import serve

TIMEOUT = 60
ZONE = "Asia/Kathmandu"
"""Neither the machine's nor the browser's."""
HOSTILE = "<b>O'Neil</b>"
PANEL = "/api/panel/socket", "panel"


def door(**settings):
    """Long waits, so that a slow machine changes no outcome."""
    return {"allow": "all", "answer_seconds": 60, "audio": {"source": "panel", "gap_seconds": 60}} | settings


def store_door(**settings):
    """It takes its people from the store."""
    return {key: value for key, value in door(**settings).items() if key != "allow"}


def pcm(samples):
    return (samples * 32767).astype("<i2").tobytes()


class Console:
    """`front` has a panel that is its microphone, and `back` has neither."""

    def __init__(self, engine, folder, **web):
        self.environment = DemoEnvironment(engine, folder, BUILTIN_RATE)
        self.tokens = self.environment.secrets
        self._engine = engine
        self._settings = {
            "doors": {"front": door(), "back": door(audio={"gap_seconds": 30})},
            "lockout": {"failures": 100},
            "timezone": ZONE,
            "web": {"port": 0, "token_file": "console", "panels": {"front": {"token_file": "panel"}}} | web,
        }

    def __enter__(self):
        self._ready = concurrent.futures.Future()
        self._thread = threading.Thread(target=asyncio.run, args=[self._serve()])
        self._thread.start()
        self.url = self._ready.result(TIMEOUT)
        self.people = self.daemon.people
        return self

    def __exit__(self, *_):
        self.stop()

    def stop(self):
        if self._thread.is_alive():
            self._loop.call_soon_threadsafe(self._stop.set)
            self._thread.join()

    async def _serve(self):
        self._loop, self._stop = asyncio.get_running_loop(), asyncio.Event()
        try:
            async with self.environment.running({}, **self._settings) as self.daemon, serve(self.daemon) as server:
                self.server = server
                self._ready.set_result(server.url)
                await self._stop.wait()
        except Exception as error:
            self._ready.set_exception(error)

    def call(self, function, *args):
        self._loop.call_soon_threadsafe(function, *args)

    @property
    def admin(self):
        return Admin(self.people.store, self.daemon.config, "test")

    def claim(self, door_name, **fields):
        """As a reader or a controller would."""
        self.call(self.daemon.doors[door_name].session.claims.put, Claim(secrets.token_hex(8), **fields))

    def reload(self, web=(), **doors):
        self._settings["doors"] |= doors
        self._settings["web"] |= dict(web)
        config = self.environment.config(self.daemon.config.mqtt.port, {}, **self._settings)
        asyncio.run_coroutine_threadsafe(self.daemon.reload(config), self._loop).result(TIMEOUT)
        self.server.reload(self.environment.folder / "config.yaml", config)

    def enrol(self, name):
        """With the owner's voice."""
        self.people.enrol(name, self._engine.takes)

    def lock(self, kind, name):
        """For 15 minutes, the longest backoff."""
        strikes, policy = (Strike(time.time(), "front", tries=0),) * 700, self.daemon.config.lockout.policy
        self.people.store.lockouts.update(kind, name, lambda _: policy.add(kind, Lockout(strikes=strikes), strikes[0]))

    def audit(self, **filters):
        return list(self.people.store.audit.entries(**filters))

    def request(self, path, body=None, *, token="console", method=None, **headers):
        """The status and the text. `token` is a key of `tokens`, or the token itself."""
        if token:
            headers["Authorization"] = f"Bearer {self.tokens.get(token, token)}"
        data = json.dumps(body) if isinstance(body, dict) else body
        connection = http.client.HTTPConnection(self.url.host, self.url.port, timeout=TIMEOUT)
        try:
            connection.request(method or ("GET" if body is None else "POST"), path, data, headers)
            response = connection.getresponse()
            self.headers = response.headers
            return response.status, response.read().decode()
        finally:
            connection.close()

    def get(self, route, body=None, **query):
        """The answer to a request that must succeed."""
        status, text = self.request(f"/api/{route}?{urlencode(query, doseq=True)}", body)
        assert status == 200, text
        return json.loads(text)

    @contextmanager
    def socket(self, path, token="console", **options):
        protocols = ["vfstream", f"token.{self.tokens.get(token, token).encode().hex()}"]
        url = str(self.url.with_scheme("ws").origin()) + path
        with connect(url, subprotocols=protocols, proxy=None, open_timeout=TIMEOUT, max_queue=None, **options) as ws:
            yield Page(ws)


class Page:
    """What a page's script does with its socket."""

    def __init__(self, socket):
        self.socket = socket
        self.seen = []

    def tell(self, kind, **fields):
        self.socket.send(json.dumps({"type": kind, **fields}))

    def next(self, *kinds):
        deadline = time.monotonic() + TIMEOUT
        while True:
            self.seen.append(message := json.loads(self.socket.recv(deadline - time.monotonic())))
            if message["type"] in kinds:
                return message
            assert message["type"] != "error", message

    def speak(self, samples):
        for chunk in np.array_split(samples, 4):
            self.socket.send(pcm(chunk))

    def record(self, samples):
        self.tell("record")
        self.speak(samples)
        self.tell("stop")

    def visit(self, speaker, voice, **claim):
        """The word that the panel ends on."""
        self.tell("claim", speaker=speaker, **claim)
        return self.follow(voice)

    def follow(self, voice):
        takes = itertools.cycle([3, 4])
        while (message := self.next("visit", "result"))["type"] == "visit":
            if message["phase"] == "listening":
                self.speak(answer(voice, message["digits"], next(takes)))
        return message["word"]


def answer(voice, digits, take=3):
    """With a pause after it that ends any answer."""
    return np.concatenate([voice.say(digits, take).samples, hiss(48000)])
