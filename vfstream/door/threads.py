"""The threads that run the engine, shared fairly between the doors."""

import asyncio
import logging
import threading
from collections import deque
from collections.abc import Callable
from queue import SimpleQueue
from typing import Self

log = logging.getLogger(__name__)


class Scorers:
    """Lanes take turns, one job each, so that a door with a backlog does not delay a quiet one."""

    def __init__(self, threads: int) -> None:
        self.turns: SimpleQueue[Lane | None] = SimpleQueue()
        self._jobs_begun = [0] * threads
        self._at_work = [False] * threads
        self._checked = [-1] * threads

    def __enter__(self) -> Self:
        for index in range(len(self._at_work)):
            threading.Thread(target=self._work, args=[index], name=f"scorer-{index}", daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        for _index in self._at_work:
            self.turns.put(None)

    async def progressing(self) -> bool:
        """Waits for a job to pass through. False if a thread is still in the job that it had at the last call."""
        loop, passed = asyncio.get_running_loop(), asyncio.Event()
        Lane(self).put(lambda: loop.call_soon_threadsafe(passed.set))
        await passed.wait()
        before, self._checked = self._checked, self._jobs_begun.copy()
        return not any(busy and old == new for busy, old, new in zip(self._at_work, before, self._checked, strict=True))

    def _work(self, index: int) -> None:
        while (lane := self.turns.get()) is not None:
            self._jobs_begun[index] += 1
            self._at_work[index] = True
            lane.take_turn()
            self._at_work[index] = False


class Lane:
    """Jobs that run in order, never two at once. Whoever puts them in bounds their number."""

    def __init__(self, scorers: Scorers) -> None:
        self._turns = scorers.turns
        self._jobs: deque[Callable[[], object]] = deque()
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return len(self._jobs)

    def put(self, job: Callable[[], object]) -> None:
        with self._lock:
            self._jobs.append(job)
            if len(self._jobs) == 1:
                self._turns.put(self)

    def take_turn(self) -> None:
        try:
            self._jobs[0]()
        except Exception:
            log.exception("a scoring job failed")
        with self._lock:
            self._jobs.popleft()
            if self._jobs:
                self._turns.put(self)
