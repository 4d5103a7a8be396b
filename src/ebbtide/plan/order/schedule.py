"""Declared order: phases, and waves within them. Each boundary is one barrier, so edges stay linear."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

from ebbtide.model.need import Need, Strength
from ebbtide.model.plan import Action, Step, Work
from ebbtide.plan.goals.hooks import DELETE_PHASES, Phase
from ebbtide.plan.order.graph import Graph

K = TypeVar("K")


class Position(NamedTuple):
    """A smaller position comes earlier. On the way down, `rank` is the wave with its sign changed."""

    phase: Phase
    rank: int


@dataclass
class _Group:
    starts: list[str] = field(default_factory=list)  # Steps that wait for the group before.
    ends: list[str] = field(default_factory=list)  # Steps that the group after waits for.


class Schedule:
    """A lane is a series of waves. Lanes of one phase run side by side. With no lane, only phases count."""

    def __init__(self) -> None:
        self._phases: dict[str, dict[Phase, _Group]] = defaultdict(lambda: defaultdict(_Group))
        self._lanes: dict[tuple[str, Phase, str], dict[int, _Group]] = defaultdict(
            lambda: defaultdict(_Group)
        )

    def place(self, app: str, lane: str, at: Position, starts: Iterable[str], ends: Iterable[str]) -> None:
        starts, ends = list(starts), list(ends)
        wave = self._lanes[app, at.phase, lane][at.rank] if lane else _Group()
        for group in (self._phases[app][at.phase], wave):
            group.starts += starts
            group.ends += ends

    def add_barriers(self, graph: Graph) -> None:
        for (app, phase, lane), waves in self._lanes.items():
            sign = 1 if lane == "apply" else -1
            ranks = sorted(waves)
            steps = [
                Step(
                    f"{app} {phase.title} {lane} wave {sign * rank}",
                    Action.BARRIER,
                    app,
                    why=f"end of {lane} wave {sign * rank}",
                )
                for rank in ranks[:-1]
            ]
            _chain(graph, steps, [waves[rank] for rank in ranks])
        for app, groups in self._phases.items():
            phases = sorted(groups)
            # A rerun must know that delete hooks have run, even when nothing comes after them.
            ended = phases if phases[-1] in DELETE_PHASES else phases[:-1]
            _chain(graph, [_end_of(app, phase) for phase in ended], [groups[phase] for phase in phases])


def _end_of(app: str, phase: Phase) -> Step:
    noted = phase in DELETE_PHASES
    action = Action.CHECKPOINT if noted else Action.BARRIER
    work = Work(phase=phase.title)
    return Step(f"{app} {phase.title}", action, app, why=f"end of {phase.title}", recheck=noted, work=work)


def _chain(graph: Graph, barriers: list[Step], groups: list[_Group]) -> None:
    previous = None
    for index, barrier in enumerate(barriers):
        graph.add(barrier)
        graph.order(previous, barrier.id, "declared order")
        for step in groups[index].ends:
            graph.order(step, barrier.id, "declared order", Strength.WAVE)
        for group in groups[index + 1 : index + 2]:
            for step in group.starts:
                graph.order(barrier.id, step, "declared order", Strength.WAVE)
        previous = barrier.id


def bend(
    positions: dict[K, Position], needs: Mapping[K, list[tuple[K, Need]]], pick: Callable[..., Position]
) -> dict[K, Need]:
    """Move each target to its subject's position where `pick` (min or max) prefers that.

    Returns what moved, and the need that moved it.
    """
    moved: dict[K, Need] = {}
    # Starting from the most extreme positions moves each target once.
    for start in sorted(needs, key=positions.__getitem__, reverse=pick is max):
        pending = [start]
        while pending:
            subject = pending.pop()
            for target, need in needs.get(subject, ()):
                if pick(positions[subject], positions[target]) != positions[target]:
                    positions[target], moved[target] = positions[subject], need
                    pending.append(target)
    return moved
