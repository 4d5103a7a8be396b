"""Claims that cannot bind, claims and volumes that cannot go, and disks that nobody is left to delete."""

from collections import defaultdict
from collections.abc import Iterator

from ebbtide.explain.lint.bundles import Member, Tool
from ebbtide.explain.lint.checks.controllers import outliving
from ebbtide.explain.lint.checks.starting import starts_pods, waiting
from ebbtide.explain.lint.cluster import Cluster
from ebbtide.explain.lint.findings import Finding, Rule, Severity
from ebbtide.explain.lint.order import NO_WAVES, Demand, Way, is_transient, meeting, phase_of, stays
from ebbtide.model import kinds
from ebbtide.model.objects import dig, text
from ebbtide.needs.rbac import Rights
from ebbtide.needs.storage import class_of, volume_of


def check(cluster: Cluster) -> Iterator[Demand | Finding]:
    consumers = defaultdict(list)
    for holder, held, evidence in holdings(cluster):
        outcome = f"Kubernetes protects {held} while it is in use, so the deletion would wait for ever"
        severity = (
            Severity.ERROR if holder.ref.kind == kinds.CLAIM or starts_pods(holder) else Severity.WARNING
        )
        demand = Demand(Rule.STORAGE_IN_USE, severity, Way.DOWN, holder, held, evidence, outcome, cause=held)
        yield from cluster.with_sweeps(demand)
        if starts_pods(holder):
            consumers[held].append(holder)
    rights = cluster.index.memoised(Rights)
    provisioners = [
        member for member in cluster.members if rights.may(member.ref, "create", "", "persistentvolumes")
    ]
    for claim in cluster.members:
        if claim.ref.kind == kinds.CLAIM and not volume_of(cluster.index, claim.ref):
            storage_class = cluster.find(class_of(cluster.index, claim.body), claim)
            yield from _binding(cluster, claim, storage_class, consumers[claim])
            if storage_class:
                yield from _provisioning(cluster, claim, storage_class, provisioners)


def holdings(cluster: Cluster) -> Iterator[tuple[Member, Member, str]]:
    """Each workload with a claim that it mounts, and each claim with its volume."""
    for member in cluster.members:
        for need, target in cluster.needs(member, "claim", "stateful-claim", "volume"):
            if need.holds:
                yield member, target, need.evidence


def _binding(
    cluster: Cluster, claim: Member, storage_class: Member | None, consumers: list[Member]
) -> Iterator[Demand]:
    # Helm does not wait for a claim.
    if claim.bundle.tool is Tool.HELM or not consumers or dig(claim.body, "spec.storageClassName") == "":
        return
    if storage_class and text(storage_class.body, "volumeBindingMode") != "WaitForFirstConsumer":
        return
    first = min(consumers, key=lambda each: (phase_of(each), each.wave))
    doubt = "" if storage_class else ", if its class is WaitForFirstConsumer"
    why = f"{claim} stays Pending until {first} mounts it{doubt}"
    severity = Severity.ERROR if storage_class else Severity.WARNING
    yield waiting(cluster, severity, claim, first, why, Rule.UNBOUND_CLAIM)


def _provisioning(
    cluster: Cluster, claim: Member, storage_class: Member, provisioners: list[Member]
) -> Iterator[Demand | Finding]:
    driver = text(storage_class.body, "provisioner")
    shipped = [each for each in provisioners if each.bundle is storage_class.bundle]
    named = [each for each in provisioners if driver and driver in str(each.body)]
    for provisioner in (named or shipped) if driver != "kubernetes.io/no-provisioner" else ():
        why = f"{claim} gets its volume from {provisioner}"
        sure = len(named or shipped) == 1
        yield waiting(
            cluster, Severity.ERROR if named and sure else Severity.WARNING, claim, provisioner, why
        )
        if text(storage_class.body, "reclaimPolicy") in ("", "Delete"):
            yield from _leaking(cluster, claim, provisioner, why)


def _leaking(cluster: Cluster, claim: Member, provisioner: Member, why: str) -> Iterator[Demand | Finding]:
    """The volume is deleted only once its claim has gone, and no wave waits for that."""
    demands = list(
        outliving(cluster, Demand(Rule.VOLUME_LEAKS, None, Way.DOWN, claim, provisioner, strict=True))
    )
    yield from demands  # A later wave at least gives the provisioner a start, so a fix keeps it.
    if part := next((each.target for each in demands if _goes_with(claim, each.target)), None):
        reason = (
            f"{why}. Nothing waits for that volume to go before {part} is deleted, "
            "so nothing may be left to delete the disk behind it"
        )
        remedy = f"{NO_WAVES}: keep the provisioner and all that it runs with, or use ebbtide teardown"
        yield Finding(Rule.VOLUME_LEAKS, Severity.WARNING, claim, part, reason, remedy)


def _goes_with(claim: Member, part: Member) -> bool:
    if (pair := meeting(claim, part)) is None or is_transient(claim) or is_transient(part):
        return False
    bundle = pair[0].bundle
    return (bundle.cascades or bundle.tool is not Tool.SET) and not stays(part, bundle)
