"""Clean-up may read what an object refers to, such as a provider's configuration and its credentials."""

import re
from collections.abc import Iterator

from ebbtide.explain.lint.bundles import Member
from ebbtide.explain.lint.cluster import Cluster
from ebbtide.explain.lint.fanout import fan_out
from ebbtide.explain.lint.finalizers import shown
from ebbtide.explain.lint.findings import Rule, Severity
from ebbtide.explain.lint.order import Demand, Way
from ebbtide.explain.lint.reconcilers import Reconcilers
from ebbtide.model import kinds
from ebbtide.model.grouping import grouped
from ebbtide.model.objects import table

_SIGNS_IN = re.compile(r"provider|cred", re.IGNORECASE)
_OUTCOME = "Clean-up that reads it would never finish"


def check(cluster: Cluster) -> Iterator[Demand]:
    yield from _read(cluster)
    yield from _held(cluster)


def _held(cluster: Cluster) -> Iterator[Demand]:
    """A product puts its finalizer on a Secret or a role to hold it for its own resources there."""
    held = grouped(
        ((each.ref.namespace, name.partition("/")[0]), each)
        for each in cluster.members
        if each.ref.kind.built_in
        for name in shown(each)
    )
    custom = (each for each in cluster.members if not each.ref.kind.built_in)

    def demand(member: Member, target: Member) -> Demand:
        why = f"{target} has a finalizer of {member.ref.kind.group}, and may be held for {member}"
        outcome = "The deletion would then wait for ever"
        return Demand(Rule.REFERENCE_GOES_FIRST, Severity.WARNING, Way.DOWN, member, target, why, outcome)

    for key, members in grouped(((each.ref.namespace, each.ref.kind.group), each) for each in custom).items():
        yield from fan_out(Rule.REFERENCE_GOES_FIRST, Way.DOWN, members, held.get(key, []), demand)


def _read(cluster: Cluster) -> Iterator[Demand]:
    reconcilers = cluster.memoised(Reconcilers)
    for member in cluster.members:
        links = (
            [] if member.ref.kind.built_in or member.child else list(cluster.needs(member, "configuration"))
        )
        if not links:
            continue
        finalized, reconciled = bool(reconcilers.sign(member)), bool(reconcilers.of(member))
        if not (finalized or reconciled) and cluster.copies(cluster.index.crd_of(member.ref.kind)):
            continue  # The kind's product is in sight, and only reads the object.
        for need, first in links:
            # The account is for the object's Pods.
            if first.ref.kind == kinds.SERVICE_ACCOUNT and not shown(member):
                continue
            if not (finalized or reconciled or _SIGNS_IN.search(f"{need.because} {first.ref.name}")):
                continue
            # Most references are not read in clean-up. The object's own way to sign in to a cloud always is.
            sure = finalized and _SIGNS_IN.search(need.because) and need.because in table(member.body, "spec")
            for target, why in _onward(cluster, member, first, need.evidence).items():
                # What has a finalizer of its own, or may get one, may be held for as long as it is in use.
                unguarded = target is first and reconciled and not reconcilers.of(target)
                read = sure and not shown(target) and (unguarded or target.ref.kind == kinds.SECRET)
                severity = Severity.ERROR if read else Severity.WARNING
                rule = Rule.REFERENCE_GOES_FIRST
                yield from cluster.with_sweeps(
                    Demand(rule, severity, Way.DOWN, member, target, why, _OUTCOME, True, first)
                )


def _onward(cluster: Cluster, subject: Member, first: Member, evidence: str) -> dict[Member, str]:
    found = {first: evidence}
    for member in (pending := [first]):
        for _, target in cluster.needs(member, "configuration"):
            if target not in found and target is not subject:
                found[target] = f"{evidence}, and through that to {target}"
                pending.append(target)
    return found
