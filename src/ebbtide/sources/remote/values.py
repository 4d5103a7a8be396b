"""A chart's value files and file parameters: from its repository, from a `$ref`, or from an address."""

import json
import os
import re
from dataclasses import dataclass, field
from glob import has_magic
from pathlib import Path
from urllib.parse import unquote, urlsplit

from ebbtide.sources.files import content
from ebbtide.sources.helm import with_names
from ebbtide.sources.opaque import require_plain
from ebbtide.sources.remote.access import WEB, check_address
from ebbtide.sources.remote.globbing import matching_paths
from ebbtide.sources.remote.job import Job
from ebbtide.sources.remote.sharing import in_thread
from ebbtide.sources.trees import Tree
from ebbtide.sources.urls import normalise_url, scheme_of, shown

_REF = re.compile(r"\$(?!ARGOCD_APP_)([A-Za-z0-9_-]+)(/.*)")
_YAML_LINE_BREAKS = {0x2028: r"\u2028", 0x2029: r"\u2029"}  # JSON need not escape them.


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
        # A file counts once: where it is first named, or else where a pattern first finds it.
        named = {file.name for file in listed if not file.by_pattern}
        placed = (file for file in listed if not (file.by_pattern and file.name in named))
        files = list({(file.name, file.data): file for file in placed}.values())
        if helm.values_object is not None:
            text = json.dumps(helm.values_object, ensure_ascii=False).translate(_YAML_LINE_BREAKS)
            files.append(_File("helm.valuesObject", text.encode()))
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
        return with_names(message, self._names)

    async def _copy(self, file: _File) -> Path:
        path = self._job.scratch / f"values-{len(self._names)}.yaml"
        self._names[str(path)] = file.name
        await in_thread(path.write_bytes, file.data)
        return path

    async def _find(self, written: str, *, is_values: bool) -> list[_File]:
        job = self._job
        optional = is_values and job.source.helm.ignore_missing_value_files
        ref = _REF.fullmatch(written.strip())
        # In an app's only source, Argo CD takes $name for a build variable, and an unknown one is empty.
        elsewhere = ref if job.refs is not None else None
        path = job.expand(elsewhere[2] if elsewhere else written.strip())
        if not elsewhere and "://" in path:
            return [_File(shown(path), await self._download(path))]
        tree = await self._referenced(elsewhere[1]) if elsewhere else job.tree
        found = await in_thread(_read, tree, path, tree.root if elsewhere else job.folder, is_values)
        if optional and written != written.strip():
            job.note_spaces("the value file", written)
            return []
        if not found and not optional:
            why = f"; no source has the ref {ref[1]!r}" if ref and not elsewhere else ""
            raise job.refusal(f"the {'value ' * is_values}file {written!r} does not exist{why}")
        return found

    async def _download(self, url: str) -> bytes:
        fetcher, scheme = self._job.fetcher, scheme_of(url)
        if scheme not in (each.strip().lower() for each in fetcher.context.value_file_schemes):
            raise self._job.refusal(f"helm.valuesFileSchemes does not allow the value file {shown(url)}")
        check_address(url, (*WEB, "file"), allow_local=fetcher.allow_local)
        if scheme == "file":
            return await in_thread(content, Path(unquote(urlsplit(url).path)))
        return await fetcher.download(url)

    async def _referenced(self, name: str) -> Tree:
        job = self._job
        if not job.refs or name not in job.refs:
            raise job.refusal(f"no source has the ref {name!r}")
        source, revision = job.refs[name]
        if source.chart:
            raise job.refusal(f"the ref {name!r} is a chart; only a repository's files can be referred to")
        same = not job.source.chart and normalise_url(source.repo_url) == normalise_url(job.source.repo_url)
        if same and revision != job.revision:
            raise job.refusal(f"the ref {name!r} is another revision of this source's own repository")
        return await job.fetcher.tree(source, revision)


def _read(tree: Tree, path: str, start: Path, may_be_pattern: bool) -> list[_File]:
    """Braces alone do not make a pattern."""
    if is_pattern := may_be_pattern and has_magic(path):
        files = [tree.locate(file.name, file.parent) for file in matching_paths(tree, path, start)]
    else:
        files = [tree.locate(path, start)]
    return [_File(tree.show(file), content(file), is_pattern) for file in filter(os.path.isfile, files)]
