"""What a source is made of: the files to read and the folders to render."""

import io
import os
import re
import stat
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path

from ebbtide.model.errors import Origin, Problem
from ebbtide.sources import helm, kustomize, opaque
from ebbtide.sources.files import unreadable
from ebbtide.sources.stream import searchable
from ebbtide.sources.validation import SKIP_MARKER

_SUFFIXES = (".yaml", ".yml", ".json")
_SKIP_COMMENT = re.compile(rb"(?:\S.*\s)?#")


class Form(Enum):
    NAMED_FILE = auto()
    FOUND_FILE = auto()
    KUSTOMIZATION = auto()
    CHART = auto()


@dataclass(frozen=True, slots=True)
class Part:
    """A file to read; for a folder to render, its kustomization or its Chart.yaml."""

    form: Form
    path: Path


def parts(source: Path) -> Iterator[Part | Problem]:
    """Depth first, by name. Whatever cannot be looked into is a problem, as it may hold objects."""
    try:
        if not stat.S_ISDIR(source.stat().st_mode):
            yield Part(Form.NAMED_FILE, source)
            return
    except OSError as error:
        yield from unreadable(error, source).problems
        return
    seen: set[Path] = set()
    pending = [source]
    while pending:
        path = pending.pop()
        try:
            mode = path.stat().st_mode
            if not stat.S_ISDIR(mode):
                yield from _file(path, mode)
                continue
            real = path.resolve()
            # A link back up would bring in the source's neighbours, and then the source again.
            if real in seen or (path != source and path.parent.resolve().is_relative_to(real)):
                continue
            seen.add(real)
            names = sorted(entry.name for entry in path.iterdir())
        except OSError as error:
            yield from unreadable(error, path).problems
            continue
        if kustomization := next((name for name in kustomize.FILES if name in names), None):
            yield Part(Form.KUSTOMIZATION, path / kustomization)
        elif helm.FILE in names:
            yield Part(Form.CHART, path / helm.FILE)
        else:
            pending += [path / name for name in reversed(names) if _may_hold_manifests(path / name)]


def _may_hold_manifests(path: Path) -> bool:
    """Hidden folders, such as .git, and editors' dangling lock links are passed over."""
    return not path.name.startswith(".") or os.path.isfile(path)  # noqa: PTH113 - Path.is_file can raise.


def _file(path: Path, mode: int) -> Iterator[Part | Problem]:
    name = path.name.lower().rstrip()
    if name.endswith(".jsonnet") and not name.startswith("."):
        yield Problem("Jsonnet is not supported; render it and give the output instead", Origin(str(path)))
    elif name.endswith(_SUFFIXES):
        if stat.S_ISREG(mode):
            yield Part(Form.FOUND_FILE, path)
        else:  # Opening a pipe that nobody writes to would never return.
            yield Problem("not a regular file; give it as a source of its own", Origin(str(path)))


def passed_over(path: Path, data: bytes) -> bool:
    """Whether a file found in a folder is marked to be skipped, or is some tool's hidden settings."""
    if opaque.cause(data):  # Nobody can tell whether it is a manifest.
        return False
    source = searchable(data)
    if not path.name.startswith(".") and SKIP_MARKER.encode() not in source:
        return False
    # Two signs are enough, so that a typo in a manifest is reported and does not hide it.
    if sum(word in source.lower() for word in (b"apiversion", b"kind", b"metadata")) < 2:
        return True
    # In a manifest the marker counts only as a comment, or a ConfigMap that mentions it would be pruned.
    splits = (line.partition(SKIP_MARKER.encode()) for line in io.BytesIO(source))
    return any(marker and _SKIP_COMMENT.match(before) for before, marker, _ in splits)
