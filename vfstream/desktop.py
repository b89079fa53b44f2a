"""Background verification at a desktop: prints who is talking into the microphone, and runs the user's commands."""

import asyncio
import logging
import signal
import subprocess
import time
from collections.abc import Callable, Sequence

from vfstream.access.events import PresenceChanged
from vfstream.config.door import AudioConfig
from vfstream.door.background import BackgroundVerifier
from vfstream.door.threads import WorkerPool
from vfstream.engine.outcome import Presence, Talker
from vfstream.mqtt import messages
from vfstream.people import Watch
from vfstream.sources.microphone import MicrophoneSource
from vfstream.sources.source import SourceObserver
from vfstream.text import printable

_MUTED_SECONDS = 2.0
"""Less than the silence that makes a stream `silent`."""

log = logging.getLogger(__name__)


class Desktop(SourceObserver):
    def __init__(self, device: str | None, on_other: Sequence[str], on_fault: Sequence[str], *, as_json: bool) -> None:
        self._source = MicrophoneSource(AudioConfig(source="microphone", device=device), self, 1.0)
        self._stop = asyncio.Event()
        self._commands = {"other": on_other, "fault": on_fault}
        self._as_json = as_json
        self._presence = Presence(Talker.SILENT)
        self._problem: str | None = None
        self._dropped: str | None = None
        self._shown: tuple[str, str | None] = (Talker.SILENT, None)
        self._running: dict[str, asyncio.Task[None]] = {}

    async def follow(self, new_watch: Callable[[], Watch]) -> None:
        """Until SIGINT or SIGTERM. The microphone is opened again whenever it fails."""
        source, loop = self._source, asyncio.get_running_loop()
        for number in (signal.SIGINT, signal.SIGTERM):
            loop.add_signal_handler(number, self._stop.set)
        with WorkerPool(1, "scorer") as scorers:
            verifier = BackgroundVerifier(source, scorers, new_watch, self._changed, self.dropped)
            async with asyncio.TaskGroup() as group:
                tasks = [group.create_task(job) for job in (verifier.run(), source.run(), source.expect_sound())]
                await self._stop.wait()
                for task in tasks:
                    task.cancel()

    def audio_problem(self, problem: str | None) -> None:
        self._problem = problem
        self._show()

    def dropped(self, cause: str, message: str) -> None:
        self._dropped = message
        self._show()

    def _changed(self, presence: Presence) -> None:
        self._presence = presence
        if presence.state is not Talker.UNSURE:
            self._dropped = None
        if presence.state is Talker.SILENT and not self._problem:
            self._source.report(self._source.silence(time.monotonic() - _MUTED_SECONDS))
        self._show()

    def _show(self) -> None:
        """Under a problem nothing is known of the talker, so neither is a silence."""
        problem = self._problem or self._dropped
        presence = Presence(Talker.UNSURE) if problem else self._presence
        state, about = ("fault", problem) if problem else (presence.state.value, presence.speaker)
        if (state, about) == self._shown or self._stop.is_set():
            return
        if state != self._shown[0] and self._commands.get(state) and state not in self._running:
            self._running[state] = asyncio.create_task(self._run(state))
        self._shown = state, about
        if self._as_json:
            print(messages.presence(PresenceChanged("", presence, time.time()), problem=problem), flush=True)
        else:
            print(time.strftime("%H:%M:%S"), f"{state}: {printable(about)}" if about else state, flush=True)

    async def _run(self, state: str) -> None:
        """A command is not started again while it runs, as a screen locker does until the screen is unlocked."""
        command = self._commands[state]
        try:
            # Not asyncio's subprocess, which would kill a screen locker when this program ends.
            process = subprocess.Popen(command, stdin=subprocess.DEVNULL, start_new_session=True)  # noqa: ASYNC220
            while process.poll() is None:  # noqa: ASYNC110
                await asyncio.sleep(0.1)
            if process.returncode:
                log.warning("%s ended with the status %d", command[0], process.returncode)
        except OSError as error:
            log.warning("cannot run %s: %s", command[0], error)
        finally:
            del self._running[state]
