"""The checks that `ebbtide fetch health-checks` has stored. Nothing is read until a custom kind is judged."""

import logging
import os
from collections.abc import Callable, Mapping
from fnmatch import fnmatchcase
from functools import cache, lru_cache, partial
from pathlib import Path

import msgspec

from ebbtide.cache import health_checks
from ebbtide.model.errors import EbbtideError
from ebbtide.model.refs import Kind


def fetched_check(kind: Kind) -> str:
    """The kind's script, or the empty string. Kubernetes' own kinds keep their built-in checks."""
    lookup = None if kind.built_in else _stored()
    return lookup(kind) if lookup else ""


def is_fetched() -> bool:
    return _stored() is not None


def store(scripts: Mapping[str, str]) -> Path:
    """Replaces all that was stored, at one stroke."""
    path = health_checks()
    draft = path.with_suffix(f".{os.getpid()}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.write_bytes(msgspec.json.encode(scripts))
        draft.replace(path)
    except OSError as error:
        raise EbbtideError(f"Cannot write {path}: {error.strerror}; EBBTIDE_HEALTH_CACHE moves it.") from None
    return path


def _stored() -> Callable[[Kind], str] | None:
    """A controller or a page that is running takes up a later fetch."""
    path = health_checks()
    try:
        file = path.stat()
    except OSError:
        return None
    return _load(path, (file.st_ino, file.st_mtime_ns))


@lru_cache(maxsize=1)
def _load(path: Path, _version: object) -> Callable[[Kind], str] | None:
    try:
        return cache(partial(_find, msgspec.json.decode(path.read_bytes(), type=dict[str, str])))
    except (OSError, ValueError) as error:
        message = "the health checks in %s are not used (%s); run `ebbtide fetch health-checks` again"
        logging.getLogger("ebbtide").warning(message, path, error)
        return None


def _find(scripts: Mapping[str, str], kind: Kind) -> str:
    """As in Argo CD: the kind's own folder, or else the first in sorted order whose `_` wildcards match."""
    if (own := f"{kind.group}/{kind.name}") in scripts:
        return scripts[own]
    for key in sorted(key for key in scripts if "_" in key):
        group, _, name = key.replace("_", "*").partition("/")
        if fnmatchcase(kind.group, group) and fnmatchcase(kind.name, name):
            return scripts[key]
    return ""
