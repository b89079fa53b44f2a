"""Exponential backoff with jitter, for whatever has to be opened again after it fails."""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable
from typing import NoReturn

FIRST_SECONDS = 0.2
MAX_BACKOFF_SECONDS = 5.0


async def repeat_with_backoff(job: Callable[[], Awaitable[None]]) -> NoReturn:
    """Runs the job again whenever it returns. One that lasted longer than the longest wait starts the waits afresh."""
    delay = FIRST_SECONDS
    while True:
        began = time.monotonic()
        await job()
        if time.monotonic() - began > MAX_BACKOFF_SECONDS:
            delay = FIRST_SECONDS
        await asyncio.sleep(delay * random.uniform(0.5, 1))
        delay = min(2 * delay, MAX_BACKOFF_SECONDS)
