"""Prometheus metrics, under Argo CD's names and labels so that its dashboards and alerts carry over."""

from collections import Counter as Tally
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from ebbtide.model.objects import Obj, dig, number, tables, terminating, text, texts
from ebbtide.model.refs import Kind
from ebbtide.sources.urls import shown

M = TypeVar("M", Counter, Gauge)

_APP = ("namespace", "name", "project")
_INFO = (
    "autosync_enabled",
    "repo",
    "dest_server",
    "dest_namespace",
    "sync_status",
    "health_status",
    "operation",
)
_GIT = ("repo", "request_type")
_PASS_SECONDS = (0.25, 0.5, 1, 2, 4, 8, 16)


class Metrics(Collector):
    def __init__(
        self, applications: Callable[[], Iterable[Obj]], sets: Callable[[], Iterable[Obj]] = tuple
    ) -> None:
        self._applications, self._sets = applications, sets
        self._clusters: dict[str, tuple[bool, str]] = {}
        # By Application, since the library finds series by a part of their labels only by going through all.
        self._owned: dict[tuple[str, ...], set[tuple[Counter | Gauge, tuple[str, ...]]]] = defaultdict(set)
        self._registry = own = CollectorRegistry()
        own.register(self)
        ProcessCollector(registry=own)
        self._syncs = Counter(
            "argocd_app_sync_total",
            "Finished syncs.",
            (*_APP, "dest_server", "phase", "dry_run"),
            registry=own,
        )
        self._sync_seconds = Counter(
            "argocd_app_sync_duration_seconds_total",
            "Time spent in syncs.",
            (*_APP, "dest_server"),
            registry=own,
        )
        self._reconciles = Histogram(
            "argocd_app_reconcile",
            "Seconds taken to compare an Application with its cluster.",
            ("namespace", "dest_server"),
            buckets=_PASS_SECONDS,
            registry=own,
        )
        self._set_reconciles = Histogram(
            "argocd_appset_reconcile",
            "Seconds taken by one pass over an ApplicationSet.",
            ("namespace", "name"),
            buckets=_PASS_SECONDS,
            registry=own,
        )
        self._git_requests = Counter(
            "argocd_git_request_total", "Requests to repositories.", _GIT, registry=own
        )
        self._git_seconds = Histogram(
            "argocd_git_request_duration_seconds",
            "Seconds taken by requests to repositories.",
            _GIT,
            buckets=(0.1, 0.25, 0.5, 1, 2, 4, 10, 20),
            registry=own,
        )
        self._events = Counter(
            "argocd_cluster_events_total",
            "Changes seen by watches.",
            ("server", "group", "kind"),
            registry=own,
        )
        self._redis_requests = Counter(
            "argocd_redis_request_total", "Writes to Argo CD's Redis.", ("initiator", "failed"), registry=own
        )
        self._withheld = Gauge(
            "ebbtide_app_withheld_objects",
            "Objects that stayed because strangers need them.",
            _APP,
            registry=own,
        )

    def synced(self, application: Obj, phase: str, dry_run: bool, seconds: float) -> None:
        labels = (*_identity(application), _destination(application))
        self._series(application, self._syncs, *labels, phase, str(dry_run).lower()).inc()
        self._series(application, self._sync_seconds, *labels).inc(max(seconds, 0))

    def reconciled(self, application: Obj, seconds: float) -> None:
        self._reconciles.labels(text(application, "metadata.namespace"), _destination(application)).observe(
            seconds
        )

    def set_reconciled(self, namespace: str, name: str, seconds: float) -> None:
        self._set_reconciles.labels(namespace, name).observe(seconds)

    def forget_set(self, namespace: str, name: str) -> None:
        self._set_reconciles.remove_by_labels({"namespace": namespace, "name": name})

    def git_request(self, repo: str, kind: str, seconds: float) -> None:
        """`kind` is fetch or ls-remote."""
        self._git_requests.labels(shown(repo), kind).inc()
        self._git_seconds.labels(shown(repo), kind).observe(seconds)

    def redis_request(self, failed: bool) -> None:
        self._redis_requests.labels("argocd-application-controller", str(failed).lower()).inc()

    def cluster_event(self, server: str, kind: Kind) -> None:
        self._events.labels(shown(server), kind.group, kind.name).inc()

    def cluster(self, server: str, connected: bool, version: str = "") -> None:
        """With no version, the last one known stands."""
        _, known = self._clusters.get(shown(server), (False, ""))
        self._clusters[shown(server)] = (connected, version or known)

    def withheld(self, application: Obj, count: int) -> None:
        self.forget(application, only=self._withheld)  # Its project may have changed.
        self._series(application, self._withheld, *_identity(application)).set(count)

    def forget(self, application: Obj, only: Gauge | None = None) -> None:
        key = _identity(application)[:2]
        for metric, labels in self._owned.pop(key, ()):
            if only in (None, metric):
                metric.remove(*labels)
            else:
                self._owned[key].add((metric, labels))

    def _series(self, application: Obj, metric: M, *labels: str) -> M:
        self._owned[_identity(application)[:2]].add((metric, labels))
        return metric.labels(*labels)

    def render(self) -> bytes:
        """In Prometheus' text format, version 0.0.4."""
        return generate_latest(self._registry)

    def collect(self) -> Iterator[Metric]:
        info = GaugeMetricFamily("argocd_app_info", "The state of an Application.", labels=(*_APP, *_INFO))
        conditions = GaugeMetricFamily(
            "argocd_app_condition", "Conditions of an Application, by type.", labels=(*_APP, "condition")
        )
        for application in self._applications():
            info.add_metric((*_identity(application), *_state(application)), 1)
            for condition, count in Tally(texts(application, "status.conditions.type")).items():
                conditions.add_metric((*_identity(application), condition), count)
        labels = ("server", "k8s_version")
        clusters = GaugeMetricFamily("argocd_cluster_info", "Known clusters.", labels=labels)
        connections = GaugeMetricFamily("argocd_cluster_connection_status", "1 if it answers.", labels=labels)
        for server, (connected, version) in self._clusters.items():
            clusters.add_metric((server, version), 1)
            connections.add_metric((server, version), int(connected))
        yield from (info, conditions, clusters, connections, *self._of_sets())

    def _of_sets(self) -> Iterator[Metric]:
        labels = ("namespace", "name")
        info = GaugeMetricFamily(
            "argocd_appset_info",
            "The state of an ApplicationSet.",
            labels=(*labels, "resource_update_status"),
        )
        owned = GaugeMetricFamily("argocd_appset_owned_applications", "Its Applications.", labels=labels)
        for appset in self._sets():
            reasons = {
                text(each, "type"): text(each, "reason") for each in tables(appset, "status.conditions")
            }
            info.add_metric((*_address(appset).values(), reasons.get("ResourcesUpToDate", "Unknown")), 1)
            owned.add_metric(
                tuple(_address(appset).values()),
                number(appset, "status.resourcesCount") or len(tables(appset, "status.resources")),
            )
        yield from (info, owned)


def _address(application: Obj) -> dict[str, str]:
    return {key: text(application, f"metadata.{key}") for key in ("namespace", "name")}


def _identity(application: Obj) -> tuple[str, ...]:
    return (*_address(application).values(), text(application, "spec.project") or "default")


def _destination(application: Obj) -> str:
    return shown(text(application, "spec.destination.server")) or text(application, "spec.destination.name")


def _state(application: Obj) -> tuple[str, ...]:
    automated = dig(application, "spec.syncPolicy.automated")
    source = next(iter(tables(application, "spec.sources")), dig(application, "spec.source"))
    syncing = dig(application, "operation.sync") is not None
    return (
        str(isinstance(automated, dict) and automated.get("enabled") is not False).lower(),
        shown(text(source, "repoURL")).lower().removesuffix(".git"),
        _destination(application),
        text(application, "spec.destination.namespace"),
        text(application, "status.sync.status") or "Unknown",
        text(application, "status.health.status") or "Unknown",
        "delete" if terminating(application) else "sync" if syncing else "",
    )
