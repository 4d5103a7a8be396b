"""A controller that is there, and has lost the right to do its work."""

import re
from collections.abc import Iterator
from dataclasses import replace

from ebbtide.explain.why import traces, workloads
from ebbtide.explain.why.answer import Cause, Certainty, Finding
from ebbtide.explain.why.case import Case
from ebbtide.explain.why.remedies import Command, Remedy, give_up, mend
from ebbtide.explain.why.suspects import suspects
from ebbtide.model import kinds
from ebbtide.model.objects import text, texts
from ebbtide.model.refs import Kind, Ref, some
from ebbtide.needs.controllers import Controllers
from ebbtide.needs.marks import Marks, Suspect
from ebbtide.needs.pods import account_of
from ebbtide.needs.rbac import Rights, role_of


def account(case: Case, workload: Ref) -> Ref:
    return account_of(workload, case.index.templates[workload])


def lacking(case: Case, workload: Ref, kind: Kind, namespace: str) -> list[str]:
    """Of what it takes to clear a finalizer, the verbs that it may not use."""
    resource, rights = case.discovery.find(kind), case.index.memoised(Rights)
    plural = resource.plural if resource else ""
    may = {v for v in ("watch", "update", "patch") if rights.may(workload, v, kind.group, plural, namespace)}
    return ["watch"] * ("watch" not in may) + ["update", "patch"] * may.isdisjoint(("update", "patch"))


def stripped(case: Case, marks: Marks, namespace: str) -> list[Suspect]:
    """The workloads that look like the controller and lack its rights, the likeliest first.

    A likeness of names is not enough, as a product has many workloads: their RBAC must look damaged too.
    """
    rights, found = case.index.memoised(Rights), []
    reporting = {each.workload for each in case.index.memoised(Controllers).of(marks.kind, namespace)}
    for ref, suspect in suspects(case, marks).items():
        if suspect.score and not suspect.assists and lacking(case, ref, marks.kind, namespace):
            runs_as = account(case, ref)
            bare = not any(grant.namespace == "" for grant in rights.grants.get(ref, ()))
            damaged = bare or _dangling(case, runs_as) or _role_for(case, marks, runs_as) or ref in reporting
            if suspect.marked or (suspect.controls and damaged and runs_as.name != "default"):
                found.append(suspect)
    return sorted(found, key=lambda each: (not each.marked, each.workload not in reporting))


def robbed(case: Case, found: list[Suspect], marks: Marks, namespace: str) -> Finding:
    """Rights are not handed out on a guess, so where it may be another workload no command is offered."""
    first, *others = found
    finding = no_rights(case, first.workload, marks, namespace)
    if first.marked or (finding.evidence and not others):
        return finding.doubted(Certainty.LIKELY, *first.clues)
    doubts = [f"these lack the rights too: {some((each.workload for each in others), 3)}"] if others else []
    doubts.append("only its name suggests that it is the controller, which may instead be gone")
    whole = mend(f"Install the controller for {marks.domains[-1]} again, with its RBAC")
    return replace(finding, remedies=(whole,)).doubted(Certainty.UNSURE, *first.clues, *doubts)


def no_rights(case: Case, workload: Ref, marks: Marks, namespace: str) -> Finding:
    runs_as, verbs = account(case, workload), lacking(case, workload, marks.kind, namespace)
    role = _role_for(case, marks, runs_as)
    evidence = [
        f"{binding} grants {role_of(binding, case.objects[binding])}, which does not exist"
        for binding in _dangling(case, runs_as)
    ]
    evidence += [f"{role} has those rights, and is bound to nobody"] if role else []
    remedies = (_bind(role, runs_as),) if role else tuple(_grant(case, marks.kind, runs_as))
    says = f"it runs as {runs_as}, which may not {some(verbs)} {marks.kind}"
    return Finding((workload,), Cause.NO_RIGHTS, says, (), Certainty.LIKELY, tuple(evidence), remedies)


