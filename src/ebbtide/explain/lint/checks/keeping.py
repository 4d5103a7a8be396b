"""A mark that keeps an object stops the tool, but not Kubernetes."""

from collections.abc import Iterator

from ebbtide.explain.lint.bundles import Member
from ebbtide.explain.lint.checks.storage import holdings
from ebbtide.explain.lint.cluster import Cluster
from ebbtide.explain.lint.findings import Finding, Rule, Severity
from ebbtide.explain.lint.order import NO_WAVES, is_transient, meeting, stays
from ebbtide.model import kinds
from ebbtide.model.grouping import grouped
from ebbtide.needs.storage import destroyed_with_claim

_HOLDS_DATA = {kinds.SECRET, kinds.CLAIM, kinds.VOLUME, kinds.STATEFUL_SET}


def check(cluster: Cluster) -> Iterator[Finding]:
    for member, taker in taken_along(cluster):
        pair = meeting(member, taker)
        if pair is None or is_transient(taker) or member.hook or stays(taker, pair[0].bundle):
            continue
        if why := stays(member, pair[0].bundle):
            marked = any(each.keep for each in member.lineage)
            precious = not member.ref.kind.built_in or member.ref.kind in _HOLDS_DATA
            severity = Severity.ERROR if marked and precious else Severity.WARNING
            reason = f"{member} is meant to stay, as {why}, but deleting {taker} destroys it"
            remedy = f"{NO_WAVES}: keep {taker} too"
            if member.ref.kind == kinds.VOLUME:
                remedy += ", or set persistentVolumeReclaimPolicy: Retain"
            yield Finding(Rule.KEPT_OBJECT_LOST, severity, member, taker, reason, remedy)


def taken_along(cluster: Cluster) -> Iterator[tuple[Member, Member]]:
    """Each object, with one whose deletion makes Kubernetes delete it."""
    # Only a CRD among a chart's templates is ever deleted.
    crds = grouped((each.ref, each) for each in cluster.members if each.is_templated_crd)
    for member in cluster.members:
        crd = cluster.index.crd_of(member.ref.kind)
        for container in (*cluster.namespaces(member), *(crds.get(crd, ()) if crd else ())):
            yield member, container
    for claim, volume, _ in holdings(cluster):
        if volume.ref.kind == kinds.VOLUME and destroyed_with_claim(volume.body):
            yield volume, claim
