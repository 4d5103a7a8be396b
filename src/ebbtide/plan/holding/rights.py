"""The bindings and roles that a controller cannot spare. An upgrade renames, splits and trims them."""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

from ebbtide.model.grouping import grouped
from ebbtide.model.objects import dig, tables, terminating, texts
from ebbtide.model.refs import Ref
from ebbtide.needs.index import ObjectIndex
from ebbtide.needs.pods import account_of
from ebbtide.needs.rbac import WRITE, Rights, role_of, spellings

# With these a controller reports, and guards its metrics. No clean-up waits on them.
_INCIDENTAL = frozenset({"events", "subjectaccessreviews", "tokenreviews"})


class _Right(NamedTuple):
    namespace: str
    group: str
    resource: str
    verb: str

    def wider(self) -> Iterator["_Right"]:
        """This right, and each that includes it."""
        for place, rule, verb in product({self.namespace, ""}, spellings(*self[1:3]), {self.verb, "*"}):
            yield _Right(place, *rule, verb)


def vital_rights(index: ObjectIndex, controller: Ref, finalized: Ref) -> Iterator[Ref]:
    """Each binding or role that alone lets it write the object, or that gives rights mostly its own."""
    rights, resource = index.memoised(Rights), index.discovery.find(finalized.kind)
    # For each right: the ways in which it is given, each as the binding and the roles that it passes through.
    given = grouped(
        (right, {binding, role_of(binding, index.objects[binding]), role})
        for binding in rights.bindings(account_of(controller, index.templates[controller]))
        for role in rights.roles(binding)
        for right in _rights_in(index, role, binding.namespace)
    )
    target = finalized.namespace, finalized.kind.group, resource.plural if resource else ""

    def lasts(right: _Right, without: Ref) -> bool:
        ways = (way for each in right.wider() for way in given.get(each, ()))
        return any(without not in way and not any(terminating(index.objects[r]) for r in way) for way in ways)

    for source, own in grouped(
        (ref, right) for right, ways in given.items() for ref in set().union(*ways)
    ).items():
        writes = any(lasts(_Right(*target, verb), source) for verb in WRITE)
        gives_write = any(each in own for verb in WRITE for each in _Right(*target, verb).wider())
        if (gives_write and not writes) or 2 * sum(not lasts(right, source) for right in own) > len(own):
            yield source


def _rights_in(index: ObjectIndex, role: Ref, namespace: str) -> Iterator[_Right]:
    obj = index.objects[role]
    for rule in () if dig(obj, "aggregationRule") else tables(obj, "rules"):
        resources = (each for each in texts(rule, "resources") if each not in _INCIDENTAL)
        for parts in product(texts(rule, "apiGroups"), resources, texts(rule, "verbs")):
            yield _Right(namespace, *parts)
