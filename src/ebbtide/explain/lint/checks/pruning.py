"""Argo CD prunes in reverse order of waves, as it deletes, but it heeds other options when it does."""

import re
from collections.abc import Iterable, Iterator

from ebbtide.explain.lint.bundles import Member, Tool
from ebbtide.explain.lint.checks.keeping import taken_along
from ebbtide.explain.lint.cluster import Cluster
from ebbtide.explain.lint.findings import Finding, Rule, Severity
from ebbtide.explain.lint.order import NO_WAVES, Demand, Way, meeting
from ebbtide.model import kinds

HASH_SUFFIX = re.compile(r"-[24-9bcdfghkmt]{10}$")  # The alphabet of Kustomize's generators.
_LAST, _NEVER = "PruneLast=true", "Prune=false"


def check(cluster: Cluster) -> Iterator[Finding]:
    rule = Rule.PRUNED_WHILE_NEEDED
    for member, taker in taken_along(cluster):
        precious = member.ref.kind in (kinds.CLAIM, kinds.VOLUME)
        if precious and member.has(_NEVER) and _prunable(taker):
            reason = f"{member} is marked {_NEVER}, but pruning {taker} destroys it"
            yield Finding(
                rule, Severity.WARNING, member, taker, reason, f"{NO_WAVES}: mark that {_NEVER} too"
            )
    for member in cluster.members:
        if member.keep and member.ref.kind in (kinds.CLAIM, kinds.VOLUME) and _prunable(member):
            reason = f"{member} is marked {member.keep}, which does not stop Argo CD from pruning it"
            yield Finding(rule, Severity.WARNING, member, None, reason, f"{NO_WAVES}: add {_NEVER}")
        if not member.bundle.prunes or member.hook or member.ref.kind == kinds.JOB:
            continue
        for need, config in cluster.needs(member, "config"):
            hashed = need.strength.hard and HASH_SUFFIX.search(config.ref.name)
            if hashed and _prunable(config) and not _last(config):
                reason = (
                    f"{need.evidence}, whose name changes with its content. "
                    "Argo CD prunes the old one during the rollout, and old Pods then cannot restart"
                )
                yield Finding(rule, Severity.WARNING, member, config, reason, f"Give it {_LAST}")


def out_of_order(met: Iterable[Demand]) -> Iterator[Finding]:
    """Of the demands that a deletion meets, those that pruning both objects in one sync would not."""
    reported = set()
    for demand in met:
        pair = meeting(demand.subject, demand.target)
        if not pair or demand.way is not Way.DOWN or demand.severity is not Severity.ERROR:
            continue
        subject, target = pair
        if not (_prunable(subject) and _prunable(target) and _last(subject)):
            continue
        if (demand.strict or not _last(target)) and (key := (demand.subject, demand.cause)) not in reported:
            reported.add(key)
            how = "together with" if _last(target) else "after"
            reason = f"{demand.why}. With {_LAST}, Argo CD prunes {subject} {how} {target}. {demand.outcome}"
            # On a whole app the option is common, and seldom do both objects leave in one commit.
            severity = Severity.ERROR if _LAST in subject.options else Severity.WARNING
            remedy = f"{NO_WAVES}: take {_LAST} off {subject}, or remove the two in separate commits"
            yield Finding(Rule.PRUNE_ORDER, severity, demand.subject, demand.target, reason, remedy)


def _prunable(member: Member) -> bool:
    tracked = member.ref.kind != kinds.CRD and not member.hook
    return member.bundle.tool is Tool.ARGO_CD and tracked and not member.has(_NEVER)


def _last(member: Member) -> bool:
    return _LAST in (*member.options, *member.bundle.options)
