"""Setting an annotation in users' files, and changing no other byte of them."""

import codecs
import copy
import json
import os
import re
import shutil
from bisect import bisect_left
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

from yaml import YAMLError

from ebbtide.model.errors import InputError, Origin, Problem, without_problems
from ebbtide.model.manifest import Manifest
from ebbtide.model.objects import Obj, ref_of
from ebbtide.sources import limits
from ebbtide.sources.allowance import Allowance, TooMuch
from ebbtide.sources.document import Document, FieldPath
from ebbtide.sources.files import content, refusal
from ebbtide.sources.manifests import manifests
from ebbtide.sources.outline import outline
from ebbtide.sources.splices import Editor, Splice
from ebbtide.sources.stream import decode, parse
from ebbtide.sources.trees import real

Edit = tuple[Manifest, str]  # An object as it was read, and the annotation's new value.


def annotate(key: str, edits: Sequence[Edit]) -> Callable[[Manifest], Manifest]:
    """No file is replaced until each has been read back as it should be.

    Gives a function from any manifest that was read earlier to that manifest as it now stands.
    """
    first_names: dict[tuple[int, int], Path] = {}

    @cache
    def resolved(file: str) -> Path:
        """One name for each file, whichever link led to it."""
        path = real(Path(file))
        try:
            found = path.stat()
        except OSError:
            return path
        return first_names.setdefault((found.st_dev, found.st_ino), path)

    by_file: dict[Path, list[Edit]] = {}
    for edit in edits:
        by_file.setdefault(resolved(edit[0].origin.file), []).append(edit)
    old = {path: content(path) for path in by_file}
    _require_room(old)
    new = {path: annotated(old[path], key, each) for path, each in by_file.items()}
    moved = {
        (path, before.origin.line, ref_of(before.body)): after
        for path in by_file
        for before, after in zip(
            *(_manifests(without_problems(parse(data[path], ""))) for data in (old, new)), strict=True
        )
    }
    _replace(new)

    def now(manifest: Manifest) -> Manifest:
        file, line = manifest.origin.file, manifest.origin.line
        found = moved.get((resolved(file), line, ref_of(manifest.body)))
        return Manifest(found.body, Origin(file, found.origin.line)) if found else manifest

    return now


def _require_room(files: Mapping[Path, bytes]) -> None:
    allowance = Allowance(limits.MAX_EDITED_BYTES, limits.MAX_EDITED_NODES)
    for path, data in files.items():
        try:
            deque(parse(data, str(path), allowance), maxlen=0)
        except TooMuch:
            most = f"{limits.MAX_EDITED_BYTES // limits.MIB} MiB or {limits.MAX_EDITED_NODES:,} nodes"
            raise refusal(f"the files to edit hold more than {most}, so nothing was written", path) from None


def annotated(data: bytes, key: str, edits: Sequence[Edit]) -> bytes:
    file, text = edits[0][0].origin.file, decode(data)
    pending = {(manifest.origin.line, ref_of(manifest.body)): (manifest, value) for manifest, value in edits}
    starts = [0, *(found.end() for found in re.finditer("\n", text))]
    splices, expected, position = [], [], 0
    for document in without_problems(parse(data, file)):
        position = text.index(document.text.rstrip("\n"), max(position, starts[document.first_line - 1]))
        wanted, paths = document.value, list[FieldPath]()
        places = {id(obj): path for path, obj in _objects(document.value, ())}
        for each in reversed(_manifests([document])):  # Of two that are the same object, the last counts.
            if edit := pending.pop((each.origin.line, ref_of(each.body)), None):
                if edit[0].body != each.body:
                    raise refusal("it has changed since it was read, so nothing was written", file)
                wanted = wanted if paths else copy.deepcopy(wanted)
                paths.append((*places[id(each.body)], "metadata", "annotations", key))
                _put(wanted, paths[-1], edit[1])
        if paths:
            found = _splices(document, paths, wanted)
            splices += [Splice(start + position, end + position, new) for start, end, new in found]
        expected.append(wanted)
        position += len(document.text.rstrip("\n"))
    result = _in_bytes(data, splices)
    if pending or _read_back(result) != expected:
        raise refusal("the annotations could not be added safely, so nothing was written", file)
    return result


