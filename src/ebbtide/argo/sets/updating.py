"""What a generated Application should be, and what that makes of the live one. Pure."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from ebbtide.argo.application import (
    DELETION_APPROVED,
    HANDOVER,
    MANAGED,
    POST_DELETE_FINALIZER,
    PRE_DELETE_FINALIZER,
    REFRESH,
    RESOURCES_FINALIZERS,
)
from ebbtide.argo.ignoring import FieldPath, without
from ebbtide.argo.sets.applicationset import ApplicationSet
from ebbtide.argo.sets.normalising import normalised
from ebbtide.model.objects import Obj, annotation, dig, table, tables, texts, with_metadata

_NAME = re.compile(r"[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*")
_ALWAYS_PRESERVED = (
    "notified.notifications.argoproj.io",
    "argocd.argoproj.io/hydrate",
    REFRESH,
    DELETION_APPROVED,
)


def is_valid_name(name: str) -> bool:
    return len(name) <= 253 and bool(_NAME.fullmatch(name))


def completed(appset: ApplicationSet, generated: Obj) -> Obj:
    """A generated Application as it is stored: normalised, and with no automation under a rollout."""
    spec = normalised(generated["spec"])
    if appset.strategy.rolling and isinstance(automated := dig(spec, "syncPolicy.automated"), dict):
        spec = {**spec, "syncPolicy": {**spec["syncPolicy"], "automated": {**automated, "enabled": False}}}
    return {**generated, "spec": spec}


def created(appset: ApplicationSet, wanted: Obj) -> Obj:
    return with_metadata(wanted, ownerReferences=[appset.owner_reference])


def managed(application: Obj) -> Obj:
    """The part of an Application that its set writes."""
    metadata = {key: dig(application, f"metadata.{key}") for key in ("labels", "annotations", "finalizers")}
    return {"metadata": {k: v for k, v in metadata.items() if v}, "spec": table(application, "spec")}


def updated(
    appset: ApplicationSet,
    wanted: Obj,
    live: Obj,
    ignored_in_wanted: Sequence[FieldPath] = (),
    ignored_in_live: Sequence[FieldPath] = (),
) -> Obj:
    """The `managed` part of the live object, once it agrees with the set."""
    now, then = managed(live), managed(wanted)
    metadata = then["metadata"]
    handover = HANDOVER if annotation(live, MANAGED) else ()
    for what, always in (("labels", ()), ("annotations", (*_ALWAYS_PRESERVED, *handover))):
        present = table(now["metadata"], what)
        if kept := {key: present[key] for key in (*appset.preserved(what), *always) if key in present}:
            metadata[what] = {**metadata.get(what, {}), **kept}
    if finalizers := _finalizers(texts(wanted, "metadata.finalizers"), texts(live, "metadata.finalizers")):
        metadata["finalizers"] = finalizers
    if now["spec"] != then["spec"] == normalised(now["spec"]):
        then["spec"] = now["spec"]
    if now == then or not (ignored_in_wanted or ignored_in_live):
        return then
    return managed(_patched(now, without(now, ignored_in_live), without(then, ignored_in_wanted)))


def put(live: Obj, part: Obj, owner: Obj) -> None:
    """Edit an Application to have that `managed` part, and that controlling owner."""
    metadata = live["metadata"]
    for key in managed(live)["metadata"]:
        del metadata[key]
    metadata |= part["metadata"]
    live["spec"] = part["spec"]
    if owner not in (owners := tables(metadata, "ownerReferences")):
        metadata["ownerReferences"] = [*(each for each in owners if not each.get("controller")), owner]


def disown(live: Obj, uid: str) -> None:
    owners = tables(live, "metadata.ownerReferences")
    live["metadata"]["ownerReferences"] = [each for each in owners if each.get("uid") != uid]


def drop_finalizers(live: Obj, names: Iterable[str]) -> None:
    dropped = set(names)
    live["metadata"]["finalizers"] = [n for n in texts(live, "metadata.finalizers") if n not in dropped]


def _finalizers(wanted: list[str], live: list[str]) -> list[str]:
    """Only the resources finalizer is the set's to take away."""
    kept = [name for name in live if name in wanted or name not in RESOURCES_FINALIZERS]
    # The app's own reconciler keeps hook finalizers in step with its hooks, and would only undo these.
    added = [name for name in wanted if not name.startswith((PRE_DELETE_FINALIZER, POST_DELETE_FINALIZER))]
    return list(dict.fromkeys(kept + added))


def _patched(live: Obj, before: Obj, after: Obj) -> Obj:
    """Carry the changes between two maps over to a third. As in a merge patch, a list changes whole."""
    result = dict(live)
    for key in before.keys() | after.keys():
        old, new = before.get(key), after.get(key)
        if old == new:
            continue
        value: Any = new
        if isinstance(live.get(key), dict) and isinstance(new, dict | None):
            value = _patched(live[key], old or {}, new or {}) or new
        if value is None:
            result.pop(key, None)
        else:
            result[key] = value
    return result
