"""The real daemon on a real Mosquitto, and doors that stream to it in real time."""
# mypy: disable-error-code="no-untyped-call, import-untyped"

import heapq
import json
import socket
import sys
import time
import urllib.request
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import count
from pathlib import Path
from typing import Any, cast

import psutil
from paho.mqtt import client as mqtt
from paho.mqtt.enums import CallbackAPIVersion
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.corpus import vfstream
from benchmarks.speed import service
from benchmarks.speed.bench import Bench, Installation
from tests.servers import Mosquitto, free_port

Actor = Iterator[float]
"""Yields the `time.perf_counter()` at which it wants to go on."""


class Rig:
    """One thread sends and receives, so that no timestamp waits for the interpreter's lock."""

    def __init__(self, client: mqtt.Client, bulk: socket.socket) -> None:
        self.replies: dict[str, deque[tuple[float, dict[str, Any]]]] = defaultdict(deque)
        """Each door's prompts and decisions, and each call's presence, with the time of arrival."""
        self.unlocked: dict[str, float] = {}
        """When each door's last unlock arrived."""
        self.chunks_sent = 0
        self.start_seconds = 0.0
        self.daemons: list[psutil.Popen] = []
        self.metrics_port = 0
        self._client, self._bulk = client, bulk
        client.on_message = self._receive
        topics = ["vfstream/door/+/prompt", "vfstream/door/+/decision", "vfstream/node/+/status", "locks/+"]
        client.subscribe([(topic, 0) for topic in [*topics, "vfstream/door/+/call/+/presence"]])

    def publish(self, topic: str, payload: bytes) -> None:
        """As a ready-made packet: the client library would take a core for 500 doors."""
        body = len(topic).to_bytes(2) + topic.encode() + payload
        assert len(body) < 128**2, "the length must take two bytes at most"
        length = [len(body)] if len(body) < 128 else [len(body) % 128 + 128, len(body) // 128]
        self._bulk.sendall(bytes([mqtt.PUBLISH, *length]) + body)

    def claim(self, door: str, speaker: str) -> None:
        self._client.publish(f"vfstream/door/{door}/claim", json.dumps({"id": str(time.time_ns()), "speaker": speaker}))

    def send(self, door: str, chunk: bytes) -> float:
        """Returns the time just before it was sent."""
        now = time.perf_counter()
        self._client.publish(f"vfstream/door/{door}/audio", chunk)
        self.chunks_sent += 1
        return now

    def idle(self, door: str, chunk: bytes, period: float, start: float) -> Actor:
        """Sends one chunk for ever."""
        for index in count():
            yield start + index * period
            self.publish(f"vfstream/door/{door}/audio", chunk)
            self.chunks_sent += 1

    def run(self, actors: Sequence[Actor], alongside: Sequence[Actor] = (), *, seconds: float = 60) -> bool:
        """Until every one of `actors` has ended. False if they have not within `seconds`."""
        everyone, left = [*actors, *alongside], len(actors)
        due = [(0.0, index) for index in range(len(everyone))]
        give_up = time.perf_counter() + seconds
        while left:
            self._client.loop(max(0, due[0][0] - time.perf_counter()))
            if any(daemon.poll() is not None for daemon in self.daemons):
                raise RuntimeError("the daemon has ended")
            if (now := time.perf_counter()) > give_up:
                return False
            while left and due[0][0] <= now:
                _, index = heapq.heappop(due)
                if (moment := next(everyone[index], None)) is not None:
                    heapq.heappush(due, (moment, index))
                elif index < len(actors):
                    left -= 1
        return True

    def until_reply(self, door: str) -> Actor:
        while not self.replies[door]:
            yield time.perf_counter() + 0.002

    def cpu_seconds(self) -> float:
        return float(sum(sum(daemon.cpu_times()[:2]) for daemon in self.daemons))

    def resident_mb(self) -> float:
        return float(max(daemon.memory_info().rss for daemon in self.daemons) / 1e6)

    def chunks_lost(self) -> int:
        """Those that the daemon never got, or threw away."""
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
            f"http://127.0.0.1:{self.metrics_port}/metrics"
        ) as page:
            families = text_string_to_metric_families(page.read().decode())
        totals = {family.name: sum(sample.value for sample in family.samples) for family in families}
        return round(self.chunks_sent - totals["vfstream_audio_chunks"] + totals["vfstream_dropped"])

    def _receive(self, _client: mqtt.Client, _data: None, message: mqtt.MQTTMessage) -> None:
        now = time.perf_counter()
        match message.topic.split("/"):
            case "locks", door:
                self.unlocked[door] = now
            case [_, "door", door, _] | [_, "door", _, "call", door, _]:
                self.replies[door].append((now, json.loads(message.payload)))
            case _ if message.payload == b"online":
                self.replies["node"].append((now, {}))


