"""Clean-up may read what an object refers to, such as a provider's configuration and its credentials."""

import re
from collections.abc import Iterator

from ebbtide.explain.lint.bundles import Member
from ebbtide.explain.lint.checks.controllers import controllers_of
from ebbtide.explain.lint.cluster import Cluster
from ebbtide.explain.lint.findings import Rule, Severity
from ebbtide.explain.lint.order import Demand, Way
from ebbtide.model import kinds
from ebbtide.model.finalizers import added_finalizers

_SIGNS_IN = re.compile(r"provider|cred", re.IGNORECASE)
_OUTCOME = "Clean-up that reads it would never finish"


def check(cluster: Cluster) -> Iterator[Demand]:
    for member in cluster.members:
        links = (
            [] if member.ref.kind.built_in or member.child else list(cluster.needs(member, "configuration"))
        )
        if not links:
            continue
        shown = bool(added_finalizers(member.body))
        controllers = controllers_of(cluster, member)
        if not (shown or controllers) and cluster.copies(cluster.index.crd_of(member.ref.kind)):
            continue  # The kind's product is in sight, and only reads the object.
        finalized = shown or any(sure is Severity.ERROR for _, sure in controllers)
        for need, first in links:
            if first.ref.kind == kinds.SERVICE_ACCOUNT and not shown:  # The account is for the object's Pods.
                continue
            # Most references are not read in clean-up. The way to sign in to a cloud always is.
            signs = [finalized, shown or bool(_SIGNS_IN.search(f"{need.because} {first.ref.name}"))]
            severity = Severity.ERROR if all(signs) else Severity.WARNING if any(signs) else None
            for target, why in _onward(cluster, member, first, need.evidence).items() if severity else ():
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