def no_account(case: Case, workload: Ref) -> Finding | None:
    """A Pod goes on running without its account, but its token is refused."""
    if not case.lacks(runs_as := account(case, workload)):
        return None
    remedy = workloads.restore(runs_as, workload)
    return Finding(
        (workload,), Cause.NO_RIGHTS, f"it runs as {runs_as}, which does not exist", remedies=(remedy,)
    )


def cannot_lead(case: Case, workload: Ref) -> Finding | None:
    """The right to a Lease mostly comes from a Role of its own, which goes with the Namespace or a prune."""
    if case.index.memoised(Rights).may(workload, "update", kinds.LEASE.group, "leases", workload.namespace):
        return None
    if not case.read(kinds.ROLE, kinds.ROLE_BINDING, namespace=workload.namespace, whole=True):
        return None
    runs_as, rbac = account(case, workload), case.index.memoised(Rights)
    roles = (role for binding in rbac.bindings(runs_as) for role in rbac.roles(binding))
    if any("leases" in texts(case.objects[role], "rules.resources") for role in roles):  # Perhaps by name.
        return None
    case.read(kinds.LEASE, namespace=workload.namespace, whole=True)
    for lease in case.of(kinds.LEASE, workload.namespace):
        obj = case.objects[lease]
        # What follows a Deployment's name in that of its Pod is a hash and a suffix, or for others one part.
        pod = re.match(
            rf"{re.escape(workload.name)}(-[a-z0-9]+){{1,2}}(_|$)", text(obj, "spec.holderIdentity")
        )
        if pod and not traces.is_held(case, obj):
            says = f"it runs as {runs_as}, which may not renew {lease}, so it cannot lead"
            again = mend(f"Apply the leader-election Role and RoleBinding of {workload} again")
            return Finding((workload,), Cause.NO_RIGHTS, says, certainty=Certainty.LIKELY, remedies=(again,))
    return None


def _dangling(case: Case, runs_as: Ref) -> list[Ref]:
    rights = case.index.memoised(Rights)
    return [binding for binding in rights.bindings(runs_as) if not rights.roles(binding)]


def _role_for(case: Case, marks: Marks, runs_as: Ref) -> Ref | None:
    """Only a role that is named after the account: binding any other would hand out rights on a guess."""
    stem = runs_as.name.removesuffix("-controller-manager")
    return next((role for role in traces.unbound_roles(case, marks) if role.name.startswith(stem)), None)


def _bind(role: Ref, runs_as: Ref) -> Remedy:
    return mend(f"Bind {role} to {runs_as} again", _binding(role, runs_as))


def _binding(role: Ref, runs_as: Ref) -> Command:
    kind, subject = role.kind.name.lower(), f"--serviceaccount={runs_as.namespace}:{runs_as.name}"
    name = f"{role.name.removesuffix('-restored')}-restored"
    return Command(
        ("kubectl", "create", f"{kind}binding", name, f"--{kind}={role.name}", subject), role.namespace
    )


def _grant(case: Case, kind: Kind, runs_as: Ref) -> Iterator[Remedy]:
    yield mend(f"Apply the RBAC of {runs_as} again from its source")
    if kind.built_in:  # Whoever may read every Secret, or change every workload or role, has the cluster.
        return
    resource = case.discovery.find(kind)
    named = f"{resource.plural if resource else ''}.{kind.group}".rstrip(".")
    role = kinds.CLUSTER_ROLE.ref("", f"{runs_as.name}-{named.partition('.')[0]}-restored")
    verbs = "--verb=get,list,watch,update,patch"
    create = Command(("kubectl", "create", "clusterrole", role.name, verbs, f"--resource={named}"))
    risk = f"whatever runs as {runs_as} may then read and change every {kind} in the cluster"
    yield give_up("Failing that, let it clear the finalizer", create, _binding(role, runs_as), risk=risk)
