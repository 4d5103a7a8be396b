"""The webhook's Prometheus metrics."""

from collections.abc import Callable

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector, generate_latest

from ebbtide.model.refs import Kind

_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.5, 2)


class Metrics:
    def __init__(self, held_now: Callable[[], int], is_current: Callable[[], bool]) -> None:
        self._registry = own = CollectorRegistry()
        ProcessCollector(registry=own)
        self._holds = Counter(
            "ebbtide_protect_holds_total",
            "Deletions that were refused, or in warn mode would have been.",
            ("mode", "group", "kind"),
            registry=own,
        )
        self.answers = Histogram(
            "ebbtide_protect_answer_seconds",
            "Time taken to answer a request.",
            buckets=_SECONDS,
            registry=own,
        )
        Gauge("ebbtide_protect_held_objects", "Objects that are held now.", registry=own).set_function(
            held_now
        )
        Gauge("ebbtide_protect_current", "0 while every deletion is let through.", registry=own).set_function(
            is_current
        )

    def held(self, kind: Kind, mode: str) -> None:
        self._holds.labels(mode, *kind).inc()

    def render(self) -> bytes:
        return generate_latest(self._registry)
