"""Managed fields: who has set which part of a live object."""

import json
from collections import Counter
from collections.abc import Iterable, Set
from functools import lru_cache
from typing import Any, NamedTuple

from ebbtide.model import kinds
from ebbtide.model.objects import Obj, annotation, kind_of, table, tables, text
from ebbtide.model.tracking import TRACKING_ID, Tracking
from ebbtide.plan.goals.normalise import LAST_APPLIED

MANAGER = "ebbtide"
ARGO_CD = "argocd-controller"

# Tools that apply whole manifests. Whatever one of them set, the app's manifest now decides.
_FLUX = frozenset({"flux", "helm-controller", "kustomize-controller"})
_APPLIERS = _FLUX | {"before-first-apply", "helm", "kubectl", "kubectl-create"}
_BY_HAND = frozenset({"before-first-apply", "kubectl-create"})
_NOT_ADOPTED = ("f:finalizers", "f:ownerReferences")
CLIENT_SIDE = "kubectl-client-side-apply"
_STAMPS = {f"f:{TRACKING_ID}", f"f:{Tracking().label_key}"}


def container_manager(app: str) -> str:
    """Apps that share a Namespace or CRD each have a manager there, or each would undo the other's labels."""
    return f"{MANAGER}:{app}"[:128]


def entries(obj: Obj) -> list[Obj]:
    """The managedFields entries for the object itself, and not for its status or scale."""
    return [entry for entry in tables(obj, "metadata.managedFields") if not entry.get("subresource")]


def managers(obj: Obj) -> set[str]:
    return {text(entry, "manager") for entry in entries(obj)}


def earlier_appliers(obj: Obj) -> frozenset[str]:
    return frozenset(managers(obj) & (_APPLIERS | {CLIENT_SIDE})) | of_argo_cd(obj)


def of_argo_cd(obj: Obj) -> frozenset[str]:
    """Argo CD's managers. For Replace=true it gives no name, so the server takes that of its program."""
    names = {ARGO_CD}
    if obj.get("kind") != "Application":  # There, the same program keeps the status.
        names.add("argocd-application-controller")
        # Run outside its image, the controller has the name of the command line, which stamps nothing.
        marks = union(
            table(owned_by(obj, {"argocd"}), f"f:metadata.{m}") for m in ("f:annotations", "f:labels")
        )
        if marks.keys() & _STAMPS or obj.get("kind") == "CustomResourceDefinition":
            names.add("argocd")
    return frozenset(managers(obj) & names)


def owned_by(obj: Obj, names: Set[str]) -> Obj:
    return union(table(entry, "fieldsV1") for entry in entries(obj) if entry.get("manager") in names)


def scaled_or_owned_by(obj: Obj, names: Set[str]) -> Obj:
    """As `owned_by`, but counting what an autoscaler sets through the scale subresource."""
    found = (entry for entry in tables(obj, "metadata.managedFields") if entry.get("subresource") != "status")
    return union(table(entry, "fieldsV1") for entry in found if entry.get("manager") in names)


def appliers(obj: Obj) -> set[str]:
    """The managers whose fields the app's manifest decides."""
    return {name for name in managers(obj) if name.partition(":")[0] == MANAGER} | earlier_appliers(obj)


def held_by_others(obj: Obj) -> Obj:
    """The fields of controllers and people, as against those of a manifest."""
    return owned_by(obj, managers(obj) - appliers(obj))


def last_applied(obj: Obj) -> Obj:
    """The manifest of the last client-side apply, whichever tool made it."""
    try:
        last = json.loads(annotation(obj, LAST_APPLIED) or "{}")
    except (ValueError, RecursionError):
        return {}
    return last if isinstance(last, dict) else {}


def server_side(obj: Obj, names: Set[str]) -> Obj:
    """What these managers set by server-side apply."""
    applies = (e for e in entries(obj) if e.get("manager") in names and e.get("operation") == "Apply")
    return union(_as_stored(obj, table(entry, "fieldsV1")) for entry in applies)


def last_applied_by(obj: Obj, names: Set[str]) -> Obj:
    """What these managers set by client-side apply. They own defaults too, which its manifest lacks.

    Where it found a value already set by another tool, that tool is still listed for the field.
    """
    last = last_applied(obj)
    if obj.get("kind") == "Secret":
        last["data"] = table(last, "data") | table(last, "stringData")
    sets = (_as_stored(obj, owned_by(obj, {name})) for name in {*names, *earlier_appliers(obj)})
    return _within(union(sets), last) if last and names else {}