@contextmanager
def running(
    bench: Bench, site: Installation, doors: int, *, apart: bool = False, prompted: bool = True, always: bool = False
) -> Iterator[Rig]:
    """The doors d0, d1 and so on, on one daemon or `apart` on one each. They do not adapt, and lock nobody out."""
    door = {"allow": "all", "challenge": "digits" if prompted else "none", "audio": {"always": always}}
    door |= {"claims": ["name"], "insecure_unlock_without_challenge": not prompted}
    names = [f"d{index}" for index in range(doors)]
    with open_rig(bench.scratch) as (rig, port, start):
        for served in [[name] for name in names] if apart else [names]:
            rig.metrics_port = free_port()
            config = {
                "mqtt": {"host": Mosquitto.host, "port": port},
                "store": str(site.store),
                "model": str(bench.corpus.model),
                "node": served[0],
                "adapt": False,
                "lockout": {"failures": 1_000_000, "answers_per_day": 1_000_000},
                "insecure_unlock_without_login": True,
                "metrics": {"port": rig.metrics_port} if always else False,
                "doors": {name: door | {"unlock": {"topic": f"locks/{name}", "payload": "open"}} for name in served},
            }
            (path := bench.scratch / "daemon.yaml").write_text(json.dumps(config))  # JSON is YAML.
            start(vfstream("run", "--config", path))
        yield rig


@contextmanager
def running_peer(bench: Bench, voiceprints: Path, doors: int, end_seconds: float) -> Iterator[Rig]:
    """The same doors, each on a peer service of its own."""
    with open_rig(bench.scratch) as (rig, port, start):
        for index in range(doors):
            arguments = port, f"d{index}", bench.corpus.model, voiceprints, end_seconds
            start([sys.executable, "-m", service.__name__, *map(str, arguments)])
        yield rig


@contextmanager
def open_rig(scratch: Path) -> Iterator[tuple[Rig, int, Callable[[list[str]], None]]]:
    """With the broker's port, and a function that starts a daemon and waits until it is online."""
    broker, log = Mosquitto(scratch), scratch / "daemon.log"
    with ExitStack() as stack:
        broker.start()
        stack.callback(broker.kill)
        client, bulk = _connect(broker), _connect(broker)
        stack.callback(client.disconnect)
        raw = stack.enter_context(cast(socket.socket, bulk.socket()))
        raw.setblocking(True)
        rig, output = Rig(client, raw), stack.enter_context(log.open("w"))

        def start(command: list[str]) -> None:
            started = time.perf_counter()
            rig.daemons.append(daemon := stack.enter_context(psutil.Popen(command, stderr=output)))
            stack.callback(lambda: daemon.poll() is None and daemon.kill())
            if not rig.run([rig.until_reply("node")]):
                raise RuntimeError("the daemon does not come online")
            rig.start_seconds = rig.replies["node"].popleft()[0] - started

        try:
            yield rig, broker.port, start
        except RuntimeError as error:
            raise RuntimeError(f"{error}:\n{log.read_text()[-2000:]}") from None


def _connect(broker: Mosquitto) -> mqtt.Client:
    client = mqtt.Client(CallbackAPIVersion.VERSION2)
    client.connect(broker.host, broker.port, keepalive=3600)
    cast(socket.socket, client.socket()).setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return client
