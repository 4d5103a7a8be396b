"""Argo CD and Helm know nothing of depends-on, delete-after and declared rules."""

from collections.abc import Iterator

from ebbtide.argo.application import PROJECT_RESOURCE, RESOURCES_FINALIZER
from ebbtide.explain.lint.bundles import Member
from ebbtide.explain.lint.cluster import Cluster
from ebbtide.explain.lint.findings import Rule, Severity
from ebbtide.explain.lint.order import Demand, Way
from ebbtide.explain.lint.reconcilers import Reconcilers
from ebbtide.model.finalizers import added_finalizers
from ebbtide.model.need import Up
from ebbtide.needs.index import fits


def check(cluster: Cluster) -> Iterator[Demand]:
    for member in cluster.members:
        for need, target in cluster.needs(member, "depends-on", "delete-after", "rule"):
            # An object with no finalizer is gone at once, so only the user's word makes its order matter.
            stated = need.rule == "delete-after" or (
                need.rule == "rule" and _is_users(cluster, member, target)
            )
            finalized = cluster.memoised(Reconcilers).sign(member)
            severity: Severity | None = Severity.ERROR if stated or finalized else Severity.WARNING
            strict = True
            if need.rule == "rule" and not need.holds:
                severity, strict = Severity.WARNING, need.up is Up.NOTHING
            # A project with the finalizer waits for its Applications, and one with none goes regardless.
            if target.ref.kind == PROJECT_RESOURCE.kind and need.rule == "rule":
                waits = RESOURCES_FINALIZER in added_finalizers(target.body)
                if not added_finalizers(member.body):
                    severity, strict = None, False
                elif waits:
                    strict = False
            outcome = "The first must have gone before the second is deleted"
            yield from cluster.with_sweeps(
                Demand(
                    Rule.DECLARED_ORDER,
                    severity,
                    Way.DOWN,
                    member,
                    target,
                    need.evidence,
                    outcome,
                    strict,
                    target,
                )
            )


def _is_users(cluster: Cluster, member: Member, target: Member) -> bool:
    return any(
        rule.needs
        and fits(rule.objects, member.ref, member.body)
        and fits(rule.needs, target.ref, target.body)
        for rule in cluster.declared.own
    )