def is_client_side(obj: Obj, manager: str) -> bool:
    """Whether the manager's last apply was a client-side one."""
    return {e.get("operation") for e in entries(obj) if e.get("manager") == manager} == {"Update"}


def applied(obj: Obj, manager: str) -> Obj:
    """What the manager's last manifest set, and nobody has changed since."""
    if not entries(obj):  # The server keeps none for an object that does not fit its schema.
        return _outline(last_applied(obj))
    owned = owned_by(obj, {manager})
    if not has_last_applied(owned):
        return owned
    return last_applied_by(obj, {manager}) if is_client_side(obj, manager) else _without_last_applied(owned)


def has_last_applied(fields: Obj) -> bool:
    return f"f:{LAST_APPLIED}" in table(fields, "f:metadata.f:annotations")


def _without_last_applied(fields: Obj) -> Obj:
    metadata = dict(fields["f:metadata"])
    if rest := {
        k: v for k, v in metadata.pop("f:annotations").items() if k not in (".", f"f:{LAST_APPLIED}")
    }:
        metadata["f:annotations"] = rest
    return {**fields, "f:metadata": metadata}


def _outline(value: Any) -> Obj:
    return {f"f:{key}": _outline(item) for key, item in value.items()} if isinstance(value, dict) else {}


def applied_by(obj: Obj, names: Set[str]) -> Obj:
    """What these tools' manifests set."""
    # Nothing defaults labels or annotations, so whoever owns one set it.
    owned = owned_by(obj, names)
    marks = {
        key: below
        for key, below in table(owned, "f:metadata").items()
        if key in ("f:labels", "f:annotations")
    }
    plain = {"f:metadata": marks, "f:data": table(owned_by(obj, names - _BY_HAND), "f:data")}
    plain = {key: below for key, below in plain.items() if below}
    unmigrated = CLIENT_SIDE in managers(obj) - names and ARGO_CD not in names
    return union([server_side(obj, names), {} if unmigrated else last_applied_by(obj, names), plain])


def _as_stored(obj: Obj, fields: Obj) -> Obj:
    """Whoever applied a Secret's `stringData` is noted as owning that, and not the `data` that it became."""
    if obj.get("kind") != "Secret" or "f:stringData" not in fields:
        return fields
    return union(
        [{k: v for k, v in fields.items() if k != "f:stringData"}, {"f:data": fields["f:stringData"]}]
    )


def _within(fields: Obj, value: Any) -> Obj:
    """The part of a field set that a value has."""
    found = {}
    for member, below in fields.items():
        if member == ".":
            found[member] = below
        elif member[0] == "f" and isinstance(value, dict) and member[2:] in value:
            found[member] = _within(below, value[member[2:]])
        elif member[0] == "k" and isinstance(value, list):
            # A manifest may leave a port's protocol to its default.
            items = (each for each in value if isinstance(each, dict))
            for item in [each for each in items if has_key({"protocol": "TCP"} | each, item_key(member))]:
                found[member] = _within(below, item)
        elif member[0] == "v" and isinstance(value, list) and item_key(member) in value:
            found[member] = below
    return found


def union(sets: Iterable[Obj]) -> Obj:
    merged: Obj = {}
    for fields in sets:
        merged = (
            {**merged, **{k: union((merged[k], v)) if k in merged else v for k, v in fields.items()}}
            if merged
            else fields
        )
    return merged


@lru_cache(maxsize=4096)
def item_key(member: str) -> Any:
    """The key or value in a list member's name, such as `k:{"name":"web"}`."""
    return json.loads(member[2:])


def has_key(item: Any, key: Obj) -> bool:
    return isinstance(item, dict) and all(item.get(name) == value for name, value in key.items())


class ItemKey(NamedTuple):
    name: str  # Such as `name=web`.
    repeat: int = 0  # How many earlier items have that name. Kubernetes lets some lists repeat a key.

    def __str__(self) -> str:
        return f"{self.name} #{self.repeat + 1}" if self.repeat else self.name


