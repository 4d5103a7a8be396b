"""Many subjects that ask the same of many targets, judged without crossing the two.

Each tool puts the members of a bundle in one line. So a subject that is in order with the target at the end
of that line is in order with all of them.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator

from ebbtide.explain.lint.bundles import Bundle, Member
from ebbtide.explain.lint.findings import Rule, is_silenced
from ebbtide.explain.lint.order import Demand, Way, is_transient, stays
from ebbtide.model import kinds
from ebbtide.model.need import is_large


class Lineup:
    """Targets by the bundles that they are in, however deep, and there by wave."""

    def __init__(self, targets: Iterable[Member]) -> None:
        # Within a line, only the wave of the member that stands for a target decides the order.
        lines: dict[tuple[Bundle, object], list[tuple[Member, Member]]] = defaultdict(list)
        for target in targets:
            for each in target.lineage:
                alike = (each.hook, each.step, is_transient(target), not stays(target, each.bundle))
                lines[each.bundle, alike].append((each, target))
        self._highest: dict[Bundle, list[dict[Member, Member]]] = defaultdict(list)
        self._lowest: dict[Bundle, list[dict[Member, Member]]] = defaultdict(list)
        for (bundle, _), line in lines.items():
            line.sort(key=lambda pair: _rank(*pair))
            self._highest[bundle].append(_first_of_each(line))
            self._lowest[bundle].append(_first_of_each(reversed(line)))

    def highest(self, subject: Member) -> Iterator[Member]:
        """The targets that are applied last and deleted first, as seen from the subject."""
        return _heads(self._highest, subject)

    def lowest(self, subject: Member) -> Iterator[Member]:
        return _heads(self._lowest, subject)

    def followers(self) -> Iterator[tuple[Member, Member]]:
        """The highest target of each line, with each other one."""
        for lines in self._highest.values():
            for head, *others in (line.values() for line in lines):
                yield from ((head, other) for other in others)


def _rank(member: Member, target: Member) -> tuple[int, int, bool]:
    return -member.wave, -target.wave, target.ref.kind not in kinds.WORKLOADS


def _first_of_each(line: Iterable[tuple[Member, Member]]) -> dict[Member, Member]:
    found: dict[Member, Member] = {}
    for member, target in line:
        found.setdefault(member, target)
    return found


def _heads(lines: dict[Bundle, list[dict[Member, Member]]], subject: Member) -> Iterator[Member]:
    for own in reversed(subject.lineage):
        for line in lines.get(own.bundle, ()):
            if head := next((target for member, target in line.items() if member is not own), None):
                yield head


def fan_out(
    rule: Rule,
    way: Way,
    subjects: Collection[Member],
    targets: Collection[Member],
    demand: Callable[[Member, Member], Demand],
) -> Iterator[Demand]:
    """The demand of each subject on each target, or where those are many, fewer that imply them."""
    if not is_large(len(subjects), len(targets)):
        yield from (demand(each, target) for each in subjects for target in targets if target is not each)
        return
    lineup = Lineup(each for each in targets if not is_silenced(rule, each))
    for subject in subjects:
        yield from (demand(subject, target) for target in lineup.highest(subject))
    # A fix must keep the highest target the highest, or it would no longer stand for the others.
    asking = set(subjects)
    for head, other in lineup.followers():
        if other not in asking:
            yield Demand(rule, None, way, head, other)
