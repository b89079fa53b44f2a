"""Audio from another program's output, or from a named pipe."""

import asyncio
import os
import select
import signal
import stat
import subprocess
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import IO

from vfstream.backoff import repeat_with_backoff
from vfstream.errors import VfstreamError
from vfstream.sources.source import AudioSource

START_SECONDS = 30.0
"""How long a program may take to send its first audio."""

_WAV_HEADER_BYTES = 44
_READ_BYTES = 1 << 16
_PATH_CHECK_SECONDS = 0.5
_EXIT_SECONDS = 1.0


class ReopeningSource(AudioSource, ABC):
    """A source that is read all the time, and opened again whenever it fails."""

    continuous = True
    _rest = b""

    async def run(self) -> None:
        await repeat_with_backoff(self._open)

    @abstractmethod
    async def read(self) -> None:
        """Opens the source and feeds its audio, until a VfstreamError says why there is no more."""

    def feed_frames(self, data: bytes) -> None:
        """For raw bytes that are cut anywhere. A visit may start with any chunk, so each must start with a frame."""
        data = self._rest + data
        whole = len(data) - len(data) % self.audio.pcm_format.frame_bytes
        self._rest = data[whole:]
        self.feed(data[:whole])

    async def _open(self) -> None:
        self._rest = b""
        try:
            await self.read()
        except VfstreamError as error:
            self.fail(str(error))


class CommandSource(ReopeningSource):
    async def read(self) -> None:
        command = self.audio.command or ()
        # Only the program's name goes in messages: a camera's address may hold a password.
        async with output_of(command, command[0]) as output:
            seconds = START_SECONDS
            while True:
                async with read_timeout(command[0], seconds):
                    data = await output.read(_READ_BYTES)
                if not data:
                    raise EOFError
                self.feed_frames(data)
                seconds = self.audio.gap_seconds


class NamedPipeSource(ReopeningSource):
    async def read(self) -> None:
        path = self.audio.path or Path()
        try:
            if not stat.S_ISFIFO(path.stat().st_mode):
                raise VfstreamError(f"{path} is not a named pipe; make one with mkfifo")
            file = os.fdopen(os.open(path, os.O_RDWR | os.O_NONBLOCK), "rb", 0)  # as its own writer, it never ends
            async with _reader(file) as pipe:
                copying = asyncio.create_task(self._copy(pipe))
                try:
                    # A writer that makes the pipe anew leaves this end open on the old one.
                    while not copying.done() and os.path.samestat(path.stat(), os.fstat(file.fileno())):
                        await asyncio.wait([copying], timeout=_PATH_CHECK_SECONDS)
                finally:
                    copying.cancel()
        except OSError as error:
            raise VfstreamError(f"cannot open {path}: {error.strerror}") from error
        self.interrupt(f"{path} was replaced")

    async def _copy(self, pipe: asyncio.StreamReader) -> None:
        while data := await pipe.read(_READ_BYTES):
            self.feed_frames(data)


@asynccontextmanager
async def read_timeout(name: str, seconds: float) -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(seconds):
            yield
    except TimeoutError:
        raise VfstreamError(f"{name} has sent no audio for {seconds:g} s; is the device unplugged?") from None


async def wav_chunks(output: asyncio.StreamReader, name: str, gap_seconds: float) -> AsyncIterator[bytes]:
    """From one of our own programs, which write plain headers. The end of the output is an EOFError."""
    seconds = START_SECONDS
    while True:
        async with read_timeout(name, seconds):
            header = await output.readexactly(_WAV_HEADER_BYTES)
            samples = await output.readexactly(int.from_bytes(header[-4:], "little"))
        yield header + samples
        seconds = gap_seconds


@asynccontextmanager
async def output_of(command: Sequence[str], name: str, *, secret: str = "") -> AsyncIterator[asyncio.StreamReader]:
    """Runs a program for the length of the block. An EOFError in the block becomes its last line of errors.

    `secret` is its standard input, which other users cannot see as they can its arguments.

    It does not use asyncio's subprocesses, whose end waits for every child that has inherited one of the pipes.
    """
    try:
        process = subprocess.Popen(  # noqa: ASYNC220
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE, start_new_session=True
        )
    except (OSError, ValueError) as error:
        raise VfstreamError(f"cannot run {name}: {error}") from error
    assert process.stdin
    assert process.stdout
    assert process.stderr
    try:
        with suppress(BrokenPipeError), process.stdin:
            process.stdin.write(secret.encode()[: select.PIPE_BUF])  # so little cannot block
        async with _reader(process.stdout) as output, _reader(process.stderr) as errors:
            tail = bytearray()
            collecting = asyncio.create_task(_keep_tail(errors, tail))
            try:
                yield output
            except EOFError:
                await asyncio.wait([collecting], timeout=_EXIT_SECONDS)
                raise VfstreamError(f"{name}: {_last_line(tail) or 'the audio has ended'}") from None
            finally:
                collecting.cancel()
    finally:
        with suppress(ProcessLookupError, PermissionError):  # such as a program that has changed its user
            os.killpg(process.pid, signal.SIGKILL)
        with suppress(subprocess.TimeoutExpired):  # a driver can keep even a killed process
            await asyncio.to_thread(process.wait, _EXIT_SECONDS)


async def _keep_tail(stream: asyncio.StreamReader, tail: bytearray) -> None:
    while data := await stream.read(_READ_BYTES):
        tail[:] = (tail + data)[-1000:]


def _last_line(tail: bytearray) -> str:
    line = tail.decode(errors="replace").strip().rpartition("\n")[2]
    return " ".join("<address>" if "://" in word else word for word in line.split())


@asynccontextmanager
async def _reader(file: IO[bytes]) -> AsyncIterator[asyncio.StreamReader]:
    """Closes the file at the end of the block."""
    reader = asyncio.StreamReader()
    transport, _ = await asyncio.get_running_loop().connect_read_pipe(
        lambda: asyncio.StreamReaderProtocol(reader), file
    )
    try:
        yield reader
    finally:
        transport.close()
