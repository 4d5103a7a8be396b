"""Documents into manifests: lists flattened, and each object checked."""

import re
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from ebbtide.model.errors import Origin, Problem
from ebbtide.model.manifest import Manifest
from ebbtide.model.objects import Obj, kind_of, text
from ebbtide.model.slips import slip_near
from ebbtide.sources import limits, opaque
from ebbtide.sources.allowance import TooMuch
from ebbtide.sources.document import Document, FieldPath
from ebbtide.sources.validation import faults, settle, type_name

_KIND, _METADATA = (re.compile(rb"\n%s:\s" % key) for key in (b"kind", b"metadata"))


def manifests(found: Iterable[Document | Problem]) -> Iterator[Manifest | Problem]:
    return within_limits(unlimited(found))


def within_limits(results: Iterable[Manifest | Problem]) -> Iterator[Manifest | Problem]:
    """Raises TooMuch past the limit on objects, and stops at the limit on problems."""
    objects = problems = 0
    for result in results:
        if isinstance(result, Manifest):
            if (objects := objects + 1) > limits.MAX_OBJECTS:
                raise TooMuch(f"{limits.MAX_OBJECTS:,} objects", result.origin)
        elif (problems := problems + 1) > limits.MAX_PROBLEMS:
            yield Problem(f"there are more than {limits.MAX_PROBLEMS:,} problems, so the rest was not read")
            return
        yield result


def unlimited(found: Iterable[Document | Problem]) -> Iterator[Manifest | Problem]:
    """For a caller that holds several files to the limits together."""
    for item in found:
        if isinstance(item, Problem):
            yield item
        elif problem := _run_together(item):
            yield problem
        else:
            yield from _flatten(item.value, item, ())


def _run_together(document: Document) -> Problem | None:
    """Of two objects with no --- between them kubectl keeps the last. Here that would prune the first."""
    source = b"\n" + document.source
    if source.count(b"\nkind:") < 2:
        return None
    kinds, metadata = (list(islice(key.finditer(source), 2)) for key in (_KIND, _METADATA))
    if len(kinds) < 2 or len(metadata) < 2:
        return None
    line = document.origin.line and document.first_line + source.count(b"\n", 0, kinds[1].start())
    message = "a second kind and metadata in one document; put --- between the objects"
    return Problem(message, Origin(document.origin.file, line))


def _flatten(value: Any, document: Document, path: FieldPath) -> Iterator[Manifest | Problem]:
    if not isinstance(value, dict):
        advice = "; put its items in a List, or --- between them" if isinstance(value, list) else ""
        if isinstance(value, str) and (slip := slip_near([value], 0)):
            advice = f"; {slip[0]}"
        message = f"expected a Kubernetes object, found {type_name(value)}{advice}"
        # Helm prints the files of crds/ as they are.
        cause = isinstance(value, str) and opaque.cause(value[:100].encode())
        yield Problem(cause or message, document.origin_of(path))
    elif cause := opaque.cause_in(value):
        yield Problem(cause, document.origin_of(path))
    elif not _is_list(value):
        first = islice(faults(value), limits.MAX_PROBLEMS + 1)
        found = [Problem(message, document.origin_of(path + field)) for field, message in first]
        yield from found
        if not found:
            yield Manifest(settle(value), document.origin_of(path))
    elif "items" not in value or not isinstance(value["items"], list | None):
        yield Problem(f"a {value['kind']} needs a list of items", document.origin_of((*path, "items")))
    else:
        for index, item in enumerate(value["items"] or ()):
            # The API server leaves the type off the items of a typed list.
            if isinstance(item, dict) and value["kind"] != "List" and not item.get("kind"):
                api_version = item.get("apiVersion") or value.get("apiVersion")
                item |= {"apiVersion": api_version, "kind": value["kind"].removesuffix("List")}
            yield from _flatten(item, document, (*path, "items", index))


def _is_list(obj: Obj) -> bool:
    """A custom kind may end in List too, and even have items. Unlike a list, it has a name."""
    kind = kind_of(obj)
    if not kind.name.endswith("List"):
        return False
    if kind.built_in:
        return True
    if not (text(obj, "metadata.name") or text(obj, "metadata.generateName")):
        return "items" in obj
    items = obj.get("items")
    item_kind = (kind.group, kind.name.removesuffix("List"))
    return isinstance(items, list) and bool(items) and all(kind_of(item) == item_kind for item in items)
