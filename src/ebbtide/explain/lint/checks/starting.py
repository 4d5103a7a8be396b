"""A wave or a hook is awaited until it is healthy, so it must not need anything that comes later."""

from collections.abc import Iterator

from ebbtide.explain.lint.bundles import Member, Tool
from ebbtide.explain.lint.checks.controllers import may, serves_class
from ebbtide.explain.lint.cluster import Cluster
from ebbtide.explain.lint.findings import Finding, Rule, Severity
from ebbtide.explain.lint.order import NO_WAVES, Demand, Way, meeting, phase_of, stays
from ebbtide.model import kinds
from ebbtide.model.grouping import grouped
from ebbtide.model.need import Need, Up
from ebbtide.model.objects import number, text
from ebbtide.needs.controllers import Controllers, Standing
from ebbtide.needs.rbac import Rights
from ebbtide.plan.goals.hooks import Phase

_BLOCKING = ("account", "config", "maker", "claim", "pod-class", "volume", "class")
_OUTCOME = "The first sync would wait for ever, or fail"


def check(cluster: Cluster) -> Iterator[Demand | Finding]:
    config = grouped((each.ref.namespace, each) for each in cluster.members if each.ref.kind in kinds.CONFIG)
    for member in cluster.members:
        for need, target in cluster.needs(member):
            if need.rule in ("namespace", "crd"):
                yield from _container(cluster, member, target, need)
            elif need.up is not Up.NOTHING:
                severity = _severity(member, need)
                if severity and phase_of(member) is Phase.POST_DELETE:
                    yield from _after_deletion(member, target, need, severity)
                yield waiting(cluster, severity, member, target, need.evidence)
        yield from _reported_on(cluster, member)
        if member.ref in cluster.index.memoised(Rights).grants:
            yield from _read_at_start(cluster, member, config[member.ref.namespace])


def waiting(
    cluster: Cluster,
    severity: Severity | None,
    subject: Member,
    target: Member,
    why: str,
    rule: Rule = Rule.NEEDED_TOO_EARLY,
) -> Demand:
    """A parent that does not wait for the subject's Application goes on, and then all comes right."""
    outcome, pair = _OUTCOME, meeting(subject, target)
    awaited = not pair or pair[0] is subject or pair[0].bundle.tool is Tool.SET or cluster.awaits_apps
    if severity and not awaited:
        severity, outcome = (
            Severity.WARNING,
            "That is a deadlock if Argo CD has a health check for Applications",
        )
    return Demand(rule, severity, Way.UP, subject, target, why, outcome)


def starts_pods(member: Member) -> bool:
    idle = member.ref.kind == kinds.CRON_JOB or number(member.body, "spec.replicas", 1) == 0
    return member.ref.kind in kinds.WORKLOADS and not idle


def _severity(member: Member, need: Need) -> Severity | None:
    if not need.strength.hard or not (starts_pods(member) or member.ref.kind == kinds.CLAIM):
        return None
    if need.rule == "rbac":  # Many a server is ready before it has used its rights, but a Job is not done.
        return Severity.ERROR if member.ref.kind == kinds.JOB else Severity.WARNING
    if need.rule == "account" and not need.holds:  # Kubernetes makes the default one.
        return None
    if need.rule == "class" and text(member.body, "spec.volumeName"):
        return None
    return Severity.ERROR if need.rule in _BLOCKING else None


def _container(cluster: Cluster, member: Member, target: Member, need: Need) -> Iterator[Demand | Finding]:
    bundle = member.bundle
    if need.rule == "namespace" and member.hook and Phase.POST_DELETE in member.hook.phases:
        yield from _after_deletion(member, target, need, Severity.ERROR)
    if bundle is target.bundle and bundle.tool is Tool.ARGO_CD:
        return  # Argo CD brings an app's own Namespaces and CRDs forward.
    if need.rule == "namespace":
        made = bundle.tool is Tool.HELM or "CreateNamespace=true" in bundle.options
        runs_argo_cd = bundle.tool is Tool.SET
        if not runs_argo_cd and not (made and target.ref.name == bundle.namespace):
            yield waiting(cluster, Severity.ERROR, member, target, need.evidence)
        return
    if member.child or member.unrendered or member.ref.kind.group == "argoproj.io":
        return  # Argo CD's own kinds are served before it deploys anything, itself included.
    if target.is_templated_crd and bundle is target.bundle and not member.hook:
        reason = f"{need.evidence}, a template. Helm looks up every kind before it creates anything"
        yield Finding(Rule.UNKNOWN_KIND, Severity.ERROR, member, target, reason, "Move the CRD to crds/")
        return
    below = bundle is not target.bundle and any(each.bundle is bundle for each in target.lineage)
    if below and "SkipDryRunOnMissingResource=true" not in (*member.options, *bundle.options):
        reason = (
            f"{need.evidence}, which only {target.bundle.owner} brings. "
            "The first sync fails on the unknown kind before it has created that Application"
        )
        remedy = f"{NO_WAVES} alone: give it the sync option SkipDryRunOnMissingResource=true"
        yield Finding(Rule.UNKNOWN_KIND, Severity.ERROR, member, target, reason, remedy)
    yield waiting(cluster, Severity.ERROR, member, target, need.evidence)


def _after_deletion(hook: Member, target: Member, need: Need, severity: Severity) -> Iterator[Finding]:
    again = target.hook and Phase.POST_DELETE in target.hook.phases
    if target.bundle is hook.bundle and not again and not stays(target, hook.bundle):
        reason = f"the PostDelete hook {need.evidence}, which has gone by then. The deletion would not finish"
        remedy = f"{NO_WAVES}: give the hook a copy of its own, as a PostDelete hook too"
        if target.ref.kind == kinds.NAMESPACE:
            remedy = f"{NO_WAVES}: keep {target}, or run the hook in another namespace"
        yield Finding(Rule.HOOK_TOO_LATE, severity, hook, target, reason, remedy)


def _reported_on(cluster: Cluster, member: Member) -> Iterator[Demand]:
    """Argo CD waits for an address, and takes an autoscaler with nothing to scale for degraded."""
    kind = member.ref.kind
    if kind == kinds.AUTOSCALER:
        for need, target in cluster.needs(member, "reference"):
            if need.because == "scaleTargetRef":
                yield waiting(cluster, Severity.ERROR, member, target, f"{member} scales {target}")
    elif kind == kinds.INGRESS:
        givers = [
            workload
            for each in cluster.index.memoised(Controllers).of(kind, member.ref.namespace)
            if each.standing is Standing.NAMED
            and (workload := cluster.find(each.workload, member))
            and may(cluster, workload, member, "/status")
        ]
        for giver in givers:
            sure = len(givers) == 1 and serves_class(cluster, giver, member)
            why = f"{member} is healthy only once {giver} has given it an address"
            yield waiting(cluster, Severity.ERROR if sure else None, member, giver, why)


def _read_at_start(cluster: Cluster, workload: Member, config: list[Member]) -> Iterator[Demand]:
    """A controller may read its settings through the API, so a fix does not move it ahead of them."""
    rights = cluster.index.memoised(Rights)
    for each in config:
        plural = f"{each.ref.kind.name.lower()}s"
        if each.bundle is workload.bundle and rights.may(workload.ref, "get", "", plural, each.ref.namespace):
            yield Demand(Rule.NEEDED_TOO_EARLY, None, Way.UP, workload, each)
