"""A claim needs its provisioner to get a volume, and again to have that volume deleted.

That goes for the claims that Kubernetes makes from a workload's templates too.
"""

from collections.abc import Iterator
from typing import NamedTuple

from ebbtide.explain.lint.bundles import Member, Tool
from ebbtide.explain.lint.checks.starting import waiting
from ebbtide.explain.lint.cluster import Cluster
from ebbtide.explain.lint.fanout import Lineup, fan_out
from ebbtide.explain.lint.findings import Finding, Rule, Severity
from ebbtide.explain.lint.order import NO_WAVES, Demand, Way, is_transient, judge, meeting, stays
from ebbtide.explain.lint.supports import Support, Supports
from ebbtide.model import kinds
from ebbtide.model.grouping import grouped
from ebbtide.model.objects import Obj, tables, text
from ebbtide.needs.storage import class_of, volume_of

_LEAKS = Rule.VOLUME_LEAKS
_STATIC = "kubernetes.io/no-provisioner"


class _Claim(NamedTuple):
    """`source` is the claim itself, or the workload with its template. Deleting `taker` deletes it."""

    source: Member
    taker: Member | None

    def gets(self, giver: Member) -> str:
        whose = self.source if self.source.ref.kind == kinds.CLAIM else f"each claim of {self.source}"
        return f"{whose} gets its volume from {giver}"


def check(cluster: Cluster) -> Iterator[Demand | Finding]:
    found = list(_claims(cluster))
    yield from _static(cluster, found)
    by_class = grouped(
        (storage_class, claim)
        for claim, body in found
        if (storage_class := cluster.find(class_of(cluster.index, body), claim.source))
    )
    workloads = [each for each in cluster.members if each.ref.kind in kinds.WORKLOADS] if by_class else []
    able = {each: str(each.body) for each in workloads if cluster.may(each, "create", kinds.VOLUME, "")}
    for storage_class, listed in by_class.items():
        claims = {each.source: each for each in listed}
        for source in claims:
            if source.ref.kind != kinds.CLAIM:
                why = f"{source} claims storage of {storage_class}"
                yield waiting(cluster, Severity.ERROR, source, storage_class, why)
        driver = text(storage_class.body, "provisioner")
        named = [each for each, manifest in able.items() if driver and driver in manifest]
        provisioners = named or [each for each in able if each.bundle is storage_class.bundle]
        if driver == _STATIC or not provisioners:
            continue
        sure = len(named) == 1 and named[0].starts_pods
        yield from _provisioned(cluster, claims, provisioners, sure)
        if text(storage_class.body, "reclaimPolicy") in ("", "Delete"):
            yield from _reclaimed(cluster, list(claims.values()), provisioners, sure)


def _claims(cluster: Cluster) -> Iterator[tuple[_Claim, Obj]]:
    for member in cluster.members:
        if member.ref.kind == kinds.CLAIM and not volume_of(cluster.index, member.ref):
            yield _Claim(member, member), member.body
        if not member.starts_pods:
            continue
        pod = cluster.index.templates[member.ref]
        for template in tables(pod, "spec.volumes.ephemeral.volumeClaimTemplate"):
            yield _Claim(member, member), template
        # By default a StatefulSet leaves its claims behind, and they go only with their Namespace.
        deletes = text(member.body, "spec.persistentVolumeClaimRetentionPolicy.whenDeleted") == "Delete"
        taker = member if deletes else cluster.find(kinds.NAMESPACE.ref("", member.ref.namespace), member)
        for template in tables(member.body, "spec.volumeClaimTemplates"):
            if not text(template, "spec.volumeName"):
                yield _Claim(member, taker), template


def _static(cluster: Cluster, found: list[tuple[_Claim, Obj]]) -> Iterator[Demand | Finding]:
    """A workload's claim may bind any free one of its class, and then holds it."""
    free = grouped(
        (text(each.body, "spec.storageClassName"), each)
        for each in cluster.members
        if each.ref.kind == kinds.VOLUME and not text(each.body, "spec.claimRef.name")
        if each.ref.name not in cluster.memoised(_named_volumes)
    )
    asking = (pair for pair in found if pair[0].source.ref.kind != kinds.CLAIM)
    for name, claims in grouped(
        (text(body, "spec.storageClassName"), claim) for claim, body in asking
    ).items():
        if volumes := free.get(name):
            yield from _holding(cluster, claims, volumes)


def _named_volumes(cluster: Cluster) -> set[str]:
    return {text(claim, "spec.volumeName") for _, claim in cluster.index.of(kinds.CLAIM)}


