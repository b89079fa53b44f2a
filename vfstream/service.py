"""The daemon as a process: signals, reloading, and reporting to systemd."""

import asyncio
import ctypes
import gc
import logging
import os
import platform
import signal
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from functools import partial
from pathlib import Path

from vfstream import __version__
from vfstream.config import Config
from vfstream.daemon import Daemon
from vfstream.errors import VfstreamError, explain
from vfstream.store.audit import detail_time
from vfstream.systemd import answer_reload, notify, watchdog_seconds

log = logging.getLogger(__name__)

_STATUS_SECONDS = 5.0
_TRIM_SECONDS = 10.0
_THREAD_EXIT_SECONDS = 1.0
_M_ARENA_MAX = -8


AfterReload = Callable[[Config | None], None]
"""Given the config as it was read, or None if it was refused."""
ServeConsole = Callable[[Daemon], AbstractAsyncContextManager[AfterReload]]


def serve(read_config: Callable[[], Config], console: ServeConsole, health_file: Path | None = None) -> None:
    """Until SIGTERM or SIGINT. SIGHUP reads the config again. `console` runs if the config has `web`."""
    threads_before = set(threading.enumerate())
    with asyncio.Runner() as runner:
        runner.get_loop().set_default_executor(executor := ThreadPoolExecutor())
        runner.run(_serve(read_config, console, health_file))
        executor.shutdown(wait=False, cancel_futures=True)
        deadline = time.monotonic() + _THREAD_EXIT_SECONDS
        for thread in set(threading.enumerate()) - threads_before:
            thread.join(max(0, deadline - time.monotonic()))
            if thread.is_alive():
                # Python's own exit would wait for one that is stuck in the store, and abort on one in ONNX Runtime.
                log.warning("not waiting for the thread %s", thread.name)
                os._exit(0)


async def _serve(read_config: Callable[[], Config], console: ServeConsole, health_file: Path | None) -> None:
    glibc = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
    if glibc:  # before any thread starts, or each that runs the network keeps about 10 MB of its own
        glibc.mallopt(_M_ARENA_MAX, 1)
    signals: asyncio.Queue[int] = asyncio.Queue()
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, signals.put_nowait, number)
    async with AsyncExitStack() as stack:
        daemon = await stack.enter_async_context(Daemon(read_config()))
        after_reload = await stack.enter_async_context(console(daemon)) if daemon.config.web else None
        await _record(daemon, partial(_record_start, daemon))
        gc.collect()
        stack.callback(asyncio.create_task(_return_memory(glibc)).cancel)
        gc.freeze()  # what is loaded by now stays, and the collector need not pause a visit to walk it
        log.info("node %s serves %s", daemon.config.node, _doors(daemon))
        stack.callback(asyncio.create_task(_report(daemon, health_file)).cancel)
        while (number := signal.Signals(await signals.get())) == signal.SIGHUP:
            await _reload(daemon, read_config, after_reload)
        log.info("stopping")
        notify("STOPPING=1")
        await _record(daemon, partial(daemon.people.store.audit.change, "stop", daemon.config.node, detail=number.name))


async def _record(daemon: Daemon, write: Callable[[], None]) -> None:
    """A store that fails holds up neither the start nor the stop."""
    try:
        await daemon.services.store.call(write)
    except VfstreamError as error:
        log.warning("the audit log misses a start or a stop: %s", error)


def _record_start(daemon: Daemon) -> None:
    """Blocks. A process that is killed writes nothing, so the next one records its crash."""
    audit, node = daemon.people.store.audit, daemon.config.node
    if audit.left_running(node):
        when = f"; the store was last in use at about {detail_time(used)}" if (used := daemon.store_last_used) else ""
        audit.change("crash", node, detail=f"the last run ended without a stop{when}")
    audit.change("start", node, detail=f"version {__version__}; serves {_doors(daemon)}")


async def _return_memory(glibc: ctypes.CDLL | None) -> None:
    """An idle Python would keep the ended calls and visits that form cycles, and glibc what has been freed."""
    while True:
        gc.collect()
        if glibc:
            glibc.malloc_trim(0)
        await asyncio.sleep(_TRIM_SECONDS)


async def _reload(daemon: Daemon, read_config: Callable[[], Config], after_reload: AfterReload | None) -> None:
    notify("RELOADING=1", f"MONOTONIC_USEC={time.monotonic_ns() // 1000}")
    accepted: Config | None
    try:
        await daemon.reload(accepted := await asyncio.to_thread(read_config))
        log.info("reloaded; serving %s", _doors(daemon))
    except Exception as error:  # whatever it is, it must neither stop the doors nor leave a revoked token valid
        log.error("the old config stays in force:\n%s", explain(error))
        accepted = None
    if after_reload:
        await asyncio.to_thread(after_reload, accepted)
    answer_reload(applied=accepted is not None)
    notify("READY=1")


async def _report(daemon: Daemon, health_file: Path | None) -> None:
    """A broker that is down is no reason for a restart, so it holds up neither READY nor the watchdog."""
    watchdog = watchdog_seconds()
    await daemon.client.tried.wait()
    notify("READY=1", _status(daemon))
    while True:
        if (watchdog or health_file) and await daemon.services.scorers.progressing():
            notify("WATCHDOG=1")
            if health_file and daemon.client.online.is_set() and not daemon.services.store.problem:
                _touch(health_file)
        await asyncio.sleep(min(_STATUS_SECONDS, watchdog / 3) if watchdog else _STATUS_SECONDS)
        notify(_status(daemon))


def _touch(path: Path) -> None:
    try:
        path.touch()
    except OSError as error:
        log.warning("cannot write %s: %s", path, error.strerror)


def _status(daemon: Daemon) -> str:
    faults = (f"{name}: {door.publisher.problem}" for name, door in daemon.doors.items() if door.publisher.problem)
    return f"STATUS={daemon.client.problem or next(faults, None) or f'serving {_doors(daemon)}'}"


def _doors(daemon: Daemon) -> str:
    return ", ".join(daemon.doors) if len(daemon.doors) <= 5 else f"{len(daemon.doors)} doors"
