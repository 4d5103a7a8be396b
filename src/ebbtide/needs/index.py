"""A set of objects, with the indexes that the rules share."""

import weakref
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import cached_property, lru_cache
from typing import Any, TypeVar, cast

from ebbtide.model import kinds
from ebbtide.model.annotations import HELM_RELEASE_NAME
from ebbtide.model.discovery import Discovery
from ebbtide.model.objects import Obj, dig, kind_of, labels_of, owner_uids, table, tables, text, texts, uid_of
from ebbtide.model.refs import Kind, Ref
from ebbtide.model.rules import Match, Rule, Target
from ebbtide.model.selectors import selects
from ebbtide.model.tracking import Tracking

T = TypeVar("T")

_TEMPLATES = {
    **dict.fromkeys(kinds.WORKLOADS, "spec.template"),
    kinds.CRON_JOB: "spec.jobTemplate.spec.template",
    kinds.POD_TEMPLATE: "template",
    kinds.CONTROLLER_REVISION: "data.spec.template",
}


class ObjectIndex:
    """`declared_by` names the app of each object that carries no tracking annotation, such as a CRD."""

    def __init__(
        self,
        objects: Mapping[Ref, Obj],
        discovery: Discovery,
        rules: Sequence[Rule] = (),
        declared_by: Mapping[Ref, str] | None = None,
        tracking: Tracking | None = None,
    ) -> None:
        self.objects = objects
        self.discovery = discovery
        self.rules = rules
        self.declared_by = declared_by or {}
        self._tracking = tracking or Tracking()
        self.by_kind: dict[Kind, list[Ref]] = {}
        for ref in sorted(objects):
            self.by_kind.setdefault(ref.kind, []).append(ref)
        self._indexes: dict[Any, Any] = {}

    def memoised(self, build: Callable[["ObjectIndex"], T]) -> T:
        """What `build` makes of this index, made once. Use it only while you hold the index."""
        if build not in self._indexes:
            # With a strong reference, a whole snapshot would linger until a full garbage collection.
            self._indexes[build] = build(weakref.proxy(self))
        return cast(T, self._indexes[build])

    def of(self, *wanted: Kind) -> Iterator[tuple[Ref, Obj]]:
        for kind in sorted(wanted):
            for ref in self.by_kind.get(kind, ()):
                yield ref, self.objects[ref]

    def app_of(self, ref: Ref) -> str:
        """Whatever installed the object, as far as it says."""
        obj = self.objects.get(ref, {})
        release = table(obj, "metadata.annotations").get(HELM_RELEASE_NAME, "")
        return self.declared_by.get(ref) or self._tracking.owner(ref, obj) or str(release)

    def crd_of(self, kind: Kind) -> Ref | None:
        return crd_of(self.discovery, kind)

    @cached_property
    def by_uid(self) -> dict[str, Ref]:
        return {uid: ref for ref, obj in self.objects.items() if (uid := uid_of(obj))}

    @cached_property
    def by_name(self) -> dict[tuple[str, str], list[Ref]]:
        """Objects by namespace and name, and under the namespace `*`, by name alone."""
        found = defaultdict(list)
        for ref in sorted(self.objects.keys() | self.makers.keys()):
            found[ref.namespace, ref.name].append(ref)
            found["*", ref.name].append(ref)
        return dict(found)

    def owners(self, ref: Ref) -> list[Ref]:
        return [self.by_uid[uid] for uid in owner_uids(self.objects[ref]) if uid in self.by_uid]

    def top_workload(self, ref: Ref) -> Ref:
        """The Deployment of a Pod, and the like; the object itself where no workload owns it."""
        for _ in range(8):  # Owner references can form a loop.
            owner = next((owner for owner in self.owners(ref) if owner.kind in kinds.WORKLOADS), None)
            if owner is None:
                break
            ref = owner
        return ref

    @cached_property
    def templates(self) -> dict[Ref, Obj]:
        """The Pod template of everything that has one."""
        return {ref: template_of(ref, obj) for ref, obj in self.of(*_TEMPLATES)}

    @cached_property
    def workloads(self) -> list[Ref]:
        """What runs Pods, leaving out what another workload runs in turn."""
        return [ref for ref, _ in self.of(*kinds.WORKLOADS) if self.top_workload(ref) == ref]

    @cached_property
    def makers(self) -> dict[Ref, Ref]:
        """Each ConfigMap or Secret that another object writes, by a declared rule, and that object."""
        return {
            Kind("", rule.makes.kind).ref(_namespace(rule.makes, ref, self.objects[ref]), name): ref
            for rule in self.rules
            if rule.makes
            for ref in self.matching(rule.objects)
            for name in texts(self.objects[ref], rule.makes.name_from)
        }

    def matching(self, match: Match) -> list[Ref]:
        candidates = (ref for kind, refs in self.by_kind.items() if kind_fits(match, kind) for ref in refs)
        return [ref for ref in candidates if fits(match, ref, self.objects[ref])]

    def kinds_matching(self, match: Match) -> list[Kind]:
        """The served kinds whose objects could match, whether or not the index has any."""
        return [resource.kind for resource in self.discovery.preferred() if kind_fits(match, resource.kind)]

    def targets(self, target: Target, subject: Ref) -> Iterable[Ref]:
        """The objects that `target` describes, as seen from `subject`."""
        obj = self.objects[subject]
        near = {"", _namespace(target, subject, obj)}
        if not (target.name_from or target.name_from_label or target.selector_from):
            found = self.matching(target)
            return [ref for ref in found if ref.namespace in near] if target.namespace_from else found
        if target.selector_from:
            selector = dig(obj, target.selector_from)
            return [
                ref
                for ref in (self.matching(target) if selector is not None else ())
                if ref.namespace in near and selects(selector, labels_of(self.objects[ref]))
            ]
        names = texts(obj, target.name_from) or [str(labels_of(obj).get(target.name_from_label, ""))]
        places = ["*"] if target.namespace != "*" else sorted(near)
        return [
            ref
            for name in names
            for place in places
            for ref in self.by_name.get((place, name), ())
            if ref in self.objects and fits(target, ref, self.objects[ref])
        ]