def _holding(cluster: Cluster, claims: list[_Claim], volumes: list[Member]) -> Iterator[Demand | Finding]:
    rule, outcome = Rule.STORAGE_IN_USE, "The deletion would wait for as long as that claim is bound"
    sources = {claim.taker: claim.source for claim in claims if claim.taker}

    def up(source: Member, volume: Member) -> Demand:
        return waiting(cluster, Severity.WARNING, source, volume, f"a claim of {source} may bind {volume}")

    def down(taker: Member, volume: Member) -> Demand:
        why = f"a claim of {sources[taker]} may bind {volume}, and goes only with {taker}"
        return Demand(rule, Severity.WARNING, Way.DOWN, taker, volume, why, outcome, cause=sources[taker])

    yield from fan_out(Rule.NEEDED_TOO_EARLY, Way.UP, [claim.source for claim in claims], volumes, up)
    yield from fan_out(rule, Way.DOWN, sources, volumes, down)
    lineup = Lineup(volumes)
    for source in (claim.source for claim in claims if not claim.taker):
        if volume := next((each for each in lineup.highest(source) if _goes_with(source, each)), None):
            reason = f"a claim of {source} may bind {volume}, and stays when both are deleted. {outcome}"
            remedy = f"{NO_WAVES}: keep {volume}, or set whenDeleted: Delete on the StatefulSet's claims"
            yield Finding(rule, Severity.WARNING, source, volume, reason, remedy)


def _provisioned(
    cluster: Cluster, claims: dict[Member, _Claim], provisioners: list[Member], sure: bool
) -> Iterator[Demand]:
    def demand(source: Member, provisioner: Member) -> Demand:
        severity = Severity.ERROR if sure else Severity.WARNING
        return waiting(cluster, severity, source, provisioner, claims[source].gets(provisioner))

    return fan_out(Rule.NEEDED_TOO_EARLY, Way.UP, claims, provisioners, demand)


def _reclaimed(
    cluster: Cluster, claims: list[_Claim], provisioners: list[Member], sure: bool
) -> Iterator[Demand | Finding]:
    """The volume is deleted only once its claim has gone, and no wave waits for that."""
    supports = cluster.memoised(Supports)
    parts = supports.all(provisioners)
    vital = supports.vital(provisioners, kinds.VOLUME, "") if sure else {}
    taken = {claim.taker: claim for claim in reversed(claims) if claim.taker and claim.taker not in parts}
    demands = [
        *_outliving(cluster, taken, vital, Severity.ERROR),
        *_outliving(cluster, taken, parts, Severity.WARNING),
    ]
    yield from demands
    yield from _head_start(cluster, claims, parts)
    reported = {each.cause for each in demands if each.severity and not judge(each).met}
    lineup = Lineup(parts)
    for claim in claims:
        source, taker = claim
        if taker in taken and taken[taker].source in reported:
            continue
        if part := next((each for each in lineup.highest(source) if _goes_with(source, each)), None):
            why = claim.gets(parts[part].workload)
            if taker in parts and taker is not source and _goes_with(source, taker):
                reason = f"{why}. Deleting {taker} takes both at once, so the disk would never be deleted"
                remedy = f"{NO_WAVES}: run the two in different namespaces, or use ebbtide teardown"
                severity = Severity.ERROR if taker in vital else Severity.WARNING
                yield Finding(_LEAKS, severity, source, taker, reason, remedy)
                continue
            fate = "Nothing waits for that volume to go before" if taker else "The claim stays when"
            reason = f"{why}. {fate} {part} is deleted, so nothing may be left to delete the disk behind it"
            remedy = f"{NO_WAVES}: keep the provisioner and all that it runs with, or use ebbtide teardown"
            yield Finding(_LEAKS, Severity.WARNING, source, part, reason, remedy)


def _outliving(
    cluster: Cluster, taken: dict[Member, _Claim], parts: dict[Member, Support], severity: Severity
) -> Iterator[Demand]:
    def demand(taker: Member, target: Member) -> Demand:
        claim, (provisioner, how) = taken[taker], parts[target]
        why = claim.gets(provisioner) + how
        if taker is not claim.source:
            why += f". The claims go only with {taker}"
        outcome = "Nothing would be left to delete the disk"
        return cluster.or_swept(
            Demand(_LEAKS, severity, Way.DOWN, taker, target, why, outcome, True, claim.source)
        )

    return fan_out(_LEAKS, Way.DOWN, taken, parts, demand)


def _head_start(cluster: Cluster, claims: list[_Claim], parts: dict[Member, Support]) -> Iterator[Demand]:
    """The next wave follows a claim at once, but a Namespace takes at least five seconds to go."""
    namespaces = {each: None for claim in claims for each in cluster.namespaces(claim.source)}

    def demand(namespace: Member, target: Member) -> Demand:
        return Demand(_LEAKS, None, Way.DOWN, namespace, target, strict=True, wanted=True)

    return fan_out(_LEAKS, Way.DOWN, [each for each in namespaces if each not in parts], parts, demand)


def _goes_with(claim: Member, part: Member) -> bool:
    if (pair := meeting(claim, part)) is None or is_transient(claim) or is_transient(part):
        return False
    bundle = pair[0].bundle
    return (bundle.cascades or bundle.tool is not Tool.SET) and not stays(part, bundle)
