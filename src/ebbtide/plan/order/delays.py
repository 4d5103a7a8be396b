"""Putting deletions off until other steps have finished."""

from collections.abc import Iterator, Sequence

from ebbtide.model.need import Strength, is_large
from ebbtide.model.plan import Step
from ebbtide.model.refs import Ref
from ebbtide.plan.order.graph import Graph

# A step, the leaving object that must wait for it, why, and how strongly.
Delay = tuple[str | None, Ref, str, Strength]
Awaited = tuple[str | None, str, Strength]


def each_after_all(
    graph: Graph, leaving: Sequence[Ref], steps: Sequence[Awaited], barrier: Step
) -> Iterator[Delay]:
    """Where many would each wait for many, the barrier stands between them, so that edges stay linear."""
    if is_large(len(leaving), len(steps)):
        for step, why, strength in steps:
            graph.order(step, graph.add(barrier), why, strength)
        steps = [(barrier.id, f"it stays until {barrier.why}", min(strength for _, _, strength in steps))]
    yield from ((step, ref, why, strength) for step, why, strength in steps for ref in leaving)
