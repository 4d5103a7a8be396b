"""An Application's sources into manifests: override files, detection, and the right renderer for each."""

import os
import re
from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager
from functools import partial
from pathlib import Path

from ebbtide.model.errors import InputError, Problem
from ebbtide.model.manifest import Manifest
from ebbtide.model.objects import Obj
from ebbtide.sources import limits, opaque
from ebbtide.sources.allowance import TooMuch
from ebbtide.sources.files import refusal
from ebbtide.sources.helm import FILE as CHART_FILE
from ebbtide.sources.kustomize import FILES as KUSTOMIZATION_FILES
from ebbtide.sources.remote import directory, helm, kustomize
from ebbtide.sources.remote.context import Rendered
from ebbtide.sources.remote.fetcher import Fetcher
from ebbtide.sources.remote.job import Job
from ebbtide.sources.remote.overrides import overridden
from ebbtide.sources.remote.registries import is_digest
from ebbtide.sources.remote.sharing import in_thread
from ebbtide.sources.remote.spec import Source, read_source
from ebbtide.sources.trees import Tree

# Each renderer, with the files that give it away. The first that fits a folder has it, or else Directory.
_RENDERERS = {
    "Kustomize": (kustomize.render, KUSTOMIZATION_FILES),
    "Helm": (helm.render, (CHART_FILE,)),
    "Directory": (directory.render, ()),
}
_REF = re.compile(r"[A-Za-z0-9_-]+")


def read_sources(raw: Sequence[Obj], *, plugins: bool = False) -> list[Source]:
    """Checks all that can be checked without asking a repository."""
    if not raw:
        raise InputError([Problem("the Application has no source")])
    sources = [read_source(each, position(raw, index), plugins=plugins)[0] for index, each in enumerate(raw)]
    problems = []
    for index, source in enumerate(sources):
        faults = {
            "repoURL is empty": not source.repo_url,
            "give a path or a chart; the path of the repository's root is '.'": not (
                source.path or source.chart or source.is_artifact or (source.ref and len(sources) > 1)
            ),
            "a ref holds only letters, digits, '_' and '-'": source.ref and not _REF.fullmatch(source.ref),
            f"the ref {source.ref!r} is taken": source.ref and source.ref in (s.ref for s in sources[:index]),
        }
        problems += [Problem(f"{position(raw, index)}: {fault}") for fault, found in faults.items() if found]
    if problems:
        raise InputError(problems)
    return sources


async def render(
    raw: Sequence[Obj],
    revisions: Sequence[str],
    fetcher: Fetcher,
    slot: Callable[[str], AbstractAsyncContextManager[None]],
) -> Rendered:
    """`slot(url)` is entered around each run of a program for that repository."""
    pinned = list(zip(read_sources(raw), revisions, strict=True))
    refs = {source.ref: (source, revision) for source, revision in pinned if source.ref}
    result = Rendered([], [], [])
    for index, (source, revision) in enumerate(pinned):
        where = position(raw, index)
        if source.ref and not (source.path or source.chart):
            result.source_types.append("")
            result.warnings.extend(read_source(raw[index], where)[1])
            continue
        tree = await fetcher.tree(source, revision)
        async with fetcher.store.workspace.scratch() as scratch:
            try:
                is_whole = source.chart and not is_digest(revision)
                folder = tree.root if is_whole else _folder(tree, source.path)
                _, warnings = read_source(raw[index], where)
                stated = {key: value for key, value in raw[index].items() if key not in source.idle_blocks}
                stated = await in_thread(overridden, stated, folder, fetcher.context.instance)
                source, further = read_source(stated, where)
                warnings += [each for each in further if each not in warnings]
                kind = _type(stated, folder)
                job = Job(
                    source,
                    revision,
                    tree,
                    folder,
                    scratch,
                    fetcher,
                    refs if len(raw) > 1 else None,
                    partial(slot, source.repo_url),
                    warnings,
                    result.empty_sources,
                )
                manifests = await _rendered(kind, job)
            except InputError as error:
                raise tree.error(error) from None
        if not manifests:
            result.empty_sources.append(f"{where} ({tree.show(folder)})")
        result.manifests.extend(manifests)
        if len(result.manifests) > limits.MAX_OBJECTS:
            raise TooMuch(f"{limits.MAX_OBJECTS:,} objects", manifests[-1].origin)
        result.source_types.append(kind)
        result.warnings.extend(warnings)
    return result


async def _rendered(kind: str, job: Job) -> list[Manifest]:
    try:
        return await _RENDERERS[kind][0](job)
    except TooMuch:
        raise
    except InputError as error:
        if kind == "Directory":  # That renderer reads each file itself, and has named every cause.
            raise
        raise await in_thread(opaque.explained, error, job.folder, job.tree) from None


def position(raw: Sequence[Obj], index: int) -> str:
    return f"source {index + 1}" if len(raw) > 1 else "the source"


def _folder(tree: Tree, path: str) -> Path:
    if path.startswith("/"):
        raise refusal(f"the path {path!r} is absolute; give it from the repository's root", tree.name)
    folder = tree.locate(path)
    if not os.path.isdir(folder):  # noqa: PTH112 - Path.is_dir can raise.
        fault = "is not a folder" if os.path.lexists(folder) else "does not exist at this revision"
        raise refusal(f"the path {path!r} {fault}", tree.name)
    return folder


def _type(source: Obj, folder: Path) -> str:
    explicit = sorted((kind for kind in _RENDERERS if source.get(kind.lower()) is not None), reverse=True)
    if len(explicit) > 1:
        raise refusal(f"the source has options for both {' and '.join(explicit)}; keep one", folder)
    fitting = (kind for kind, (_, files) in _RENDERERS.items() if any((folder / f).is_file() for f in files))
    return explicit[0] if explicit else next(fitting, "Helm" if source.get("chart") else "Directory")
