"""The fewest changes that make numbers meet demands of the form "high - low >= size", with size 0 or 1.

Two numbers clash if they are closer than the longest chain of demands between them allows. Numbers can all
stay as they are exactly if no two of them clash, and clashing is a partial order. So the most that can stay
are a largest antichain, which a bipartite matching gives (Dilworth's and Kőnig's theorems).
"""

from collections import defaultdict, deque
from collections.abc import Hashable, Mapping, Sequence, Set
from heapq import heappop, heappush
from typing import Generic, TypeVar

from ebbtide.model.grouping import grouped
from ebbtide.plan.cycles import components

N = TypeVar("N", bound=Hashable)
Edge = tuple[N, N, int]

MAX_STEPS = 2_000_000  # Of the search for clashes, which is quadratic for one very long chain.
MAX_HALVING_STEPS = 200_000  # Of the search for contradictions, which is quadratic where they are many.


class TooTangled(Exception):
    """The search would take more than MAX_STEPS."""


def compatible(edges: Sequence[Edge[N]]) -> list[Edge[N]]:
    """The edges, less each that contradicts those before it. A huge knot may lose more than it must."""
    dropped = set()
    for tangle in _tangles(edges):
        kept: list[Edge[N]] = []
        pending, steps = [tangle], 0
        while pending and steps <= MAX_HALVING_STEPS + 30 * len(tangle):
            batch = pending.pop()  # Halving finds a few culprits among many edges quickly.
            steps += len(kept) + len(batch)
            if not _tangles(kept + batch):
                kept += batch
            elif len(batch) == 1:
                dropped.add(batch[0])
            else:
                pending += [batch[len(batch) // 2 :], batch[: len(batch) // 2]]
        if pending:  # Of the rest, those stay that hold for one numbering which suits the edges so far.
            values = defaultdict(int, by_raising(kept, defaultdict(int)))
            rest = (edge for batch in pending for edge in batch)
            dropped |= {(high, low, size) for high, low, size in rest if values[high] - values[low] < size}
    return [edge for edge in edges if edge not in dropped]


def _tangles(edges: Sequence[Edge[N]]) -> list[list[Edge[N]]]:
    """The edges of each knot of cycles that cannot hold. A cycle of sizes 0 only makes its numbers equal."""
    leader = components(grouped((high, low) for high, low, _ in edges))
    knots = grouped((leader[edge[0]], edge) for edge in edges if leader[edge[0]] == leader[edge[1]])
    return [knot for knot in knots.values() if any(size for _, _, size in knot)]


def fewest_changes(
    edges: Sequence[Edge[N]], values: Mapping[N, int], pinned: Set[N] = frozenset()
) -> dict[N, int] | None:
    """New values for as few nodes as can be, or None if that takes a pinned one. The edges are compatible."""
    down, up = _Chains(edges), _Chains([(low, high, size) for high, low, size in edges])
    clashes = {node: down.clashing(node, values) for node in down.nodes}
    if any(node in pinned and not pinned.isdisjoint(lower) for node, lower in clashes.items()):
        return None
    unmovable = {low for node in clashes if node in pinned for low in clashes[node]}
    unmovable |= {node for node, lower in clashes.items() if not pinned.isdisjoint(lower)}
    rest = {
        node: [low for low in lower if low not in unmovable]
        for node, lower in clashes.items()
        if node not in unmovable
    }
    staying = {node: values[node] for node in _antichain(rest)}
    # Each of the others takes the nearest value that those which stay allow, and then any rise that it must.
    ceiling = {node: -value for node, value in down.spread({n: -v for n, v in staying.items()}).items()}
    settled = up.spread({node: min(values[node], ceiling.get(node, values[node])) for node in down.nodes})
    return {node: value for node, value in settled.items() if value != values[node]}


def by_raising(edges: Sequence[Edge[N]], values: Mapping[N, int]) -> dict[N, int]:
    """New values in linear time, though perhaps for more nodes than need be."""
    up = _Chains([(low, high, size) for high, low, size in edges])
    raised = up.spread({node: values[node] for node in up.nodes})
    return {node: value for node, value in raised.items() if value != values[node]}


class _Chains(Generic[N]):
    """Longest paths."""

    def __init__(self, edges: Sequence[Edge[N]]) -> None:
        self._next: dict[N, dict[N, int]] = defaultdict(dict)
        for start, end, size in edges:
            self._next[start][end] = max(size, self._next[start].get(end, 0))
        # The components come in topological order, so that one pass settles all but their insides.
        self.nodes = list(components(grouped((start, end) for start, end, _ in edges)))
        self._rank = {node: rank for rank, node in enumerate(self.nodes)}
        self._steps = 0

    def spread(self, start: Mapping[N, int]) -> dict[N, int]:
        """For each node that can be reached, the greatest sum of a starting value and a path from there."""
        best = dict(start)
        heap = sorted(self._rank[node] for node in best)
        queued = set(heap)
        while heap:
            queued.remove(rank := heappop(heap))
            node = self.nodes[rank]
            for following, size in self._next[node].items():
                self._steps += 1
                if following not in best or best[following] < best[node] + size:
                    best[following] = best[node] + size
                    if self._rank[following] not in queued:
                        queued.add(self._rank[following])
                        heappush(heap, self._rank[following])
        return best

    def clashing(self, node: N, values: Mapping[N, int]) -> list[N]:
        if self._steps > MAX_STEPS:
            raise TooTangled
        return [low for low, length in self.spread({node: 0}).items() if values[node] - values[low] < length]


def _antichain(below: Mapping[N, list[N]]) -> list[N]:
    """A largest set of nodes of which none is below another. Where there is a choice, the lower ones."""
    high_of: dict[N, N] = {}
    low_of: dict[N, N] = {}
    seen: dict[N, N] = {}  # What a failed search has seen stays useless until one succeeds.
    for start in below:
        queue, free = deque([start]), None
        while queue and free is None:
            high = queue.popleft()
            for low in below[high]:
                if low not in seen:
                    seen[low] = high
                    if low not in high_of:
                        free = low
                        break
                    queue.append(high_of[low])
        if free is not None:
            while free is not None:
                high = seen[free]
                high_of[free], low_of[high], free = high, free, low_of.get(high)
            seen = {}
    highs, lows = {node for node in below if node not in low_of}, set()
    for high in (pending := list(highs)):
        for low in below[high]:
            if low not in lows:
                lows.add(low)
                highs.add(high_of[low])
                pending.append(high_of[low])
    return [node for node in below if node in highs and node not in lows]
