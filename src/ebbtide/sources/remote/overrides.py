"""The .argocd-source files, with which a repository changes the options of an Application's source."""

from collections.abc import Iterator
from itertools import zip_longest
from pathlib import Path
from typing import Any

from msgspec import inspect

from ebbtide.model.errors import InputError, Problem
from ebbtide.model.objects import Obj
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
            raw = _laid_over(raw, {key: new for key, new in _respelt(patch).items() if key not in _IMMUNE})
            read_source(raw, str(origin))  # A fault is reported against the file that brought it.
    return raw


def _respelt(value: Any) -> Any:
    """Argo CD takes a field's name in any letter case, and its Image Updater writes `forcestring`."""
    if isinstance(value, list):
        return [_respelt(item) for item in value]
    if not isinstance(value, dict):
        return value
    named = {_SPELLINGS.get(key.lower(), key): item for key, item in value.items()}
    return {key: item if key in _USERS_KEYS else _respelt(item) for key, item in named.items()}


def _laid_over(old: Any, new: Any) -> Any:
    """Argo CD decodes the patched source into the old one, so that what a patch leaves out or nulls stays.

    That holds inside a list too, where each item starts from the old item in its position.
    """
    if isinstance(new, list):
        before = old[: len(new)] if isinstance(old, list) else []
        return [_laid_over(*pair) for pair in zip_longest(before, new)]
    if not isinstance(new, dict):
        return new
    merged = dict(old) if isinstance(old, dict) else {}
    for key, value in new.items():
        if value is not None:
            merged[key] = (_merge_patch if key == "valuesObject" else _laid_over)(merged.get(key), value)
    return merged


def _merge_patch(target: Any, patch: Any) -> Any:
    """RFC 7386, leaving both as they were."""
    if not isinstance(patch, dict):
        return patch
    merged = dict(target) if isinstance(target, dict) else {}
    for key, value in patch.items():
        if value is None:
            merged.pop(key, None)
        else:
            merged[key] = _merge_patch(merged.get(key), value)
    return merged
