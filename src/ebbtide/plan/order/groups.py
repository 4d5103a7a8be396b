"""Large groups of needs, ordered through one barrier each, so that edges stay linear in number."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Generic, NamedTuple, TypeVar

from ebbtide.model.need import Need, NeedGroup, is_large
from ebbtide.model.plan import Action, Step
from ebbtide.model.refs import Ref, some
from ebbtide.plan.order.graph import Graph
from ebbtide.plan.order.schedule import Position, bend

K = TypeVar("K", bound=Hashable)


class Linked(NamedTuple, Generic[K]):
    """A group of needs, with the item or family that stands for each of its objects in the plan."""

    group: NeedGroup
    subjects: Mapping[K, Ref]
    targets: Mapping[K, Ref]


def order_group(
    graph: Graph, group: NeedGroup, subjects: Mapping[str, Ref], targets: Mapping[str, Ref], *, down: bool
) -> None:
    """Order the steps of the group's subjects before those of its targets on the way down, or else after."""
    if not is_large(len(subjects), len(targets)):
        for step, subject in subjects.items():
            for other, target in targets.items():
                graph.order(*((step, other) if down else (other, step)), group.need(subject, target))
        return
    firsts, thens = (subjects, targets) if down else (targets, subjects)
    first = next(iter(firsts))
    name = f"{group.rule}: {first} and others, before {next(iter(thens))}"
    why = f"end of {some(firsts.values(), 3)}"
    barrier = graph.add(Step(name, Action.BARRIER, graph.steps[first].app, why=why))
    for step in firsts:
        graph.order(step, barrier, "it is one of many that the same steps wait for", group.strength)
    for step, ref in thens.items():
        need = group.need(firsts[first], ref) if down else group.need(ref, firsts[first])
        graph.order(barrier, step, need._replace(because=f"one of {len(firsts)} such needs"))


def split(
    linked: Linked[K], place: Callable[[K], tuple[str, Position] | None], *, down: bool
) -> Iterator[Linked[K]]:
    """The group in parts, less the pairs that cannot be ordered.

    Those are what is both subject and target, among themselves, and pairs that the waves of one app put the
    other way round. `place` gives the app and position of whatever has a wave that counts.
    """
    positions = defaultdict(set)
    for app, at in filter(None, map(place, linked.targets)):
        positions[app].add(at)

    def clash(subject: tuple[str, Position] | None, target: tuple[str, Position] | None) -> bool:
        if subject is None or target is None or subject[0] != target[0]:
            return False
        return subject[1] > target[1] if down else subject[1] < target[1]

    parts: dict[tuple[tuple[str, Position] | None, bool], dict[K, Ref]] = defaultdict(dict)
    for subject, ref in linked.subjects.items():
        own = place(subject)
        clashes = own and any(clash(own, (own[0], at)) for at in positions[own[0]])
        parts[own if clashes else None, subject in linked.targets][subject] = ref
    for (own, is_target_too), subjects in parts.items():
        targets = {
            target: ref
            for target, ref in linked.targets.items()
            if not (clash(own, place(target)) or (is_target_too and target in linked.subjects))
        }
        yield Linked(linked.group, subjects, targets)


def bend_with_groups(
    positions: dict[K, Position],
    needs: Mapping[K, list[tuple[K, Need]]],
    groups: Sequence[Linked[K]],
    lane: Callable[[K], Hashable],
    pick: Callable[..., Position],
) -> dict[K, Need]:
    """`bend`, for groups of needs too. Their subjects move only the targets that are in the same lane."""
    moved = bend(positions, needs, pick)
    while True:
        pushed = {}
        for group, subjects, targets in groups:
            furthest: dict[Hashable, K] = {}
            for subject in subjects:
                known = furthest.setdefault(lane(subject), subject)
                if pick(positions[known], positions[subject]) != positions[known]:
                    furthest[lane(subject)] = subject
            for target, ref in targets.items():
                mover = furthest.get(lane(target), target)
                if pick(positions[target], positions[mover]) != positions[target]:
                    positions[target], pushed[target] = positions[mover], group.need(subjects[mover], ref)
        if not pushed:
            return moved
        moved |= pushed | bend(positions, needs, pick)
