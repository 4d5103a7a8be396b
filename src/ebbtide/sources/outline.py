"""Where each node of a document begins and ends in its text."""

import re
from dataclasses import dataclass, field
from typing import Any

from yaml import AliasEvent, CollectionEndEvent, CollectionStartEvent, MappingStartEvent, NodeEvent

from ebbtide.sources.builder import events
from ebbtide.sources.document import Document

_BREAK = re.compile("[\n\x85\u2028\u2029]")  # All that libyaml counts as the end of a line.


@dataclass(eq=False, slots=True)
class Node:
    start: int  # The node's start, with its anchor and tag.
    end: int  # The node's last character, before any comment.
    scalar: str | None = None
    style: str = ""  # A scalar's quote, or the | or > of a block.
    anchor: str = ""
    is_alias: bool = False
    is_mapping: bool = False
    flow: bool = False
    children: list["Node"] = field(default_factory=list)  # A mapping's keys and values alternate.

    @property
    def entries(self) -> list[tuple["Node", "Node"]]:
        return list(zip(self.children[::2], self.children[1::2], strict=True))

    @property
    def ends_in_block_scalar(self) -> bool:
        return self.children[-1].ends_in_block_scalar if self.children else self.style in ("|", ">")


def outline(document: Document) -> tuple[Node, set[str]]:
    """The root, and the anchors that some alias uses."""
    # JSON is YAML, but for some of its escapes.
    source = (
        re.sub(r"\\.|[^\n -~]", lambda found: " " if found[0] == "\t" else "_" * len(found[0]), document.text)
        if document.is_json
        else document.text
    )
    next_event = events(source.encode())
    starts = [0, *(found.end() for found in _BREAK.finditer(source))]
    aliased: set[str] = set()

    def offset(mark: Any) -> int:
        return int(starts[mark.line] + mark.column) if mark.line < len(starts) else len(source)

    def read(event: Any) -> Node:
        node = Node(offset(event.start_mark), offset(event.end_mark))
        if isinstance(event, AliasEvent):
            node.is_alias = True
            aliased.add(event.anchor or "")
            return node
        node.anchor = event.anchor or ""
        if not isinstance(event, CollectionStartEvent):
            node.scalar, node.style = event.value, event.style or ""
            return node
        node.is_mapping, node.flow = isinstance(event, MappingStartEvent), bool(event.flow_style)
        while not isinstance(inner := next_event(), CollectionEndEvent):
            node.children.append(read(inner))
        node.end = offset(inner.end_mark) if node.flow else node.children[-1].end
        return node

    while not isinstance(first := next_event(), NodeEvent):
        pass
    return read(first), aliased
