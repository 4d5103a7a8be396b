"""The patch that leaves nothing of Ebbtide's on an object, and lets Argo CD decide its fields. Pure."""

from collections.abc import Set
from dataclasses import dataclass, field
from typing import Any

from ebbtide.model.objects import Obj, annotation, table, tables, text
from ebbtide.plan.changing import fields
from ebbtide.plan.changing.last_applied import annotated, describe
from ebbtide.plan.generated.rotation import ROTATE, ROTATED
from ebbtide.plan.goals.hooks import SCRATCH
from ebbtide.plan.goals.normalise import LAST_APPLIED
from ebbtide.plan.order.resuming import HOOK_RUN

_SELECTORS = ("matchLabels", "nodeSelector", "podSelector", "selector")  # Owned as a whole, with no defaults.
_INSTALLERS = ("ebbtide-install", "ebbtide-protect")  # Their objects stay Ebbtide's.


@dataclass(frozen=True, slots=True)
class Heir:
    """How Argo CD applies an object."""

    server_side: bool = False
    last_applied: str = field(default="", repr=False)  # Of its manifest, if that is what the object has.


def own_managers(obj: Obj) -> set[str]:
    names = {text(entry, "manager") for entry in tables(obj, "metadata.managedFields")}
    ours = (name for name in names if name.partition(":")[0].partition("-")[0] == fields.MANAGER)
    return {name for name in ours if name not in _INSTALLERS}


def own_annotations(obj: Obj) -> list[str]:
    """Without the answer to a request for a rotation, a later move to Ebbtide would rotate again."""
    keys = (HOOK_RUN, SCRATCH) if annotation(obj, ROTATE) else (HOOK_RUN, SCRATCH, ROTATED)
    return [key for key in keys if key in table(obj, "metadata.annotations")]


def disowning(live: Obj, managers: Set[str], heir: Heir | None) -> Obj:
    """What `managers` applied passes to Argo CD, if there is an `heir`. What else they wrote is nobody's."""
    appliers = {name for name in managers if heir and name.partition(":")[0] == fields.MANAGER}
    annotations: Obj = dict.fromkeys(own_annotations(live))
    entries = [e for e in tables(live, "metadata.managedFields") if e.get("manager") not in managers]
    if heir and (applied := fields.owned_by(live, appliers)):
        entries = _with_argo_cds(entries, applied, live["apiVersion"], server_side=heir.server_side)
        if not (heir.server_side or annotation(live, LAST_APPLIED)):
            description = heir.last_applied or _described(live, applied)
            if annotation(annotated(live, description), LAST_APPLIED):
                annotations[LAST_APPLIED] = description
    metadata: Obj = {"annotations": annotations} if annotations else {}
    if entries != tables(live, "metadata.managedFields"):
        metadata["managedFields"] = entries or [{}]  # The server takes an empty list for no change.
    return {"metadata": metadata}


def _with_argo_cds(entries: list[Obj], applied: Obj, api_version: str, *, server_side: bool) -> list[Obj]:
    identity = {"manager": fields.ARGO_CD, "operation": "Apply" if server_side else "Update"}
    same = [e for e in entries if fields.has_key(e, identity) and not e.get("subresource")]
    owned = fields.union([applied, *(table(each, "fieldsV1") for each in same)])
    entry = {**identity, "apiVersion": api_version, "fieldsType": "FieldsV1", "fieldsV1": owned}
    return [*(each for each in entries if each not in same), entry]


def _described(live: Obj, applied: Obj) -> str:
    """The last manifest, as far as managed fields tell it. Argo CD removes what only this one has."""
    everyones = fields.union(table(entry, "fieldsV1") for entry in fields.entries(live))
    body = _outline(live, applied, everyones)
    names = {key: live["metadata"][key] for key in ("name", "namespace") if key in live["metadata"]}
    annotations = {
        k: v for k, v in table(body, "metadata.annotations").items() if k not in (HOOK_RUN, SCRATCH)
    }
    body["metadata"] = {**table(body, "metadata"), **names, "annotations": annotations}
    if "volumeClaimTemplates" in table(body, "spec"):  # Argo CD compares just the fields that are noted here.
        body["spec"]["volumeClaimTemplates"] = list(
            map(_without_defaults, tables(live, "spec.volumeClaimTemplates"))
        )
    # Nothing tells in which section a Secret's keys were given, and `stringData` cannot cost others theirs.
    whole = {**body, "apiVersion": live["apiVersion"], "kind": live["kind"]}
    return describe(whole, list(table(body, "data")))


def _without_defaults(template: Obj) -> Obj:
    metadata = {key: value for key, value in table(template, "metadata").items() if value is not None}
    spec = {key: value for key, value in table(template, "spec").items() if value != "Filesystem"}
    return {"metadata": metadata, "spec": spec}


def _outline(value: Any, ours: Obj, everyones: Obj) -> Any:
    """The part that `ours` covers. What is owned as a whole may hold defaults, and is left empty."""
    if isinstance(value, list):
        keys = fields.ListKeys([ours])
        mine, all_members = keys.members(ours), keys.members(everyones)
        return [
            {name: item[name] for name in keys.names if name in item and name != "protocol"}
            | _outline(item, mine[key.name], all_members[key.name])
            if keys.names
            else item
            for key, item in keys.items(value).items()
            if key.name in mine
        ]
    if not isinstance(value, dict):
        return value
    found = {}
    for key, item in value.items():
        if (member := f"f:{key}") in ours:
            is_selector = key in _SELECTORS and not everyones[member] and isinstance(item, dict)
            found[key] = item if is_selector else _outline(item, ours[member], everyones[member])
    return found
