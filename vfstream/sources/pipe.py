"""Audio from another program's output, or from a named pipe."""

import asyncio
import os
import signal
import stat
from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from contextlib import aclosing, asynccontextmanager, suppress
from pathlib import Path

from vfstream.config.door import AudioConfig
from vfstream.errors import VfstreamError

_READ_BYTES = 1 << 16
_START_SECONDS = 30.0


async def read_pipe(audio: AudioConfig) -> AsyncGenerator[bytes, None]:
    """Whole frames as they come, until a VfstreamError says why there are no more."""
    rest = b""
    async with aclosing(_read(audio)) as source:
        async for data in source:
            rest += data
            # A visit may start with any chunk, so each must start with a frame.
            whole = len(rest) - len(rest) % audio.layout.frame_bytes
            yield rest[:whole]
            rest = rest[whole:]


async def _read(audio: AudioConfig) -> AsyncGenerator[bytes, None]:
    if audio.path:
        async with _named_pipe(audio.path) as output:
            while True:
                yield await output.read(_READ_BYTES)
    command = audio.command or ()
    # Only the program's name goes in messages: a camera's address may hold a password.
    async with output_of(command, command[0]) as output:
        patience = _START_SECONDS
        while True:
            async with reading(command[0], patience):
                data = await output.read(_READ_BYTES)
            if not data:
                raise EOFError
            yield data
            patience = audio.gap_seconds


@asynccontextmanager
async def reading(name: str, seconds: float) -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(seconds):
            yield
    except TimeoutError:
        raise VfstreamError(f"{name} has sent no audio for {seconds:g} s; is the device unplugged?") from None


@asynccontextmanager
async def output_of(command: Sequence[str], name: str) -> AsyncIterator[asyncio.StreamReader]:
    """Runs a program for the length of the block. An EOFError in the block becomes the program's last words."""
    pipe, nothing = asyncio.subprocess.PIPE, asyncio.subprocess.DEVNULL
    try:
        process = await asyncio.create_subprocess_exec(
            *command, stdin=nothing, stdout=pipe, stderr=pipe, start_new_session=True
        )
    except (OSError, ValueError) as error:
        raise VfstreamError(f"cannot run {name}: {error}") from error
    assert process.stdout
    assert process.stderr
    complaint = asyncio.create_task(_last_line(process.stderr))
    try:
        yield process.stdout
    except EOFError:
        await asyncio.wait([complaint], timeout=1)
        cause = complaint.result() if complaint.done() else ""
        raise VfstreamError(f"{name}: {cause or 'the audio has ended'}") from None
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        await process.stdout.read()  # wait() does not return while a full pipe is left unread
        await complaint
        await process.wait()


async def _last_line(stream: asyncio.StreamReader) -> str:
    tail = b""
    while data := await stream.read(_READ_BYTES):
        tail = (tail + data)[-1000:]
    line = tail.decode(errors="replace").strip().rpartition("\n")[2]
    return " ".join("<address>" if "://" in word else word for word in line.split())


@asynccontextmanager
async def _named_pipe(path: Path) -> AsyncIterator[asyncio.StreamReader]:
    try:
        if not stat.S_ISFIFO(os.stat(path).st_mode):  # noqa: PTH116
            raise VfstreamError(f"{path} is not a named pipe; make one with mkfifo")
        reader = os.fdopen(os.open(path, os.O_RDWR | os.O_NONBLOCK), "rb", 0)  # as its own writer, it never ends
    except OSError as error:
        raise VfstreamError(f"cannot open {path}: {error.strerror}") from error
    output = asyncio.StreamReader()
    loop = asyncio.get_running_loop()
    transport, _ = await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(output), reader)
    try:
        yield output
    finally:
        transport.close()
