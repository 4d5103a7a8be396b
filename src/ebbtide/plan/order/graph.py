"""The graph of steps, while it is being built."""

from collections import defaultdict
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from typing import NamedTuple

from ebbtide.model.grouping import grouped
from ebbtide.model.need import Need, Strength
from ebbtide.model.plan import Action, Step, Wait
from ebbtide.plan.cycles import components, path


class Edge(NamedTuple):
    first: str
    then: str
    strength: Strength
    cause: Need | str
    otherwise: tuple[str, str, str] | None = None  # If this edge must go: first, then, and why.

    @property
    def wait(self) -> Wait:
        if isinstance(self.cause, Need):
            return Wait(self.first, self.cause.rule, self.cause.evidence)
        return Wait(self.first, self.strength.name.lower().replace("_", "-"), self.cause)


class Graph:
    def __init__(self) -> None:
        self.steps: dict[str, Step] = {}
        self.notes: list[str] = []
        self.warnings: list[str] = []
        self._edges: dict[tuple[str, str], Edge] = {}

    @property
    def edges(self) -> list[Edge]:
        return [edge for edge in self._edges.values() if edge.first in self.steps and edge.then in self.steps]

    def add(self, step: Step) -> str:
        return self.steps.setdefault(step.id, step).id

    def remove(self, step: str) -> None:
        """The step's edges go when the graph is finished."""
        del self.steps[step]

    def order(
        self,
        first: str | None,
        then: str | None,
        cause: Need | str,
        strength: Strength | None = None,
        otherwise: tuple[str, str, str] | None = None,
    ) -> None:
        """Make `then` wait for `first`. None stands for a step that is not needed."""
        if first is None or then is None or first == then:
            return
        strength = strength or (cause.strength if isinstance(cause, Need) else Strength.STRUCTURE)
        known = self._edges.get((first, then))
        if known is None or strength < known.strength:
            self._edges[first, then] = Edge(first, then, strength, cause, otherwise)

    def finish(self, waiting_apps: set[str], hooked_apps: set[str], idle_apps: set[str]) -> tuple[Step, ...]:
        """The steps, acyclic and in order.

        A wait that gates nothing is kept for `waiting_apps`, and if it is for a hook, for `hooked_apps` too.
        `idle_apps` keep only steps that gate others.
        """
        self._edges = {edge[:2]: edge for edge in self.edges}
        try:
            order, before = self._sorted()
        except CycleError:
            self._untangle()
            order, before = self._sorted()

        def wanted(step: Step) -> bool:
            """Whether the step is wanted for its own sake, and not only because another waits for it."""
            return step.app not in idle_apps and step.action not in (Action.AWAIT_READY, Action.BARRIER)

        gating: set[str] = set()
        for step in map(self.steps.__getitem__, reversed(order)):
            if before[step.id] and (step.id in gating or wanted(step)):
                firm = (
                    e
                    for e in before[step.id]
                    if e.strength <= Strength.STEP or self.steps[e.first].app not in idle_apps
                )
                gating.update(edge.first for edge in firm)
        done: dict[str, Step] = {}
        lingering: set[str] = set()
        for step in map(self.steps.__getitem__, order):
            step.work.gates = step.id in gating
            patient = step.app in (hooked_apps if step.work.hook else waiting_apps)
            awaited = step.action is Action.AWAIT_READY and patient and step.app not in idle_apps
            if not (step.work.gates or awaited or wanted(step)):
                continue
            if step.work.lingers:
                lingering.add(step.id)
            if waits := sorted([edge.wait for edge in before[step.id] if edge.first in done]):
                stage = max(done[wait.step].stage + _adds_a_stage(done[wait.step]) for wait in waits)
                # What waits for a finalizer to end must also wait for any child that was made meanwhile.
                late = not lingering.isdisjoint(wait.step for wait in waits)
                deletes = step.action is Action.DELETE and not step.incidental
                if late and not deletes and step.action is not Action.APPLY:
                    lingering.add(step.id)
                recheck = step.recheck or (late and deletes)
                done[step.id] = replace(step, after=tuple(waits), stage=stage, recheck=recheck)
            else:
                done[step.id] = step
        # Barriers share the stage of what follows them, so they sort first, in their own order.
        rank = {step: index for index, step in enumerate(order)}
        return tuple(
            sorted(done.values(), key=lambda s: (s.stage, _adds_a_stage(s), 0 if s.ref else rank[s.id], s.id))
        )

    def _sorted(self) -> tuple[list[str], dict[str, list[Edge]]]:
        """The steps in an order that could run, and the edges that lead to each."""
        before: dict[str, list[Edge]] = {step: [] for step in sorted(self.steps)}
        for _, edge in sorted(self._edges.items()):
            before[edge.then].append(edge)
        sorter = TopologicalSorter({step: [edge.first for edge in edges] for step, edges in before.items()})
        return list(sorter.static_order()), before

    def _untangle(self) -> None:
        if reversals := [edge.otherwise for edge in self._break_cycles() if edge.otherwise]:
            for first, then, why in reversals:
                self.order(first, then, why, Strength.ADMISSION)
            self._break_cycles()

    def _break_cycles(self) -> list[Edge]:
        """Take edges strongest first, and drop each that would close a cycle."""
        leader = components(grouped(self._edges))
        tangled = [edge for edge in self._edges.values() if leader[edge.first] == leader[edge.then]]
        kept: dict[str, list[str]] = defaultdict(list)
        dropped = []
        for edge in sorted(tangled, key=lambda edge: (edge.strength, edge.first, edge.then)):
            if (loop := path(kept, edge.then, edge.first)) is None:
                kept[edge.first].append(edge.then)
            else:
                del self._edges[edge.first, edge.then]
                dropped.append(edge)
                self._report(edge, loop)
        return dropped

    def _report(self, edge: Edge, loop: list[str]) -> None:
        if edge.strength.hard:
            chain = "; ".join(self._edges[pair].wait.reason for pair in pairwise(loop))
            self.warnings.append(
                f"needs form a cycle ({chain}), so the order ignores that {edge.wait.reason}"
            )
        elif edge.strength is Strength.WAVE:
            first, then = self.steps[edge.first], self.steps[edge.then]
            self.notes.append(f"'{then}' does not wait for '{first}': a hard need runs the other way")
        elif edge.strength is Strength.STEP and self.steps[edge.then].ref:
            self.notes.append(
                f"'{self.steps[edge.then]}' goes ahead of its app's turn: a need runs the other way"
            )
        elif isinstance(edge.cause, Need):
            self.notes.append(f"to break a cycle, the order ignores that {edge.cause.evidence}")


def _adds_a_stage(step: Step) -> int:
    return step.action is not Action.BARRIER
