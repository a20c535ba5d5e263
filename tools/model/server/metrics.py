"""What `/metrics` reports, in Prometheus' format."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector


class Metrics:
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
