"""The threads that run the engine, shared fairly between the doors."""

import asyncio
import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from queue import SimpleQueue
from typing import Self

from vfstream.audio.floor import BLOCK
from vfstream.audio.units import Samples

log = logging.getLogger(__name__)

MAX_UNSCORED_SECONDS = 90
"""The most audio that one answer may hold, or that may wait for background verification."""

_JOB_SAMPLES = 6 * BLOCK
_JOIN_SECONDS = 3.0


def split_into_jobs(samples: Samples) -> Iterator[Samples]:
    """Parts short enough that other doors do not wait behind one."""
    return (samples[start : start + _JOB_SAMPLES] for start in range(0, len(samples), _JOB_SAMPLES))


class WorkerPool:
    """Serial queues take turns, one job each, so that a door with a backlog does not delay a quiet one."""

    def __init__(self, threads: int, name: str) -> None:
        self.ready: SimpleQueue[SerialQueue | None] = SimpleQueue()
        self._threads = [
            threading.Thread(target=self._work, args=[index], name=f"{name}-{index}", daemon=True)
            for index in range(threads)
        ]
        self._jobs_begun = [0] * threads
        self._at_work = [False] * threads
        self._checked = [-1] * threads

    def __enter__(self) -> Self:
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        """Waits for the jobs under way: a thread that is inside ONNX Runtime when Python exits aborts the process."""
        for _thread in self._threads:
            self.ready.put(None)
        deadline = time.monotonic() + _JOIN_SECONDS
        for thread in self._threads:
            thread.join(max(0, deadline - time.monotonic()))

    async def progressing(self) -> bool:
        """Waits for a job to pass through. False if a thread is still in the job that it had at the last call."""
        await SerialQueue(self).drained()
        before, self._checked = self._checked, self._jobs_begun.copy()
        return not any(busy and old == new for busy, old, new in zip(self._at_work, before, self._checked, strict=True))

    def _work(self, index: int) -> None:
        while (queue := self.ready.get()) is not None:
            self._jobs_begun[index] += 1
            self._at_work[index] = True
            queue.run_one()
            self._at_work[index] = False


class SerialQueue:
    """Jobs that run in order, never two at once. Whoever puts them in bounds their number."""

    def __init__(self, pool: WorkerPool) -> None:
        self._ready = pool.ready
        self._jobs: deque[Callable[[], object]] = deque()
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return len(self._jobs)

    def put(self, job: Callable[[], object]) -> None:
        with self._lock:
            self._jobs.append(job)
            if len(self._jobs) == 1:
                self._ready.put(self)

    async def drained(self) -> None:
        """Waits for the jobs that have been put in so far."""
        loop, passed = asyncio.get_running_loop(), asyncio.Event()
        self.put(lambda: loop.call_soon_threadsafe(passed.set))
        await passed.wait()

    def run_one(self) -> None:
        try:
            self._jobs[0]()
        except Exception:
            log.exception("a scoring job failed")
        with self._lock:
            self._jobs.popleft()
            if self._jobs:
                self._ready.put(self)
