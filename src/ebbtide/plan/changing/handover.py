"""Fields that are a controller's to decide, and that a server-side apply of the manifest would wipe."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from ebbtide.model import kinds
from ebbtide.model.objects import Obj, dig, labels_of, table, tables, text
from ebbtide.model.refs import Ref
from ebbtide.model.snapshot import Snapshot
from ebbtide.needs.index import fits
from ebbtide.plan.changing import fields
from ebbtide.plan.goals.goal import Desired, Goal

# On a controller that `ebbtide migrate` has stopped, the replicas that it had. No sync starts it again.
# It is a label, as Kubernetes would copy an annotation to a Deployment's ReplicaSet, and leave it there.
STOPPED_REPLICAS = "ebbtide.dev/stopped-replicas"

# The server replaces each of these as a whole. A workload's own selector is immutable, so none can add to it.
_SELECTORS = ("spec.selector", "spec.selector.matchLabels", "spec.podSelector.matchLabels")
_NODE_SELECTOR = ("spec.template.spec.nodeSelector",)
_CALLS = {kinds.API_SERVICE: "spec", kinds.CRD: "spec.conversion.webhook.clientConfig"}


def with_controllers_values(goal: Goal, wanted: Desired, body: Obj, live: Obj, snapshot: Snapshot) -> Obj:
    ref = wanted.ref
    if ref in snapshot.autoscaled or STOPPED_REPLICAS in labels_of(live):
        body = _with(body, "spec.replicas", dig(live, "spec.replicas"))
    if ref.kind in kinds.WEBHOOKS or ref.kind in _CALLS:
        return _with_bundles(ref, body, live)
    for path in _selector_paths(ref, body):
        if added := _added_keys(goal, ref, path, table(body, path), live):
            body = _with(body, path, table(body, path) | added)
    return body


def doubtful_keys(goal: Goal, wanted: Desired, live: Obj) -> Iterator[str]:
    """The selector keys that are left as a controller's, though an earlier manifest may have set them."""
    if wanted.ref.key not in goal.record.selectors:
        for path in _selector_paths(wanted.ref, wanted.body):
            if not table(fields.last_applied(live), path):
                added = _added_keys(goal, wanted.ref, path, table(wanted.body, path), live)
                yield from (f"{path}.{key}" for key in added)


def selector_keys(ref: Ref, body: Obj) -> set[str]:
    """As the record lists them. Managed fields cannot tell whose a key of an atomic map is."""
    found = ((path, table(body, path)) for path in _selector_paths(ref, body))
    return {f"{path} {key}" for path, keys in found for key, value in keys.items() if isinstance(value, str)}


def _selector_paths(ref: Ref, body: Obj) -> list[str]:
    paths = _NODE_SELECTOR if ref.kind in kinds.WORKLOADS else _SELECTORS
    return [path for path in paths if table(body, path)] if "spec" in body else []


def _added_keys(goal: Goal, ref: Ref, path: str, wanted: Obj, live: Obj) -> Obj:
    extra = {k: v for k, v in table(live, path).items() if k not in wanted and isinstance(v, str)}
    owners = _owners(live, path, atomic=True) if extra else set()
    if not owners:
        return {}
    if (recorded := goal.record.selectors.get(ref.key)) is not None:
        return {key: value for key, value in extra.items() if f"{path} {key}" not in recorded}
    if not owners - fields.appliers(live):
        return {}
    applied = table(fields.last_applied(live), path)
    return {key: value for key, value in extra.items() if key not in applied}


def giving_up_replicas(goals: Sequence[Goal], objects: Mapping[Ref, Obj]) -> Iterator[tuple[Goal, Ref]]:
    """The objects whose replicas only a manifest has ever set, and whose manifest no longer does."""
    for goal in goals:
        for ref, wanted in goal.objects.items():
            live = objects.get(ref, {})
            if dig(live, "spec.replicas") is not None and dig(wanted.body, "spec.replicas") is None:
                owners = _owners(live, "spec.replicas")
                if owners and owners <= fields.appliers(live):
                    yield goal, ref


def autoscaled(goals: Sequence[Goal], snapshot: Snapshot) -> set[Ref]:
    """The workloads whose replicas an autoscaler is to take over. Until then, the live count is sent."""
    if not (giving_up := list(giving_up_replicas(goals, snapshot.objects))):
        return set()
    wanted = {ref: each.body for goal in goals for ref, each in goal.objects.items()}
    targets = {
        (text(target, "kind") or kinds.DEPLOYMENT.name, ref.namespace, text(target, "name"))
        for ref, obj in {**snapshot.objects, **wanted}.items()
        for target in tables(obj, "spec.scaleTargetRef")
    }
    return {
        ref
        for goal, ref in giving_up
        if (ref.kind.name, ref.namespace, ref.name) in targets
        or (kinds.AUTOSCALER, ref.namespace) in snapshot.unread
        or any(
            "/spec/replicas" in rule.ignore_differences.json_pointers and fits(rule.objects, ref, wanted[ref])
            for rule in goal.rules
            if rule.ignore_differences
        )
    }


def _with_bundles(ref: Ref, body: Obj, live: Obj) -> Obj:
    """A Service cannot be called with no CA bundle, so a manifest that drops one leaves it to an injector."""

    def kept(config: Any, live_config: Any) -> Any:
        bundle = text(live_config, "caBundle")
        dropped = (
            bundle and table(config, "service") and not {"caBundle", "insecureSkipTLSVerify"} & set(config)
        )
        return {**config, "caBundle": bundle} if dropped else config

    ours = fields.extract(live, fields.owned_by(live, fields.appliers(live)) or {"f:metadata": {}})
    if path := _CALLS.get(ref.kind):
        return _with(body, path, kept(dig(body, path), dig(ours, path))) if table(body, path) else body
    configs = {text(each, "name"): each.get("clientConfig") for each in tables(ours, "webhooks")}
    webhooks = [
        {**each, "clientConfig": kept(each["clientConfig"], configs.get(text(each, "name")))}
        if table(each, "clientConfig")
        else each
        for each in (body["webhooks"] if isinstance(body.get("webhooks"), list) else ())
    ]
    return {**body, "webhooks": webhooks} if webhooks else body


def _owners(live: Obj, path: str, *, atomic: bool = False) -> set[str]:
    entries = tables(live, "metadata.managedFields")
    return {text(e, "manager") for e in entries if _covers(table(e, "fieldsV1"), path.split("."), atomic)}


def _covers(owned: Obj, path: Iterable[str], atomic: bool) -> bool:
    for part in path:
        if f"f:{part}" not in owned:
            return False
        if not (owned := owned[f"f:{part}"]):
            return True
    return not atomic


def _with(obj: Obj, path: str, value: Any) -> Obj:
    key, _, rest = path.partition(".")
    return {**obj, key: _with(table(obj, key), rest, value) if rest else value}
