"""An object must be gone before the controller that clears its finalizer, and all that this runs with."""

import re
from collections.abc import Iterator
from dataclasses import replace

from ebbtide.explain.lint.bundles import Member
from ebbtide.explain.lint.cluster import Cluster
from ebbtide.explain.lint.findings import Rule, Severity
from ebbtide.explain.lint.order import Demand, Way
from ebbtide.model import kinds
from ebbtide.model.finalizers import added_finalizers
from ebbtide.model.objects import text
from ebbtide.needs.controllers import Candidate, Controllers, Standing
from ebbtide.needs.rbac import Rights
from ebbtide.plan.goals.hooks import Phase

# Users write these kinds' finalizers themselves, so here the manifest does show them.
_EXPLICIT = {("argoproj.io", name) for name in ("Application", "ApplicationSet", "AppProject")}
_NAMED = re.compile("controller|manager|operator")


def check(cluster: Cluster) -> Iterator[Demand]:
    cleaners = [each for each in cluster.members if each.hook and Phase.PRE_DELETE in each.hook.phases]
    for member in cluster.members:
        candidates = controllers_of(cluster, member)
        for controller, severity in candidates:
            outcome = "A finalizer on it would never be removed"
            if cleaner := next((each for each in cleaners if _may_delete(cluster, each, member)), None):
                severity, outcome = Severity.WARNING, f"{outcome}, unless the hook {cleaner} deletes it first"
            sure = severity is Severity.ERROR and len(candidates) == 1
            why = f"{member} {'is' if sure else 'may be'} reconciled by {controller}"
            rule = Rule.CONTROLLER_GOES_FIRST
            demand = Demand(rule, severity, Way.DOWN, member, controller, why, outcome, True, controller)
            yield from outliving(cluster, demand)


def outliving(cluster: Cluster, demand: Demand) -> Iterator[Demand]:
    """The demand on a workload, and the same on all that it runs with."""
    yield from cluster.with_sweeps(demand)
    for part in cluster.runs_with(demand.target):
        if part is not demand.subject:
            why = f"{demand.why}, which cannot work without {part}"
            yield from cluster.with_sweeps(replace(demand, target=part, why=why))


def controllers_of(cluster: Cluster, member: Member) -> list[tuple[Member, Severity]]:
    """The workloads that may keep a finalizer on it, and how sure that is."""
    kind = member.ref.kind
    shown = bool(added_finalizers(member.body) or (member.child and member.child.reverse))
    balanced = kind == kinds.INGRESS or (
        kind == kinds.SERVICE and text(member.body, "spec.type") == "LoadBalancer"
    )
    if not shown and (kind in _EXPLICIT or (kind.built_in and not balanced)):
        return []
    found = {
        workload: candidate
        for candidate in cluster.index.memoised(Controllers).of(kind, member.ref.namespace)
        if candidate.standing is not Standing.FOREIGN
        and candidate.workload.kind not in (kinds.JOB, kinds.CRON_JOB)
        and (workload := cluster.find(candidate.workload, member))
        and workload is not member
    }
    if kind.built_in:
        return _of_built_in(cluster, member, found, shown)
    named = [each for each, candidate in found.items() if candidate.standing is Standing.NAMED]
    if able := [
        each for each in named if found[each].can_finalize or may(cluster, each, member, "/finalizers")
    ]:
        # The name only decides which of them a finding shows.
        return [
            (each, Severity.ERROR) for each in sorted(able, key=lambda it: not _NAMED.search(it.ref.name))
        ]
    # A workload that may do anything is taken for the controller only where it ships with the CRD.
    crd = cluster.find(cluster.index.crd_of(kind), member)
    shipped = [each for each in found if shown or (crd and each.bundle is crd.bundle)]
    if len(shipped) == 1 and not named:
        return [(shipped[0], Severity.ERROR)]
    return [(each, Severity.WARNING) for each in named or shipped]


def _of_built_in(
    cluster: Cluster, member: Member, found: dict[Member, Candidate], shown: bool
) -> list[tuple[Member, Severity]]:
    """Many workloads may write Ingresses and Services. The one that gives them an address finalizes them."""
    able = [each for each, it in found.items() if it.can_finalize and it.standing is Standing.NAMED]
    if shown:
        return [(each, Severity.ERROR if len(able) == 1 else Severity.WARNING) for each in able]
    return [
        (each, Severity.ERROR if serves_class(cluster, each, member) else Severity.WARNING)
        for each in able
        if may(cluster, each, member, "/status")
    ]


def serves_class(cluster: Cluster, workload: Member, ingress: Member) -> bool:
    """Whether the workload ships with the IngressClass that the object names."""
    named = kinds.INGRESS_CLASS.ref("", text(ingress.body, "spec.ingressClassName"))
    return any(each.bundle is workload.bundle for each in cluster.copies(named))


def may(cluster: Cluster, workload: Member, member: Member, part: str, verbs: str = "update patch") -> bool:
    """Whether the workload may write the object, or a `part` of it such as `/status`."""
    kind, rights = member.ref.kind, cluster.index.memoised(Rights)
    resource = cluster.index.discovery.find(kind)
    return resource is not None and any(
        rights.may(workload.ref, verb, kind.group, resource.plural + part, member.ref.namespace)
        for verb in verbs.split()
    )


def _may_delete(cluster: Cluster, hook: Member, member: Member) -> bool:
    return hook.bundle is member.bundle and may(cluster, hook, member, "", "delete deletecollection")
