"""The workloads whose rights would let them reconcile a kind: they may watch it and write it.

Every such candidate outlives the kind's objects, since a false one merely lives a little longer. Which of
them a finalizer is likeliest to belong to is for `attribution` to say.
"""

from collections import defaultdict
from collections.abc import Iterator
from enum import IntEnum, auto
from typing import NamedTuple

from ebbtide.model import kinds
from ebbtide.model.finalizers import added_finalizers
from ebbtide.model.grouping import grouped
from ebbtide.model.need import Need, NeedGroup, Strength, Up
from ebbtide.model.objects import Obj, texts
from ebbtide.model.refs import Kind, Ref
from ebbtide.needs.backends import behind
from ebbtide.needs.index import ObjectIndex
from ebbtide.needs.rbac import WRITE, Rights, spellings
from ebbtide.needs.storage import goes_with_claim

# Built-in kinds that usually gain a finalizer, perhaps a moment after the snapshot.
_OFTEN_FINALIZED = frozenset({kinds.INGRESS, kinds.VOLUME})
_LOAD_BALANCER = "service.kubernetes.io/load-balancer-cleanup"


class Standing(IntEnum):
    NAMED = auto()  # Its RBAC names the API group.
    FOREIGN = auto()  # Its RBAC names the group, but other candidates ship with the CRD and it does not.
    WILDCARD = auto()


class Candidate(NamedTuple):
    workload: Ref
    standing: Standing
    can_finalize: bool  # It may write the object itself, and not only its status.
    can_report: bool  # It may write the status.


class Controllers:
    """Get it by `index.memoised(Controllers)`."""

    def __init__(self, index: ObjectIndex) -> None:
        self._index, self._rights = index, index.memoised(Rights)
        self._raw: dict[tuple[Kind, str], _Search] = {}
        self._ranked: dict[tuple[Kind, str, bool, bool], list[Candidate]] = {}

    def of(self, kind: Kind, namespace: str) -> list[Candidate]:
        """The candidates for a kind. Wildcards count only where nobody else could remove a finalizer."""
        wide, local = self.halves(kind, namespace)
        return sorted({each.workload: each for each in (*wide, *local)}.values()) if local else wide

    def cluster_wide(self, kind: Kind) -> list[Candidate]:
        return self.halves(kind, "")[0]

    def local(self, kind: Kind, namespace: str) -> list[Candidate]:
        return self.halves(kind, namespace)[1]

    def halves(self, kind: Kind, namespace: str) -> tuple[list[Candidate], list[Candidate]]:
        """Those with rights everywhere, in a list that namespaces share, and those with rights just here."""
        wide, local = self._search(kind, ""), self._search(kind, namespace) if namespace else _Search([])
        rivals = wide.has_named or local.has_named, wide.has_shipped or local.has_shipped
        return self._rank(kind, "", *rivals), self._rank(kind, namespace, *rivals) if local.found else []

    def _search(self, kind: Kind, namespace: str) -> "_Search":
        if (kind, namespace) not in self._raw:
            found = list(self._candidates(kind, namespace, group=kind.group))
            named = [each.workload for each in found if each.can_finalize and each.standing is Standing.NAMED]
            shipped = any(_is_shipped_with(self._index, workload, kind) for workload in named)
            self._raw[kind, namespace] = _Search(found, bool(named), shipped)
        return self._raw[kind, namespace]

    def _rank(self, kind: Kind, namespace: str, has_named: bool, has_shipped: bool) -> list[Candidate]:
        if (key := (kind, namespace, has_named, has_shipped)) not in self._ranked:
            found = self._search(kind, namespace).found
            if has_named:
                found = [each for each in found if each.standing is Standing.NAMED]
            else:
                found = sorted({*found, *self._candidates(kind, namespace, group="*")})
            self._ranked[key] = [
                each._replace(standing=Standing.FOREIGN)
                if has_shipped and not _is_shipped_with(self._index, each.workload, kind)
                else each
                for each in found
            ]
        return self._ranked[key]

    def _candidates(self, kind: Kind, namespace: str, group: str) -> Iterator[Candidate]:
        """Those that a rule for `group`, which may be `*`, lets watch or write in just that namespace."""
        resource, rights = self._index.discovery.find(kind), self._rights
        if resource is None:
            return
        itself, status = resource.plural, f"{resource.plural}/status"
        paths = (itself, status, f"{resource.plural}/finalizers")
        rules = [spelling for path in paths for spelling in spellings(kind.group, path)]
        holding = {
            workload
            for spelling in rules
            for verb in (*WRITE, "watch")
            for workload in (
                rights.holders(verb, *spelling).get(namespace, ()) if spelling[0] == group else ()
            )
        }
        naming = [rights.holders(verb, *rule) for rule in rules for verb in WRITE if rule[0] != "*"]
        for workload in sorted(holding):
            written = {
                p for p in paths for verb in WRITE if rights.may(workload, verb, kind.group, p, namespace)
            }
            if written and rights.may(workload, "watch", kind.group, itself, namespace):
                named = any(workload in each.get(place, ()) for each in naming for place in ("", namespace))
                standing = Standing.NAMED if named else Standing.WILDCARD
                yield Candidate(
                    workload, standing, itself in written, not written.isdisjoint((itself, status))
                )


