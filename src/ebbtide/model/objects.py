"""Reading Kubernetes objects as plain dictionaries.

A manifest is not validated until the server sees it, so any field may hold any type. These readers
treat a value of the wrong type as absent, and leave the complaint to the server.

A plan calls them some fifty times for each object, so the commonest take the shortest way.
"""

import hashlib
import json
from collections.abc import Callable, Container, Iterator
from functools import cache, lru_cache
from typing import Any

from ebbtide.model.refs import Kind, Ref

Obj = dict[str, Any]


@cache
def _keys(path: str) -> tuple[str, ...]:
    return tuple(path.split("."))


def dig(value: Any, path: str) -> Any:
    """The value at a dotted path, or None."""
    for key in _keys(path):
        if not isinstance(value, dict):
            return None
        value = value.get(key)
    return value


def text(value: Any, path: str) -> str:
    for key in _keys(path):
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, str) else ""


def number(value: Any, path: str, default: int = 0) -> int:
    found = dig(value, path)
    return found if isinstance(found, int) else default


def table(value: Any, path: str) -> Obj:
    for key in _keys(path):
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else {}


def every(value: Any, path: str) -> list[Any]:
    """All values at a dotted path, stepping into each list on the way and at the end."""
    found = [value]
    for key in _keys(path):
        parents, found = found, []
        for parent in parents:
            child = parent.get(key) if isinstance(parent, dict) else None
            if isinstance(child, list):
                found += child
            elif child is not None:
                found.append(child)
        if not found:
            break
    return found


def tables(value: Any, path: str) -> list[Obj]:
    found = every(value, path)
    return found and [item for item in found if isinstance(item, dict)]


def texts(value: Any, path: str) -> list[str]:
    found = every(value, path)
    return found and [item for item in found if isinstance(item, str)]


def kind_of(obj: Obj) -> Kind:
    try:
        return _kind(obj["apiVersion"], obj["kind"])
    except (KeyError, TypeError):
        return _kind(text(obj, "apiVersion"), text(obj, "kind"))


@lru_cache(maxsize=1024)
def _kind(api_version: object, name: object) -> Kind:
    if not (isinstance(api_version, str) and isinstance(name, str)):
        raise TypeError
    return Kind(api_version.rpartition("/")[0], name)


def version_of(obj: Obj) -> str:
    return text(obj, "apiVersion").rpartition("/")[2]


def ref_of(obj: Obj) -> Ref:
    return Ref(kind_of(obj), text(obj, "metadata.namespace"), text(obj, "metadata.name"))


def uid_of(obj: Obj) -> str:
    return text(obj, "metadata.uid")


def resource_version_of(obj: Obj | None) -> str:
    return text(obj, "metadata.resourceVersion")


def with_metadata(obj: Obj, **fields: Any) -> Obj:
    """A shallow copy, with these fields set in its metadata."""
    return {**obj, "metadata": {**obj["metadata"], **fields}}


def merge_patched(target: Any, patch: Any) -> Any:
    """RFC 7386, leaving both as they were."""
    if not isinstance(patch, dict):
        return patch
    merged = dict(target) if isinstance(target, dict) else {}
    for key, value in patch.items():
        if value is None:
            merged.pop(key, None)
        else:
            merged[key] = merge_patched(merged.get(key), value)
    return merged


def pointer_path(pointer: str) -> list[Any]:
    """The keys in a JSON pointer."""
    return [part.replace("~1", "/").replace("~0", "~") for part in pointer.split("/")[1:]]


def json_digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def pruned(value: Any, keeps: Callable[[str, Any], object], opaque: Container[str] = ()) -> Any:
    """A copy with only the fields that `keeps` accepts, at any depth but below an `opaque` key."""
    if isinstance(value, list):
        return [pruned(item, keeps, opaque) for item in value]
    if not isinstance(value, dict):
        return value
    kept = {key: item for key, item in value.items() if keeps(key, item)}
    return {key: item if key in opaque else pruned(item, keeps, opaque) for key, item in kept.items()}


def drop_managed_fields(obj: Obj) -> Obj:
    obj["metadata"].pop("managedFields", None)
    return obj


def is_older(version: str, than: str) -> bool:
    """Resource versions of one kind are ordered where they are numbers. An extension's may not be."""
    return version.isdecimal() and than.isdecimal() and (len(version), version) < (len(than), than)


def labels_of(obj: Obj) -> Obj:
    return table(obj, "metadata.labels")


def annotation(obj: Obj, key: str) -> str:
    try:
        found = obj["metadata"]["annotations"].get(key)
    except (KeyError, TypeError, AttributeError):
        return ""
    return found if isinstance(found, str) else ""


def terminating(obj: Obj) -> bool:
    return dig(obj, "metadata.deletionTimestamp") is not None


def owner_uids(obj: Obj) -> list[str]:
    return texts(obj, "metadata.ownerReferences.uid")


def conditions(obj: Obj) -> Iterator[Obj]:
    return iter(tables(obj, "status.conditions"))
