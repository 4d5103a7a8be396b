"""A controller that is nowhere to be seen, and the traces that it has left.

Absence proves little, since a controller may run outside the cluster. So this is never certain. It is likely
only where something shows that a controller did run here, and nothing shows that one still does.
"""

from collections.abc import Iterator
from datetime import timedelta
from typing import NamedTuple

from ebbtide.argo.values import moment
from ebbtide.explain.why.answer import Cause, Certainty, Finding
from ebbtide.explain.why.case import Case, once
from ebbtide.explain.why.remedies import Command, Remedy, mend
from ebbtide.explain.why.suspects import roles_for, suspects
from ebbtide.model import kinds
from ebbtide.model.annotations import HELM_RELEASE_NAME, HELM_RELEASE_NAMESPACE
from ebbtide.model.objects import Obj, annotation, number, tables, terminating, text, texts
from ebbtide.model.refs import Ref, some
from ebbtide.model.tracking import Tracking, describe_instance
from ebbtide.needs.backends import services_called
from ebbtide.needs.marks import Marks, is_telling
from ebbtide.needs.pods import account_of
from ebbtide.needs.rbac import Rights


class Entitled(NamedTuple):
    """Someone whom a binding lets clear the finalizer. A user or a group has no account."""

    binding: Ref
    name: str
    account: Ref | None


@once
def entitled(case: Case, marks: Marks) -> list[Entitled]:
    roles, rights, found = set(roles_for(case, marks.kind)), case.index.memoised(Rights), []
    for binding, obj in case.index.of(kinds.CLUSTER_ROLE_BINDING, kinds.ROLE_BINDING) if roles else ():
        for subject in () if roles.isdisjoint(rights.roles(binding)) else tables(obj, "subjects"):
            name, home = text(subject, "name"), text(subject, "namespace") or binding.namespace
            account = (
                kinds.SERVICE_ACCOUNT.ref(home, name) if subject.get("kind") == "ServiceAccount" else None
            )
            if not marks.kind.built_in or marks.written_by(name) or marks.echoed_by(name, binding.name):
                found.append(Entitled(binding, name, account))
    return found


@once
def vacant(case: Case, marks: Marks, namespace: str) -> list[Entitled]:
    """Accounts that have a controller's rights, and that no controller runs as."""
    running = (each.workload for each in suspects(case, marks).values() if not each.assists)
    taken = {account_of(ref, case.index.templates[ref]) for ref in running}
    found = (each for each in entitled(case, marks) if each.binding.namespace in ("", namespace))
    return [each for each in found if each.account and each.account not in taken]


def is_held(case: Case, lease: Obj) -> bool:
    renewed = moment(text(lease, "spec.renewTime"))
    lasts = timedelta(seconds=number(lease, "spec.leaseDurationSeconds", 15))
    return bool(text(lease, "spec.holderIdentity") and renewed and case.snapshot.now - renewed < lasts)


@once
def gone(case: Case, marks: Marks, namespace: str) -> Finding:
    leases, accounts = _leases(case, marks), vacant(case, marks, namespace)
    outsiders = [each for each in entitled(case, marks) if not each.account]
    if held := [ref for ref in leases if is_held(case, case.objects[ref])]:
        says = (
            "no workload looks like its controller, but one may be running unseen, or have only just stopped"
        )
        return Finding(
            (), Cause.UNKNOWN, says, (), Certainty.UNSURE, tuple(_lease(case, ref) for ref in held)
        )
    traces = [
        *(
            f"{each.binding} gives a controller's rights to {each.account}, which no controller runs as"
            for each in accounts[:3]
        ),
        *(_lease(case, ref) for ref in leases[:3]),
        *_unbound_roles(case, marks),
        *_dangling(case, marks),
    ]
    if marks.writer:
        unknown = ", and no workload has that name" if is_telling(marks.writer) else ""
        traces.append(f"a program added the finalizer, as the field manager {marks.writer}{unknown}")
    doubts = [
        f"{each.binding} lets {each.name} clear it, who may act from outside the cluster"
        for each in outsiders[:3]
    ]
    related = [each.workload for each in suspects(case, marks).values() if each.score > 1]
    if related:
        doubts.append(f"related by name, but not taken for its controller: {some(related, 3)}")
    sure = bool(traces) and not outsiders and (not marks.kind.built_in or len(traces) > bool(marks.writer))
    basis = f"no workload that looks like its controller may watch and update {marks.kind}"
    if not sure:
        doubts.append("a controller that runs outside the cluster would look the same")
    domain = marks.domains[-1]
    homes = [ref.namespace for ref in (*(each.account for each in accounts), *leases) if ref]
    return Finding(
        (),
        Cause.CONTROLLER_GONE,
        f"the controller for {domain} is gone" if sure else f"no controller for {domain} is to be found",
        certainty=Certainty.LIKELY if sure else Certainty.UNSURE,
        evidence=(basis, *traces, *doubts),
        remedies=(_reinstall(case, marks, [each.binding for each in accounts], homes),),
    )


