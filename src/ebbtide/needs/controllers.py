"""Who would clear an object's finalizer.

Nothing in Kubernetes says so, but RBAC bounds it: a controller watches the kind and can write it. Every
plausible workload is kept alive, since a false candidate merely lives a little longer.
"""

from collections import defaultdict
from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple

from ebbtide.model import kinds
from ebbtide.model.finalizers import added_finalizers
from ebbtide.model.need import Need, Strength, Up
from ebbtide.model.objects import Obj, texts
from ebbtide.model.refs import Kind, Ref
from ebbtide.needs.backends import behind
from ebbtide.needs.index import ObjectIndex
from ebbtide.needs.rbac import Rights
from ebbtide.needs.storage import goes_with_claim

# Built-in kinds that usually gain a finalizer, perhaps a moment after the snapshot.
_OFTEN_FINALIZED = frozenset({kinds.INGRESS, kinds.VOLUME})
_LOAD_BALANCER = "service.kubernetes.io/load-balancer-cleanup"


class Standing(Enum):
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
        self._index = index
        self._writers: dict[Kind, dict[str, set[Ref]]] = {}  # By the namespace of their rights.
        self._found: dict[tuple[Kind, str], list[Candidate]] = {}

    def of(self, kind: Kind, namespace: str) -> list[Candidate]:
        """The candidates for a kind. Wildcards count only where nobody else could remove a finalizer."""
        if (kind, namespace) not in self._found:
            found = list(self._search(kind, namespace))
            if any(c.can_finalize and c.standing is Standing.NAMED for c in found):
                found = [c for c in found if c.standing is not Standing.WILDCARD]
            self._found[kind, namespace] = self._mark_foreign(kind, found)
        return self._found[kind, namespace]

    def _search(self, kind: Kind, namespace: str) -> Iterator[Candidate]:
        resource = self._index.discovery.find(kind)
        if resource is None:
            return
        itself, status = resource.plural, f"{resource.plural}/status"
        paths = (itself, status, f"{resource.plural}/finalizers")
        rights = self._index.memoised(Rights).grants
        if kind not in self._writers:
            self._writers[kind] = defaultdict(set)
            for workload, grant in ((each, grant) for each, grants in rights.items() for grant in grants):
                if grant.allows("update", "patch") and any(
                    grant.covers(kind.group, p, grant.namespace) for p in paths
                ):
                    self._writers[kind][grant.namespace].add(workload)
        for workload in sorted(self._writers[kind][""] | self._writers[kind][namespace]):
            grants = rights[workload]
            if not any(g.allows("watch") and g.covers(kind.group, itself, namespace) for g in grants):
                continue
            writes = [
                (path, kind.group in grant.groups)
                for grant in grants
                for path in paths
                if grant.allows("update", "patch") and grant.covers(kind.group, path, namespace)
            ]
            if writes:
                standing = Standing.NAMED if any(named for _, named in writes) else Standing.WILDCARD
                written = {path for path, _ in writes}
                yield Candidate(
                    workload, standing, itself in written, not written.isdisjoint((itself, status))
                )

    def _mark_foreign(self, kind: Kind, found: list[Candidate]) -> list[Candidate]:
        crd = self._index.crd_of(kind)
        home = self._index.app_of(crd) if crd else ""
        shipped = [
            c for c in found if c.standing is Standing.NAMED and self._index.app_of(c.workload) == home
        ]
        if not home or not any(c.can_finalize for c in shipped):
            return found
        return [c if c in shipped else c._replace(standing=Standing.FOREIGN) for c in found]


def awaits_controller(ref: Ref, obj: Obj) -> bool:
    """Whether the object's removal cannot finish without some workload."""
    return bool(added_finalizers(obj)) or (ref.kind == kinds.VOLUME and goes_with_claim(obj))


def needs(index: ObjectIndex) -> Iterator[Need]:
    if not index.memoised(Rights).grants:
        return
    controllers = index.memoised(Controllers)
    for kind, refs in index.by_kind.items():
        likely = not kind.built_in or kind in _OFTEN_FINALIZED
        for ref in refs:
            if awaits_controller(ref, index.objects[ref]):
                because = ", ".join(added_finalizers(index.objects[ref]))
                for workload, standing, _, _ in controllers.of(kind, ref.namespace):
                    strength = Strength.FOREIGN if standing is Standing.FOREIGN else Strength.FINALIZER
                    yield Need(
                        ref, workload, "finalizer", strength, "is finalized by", Up.NOTHING, False, because
                    )
            elif _LOAD_BALANCER in texts(index.objects[ref], "metadata.finalizers"):
                # A cloud's controller clears it. That is mostly out of sight, but may be one of the app's.
                for workload, standing, _, can_report in controllers.of(kind, ref.namespace):
                    if can_report and standing is Standing.NAMED and workload not in behind(index, ref):
                        yield Need(
                            ref, workload, "finalizer", Strength.CONFIG, "may be finalized by", Up.NOTHING
                        )
            elif likely:
                for workload, standing, _, _ in controllers.of(kind, ref.namespace):
                    if standing is not Standing.WILDCARD:
                        strength = Strength.FOREIGN if standing is Standing.FOREIGN else Strength.CONTROLLER
                        yield Need(ref, workload, "controller", strength, "is reconciled by", Up.NOTHING)
    yield from _watched_crds(index)


def _watched_crds(index: ObjectIndex) -> Iterator[Need]:
    """A controller that loses a CRD it watches tends to crash."""
    by_group: dict[str, list[tuple[str, Ref]]] = {}
    for crd, _ in index.of(kinds.CRD):
        plural, _, group = crd.name.partition(".")
        by_group.setdefault(group, []).append((plural, crd))
    for workload, grants in index.memoised(Rights).grants.items():
        for grant in grants:
            for group in sorted(grant.groups) if grant.allows("watch") else ():
                for plural, crd in by_group.get(group, ()):
                    if grant.covers(group, plural, grant.namespace):
                        yield Need(workload, crd, "watches", Strength.SERVES, "watches")
