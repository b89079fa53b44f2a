"""The screens that have a door's panel open. One is in use at a time, since two microphones would garble the audio."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from vfstream.daemon import Daemon
from vfstream.door.door import Door
from vfstream.errors import VfstreamError

MAX_SCREENS = 8
"""For one door."""
SILENT_SECONDS = 5.0
"""How long a panel may send no audio, as during a reload of its page, before that is a fault of its door."""

_CHECK_SECONDS = 0.5
_NO_AUDIO = "the panel sends no audio; check that its page is open and has a microphone"


class Screen:
    def __init__(self) -> None:
        self.microphone_failed = False
        self.changed = asyncio.Event()
        """Set when there may be something new to show."""
        self.enrolment: dict[str, Any] = {}
        """What it shows of an enrolment at its door."""

    def show_enrolment(self, view: dict[str, Any]) -> None:
        self.enrolment = view
        self.changed.set()


class Screens:
    def __init__(self, daemon: Daemon) -> None:
        self._daemon = daemon
        self._open: dict[str, list[Screen]] = {}
        """The last of each list is in use, and the one before takes over when it closes."""
        self._last_audio: dict[str, float] = {}
        self.next_code: dict[str, float] = {}
        """When each door may next have an invitation code checked."""

    @contextmanager
    def opened(self, door: str, *, standby: bool) -> Iterator[Screen]:
        screens = self._open.setdefault(door, [])
        if len(screens) >= MAX_SCREENS:
            raise VfstreamError(f"this panel is open on {MAX_SCREENS} screens already; close one")
        screens.insert(0 if standby else len(screens), screen := Screen())
        self._announce(door)
        try:
            yield screen
        finally:
            screens.remove(screen)
            self._announce(door)

    def in_use(self, door: str) -> Screen | None:
        return screens[-1] if (screens := self._open.get(door)) else None

    def use(self, door: str, screen: Screen) -> None:
        self._open[door].sort(key=lambda other: other is screen)
        self._announce(door)

    def feed(self, door: Door, chunk: bytes) -> None:
        if door.config.audio.source == "panel":
            self._last_audio[door.name] = time.monotonic()
            door.source.feed(chunk)

    async def watch_microphones(self) -> None:
        """Reports a panel that sends no audio as a fault of its door, so that it is not taken for silence."""
        while True:
            await asyncio.sleep(_CHECK_SECONDS)
            now = time.monotonic()
            for name, door in self._daemon.doors.items():
                if (audio := door.config.audio).source != "panel":
                    continue
                silent = now - self._last_audio.setdefault(name, now) > max(SILENT_SECONDS, audio.gap_seconds)
                if silent or ((screen := self.in_use(name)) and screen.microphone_failed):
                    door.source.fail(_NO_AUDIO)
                elif door.source.problem == _NO_AUDIO:
                    door.source.report(None)

    def _announce(self, door: str) -> None:
        for screen in self._open[door]:
            screen.changed.set()