def _leases(case: Case, marks: Marks) -> list[Ref]:
    """Leases outlive an uninstall, since no manifest has them. Kubebuilder names them after the domain."""
    case.read(kinds.LEASE)
    fitting = [
        ref
        for ref in case.of(kinds.LEASE)
        if ref.namespace != "kube-node-lease"
        and (
            marks.echoed_by(ref.name)
            or marks.written_by(*texts(case.objects[ref], "metadata.managedFields.manager"))
        )
    ]
    # A Lease that a Pod of another workload holds says nothing of this controller.
    others = tuple(f"{ref.name}-" for ref in case.index.workloads)
    return [
        ref
        for ref in fitting
        if case.has_body(ref) and not text(case.objects[ref], "spec.holderIdentity").startswith(others)
    ]


def _lease(case: Case, ref: Ref) -> str:
    obj = case.objects[ref]
    holder = text(obj, "spec.holderIdentity").partition("_")[0]  # A Pod's name, and then a random id.
    renewed = text(obj, "spec.renewTime").partition(".")[0].removesuffix("Z")
    return (
        f"{ref} was last renewed"
        + (f" by {holder}" if holder else "")
        + (f" at {renewed}Z" if renewed else "")
    )


@once
def unbound_roles(case: Case, marks: Marks) -> list[Ref]:
    rights = case.index.memoised(Rights)
    bindings = case.index.of(kinds.CLUSTER_ROLE_BINDING, kinds.ROLE_BINDING)
    bound = {role for binding, _ in bindings for role in rights.roles(binding)}
    found = [role for role in roles_for(case, marks.kind) if role not in bound]
    # Kubebuilder ships an editor and an admin role for each kind, which are meant for people.
    found = [role for role in found if not role.name.endswith(("editor-role", "admin-role"))]
    return [role for role in found if not marks.kind.built_in or marks.echoed_by(role.name)]


def _unbound_roles(case: Case, marks: Marks) -> Iterator[str]:
    if roles := unbound_roles(case, marks):
        yield f"{some(roles, 3)} has a controller's rights, and is bound to nobody"


def _dangling(case: Case, marks: Marks) -> Iterator[str]:
    """Bindings and webhooks that bear the product's name, and point at nothing."""
    rights = case.index.memoised(Rights)
    for ref, obj in case.index.of(kinds.CLUSTER_ROLE_BINDING):
        if marks.echoed_by(ref.name) and not rights.roles(ref):
            yield f"{ref} is left, for {some(texts(obj, 'subjects.name'), 3)}, though its role has gone"
    for ref, obj in case.index.of(*kinds.WEBHOOKS):
        if marks.kind.group in texts(obj, "webhooks.rules.apiGroups") and not marks.kind.built_in:
            for service in {service for service, _ in services_called(ref, obj) if case.lacks(service)}:
                yield f"{ref} still calls {service}, which has gone"


def _reinstall(case: Case, marks: Marks, bindings: list[Ref], homes: list[str]) -> Remedy:
    """What installed the CRD or the bindings most likely installed the controller."""
    does, commands = (
        f"Install the controller for {marks.domains[-1]} again, and remove it once it has finished",
        [],
    )
    crd = case.index.crd_of(marks.kind)
    for ref in (*bindings, *([crd] if crd and not case.lacks(crd) else ())):
        obj = case.objects.get(ref, {})
        if release := annotation(obj, HELM_RELEASE_NAME):
            homes = [*homes, home := annotation(obj, HELM_RELEASE_NAMESPACE)]
            does += f". {ref} came with the Helm release {release}"
            commands = [] if release.startswith("-") else [Command(("helm", "history", release), home)]
            break
        if instance := Tracking().owner(ref, obj):
            does += f". {ref} came with {describe_instance(instance)}"
            break
    for home in dict.fromkeys(filter(None, homes)):
        if terminating(case.get(kinds.NAMESPACE.ref("", home))):
            does += f". Choose another namespace than {home}, which is being deleted"
    return mend(does, *commands)
