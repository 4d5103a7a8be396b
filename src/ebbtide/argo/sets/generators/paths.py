"""Finding the directories or the files that a git generator names, in one revision of a repository."""

import os
import posixpath
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

from ebbtide.argo.sets.generators.base import MOST_PARAMETER_SETS
from ebbtide.model import globs
from ebbtide.model.errors import EbbtideError
from ebbtide.model.objects import Obj
from ebbtide.sources.files import content, refusal, unreadable
from ebbtide.sources.limits import MIB
from ebbtide.sources.remote.renderer import RemoteTree
from ebbtide.sources.remote.sharing import in_thread
from ebbtide.sources.stream import documents
from ebbtide.sources.trees import Tree, real

LARGEST_FILE = 4 * MIB
LARGEST_FILES = 16 * MIB  # Together, for one generator.

_LONGEST_PATTERN = 1024
_MOST_FOLDERS = 200_000  # Links can make a small repository seem endless.


Patterns = tuple[tuple[str, bool], ...]  # Each pattern, and whether it excludes.


@dataclass(frozen=True, slots=True)
class Found:
    folder: str
    filename: str = ""
    content: Obj = field(default_factory=dict, repr=False)


@dataclass(frozen=True, slots=True)
class Directories:
    """As Go's path.Match has it: a * stays within its segment."""

    patterns: Patterns
    hidden: bool = False  # Names that begin with a dot count too.

    def __call__(self, tree: Tree) -> tuple[list[Found], list[str]]:
        wanted = [pattern.split("/") for pattern, excludes in self.patterns if not excludes]

        def shows(path: str) -> bool:
            return self.hidden or "/." not in f"/{path}"

        def enters(path: str) -> bool:
            segments = path.split("/")
            deeper = (each for each in wanted if len(each) > len(segments))
            if not (shows(path) and any(all(map(globs.matches_in_go, each, segments)) for each in deeper)):
                return False
            tree.locate(path)  # Refuses a submodule, which would seem empty.
            return True

        paths = (path for path, is_folder in _walk(tree, enters) if is_folder and shows(path))
        return self._among(paths, tree.name)

    async def ask(self, tree: RemoteTree) -> tuple[list[Found], list[str]]:
        """Whether hidden directories count is the repo server's setting. With them, it lists git's own."""
        paths = (path for path in await tree.directories() if ".git" not in path.split("/"))
        return await in_thread(self._among, paths, tree.name)

    def _among(self, paths: Iterable[str], repository: str) -> tuple[list[Found], list[str]]:
        def matches(pattern: str, path: str) -> bool:
            parts, segments = pattern.split("/"), path.split("/")
            return len(parts) == len(segments) and all(map(globs.matches_in_go, parts, segments))

        return [Found(path) for path in _chosen(paths, self.patterns, matches, repository)], []


@dataclass(frozen=True, slots=True)
class Files:
    """As `git ls-files` has it: a * crosses slashes, and a directory stands for all that is below it."""

    patterns: Patterns
    # Argo CD's newer globbing instead: only ** crosses slashes, {a,b} works, and links are followed.
    doublestar: bool = False

    def __call__(self, tree: Tree) -> tuple[list[Found], list[str]]:
        patterns = self._normalised()
        if self.doublestar:
            patterns = tuple(
                (each, excludes) for whole, excludes in patterns for each in globs.without_braces(whole)
            )
        starts = [re.split(r"[*?\[\\]|^\.$", pattern)[0] for pattern, excludes in patterns if not excludes]
        folders = count(1)

        def enters(path: str) -> bool:
            if not self.doublestar:
                return any(path.startswith(start) or start.startswith(f"{path}/") for start in starts)
            if not any(_leads_below(pattern, path) for pattern, excludes in patterns if not excludes):
                return False
            if next(folders) > _MOST_FOLDERS:
                raise refusal(f"the patterns reach more than {_MOST_FOLDERS:,} folders", tree.name)
            place = tree.locate(path)  # Refuses a submodule, which would seem empty.
            if any(real(tree.root / above) == place for above in Path(path).parents):
                raise refusal("this link leads to a folder that holds it", f"{tree.name}//{path}")
            return True

        def matches(pattern: str, path: str) -> bool:
            if self.doublestar:
                return globs.matches_segments(pattern, path)
            return (
                pattern in (".", path)
                or path.startswith(f"{pattern}/")
                or globs.matches_in_shell(pattern, path)
            )

        paths = (path for path, is_folder in _walk(tree, enters, links=self.doublestar) if not is_folder)
        chosen = sorted(_chosen(paths, patterns, matches, tree.name))
        return _read(
            ((path, _content(tree.locate(path), f"{tree.name}//{path}")) for path in chosen), tree.name
        )

    async def ask(self, tree: RemoteTree) -> tuple[list[Found], list[str]]:
        """The repo server matches each pattern itself."""
        files: dict[str, bytes] = {}
        excluded: set[str] = set()
        for pattern, excludes in self._normalised():
            found = await tree.files(pattern, doublestar=self.doublestar)
            (excluded if excludes else files).update(found)
        paths = sorted(_named(path, tree.name) for path in files.keys() - excluded)
        return await in_thread(_read, ((path, files[path]) for path in paths), tree.name)

    def _normalised(self) -> Patterns:
        patterns = tuple((posixpath.normpath(pattern), excludes) for pattern, excludes in self.patterns)
        if any(pattern.split("/")[0] in ("", "..") for pattern, _ in patterns):
            raise EbbtideError("the paths of files must be relative to the repository's root, and inside it")
        return patterns


