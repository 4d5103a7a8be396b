"""Which workload a finalizer belongs to, where that one may have lost its rights."""

from ebbtide.explain.why.case import Case, once
from ebbtide.model import kinds
from ebbtide.model.grouping import grouped
from ebbtide.model.objects import table
from ebbtide.model.refs import Kind, Ref
from ebbtide.needs.attribution import Attributions, is_run_by
from ebbtide.needs.marks import Marks, Suspect, weigh
from ebbtide.needs.pods import has_finished
from ebbtide.needs.rbac import grants_in


@once
def suspects(case: Case, marks: Marks) -> dict[Ref, Suspect]:
    """Every workload, the best first, less what objects of this kind run: a database is not its operator."""
    index = case.index
    found = [
        weigh(index, marks, ref)
        for ref in index.workloads
        if not (has_finished(ref, index.objects[ref]) or is_run_by(index, ref, marks.kind))
        and ref.kind != kinds.CRON_JOB
    ]
    return {each.workload: each for each in sorted(found, key=lambda each: (-each.score, each.workload))}


def able(case: Case, marks: Marks, namespace: str) -> list[list[Suspect]]:
    """The workloads whose RBAC lets them clear the finalizer, and that might want to, in ranks, best first.

    Many workloads may write a built-in kind, and some any kind at all, so there RBAC alone says nothing.
    """
    weighed = suspects(case, marks)
    found = (
        (each.rank, suspect._replace(evidence=each.evidence))
        for each in case.index.memoised(Attributions).ranked(marks, namespace)
        if (suspect := weighed.get(each.workload)) and (suspect.controls or not suspect.assists)
        if each.backed or (each.named and each.watches and not marks.kind.built_in)
    )
    return list(grouped(found).values())


@once
def roles_for(case: Case, kind: Kind) -> list[Ref]:
    """The roles that were written for a controller of this kind, and not for people."""
    resource = case.discovery.find(kind)
    found = []
    for ref, obj in case.index.of(kinds.CLUSTER_ROLE, kinds.ROLE) if resource else ():
        assert resource is not None
        grants = [
            g
            for g in grants_in(obj, "")
            if kind.group in g.groups and g.covers(kind.group, resource.plural, "")
        ]
        labels = table(obj, "metadata.labels")
        if (
            any(grant.allows("watch") for grant in grants)
            and any(grant.allows("update", "patch") for grant in grants)
            and not any(key.startswith("rbac.authorization.k8s.io/aggregate-to-") for key in labels)
            and "kubernetes.io/bootstrapping" not in labels
        ):
            found.append(ref)
    return found
