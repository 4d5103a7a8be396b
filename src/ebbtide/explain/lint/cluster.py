"""The objects that end up on one cluster, and the engine's needs between them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeVar, cast

from ebbtide.explain.lint.bundles import Member
from ebbtide.explain.lint.order import Demand, Way, judge
from ebbtide.model import kinds, rules
from ebbtide.model.discovery import Discovery
from ebbtide.model.grouping import grouped
from ebbtide.model.need import Need, NeedGroup
from ebbtide.model.refs import Kind, Ref
from ebbtide.needs import infer, large_groups
from ebbtide.needs.index import ObjectIndex
from ebbtide.needs.rbac import Rights
from ebbtide.plan.goals.discovery import BUILT_IN_ROLES
from ebbtide.plan.state import by_subject

T = TypeVar("T")


class Declared(NamedTuple):
    """The rules that come with Ebbtide, and the user's own."""

    shipped: Sequence[rules.Rule]
    own: Sequence[rules.Rule]


@dataclass(frozen=True, eq=False, slots=True)
class Group:
    """Each of the subjects needs each of the targets. `Cluster.needs` leaves these pairs out."""

    needs: NeedGroup
    subjects: list[Member]
    targets: list[Member]


class Cluster:
    """What one cluster would hold. With `awaits_apps`, Argo CD has a health check for Applications."""

    def __init__(
        self,
        members: Sequence[Member],
        discovery: Discovery,
        declared: Declared,
        awaits_apps: bool,
    ) -> None:
        self.members = members
        self.declared = declared
        self.awaits_apps = awaits_apps
        self._copies = grouped((member.ref, member) for member in members)
        self._nearest = {(member.ref, member.bundle): member for member in reversed(members)}
        objects = BUILT_IN_ROLES | {member.ref: member.body for member in members}
        apps = {member.ref: str(member.bundle.owner or "the source") for member in members}
        self.index = ObjectIndex(objects, discovery, (*declared.shipped, *declared.own), apps)
        self._needs = by_subject(infer(self.index))
        self.groups = [
            Group(each, self.all(each.subjects), self.all(each.targets)) for each in large_groups(self.index)
        ]
        self.groups_of = grouped((member, group) for group in self.groups for member in group.subjects)
        self._memos: dict[object, Any] = {}

    def memoised(self, build: Callable[["Cluster"], T]) -> T:
        """What `build` makes of this cluster, made once."""
        if build not in self._memos:
            self._memos[build] = build(self)
        return cast(T, self._memos[build])

    def copies(self, ref: Ref | None) -> list[Member]:
        """Several apps may declare one object."""
        return self._copies.get(ref, []) if ref else []

    def all(self, refs: Sequence[Ref]) -> list[Member]:
        return [member for ref in refs for member in self.copies(ref)]

    def find(self, ref: Ref | None, near: Member) -> Member | None:
        copies = self.copies(ref)
        return self._nearest.get((ref, near.bundle), copies[0]) if ref and copies else None

    def needs(self, member: Member, *by_rules: str) -> Iterator[tuple[Need, Member]]:
        for need in self._needs.get(member.ref, ()):
            if (not by_rules or need.rule in by_rules) and (target := self.find(need.target, member)):
                yield need, target

    def namespaces(self, member: Member) -> list[Member]:
        return self.copies(kinds.NAMESPACE.ref("", member.ref.namespace))

    def may(self, workload: Member, verbs: str, kind: Kind, namespace: str, part: str = "") -> bool:
        """Whether the workload may do one of the verbs to the kind, or to a `part` such as `/status`."""
        rights, resource = self.index.memoised(Rights), self.index.discovery.find(kind)
        return resource is not None and any(
            rights.may(workload.ref, verb, kind.group, resource.plural + part, namespace)
            for verb in verbs.split()
        )

    def with_sweeps(self, demand: Demand) -> Iterator[Demand]:
        """Deleting a Namespace deletes what is in it, whatever the waves of those objects."""
        subject, target = demand.subject, demand.target
        yield self.or_swept(demand)
        if demand.strict or subject.ref.namespace != target.ref.namespace:
            for namespace in self.namespaces(target):
                why = f"{demand.why}, and {target} is in {namespace}"
                yield self.or_swept(replace(demand, target=namespace, why=why))

    def or_swept(self, demand: Demand) -> Demand:
        """The subject is gone in time, too, if its own Namespace is."""
        assert demand.way is Way.DOWN
        for namespace in self.namespaces(demand.subject):
            if namespace.ref != demand.target.ref and not judge(demand).met:
                instead = replace(demand, subject=namespace)
                if (verdict := judge(instead)).met and verdict.gap:
                    return instead
        return demand
