"""A call to the store ends when its caller is cancelled, or a daemon could not stop."""

import asyncio
from concurrent.futures import Future
from types import SimpleNamespace

import pytest

from vfstream.door.store_calls import DoorStore


@pytest.mark.parametrize("steps", range(3))
@pytest.mark.parametrize("call", [lambda store: store.call(int), lambda store: store.prepare(None, None)])
def test_a_cancellation_that_comes_with_the_result_is_not_lost(monkeypatch, call, steps):
    monkeypatch.setattr("vfstream.door.store_calls.ThreadPoolExecutor.submit", lambda *_: job)
    job = Future()

    async def caller(store):
        await call(store)
        await asyncio.sleep(1)

    async def cancelled():
        with DoorStore(SimpleNamespace(store=None), "node", lambda: None) as store:
            task = asyncio.create_task(caller(store))
            await asyncio.sleep(0)
            job.set_result(0)
            for _ in range(steps):
                await asyncio.sleep(0)
            task.cancel()
            await asyncio.wait([task])
            return task.cancelled()

    assert asyncio.run(cancelled())