def _read(files: Iterable[tuple[str, bytes]], repository: str) -> tuple[list[Found], list[str]]:
    found: list[Found] = []
    warnings: list[str] = []
    total = 0
    for path, data in files:
        name = f"{repository}//{path}"
        _require_small(len(data), name)
        if (total := total + len(data)) > LARGEST_FILES:
            raise refusal(f"the files that match hold more than {LARGEST_FILES // MIB} MiB", repository)
        folder, filename = posixpath.split(path)
        found += [Found(folder or ".", filename, entry) for entry in _entries(data, name, warnings)]
        if len(found) > MOST_PARAMETER_SETS:
            break
    return found, warnings


def malformed(pattern: str) -> str:
    """Why a pattern cannot be used, if so. It would match nothing, and so take Applications away."""
    if not 0 < len(pattern) <= _LONGEST_PATTERN:
        return f"must be 1 to {_LONGEST_PATTERN} characters long"
    if pattern.startswith(":") or "[:" in pattern:
        return "uses git's :(magic) or a [:class:], which is not supported"
    return "has a [ that is never closed, or ends in \\" if globs.is_unfinished(pattern) else ""


def _chosen(
    paths: Iterable[str], patterns: Patterns, matches: Callable[[str, str], bool], repository: str
) -> Iterator[str]:
    for path in paths:
        if {excludes for pattern, excludes in patterns if matches(pattern, path)} == {False}:
            yield _named(path, repository)


def _named(path: str, repository: str) -> str:
    if path != (shown := path.encode(errors="replace").decode()):
        raise refusal("this name is not UTF-8", f"{repository}//{shown}")
    return path


def _walk(
    tree: Tree, enters: Callable[[str], bool], folder: str = "", *, links: bool = False
) -> Iterator[tuple[str, bool]]:
    """Each path and whether it is a folder, depth first and by name."""
    try:
        with os.scandir(tree.root / folder) as listing:
            entries = sorted((each.name, each.is_dir(follow_symlinks=links)) for each in listing)
    except OSError as error:
        raise unreadable(error, f"{tree.name}//{folder}") from None
    for name, is_folder in entries:
        if name != ".git":
            yield (path := posixpath.join(folder, name)), is_folder
            if is_folder and enters(path):
                yield from _walk(tree, enters, path, links=links)


def _leads_below(pattern: str, folder: str) -> bool:
    """Whether something inside the folder could match."""
    parts = pattern.split("/")
    ends = range(1, len(parts) + (parts[-1] == "**"))
    return any(globs.matches_segments("/".join(parts[:end]), folder) for end in ends)


def _content(path: Path, name: str) -> bytes:
    if not path.is_file():
        raise refusal("this is not a file, nor a link to one", name)
    _require_small(path.stat().st_size, name)
    return content(path)


def _require_small(size: int, name: str) -> None:
    if size > LARGEST_FILE:
        raise refusal(f"larger than {LARGEST_FILE // MIB} MiB", name)


def _entries(data: bytes, name: str, warnings: list[str]) -> list[Obj]:
    values = documents(data, name)
    if len(values) > 1:
        warnings.append(f"{values[1][1]}: only the first document of a file gives parameters")
    value = values[0][0] if values else {}
    entries = [{} if each is None else each for each in value] if isinstance(value, list) else [value]
    if not all(isinstance(entry, dict) for entry in entries):
        raise refusal("expected a map, or a list of maps", name)
    return entries
