"""A chart's value files and file parameters: from its repository, from a `$ref`, or from an address."""

import json
import os
import re
from dataclasses import dataclass, field
from glob import has_magic
from pathlib import Path
from urllib.parse import unquote, urlsplit

from ebbtide.sources.files import content
from ebbtide.sources.opaque import require_plain
from ebbtide.sources.remote import globs
from ebbtide.sources.remote.access import WEB, check_address
from ebbtide.sources.remote.job import Job
from ebbtide.sources.remote.sharing import in_thread
from ebbtide.sources.trees import Tree
from ebbtide.sources.urls import normalise_url, scheme_of, shown

_REF = re.compile(r"\$(?!ARGOCD_APP_)([A-Za-z0-9_-]+)(/.*)")


@dataclass(frozen=True, slots=True)
class _File:
    name: str
    data: bytes = field(repr=False)
    by_pattern: bool = False


class Values:
    """Helm is given copies under plain names, as it takes a comma or :// in a path for its own syntax."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._names: dict[str, str] = {}

    async def options(self) -> list[str]:
        helm = self._job.source.helm
        listed = [file for path in helm.value_files for file in await self._find(path, is_values=True)]
        taken = {file.name for file in listed if not file.by_pattern}
        files = []
        for file in listed:
            if not file.by_pattern or file.name not in taken:
                files.append(file)
                taken.add(file.name)
        if helm.values_object is not None:
            files.append(
                _File("helm.valuesObject", json.dumps(helm.values_object, ensure_ascii=False).encode())
            )
        elif helm.values:
            files.append(_File("helm.values", helm.values.encode()))
        for file in files:
            require_plain(file.data, file.name)
        options = [f"--values={await self._copy(file)}" for file in files]
        for name, path in {each.name.strip(): each.path for each in helm.file_parameters}.items():
            # Otherwise the name could bring a path of its own, as in a=/some/file,b.
            if re.search(r"[=,]", re.sub(r"\\.", "", name)) or name.endswith("\\"):
                raise self._job.refusal(f"the file parameter {name!r} cannot have = or , in its name")
            [file] = await self._find(path, is_values=False)
            options.append(f"--set-file={name}={await self._copy(file)}")
        return options

    def retell(self, message: str) -> str:
        for copy, name in self._names.items():
            message = message.replace(copy, name)
        return message

    async def _copy(self, file: _File) -> Path:
        path = self._job.scratch / f"values-{len(self._names)}.yaml"
        self._names[str(path)] = file.name
        await in_thread(path.write_bytes, file.data)
        return path

    async def _find(self, written: str, *, is_values: bool) -> list[_File]:
        job = self._job
        optional = is_values and job.source.helm.ignore_missing_value_files
        ref = _REF.fullmatch(written.strip())
        path = job.expand(ref[2] if ref else written.strip())
        if not ref and "://" in path:
            data = await self._download(path, optional)
            return [] if data is None else [_File(shown(path), data)]
        tree = await self._referenced(ref[1]) if ref else job.tree
        found = await in_thread(_read, tree, path, tree.root if ref else job.folder, is_values)
        if not found and not optional:
            raise job.refusal(f"the {'value ' * is_values}file {written!r} does not exist")
        return found

    async def _download(self, url: str, optional: bool) -> bytes | None:
        supply, scheme = self._job.supply, scheme_of(url)
        if scheme not in (each.strip().lower() for each in supply.context.value_file_schemes):
            raise self._job.refusal(f"helm.valuesFileSchemes does not allow the value file {shown(url)}")
        check_address(url, (*WEB, "file"), allow_local=supply.allow_local)
        if scheme == "file":
            return await in_thread(content, Path(unquote(urlsplit(url).path)))
        return await supply.download(url, missing_ok=optional)

    async def _referenced(self, name: str) -> Tree:
        job = self._job
        if name not in job.refs:
            raise job.refusal(f"no source has the ref {name!r}")
        source, revision = job.refs[name]
        if source.chart:
            raise job.refusal(f"the ref {name!r} is a chart; only a repository's files can be referred to")
        same = not job.source.chart and normalise_url(source.repo_url) == normalise_url(job.source.repo_url)
        if same and revision != job.revision:
            raise job.refusal(f"the ref {name!r} is another revision of this source's own repository")
        return await job.supply.tree(source, revision)


def _read(tree: Tree, path: str, start: Path, may_be_pattern: bool) -> list[_File]:
    exact = tree.locate(path, start)
    if os.path.isfile(exact):  # noqa: PTH113 - Path.is_file can raise.
        return [_File(tree.show(exact), content(exact))]
    if not may_be_pattern or not (has_magic(path) or "{" in path):
        return []
    matched: set[Path] = set()
    for pattern in globs.alternatives(path):
        parts = pattern.split("/")
        fixed = next((index for index, part in enumerate(parts) if has_magic(part)), len(parts) - 1)
        folder = tree.locate("/".join([*parts[:fixed], "."]), start)
        tree.require_whole(folder)
        matched.update(globs.below(folder, parts[fixed:]))
    files = (tree.locate(file.name, file.parent) for file in sorted(matched))
    return [_File(tree.show(file), content(file), by_pattern=True) for file in files if file.is_file()]
