"""Which workloads may remove an object's finalizer, and whether it is sure to have one."""

import re
from dataclasses import dataclass
from functools import cache

from ebbtide.explain.lint.bundles import Bundle, Member
from ebbtide.explain.lint.cluster import Cluster
from ebbtide.explain.lint.finalizers import EXPLICIT, Signs, shown
from ebbtide.model import kinds
from ebbtide.model.objects import text
from ebbtide.model.refs import Kind, Ref
from ebbtide.needs.controllers import Candidate, Controllers, Standing
from ebbtide.needs.rbac import Rights

_NAMED = re.compile("controller|manager|operator")
_WRITE = "update patch"


@dataclass(frozen=True, eq=False, slots=True)
class Suspects:
    """The workloads that may write a kind in one namespace, or if that is empty, in all.

    There is good evidence that the controller is among the `likely` ones.
    """

    kind: Kind
    namespace: str
    workloads: tuple[Member, ...]
    likely: tuple[Member, ...]


class Reconcilers:
    """Get it by `cluster.memoised(Reconcilers)`."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._signs = Signs(cluster)
        self._suspects = cache(self._find_suspects)
        self._everywhere = cache(self._find_everywhere)
        self._crd_homes = cache(self._find_crd_homes)
        self.of = cache(self._of)
        self.sign = cache(self._sign)

    def _of(self, member: Member) -> list[Suspects]:
        kind, finalizers = member.ref.kind, shown(member)
        balanced = kind == kinds.INGRESS or (
            kind == kinds.SERVICE and text(member.body, "spec.type") == "LoadBalancer"
        )
        if not finalizers and (kind in EXPLICIT or (kind.built_in and not balanced)):
            return []
        # Objects share their suspects, so the key holds only what bears on those.
        domains = frozenset(name.partition("/")[0] if kind.built_in else "" for name in finalizers)
        homes = class_homes(self._cluster, member) if kind.built_in else self._crd_homes(kind)
        sides = (
            self._suspects(kind, place, domains, homes) for place in dict.fromkeys(("", member.ref.namespace))
        )
        return [side for side in sides if side.workloads]

    def _sign(self, member: Member) -> str:
        """Why the object is sure to have a finalizer. Empty if that is in doubt."""
        if names := shown(member):
            return ", ".join(names)
        kind, sides = member.ref.kind, self.of(member)
        likely = [each for side in sides for each in side.likely[:2]]
        if kind.built_in:
            return "its controller may write it, and not just its status" if len(likely) == 1 else ""
        if kind in EXPLICIT or self._signs.is_optional(member):
            return ""
        if sign := self._signs.in_object(member):
            return sign
        alone = likely and sum(len(side.workloads) for side in sides) == 1
        return self._signs.in_rights(likely[0], kind, member.ref.namespace) if alone else ""

    def _find_everywhere(self, kind: Kind) -> set[Ref]:
        return {each.workload for each in candidates(self._cluster, kind, "") if each.can_finalize}

    def _find_crd_homes(self, kind: Kind) -> frozenset[Bundle]:
        return frozenset(crd.bundle for crd in self._cluster.copies(self._cluster.index.crd_of(kind)))

    def _find_suspects(
        self, kind: Kind, namespace: str, domains: frozenset[str], homes: frozenset[Bundle]
    ) -> Suspects:
        """`domains` are those of the finalizers in the manifest. `homes` ship its CRD or IngressClass."""
        cluster = self._cluster
        found = {
            workload: candidate
            for candidate in candidates(cluster, kind, namespace)
            if candidate.can_finalize and candidate.standing is not Standing.FOREIGN
            if candidate.workload.kind not in (kinds.JOB, kinds.CRON_JOB)
            if not (namespace and candidate.workload in self._everywhere(kind))
            for workload in cluster.copies(candidate.workload)
        }
        named = [each for each, candidate in found.items() if candidate.standing is Standing.NAMED]
        if not kind.built_in:
            # A workload that may do anything is a suspect only where it ships with the CRD.
            workloads = named or [each for each in found if domains or each.bundle in homes]
            trusted = workloads if domains else named
            likely = [
                each
                for each in trusted
                if found[each].standing is Standing.NAMED or each.bundle in homes
                if any(
                    cluster.may(each, _WRITE, kind, namespace, part) for part in ("/status", "/finalizers")
                )
            ] or [each for each in trusted if each.bundle in homes]
        elif domains:
            workloads = named
            likely = [each for each in named if self._owns(each, domains)]
        else:
            # Many workloads may write Ingresses and Services. The one that gives them an address finalizes.
            workloads = [each for each in named if cluster.may(each, _WRITE, kind, namespace, "/status")]
            likely = [
                each
                for each in workloads
                if each.bundle in homes and not cluster.may(each, "create", kind, namespace)
            ]
        running = [each for each in likely if each.starts_pods]
        return Suspects(kind, namespace, _by_name(kind, workloads), _by_name(kind, running))

    def _owns(self, workload: Member, domains: frozenset[str]) -> bool:
        """Whether one of the domains is that of an API group that the workload's roles name.

        A workload that has a finalizer itself lets go of its own parts as it stops.
        """
        grants = self._cluster.index.memoised(Rights).grants.get(workload.ref, ())
        groups = {group for grant in grants if grant.allows("update", "patch") for group in grant.groups}
        custom = {group for group in groups if "." in group and not Kind(group, "").built_in}
        return not shown(workload) and any(
            f".{each}".endswith(f".{group}") for each in domains for group in custom
        )


def candidates(cluster: Cluster, kind: Kind, namespace: str) -> list[Candidate]:
    """Those with rights in just that namespace, or if it is empty, in all."""
    controllers = cluster.index.memoised(Controllers)
    return controllers.local(kind, namespace) if namespace else controllers.cluster_wide(kind)


def class_homes(cluster: Cluster, ingress: Member) -> frozenset[Bundle]:
    """What ships the IngressClass that the object names."""
    named = kinds.INGRESS_CLASS.ref("", text(ingress.body, "spec.ingressClassName"))
    return frozenset(each.bundle for each in cluster.copies(named))


def _by_name(kind: Kind, workloads: list[Member]) -> tuple[Member, ...]:
    """The name only decides which of them a finding shows."""
    word = kind.group.partition(".")[0]
    return tuple(sorted(workloads, key=lambda it: (word not in it.ref.name, not _NAMED.search(it.ref.name))))
