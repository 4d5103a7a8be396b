"""YAML documents into plain values, from libyaml's events. No message quotes a document."""

import io
import re
from collections.abc import Callable
from itertools import islice
from typing import Any

from yaml import (
    AliasEvent,
    MappingEndEvent,
    MappingStartEvent,
    MarkedYAMLError,
    ScalarEvent,
    SequenceEndEvent,
    SequenceStartEvent,
    StreamEndEvent,
)
from yaml._yaml import CParser
from yaml.reader import ReaderError

from ebbtide.model.slips import slip_near
from ebbtide.sources import limits, scalars

NextEvent = Callable[[], Any]

_UNSEEN = object()
_UNFINISHED = object()
# A Unicode noncharacter, set aside for a program's own use.
_BACKSLASH = "\ufdd0"
_REMEMBERED = 50_000  # Plain keys, and as many plain values.
_ANCHOR_NODES = 2  # An anchor takes about as much memory as that.


class BadYaml(Exception):
    """What is wrong with a document, at a line counted from 0."""

    def __init__(self, message: str, line: int) -> None:
        super().__init__(message)
        self.line = line


class OutOfNodes(Exception):
    """The document has more nodes than the builder was allowed."""


def events(source: bytes) -> NextEvent:
    """libyaml's events, allowing also \\' between double quotes, as go-yaml does."""
    if b"\\'" not in source or _BACKSLASH.encode() in source:
        return CParser(source).get_event
    # UTF-8 has no byte 0xFF, so that can hold the place of each escaped backslash meanwhile.
    source = source.replace(b"\\\\", b"\xff").replace(b"\\'", f"{_BACKSLASH}'".encode())
    parser = CParser(source.replace(b"\xff", b"\\\\"))

    def next_event() -> Any:
        event = parser.get_event()
        if type(event) is ScalarEvent:
            event.value = event.value.replace(_BACKSLASH, "" if event.style == '"' else "\\")
        return event

    return next_event


def _explain(error: MarkedYAMLError, source: bytes) -> BadYaml:
    """libyaml's own phrases are constants, so they are safe to show."""
    problem = error.problem or ""
    # libyaml notices these faults some way after the place that needs mending.
    unclosed = problem in ("could not find expected ':'", "found unexpected end of stream")
    mark = error.context_mark if unclosed and error.context_mark else error.problem_mark
    line = min(mark.line if mark else 0, source.count(b"\n", 0, -1))
    first = max(line - 2, 0)
    near = [each[:4096].decode(errors="replace") for each in islice(io.BytesIO(source), first, line + 1)]
    if "nesting depth" in problem:  # libyaml looks ahead, and can reach its own limit first.
        return BadYaml(limits.TOO_DEEP, line)
    if re.match(rb"\s*%", source):
        return BadYaml("kubectl does not take a %YAML or %TAG directive; remove it", line)
    if slip := slip_near(near, line - first):
        problem, line = slip[0], first + slip[1]
    elif "<document start>" in problem:
        problem = "more follows the end of the document; check the indentation, or put --- before it"
    elif "{{" in near[-1]:
        problem += "; is this a template that was not rendered?"
    elif error.context:
        problem += f" {error.context}"
    return BadYaml(f"invalid YAML: {problem}", line)


def _is_merge(key: Any) -> bool:
    return bool(key.value == "<<" and (key.implicit[0] or key.tag == f"{scalars.TAG}merge"))


