"""What the doors of one daemon share."""

import asyncio
import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import TypeVar

from vfstream.door.events import Event
from vfstream.door.threads import Lane, Scorers
from vfstream.errors import VfstreamError
from vfstream.metrics import Metrics
from vfstream.mqtt.broker import Broker
from vfstream.people import Attempt, People

log = logging.getLogger(__name__)

Result = TypeVar("Result")

_MAX_ADAPTATIONS = 8


@dataclass(frozen=True)
class Site:
    people: People
    broker: Broker
    scorers: Scorers
    store_threads: ThreadPoolExecutor
    adaptation: Lane
    """On a thread of its own: each job takes a second."""
    metrics: Metrics
    watchers: list[asyncio.Queue[Event]] = field(default_factory=list)

    def tell(self, event: Event) -> None:
        """A watcher that falls behind loses its oldest events."""
        for queue in self.watchers:
            if queue.full():
                queue.get_nowait()
            queue.put_nowait(event)

    def adapt(self, attempt: Attempt) -> None:
        def learn() -> None:
            try:
                self.people.adapt(attempt)
            except VfstreamError as error:
                log.warning("a voiceprint was not adapted: %s", error)

        if len(self.adaptation) < _MAX_ADAPTATIONS:
            self.adaptation.put(learn)

    def in_store(self, job: Callable[..., Result], *args: object) -> asyncio.Future[Result]:
        """Each door has one such job at a time."""
        return asyncio.get_running_loop().run_in_executor(self.store_threads, job, *args)


def explain(error: Exception) -> str:
    return str(error) if isinstance(error, VfstreamError) else f"{type(error).__name__}: {error}"
