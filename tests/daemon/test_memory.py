"""The running service frees what ended calls and visits have left."""

import asyncio
import gc
import weakref

from vfstream import service
from vfstream.access.rules import Claim
from vfstream.config.door import AudioConfig
from vfstream.door.calls import Call
from vfstream.sources.source import SourceObserver


def test_an_idle_service_frees_an_ended_call(monkeypatch):
    monkeypatch.setattr(service, "_TRIM_SECONDS", 0.01)

    async def idle():
        task = asyncio.create_task(service._return_memory(None))
        await asyncio.sleep(0)
        call = weakref.ref(Call(Claim("a", "alice"), AudioConfig(), SourceObserver()))
        await asyncio.sleep(0.02)
        task.cancel()
        return call()

    gc.disable()  # An idle process allocates too little to start a collection.
    try:
        assert asyncio.run(idle()) is None
    finally:
        gc.enable()
