"""From an operation to a plan."""

from collections.abc import Set
from dataclasses import replace
from typing import Any

from ebbtide.api.rules import shipped_rules
from ebbtide.controller.resolving import ResolvedApp
from ebbtide.controller.syncs.children import ParentJudge
from ebbtide.controller.syncs.data_loss import confirmed_in
from ebbtide.engine.planning import ExecutablePlan, make_plan
from ebbtide.model.app import Sync
from ebbtide.model.objects import Obj, dig, table, tables, text, texts
from ebbtide.model.refs import Kind, Ref
from ebbtide.sources.remote import Rendered


async def draft(
    resolved: ResolvedApp, operation: Obj, rendered: Rendered, *, cached: bool = False, **particulars: Any
) -> ExecutablePlan:
    """`particulars` are further fields of the app's policy."""
    sync, policy = table(operation, "sync"), resolved.application.policy
    strategy, options = table(sync, "syncStrategy"), texts(sync, "syncOptions")
    if dig(strategy, "apply.force") or dig(strategy, "hook.force"):
        options.append("Force=true")
    only = selection(sync, resolved.application.destination.namespace)
    hooks, confirmed = strategy.get("apply") is None, confirmed_in(operation)
    app = resolved.app(
        rendered.manifests, options, only=only, hooks=hooks, confirmed_data=confirmed, **particulars
    )
    app = replace(app, empty_sources=tuple(rendered.empty_sources))
    allow_empty = not dig(operation, "initiatedBy.automated") or bool(policy and policy.allow_empty)
    request = Sync(app, prune=bool(sync.get("prune")), wait=False, allow_empty=allow_empty)
    recent = await resolved.destination.recent_discovery()
    return await make_plan(
        resolved.destination.client,
        [request],
        shipped_rules(),
        ParentJudge(resolved),
        recent=recent,
        cached=cached,
    )


def selection(sync: Obj, default_namespace: str) -> Set[Ref] | None:
    """An entry with no namespace may be of a cluster-scoped object, or of one in the destination's."""
    chosen = {
        Kind(text(entry, "group"), text(entry, "kind")).ref(namespace, text(entry, "name"))
        for entry in tables(sync, "resources")
        for namespace in ([text(entry, "namespace")] if entry.get("namespace") else ["", default_namespace])
    }
    return chosen or None
