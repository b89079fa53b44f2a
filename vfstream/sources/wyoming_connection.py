"""One connection that speaks Wyoming, the protocol of Home Assistant's voice services, within limits."""

import asyncio
import io
import wave
from collections.abc import AsyncIterator, Callable, Collection
from typing import cast

from wyoming.event import Event, async_read_event, async_write_event

from vfstream.audio.pcm import MAX_CHANNELS
from vfstream.audio.resample import MAX_RATE, MIN_RATE
from vfstream.errors import VfstreamError

MAX_EVENT_BYTES = 2 << 20
"""For an event's data, and again for its payload. asyncio limits its header line to 64 kB."""
MAX_HELD_BYTES = 24 << 20
"""For all the requests that one port is serving, since each is kept in memory until its reply."""
MAX_REQUEST_EVENTS = 20_000
MAX_REQUEST_SECONDS = 90
IDLE_SECONDS = 30
"""The longest wait for a client's next event."""

_WRITE_SECONDS = 10
_USUAL_JSON_BYTES = 512
_JSON_GROWTH = 30
"""Parsed JSON can be this many times as large as its text."""


class WyomingError(VfstreamError):
    """The other side broke the protocol or a limit, or the connection failed."""


class _LimitedReader:
    """The library reads as many bytes as a header declares, and takes a broken header for the end."""

    def __init__(self, reader: asyncio.StreamReader, hold: Callable[[int], None]) -> None:
        self._reader = reader
        self._hold = hold
        self.ended = False

    async def readline(self) -> bytes:
        line = await self._reader.readline()
        self._hold(len(line))
        self.ended = not line
        return line

    async def readexactly(self, size: int) -> bytes:
        if size > MAX_EVENT_BYTES:
            raise WyomingError(f"an event is larger than {MAX_EVENT_BYTES >> 20} MB")
        self._hold(size)
        return await self._reader.readexactly(size)


class WyomingConnection:
    """Every failure is a WyomingError."""

    def __init__(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, group: Collection["WyomingConnection"] = ()
    ) -> None:
        """The connections of a `group` share MAX_HELD_BYTES."""
        self.held_bytes = 0
        """What it has read. Whoever is done with those events sets it back."""
        self._reader = _LimitedReader(reader, self._hold)
        self._writer = writer
        self._group = group

    async def read(self, seconds: float | None) -> Event | None:
        """None once the other side has closed the connection."""
        before = self.held_bytes
        try:
            async with asyncio.timeout(seconds):
                event = await async_read_event(cast(asyncio.StreamReader, self._reader))
        except TimeoutError:
            raise WyomingError("the next event did not come in time") from None
        except (OSError, EOFError):
            raise WyomingError("the connection was lost") from None
        except (AttributeError, KeyError, TypeError, RecursionError):  # JSON of another shape
            event = None
        if event:
            json_bytes = self.held_bytes - before - len(event.payload or b"")
            self._hold(_JSON_GROWTH * max(0, json_bytes - _USUAL_JSON_BYTES))
        if self._reader.ended or (event and isinstance(event.type, str) and isinstance(event.data, dict)):
            return event
        raise WyomingError("what came is not a Wyoming event")

    async def write(self, event: Event) -> None:
        try:
            async with asyncio.timeout(_WRITE_SECONDS):
                await async_write_event(event, self._writer)
        except UnicodeError:
            raise WyomingError("an event holds text that is not Unicode") from None
        except OSError:
            raise WyomingError("the connection was lost") from None

    async def request(self, event: Event) -> AsyncIterator[Event]:
        """The events of one request for a transcript, from this one to `audio-stop`."""
        loop = asyncio.get_running_loop()
        deadline = loop.time() + MAX_REQUEST_SECONDS
        for _ in range(MAX_REQUEST_EVENTS):
            yield event
            if event.type == "audio-stop":
                return
            if (following := await self.read(min(IDLE_SECONDS, deadline - loop.time()))) is None:
                raise AbandonedError
            if loop.time() > deadline:
                break
            event = following
        raise WyomingError(f"a command is longer than {MAX_REQUEST_SECONDS} s or {MAX_REQUEST_EVENTS} events")

    def close(self) -> None:
        """It does not wait for a side that has stopped reading."""
        if self._writer.transport.get_write_buffer_size():
            self._writer.transport.abort()
        self._writer.close()

    def _hold(self, size: int) -> None:
        self.held_bytes += size
        if sum(connection.held_bytes for connection in self._group) > MAX_HELD_BYTES:
            self.held_bytes = 0  # at once, so that the others can go on
            raise WyomingError(f"the commands in progress are larger than {MAX_HELD_BYTES >> 20} MB together")


class AbandonedError(Exception):
    """The client left in the middle of a request, as Assist does when it cancels one."""


def wav_chunk(event: Event) -> bytes:
    """An `audio-chunk` as a WAV chunk, which is how an audio source takes audio that states its own format."""
    rate, width, channels = pcm_format = [event.data.get(key) for key in ("rate", "width", "channels")]
    if not (
        isinstance(rate, int)
        and isinstance(width, int)
        and isinstance(channels, int)
        and MIN_RATE <= rate <= MAX_RATE
        and 2 <= width <= 4
        and 1 <= channels <= MAX_CHANNELS
    ):
        raise WyomingError(f"audio whose rate, width and channels are {pcm_format!r:.60} is not supported")
    with wave.open(file := io.BytesIO(), "wb") as wav:
        wav.setparams((channels, width, rate, 0, "NONE", ""))
        wav.writeframes(event.payload or b"")
    return file.getvalue()
