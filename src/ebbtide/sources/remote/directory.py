"""Plain folders, read by Argo CD's rules."""

import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ebbtide.model import globs
from ebbtide.model.errors import Origin, Problem
from ebbtide.model.manifest import Manifest
from ebbtide.model.objects import text
from ebbtide.sources import limits, opaque
from ebbtide.sources.document import Document
from ebbtide.sources.files import content
from ebbtide.sources.remote import jsonnet
from ebbtide.sources.remote.job import Job
from ebbtide.sources.remote.sharing import in_thread
from ebbtide.sources.stream import parse, searchable
from ebbtide.sources.trees import entries
from ebbtide.sources.validation import SKIP_MARKER

_SUFFIXES = (".yaml", ".yml", ".json", ".jsonnet")
_SIGNS = (b"apiVersion:", b"kind:", b"metadata:")
_CONTROL = re.compile(rb"[\0-\x08\x0e-\x1a]")


async def render(job: Job) -> list[Manifest]:
    files = await in_thread(_files, job)
    programs = [path for path in files if path.name.endswith(".jsonnet")]
    evaluated = await jsonnet.evaluate(job, programs) if programs else {}

    def documents() -> Iterator[Document | Problem]:
        for path, data in files.items():
            yield from evaluated[path] if path in evaluated else _documents(job, path, data)

    return await in_thread(job.checked, documents())


def _files(job: Job) -> dict[Path, bytes]:
    files, total = {}, 0
    for path in _chosen(job):
        data = content(path)
        if (total := total + len(data)) > limits.MAX_BYTES:
            raise job.refusal(f"the files are together {limits.TOO_LARGE}")
        if SKIP_MARKER.encode() not in searchable(data):
            files[path] = data
    return files


def _chosen(job: Job) -> Iterator[Path]:
    options = job.source.directory
    job.note_spaces("directory.include", options.include)
    job.note_spaces("directory.exclude", options.exclude)
    include = globs.without_braces(options.include or "*")
    exclude = globs.without_braces(options.exclude)
    for module in job.tree.submodules if options.recurse else ():
        if module.is_relative_to(job.folder) and not _matches(f"{module.relative_to(job.folder)}/", exclude):
            job.tree.require_whole(module)
    paths = (
        (Path(entry.path) for entry in entries(job.folder))
        if options.recurse
        else sorted(job.folder.iterdir())
    )
    for path in paths:
        name = str(path.relative_to(job.folder))
        if _matches(name, exclude):
            continue
        if not _matches(name, include):
            # The space may be a slip, and must not cost the objects of the file that was meant.
            missed = (each for each in include if each != each.strip() and _matches(name, [each.strip()]))
            named = (f"what {each!r} in directory.include matches" for each in missed)
            job.empty_sources.extend(each for each in named if each not in job.empty_sources)
            continue
        if name.endswith(_SUFFIXES) or options.disable_extension_filter:
            if os.path.isfile(job.tree.locate(path.name, path.parent)):  # noqa: PTH113 - Path.is_file can raise.
                yield path
        elif name.lower().rstrip().endswith(_SUFFIXES):
            job.warnings.append(
                f"{job.tree.show(path)} is skipped: its name must end in a lower-case extension"
            )


def _documents(job: Job, path: Path, data: bytes) -> list[Document | Problem]:
    """Nothing, for YAML that does not begin with an object and does not look as if it was meant to."""
    found = list(parse(data, str(path), job.fetcher.allowance))
    if path.suffix == ".json":
        return found if any(isinstance(each, Problem) for each in found) else _one_object(path, data, found)
    if not found or (isinstance(found[0], Document) and text(found[0].value, "kind")):
        return found
    written = searchable(data)
    # Skipping a manifest that cannot be read, or has merely lost its kind, would get its object pruned.
    if path.name.endswith(_SUFFIXES):
        if opaque.cause(data) or (isinstance(found[0], Document) and _is_sealed_whole(found[0].value)):
            return found
        # macOS leaves a binary ._NAME beside each file.
        if _CONTROL.search(written, 0, 1024) and "\ufffd".encode() in written and path.name[:2] != "._":
            return [Problem("this is not text; is it encrypted or compressed?", Origin(str(path)))]
    named = any(isinstance(each, Document) and text(each.value, "metadata.name") for each in found)
    if all(sign in written for sign in _SIGNS) or (named and b"apiversion:" in written.lower()):
        return found
    if sum(sign.lower() in written.lower() for sign in _SIGNS) >= 2:
        job.warnings.append(f"{job.tree.show(path)} is skipped: it does not begin with a Kubernetes object")
    return []


def _one_object(path: Path, data: bytes, found: list[Document | Problem]) -> list[Document | Problem]:
    """An empty JSON file is what a failed command leaves behind, and skipping it would prune its object."""
    if len(found) != 1:
        held = f"{len(found)} objects; put them in a List" if found else "no object"
        return [Problem(f"a JSON file must hold one object, and this holds {held}", Origin(str(path)))]
    try:
        json.loads(searchable(data), object_pairs_hook=len, parse_int=len)  # The hooks keep no value.
    except json.JSONDecodeError as error:
        advice = "a file of YAML must end in .yaml"
        return [Problem(f"invalid JSON: {error.msg}; {advice}", Origin(str(path), error.lineno))]
    return found


def _is_sealed_whole(value: Any) -> bool:
    """SOPS leaves keys in the clear, except where it took the file for binary."""
    return isinstance(value, dict) and value.keys() == {"data", "sops"} and bool(opaque.cause_in(value))


def _matches(path: str, patterns: list[str]) -> bool:
    return any(globs.matches_choice(pattern, path) for pattern in patterns)
