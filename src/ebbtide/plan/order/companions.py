"""What was installed with a controller outlives what that finalizes, unless it needs those objects itself."""

from collections import defaultdict
from collections.abc import Iterator

from ebbtide.model.grouping import grouped, reachable
from ebbtide.model.need import Need
from ebbtide.needs.companions import installed_with
from ebbtide.needs.index import ObjectIndex
from ebbtide.plan.order.families import Families, Family
from ebbtide.plan.order.groups import Linked


def companions_last(
    index: ObjectIndex,
    families: Families,
    links: list[tuple[Family, Family, Need]],
    groups: list[Linked[Family]],
) -> Iterator[Linked[Family]]:
    installations = list(installed_with(index))
    earlier: dict[Family | int, list[Family | int]] = defaultdict(list)  # A group is known by its number.
    for first, then, _ in links if installations else ():
        earlier[then].append(first)
    for number, (_, subjects, targets) in enumerate(groups if installations else ()):
        earlier[number] = [*subjects]
        for target in targets:
            earlier[target].append(number)
    hard = grouped((first, then) for first, then, need in links if installations and need.strength.hard)
    for group in installations:
        finalized = {family: ref for ref in group.subjects for family in families.of(ref)}
        users = set(reachable(list[Family | int](finalized), earlier.__getitem__))
        companions = {f: ref for ref in group.targets for f in families.of(ref) if f not in users}
        # What another companion needs goes after that one anyway, and the plan is spared saying so.
        later = {then for first in companions for then in hard[first]}
        yield Linked(group, finalized, {each: ref for each, ref in companions.items() if each not in later})
