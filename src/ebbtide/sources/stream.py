"""A file's bytes into documents, split where kubectl splits them."""

import io
import json
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

from ebbtide.model.errors import InputError, Origin, Problem
from ebbtide.sources import jsontext, limits, opaque
from ebbtide.sources.allowance import Allowance
from ebbtide.sources.builder import BadYaml, Builder, OutOfNodes
from ebbtide.sources.document import Document

_SPACE = re.compile(rb"[ \t\n]*")
_BRACE = re.compile(rb"\s*\{")
_JSON_OBJECT = re.compile(rb'\s*\{\s*"')


def documents(data: bytes, file: str) -> list[tuple[Any, Origin]]:
    """Each YAML or JSON document that is not empty. Raises InputError with every problem found."""
    found = list(parse(data, file))
    if problems := [item for item in found if isinstance(item, Problem)]:
        raise InputError(problems[: limits.MAX_PROBLEMS])
    return [(item.value, item.origin) for item in found if isinstance(item, Document)]


def decode(data: bytes, errors: str = "strict") -> str:
    """UTF-8, -16 or -32, without its byte-order mark, and with every line ending as a newline."""
    return io.TextIOWrapper(io.BytesIO(data), json.detect_encoding(data), errors).read()


def searchable(data: bytes) -> bytes:
    """Any file as UTF-8, in which to look for words."""
    return decode(data, errors="replace").encode()


def parse(data: bytes, file: str, allowance: Allowance | None = None) -> Iterator[Document | Problem]:
    """Documents and problems in the order of the file. One bad document does not hide the next.

    Raises TooMuch when the allowance is spent. Without one, the file has a whole one to itself.
    """
    if len(data) > limits.MAX_BYTES:
        yield Problem(limits.TOO_LARGE, Origin(file))
        return
    allowance = allowance or Allowance()
    allowance.spend(Origin(file), size=len(data))
    if cause := opaque.cause(data):
        yield Problem(cause, Origin(file))
        return
    try:
        source = decode(data).encode()
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        yield Problem("this is not UTF-8 text; save the file as UTF-8", Origin(file, line))
        return
    if source == data:
        source = data  # The caller holds that anyway.
    if _BRACE.match(source):
        yield from _json_documents(source, file, allowance)
    else:
        yield from _yaml_documents(source, 0, Origin(file, 1), allowance)


def _json_documents(source: bytes, file: str, allowance: Allowance) -> Iterator[Document | Problem]:
    """JSON values, one after another. Where they stop being JSON, the rest is YAML."""
    reader = jsontext.Reader(source, allowance)
    line, counted, end = 1, 0, 0
    while (start := _skip_space(source, end)) < len(source):
        line += source.count(b"\n", counted, start)
        counted, origin = start, Origin(file, line)
        try:
            if not source.startswith(b"{", start):
                raise jsontext.NotJson("expecting an object", start)
            value, end = reader.value_at(start, origin)
        except ValueError as error:
            yield Problem(str(error), origin)
            return
        except jsontext.NotJson as error:
            as_json = Problem(str(error), Origin(file, line + source.count(b"\n", start, error.offset)))
            break
        allowance.spend(origin, documents=1)
        yield Document(value, origin, source[start:end], line, is_json=True)
    else:
        return
    del reader
    rest = max(end, source.rfind(b"\n", 0, start) + 1)  # Indentation matters to YAML.
    found = _yaml_documents(source, rest, origin, allowance)
    for first in islice(found, 1):
        yield as_json if isinstance(first, Problem) and _JSON_OBJECT.match(source, start) else first
    yield from found


def _skip_space(source: bytes, start: int) -> int:
    space = _SPACE.match(source, start)
    return space.end() if space else start


def _yaml_documents(
    source: bytes, start: int, origin: Origin, allowance: Allowance
) -> Iterator[Document | Problem]:
    builder, file, line = Builder(), origin.file, origin.line - 1
    for after_separator, body in _pieces(source, start):
        found: Document | Problem | None = None
        nodes = aliased = 0
        if after_separator.decode().strip()[:1] not in ("", "#"):
            found = Problem("only a comment may follow --- on its line", Origin(file, line))
        elif body:
            try:
                value, offset = builder.build(body, allowance.nodes)
                if value is not None:
                    found = Document(value, Origin(file, line + 1 + offset), body, line + 1)
            except BadYaml as error:
                found = Problem(str(error), Origin(file, line + 1 + error.line))
                if builder.aliases_spent:
                    yield found
                    return
            except OutOfNodes:
                pass  # Spending the nodes, below, raises the error.
            nodes, aliased = builder.nodes, builder.aliased_text
        here = found.origin if found else Origin(file, line + 1)
        allowance.spend(here, size=aliased, nodes=nodes, documents=1)
        if found:
            yield found
        line += body.count(b"\n") + 1


def _pieces(source: bytes, start: int) -> Iterator[tuple[bytes, bytes]]:
    """The rest of each separator's line, and the whole lines that follow it. The first has no separator.

    Any line that begins with --- ends a document, whatever YAML itself would make of it.
    """
    if not source.endswith(b"\n"):
        source += b"\n"
    after_separator = b""
    while True:
        end = start if source.startswith(b"---", start) else source.find(b"\n---", start) + 1 or len(source)
        yield after_separator, source[start:end]
        if end == len(source):
            return
        start = source.index(b"\n", end) + 1
        after_separator = source[end + len(b"---") : start]