class Builder:
    """Builds the documents of one file, in turn."""

    _next: NextEvent

    def __init__(self) -> None:
        self.nodes = 0  # Of the last document, like `aliased_text`.
        self.aliased_text = 0
        self._most_nodes = 0
        self._alias_values_left = limits.MAX_ALIASED_VALUES
        self._alias_text_left = limits.MAX_ALIASED_TEXT
        self._anchors: dict[str, list[Any]] = {}
        # Plain scalars repeat a great deal; remembering them saves both time and memory.
        self._keys: dict[str, str] = {}
        self._values: dict[str, scalars.Scalar] = {}

    @property
    def aliases_spent(self) -> bool:
        return self._alias_values_left < 0 or self._alias_text_left < 0

    def build(self, source: bytes, most_nodes: int) -> tuple[Any, int]:
        """The document's value, which is None if it is empty, and the line on which that begins."""
        self.nodes, self.aliased_text, self._most_nodes = 0, 0, most_nodes
        try:
            self._next, self._anchors = events(source), {}
            return self._document()
        except ReaderError as error:
            line = source.count(b"\n", 0, error.position)
            raise BadYaml("invalid YAML: control characters are not allowed", line) from None
        except MarkedYAMLError as error:
            raise _explain(error, source) from None

    def _document(self) -> tuple[Any, int]:
        self._next()  # The start of the stream.
        if type(self._next()) is StreamEndEvent:
            return None, 0
        first, self.nodes = self._next(), 1
        value = self._value(first, 0)
        self._next()  # The end of the document.
        if type(extra := self._next()) is not StreamEndEvent:
            raise BadYaml("put --- on a line of its own before this document", extra.start_mark.line)
        return value, first.start_mark.line

    def _value(self, event: Any, depth: int) -> Any:
        """Mappings and bare scalars are nearly every node, so they take the shortest way."""
        kind = type(event)
        if kind is ScalarEvent and event.tag is None and event.anchor is None:
            if event.style:
                return event.value
            value = self._values.get(event.value, _UNSEEN)
            if value is _UNSEEN:
                value = self._converted(scalars.as_value, event, depth)
                if len(self._values) < _REMEMBERED:
                    self._values[event.value] = value
            return value
        if kind is MappingStartEvent and event.anchor is None and depth < limits.MAX_DEPTH:
            return self._mapping(depth + 1)
        if kind is MappingStartEvent or kind is SequenceStartEvent:
            return self._collection(event, depth)
        return self._converted(scalars.as_value, event, depth)

    def _converted(self, convert: Callable[[Any], Any], event: Any, depth: int) -> Any:
        """Any node, as a key or as a value."""
        try:
            if type(event) is AliasEvent:
                return convert(self._alias(event.anchor or "", depth))
            if type(event) is not ScalarEvent:
                return convert(self._collection(event, depth))
            if event.tag is not None:
                value = scalars.tagged(event.value, event.tag)
            else:
                value = event.value if event.style else scalars.plain(event.value)
            if event.anchor is not None:
                self._anchors[event.anchor] = [value]
                self.nodes += _ANCHOR_NODES
            return convert(value)
        except ValueError as error:
            raise BadYaml(str(error), event.start_mark.line) from None

    def _collection(self, start: Any, depth: int) -> Any:
        if depth >= limits.MAX_DEPTH:
            raise BadYaml(limits.TOO_DEEP, start.start_mark.line)
        fill = self._mapping if type(start) is MappingStartEvent else self._sequence
        if start.anchor is None:
            return fill(depth + 1)
        # The name is taken now, so that an anchor of the same name further in wins over this one.
        cell = self._anchors[start.anchor] = [_UNFINISHED]
        self.nodes += _ANCHOR_NODES
        cell[0] = fill(depth + 1)
        return cell[0]

    def _sequence(self, depth: int) -> list[Any]:
        items = []
        while type(event := self._next()) is not SequenceEndEvent:
            self.nodes += 1
            if self.nodes > self._most_nodes:
                raise OutOfNodes
            items.append(self._value(event, depth))
        return items

    def _mapping(self, depth: int) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        next_event, keys, value = self._next, self._keys, self._value
        while (kind := type(event := next_event())) is not MappingEndEvent:
            self.nodes += 2
            if self.nodes > self._most_nodes:
                raise OutOfNodes
            simple = kind is ScalarEvent and not event.style and event.tag is None and event.anchor is None
            if not (simple and (key := keys.get(event.value))):
                if kind is ScalarEvent and _is_merge(event):
                    self._merge(mapping, depth)
                    continue
                key = self._converted(scalars.as_key, event, depth)
                if simple and len(keys) < _REMEMBERED:
                    keys[event.value] = key
            mapping[key] = value(next_event(), depth)
        return mapping

    def _merge(self, mapping: dict[str, Any], depth: int) -> None:
        """`<<` overwrites the keys before it. Of several mappings, the first wins."""
        event = self._next()
        merged = self._value(event, depth)
        for source in reversed(merged) if type(event) is SequenceStartEvent else [merged]:
            if not isinstance(source, dict):
                raise BadYaml("<< takes a mapping or a list of mappings", event.start_mark.line)
            mapping.update(source)

    def _alias(self, name: str, depth: int) -> Any:
        # The name stays out of messages: it may be a password that begins with a star.
        if name not in self._anchors:
            raise ValueError("this alias has no anchor in its document; quote a value that begins with *")
        [value] = self._anchors[name]
        if value is _UNFINISHED:
            raise ValueError("this alias is inside the value that it refers to")
        return self._copy(value, depth)

    def _copy(self, value: Any, depth: int) -> Any:
        """An alias gets a copy, so that editing one place never changes another."""
        text = 0
        if isinstance(value, str):
            text = len(value)
        elif isinstance(value, dict):
            text = sum(map(len, value))
            self.nodes += 2 * len(value)
        elif isinstance(value, list):
            self.nodes += len(value)
        self.aliased_text += text
        self._alias_text_left -= text
        self._alias_values_left -= 1
        if self.aliases_spent:
            raise ValueError(
                f"aliases add more than {limits.MAX_ALIASED_VALUES:,} values"
                f" or {limits.MAX_ALIASED_TEXT // limits.MIB} MiB of text to the file"
            )
        if not isinstance(value, (dict, list)):
            return value
        if depth >= limits.MAX_DEPTH:
            raise ValueError(limits.TOO_DEEP)
        if isinstance(value, list):
            return [self._copy(item, depth + 1) for item in value]
        return {key: self._copy(item, depth + 1) for key, item in value.items()}
