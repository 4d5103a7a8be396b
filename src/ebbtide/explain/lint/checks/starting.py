"""A wave or a hook is awaited until it is healthy, so it must not need anything that comes later."""

from collections.abc import Iterator

from ebbtide.explain.lint.bundles import Member, Tool
from ebbtide.explain.lint.cluster import Cluster, Group
from ebbtide.explain.lint.fanout import fan_out
from ebbtide.explain.lint.findings import Finding, Rule, Severity
from ebbtide.explain.lint.order import NO_WAVES, Demand, Way, judge, meeting, phase_of, stays
from ebbtide.model import kinds
from ebbtide.model.need import Need, Up
from ebbtide.model.objects import text
from ebbtide.model.refs import Ref
from ebbtide.needs.pods import PULLS_IMAGES, account_of
from ebbtide.needs.rbac import Rights
from ebbtide.plan.goals.hooks import Phase

_BLOCKING = ("account", "config", "maker", "claim", "pod-class", "volume", "class")
_OUTCOME = "The first sync would wait for ever, or fail"


def check(cluster: Cluster) -> Iterator[Demand | Finding]:
    for member in cluster.members:
        for need, target in cluster.needs(member):
            if need.rule in ("namespace", "crd"):
                yield from _container(cluster, member, target, need)
            elif need.up is not Up.NOTHING:
                severity = _severity(cluster, member, need)
                if phase_of(member) is Phase.POST_DELETE:
                    yield from _after_deletion(member, target, need, severity)
                yield waiting(cluster, severity, member, target, need.evidence)
    for group in cluster.groups:
        if group.needs.up is not Up.NOTHING:
            yield from _of_group(cluster, group)


def _of_group(cluster: Cluster, group: Group) -> Iterator[Demand | Finding]:
    def demand(member: Member, target: Member) -> Demand:
        need = group.needs.need(member.ref, target.ref)
        return waiting(cluster, _severity(cluster, member, need), member, target, need.evidence)

    yield from fan_out(Rule.NEEDED_TOO_EARLY, Way.UP, group.subjects, group.targets, demand)
    for hook in (each for each in group.subjects if phase_of(each) is Phase.POST_DELETE):
        if target := next((each for each in group.targets if _has_gone(hook, each)), None):
            need = group.needs.need(hook.ref, target.ref)
            yield from _after_deletion(hook, target, need, _severity(cluster, hook, need))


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


def _severity(cluster: Cluster, member: Member, need: Need) -> Severity | None:
    if not need.strength.hard or not (member.starts_pods or member.ref.kind == kinds.CLAIM):
        return None
    if need.rule == "rbac":  # Many a server is ready before it has used its rights, but a Job is not done.
        sure = member.ref.kind == kinds.JOB and cluster.memoised(_JobRights).lacks_all(member)
        return Severity.ERROR if sure else Severity.WARNING
    if need.rule == "account" and not need.holds:  # Kubernetes makes the default one.
        return None
    if need.rule == "class" and text(member.body, "spec.volumeName"):
        return None
    # An image may need no credentials, and a claim that selects several volumes needs only one.
    if need.verb.startswith(PULLS_IMAGES) or (need.rule == "volume" and not need.holds):
        return Severity.WARNING
    return Severity.ERROR if need.rule in _BLOCKING else None


class _JobRights:
    """A Job is sure to fail only if it has an account for itself, and none of that account's rights."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._accounts = {
            ref: account_of(ref, cluster.index.templates[ref]) for ref in cluster.index.workloads
        }
        self._shared = {account for ref, account in self._accounts.items() if ref.kind != kinds.JOB}
        self._lacks: dict[object, bool] = {}

    def lacks_all(self, job: Member) -> bool:
        account = self._accounts.get(job.ref)
        if account is None or account in self._shared:
            return False
        if (key := (account, job.bundle, job.hook, job.wave)) not in self._lacks:
            rights = self._cluster.index.memoised(Rights)
            self._lacks[key] = not any(
                all(self._is_there(job, ref) for ref in (binding, *rights.roles(binding)[:1]))
                for binding in rights.bindings(account)
            )
        return self._lacks[key]

    def _is_there(self, job: Member, ref: Ref) -> bool:
        if (source := self._cluster.find(ref, job)) is None:
            return True
        gone = phase_of(job) is Phase.POST_DELETE and _has_gone(job, source)
        return not gone and judge(Demand(Rule.NEEDED_TOO_EARLY, None, Way.UP, job, source)).met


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


def _has_gone(hook: Member, target: Member) -> bool:
    again = target.hook and Phase.POST_DELETE in target.hook.phases
    return target.bundle is hook.bundle and not again and not stays(target, hook.bundle)


def _after_deletion(hook: Member, target: Member, need: Need, severity: Severity | None) -> Iterator[Finding]:
    if severity and _has_gone(hook, target):
        reason = f"the PostDelete hook {need.evidence}, which has gone by then. The deletion would not finish"
        remedy = f"{NO_WAVES}: give the hook a copy of its own, as a PostDelete hook too"
        if target.ref.kind == kinds.NAMESPACE:
            remedy = f"{NO_WAVES}: keep {target}, or run the hook in another namespace"
        yield Finding(Rule.HOOK_TOO_LATE, severity, hook, target, reason, remedy)
