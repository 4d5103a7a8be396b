"""An object must be gone before the controller that clears its finalizer, and all that this runs with."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache

from ebbtide.explain.lint.bundles import Bundle, Member
from ebbtide.explain.lint.cluster import Cluster
from ebbtide.explain.lint.fanout import Lineup, fan_out
from ebbtide.explain.lint.findings import Rule, Severity
from ebbtide.explain.lint.order import Demand, Way, judge
from ebbtide.explain.lint.reconcilers import Reconcilers, Suspects
from ebbtide.explain.lint.supports import Support, Supports
from ebbtide.model.grouping import grouped
from ebbtide.model.refs import Kind
from ebbtide.needs.companions import installed_with
from ebbtide.plan.goals.hooks import Phase

_RULE = Rule.CONTROLLER_GOES_FIRST


def check(cluster: Cluster) -> Iterator[Demand]:
    yield from _Check(cluster).demands()
    yield from _companions(cluster)


def _companions(cluster: Cluster) -> Iterator[Demand]:
    """Nothing shows that clean-up needs the rest of a controller's installation, but a fix keeps it."""

    def demand(member: Member, companion: Member) -> Demand:
        return Demand(_RULE, None, Way.DOWN, member, companion, strict=True, wanted=True)

    for group in installed_with(cluster.index):
        yield from fan_out(_RULE, Way.DOWN, cluster.all(group.subjects), cluster.all(group.targets), demand)


class _Check:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._reconcilers = cluster.memoised(Reconcilers)
        self._supports = cluster.memoised(Supports)
        self._hooks = grouped(
            (each.bundle, each)
            for each in cluster.members
            if each.hook and Phase.PRE_DELETE in each.hook.phases
        )
        self._cleaner = cache(self._find_cleaner)
        self._weakest = cache(self._find_weakest)

    def demands(self) -> Iterator[Demand]:
        doubtful: dict[Suspects, list[Member]] = defaultdict(list)
        certain: dict[Suspects, list[Member]] = defaultdict(list)
        for member in self._cluster.members:
            sides = self._reconcilers.of(member)
            sure = sides and self._is_sure(member, sides)
            for side in sides:
                doubtful[side].append(member)
                if sure:
                    certain[side].append(member)
        for side, members in certain.items():
            vital = self._supports.vital(side.likely, side.kind, side.namespace)
            yield from self._outliving(members, vital, Severity.ERROR)
        # One operator often serves many kinds and namespaces.
        for workloads, sides_served in grouped((side.workloads, side) for side in doubtful).items():
            members = [member for side in sides_served for member in doubtful[side]]
            yield from self._outliving(members, self._supports.all(workloads), Severity.WARNING)

    def _is_sure(self, member: Member, sides: Sequence[Suspects]) -> bool:
        """It has a finalizer. Where one of several workloads removes that, none of them outlives it."""
        if not self._reconcilers.sign(member) or self._cleaner(member.bundle, *member.ref[:2]):
            return False
        if sum(len(side.likely) for side in sides) == 1:
            return True
        demands = (
            self._cluster.or_swept(Demand(_RULE, None, Way.DOWN, member, target, strict=True))
            for side in sides
            for target in self._weakest(side).lowest(member)
        )
        verdicts = [judge(each) for each in demands]
        return bool(verdicts) and not any(each.met or each.close for each in verdicts)

    def _find_weakest(self, side: Suspects) -> Lineup:
        return Lineup(self._supports.weakest(each, side.kind, side.namespace) for each in side.likely)

    def _find_cleaner(self, bundle: Bundle, kind: Kind, namespace: str) -> Member | None:
        hooks = self._hooks.get(bundle, ())
        able = (each for each in hooks if self._cluster.may(each, "delete deletecollection", kind, namespace))
        return next(able, None)

    def _outliving(
        self, members: list[Member], supports: dict[Member, Support], severity: Severity
    ) -> Iterator[Demand]:
        def demand(member: Member, target: Member) -> Demand:
            controller, how = supports[target]
            why, outcome = self._words(member, controller, severity)
            made = Demand(_RULE, severity, Way.DOWN, member, target, why + how, outcome, True, controller)
            return self._cluster.or_swept(made)

        return fan_out(_RULE, Way.DOWN, members, supports, demand)

    def _words(self, member: Member, controller: Member, severity: Severity) -> tuple[str, str]:
        if severity is Severity.ERROR:
            number = sum(len(side.likely) for side in self._reconcilers.of(member))
            who = controller if number == 1 else f"one of {number} workloads, such as {controller}"
            outcome = f"Its finalizer would never be removed ({self._reconcilers.sign(member)})"
            return f"{member} is finalized by {who}", outcome
        outcome = "If it has a finalizer, that might never be removed"
        if cleaner := self._cleaner(member.bundle, *member.ref[:2]):
            outcome += f", unless the hook {cleaner} deletes it first"
        return f"{member} may be finalized by {controller}", outcome
