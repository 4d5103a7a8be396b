"""The objects that end up on one cluster, and the engine's needs between them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from ebbtide.explain.lint.bundles import Member
from ebbtide.explain.lint.order import Demand, Way, judge
from ebbtide.model import kinds, rules
from ebbtide.model.discovery import Discovery
from ebbtide.model.grouping import grouped
from ebbtide.model.need import Need
from ebbtide.model.refs import Ref
from ebbtide.needs import infer
from ebbtide.needs.index import ObjectIndex
from ebbtide.plan.goals.discovery import BUILT_IN_ROLES
from ebbtide.plan.state import by_subject

_RUNS_WITH = ("account", "rbac", "config", "maker", "claim", "volume", "pod-class")


class Cluster:
    """What one cluster would hold. With `awaits_apps`, Argo CD has a health check for Applications."""

    def __init__(
        self,
        members: Sequence[Member],
        discovery: Discovery,
        declared: Sequence[rules.Rule],
        awaits_apps: bool,
    ) -> None:
        self.members = members
        self.awaits_apps = awaits_apps
        self._copies = grouped((member.ref, member) for member in members)
        objects = BUILT_IN_ROLES | {member.ref: member.body for member in members}
        apps = {member.ref: str(member.bundle.owner or "the source") for member in members}
        self.index = ObjectIndex(objects, discovery, declared, apps)
        self._needs = by_subject(infer(self.index))
        self._runs_with: dict[Member, dict[Member, Need]] = {}

    def copies(self, ref: Ref | None) -> list[Member]:
        """Several apps may declare one object."""
        return self._copies.get(ref, []) if ref else []

    def find(self, ref: Ref | None, near: Member) -> Member | None:
        copies = self.copies(ref)
        return next((each for each in copies if each.bundle is near.bundle), copies[0] if copies else None)

    def needs(self, member: Member, *by_rules: str) -> Iterator[tuple[Need, Member]]:
        for need in self._needs.get(member.ref, ()):
            if (not by_rules or need.rule in by_rules) and (target := self.find(need.target, member)):
                yield need, target

    def namespaces(self, member: Member) -> list[Member]:
        return self.copies(kinds.NAMESPACE.ref("", member.ref.namespace))

    def runs_with(self, workload: Member) -> dict[Member, Need]:
        """All that the workload cannot run without, each with the need that leads there."""
        if workload not in self._runs_with:
            found: dict[Member, Need] = {}
            for member in (pending := [workload]):
                for need, target in self.needs(member, *_RUNS_WITH):
                    if need.strength.hard and target not in found and target is not workload:
                        found[target] = need
                        pending.append(target)
            self._runs_with[workload] = found
        return self._runs_with[workload]

    def with_sweeps(self, demand: Demand) -> Iterator[Demand]:
        """Deleting a Namespace deletes what is in it, whatever the waves of those objects."""
        subject, target = demand.subject, demand.target
        yield self._or_swept(demand)
        if demand.strict or subject.ref.namespace != target.ref.namespace:
            for namespace in self.namespaces(target):
                why = f"{demand.why}, and {target} is in {namespace}"
                yield self._or_swept(replace(demand, target=namespace, why=why))

    def _or_swept(self, demand: Demand) -> Demand:
        """The subject is gone in time, too, if its own Namespace is."""
        assert demand.way is Way.DOWN
        for namespace in self.namespaces(demand.subject):
            if namespace.ref != demand.target.ref and not judge(demand).met:
                instead = replace(demand, subject=namespace)
                if (verdict := judge(instead)).met and verdict.gap:
                    return instead
        return demand
