"""A door controller and daemons, around a real broker."""

import asyncio
import itertools
import json
import os
import queue
import subprocess
import sys
import threading
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
import paho.mqtt.client as mqtt
import tones
from servers import wait_until

from vfstream.daemon import Daemon
from vfstream.demo.voices import NEIGHBOUR, OWNER, STRANGER, hiss

PATIENCE = 60
VOICES = {"alice": OWNER, "bob": NEIGHBOUR, "stranger": STRANGER}
_IDS = itertools.count()


class Controller:
    """Sees all that is published, bar what it sends itself on the doors' own topics."""

    def __init__(self, broker, prepare=lambda client: None):
        self.seen = []
        self.real_voices = False
        self._prompts, self._speaking = {}, {}
        self._queues = defaultdict(queue.Queue)
        self.client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2)
        topics = [f"vfstream/door/+/{leaf}" for leaf in ("prompt", "decision", "presence", "status")]
        topics += ["vfstream/node/+/status", "lock/#", "hermes/tts/say", "homeassistant/device/#", "ping"]
        self.client.on_connect = lambda client, *_: client.subscribe([(topic, 1) for topic in topics])
        self.client.on_subscribe = lambda *_: self._queues["subscribed"].put(b"")
        self.client.on_message = self._receive
        self.client.reconnect_delay_set(0.05, 0.05)
        prepare(self.client)
        self.client.connect(broker.host, broker.port)
        self.client.loop_start()
        self.next("subscribed")

    def close(self):
        self.client.disconnect()
        self.client.loop_stop()

    def _receive(self, _client, _userdata, message):
        self.seen.append(message)
        if self.real_voices and message.topic.endswith("/prompt"):
            self._prompts[door := message.topic.split("/")[2]] = prompt = json.loads(message.payload)
            if who := self._speaking.get(prompt["id"]):  # a real voice may be asked again
                self.speak(who, door)
        self._queues[message.topic].put(bytes(message.payload))

    def next(self, topic):
        return self._queues[topic].get(timeout=PATIENCE)

    def all(self, topic):
        """Every payload so far, once the broker has passed on what it had."""
        self.client.publish("ping")
        self.next("ping")
        return [bytes(message.payload) for message in self.seen if message.topic == topic]

    def until(self, topic, wanted):
        deadline = time.monotonic() + PATIENCE  # a topic that repeats its state never leaves `next` waiting
        while wanted not in (payload := self.next(topic)):
            assert time.monotonic() < deadline, f"{topic} never had {wanted}"
        return payload

    def event(self, leaf, door="front"):
        return json.loads(self.next(f"vfstream/door/{door}/{leaf}"))

    def problem(self, words, door="front"):
        return json.loads(self.until(f"vfstream/door/{door}/status", words.encode()))

    def claim(self, speaker="alice", door="front", **fields):
        fields = {"id": f"c{next(_IDS)}", "speaker": speaker} | fields
        self.client.publish(f"vfstream/door/{door}/claim", json.dumps(fields), qos=0)
        return fields["id"]

    def send(self, data, door="front", size=640, seconds_each=0.0):
        started = time.monotonic()
        for index, start in enumerate(range(0, len(data), size)):
            if seconds_each:
                time.sleep(max(0, started + index * seconds_each - time.monotonic()))
            self.client.publish(f"vfstream/door/{door}/audio", data[start : start + size])

    def speak(self, who, door="front", seconds=0.64):
        """0.64 s are a whole answer. A real voice says the newest prompt, or that share of its first half."""
        if not self.real_voices:
            self.send(tones.pcm(tones.tone(who, seconds)), door)
            return
        prompt = self._prompts.get(door, {"id": None, "digits": "52860"})
        samples = VOICES[who].say(prompt["digits"], 3 + (prompt["id"] in self._speaking)).samples
        if seconds < 0.64:
            samples = samples[: int(len(samples) * seconds / 1.28)]
        else:
            self._speaking[prompt["id"]], samples = who, np.concatenate([samples, hiss(40000)])
        self.send(tones.pcm(samples), door, size=3200)

    def prompted(self, speaker="alice", door="front", **fields):
        claim_id = self.claim(speaker, door, **fields)
        return json.loads(self.until(f"vfstream/door/{door}/prompt", f'"{claim_id}"'.encode()))

    def decision(self, claim_id, door="front"):
        return json.loads(self.until(f"vfstream/door/{door}/decision", f'"{claim_id}"'.encode()))

    def visit(self, voice="alice", speaker="alice", door="front", **fields):
        """The reason that a whole prompted visit ends with."""
        prompt = self.prompted(speaker, door, **fields)
        self.speak(voice, door)
        return self.decision(prompt["id"], door)["reason"]

    def refused(self, speaker="alice", door="front", **fields):
        return self.decision(self.claim(speaker, door, **fields), door)["reason"]


class InThread:
    """A daemon in this process."""

    def __init__(self, config, engine):
        self.daemon = Daemon(config, engine)
        self._loop = asyncio.new_event_loop()
        self._stop = asyncio.Event()
        self._ready = threading.Event()
        self._thread = threading.Thread(target=self._loop.run_until_complete, args=[self._serve()])
        self._thread.start()
        assert self._ready.wait(PATIENCE)

    async def _serve(self):
        async with self.daemon:
            await self.daemon.client.tried.wait()
            self._ready.set()
            await self._stop.wait()

    def run(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result(PATIENCE)

    def count(self, name, *labels):
        samples = (sample for family in self.daemon.metrics.registry.collect() for sample in family.samples)
        return sum(s.value for s in samples if s.name == f"vfstream_{name}" and tuple(s.labels.values()) == labels)

    def stop(self):
        if self._thread.is_alive():
            self._loop.call_soon_threadsafe(self._stop.set)
            self._thread.join()
            self._loop.close()


class InProcess:
    """`vfstream run` in a process of its own, with the engine of tones unless `options` name a model."""

    def __init__(self, config_path, *options, env=None):
        program = ["-m", "vfstream"] if "--model" in options else [Path(tones.__file__)]
        command = [sys.executable, *program, "run", "--config", config_path, *options]
        self.process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=os.environ | (env or {}))
        self.log = []
        self._reader = threading.Thread(target=self.log.extend, args=[self.process.stderr])
        self._reader.start()
        self.logged("connected to the broker")

    def logged(self, words):
        wait_until(lambda: any(words in line for line in self.log) or self.process.poll() is not None)
        assert self.process.poll() is None, "".join(self.log)

    def megabytes(self, measure="VmRSS"):
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.partition(f"{measure}:")[2].split()[0]) / 1024

    def stop(self):
        self.process.kill()
        self.process.wait()
        self._reader.join()
        self.process.stderr.close()