def crd_of(discovery: Discovery, kind: Kind) -> Ref | None:
    resource = None if kind.built_in else discovery.find(kind)
    return kinds.CRD.ref("", f"{resource.plural}.{kind.group}") if resource else None


def owners_named(discovery: Discovery, ref: Ref, obj: Obj) -> list[Ref]:
    """By name, and so whether or not they have been read."""
    return [
        resource.kind.ref(ref.namespace if resource.namespaced else "", text(owner, "name"))
        for owner in tables(obj, "metadata.ownerReferences")
        if (resource := discovery.find(kind_of(owner)))
    ]


def template_of(ref: Ref, obj: Obj) -> Obj:
    """The Pod template, which is empty for a kind that has none. A Pod is its own."""
    if ref.kind == kinds.POD:
        return obj
    return table(obj, _TEMPLATES[ref.kind]) if ref.kind in _TEMPLATES else {}


def fits(match: Match, ref: Ref, obj: Obj) -> bool:
    return (
        kind_fits(match, ref.kind)
        and (match.name == "*" or fnmatchcase(ref.name, match.name))
        and (match.namespace == "*" or fnmatchcase(ref.namespace, match.namespace))
        and (not match.finalizer or _any_fits(texts(obj, "metadata.finalizers"), match.finalizer))
        and all(_any_fits(texts(obj, path), pattern) for path, pattern in match.where.items())
    )


def kind_fits(match: Match, kind: Kind) -> bool:
    return _fits_globs(kind, match.group, match.kind)


@lru_cache(maxsize=16384)
def _fits_globs(kind: Kind, group: str, name: str) -> bool:
    return fnmatchcase(kind.group, group.lower()) and fnmatchcase(kind.name.lower(), name.lower())


def _any_fits(values: list[str], pattern: str) -> bool:
    return any(fnmatchcase(value, pattern) for value in values)


def _namespace(target: Target, subject: Ref, obj: Obj) -> str:
    return text(obj, target.namespace_from) or subject.namespace
