"""What a controller must still have when it cleans up."""

from collections.abc import Iterable, Sequence
from functools import cache
from typing import NamedTuple

from ebbtide.explain.lint.bundles import Member
from ebbtide.explain.lint.cluster import Cluster, Group
from ebbtide.explain.lint.finalizers import shown
from ebbtide.explain.lint.order import is_transient, stays
from ebbtide.model import kinds
from ebbtide.model.grouping import grouped
from ebbtide.model.refs import Kind, Ref
from ebbtide.needs.addresses import services_called_by
from ebbtide.needs.backends import behind
from ebbtide.needs.pods import account_of
from ebbtide.needs.rbac import Rights, grants_in

_RUNS_WITH = ("account", "rbac", "config", "maker", "claim", "volume", "pod-class")


class Support(NamedTuple):
    workload: Member
    how: str = ""  # Continues a sentence that ends with the workload.


class Supports:
    """Get it by `cluster.memoised(Supports)`. Each answer has the workloads themselves, and Namespaces."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._rights = cluster.index.memoised(Rights)
        self._bindings = cache(self._bindings_by_namespace)
        self._granting = cache(self._find_granting)

    def all(self, workloads: Sequence[Member]) -> dict[Member, Support]:
        """All that the workloads run with or call. Their clean-up may well do without much of it."""
        found = {each: Support(each) for each in workloads}
        seen: set[Group] = set()
        for member in (pending := list(workloads)):
            workload = found[member].workload
            parts = [part for need, part in self._cluster.needs(member, *_RUNS_WITH) if need.strength.hard]
            for group in self._cluster.groups_of.get(member, ()):
                if group.needs.rule in _RUNS_WITH and group not in seen:
                    seen.add(group)
                    parts += group.targets
            called = self._cluster.all(self._called_by(member.ref))
            for verb, part in (
                *(("runs with", each) for each in parts),
                *(("calls", each) for each in called),
            ):
                if part not in found:
                    found[part] = Support(workload, f", which {verb} {part}")
                    pending.append(part)
        return self._with_namespaces(found)

    def vital(self, workloads: Iterable[Member], kind: Kind, namespace: str) -> dict[Member, Support]:
        """What the workloads cannot write the kind without, even for a moment."""
        found = {each: Support(each) for each in workloads}
        for workload in list(found):
            account = account_of(workload.ref, self._cluster.index.templates[workload.ref])
            for ref in (account, *self._granting(account, kind, namespace)):
                # A part that has a finalizer of its own is held for as long as the controller wants it.
                if (part := self._cluster.find(ref, workload)) and not shown(part):
                    found.setdefault(part, Support(workload, f", which cannot work without {part}"))
        return self._with_namespaces(found)

    def weakest(self, workload: Member, kind: Kind, namespace: str) -> Member:
        """The vital part that is deleted first."""
        root = workload.lineage[0].bundle
        parts = (each for each in self.vital([workload], kind, namespace) if not is_transient(each))
        going = (each for each in parts if not stays(each, root))
        return max(going, key=lambda part: [each.wave for each in part.lineage], default=workload)

    def _called_by(self, ref: Ref) -> list[Ref]:
        index = self._cluster.index
        return services_called_by(index, ref) if ref.kind in kinds.WORKLOADS else behind(index, ref)

    def _with_namespaces(self, found: dict[Member, Support]) -> dict[Member, Support]:
        """Deleting a Namespace deletes what is in it, whatever the waves of those objects."""
        inside = {part.ref.namespace: part for part in reversed(found)}
        for part in inside.values():
            workload, how = found[part]
            for namespace in self._cluster.namespaces(part):
                found.setdefault(namespace, Support(workload, f"{how}, and {part} is in {namespace}"))
        return found

    def _bindings_by_namespace(self, account: Ref) -> dict[str, list[Ref]]:
        return grouped((each.namespace, each) for each in self._rights.bindings(account))

    def _find_granting(self, account: Ref, kind: Kind, namespace: str) -> list[Ref]:
        """The binding and roles that let the account write the kind, unless it has the right twice over."""
        index = self._cluster.index
        resource = index.discovery.find(kind)
        ways = [
            [binding, self._rights.roles(binding)[0], role]
            for place in dict.fromkeys(("", namespace))
            for binding in self._bindings(account).get(place, ())
            for role in self._rights.roles(binding)
            if resource
            and any(
                grant.allows("update", "patch") and grant.covers(kind.group, resource.plural, place)
                for grant in grants_in(index.objects[role], place)
            )
        ]
        return [ref for ref in ways[0] if all(ref in way for way in ways)] if ways else []
