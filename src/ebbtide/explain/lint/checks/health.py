"""What an object needs in order to turn healthy, though it can be started without."""

from collections.abc import Iterator
from itertools import accumulate

from ebbtide.explain.lint.bundles import Member
from ebbtide.explain.lint.checks.starting import waiting
from ebbtide.explain.lint.cluster import Cluster
from ebbtide.explain.lint.fanout import fan_out
from ebbtide.explain.lint.findings import Rule, Severity
from ebbtide.explain.lint.order import Demand, Way
from ebbtide.explain.lint.reconcilers import candidates, class_homes
from ebbtide.model import kinds
from ebbtide.model.grouping import grouped
from ebbtide.needs import pods, references
from ebbtide.needs.controllers import Standing
from ebbtide.needs.rbac import Rights

_RULE = Rule.NEEDED_TOO_EARLY


def check(cluster: Cluster) -> Iterator[Demand]:
    yield from _scaled(cluster)
    yield from _addressed(cluster)
    yield from _read_at_start(cluster)
    yield from _made_at_run_time(cluster)


def _scaled(cluster: Cluster) -> Iterator[Demand]:
    """Argo CD takes an autoscaler with nothing to scale for degraded."""
    for member in cluster.members:
        for need, target in cluster.needs(member, "reference") if member.ref.kind == kinds.AUTOSCALER else ():
            if need.because == "scaleTargetRef":
                yield waiting(cluster, Severity.ERROR, member, target, f"{member} scales {target}")


def _addressed(cluster: Cluster) -> Iterator[Demand]:
    """Argo CD waits for an Ingress to have an address."""
    ingresses = grouped(
        (place, each)
        for each in cluster.members
        if each.ref.kind == kinds.INGRESS
        for place in ("", each.ref.namespace)
    )
    givers = {
        place: [
            workload
            for each in candidates(cluster, kinds.INGRESS, place)
            for workload in cluster.copies(each.workload)
            if each.standing is Standing.NAMED
            and cluster.may(workload, "update patch", kinds.INGRESS, place, "/status")
        ]
        for place in ingresses
    }

    def demand(ingress: Member, giver: Member) -> Demand:
        alone = len(givers[""]) + len(givers[ingress.ref.namespace]) == 1
        sure = alone and giver.bundle in class_homes(cluster, ingress)
        why = f"{ingress} is healthy only once {giver} has given it an address"
        return waiting(cluster, Severity.ERROR if sure else None, ingress, giver, why)

    for place, members in ingresses.items():
        yield from fan_out(_RULE, Way.UP, members, givers[place], demand)


def _read_at_start(cluster: Cluster) -> Iterator[Demand]:
    """A controller may read its settings through the API, so a fix does not move it ahead of them."""
    rights = cluster.index.memoised(Rights)
    config = grouped(
        ((each.bundle, *each.ref[:2]), each) for each in cluster.members if each.ref.kind in kinds.CONFIG
    )
    readers = grouped(
        ((each.bundle, kind, each.ref.namespace), each)
        for each in cluster.members
        if each.ref in rights.grants
        for kind in sorted(kinds.CONFIG)
        if cluster.may(each, "get", kind, each.ref.namespace)
    )

    for key, workloads in readers.items():
        yield from fan_out(_RULE, Way.UP, workloads, config.get(key, []), _not_ahead)


def _made_at_run_time(cluster: Cluster) -> Iterator[Demand]:
    """Config that is in no source may come from a custom resource that names it, or that it is named after.

    So a fix does not move that resource behind a workload that waits for the config.
    """
    index = cluster.index
    present = {(ref.namespace, ref.name) for ref in index.objects if ref.kind.built_in}
    users = grouped(
        ((each.ref.namespace, stem), each)
        for each in cluster.members
        if each.starts_pods
        for name in pods.names_in(each.ref, index.templates[each.ref])
        if name != "default" and (each.ref.namespace, name) not in present
        for stem in accumulate(name.split("-"), "{}-{}".format)
    )
    makers = grouped(
        (key, each)
        for each in (cluster.members if users else ())
        if not each.ref.kind.built_in
        for key in dict.fromkeys(
            (each.ref.namespace, name)
            for _, name in (("", each.ref.name), *references.names_in(each.ref, each.body))
        )
        if key in users
    )
    for key, resources in makers.items():
        yield from fan_out(_RULE, Way.UP, users[key], resources, _not_ahead)


def _not_ahead(workload: Member, target: Member) -> Demand:
    return Demand(_RULE, None, Way.UP, workload, target)
