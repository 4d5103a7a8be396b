"""Claims that cannot bind, and claims and volumes that cannot go."""

from collections import defaultdict
from collections.abc import Iterator

from ebbtide.explain.lint.bundles import Member, Tool
from ebbtide.explain.lint.checks.starting import waiting
from ebbtide.explain.lint.cluster import Cluster
from ebbtide.explain.lint.findings import Rule, Severity
from ebbtide.explain.lint.order import Demand, Way, phase_of
from ebbtide.model import kinds
from ebbtide.model.objects import dig, text
from ebbtide.needs.storage import class_of, volume_of


def check(cluster: Cluster) -> Iterator[Demand]:
    consumers = defaultdict(list)
    for holder, held, evidence in holdings(cluster):
        outcome = f"Kubernetes protects {held} while it is in use, so the deletion would wait for ever"
        severity = (
            Severity.ERROR if holder.ref.kind == kinds.CLAIM or holder.starts_pods else Severity.WARNING
        )
        demand = Demand(Rule.STORAGE_IN_USE, severity, Way.DOWN, holder, held, evidence, outcome, cause=held)
        yield from cluster.with_sweeps(demand)
        if holder.starts_pods:
            consumers[held].append(holder)
    for claim in cluster.members:
        if claim.ref.kind == kinds.CLAIM and not volume_of(cluster.index, claim.ref):
            storage_class = cluster.find(class_of(cluster.index, claim.body), claim)
            yield from _binding(cluster, claim, storage_class, consumers[claim])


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
