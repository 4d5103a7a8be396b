"""A private copy of what one kustomization reaches, checked on the way, with its remote bases fetched."""

import json
import os
import re
import shutil
from pathlib import Path
from typing import Any

from ebbtide.model.errors import InputError
from ebbtide.model.objects import Obj
from ebbtide.sources import limits, references
from ebbtide.sources.document import Document
from ebbtide.sources.files import content, refusal
from ebbtide.sources.remote.access import OCI, WEB, check_address
from ebbtide.sources.remote.job import Job
from ebbtide.sources.remote.sharing import in_thread
from ebbtide.sources.stream import parse
from ebbtide.sources.trees import Tree, entries
from ebbtide.sources.urls import GitFolder, scheme_of, shown

_FILE_ADDRESS = re.compile(r"(?i)https?://[^?]*\.(ya?ml|json)(\?.*)?")
_MAX_NESTING = 100


class Stage:
    """Kustomize is then run on the copy, and has no need of git, credentials, or a path outside it."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._copies: dict[Tree, Path] = {}
        self._copied: set[Path] = set()
        self._visited: set[tuple[Path, Path | None]] = set()
        self._remote: set[str] = set()
        self._downloads = 0
        self.has_charts = False

    async def prepare(self, additions: Obj) -> Path:
        """The copy of the job's folder, with these entries added to its kustomization's lists."""
        try:
            await self._visit(self._job.tree, self._job.folder, 0, None, additions)
        except InputError as error:
            for tree in self._copies:
                error = tree.error(error)
            raise error from None
        return self._place(self._job.tree, self._job.folder)

    def retell(self, message: str) -> str:
        for tree, copy in self._copies.items():
            message = tree.retell(message.replace(str(copy), str(tree.root)))
        return message

    async def _visit(
        self, tree: Tree, folder: Path, depth: int, served: tuple[Tree, Path] | None, additions: Obj
    ) -> None:
        """`served` is the kustomization whose plugins this one builds, if it does."""
        if (visit := (folder, served and served[1])) in self._visited:
            return
        self._visited.add(visit)
        if depth > _MAX_NESTING:
            raise refusal(f"bases are nested more than {_MAX_NESTING} deep", folder)
        await in_thread(self._copy, tree, folder)
        if not (found := await in_thread(references.kustomization, folder)):
            raise refusal("there is no kustomization.yaml here", folder)
        path, original = found
        body = dict(original)
        for field, added in additions.items():
            if not isinstance(present := body.get(field) or [], list):
                raise refusal(f"{field} must be a list", path)
            # `kustomize edit add component` skips one that is listed, whereas a patch is applied again.
            again = present if field == "components" else ()
            body[field] = present + [entry for entry in added if entry not in again]
        await self._take_files(tree, folder, body)
        for field, listed in body.items():
            if field.casefold() in (*references.BASES, *references.PLUGINS) and isinstance(listed, list):
                user = (tree, folder) if field.casefold() in references.PLUGINS else served
                body[field] = [await self._take(tree, folder, entry, depth, user) for entry in listed]
        if body != original:
            (copy := self._place(tree, path)).unlink()  # The copy may be a link to a file that others use.
            copy.write_text(json.dumps(body, ensure_ascii=False), encoding="utf-8")

    async def _take(
        self, tree: Tree, folder: Path, entry: Any, depth: int, served: tuple[Tree, Path] | None
    ) -> Any:
        """Copies one resource, base or plugin, and gives the entry that then names it."""
        if not isinstance(entry, str):
            return entry
        if served and references.is_inline(entry):
            await self._take_plugins(entry.encode(), served)
            return entry
        here = self._place(tree, folder)
        remote = references.is_remote(entry) and not os.path.lexists(folder / entry)
        if not remote:
            target = tree.locate_relative(entry, folder)
        elif (data := await self._remote_file(entry)) is None:
            tree, target = await self._remote_base(entry)
        else:
            await self._take_plugins(data, served)
            self._downloads += 1
            with (here / (name := f".ebbtide-download-{self._downloads}.yaml")).open("xb") as file:
                await in_thread(file.write, data)
            return name
        if os.path.isdir(target):  # noqa: PTH112 - Path.is_dir can raise.
            await self._visit(tree, target, depth + 1, served, {})
        elif os.path.isfile(target):  # noqa: PTH113
            await in_thread(self._copy, tree, target)
            await self._take_plugins(await in_thread(content, target) if served else b"", served)
        else:
            raise refusal(f"{shown(entry)!r} does not exist", folder)
        return os.path.relpath(self._place(tree, target), here) if remote else entry

    async def _take_plugins(self, data: bytes, served: tuple[Tree, Path] | None) -> None:
        """A plugin's paths start from the kustomization that uses it."""
        if served:
            for item in await in_thread(lambda: list(parse(data, "plugin"))):
                if isinstance(item, Document):
                    await self._take_files(*served, item.value)

    async def _take_files(self, tree: Tree, folder: Path, body: Any) -> None:
        fetcher = self._job.fetcher
        paths = list(references.files(body))
        self.has_charts |= references.has_charts(body)
        # Kustomize downloads these addresses itself, with no credentials.
        for url in [*references.chart_repositories(body), *(path for path in paths if "://" in path)]:
            check_address(url, (*WEB, *OCI), allow_local=fetcher.allow_local)

        def copy() -> None:
            for path in paths:
                if "://" not in path:
                    self._copy(tree, tree.locate_relative(path, folder))

        await in_thread(copy)

    async def _remote_file(self, address: str) -> bytes | None:
        """None where the address is a repository's. Like Kustomize, this tries a doubtful one as a file."""
        self._remote.add(address)
        if len(self._remote) > limits.MAX_REMOTE_BASES:
            raise self._job.refusal(f"there are more than {limits.MAX_REMOTE_BASES} remote bases")
        fetcher, base = self._job.fetcher, GitFolder.parse(address)
        if _FILE_ADDRESS.fullmatch(address):
            return await fetcher.download(address)
        if scheme_of(address) not in WEB or base.marked:
            return None
        try:
            data = await fetcher.download(address)
        except InputError:
            return None
        first = await in_thread(next, parse(data, address), None)
        return data if isinstance(first, Document) and isinstance(first.value, dict) else None

    async def _remote_base(self, address: str) -> tuple[Tree, Path]:
        address = re.sub(r"(?i)^github\.com[/:]", "https://github.com/", re.sub(r"(?i)^git::", "", address))
        base = GitFolder.parse(address)
        tree = await self._job.fetcher.git_tree(base.url, base.revision, named_in=self._job.source.repo_url)
        return tree, tree.locate(base.path)

    def _place(self, tree: Tree, path: Path) -> Path:
        root = self._copies.setdefault(tree, self._job.scratch / f"repository-{len(self._copies)}")
        return root / path.relative_to(tree.root)

    def _copy(self, tree: Tree, path: Path) -> None:
        """Every link of the tree comes along, since any path may pass through one."""
        if not self._place(tree, tree.root).exists():
            self._place(tree, tree.root).mkdir()
            for link in tree.links:
                (place := self._place(tree, link)).parent.mkdir(parents=True, exist_ok=True)
                place.symlink_to(link.readlink())
        pending = [path]
        while pending:
            path = pending.pop()
            if path in self._copied or not os.path.exists(path):  # noqa: PTH110
                continue
            for each in [path, *(Path(entry.path) for entry in (entries(path) if path.is_dir() else ()))]:
                if each in self._copied:
                    continue
                self._copied.add(each)
                place = self._place(tree, each)
                if each.is_symlink():
                    pending.append(tree.locate(each.name, each.parent))
                elif each.is_dir():
                    place.mkdir(parents=True, exist_ok=True)
                else:
                    place.parent.mkdir(parents=True, exist_ok=True)
                    shutil.copyfile(each, place)
