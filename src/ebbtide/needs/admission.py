"""Which fail-closed webhooks a request must pass.

This depends on the request and not on the objects alone, so the planner asks step by step.
"""

from collections.abc import Iterator

from ebbtide.model import kinds
from ebbtide.model.objects import Obj, labels_of, table, tables, texts
from ebbtide.model.refs import Kind, Ref
from ebbtide.model.selectors import selects
from ebbtide.needs.backends import service_named
from ebbtide.needs.index import ObjectIndex


class Admission:
    """Get it by `index.memoised(Admission)`."""

    def __init__(self, index: ObjectIndex) -> None:
        self._index = index
        self._webhooks = [
            (ref, webhook)
            for ref, obj in index.of(*kinds.WEBHOOKS)
            for webhook in tables(obj, "webhooks")
            if webhook.get("failurePolicy") != "Ignore"
        ]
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
                if any(self._covers(rule, ref, operation) for rule in tables(webhook, "rules"))
            ]
        for configuration, webhook in self._by_request[ref.kind, operation]:
            if self._selected(webhook, ref, obj or self._index.objects[ref]):
                yield configuration, service_named(table(webhook, "clientConfig.service"))

    def _covers(self, rule: Obj, ref: Ref, operation: str) -> bool:
        resource = self._index.discovery.find(ref.kind)
        return (
            resource is not None
            and not {operation, "*"}.isdisjoint(texts(rule, "operations"))
            and not {ref.kind.group, "*"}.isdisjoint(texts(rule, "apiGroups"))
            and not {resource.plural, f"{resource.plural}/*", "*", "*/*"}.isdisjoint(texts(rule, "resources"))
            and rule.get("scope") in (None, "*", "Namespaced" if resource.namespaced else "Cluster")
        )

    def _selected(self, webhook: Obj, ref: Ref, obj: Obj) -> bool:
        if not selects(webhook.get("objectSelector"), labels_of(obj)):
            return False
        name = ref.name if ref.kind == kinds.NAMESPACE else ref.namespace
        labels = labels_of(self._index.objects.get(kinds.NAMESPACE.ref("", name), {}))
        return not name or selects(
            webhook.get("namespaceSelector"), {**labels, "kubernetes.io/metadata.name": name}
        )
