"""A parsed document that can say on which line each of its fields is."""

from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from yaml import CollectionEndEvent, CollectionStartEvent, MappingStartEvent, NodeEvent, YAMLError

from ebbtide.model.errors import Origin
from ebbtide.sources import limits
from ebbtide.sources.builder import events

FieldPath = tuple[str | int, ...]

_DEEPEST = len(("items", 0, "metadata", "labels", "key"))
_MOST_FIELDS = 200_000  # Whose lines are noted, besides those of a list's items.


@dataclass
class Document:
    value: Any = field(repr=False)
    origin: Origin
    source: bytes = field(repr=False)  # UTF-8. As a str, one emoji would make it four times the size.
    first_line: int  # Of the text, which may begin with comments.
    is_json: bool = False

    @cached_property
    def text(self) -> str:
        return self.source.decode()

    def origin_of(self, path: FieldPath) -> Origin:
        """Where the field is, or failing that the nearest field around it."""
        if not self.origin.line:
            return self.origin
        while path and path not in self._lines:
            path = path[:-1]
        return Origin(self.origin.file, self.first_line + self._lines[path]) if path else self.origin

    @cached_property
    def _lines(self) -> dict[FieldPath, int]:
        """A second pass over the text, which only lists and faulty documents pay for."""
        # JSON is YAML, but for some of its escapes.
        source = self.source
        for escape in (b"\\\\", b'\\"', b"\\") if self.is_json else ():
            source = source.replace(escape, b"_" * len(escape))
        next_event = events(source)
        lines: dict[FieldPath, int] = {}

        def visit(start: Any, path: FieldPath) -> None:
            if not isinstance(start, CollectionStartEvent):
                return
            index = 0
            while not isinstance(event := next_event(), CollectionEndEvent):
                keyed = isinstance(start, MappingStartEvent)
                inner = (*path, getattr(event, "value", "") if keyed else index)
                is_item = path == ("items",) and index <= limits.MAX_OBJECTS
                if is_item or (len(inner) <= _DEEPEST and len(lines) < _MOST_FIELDS):
                    lines[inner] = event.start_mark.line
                visit(next_event() if keyed else event, inner)
                index += 1

        with suppress(YAMLError):
            while not isinstance(event := next_event(), NodeEvent):
                pass
            visit(event, ())
        return lines
