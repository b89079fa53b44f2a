"""The daemon's Prometheus metrics."""

from collections.abc import Iterator
from contextlib import contextmanager

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    ProcessCollector,
    disable_created_metrics,
    start_http_server,
)

from vfstream.config.root import MetricsConfig
from vfstream.errors import VfstreamError


class Metrics:
    def __init__(self) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)

        def counter(name: str, meaning: str, *labels: str) -> Counter:
            return Counter(name, meaning, labels, namespace="vfstream", registry=self.registry)

        def gauge(name: str, meaning: str, *labels: str) -> Gauge:
            return Gauge(name, meaning, labels, namespace="vfstream", registry=self.registry)

        self.audio_chunks = counter("audio_chunks", "Audio messages received.", "door")
        self.prompts = counter("prompts", "Prompts issued.", "door")
        self.decisions = counter("decisions", "Decisions made.", "door", "decision", "reason")
        self.decision_delay = counter(
            "decision_delay_seconds", "Time from the last audio needed to the decision, summed.", "door"
        )
        self.dropped = counter("dropped", "Messages and decisions that were thrown away.", "door", "cause")
        self.door_healthy = gauge("door_healthy", "Whether the door's status is ok.", "door")
        self.broker_connected = gauge("broker_connected", "Whether the daemon is on the broker.")
        self.broker_connections = counter("broker_connections", "Times that it has connected.")

    @contextmanager
    def served(self, config: MetricsConfig) -> Iterator[None]:
        try:
            server, _ = start_http_server(config.port, config.host, self.registry)
        except OSError as error:
            raise VfstreamError(f"metrics: cannot listen on {config.host}:{config.port}: {error.strerror}") from error
        try:
            yield
        finally:
            server.shutdown()
            server.server_close()
