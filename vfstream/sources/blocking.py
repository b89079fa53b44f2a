"""A door's audio, or a microphone's, for a command that does not run an event loop."""

import asyncio
import threading
from collections.abc import Coroutine
from typing import Any, Self, TypeVar

from vfstream.audio.units import Samples
from vfstream.config import Config
from vfstream.sources.opening import recording_of
from vfstream.sources.pipe import START_SECONDS

Result = TypeVar("Result")

_READ_SECONDS = START_SECONDS + 5


class BlockingRecording:
    """Records on a thread from `with` on, so that nothing is lost between reads."""

    def __init__(self, config: Config, door: str) -> None:
        self._context = recording_of(config, door)

    def __enter__(self) -> Self:
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="recording", daemon=True)
        self._thread.start()
        try:
            self._recording = self._run(self._context.__aenter__())
        except BaseException:
            self._stop()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        try:
            self._run(self._context.__aexit__(None, None, None))
        finally:
            self._stop()

    def read(self) -> Samples:
        """The next samples, at the engine's rate."""
        return self._run(self._recording.read(_READ_SECONDS))

    def _run(self, job: Coroutine[Any, Any, Result]) -> Result:
        return asyncio.run_coroutine_threadsafe(job, self._loop).result()

    def _stop(self) -> None:
        self._run(_cancel_other_tasks())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()


async def _cancel_other_tasks() -> None:
    """A read may still be waiting, after Ctrl-C or on another thread."""
    tasks = asyncio.all_tasks() - {asyncio.current_task()}
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)


def microphone_config(device: str | None = None) -> Config:
    """With one door, `default`. `device` is a part of a microphone's name; None is the default microphone."""
    door = {"audio": {"source": "microphone", "device": device}, "allow": "all"}
    return Config.model_validate({"doors": {"default": door}})


def record_microphone(device: str | None = None) -> BlockingRecording:
    return BlockingRecording(microphone_config(device), "default")


def record_door(config: Config, door: str) -> BlockingRecording:
    return BlockingRecording(config, door)
