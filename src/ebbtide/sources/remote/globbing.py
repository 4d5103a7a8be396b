"""Finding the paths in a tree that a glob matches."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from ebbtide.model import globs
from ebbtide.model.errors import InputError, Problem
from ebbtide.sources import limits
from ebbtide.sources.trees import Tree, real

_MAGIC = re.compile(r"[*?\[\\]")


def matching_paths(tree: Tree, pattern: str, start: Path) -> list[Path]:
    """What matches, where a * stays in its segment and a ** stands for any number of them.

    The order is that of Argo CD's library, doublestar: by name, with a folder's own entries before those
    below it. Where braces in the last segment follow a **, it compares whole paths instead.
    """
    found = {path for each in globs.without_braces(pattern) for path in _matching(tree, each, start)}
    if re.search(r"\*\*.*\}[^/]*$", pattern):
        return sorted(found, key=str)
    return sorted(found, key=lambda path: (path.parent.parts, path.name))


def _matching(tree: Tree, pattern: str, start: Path) -> list[Path]:
    segments = pattern.split("/")
    fixed = next((index for index, part in enumerate(segments) if _MAGIC.search(part)), len(segments) - 1)
    found = [tree.locate("/".join([*segments[:fixed], "."]), start)]
    tree.require_whole(found[0])
    for segment in filter(None, [*segments[fixed:], "*"] if segments[-1] == "**" else segments[fixed:]):
        folders = [path for path in found if os.path.isdir(path)]  # noqa: PTH112 - Path.is_dir can raise.
        if segment == "**":
            found = list(_with_all_below(folders))
        else:
            below = (path for each in folders for path in each.iterdir())
            found = [path for path in below if globs.matches_in_shell(segment, path.name)]
        if len(found) > limits.MAX_TREE_FILES:  # Links can lead to one folder by ever more paths.
            raise InputError([Problem(f"{pattern!r} matches more than {limits.MAX_TREE_FILES:,} paths")])
    return found


def _with_all_below(folders: list[Path]) -> Iterator[Path]:
    """Links are followed, but each folder is entered once."""
    seen, pending = set(), sorted(folders, reverse=True)
    while pending:
        if (place := real(folder := pending.pop())) not in seen:
            seen.add(place)
            yield folder
            pending += sorted(filter(os.path.isdir, folder.iterdir()), reverse=True)
