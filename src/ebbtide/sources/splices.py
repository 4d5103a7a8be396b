"""Setting one field of a document by splicing its text, in the style that it is written in."""

import json
from collections.abc import Set
from typing import Any, NamedTuple

from ebbtide.sources.document import Document, FieldPath
from ebbtide.sources.outline import Node


class Splice(NamedTuple):
    start: int
    end: int
    text: str


class Editor:
    """A node with one of the `shared` anchors is left as it is for its aliases, and merged into a new one."""

    def __init__(self, document: Document, root: Node, shared: Set[str]) -> None:
        self._text, self._root, self._shared = document.text, root, shared

    def set(self, path: FieldPath, wanted: Any) -> list[Splice]:
        """`wanted` is the document's value with the field set."""
        node, parent, step = self._root, self._root, 2
        for depth, name in enumerate(path):
            if isinstance(name, int):
                node, parent, wanted = node.children[name], node, wanted[name]
                continue
            last = depth == len(path) - 1
            entries = node.entries if node.is_mapping else []
            merges = [index for index, (key, _) in enumerate(entries) if key.scalar == "<<"]
            # A merge overwrites the keys before it.
            later = entries[merges[-1] + 1 :] if merges else entries
            found = next((value for key, value in reversed(later) if key.scalar == name), None)
            if node.is_alias or self._is_shared(node) or (last and found and self._is_shared(found)):
                return self._wrap(node, name, wanted[name])
            if entries and not node.flow and parent is not node and parent.is_mapping:
                step = max(self._indent(node) - self._indent(parent), 1)
            # What a merge brought must be written out again, as the new key hides it.
            if found is None:
                return [self._add(node, parent, name, wanted[name], step)]
            if last:
                return [self._replace(found, wanted[name])]
            node, parent, wanted = found, node, wanted[name]
        raise ValueError("the path is empty")

    def _is_shared(self, node: Node) -> bool:
        return node.anchor in self._shared

    def _column(self, offset: int) -> int:
        return offset - self._text.rfind("\n", 0, offset) - 1

    def _indent(self, mapping: Node) -> int:
        return self._column(mapping.children[0].start)

    def _line_end(self, offset: int) -> int:
        return end if (end := self._text.find("\n", offset)) >= 0 else len(self._text)

    def _replace(self, node: Node, value: Any) -> Splice:
        spelt = f"'{value}'" if node.style == "'" else _flow(value, quoted=False)
        before = " " if node.start == node.end else ""
        return Splice(node.start, node.end, before + spelt + "\n" * node.ends_in_block_scalar)

    def _add(self, node: Node, parent: Node, name: str, value: Any, step: int) -> Splice:
        if not node.is_mapping:  # The node is null.
            if node.start == node.end and not parent.flow:
                end = self._line_end(node.end)
                return Splice(end, end, _block(name, value, self._indent(parent) + step, step))
            spelt = _flow({name: value}, self._is_quoted(parent))
            return Splice(node.start, node.end, " " * (node.start == node.end) + spelt)
        if node.flow:
            return self._add_to_flow(node, name, value, self._is_quoted(node if node.children else parent))
        lines = _block(name, value, self._indent(node), step)
        # Where a block scalar ends is hard to tell, since blank lines may be part of it.
        for _, before in reversed(node.entries):
            if not before.ends_in_block_scalar:
                end = self._line_end(before.end)
                return Splice(end, end, lines)
        first = node.children[0].start
        return Splice(first, first, lines.lstrip() + "\n" + " " * self._indent(node))

    def _is_quoted(self, mapping: Node) -> bool:
        return bool(mapping.children) and mapping.children[0].style == '"'

    def _add_to_flow(self, node: Node, name: str, value: Any, quoted: bool) -> Splice:
        entry = _flow({name: value}, quoted)[1:-1]
        if not node.children:
            return Splice(node.end - 1, node.end - 1, entry)
        key, last = node.entries[-1]
        lead = self._text[key.start - self._column(key.start) : key.start]
        return Splice(last.end, last.end, f",\n{lead}{entry}" if not lead.strip() else f", {entry}")

    def _wrap(self, node: Node, name: str, value: Any) -> list[Splice]:
        if node.is_alias or node.flow or not node.is_mapping:
            entry = _flow({name: value}, quoted=False)[1:-1]
            return [Splice(node.start, node.start, "{<<: "), Splice(node.end, node.end, f", {entry}}}")]
        # One space less than its keys have fits the new mapping in without moving any line.
        indent = self._indent(node) - 1
        opening = Splice(len(self._text[: node.start].rstrip(" ")), node.start, f"\n{' ' * indent}<<: ")
        end = node.end - 1 if node.ends_in_block_scalar else self._line_end(node.end)
        return [opening, Splice(end, end, _block(name, value, indent, 2))]


def _key(name: str, quoted: bool) -> str:
    plain = name[:1].isalpha() and ("/" in name or name in ("metadata", "annotations", "name", "namespace"))
    return name if plain and not quoted and " " not in name else json.dumps(name)


def _flow(value: Any, quoted: bool) -> str:
    if not isinstance(value, dict):
        return json.dumps(value, ensure_ascii=False)
    return "{" + ", ".join(f"{_key(key, quoted)}: {_flow(item, quoted)}" for key, item in value.items()) + "}"


def _block(name: str, value: Any, indent: int, step: int) -> str:
    """Each line with a line break before it."""
    head = f"\n{' ' * indent}{_key(name, quoted=False)}:"
    if not (isinstance(value, dict) and value):
        return f"{head} {_flow(value, quoted=False)}"
    return head + "".join(_block(key, item, indent + step, step) for key, item in value.items())
