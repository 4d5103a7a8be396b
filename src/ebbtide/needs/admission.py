"""Which webhooks a request must pass.

This depends on the request and not on the objects alone, so the planner asks step by step.
"""

from collections.abc import Iterator
from typing import NamedTuple

from ebbtide.model import kinds
from ebbtide.model.objects import Obj, labels_of, table, tables, texts
from ebbtide.model.refs import Kind, Ref
from ebbtide.model.selectors import selects
from ebbtide.needs.backends import service_named
from ebbtide.needs.index import ObjectIndex


class Admission:
    """The fail-closed webhooks. Get it by `index.memoised(Admission)`."""

    def __init__(self, index: ObjectIndex) -> None:
        self._index = index
        self._webhooks = [(ref, webhook) for ref, webhook in _webhooks(index) if _fails_closed(webhook)]
        self._by_request: dict[tuple[Kind, str], list[tuple[Ref, Obj]]] = {}

    def intercepting(self, ref: Ref, operation: str, obj: Obj | None = None) -> Iterator[tuple[Ref, Ref]]:
        """Each configuration that intercepts this CREATE, UPDATE or DELETE, and the Service it calls.

        `obj` is for an object that is not in the index.
        """
        if not self._webhooks or ref.kind in kinds.WEBHOOKS:  # Webhooks never see their own kinds.
            return
        if (ref.kind, operation) not in self._by_request:
            self._by_request[ref.kind, operation] = [
                (configuration, webhook)
                for configuration, webhook in self._webhooks
                if any(_covers(self._index, rule, ref.kind, operation) for rule in tables(webhook, "rules"))
            ]
        for configuration, webhook in self._by_request[ref.kind, operation]:
            if _selected(self._index, webhook, ref, obj or self._index.objects[ref]):
                yield configuration, service_named(table(webhook, "clientConfig.service"))


class PodWebhook(NamedTuple):
    configuration: Ref
    service: Ref
    fails_closed: bool


class PodAdmission:
    """The webhooks that can change or refuse a new Pod. Get it by `index.memoised(PodAdmission)`."""

    def __init__(self, index: ObjectIndex) -> None:
        self._index = index
        self._webhooks = [
            (ref, webhook)
            for ref, webhook in _webhooks(index)
            if ref.kind == kinds.MUTATING_WEBHOOKS or _fails_closed(webhook)
            if any(_covers(index, rule, kinds.POD, "CREATE") for rule in tables(webhook, "rules"))
        ]

    def selecting(self, workload: Ref) -> list[PodWebhook]:
        """One for each configuration and Service, by the labels of the Pod template and of the Namespace."""
        closed: dict[tuple[Ref, Ref], bool] = {}
        for configuration, webhook in self._webhooks:
            if _selected(self._index, webhook, workload, self._index.templates[workload]):
                key = configuration, service_named(table(webhook, "clientConfig.service"))
                closed[key] = closed.get(key) or _fails_closed(webhook)
        return [PodWebhook(*key, fails_closed) for key, fails_closed in closed.items()]


def _webhooks(index: ObjectIndex) -> Iterator[tuple[Ref, Obj]]:
    return ((ref, each) for ref, obj in index.of(*kinds.WEBHOOKS) for each in tables(obj, "webhooks"))


def _fails_closed(webhook: Obj) -> bool:
    return webhook.get("failurePolicy") != "Ignore"


def _covers(index: ObjectIndex, rule: Obj, kind: Kind, operation: str) -> bool:
    resource = index.discovery.find(kind)
    return (
        resource is not None
        and not {operation, "*"}.isdisjoint(texts(rule, "operations"))
        and not {kind.group, "*"}.isdisjoint(texts(rule, "apiGroups"))
        and not {resource.plural, f"{resource.plural}/*", "*", "*/*"}.isdisjoint(texts(rule, "resources"))
        and rule.get("scope") in (None, "*", "Namespaced" if resource.namespaced else "Cluster")
    )


def _selected(index: ObjectIndex, webhook: Obj, ref: Ref, obj: Obj) -> bool:
    if not selects(webhook.get("objectSelector"), labels_of(obj)):
        return False
    name = ref.name if ref.kind == kinds.NAMESPACE else ref.namespace
    labels = labels_of(index.objects.get(kinds.NAMESPACE.ref("", name), {}))
    return not name or selects(
        webhook.get("namespaceSelector"), {**labels, "kubernetes.io/metadata.name": name}
    )
