"""Argo CD's finalizers and Ebbtide's: on Applications, sets, projects, hooks and cluster Secrets."""

from collections.abc import Callable, Iterator

from ebbtide.argo import application as argo
from ebbtide.argo.application import Application
from ebbtide.argo.clusters import CREDENTIALS_FINALIZER, is_retiring
from ebbtide.argo.sets.applicationset import ORDERED_DELETION, ApplicationSet
from ebbtide.explain.why import argo_controllers, controllers
from ebbtide.explain.why.answer import Cause, Certainty, Finding, is_trouble, merged
from ebbtide.explain.why.applications import (
    NOTICED_WITHIN,
    application_waits,
    is_local,
    progress_of,
    unless_overlooked,
)
from ebbtide.explain.why.case import Case
from ebbtide.explain.why.remedies import Command, ebbtide, give_up, mend
from ebbtide.model.finalizers import RUNNING_HOOK_FINALIZER
from ebbtide.model.objects import terminating
from ebbtide.model.refs import Ref, some

_APPLICATION, _SET, _PROJECT = argo.RESOURCE.kind, argo.SET_RESOURCE.kind, argo.PROJECT_RESOURCE.kind


def _resources(case: Case, ref: Ref, finalizer: str) -> Iterator[Finding]:
    """Explain the resources finalizer, which Argo CD puts on three different kinds."""
    cause = {_APPLICATION: application_waits, _SET: _set, _PROJECT: _project}.get(
        ref.kind, controllers.finalizing
    )
    return cause(case, ref, finalizer)


def _set(case: Case, ref: Ref, finalizer: str) -> Iterator[Finding]:
    obj = case.get(ref)
    case.read(_APPLICATION, namespace=ref.namespace)
    owned = [child for child in case.children(ref) if child.kind == _APPLICATION]
    later = [each for each in owned if not terminating(case.objects[each])]
    state = argo_controllers.state(case, ref.kind, ref.namespace, argo_controllers.home(case, ref), False)
    reasons = (*filter(is_trouble, state), *case.follow(set(owned) - set(later)))
    says, evidence = "waiting for its Applications to be deleted", progress_of(obj)
    leaks = "the garbage collector then deletes its remaining Applications all at once, in no order"
    if ApplicationSet(obj).keeps_its_applications:
        says = "waiting to let go of its Applications, which are to stay"
        leaks = "the garbage collector then deletes the Applications that were to stay, with their objects"
    elif later:
        evidence += (f"not yet deleted: {some(later, 5)}",)
    yield Finding(
        (ref,),
        Cause.FINALIZER,
        says,
        reasons or tuple(unless_overlooked(case, ref, each, progress_of(obj)) for each in state),
        evidence=evidence,
        finalizer=finalizer,
        leaks=leaks,
    )


def _project(case: Case, ref: Ref, finalizer: str) -> Iterator[Finding]:
    case.read(_APPLICATION, whole=True)
    users = [
        each
        for each in case.of(_APPLICATION)
        if case.has_body(each)
        and Application(case.objects[each], "").project == ref.name
        and argo_controllers.home(case, each) == ref.namespace
    ]
    staying = tuple(each for each in users if not terminating(case.objects[each]))
    reasons = case.follow(set(users) - set(staying))
    if staying:
        move = mend(f"Delete the Applications of {ref}, or move them to another project")
        reasons += (
            Finding(staying, Cause.IN_USE, "in the project, and not being deleted", remedies=(move,)),
        )
    reasons = reasons or argo_controllers.state(case, _APPLICATION, ref.namespace, ref.namespace, False)
    leaks = "its Applications can then be neither synced nor deleted"
    yield Finding(
        (ref,), Cause.FINALIZER, "waiting for its Applications", reasons, finalizer=finalizer, leaks=leaks
    )


def _hook(case: Case, ref: Ref, finalizer: str) -> Iterator[Finding]:
    homes = sorted({each.namespace for each in argo_controllers.named(case, _APPLICATION)}) or ["argocd"]
    reasons = merged(
        f for home in homes for f in argo_controllers.state(case, _APPLICATION, home, home, False)
    )
    says, leaks = (
        "it is a hook, held until Argo CD has seen it end",
        "a sync that is running may run the hook again",
    )
    found = tuple(controllers.overdue(case, ref, each) for each in reasons)
    yield Finding((ref,), Cause.FINALIZER, says, found, finalizer=finalizer, leaks=leaks)


def _cluster(case: Case, ref: Ref, finalizer: str) -> Iterator[Finding]:
    """Which cluster a Secret is for is in its data, which is not read. So its Applications are a guess."""
    case.read(_APPLICATION, namespace=ref.namespace, whole=True)
    reasons = tuple(
        filter(is_trouble, argo_controllers.state(case, _APPLICATION, ref.namespace, ref.namespace, True))
    )
    if is_retiring(case.objects[ref]):
        remote = [
            each
            for each in case.of(_APPLICATION, ref.namespace)
            if not is_local(Application(case.objects[each], ""))
        ]
        leaving = case.follow(each for each in remote if terminating(case.objects[each]))
        says = "the cluster is being retired, and the Secret goes after the last Application that uses it"
        reasons += tuple(each.doubted(Certainty.LIKELY) for each in leaving)
        if not reasons and case.waited(ref) >= NOTICED_WITHIN:
            says = "the cluster is retired, but an Application that no set may delete still uses it"
            look = mend(
                "Find that Application, and delete it", Command(("ebbtide", "app", "list"), ref.namespace)
            )
            reasons = (Finding((), Cause.IN_USE, says, certainty=Certainty.LIKELY, remedies=(look,)),)
        reasons = reasons or (Finding((), Cause.WORKING, says, certainty=Certainty.LIKELY),)
    else:
        choices = (
            give_up(
                "Retire the cluster",
                ebbtide("cluster retire", ref),
                risk="its generated Applications are deleted, with their objects",
            ),
            give_up(
                "Or abandon it",
                ebbtide("cluster abandon", ref),
                risk="their objects stay on that cluster, unmanaged",
            ),
        )
        reasons += (Finding((), Cause.IN_USE, "Applications still use the cluster", remedies=choices),)
    leaks = "the cluster's Applications lose their credentials, and can no longer delete their objects"
    says = "it holds a cluster's credentials"
    yield Finding((ref,), Cause.FINALIZER, says, reasons, finalizer=finalizer, leaks=leaks)


FINALIZERS: dict[str, Callable[[Case, Ref, str], Iterator[Finding]]] = {
    **dict.fromkeys((*argo.RESOURCES_FINALIZERS, *argo.HOOK_FINALIZERS), _resources),
    ORDERED_DELETION: _resources,
    CREDENTIALS_FINALIZER: _cluster,
    RUNNING_HOOK_FINALIZER: _hook,
}
