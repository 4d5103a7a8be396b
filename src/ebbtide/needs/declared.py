"""Order that someone wrote down: annotations that name objects, and declared rules."""

from collections.abc import Iterator

from ebbtide.model.need import Need, Strength, Up
from ebbtide.model.objects import Obj, annotation
from ebbtide.model.refs import Kind, Ref
from ebbtide.needs.index import ObjectIndex

DEPENDS_ON = "config.kubernetes.io/depends-on"
DELETE_AFTER = "ebbtide.dev/delete-after"

_ON_CREATE = {"ready": Up.READY, "exists": Up.EXISTS, "ignore": Up.NOTHING}


def named_in(obj: Obj, key: str) -> tuple[list[Ref], list[str]]:
    """The objects that an annotation names, and the items of it that are malformed."""
    refs, malformed, written = [], [], annotation(obj, key)
    for item in filter(None, map(str.strip, written.split(","))) if written else ():
        match [part.strip() for part in item.split("/")]:
            case [group, "namespaces", namespace, kind, name] if namespace and kind and name:
                refs.append(Kind(group.lower(), kind).ref(namespace, name))
            case [group, kind, name] if kind and name:
                refs.append(Kind(group.lower(), kind).ref("", name))
            case _:
                malformed.append(item)
    return refs, malformed


def needs(index: ObjectIndex) -> Iterator[Need]:
    for ref, obj in index.objects.items():
        if annotation(obj, DEPENDS_ON) and not _inherited(index, ref):
            for target in named_in(obj, DEPENDS_ON)[0]:
                yield Need(ref, target, "depends-on", Strength.DECLARED, "depends on", Up.READY, holds=True)
        if annotation(obj, DELETE_AFTER) and not _inherited(index, ref):
            for first in named_in(obj, DELETE_AFTER)[0]:
                yield Need(first, ref, "delete-after", Strength.DECLARED, "is to go before", Up.NOTHING)
    for rule in index.rules:
        if rule.needs:
            up, holds = _ON_CREATE[rule.on_create], not rule.order_only
            for ref in index.matching(rule.objects):
                for target in index.targets(rule.needs, ref):
                    if target != ref:
                        yield Need(ref, target, "rule", Strength.DECLARED, "needs", up, holds, rule.because)


def _inherited(index: ObjectIndex, ref: Ref) -> bool:
    # A Deployment copies its annotations to ReplicaSets, which keep them after it has dropped them.
    return ref.kind.name == "ReplicaSet" and bool(index.owners(ref))


def partners(index: ObjectIndex) -> Iterator[tuple[Ref, Ref]]:
    """Pairs that are deleted together, because deleting the second is what frees the first."""
    for rule in index.rules:
        if rule.goes_with:
            for ref in index.matching(rule.objects):
                yield from ((ref, other) for other in index.targets(rule.goes_with, ref) if other != ref)
