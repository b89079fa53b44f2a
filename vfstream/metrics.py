"""Prometheus metrics. Doors count in plain dicts, which are read only when somebody asks."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from vfstream.config.root import MetricsConfig
from vfstream.errors import VfstreamError

Series = dict[tuple[str, ...], float]
"""Values by their labels."""

_FAMILIES = {
    "audio_chunks_total": ("Audio messages received.", "door"),
    "prompts_total": ("Prompts issued.", "door"),
    "decisions_total": ("Decisions made.", "door", "decision", "reason"),
    "decision_delay_seconds_total": ("Time from the last audio needed to the decision, summed.", "door"),
    "dropped_total": ("Messages and decisions that were thrown away.", "door", "cause"),
    "door_healthy": ("Whether the door's audio is in order.", "door"),
    "broker_connected": ("Whether the daemon is on the broker.",),
    "broker_connections_total": ("Times that it has connected.",),
}


class Metrics:
    def __init__(self) -> None:
        self.series: dict[str, Series] = {name: defaultdict(float) for name in _FAMILIES}

    def add(self, name: str, *labels: str, amount: float = 1) -> None:
        self.series[name][labels] += amount

    def set(self, name: str, *labels: str, value: float) -> None:
        self.series[name][labels] = value

    def collect(self) -> Iterator[Any]:
        from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

        for name, (help_text, *labels) in _FAMILIES.items():
            kind: Callable[..., Any] = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
            family = kind(f"vfstream_{name}", help_text, labels=labels)
            for values, value in self.series[name].copy().items():
                family.add_metric(values, value)
            yield family

    @contextmanager
    def served(self, config: MetricsConfig) -> Iterator[None]:
        from prometheus_client import CollectorRegistry, ProcessCollector, start_http_server

        registry = CollectorRegistry()
        registry.register(self)
        ProcessCollector(registry=registry)
        try:
            server, _ = start_http_server(config.port, config.host, registry)
        except OSError as error:
            raise VfstreamError(f"metrics: cannot listen on {config.host}:{config.port}: {error.strerror}") from error
        try:
            yield
        finally:
            server.shutdown()
            server.server_close()
