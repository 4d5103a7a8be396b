"""Where things go: alike objects in groups, implied arrows left out, and Graphviz's `dot` for the rest."""

import threading
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import lru_cache
from graphlib import TopologicalSorter
from math import ceil, isqrt
from unicodedata import east_asian_width

import pygraphviz

from ebbtide.model.grouping import grouped
from ebbtide.model.objects import Obj
from ebbtide.plan.cycles import components
from ebbtide.web.picture import Node, Picture

# In pixels. A box is set in a monospaced font, as style.css says, so that its text is known to fit.
WIDTH, _PADDING = 196, 14
_TITLE_COLUMNS, _TITLE_LINE, _CAPTION_COLUMNS, _CAPTION_LINE = 20, 15, 23, 13
MOST_BOXES = 60  # More than this cannot be read on one screen.

_INCH = 72
_SMALLEST_GROUP, _TALLEST_COLUMN = 3, 18
# Ever coarser ways of being alike. None is by state, so that boxes stay in place while states change.
_LIKENESSES: tuple[Callable[[Node], Hashable], ...] = (
    lambda node: (node.kind, node.verb, node.namespace),
    lambda node: (node.kind, node.verb),
    lambda node: (bool(node.kind), node.verb),
)
_SHORT_KINDS = {"CustomResourceDefinition": "CRD", "PersistentVolumeClaim": "PVC"}
_graphviz = threading.Lock()  # Graphviz keeps its state in globals.

Pair = tuple[int, int]
Point = tuple[float, float]


def drawing(picture: Picture) -> Obj:
    """Boxes and edges name nodes by their position. An arrow is drawn for edges that no others imply."""
    nodes = sorted(picture.nodes.values(), key=lambda node: (node.namespace, node.id))
    number = {node.id: index for index, node in enumerate(nodes)}
    edges = {(number[first], number[then]): why for (first, then), why in picture.reasons.items()}
    boxes = _grouped(nodes, edges)
    box_of = {member: index for index, members in enumerate(boxes) for member in members}
    arrows = essential(len(boxes), {(box_of[a], box_of[b]) for a, b in edges if box_of[a] != box_of[b]})
    labels = [_label([nodes[member] for member in members]) for members in boxes]
    heights = tuple(_height(*label) for label in labels)
    with _graphviz:
        size, corners, curves = _placed(heights, tuple(arrows))
    return {
        "size": size,
        "boxWidth": WIDTH,
        "nodes": nodes,
        "edges": [(first, then, why) for (first, then), why in sorted(edges.items())],
        "boxes": [
            {"members": members, "at": at, "height": height, "title": title, "caption": caption}
            for members, at, height, (title, caption) in zip(boxes, corners, heights, labels, strict=True)
        ],
        "arrows": [{"ends": ends, "curve": curve} for ends, curve in zip(arrows, curves, strict=True)],
    }


def _label(members: Sequence[Node]) -> tuple[str, list[str]]:
    """A box's title, and the lines of its caption."""
    first = members[0]
    kind, namespace = _SHORT_KINDS.get(first.kind, first.kind), first.namespace
    if len(members) > 1:
        kinds, namespaces = {each.kind for each in members}, {each.namespace for each in members}
        shared = namespace if len(namespaces) == 1 else ""
        return f"{len(members)} \N{MULTIPLICATION SIGN} {kind if len(kinds) == 1 else 'objects'}", [
            shared or "choose to list them"
        ]
    if first.step:
        kind = f"Step {first.step}"
        namespace = f"{len(first.parts)} object{'s' * (len(first.parts) != 1)}" if first.parts else namespace
    parts = [each for each in (kind, namespace) if each]
    joined = " · ".join(parts)
    return first.name, [joined] if parts and _lines(joined, _CAPTION_COLUMNS) == 1 else parts


def _height(title: str, caption: Sequence[str]) -> int:
    below = max(sum(_lines(each, _CAPTION_COLUMNS) for each in caption), 1)
    return _PADDING + _TITLE_LINE * _lines(title, _TITLE_COLUMNS) + _CAPTION_LINE * below


