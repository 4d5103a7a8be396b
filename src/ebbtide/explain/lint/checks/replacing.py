"""With Replace and Force, Argo CD deletes an object in its own wave, while all that uses it stays."""

from collections.abc import Iterator

from ebbtide.explain.lint.bundles import Member, Tool
from ebbtide.explain.lint.checks.storage import holdings
from ebbtide.explain.lint.cluster import Cluster
from ebbtide.explain.lint.findings import Finding, Rule, Severity
from ebbtide.explain.lint.order import NO_WAVES
from ebbtide.explain.lint.reconcilers import Reconcilers
from ebbtide.model import kinds
from ebbtide.model.objects import dig, text
from ebbtide.needs.storage import volume_of

_REMEDY = f"{NO_WAVES}: drop Force=true, or let ebbtide sync recreate it"


def check(cluster: Cluster) -> Iterator[Finding]:
    holders = {
        held: (holder, evidence)
        for holder, held, evidence in holdings(cluster)
        if holder.ref.kind == kinds.CLAIM or holder.starts_pods
    }
    for member in cluster.members:
        # Force counts only on the object, and Replace=false there does not undo the app's Replace.
        if member.bundle.tool is not Tool.ARGO_CD or "Force=true" not in member.options or member.hook:
            continue
        always = "Replace=true" in (*member.options, *member.bundle.options)
        when = "on every sync" if always else "when a change cannot be applied"
        severity = Severity.ERROR if always else Severity.WARNING
        deletes = f"Argo CD deletes {member} {when}"
        if member in holders:
            holder, evidence = holders[member]
            reason = f"{deletes}, but {evidence}. It would stay Terminating, and the sync would hang"
            yield _finding(severity, member, holder, reason)
        elif member.ref.kind == kinds.CLAIM:
            loss = (
                "Its volume would not bind again"
                if text(member.body, "spec.volumeName")
                else "Its data is lost"
            )
            yield _finding(severity, member, None, f"{deletes}. {loss}")
        elif member.ref.kind == kinds.VOLUME:
            claim = _claim_of_class(cluster, member)
            sure = claim or text(member.body, "spec.claimRef.name")
            reason = f"{deletes}, which hangs while {claim or 'a claim'} is bound to it"
            yield _finding(severity if sure else Severity.WARNING, member, claim, reason)
        elif text(member.body, "spec.persistentVolumeClaimRetentionPolicy.whenDeleted") == "Delete":
            yield _finding(severity, member, None, f"{deletes}, and its claims and their data go with it")
        elif always and not member.ref.kind.built_in:
            controller = next((side.workloads[0] for side in cluster.memoised(Reconcilers).of(member)), None)
            reason = f"{deletes}, and with it whatever {controller or 'its controller'} has made for it"
            yield _finding(Severity.WARNING, member, controller, reason)


def _claim_of_class(cluster: Cluster, volume: Member) -> Member | None:
    """A claim that names no volume, and so may bind this one."""
    wanted = text(volume.body, "spec.storageClassName")
    for ref, claim in cluster.index.of(kinds.CLAIM):
        if dig(claim, "spec.storageClassName") == wanted and not volume_of(cluster.index, ref):
            return cluster.find(ref, volume)
    return None


def _finding(severity: Severity, member: Member, other: Member | None, reason: str) -> Finding:
    return Finding(Rule.FORCED_REPLACE, severity, member, other, reason, _REMEDY)
