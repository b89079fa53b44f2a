"""Spreads a long job over the processor's cores. Threads would not do: much of the engine's time is Python's."""

import multiprocessing
import os
import pickle
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import Any, TypeVar

from vfstream.errors import VfstreamError

Item = TypeVar("Item")
Result = TypeVar("Result")

MAX_PROCESSES = 8
"""Each takes about as much memory as a daemon."""
PEOPLE_PER_PROCESS = 3
"""Building fewer voiceprints does not pay for a process's start."""

_WAITING = 3
"""Items for each process that are handed out ahead of the results, so that memory does not grow with the job."""
_job: Callable[[Any], Any]


def usable_cores() -> int:
    """Those that `taskset` leaves to this process."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, MAX_PROCESSES)


def parallel_map(job: Callable[[Item], Result], items: Iterable[Item], processes: int) -> Iterator[Result]:
    """Like `map`. With two processes or more, each gets a pickled copy of `job`, and keeps it for all its items."""
    if processes < 2:
        yield from map(job, items)
        return
    context = multiprocessing.get_context("forkserver")  # a plain fork would copy locks that other threads hold
    context.set_forkserver_preload(["vfstream.models.loading", "vfstream.models.network"])
    # As bytes, or the start of each process would wait for the one before to load its models.
    pool = ProcessPoolExecutor(processes, context, _start, (pickle.dumps(job),))
    waiting: deque[Future[Result]] = deque()
    try:
        for item in items:
            waiting.append(pool.submit(_run, item))
            if len(waiting) > _WAITING * processes:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    except BrokenProcessPool as error:
        raise VfstreamError("a worker process died; if memory ran out, allow fewer cores with taskset") from error
    finally:
        pool.shutdown(cancel_futures=True)


def _start(job: bytes) -> None:
    global _job
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent gets it too, and stops its workers
    threading.Thread(target=_end_with_parent, daemon=True).start()
    _job = pickle.loads(job)


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _run(item: Any) -> Any:
    return _job(item)
