"""Who needs whom. Each rule is one function from an object index to needs, with their evidence."""

from collections.abc import Callable, Iterable, Iterator, Set

from ebbtide.model.need import Need, NeedGroup, is_large
from ebbtide.model.refs import Ref
from ebbtide.needs import (
    agents,
    attribution,
    backends,
    companions,
    containers,
    controllers,
    declared,
    pods,
    rbac,
    references,
    selecting,
    storage,
)
from ebbtide.needs.index import ObjectIndex

RULES: tuple[Callable[[ObjectIndex], Iterable[Need | NeedGroup]], ...] = (
    containers.needs,
    declared.needs,
    storage.needs,
    attribution.needs,
    controllers.needs,
    rbac.needs,
    backends.needs,
    companions.needs,
    pods.needs,
    agents.needs,
    references.needs,
    selecting.needs,
)


def infer(index: ObjectIndex) -> list[Need]:
    """Every need between two objects of the index, but for those of `large_groups`."""
    return index.memoised(_apply_rules)[0]


def large_groups(index: ObjectIndex) -> list[NeedGroup]:
    """The needs that are too many to list in pairs. None of them keeps its target from going."""
    return index.memoised(_apply_rules)[1]


def needs_of(index: ObjectIndex, subjects: Set[Ref]) -> Iterator[Need]:
    """Every need of a few objects."""
    if not subjects:
        return
    yield from (need for need in infer(index) if need.subject in subjects)
    for group in large_groups(index):
        yield from group._replace(subjects=[ref for ref in group.subjects if ref in subjects]).pairs()


def needs_for(index: ObjectIndex, targets: Set[Ref]) -> Iterator[Need]:
    """Every need for a few objects."""
    if not targets:
        return
    yield from (need for need in infer(index) if need.target in targets)
    for group in large_groups(index):
        yield from group._replace(targets=[ref for ref in group.targets if ref in targets]).pairs()


def _apply_rules(index: ObjectIndex) -> tuple[list[Need], list[NeedGroup]]:
    pairs: list[Need] = []
    groups = []
    for found in (each for rule in RULES for each in rule(index)):
        if isinstance(found, Need):
            pairs.append(found)
        elif is_large(len(found.subjects), len(found.targets)):
            groups.append(found)
        else:
            pairs += found.pairs()
    needs = []
    for need in pairs:
        # Config that another object writes may not exist yet, but its maker does.
        maker = index.makers.get(need.target)
        if maker and maker != need.subject:
            verb = f"{need.verb} {need.target}, which is made by"
            needs.append(need._replace(target=maker, rule="maker", verb=verb, holds=False))
        if need.target in index.objects and need.subject in index.objects and need.subject != need.target:
            needs.append(need)
    return needs, groups
