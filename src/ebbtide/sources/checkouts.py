"""An Application's sources rendered from local folders that stand in for its repositories."""

import os
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NoReturn

from ebbtide.model.errors import InputError, Origin, OutOfSight
from ebbtide.model.manifest import Manifest
from ebbtide.model.objects import Obj
from ebbtide.sources import helm
from ebbtide.sources.files import refusal
from ebbtide.sources.offline import NO_NETWORK, remote_entries
from ebbtide.sources.remote import Context, rendering
from ebbtide.sources.remote.fetcher import Fetcher
from ebbtide.sources.remote.spec import Source
from ebbtide.sources.remote.store import Store
from ebbtide.sources.trees import Tree, real
from ebbtide.sources.urls import repository_key, shown


def no_checkout(url: str) -> InputError:
    return OutOfSight(f"no folder stands in for its repository; pass --repo {shown(url)}=FOLDER")


class Checkouts:
    """`folders` is by URL. Whatever revision a source asks for, it gets the folder as it stands."""

    def __init__(self, folders: Mapping[str, Path], cache: Path) -> None:
        self.folders = folders
        self._by_url = {repository_key(url): folder for url, folder in folders.items()}
        self._trees: dict[Path, Tree] = {}
        self._store = Store(cache, None)

    async def render(self, sources: Sequence[Obj], context: Context) -> list[Manifest]:
        fetcher = _LocalFetcher(self._store, context, allow_local=False, checkouts=self)
        found = await rendering.render(sources, ["HEAD"] * len(sources), fetcher, lambda _: nullcontext())
        return [
            replace(each, origin=Origin(os.path.normpath(each.origin.file), each.origin.line))
            for each in found.manifests
        ]

    def tree(self, url: str, chart: str = "") -> Tree:
        """For a chart repository, the folder is the chart, or holds one folder for each chart."""
        folder = self._by_url.get(repository_key(url))
        if folder is None:
            raise no_checkout(url)
        if chart and not (folder / helm.FILE).is_file():
            inner = folder / chart.rpartition("/")[2]
            if not (inner / helm.FILE).is_file():
                raise refusal(f"there is no chart {chart!r} here", folder)
            folder = inner
        if folder not in self._trees:
            self._trees[folder] = Tree(real(folder), str(folder), _inner_links(real(folder)))
        return self._trees[folder]


@dataclass(slots=True)
class _LocalFetcher(Fetcher):
    """Each way out of a Fetcher leads to a folder, or to an error."""

    checkouts: Checkouts = field(kw_only=True)

    def access(self, url: str, schemes: tuple[str, ...]) -> NoReturn:
        raise OutOfSight(f"it needs {shown(url)}, {NO_NETWORK}; run helm dependency build")

    async def tree(self, source: Source, revision: str) -> Tree:
        tree = self.checkouts.tree(source.repo_url, source.chart)
        # Kustomize would download these itself, where a base is fetched by way of `git_tree`.
        folder = tree.root / source.path.strip("/")
        for path, address in remote_entries(folder, bases=False) if source.path else ():
            raise OutOfSight(f"it needs {shown(address)}, {NO_NETWORK}", Origin(tree.show(path)))
        return tree

    async def git_tree(self, url: str, revision: str, *, named_in: str = "") -> Tree:
        return self.checkouts.tree(url)

    async def download(self, url: str) -> NoReturn:
        raise OutOfSight(f"it needs {shown(url)}, {NO_NETWORK}")


def _inner_links(root: Path) -> tuple[Path, ...]:
    """A working folder also has links that no commit holds, such as a virtual environment's."""
    links = []
    for parent, folders, files in os.walk(root):
        links += [Path(parent, name) for name in (*folders, *files) if Path(parent, name).is_symlink()]
        folders[:] = [name for name in folders if name != ".git"]
    return tuple(link for link in links if real(link).is_relative_to(root))
