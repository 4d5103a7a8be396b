"""The .argocd-source files, with which a repository changes the options of an Application's source."""

from collections.abc import Iterator, Mapping
from itertools import zip_longest
from pathlib import Path
from typing import Any

from msgspec import inspect

from ebbtide.model.errors import InputError, Problem
from ebbtide.model.objects import Obj, merge_patched, pruned
from ebbtide.sources.files import content
from ebbtide.sources.remote.spec import Source, read_source
from ebbtide.sources.stream import documents

_IMMUNE = ("repoURL", "path", "chart", "targetRevision")
_USERS_KEYS = ("valuesObject", "commonLabels", "commonAnnotations", "patches")


def _field_names(shape: inspect.Type) -> Iterator[str]:
    if isinstance(shape, inspect.VarTupleType):
        yield from _field_names(shape.item_type)
    elif isinstance(shape, inspect.StructType):
        for field in shape.fields:
            yield field.encode_name
            yield from _field_names(field.type)


_SPELLINGS = {name.lower(): name for name in _field_names(inspect.type_info(Source))}


def overridden(raw: Obj, folder: Path, instance: str) -> Obj:
    present = {path.name: path for path in folder.glob(".argocd-source*.yaml") if path.is_file()}
    for name in (".argocd-source.yaml", f".argocd-source-{instance}.yaml"):
        for patch, origin in documents(content(present[name]), str(folder / name)) if name in present else ():
            if not isinstance(patch, dict):
                raise InputError([Problem("expected a mapping of the source's fields", origin)])
            merged = _decoded_into(raw, merge_patched(_encoded(raw), patch))
            raw = merged | {key: raw.get(key) for key in _IMMUNE}
            read_source(raw, str(origin))  # A fault is reported against the file that brought it.
    return raw


def _encoded(value: Any) -> Any:
    """Go leaves out the fields that are empty, but for two."""
    return pruned(value, lambda key, item: item or key in ("valuesObject", "count"), _USERS_KEYS)


def _decoded_into(old: Any, new: Any, spellings: Mapping[str, str] = _SPELLINGS) -> Any:
    """As Go decodes JSON into a value that is in use, which is how Argo CD takes up the patched source.

    A field that was removed stays, and each item of a list starts from the old item in its position.
    A field's name may be in any letter case: Argo CD's Image Updater writes `forcestring`.
    """
    if isinstance(new, list):
        before = old[: len(new)] if isinstance(old, list) else []
        return [_decoded_into(*pair, spellings) for pair in zip_longest(before, new)]
    if not isinstance(new, dict):
        return new
    merged = dict(old) if isinstance(old, dict) else {}
    for key, value in sorted(new.items()):
        name = spellings.get(key.lower(), key)
        inner = {} if name in _USERS_KEYS else spellings
        merged[name] = value if name == "valuesObject" else _decoded_into(merged.get(name), value, inner)
    return merged
