"""The three-way merge of a client-side apply: the manifest, what was applied before, and the live object."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from ebbtide.model.objects import Obj, table, tables
from ebbtide.model.plan import Leftover
from ebbtide.plan.changing import fields
from ebbtide.plan.goals.normalise import LAST_APPLIED

# Others add to these, so a manifest that drops one drops only its own part of it.
_SHARED = ("annotations", "binaryData", "data", "finalizers", "labels", "ownerReferences")
_NEVER_LEFT_OVER = ("apiVersion", "binaryData", "data", "kind", "metadata", "status")


def merged(body: Obj, live: Obj, applied: Obj) -> Obj:
    """The live object with the body's values, less what the field set `applied` has and the body lacks."""
    # Finalizers and owners merge item by item even where no manager is listed for them.
    lists: Obj = {"f:finalizers": {'v:""': {}}, "f:ownerReferences": {'k:{"uid":""}': {}}}
    sets = [*(table(entry, "fieldsV1") for entry in fields.entries(live)), {"f:metadata": lists}]
    applied = fields.union([applied, {"f:metadata": {"f:annotations": {f"f:{LAST_APPLIED}": {}}}}])
    return _merge_maps(body, live, applied, sets)


def _merge(wanted: Any, live: Any, applied: Obj, sets: list[Obj]) -> Any:
    atomic = sets and not any(sets)
    if isinstance(wanted, dict) and isinstance(live, dict) and not atomic:
        return _merge_maps(wanted, live, applied, sets)
    if isinstance(wanted, list) and isinstance(live, list) and any(sets):
        return _merge_lists(wanted, live, applied, sets)
    return wanted


def _merge_maps(wanted: Obj, live: Obj, applied: Obj, sets: list[Obj]) -> Obj:
    result = {}
    for key in {**live, **wanted}:
        member, value = f"f:{key}", wanted.get(key)
        ours, below = applied.get(member), [each[member] for each in sets if member in each]
        if value is not None:
            result[key] = _merge(value, live.get(key), ours or {}, below)
        elif key in live and ours is None:
            result[key] = live[key]
        elif key in _SHARED and isinstance(old := live.get(key), (dict, list)):
            rest = _merge(type(old)(), old, ours or {}, below)
            result |= {key: rest} if rest else {}
    return result


def _merge_lists(wanted: list[Any], live: list[Any], applied: Obj, sets: list[Obj]) -> list[Any]:
    """In the manifest's order. Others' items keep their places, since moving one could roll out Pods."""
    keys = fields.ListKeys(sets)
    asked, present, ours = keys.items(wanted), keys.items(live), keys.members(applied)
    everyones = [keys.members(each) for each in sets]
    result = [
        _merge(
            item, present.get(key), ours.get(key.name, {}), [m[key.name] for m in everyones if key.name in m]
        )
        for key, item in asked.items()
    ]
    named = {key.name for key in asked}
    for index, (key, item) in enumerate(present.items()):
        if key.name not in named and key.name not in ours:
            result.insert(index, item)
    return result


def merge_patch(old: Obj, new: Obj) -> Obj:
    """The JSON merge patch that makes one into the other."""
    patch: Obj = {key: None for key in old if key not in new}
    for key, value in new.items():
        if isinstance(value, dict) and isinstance(old.get(key), dict):
            if inner := merge_patch(old[key], value):
                patch[key] = inner
        elif json.dumps(value) != json.dumps(old.get(key)):  # In Python, True equals 1.
            patch[key] = value
    return patch


def suspects(objected: Iterable[str], obj: Obj, body: Obj, live: Obj) -> Iterator[Leftover]:
    """The fields of `obj` that the body does not set, at or beside those that the server objected to.

    Such a field is a default, as `rollingUpdate` is when the strategy becomes `Recreate`, or another
    manager's, as a variable's `value` may be when it gains a `valueFrom`.
    """
    others = fields.held_by_others(live)
    for field in objected:
        path = [int(part) if part.isdecimal() else part for part in re.findall(r"[^.\[\]]+", field)]
        if not path or path[0] in _NEVER_LEFT_OVER:
            continue
        for place, only in ((path[:-1], path[-1]), (path, None), (path[:-1], None)):
            found, wanted, held = _follow(place, obj, body, others)
            for key, value in found.items() if place else ():
                # Directly under `spec` nearly all is defaulted, and each guess costs a dry run.
                likely = key == only if only else len(place) > 1 or f"f:{key}" in held
                if likely and wanted.get(key) is None and [*place, key] != ["spec", "replicas"]:
                    yield Leftover((*place, key), value)


def _follow(path: Sequence[str | int], obj: Any, body: Any, held: Obj) -> tuple[Obj, Obj, Obj]:
    """The map at a path of `obj`, with the body's and the field set's there, if the body has it."""
    for part in path:
        obj, held = _at(obj, part), held.get(f"f:{part}", {})
        if isinstance(part, int) and isinstance(body, list):  # Others' items may have moved it along.
            body = next((item for item in body if _is_part_of(item, obj)), None)
        else:
            body = _at(body, part)
    return (obj, body, held) if isinstance(obj, dict) and isinstance(body, dict) else ({}, {}, {})


def _is_part_of(item: Any, whole: Any) -> bool:
    plain = {k: v for k, v in item.items() if isinstance(v, (str, int))} if isinstance(item, dict) else None
    return plain is not None and fields.has_key(whole, plain)


def _at(value: Any, part: str | int) -> Any:
    if isinstance(value, list):
        return value[part] if isinstance(part, int) and part < len(value) else None
    return value.get(str(part)) if isinstance(value, dict) else None


def without(obj: Obj, leftovers: Iterable[Leftover]) -> Obj:
    """A leftover that has changed since it was shown in the plan stays."""

    def remove(value: Any, path: Sequence[str | int], seen: Any) -> Any:
        part, inner = path[0], _at(value, path[0])
        if inner is None:
            return value
        if len(path) == 1:
            return {key: item for key, item in value.items() if key != part or item != seen}
        copy = value.copy()
        copy[part if isinstance(value, list) else str(part)] = remove(inner, path[1:], seen)
        return copy

    for path, seen in leftovers:
        obj = remove(obj, path, seen)
    return obj


def names_other_versions(obj: Obj) -> bool:
    return any(e.get("apiVersion") != obj["apiVersion"] for e in tables(obj, "metadata.managedFields"))
