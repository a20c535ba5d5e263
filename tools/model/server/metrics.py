"""What `/metrics` reports, in Prometheus' format."""

from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, Metric, ProcessCollector
from prometheus_client.registry import Collector

from shardline.tools.model.server.tally import Tally, as_counters


class Metrics(Collector):
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.requests = Counter(
            "shardline_requests", "Requests that were answered.", ["route", "status"], registry=registry
        )
        self.request_seconds = Histogram(
            "shardline_request_seconds", "Time from a request's headers to its answer.", ["route"], registry=registry
        )
        self.requests_in_progress = Gauge(
            "shardline_requests_in_progress", "Requests that have no answer yet.", registry=registry
        )
        self.batch_size = Histogram(
            "shardline_batch_size", "Images in one run of the model.", buckets=(1, 2, 4, 8, 16, 32), registry=registry
        )
        self.version = Gauge("shardline_model_version", "The version that is being served.", registry=registry)
        self.load_failures = Counter(
            "shardline_model_load_failures", "Attempts to load a version that failed.", registry=registry
        )
        self.captures = Counter(
            "shardline_captures", "What became of the images for --capture.", ["outcome"], registry=registry
        )
        self.captured_bytes = Gauge("shardline_captured_bytes", "Of the budget of --capture.", registry=registry)
        self._tallies: list[Tally] = []
        registry.register(self)

    def begin(self, tally: Tally) -> None:
        """The version before it stays, so that its last counts are read. Earlier ones would pile up without end."""
        self.version.set(int(tally.version))
        self._tallies = [*(last for last in self._tallies[-1:] if last.version != tally.version), tally]

    def collect(self) -> Iterator[Metric]:
        return as_counters(self._tallies)
