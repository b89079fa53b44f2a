"""Audio from voice satellites: a Wyoming speech-to-text server, to which Assist sends each utterance."""

import asyncio
import errno
import ipaddress
import os
import socket
import struct
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Protocol

from wyoming.error import Error
from wyoming.event import Event

from vfstream import __version__
from vfstream.backoff import repeat_with_backoff
from vfstream.config.door import AudioConfig
from vfstream.sources.source import AudioSource, AudioSubscription, SourceObserver, Subscriber
from vfstream.sources.subscribers import Monitor, Recording, is_recorded
from vfstream.sources.wyoming_connection import (
    IDLE_SECONDS,
    AbandonedError,
    WyomingConnection,
    WyomingError,
    wav_chunk,
)

MAX_CONNECTIONS = 32
MAX_ENROLMENT_SECONDS = 900

_NO_COMMAND = Event("transcript", {"text": "nevermind"})
"""Assist takes an empty transcript for an error, and this one for a request to do nothing."""
_LANGUAGES = (
    "af ar bg bn ca cs cy da de el en es et eu fa fi fr ga gl gu he hi hr hu hy id is it ja ka kn ko kw lb lt lv ml "
    "mn ms nb ne nl pa pl pt ro ru sk sl sr sv sw ta te th tr uk ur vi zh"
)
"""Assist offers a recogniser only for the languages that it lists. These are all of Assist's."""
_UNPROCESSED = {"prefers_auto_gain_enabled": False, "prefers_noise_reduction_enabled": False}
"""Both change a voice, and are on unless a recogniser declines them."""

Serve = Callable[[WyomingConnection], Awaitable[None]]


class Recogniser(Protocol):
    """Answers in the source's place. Both methods raise WyomingError."""

    async def describe(self) -> Event: ...

    async def transcribe(self, request: AsyncIterator[Event]) -> Event: ...


