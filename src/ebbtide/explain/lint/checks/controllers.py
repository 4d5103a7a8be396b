"""An object must be gone before the controller that clears its finalizer, and all that this runs with."""

import re
from collections.abc import Iterator
from dataclasses import replace

from ebbtide.explain.lint.bundles import Member
from ebbtide.explain.lint.findings import Rule, Severity
from ebbtide.explain.lint.order import Demand, Way
from ebbtide.explain.lint.site import Site
from ebbtide.model import kinds
from ebbtide.model.finalizers import added_finalizers
from ebbtide.model.objects import text
from ebbtide.needs.controllers import Candidate, Controllers, Standing
from ebbtide.needs.rbac import Rights
from ebbtide.plan.goals.hooks import Phase

# Users write these kinds' finalizers themselves, so here the manifest does show them.
_EXPLICIT = {("argoproj.io", name) for name in ("Application", "ApplicationSet", "AppProject")}
_NAMED = re.compile("controller|manager|operator")


def check(site: Site) -> Iterator[Demand]:
    cleaners = [each for each in site.members if each.hook and Phase.PRE_DELETE in each.hook.phases]
    for member in site.members:
        candidates = controllers_of(site, member)
        for controller, severity in candidates:
            outcome = "A finalizer on it would never be removed"
            if cleaner := next((each for each in cleaners if _may_delete(site, each, member)), None):
                severity, outcome = Severity.WARNING, f"{outcome}, unless the hook {cleaner} deletes it first"
            sure = severity is Severity.ERROR and len(candidates) == 1
            why = f"{member} {'is' if sure else 'may be'} reconciled by {controller}"
            rule = Rule.CONTROLLER_GOES_FIRST
            demand = Demand(rule, severity, Way.DOWN, member, controller, why, outcome, True, controller)
            yield from outliving(site, demand)


def outliving(site: Site, demand: Demand) -> Iterator[Demand]:
    """The demand on a workload, and the same on all that it runs with."""
    yield from site.with_sweeps(demand)
    for part in site.runs_with(demand.target):
        if part is not demand.subject:
            why = f"{demand.why}, which cannot work without {part}"
            yield from site.with_sweeps(replace(demand, target=part, why=why))


def controllers_of(site: Site, member: Member) -> list[tuple[Member, Severity]]:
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
        for candidate in site.index.memoised(Controllers).of(kind, member.ref.namespace)
        if candidate.standing is not Standing.FOREIGN
        and candidate.workload.kind not in (kinds.JOB, kinds.CRON_JOB)
        and (workload := site.find(candidate.workload, member))
        and workload is not member
    }
    if kind.built_in:
        return _of_built_in(site, member, found, shown)
    named = [each for each, candidate in found.items() if candidate.standing is Standing.NAMED]
    if able := [each for each in named if found[each].can_finalize or may(site, each, member, "/finalizers")]:
        # The name only decides which of them a finding shows.
        return [
            (each, Severity.ERROR) for each in sorted(able, key=lambda it: not _NAMED.search(it.ref.name))
        ]
    # A workload that may do anything is taken for the controller only where it ships with the CRD.
    crd = site.find(site.index.crd_of(kind), member)
    shipped = [each for each in found if shown or (crd and each.bundle is crd.bundle)]
    if len(shipped) == 1 and not named:
        return [(shipped[0], Severity.ERROR)]
    return [(each, Severity.WARNING) for each in named or shipped]


def _of_built_in(
    site: Site, member: Member, found: dict[Member, Candidate], shown: bool
) -> list[tuple[Member, Severity]]:
    """Many workloads may write Ingresses and Services. The one that gives them an address finalizes them."""
    able = [each for each, it in found.items() if it.can_finalize and it.standing is Standing.NAMED]
    if shown:
        return [(each, Severity.ERROR if len(able) == 1 else Severity.WARNING) for each in able]
    return [
        (each, Severity.ERROR if serves_class(site, each, member) else Severity.WARNING)
        for each in able
        if may(site, each, member, "/status")
    ]


def serves_class(site: Site, workload: Member, ingress: Member) -> bool:
    """Whether the workload ships with the IngressClass that the object names."""
    named = kinds.INGRESS_CLASS.ref("", text(ingress.body, "spec.ingressClassName"))
    return any(each.bundle is workload.bundle for each in site.copies(named))


def may(site: Site, workload: Member, member: Member, part: str, verbs: str = "update patch") -> bool:
    """Whether the workload may write the object, or a `part` of it such as `/status`."""
    kind, rights = member.ref.kind, site.index.memoised(Rights)
    resource = site.index.discovery.find(kind)
    return resource is not None and any(
        rights.may(workload.ref, verb, kind.group, resource.plural + part, member.ref.namespace)
        for verb in verbs.split()
    )


def _may_delete(site: Site, hook: Member, member: Member) -> bool:
    return hook.bundle is member.bundle and may(site, hook, member, "", "delete deletecollection")
