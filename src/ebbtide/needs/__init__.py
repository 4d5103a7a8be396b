"""Who needs whom. Each rule is one function from an object index to needs, with their evidence."""

from collections.abc import Callable, Iterable

from ebbtide.model.need import Need
from ebbtide.needs import backends, containers, controllers, declared, pods, rbac, references, storage
from ebbtide.needs.index import ObjectIndex

RULES: tuple[Callable[[ObjectIndex], Iterable[Need]], ...] = (
    containers.needs,
    declared.needs,
    storage.needs,
    controllers.needs,
    rbac.needs,
    backends.needs,
    pods.needs,
    references.needs,
)


def infer(index: ObjectIndex) -> list[Need]:
    """Every need between two objects of the index."""
    found = []
    for rule in RULES:
        for need in rule(index):
            # Config that another object writes may not exist yet, but its maker does.
            maker = index.makers.get(need.target)
            if maker and maker != need.subject:
                verb = f"{need.verb} {need.target}, which is made by"
                found.append(need._replace(target=maker, rule="maker", verb=verb, holds=False))
            if need.target in index.objects and need.subject in index.objects and need.subject != need.target:
                found.append(need)
    return found
