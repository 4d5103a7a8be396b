"""Following needs from object to object, large groups of them included."""

from collections.abc import Callable, Iterable

from ebbtide.model.grouping import grouped, reachable
from ebbtide.model.need import Need
from ebbtide.model.refs import Ref
from ebbtide.needs import infer, large_groups
from ebbtide.needs.index import ObjectIndex


class Onward:
    """The needs that `counts` accepts, of the subjects that `passes` accepts."""

    def __init__(
        self,
        index: ObjectIndex,
        counts: Callable[[Need], bool],
        passes: Callable[[Ref], bool] = lambda _: True,
    ) -> None:
        self._next: dict[Ref | int, list[Ref | int]] = grouped(
            (need.subject, need.target) for need in infer(index) if counts(need) and passes(need.subject)
        )
        # A group is a node of its own, known by its number, so that its targets are gone through only once.
        for number, group in enumerate(large_groups(index)):
            if counts(next(group.pairs())):
                self._next[number] = [*group.targets]
                for subject in filter(passes, group.subjects):
                    self._next[subject].append(number)

    def has_needs(self, ref: Ref) -> bool:
        return ref in self._next

    def reached(self, starts: Iterable[Ref]) -> list[Ref]:
        """The starts and all that they need, at any distance, nearest first."""
        nodes: list[Ref | int] = reachable([*starts], lambda node: self._next.get(node, ()))
        return [node for node in nodes if isinstance(node, Ref)]
