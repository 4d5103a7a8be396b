"""The patch that leaves nothing of Ebbtide's on an object, and lets Argo CD decide its fields. Pure."""

from collections.abc import Set
from dataclasses import dataclass, field

from ebbtide.model import kinds
from ebbtide.model.objects import Obj, annotation, kind_of, table, tables, text
from ebbtide.plan.changing import fields
from ebbtide.plan.changing.last_applied import annotated, describe
from ebbtide.plan.generated.rotation import ROTATE, ROTATED
from ebbtide.plan.goals.hooks import SCRATCH
from ebbtide.plan.goals.normalise import LAST_APPLIED
from ebbtide.plan.order.resuming import HOOK_RUN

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
    others = fields.union(table(entry, "fieldsV1") for entry in fields.entries(live))
    body = _certain(fields.extract(live, applied), applied, others)
    metadata = {key: live["metadata"][key] for key in ("name", "namespace") if key in live["metadata"]}
    metadata = {**table(body, "metadata"), **metadata}
    metadata["annotations"] = {
        k: v for k, v in table(metadata, "annotations").items() if k not in (HOOK_RUN, SCRATCH)
    }
    shares_keys = kind_of(live) == kinds.SECRET and table(live, "data").keys() - table(body, "data").keys()
    whole = {**body, "apiVersion": live["apiVersion"], "kind": live["kind"], "metadata": metadata}
    return describe(whole, list(table(body, "data")) if shares_keys else ())


def _certain(value: Obj, ours: Obj, everyones: Obj) -> Obj:
    """A map that is owned with nothing below it is atomic, like a selector, or has been filled by others."""
    found = {}
    for key, item in value.items():
        below, all_below = ours.get(f"f:{key}", {}), everyones.get(f"f:{key}", {})
        if not isinstance(item, dict):
            found[key] = item
        elif below.keys() - {"."}:
            found[key] = _certain(item, below, all_below)
        else:
            is_atomic = not all_below and all(isinstance(each, str) for each in item.values())
            found[key] = item if is_atomic else {}
    return found
