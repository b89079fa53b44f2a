"""A door's audio source: opened while somebody listens, shared between the listeners, and watched for faults."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import ExitStack, aclosing, contextmanager

import numpy as np

from vfstream.audio.floor import BLOCK
from vfstream.audio.units import RATE
from vfstream.config import Config
from vfstream.door.publisher import Outlet
from vfstream.door.services import Site
from vfstream.errors import VfstreamError
from vfstream.mqtt.intake import MAX_MESSAGE_BYTES
from vfstream.sources.microphone import read_microphone
from vfstream.sources.pipe import read_pipe
from vfstream.sources.reader import Listener, Reader

MAX_MESSAGES_PER_SECOND = 4000
MAX_BYTES_PER_SECOND = 32 << 20
"""Past either, the door is not listened to for a while: all doors share one connection."""
FLOOD_SECONDS = 5.0
MAX_HELD_BYTES = 4 << 20

_FAULT_SECONDS = 2.0  # a fault shows for this long at least, so that the status cannot flap
_SILENT_GAPS = 4
_FIRST_RETRY_SECONDS = 0.5
_MAX_RETRY_SECONDS = 10.0


class Ear:
    def __init__(self, name: str, config: Config, site: Site, outlet: Outlet) -> None:
        self.audio = config.doors[name].audio
        self.topic = config.audio_topic(name)
        self.problem: str | None = None
        self._name = name
        self._site = site
        self._outlet = outlet
        self._chunks = site.metrics.series["audio_chunks_total"]
        self._readers: tuple[Reader, ...] = ()
        self._held: list[tuple[float, bytes]] | None = None
        self._held_bytes = 0
        self._users = 0
        self._subscription = ExitStack()
        self._deaf = False
        self._second_ends = self._fault_at = 0.0
        self._messages = self._bytes = 0

    async def run(self) -> None:
        """Keeps a microphone or a pipe open, or watches that a topic does not fall silent."""
        while self.audio.always:
            chunks = self._chunks[self._name,]
            await asyncio.sleep(_SILENT_GAPS * self.audio.gap_seconds)
            if chunks == self._chunks[self._name,]:
                self.report(f"no audio arrives on {self.topic}")
        read = {"microphone": read_microphone, "pipe": read_pipe}.get(self.audio.source)
        retry = _FIRST_RETRY_SECONDS
        while read:
            began = time.monotonic()
            try:
                async with aclosing(read(self.audio)) as source:
                    async for payload in source:
                        self.feed(payload)
            except VfstreamError as error:
                self.fault(str(error))
            if time.monotonic() - began > _MAX_RETRY_SECONDS:
                retry = _FIRST_RETRY_SECONDS
            await asyncio.sleep(retry)
            retry = min(2 * retry, _MAX_RETRY_SECONDS)

    @contextmanager
    def opened(self) -> Iterator[None]:
        """Audio is fetched from the broker only inside such a block, so an idle door costs nothing."""
        self._users += 1
        self._second_ends = 0.0  # recordings may be sent in a burst, one visit after another
        self._subscribe()
        try:
            yield
        finally:
            self._users -= 1
            self._subscribe()

    @contextmanager
    def heard_by(self, listener: Listener, *, since: float | None = None) -> Iterator[Reader]:
        """`since` goes back into what `hold` has kept."""
        reader = Reader(self.audio, listener, self.fault)
        self._readers += (reader,)
        try:
            with self.opened():
                if since is not None:
                    self._replay(reader, since)
                yield reader
        finally:
            self._readers = tuple(other for other in self._readers if other is not reader)
            reader.reset()

    def hold(self, wanted: bool) -> None:
        """Keeps what arrives while a claim waits for the store."""
        if not wanted or self._held is None:
            self._held, self._held_bytes = [] if wanted else None, 0

    def feed(self, payload: bytes) -> None:
        now = time.monotonic()
        self._chunks[self._name,] += 1
        if now > self._second_ends:
            self._second_ends, self._messages, self._bytes = now + 1, 0, 0
        self._messages += 1
        self._bytes += len(payload)
        if self._deaf or self._messages > MAX_MESSAGES_PER_SECOND or self._bytes > MAX_BYTES_PER_SECOND:
            self._flooded()
        elif len(payload) > MAX_MESSAGE_BYTES:
            self._outlet.dropped("oversized", "dropped an oversized audio message")
            self.fault(f"an audio message is larger than {MAX_MESSAGE_BYTES >> 20} MB; send smaller chunks")
        elif payload:
            self._keep(payload, now)
            for reader in self._readers:
                reader.push(payload, now)

    def fault(self, problem: str) -> None:
        self.report(problem)
        self.interrupt(problem)

    def interrupt(self, problem: str) -> None:
        """Voids whatever is being heard."""
        self._keep(b"", time.monotonic())
        for reader in self._readers:
            reader.reset()
            reader.listener.fault(problem)

    def report(self, problem: str | None) -> None:
        now = time.monotonic()
        if self.problem is None or now - self._fault_at > _FAULT_SECONDS:
            self.problem, self._fault_at = problem, now
            self._outlet.health(problem)
        elif problem == self.problem:
            self._fault_at = now

    def examine(self, reader: Reader) -> str | None:
        """Brings the status up to date. Returns why this audio must not be trusted, if it must not."""
        if rates := reader.rates():
            declared, seen = rates
            problem = f"audio arrives at about {seen} samples a second, not {declared}; check audio.rate and channels"
            self.report(problem)
            # A whole multiple may be a recording that is sent faster than real time. If it is not, the voice is an
            # octave or more too low to match.
            return problem if seen % declared else None
        if reader.heard:
            self.report(None)
        return None

    @property
    def level_db(self) -> float | None:
        for reader in self._readers:
            if reader.last is not None:
                return float(10 * np.log10(reader.last.var() + 1e-10))
        return None

    def _keep(self, payload: bytes, now: float) -> None:
        """An empty payload marks a loss."""
        if self._held is not None and self._held_bytes <= MAX_HELD_BYTES:
            self._held_bytes += len(payload) + 100
            self._held.append((now, payload if self._held_bytes <= MAX_HELD_BYTES else b""))

    def _replay(self, reader: Reader, since: float) -> None:
        for arrived, payload in tuple(self._held or ()):
            if arrived >= since and payload:
                reader.push(payload, arrived)
            elif arrived >= since:
                reader.listener.fault(self.problem or "too much audio came before the claim could be taken up")

    def _flooded(self) -> None:
        self._outlet.dropped("flood", "dropped audio, which floods this door")
        if not self._deaf:
            self._set_deaf(True)
            self.fault("far more audio arrives than a microphone sends")
            asyncio.get_running_loop().call_later(FLOOD_SECONDS, self._set_deaf, False)

    def _set_deaf(self, deaf: bool) -> None:
        self._deaf = deaf
        self._subscribe()

    def _subscribe(self) -> None:
        # The broker is told only of the net change.
        self._subscription.close()
        if self.topic and self._users and not self._deaf:
            self._subscription.enter_context(self._site.broker.subscribed(self.topic, self.feed))
            self._site.broker.streams.add(self._missing_bytes)
            self._subscription.callback(self._site.broker.streams.discard, self._missing_bytes)

    def _missing_bytes(self) -> int:
        block = BLOCK * self.audio.rate // RATE * self.audio.layout.frame_bytes
        return min((reader.missing_bytes for reader in self._readers), default=block)
