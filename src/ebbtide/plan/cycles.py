"""Cycles in a directed graph. Nothing here recurses, since chains can be thousands long."""

from collections import deque
from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import TypeVar

from ebbtide.model.grouping import grouped

N = TypeVar("N", bound=Hashable)


def components(graph: Mapping[N, list[N]]) -> dict[N, N]:
    """Each node, mapped to the leader of the nodes that it shares a cycle with (Kosaraju's algorithm)."""
    finished: list[N] = []
    seen: set[N] = set()
    for start in graph:
        stack = [] if start in seen else [(start, iter(graph[start]))]
        seen.add(start)
        while stack:
            node, rest = stack[-1]
            for following in rest:
                if following not in seen:
                    seen.add(following)
                    stack.append((following, iter(graph.get(following, ()))))
                    break
            else:
                finished.append(stack.pop()[0])
    backwards = grouped((target, source) for source, targets in graph.items() for target in targets)
    leader: dict[N, N] = {}
    for start in reversed(finished):
        pending = [start]
        while pending:
            if (node := pending.pop()) not in leader:
                leader[node] = start
                pending += backwards.get(node, ())
    return leader


def path(graph: Mapping[N, list[N]], start: N, end: N) -> list[N] | None:
    """A shortest path, with both its ends."""
    previous = {start: start}
    queue = deque([start])
    while queue and end not in previous:
        node = queue.popleft()
        for following in graph.get(node, ()):
            if following not in previous:
                previous[following] = node
                queue.append(following)
    if end not in previous:
        return None
    found = [end]
    while found[-1] != start:
        found.append(previous[found[-1]])
    return found[::-1]


def cycles(edges: Iterable[tuple[N, N]]) -> Iterator[list[N]]:
    """One cycle from each tangle."""
    graph = grouped(edges)
    leader = components(graph)
    reported = set()
    for source, targets in graph.items():
        for target in targets:
            if leader[source] == leader[target] and leader[source] not in reported:
                reported.add(leader[source])
                yield [source, *(path(graph, target, source) or [])[:-1]]
