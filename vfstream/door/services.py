"""What the doors of one daemon share."""

import asyncio
import logging
from collections.abc import Callable
from dataclasses import dataclass, field

from vfstream.access.events import DoorEvent
from vfstream.door.presentations import Presentations
from vfstream.door.store_calls import DoorStore
from vfstream.door.threads import SerialQueue, WorkerPool
from vfstream.errors import VfstreamError
from vfstream.metrics import Metrics
from vfstream.mqtt.client import MqttClient
from vfstream.people import People

log = logging.getLogger(__name__)

_MAX_ADAPTATIONS = 8


@dataclass(frozen=True)
class Services:
    people: People
    store: DoorStore
    client: MqttClient
    scorers: WorkerPool
    adaptation: SerialQueue
    """On a thread of its own: each job takes a second."""
    metrics: Metrics
    observers: list[asyncio.Queue[DoorEvent]] = field(default_factory=list)
    presentations: Presentations = field(default_factory=Presentations)

    def notify(self, event: DoorEvent) -> None:
        """An observer that falls behind loses its oldest events."""
        for queue in self.observers:
            if queue.full():
                queue.get_nowait()
            queue.put_nowait(event)

    def adapt(self, job: Callable[[], object]) -> None:
        def adapt() -> None:
            try:
                job()
            except VfstreamError as error:
                log.warning("a voiceprint was not adapted: %s", error)

        if len(self.adaptation) < _MAX_ADAPTATIONS:
            self.adaptation.put(adapt)
