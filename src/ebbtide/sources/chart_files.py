"""A chart's files, held in memory so that it can be rendered again whatever has become of its folder."""

import gzip
import io
import re
import zlib
from collections.abc import Iterable, Mapping
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path

from ebbtide.sources import limits
from ebbtide.sources.files import refusal
from ebbtide.sources.trees import real

# The function's name and the start of its first argument. Values may hold a call too, for `tpl`.
_LOOKUP = re.compile(rb"lookup(\s+[\"`$.(]|\s*\\)")


def read_chart(folder: Path) -> dict[str, bytes]:
    """By path. Links are followed, as Helm follows them, and what cannot be read is left to it to report."""
    rules: list[str] = []
    with suppress(OSError):
        if (ignore := folder / ".helmignore").is_file():
            rules = [line.strip() for line in ignore.read_text("utf-8-sig", "replace").splitlines()]
    files: dict[str, bytes] = {}
    room = limits.MAX_CHART_BYTES
    pending: list[tuple[str, tuple[Path, ...]]] = [("", ())]
    while pending:
        name, above = pending.pop()
        with suppress(OSError):
            is_folder = (path := folder / name).is_dir()
            if name and any(_ignores(rule, name, is_folder) for rule in rules):
                continue
            if is_folder and (here := real(path)) not in above:
                pending += [(f"{name}/{each.name}".lstrip("/"), (*above, here)) for each in path.iterdir()]
            elif path.is_file():
                if (room := room - path.stat().st_size) < 0 or len(files) >= limits.MAX_TREE_FILES:
                    raise refusal(limits.CHART_TOO_LARGE, folder)
                files[name] = path.read_bytes()
    return files


def _ignores(rule: str, name: str, is_folder: bool) -> bool:
    """In a .helmignore no negation brings a file back. Those and character classes are left to Helm."""
    if not rule or rule[0] in "#!" or "[" in rule or "\\" in rule or (rule[-1] == "/" and not is_folder):
        return False
    rule = rule.removesuffix("/")
    patterns, parts = rule.removeprefix("/").split("/"), name.split("/")
    parts = parts if "/" in rule else parts[-1:]
    # A copy without its .helmignore would have files that the chart has not.
    return name != ".helmignore" and len(parts) == len(patterns) and all(map(fnmatchcase, parts, patterns))


def write_chart(files: Mapping[str, bytes], folder: Path) -> None:
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)


def may_look_up(files: Iterable[tuple[str, bytes]]) -> bool:
    """Whether any of the files, or a subchart packed in one, may call `lookup`."""
    for name, data in files:
        if name.endswith(".tgz"):
            with suppress(OSError, EOFError, zlib.error), gzip.open(io.BytesIO(data)) as archive:
                unpacked = archive.read(limits.MAX_CHART_BYTES)
                if _LOOKUP.search(unpacked) or b".tgz\0" in unpacked:  # Or the name of a further archive.
                    return True
        elif _LOOKUP.search(data):
            return True
    return False
