"""Patterns with {a,b} in them."""

import os
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from glob import escape, has_magic
from pathlib import Path

from ebbtide.model.errors import InputError, Problem
from ebbtide.sources import limits
from ebbtide.sources.trees import Tree, real

_INNERMOST = re.compile(r"\{([^{}]*)\}")
_MAX_ALTERNATIVES = 1000


def alternatives(pattern: str) -> list[str]:
    """The pattern, once for each choice in its braces."""
    done, pending = [], [pattern]
    while pending:
        pattern = pending.pop()
        if braces := _INNERMOST.search(pattern):
            before, after = pattern[: braces.start()], pattern[braces.end() :]
            pending += [before + choice + after for choice in braces[1].split(",")]
        elif "{" in pattern:
            raise InputError([Problem(f"the pattern {pattern!r} has a {{ with no }}")])
        else:
            done.append(pattern)
        if len(done) + len(pending) > _MAX_ALTERNATIVES:
            raise InputError([Problem(f"a pattern has more than {_MAX_ALTERNATIVES:,} alternatives")])
    return done


def matches(path: str, patterns: list[str]) -> bool:
    """A * crosses slashes."""
    return any(fnmatchcase(path, _unescaped(pattern)) for pattern in patterns)


def paths(tree: Tree, pattern: str, start: Path) -> list[Path]:
    """What matches, where a * stays in its segment and a ** stands for any number of them.

    The order is that of Argo CD's library, doublestar: by name, with a folder's own entries before those
    below it. Where braces in the last segment follow a **, it compares whole paths instead.
    """
    found = {path for each in alternatives(pattern) for path in _matching(tree, each, start)}
    if re.search(r"\*\*.*\}[^/]*$", pattern):
        return sorted(found, key=str)
    return sorted(found, key=lambda path: (path.parent.parts, path.name))


def _matching(tree: Tree, pattern: str, start: Path) -> list[Path]:
    segments = _unescaped(pattern).replace("[^", "[!").split("/")
    fixed = next((index for index, part in enumerate(segments) if has_magic(part)), len(segments) - 1)
    found = [tree.locate("/".join([*segments[:fixed], "."]), start)]
    tree.require_whole(found[0])
    for segment in filter(None, [*segments[fixed:], "*"] if segments[-1] == "**" else segments[fixed:]):
        folders = [path for path in found if os.path.isdir(path)]  # noqa: PTH112 - Path.is_dir can raise.
        if segment == "**":
            found = list(_with_all_below(folders))
        else:
            found = [path for each in folders for path in each.iterdir() if fnmatchcase(path.name, segment)]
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


def _unescaped(pattern: str) -> str:
    """fnmatch has no backslash."""
    return re.sub(r"\\(.)", lambda found: escape(found[1]), pattern)