def _lines(text: str, columns: int) -> int:
    return ceil(sum(2 if east_asian_width(each) in "WF" else 1 for each in text) / columns)


def essential(count: int, edges: Iterable[Pair]) -> list[Pair]:
    """The transitive reduction. Edges within a cycle all stay."""
    edges = sorted(edges)
    leader, before = _condensed(count, edges)
    ancestors: dict[int, int] = {}  # As bits.
    implied = dict.fromkeys(before, 0)
    for node in TopologicalSorter(before).static_order():
        for first in before[node]:
            implied[node] |= ancestors[first]
        ancestors[node] = implied[node] | sum(1 << first for first in before[node])
    return [(a, b) for a, b in edges if not implied[leader[b]] >> leader[a] & 1]


def _condensed(count: int, edges: Sequence[Pair]) -> tuple[list[int], dict[int, set[int]]]:
    """The leader of each node's cycle, and the leaders that come just before each leader."""
    found = components(grouped(edges))
    leader = [found.get(node, node) for node in range(count)]
    before: dict[int, set[int]] = {each: set() for each in leader}
    for first, then in edges:
        before[leader[then]] |= {leader[first]} - {leader[then]}
    return leader, before


def _grouped(nodes: Sequence[Node], edges: Iterable[Pair]) -> list[list[int]]:
    """Only nodes of one depth share a box, so grouping makes no cycle."""
    boxes = [[index] for index in range(len(nodes))]
    leader, before = _condensed(len(nodes), list(edges))
    depth: dict[int, int] = {}
    for each in TopologicalSorter(before).static_order():
        depth[each] = 1 + max((depth[first] for first in before[each]), default=0)
    for likeness in _LIKENESSES if len(nodes) > MOST_BOXES else ():
        columns = Counter(depth[leader[members[0]]] for members in boxes)
        if len(boxes) <= MOST_BOXES and max(columns.values()) <= _TALLEST_COLUMN:
            break
        keys = [(depth[leader[index]], likeness(node)) for index, node in enumerate(nodes)]
        sizes = Counter(keys)
        alike = grouped((key if sizes[key] >= _SMALLEST_GROUP else at, at) for at, key in enumerate(keys))
        boxes = list(alike.values())
    return boxes


@lru_cache(maxsize=32)
def _placed(
    heights: tuple[int, ...], arrows: tuple[Pair, ...]
) -> tuple[Point, list[Pair], list[list[Point]]]:
    """The size, each box's corner, and each arrow as Bézier points. Graphviz sees no names."""
    if not (count := len(heights)):
        return (0, 0), [], []
    with pygraphviz.AGraph(directed=True, rankdir="LR", nodesep=0.22, ranksep=0.55, nslimit=20) as graph:
        graph.node_attr.update(label="", shape="box", width=WIDTH / _INCH)
        graph.edge_attr.update(dir="none", tailport="e", headport="w")
        for box, tall in enumerate(heights):
            graph.add_node(box, height=tall / _INCH)
        graph.add_edges_from(arrows)
        # Boxes with no arrow would make one long column, so they are strung into rows.
        alone = sorted(set(range(count)).difference(*arrows))
        columns = isqrt(count // 2) + 1
        graph.add_edges_from((alone[i - 1], alone[i]) for i in range(len(alone)) if i % columns)
        graph.layout("dot")
        width, height = map(float, graph.graph_attr["bb"].split(",")[2:])

        def point(written: str) -> Point:
            x, y = map(float, written.split(","))
            return round(x, 1), round(height - y, 1)

        centres = (point(graph.get_node(box).attr["pos"]) for box in range(count))
        corners = [
            (round(x - WIDTH / 2), round(y - tall / 2)) for (x, y), tall in zip(centres, heights, strict=True)
        ]
        curves = [list(map(point, (graph.get_edge(*ends).attr["pos"] or "").split())) for ends in arrows]
    return (width, height), corners, curves
