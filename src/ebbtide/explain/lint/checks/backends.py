"""What the API server calls must be serving for as long as it is registered."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from ebbtide.explain.lint.bundles import Member, Tool
from ebbtide.explain.lint.checks.starting import waiting
from ebbtide.explain.lint.cluster import Cluster
from ebbtide.explain.lint.findings import Rule, Severity
from ebbtide.explain.lint.order import Demand, Way, judge, meeting
from ebbtide.model import kinds
from ebbtide.model.refs import Ref
from ebbtide.needs.admission import Admission


def check(cluster: Cluster) -> Iterator[Demand]:
    created, deleted = _intercepted(cluster, "CREATE"), _intercepted(cluster, "DELETE", "UPDATE")
    for member in cluster.members:
        for need, backend in cluster.needs(member, "backend"):
            if member.ref.kind not in kinds.REGISTRATIONS:
                outcome = "The API server could no longer read it in another version"
                down = Demand(Rule.BACKEND_GOES_FIRST, Severity.WARNING, Way.DOWN, member, backend)
                yield from cluster.with_sweeps(replace(down, why=need.evidence, outcome=outcome, strict=True))
            elif need.holds:
                yield from _up(cluster, member, backend, need.evidence, created[member.ref])
                yield from _down(cluster, member, backend, need.evidence, deleted[member.ref])
            if member.ref.kind in kinds.WEBHOOKS:  # Some backends are ready only once they have patched it.
                yield Demand(Rule.NEEDED_TOO_EARLY, None, Way.UP, backend, member)


def _intercepted(cluster: Cluster, *operations: str) -> dict[Ref, list[Member]]:
    found = defaultdict(list)
    for member in cluster.members:
        requests = (cluster.index.memoised(Admission).intercepting(member.ref, each) for each in operations)
        for registration in {registration for request in requests for registration, _ in request}:
            found[registration].append(member)
    return found


def _up(
    cluster: Cluster, registration: Member, backend: Member, why: str, passing: list[Member]
) -> Iterator[Demand]:
    rule = Rule.BACKEND_NOT_READY
    if registration.ref.kind == kinds.API_SERVICE:
        yield waiting(cluster, Severity.ERROR, registration, backend, why, rule)
        return
    refused = (
        each
        for each in passing
        if _before(Way.UP, registration, each, strict=each.ref.kind.built_in)
        and (each is backend or _before(Way.UP, each, backend, strict=True))
    )
    first = next(refused, None)
    told = f"{why}, and would refuse {first}"
    yield replace(
        waiting(cluster, Severity.ERROR if first else None, registration, backend, told, rule),
        cause=registration,
    )
    # Built-in kinds are applied before a webhook of their own wave, and custom ones may be applied after.
    for each in passing if backend.ref.kind in kinds.WORKLOADS and not first else ():
        if not each.ref.kind.built_in and each.bundle is backend.bundle is registration.bundle:
            if not _before(Way.UP, registration, each, strict=False):
                continue
            helm = each.bundle.tool is Tool.HELM
            outcome = "The install would fail" if helm else "The first sync may fail, and pass on a retry"
            told = f"{each} must pass {registration}, which {backend} serves only once it is ready"
            severity = Severity.ERROR if helm else Severity.WARNING
            yield Demand(rule, severity, Way.UP, each, backend, told, outcome, True, registration)


def _down(
    cluster: Cluster, registration: Member, backend: Member, why: str, passing: list[Member]
) -> Iterator[Demand]:
    demand = Demand(Rule.BACKEND_GOES_FIRST, Severity.ERROR, Way.DOWN, registration, backend, why)
    if registration.ref.kind == kinds.API_SERVICE:
        outcome = "No Namespace can finish deleting while an API does not answer"
    else:
        outcome = "Every request that it intercepts would be refused"
        later = (
            each
            for each in passing
            if _before(Way.DOWN, backend, each, strict=False)
            and not _before(Way.DOWN, registration, each, strict=False)
        )
        if first := next(later, None):
            outcome = f"It would refuse the deletion of {first}"
        elif judge(demand).gap:  # The registration goes a little later, with nothing in between.
            demand = replace(demand, severity=Severity.WARNING)
    yield from cluster.with_sweeps(replace(demand, outcome=outcome, cause=registration))


def _before(way: Way, first: Member, then: Member, *, strict: bool) -> bool:
    """Whether the order has `first` ahead of `then`, or unless `strict`, beside it."""
    subject, target = (then, first) if way is Way.UP else (first, then)
    asked = Demand(Rule.BACKEND_NOT_READY, None, way, subject, target, strict=strict)
    return meeting(first, then) is not None and judge(asked).met