def _manifests(documents: list[Document]) -> list[Manifest]:
    """The manifests' bodies are the documents' own mappings, with nulls settled."""
    return [each for each in manifests(documents) if isinstance(each, Manifest)]


def _read_back(data: bytes) -> list[Any] | None:
    try:
        documents = without_problems(parse(data, ""))
    except InputError:
        return None
    _manifests(documents)
    return [document.value for document in documents]


def _objects(value: Any, path: FieldPath) -> Iterator[tuple[FieldPath, Obj]]:
    if isinstance(value, dict):
        yield path, value
        for index, item in enumerate(value["items"] if isinstance(value.get("items"), list) else ()):
            yield from _objects(item, (*path, "items", index))


def _put(value: Any, path: FieldPath, new: str) -> None:
    for name in path[:-1]:
        value = value[name] if isinstance(name, int) else value.setdefault(name, {})
    value[path[-1]] = new


def _splices(document: Document, paths: list[FieldPath], wanted: Any) -> list[Splice]:
    """The plain edit, unless that would show through an alias."""
    with suppress(YAMLError, IndexError):
        root, aliased = outline(document)
        for shared in (set(), aliased):
            editor = Editor(document, root, shared)
            splices = [splice for path in paths for splice in editor.set(path, wanted)]
            if _read_back(_spliced(document.text, splices).encode()) == [wanted]:
                return splices
    message = "the annotation cannot be added to this YAML safely, so nothing was written; add it by hand"
    raise InputError([Problem(message, Origin(document.origin.file, document.origin.line))])


def _spliced(text: str, splices: Sequence[Splice]) -> str:
    pieces, done = [], 0
    for start, end, new in sorted(splices, key=lambda splice: splice.start):
        pieces += [text[done:start], new]
        done = end
    return "".join([*pieces, text[done:]])


def _in_bytes(data: bytes, splices: list[Splice]) -> bytes:
    """The splices count a line break as one character. New lines end as the line beside them does."""
    encoding = json.detect_encoding(data).removesuffix("-sig")
    if encoding in ("utf-16", "utf-32"):  # Naming the byte order keeps the mark as a character.
        encoding += "-le" if data.startswith(codecs.BOM_LE) else "-be"
    raw = data.decode(encoding)
    mark = raw.startswith("\ufeff")
    pairs = [found.start() - mark - before for before, found in enumerate(re.finditer("\r\n", raw))]
    breaks = re.compile(r"\r\n|\r|\n")
    moved = []
    for start, end, new in splices:
        start, end = (offset + mark + bisect_left(pairs, offset) for offset in (start, end))
        ending = breaks.search(raw, start) or breaks.search(raw)
        moved.append(Splice(start, end, new.replace("\n", ending[0] if ending else "\n")))
    return _spliced(raw, moved).encode(encoding)


def _replace(files: Mapping[Path, bytes]) -> None:
    """Each file is written beside its original first, so that a full disk costs nothing."""
    with ExitStack() as cleanup:
        staged = {}
        try:
            for path, data in files.items():
                # A rename asks only the folder's leave, and root needs none at all.
                if not (path.stat().st_mode & 0o222 and os.access(path, os.W_OK)):
                    raise refusal("it is read-only, so nothing was written", path)
                with NamedTemporaryFile(dir=path.parent, prefix=".ebbtide-", delete=False) as file:
                    staged[path] = Path(file.name)
                    cleanup.callback(staged[path].unlink, missing_ok=True)
                    file.write(data)
            for path, new in staged.items():
                if _can_stand_in(new, path):
                    new.replace(path)
                else:
                    new.unlink()
                    with path.open("r+b") as original:
                        original.write(files[path])
                        original.truncate()
        except OSError as error:
            raise refusal(f"cannot be written: {(error.strerror or 'error').lower()}", path) from None


def _can_stand_in(new: Path, old: Path) -> bool:
    """Gives it the owner, mode and access list of the old file. Hard links cannot be handed on."""
    found = old.stat()
    try:
        os.chown(new, found.st_uid, found.st_gid)
        shutil.copystat(old, new)
        new.touch()
    except PermissionError:
        return False
    return found.st_nlink == 1
