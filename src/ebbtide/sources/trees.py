"""The files of one revision of a repository, which no path or link may leave."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

from ebbtide.model.errors import InputError, Problem
from ebbtide.model.manifest import Manifest
from ebbtide.sources.files import refusal

Told = TypeVar("Told", bound=Manifest | Problem)


@dataclass(frozen=True, slots=True)
class Tree:
    """`name` is the repository as messages call it. `submodules` are folders that were left empty."""

    root: Path
    name: str
    links: tuple[Path, ...] = ()
    submodules: tuple[Path, ...] = ()

    @classmethod
    def checked(cls, root: Path, name: str, submodules: tuple[Path, ...] = ()) -> "Tree":
        """One link that leads outside spoils the whole tree, since Helm follows links wherever they go."""
        root = real(root)
        links = tuple(Path(entry.path) for entry in entries(root) if entry.is_symlink())
        tree = cls(root, name, links, tuple(root / path for path in submodules))
        for link in links:
            target = link.readlink()
            spelled = os.path.normpath(link.parent.relative_to(root) / target)
            if target.is_absolute() or spelled.split("/")[0] == ".." or not real(link).is_relative_to(root):
                raise refusal("this symbolic link leads out of the repository", tree.show(link))
        return tree

    def locate(self, path: str, start: Path | None = None) -> Path:
        """Where a path really leads. It is from the root if it begins with a slash, or with no `start`."""
        start = self.root if start is None or path.startswith("/") else start
        if "\0" in path:
            raise refusal(f"{path!r} is not a path", self.show(start))
        spelled = os.path.normpath(start.relative_to(self.root) / path.lstrip("/"))
        found = real(self.root / spelled)
        if spelled.split("/")[0] == ".." or not found.is_relative_to(self.root):
            raise refusal(f"the path {path!r} leads out of the repository", self.show(start))
        self._refuse([module for module in self.submodules if found.is_relative_to(module)])
        return found

    def locate_relative(self, path: str, start: Path) -> Path:
        """For a path that a program will open itself, and for which a leading slash is the machine's root."""
        if path.startswith("/"):
            raise refusal(f"the path {path!r} leads out of the repository", self.show(start))
        return self.locate(path, start)

    def require_whole(self, folder: Path) -> None:
        """For a folder that is read to its full depth, where an empty submodule would drop objects."""
        self._refuse([module for module in self.submodules if module.is_relative_to(folder)])

    def _refuse(self, submodules: list[Path]) -> None:
        if submodules:
            raise refusal("git submodules are not supported without --repo-server", self.show(submodules[0]))

    def show(self, path: Path) -> str:
        return self.retell(str(path))

    def retell(self, text: str) -> str:
        """With the repository's name in place of the folder that holds it here."""
        return text.replace(f"{self.root}/", f"{self.name}//").replace(str(self.root), self.name)

    def retold(self, item: Told) -> Told:
        if item.origin:
            item = replace(item, origin=replace(item.origin, file=self.retell(item.origin.file)))
        return replace(item, message=self.retell(item.message)) if isinstance(item, Problem) else item

    def error(self, error: InputError) -> InputError:
        return InputError(map(self.retold, error.problems))


def real(path: Path) -> Path:
    return Path(os.path.realpath(path))  # Path.resolve raises on a loop of links.


def entries(folder: Path) -> Iterator[os.DirEntry[str]]:
    """Everything below a folder, depth first and by name, without following links."""
    pending: list[os.DirEntry[str]] = []

    def enter(path: Path | str) -> None:
        with os.scandir(path) as found:
            pending.extend(sorted(found, key=lambda entry: entry.name, reverse=True))

    enter(folder)
    while pending:
        yield (entry := pending.pop())
        if entry.is_dir(follow_symlinks=False):
            enter(entry.path)