class WyomingSource(AudioSource):
    """Each utterance is one stream for the subscribers, unless a `recogniser` takes it.

    Only one process can hold the port. So `enroll` asks the daemon for the utterances, over a local socket.
    """

    quiet_seconds = 60.0  # the person has to say the wake word

    def __init__(self, audio: AudioConfig, observer: SourceObserver, door: str) -> None:
        super().__init__(audio, observer)
        self.name = f"vfstream {door}"
        self.recogniser: Recogniser | None = None
        self._local_address = f"\0vfstream-wyoming-{audio.host}-{audio.port}"
        self._clients: dict[asyncio.Task[None], WyomingConnection] = {}
        self._enrolling: WyomingConnection | None = None
        self._utterance: object | None = None
        """Stands for the request whose audio the subscribers get."""

    async def run(self) -> None:
        await repeat_with_backoff(self._listen)

    @contextmanager
    def subscribe(self, subscriber: Subscriber, *, since: float | None = None) -> Iterator[AudioSubscription]:
        if since is None and not isinstance(subscriber, Monitor):
            self._utterance = None  # the end of the last answer is not the start of the next
        with super().subscribe(subscriber, since=since) as subscription:
            yield subscription

    async def _listen(self) -> None:
        with ExitStack() as stack:
            try:
                accept = partial(self._accept, self._serve_assist, self._address_refusal)
                stack.callback((await asyncio.start_server(accept, self.audio.host, self.audio.port)).close)
                if sys.platform == "linux":
                    accept = partial(self._accept, self._serve_enrolment, _user_refusal)
                    stack.callback((await asyncio.start_unix_server(accept, self._local_address)).close)
            except OSError as error:
                if error.errno == errno.EADDRINUSE and is_recorded(self) and sys.platform == "linux":
                    with suppress(OSError):
                        return await self._record_through_daemon()
                cause = os.strerror(error.errno or errno.EIO)
                self.fail(f"cannot listen on {self.audio.host} port {self.audio.port}: {cause}")
                return None
            try:
                while self.problem:  # a fault shows for a while
                    self.report(None)
                    await asyncio.sleep(0.5)
                await asyncio.Future()
            finally:
                for client in self._clients:
                    client.cancel()
        return None

    def _accept(
        self,
        serve: Serve,
        refusal: Callable[[asyncio.StreamWriter], str | None],
        reader: asyncio.StreamReader,
        writer: asyncio.StreamWriter,
    ) -> None:
        connection = WyomingConnection(reader, writer, self._clients.values())
        full = f"{MAX_CONNECTIONS} are open already" if len(self._clients) >= MAX_CONNECTIONS else None
        if reason := refusal(writer) or full:
            self._observer.dropped("connection", f"refused a Wyoming connection: {reason}")
            connection.close()
            return
        self._clients[task := asyncio.create_task(self._serve(serve, connection))] = connection
        task.add_done_callback(lambda _: self._clients.pop(task).close())

    def _address_refusal(self, writer: asyncio.StreamWriter) -> str | None:
        if not (peer := writer.get_extra_info("peername")):
            return "it was closed at once"
        address, allowed = ipaddress.ip_address(peer[0]), self.audio.allow_from
        known = any(address in network for network in allowed) if allowed else address.is_loopback
        return None if known else f"{address} is not in audio.allow_from"

    async def _serve(self, serve: Serve, connection: WyomingConnection) -> None:
        """Home Assistant ignores an `error`, and fails a command only when the connection closes."""
        try:
            await serve(connection)
        except AbandonedError:
            pass
        except WyomingError as error:
            self._observer.dropped("wyoming", f"closed a Wyoming connection: {error}")
            with suppress(WyomingError):
                await connection.write(Error(str(error)).event())

    async def _serve_assist(self, client: WyomingConnection) -> None:
        while event := await client.read(IDLE_SECONDS):
            if event.type == "describe":
                info = await self.recogniser.describe() if self.recogniser else self._describe()
                await client.write(Event("info", {"asr": [program | _UNPROCESSED for program in info.data["asr"]]}))
            elif event.type == "ping":
                await client.write(Event("pong", event.data))
            elif event.type in ("transcribe", "audio-start", "audio-chunk"):
                if self.recogniser and not (self._enrolling or is_recorded(self)):
                    await client.write(await self.recogniser.transcribe(client.request(event)))
                else:
                    await self._take_utterance(client.request(event))
                    await client.write(_NO_COMMAND)
            client.held_bytes = 0
            await asyncio.sleep(0)  # reading from a full buffer lets nothing else run

    def _describe(self) -> Event:
        about = {
            "name": self.name,
            "description": "Takes the answers at a door, and transcribes nothing",
            "attribution": {"name": "vfstream", "url": ""},
            "installed": True,
            "version": __version__,
        }
        return Event("info", {"asr": [about | {"models": [about | {"languages": _LANGUAGES.split()}]}]})

    async def _take_utterance(self, request: AsyncIterator[Event]) -> None:
        """A newer utterance ends this one, so that two satellites are never mixed."""
        await self._end_utterance()
        self._utterance = this = object()
        try:
            async for event in request:
                if self._utterance is this and event.type == "audio-chunk":
                    self.feed(wav_chunk(event))
                    await self._pass_on(event)
        finally:
            if self._utterance is this:
                await self._end_utterance()

    async def _end_utterance(self) -> None:
        if self._utterance is None:
            return
        self._utterance = None
        for subscription in self._subscriptions:
            subscription.flush()
            subscription.subscriber.on_stop()
            if isinstance(subscription.subscriber, Recording):
                subscription.subscriber.end_burst()
        await self._pass_on(Event("audio-stop"))

    async def _pass_on(self, event: Event) -> None:
        if enrolling := self._enrolling:
            try:
                await enrolling.write(event)
            except WyomingError:
                enrolling.close()

    async def _serve_enrolment(self, command: WyomingConnection) -> None:
        if self._enrolling:
            raise WyomingError("somebody else is being enrolled at this satellite")
        self._enrolling = command
        try:
            await command.read(MAX_ENROLMENT_SECONDS)
        finally:
            self._enrolling = None

    async def _record_through_daemon(self) -> None:
        daemon = WyomingConnection(*await asyncio.open_unix_connection(self._local_address))
        problem = "the daemon that holds the port has stopped, or runs as another user; enrol as that user or as root"
        try:
            while event := await daemon.read(None):
                if event.type == "error":
                    raise WyomingError(Error.from_event(event).text)
                await self._take_utterance(daemon.request(event))
        except WyomingError as error:
            problem = f"the daemon that holds the port: {error}"
        except AbandonedError:
            pass
        finally:
            daemon.close()
        self.fail(problem)


def _user_refusal(writer: asyncio.StreamWriter) -> str | None:
    """The local socket has no file, so no permissions. Whoever reads it hears the satellites."""
    credentials = writer.get_extra_info("socket").getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
    _, user, _ = struct.unpack("iII", credentials)
    return None if user in (0, os.geteuid()) else f"the user {user} may not enrol here"
