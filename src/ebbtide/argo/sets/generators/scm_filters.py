"""The filters of the scmProvider generator."""

import posixpath
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ebbtide.argo.sets.generators.base import Job
from ebbtide.argo.sets.generators.patterns import Pattern
from ebbtide.argo.sets.generators.repositories import Repository
from ebbtide.model.objects import Obj, tables, texts

_PATTERNS = ("repositoryMatch", "labelMatch", "branchMatch")
_PATHS = {"pathsExist": True, "pathsDoNotExist": False}
SHAPE = {**dict.fromkeys(_PATTERNS, str), **{key: [str] for key in _PATHS}}


@dataclass(frozen=True, slots=True, repr=False)
class Filter:
    name: Pattern | None
    label: Pattern | None
    branch: Pattern | None
    paths: Sequence[tuple[str, bool]]  # Each, and whether it must exist.
    is_for_branches: bool

    def admits_name(self, repository: Repository) -> bool:
        return self.name is None or self.name.matches(repository.name)

    async def admits(self, repository: Repository) -> bool:
        """By its name and labels."""
        if self.label is None or not self.admits_name(repository):
            return self.admits_name(repository)
        await self.label.learn(repository.labels)
        return any(map(self.label.matches, repository.labels))


def problems(fields: Obj) -> Iterator[str]:
    for index, each in enumerate(tables(fields, "filters")):
        for key in _PATHS:
            if any(".." in path.split("/") for path in texts(each, key)):
                yield f"filters[{index}].{key} cannot hold a path with .. in it"


async def filters_of(fields: Obj, where: str, job: Job) -> list[Filter]:
    """As in Argo CD, a filter with no fields counts for nothing. A faulty pattern is an error."""
    found = []
    for index, each in enumerate(tables(fields, "filters")):
        patterns = [
            None if each.get(key) is None else Pattern(each[key], f"{where}.filters[{index}].{key}", job)
            for key in _PATTERNS
        ]
        for pattern in filter(None, patterns):
            await pattern.learn(())
        paths = [(_plain(path), wanted) for key, wanted in _PATHS.items() for path in texts(each, key)]
        for_branches = any(each.get(key) is not None for key in ("branchMatch", *_PATHS))
        if for_branches or any(patterns):
            name, label, branch = patterns
            found.append(Filter(name, label, branch, paths, for_branches))
    return found


def _plain(path: str) -> str:
    """Empty for the root."""
    return posixpath.normpath(f"/{path}").strip("/")