class _Search(NamedTuple):
    found: list[Candidate]
    has_named: bool = False  # One of them names the API group, and can finalize.
    has_shipped: bool = False  # Such a one was installed with the CRD.


def _is_shipped_with(index: ObjectIndex, workload: Ref, kind: Kind) -> bool:
    """Whether one app installed both the workload and the kind's CRD."""
    crd = index.crd_of(kind)
    return bool(crd and (home := index.app_of(crd)) and home == index.app_of(workload))


def awaits_controller(ref: Ref, obj: Obj) -> bool:
    """Whether the object's removal cannot finish without some workload."""
    return bool(added_finalizers(obj)) or (ref.kind == kinds.VOLUME and goes_with_claim(obj))


def needs(index: ObjectIndex) -> Iterator[Need | NeedGroup]:
    if not index.memoised(Rights).grants:
        return
    controllers = index.memoised(Controllers)
    # By the identity of a list of candidates, and by being finalized or not: that list, and the objects.
    groups: dict[tuple[int, bool], tuple[list[Candidate], list[Ref]]] = {}
    for kind, refs in index.by_kind.items():
        for ref in refs:
            obj = index.objects[ref]
            finalized = awaits_controller(ref, obj)
            if not finalized and _LOAD_BALANCER in texts(obj, "metadata.finalizers"):
                yield from _load_balancers(index, ref)
            elif finalized or not kind.built_in or kind in _OFTEN_FINALIZED:
                for half in filter(None, controllers.halves(kind, ref.namespace)):
                    groups.setdefault((id(half), finalized), (half, []))[1].append(ref)
    for (_, finalized), (candidates, refs) in groups.items():
        for standing, workloads in grouped((each.standing, each.workload) for each in candidates).items():
            foreign = Strength.FOREIGN if standing is Standing.FOREIGN else None
            if finalized:
                strength, verb = foreign or Strength.FINALIZER, "may be finalized by"
                yield NeedGroup(refs, workloads, "finalizer", strength, verb, Up.NOTHING)
            elif standing is not Standing.WILDCARD:
                strength, verb = foreign or Strength.CONTROLLER, "is reconciled by"
                yield NeedGroup(refs, workloads, "controller", strength, verb, Up.NOTHING)
    yield from _watched_crds(index)


def _load_balancers(index: ObjectIndex, service: Ref) -> Iterator[Need]:
    """A cloud's controller clears that finalizer. It is mostly out of sight, but may be one of the app's."""
    for each in index.memoised(Controllers).of(service.kind, service.namespace):
        if (
            each.can_report
            and each.standing is Standing.NAMED
            and each.workload not in behind(index, service)
        ):
            yield Need(
                service, each.workload, "finalizer", Strength.CONFIG, "may be finalized by", Up.NOTHING
            )


def _watched_crds(index: ObjectIndex) -> Iterator[NeedGroup]:
    """A controller that loses a CRD it watches tends to crash."""
    rights = index.memoised(Rights)
    by_rule: dict[tuple[str, str], list[Ref]] = defaultdict(list)
    for crd, _ in index.of(kinds.CRD):
        plural, _, group = crd.name.partition(".")
        by_rule[group, plural].append(crd)
        by_rule[group, "*"].append(crd)
    watched: dict[frozenset[Ref], list[Ref]] = defaultdict(list)
    for rule, crds in by_rule.items():
        watched[frozenset[Ref]().union(*rights.holders("watch", *rule).values())] += crds
    for workloads, crds in watched.items():
        yield NeedGroup(sorted(workloads), crds, "watches", Strength.SERVES, "watches")