class ListKeys:
    """Tells the items of one list apart, by the keys that its field sets use, or else by value."""

    def __init__(self, sets: Iterable[Obj]) -> None:
        self.names = next((tuple(item_key(m)) for fields in sets for m in fields if m[0] == "k"), ())

    def items(self, values: list[Any]) -> dict[ItemKey, Any]:
        found, seen = {}, Counter[str]()
        for item in values:
            name = self._name(item)
            found[ItemKey(name, seen[name])] = item
            seen[name] += 1
        return found

    def members(self, fields: Obj) -> dict[str, Obj]:
        return {self._name(item_key(member)): below for member, below in fields.items() if member[0] in "kv"}

    def _name(self, item: Any) -> str:
        if not self.names or not isinstance(item, dict):
            return json.dumps(item, sort_keys=True)
        # A port is keyed by its protocol too, which manifests tend to leave to its default.
        return ",".join(
            f"{key}={item.get(key) or ('TCP' if key == 'protocol' else '')}" for key in self.names
        )


def extract(value: Any, fields: Obj) -> Any:
    """The part of a value that a field set covers."""
    if not fields.keys() - {"."}:
        return value
    if isinstance(value, dict):
        return {key: extract(item, fields[f"f:{key}"]) for key, item in value.items() if f"f:{key}" in fields}
    if not isinstance(value, list):
        return value
    return [
        extract(item, below)
        for item in value
        for member, below in fields.items()
        if (member[0] == "k" and has_key(item, item_key(member)))
        or (member[0] == "v" and item == item_key(member))
    ]


def adopted(obj: Obj, manager: str, names: Set[str], body: Obj, operation: str = "Apply") -> list[Obj]:
    """The object's managedFields, with what `names` own handed to `manager`'s next apply, of `body`.

    Without this, a field that the manifest lacks would stay for ever under its old manager.
    """
    kept, taken = [], []
    for entry in tables(obj, "metadata.managedFields"):
        if entry.get("subresource") or entry.get("manager") not in names | {manager}:
            kept.append(entry)
            continue
        fields = _adoptable(obj, entry, body)
        staying: Obj = {}
        if entry.get("manager") != manager:
            # The apply would remove a finalizer that it took over, and Ebbtide removes nobody's.
            staying["f:metadata"] = {
                k: v for k, v in table(fields, "f:metadata").items() if k in _NOT_ADOPTED
            }
        if entry.get("manager") in _BY_HAND:  # Keys that came from no manifest may be the only copy.
            staying["f:data"] = {
                k: v
                for k, v in table(fields, "f:data").items()
                if k[0] == "f" and k[2:] not in table(body, "data")
            }
        if staying := {part: members for part, members in staying.items() if members}:
            kept.append({**entry, "fieldsV1": staying})
        rest = {
            part: {k: v for k, v in table(fields, part).items() if k not in members}
            for part, members in staying.items()
        }
        taken.append({part: below for part, below in (fields | rest).items() if below or part not in rest})
    ours = {
        "manager": manager,
        "operation": operation,
        "apiVersion": obj["apiVersion"],
        "fieldsType": "FieldsV1",
    }
    return [*kept, {**ours, "fieldsV1": union(taken)}]


def _adoptable(obj: Obj, entry: Obj, body: Obj) -> Obj:
    """An update owns defaults too. An apply that took those over would remove admission's work in them."""
    fields = _as_stored(obj, table(entry, "fieldsV1"))
    if entry.get("operation") != "Update":
        return fields
    plain = {part: below for part, below in fields.items() if part in ("f:data", "f:metadata")}
    if has_last_applied(fields) and last_applied(obj):
        return union([last_applied_by(obj, {text(entry, "manager")}), plain])
    # With no manifest to tell defaults by, all is taken, unless it could not be removed anyway.
    return union([_within(fields, body), plain]) if kind_of(obj) in kinds.RUN_TO_COMPLETION else fields


def current(obj: Obj) -> list[Obj]:
    """The object's managedFields, each said to be of the version at which the object was read."""
    joined: dict[tuple[str, ...], Obj] = {}
    for entry in tables(obj, "metadata.managedFields"):
        key = tuple(text(entry, part) for part in ("manager", "operation", "subresource"))
        fields = union(table(each, "fieldsV1") for each in (joined.get(key), entry))
        joined[key] = {**entry, "apiVersion": obj["apiVersion"], "fieldsV1": fields}
    return list(joined.values())
