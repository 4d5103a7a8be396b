"""The bindings and roles that a controller cannot spare. An upgrade renames, splits and trims them."""

from collections.abc import Iterable, Iterator
from itertools import product
from typing import NamedTuple

from ebbtide.model.grouping import grouped
from ebbtide.model.objects import dig, tables, terminating, texts
from ebbtide.model.refs import Ref
from ebbtide.needs.index import ObjectIndex
from ebbtide.needs.pods import account_of
from ebbtide.needs.rbac import WRITE, Rights, role_of, spellings

# With these a controller reports, guards its metrics, or was once admitted. No clean-up waits on them.
_INCIDENTAL = frozenset({"events", "podsecuritypolicies", "subjectaccessreviews", "tokenreviews"})
_READ = ("get", "list")


class _Right(NamedTuple):
    namespace: str
    group: str
    resource: str
    name: str  # Empty for every object of the resource.
    verb: str

    def wider(self) -> Iterator["_Right"]:
        """This right, and each that includes it."""
        rules = spellings(self.group, self.resource)
        for place, rule, name, verb in product(
            {self.namespace, ""}, rules, {self.name, ""}, {self.verb, "*"}
        ):
            yield _Right(place, *rule, name, verb)


def vital_rights(index: ObjectIndex, controller: Ref, finalized: Ref, read: Iterable[Ref]) -> Iterator[Ref]:
    """Each binding or role that alone lets it write the object or see one of those that its clean-up must
    `read`, or that gives rights mostly its own.
    """
    rights = index.memoised(Rights)
    # For each right: the ways in which it is given, each as the binding and the roles that it passes through.
    given = grouped(
        (right, {binding, role_of(binding, index.objects[binding]), role})
        for binding in rights.bindings(account_of(controller, index.templates[controller]))
        for role in rights.roles(binding)
        for right in _rights_in(index, role, binding.namespace)
    )
    # Of each of these sets, any one right is enough.
    uses = [_rights_over(index, finalized, WRITE), *(_rights_over(index, each, _READ) for each in read)]

    def lasts(right: _Right, without: Ref) -> bool:
        ways = (way for each in right.wider() for way in given.get(each, ()))
        return any(without not in way and not _is_going(index, way) for way in ways)

    for source, own in grouped(
        (ref, right) for right, ways in given.items() for ref in set().union(*ways)
    ).items():
        alone = any(not use.isdisjoint(own) and not any(lasts(each, source) for each in use) for use in uses)
        # A wildcard gives the right as well, but would leave no sign of whose the finalizer is.
        naming = [way for each in uses[0] if each.group != "*" for way in given.get(each, ())]
        staying = [way for way in naming if not _is_going(index, way)]
        alone |= bool(staying) and all(source in way for way in staying)
        if alone or 2 * sum(not lasts(right, source) for right in own) > len(own):
            yield source


def _is_going(index: ObjectIndex, way: Iterable[Ref]) -> bool:
    return any(terminating(index.objects[ref]) for ref in way)


def _rights_over(index: ObjectIndex, ref: Ref, verbs: Iterable[str]) -> set[_Right]:
    resource = index.discovery.find(ref.kind)
    target = ref.namespace, ref.kind.group, resource.plural if resource else "", ref.name
    return {each for verb in verbs for each in _Right(*target, verb).wider()}


def _rights_in(index: ObjectIndex, role: Ref, namespace: str) -> Iterator[_Right]:
    obj = index.objects[role]
    for rule in () if dig(obj, "aggregationRule") else tables(obj, "rules"):
        resources = (each for each in texts(rule, "resources") if each not in _INCIDENTAL)
        names = texts(rule, "resourceNames") or [""]
        for parts in product(texts(rule, "apiGroups"), resources, names, texts(rule, "verbs")):
            yield _Right(namespace, *parts)
