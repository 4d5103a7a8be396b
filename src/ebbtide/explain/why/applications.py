"""An Application that waits: for its objects, for its controller, or for a person."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from datetime import timedelta

from ebbtide.argo import application as argo
from ebbtide.argo.application import Application
from ebbtide.argo.clusters import LOCAL_NAME, LOCAL_SERVER
from ebbtide.argo.sets.applicationset import SET_REFRESH
from ebbtide.argo.values import listed
from ebbtide.explain.why import argo_controllers, backends, controllers, holds, workloads
from ebbtide.explain.why.answer import Cause, Certainty, Finding, is_trouble, merged
from ebbtide.explain.why.case import Case, once
from ebbtide.explain.why.remedies import ebbtide, give_up, kubectl, mend
from ebbtide.health import State, assess
from ebbtide.health.status import by_type, explain, is_false
from ebbtide.model import kinds
from ebbtide.model.objects import Obj, annotation, conditions, owner_uids, tables, terminating, text
from ebbtide.model.refs import Kind, Ref, some
from ebbtide.model.tracking import Tracking
from ebbtide.plan.goals.hooks import runs_on_deletion
from ebbtide.plan.holding.holds import WEBHOOK
from ebbtide.sources.urls import shown

_APPLICATION, _SET, _PROJECT = argo.RESOURCE.kind, argo.SET_RESOURCE.kind, argo.PROJECT_RESOURCE.kind
NOTICED_WITHIN = timedelta(minutes=1)  # A controller that has seen a deletion acts well within this.


def application_waits(case: Case, ref: Ref, finalizer: str) -> Iterator[Finding]:
    application = Application(case.get(ref), argo_controllers.home(case, ref))
    ours = [
        name for name in application.finalizers if name in (*argo.RESOURCES_FINALIZERS, *argo.HOOK_FINALIZERS)
    ]
    if ours and finalizer != ours[0]:  # One controller works through them all, so one explanation serves.
        return
    progress = progress_of(application.obj)
    others = [f"it also has the finalizers {some(ours[1:])}"] if ours[1:] else []
    waiting = Finding((ref,), Cause.FINALIZER, "", evidence=(*progress, *others), finalizer=finalizer)
    if finalizer in argo.HOOK_FINALIZERS:
        waiting = replace(
            waiting, says=f"waiting for the finalizer {finalizer}", leaks="its delete hooks may not run"
        )
    else:
        leaks = "its remaining objects stay, with nothing to manage or delete them"
        waiting = replace(waiting, says="waiting for its objects to be deleted", leaks=leaks)
    if overlooked := argo_controllers.skipped(case, ref):
        yield replace(waiting, because=(overlooked,))
        return
    handed_over = application.skips_reconcile
    state = argo_controllers.state(case, ref.kind, ref.namespace, application.control_namespace, handed_over)
    left = _objects_of(case, application)
    held = [each for each in left if holds.report_on(case, each)]
    awaited = case.follow(
        [*(each for each in left if terminating(case.objects[each])), *held, *_first(case, application)]
    )
    reasons = (*filter(is_trouble, state), *_obstacles(case, ref, application, bool(held)), *awaited)
    reasons += merged(_unfinished_hooks(case, left))
    if not reasons:
        reasons = merged(f for each in left for f in backends.refusing(case, each, "DELETE"))
    if not reasons and not is_local(application) and not left:
        reasons = (_elsewhere(application),)
    if not reasons:
        reasons = tuple(unless_overlooked(case, ref, each, progress) for each in state)
    later = [each for each in left if not terminating(case.objects[each])]
    evidence = (*waiting.evidence, *([f"not yet deleted: {some(later, 5)}"] if later else ()))
    yield replace(waiting, because=reasons, evidence=evidence)


def progress_of(obj: Obj) -> tuple[str, ...]:
    said = by_type(conditions(obj)).get("DeletionInProgress")
    return (explain("its controller says", said),) if said and not is_false(said) else ()


def is_local(application: Application) -> bool:
    return (
        application.destination.server.rstrip("/") == LOCAL_SERVER
        or application.destination.name == LOCAL_NAME
    )


def _objects_of(case: Case, application: Application) -> list[Ref]:
    """The objects in this cluster that the Application's deletion waits for."""
    if application.destination.server and not is_local(application):
        return []
    case.read_everything()
    found = set(_tracked(case).get(application.instance, ()))
    for entry in tables(application.obj, "status.resources") if is_local(application) else ():
        # Status finds what is tracked by label. The label alone would match a Helm release's objects too.
        ref = Kind(text(entry, "group"), text(entry, "kind")).ref(
            text(entry, "namespace"), text(entry, "name")
        )
        if ref in case.objects and not Tracking().owner(ref, case.objects[ref]):
            found.add(ref)
    itself = _APPLICATION.ref(application.namespace, application.name)
    return sorted(
        ref for ref in found - {itself} if terminating(case.objects[ref]) or not _kept(ref, case.objects[ref])
    )


@once
def _tracked(case: Case) -> dict[str, list[Ref]]:
    found, tracking = defaultdict(list), Tracking()
    for ref, obj in case.objects.items():
        if (instance := tracking.owner(ref, obj)) and not owner_uids(obj):
            found[instance.partition("@")[0]].append(ref)
    return found


def _kept(ref: Ref, obj: Obj) -> bool:
    options = listed(annotation(obj, "argocd.argoproj.io/sync-options"))
    return (
        ref.kind == kinds.CRD
        or "Delete=false" in options
        or annotation(obj, "helm.sh/resource-policy") == "keep"
    )


def _unfinished_hooks(case: Case, left: list[Ref]) -> Iterator[Finding]:
    for ref in left:
        obj = case.objects[ref]
        if ref.kind not in kinds.RUN_TO_COMPLETION or terminating(obj) or not runs_on_deletion(obj):
            continue
        health = assess(case.objects[ref]) if workloads.read_in(case, ref.namespace) else None
        if health and health.state is State.PROGRESSING:
            says = "it is a delete hook, and has yet to finish"
            yield from workloads.ailments(case, ref) or [Finding((ref,), Cause.WORKING, says)]


def _first(case: Case, application: Application) -> list[Ref]:
    """The Applications that Ebbtide's controller says must go before this one."""
    said = text(by_type(conditions(application.obj)).get("DeletionInProgress"), "message")
    names = re.findall(r"waiting for Application (?:([-a-z0-9]+)/)?([-a-z0-9.]+)", said)
    refs = (
        _APPLICATION.ref(place or application.control_namespace, name) for place, name in dict.fromkeys(names)
    )
    return [ref for ref in refs if case.get(ref)]


def _obstacles(case: Case, ref: Ref, application: Application, is_held: bool) -> Iterator[Finding]:
    obj = application.obj
    project = _PROJECT.ref(application.control_namespace, application.project)
    error = by_type(conditions(obj)).get("DeletionError")
    asked = any(entry.get("requiresDeletionConfirmation") for entry in tables(obj, "status.resources"))
    approved = application.deletion_approved_since(text(obj, "metadata.deletionTimestamp"))
    if case.lacks(project):
        says = "it does not exist, and an Application cannot be deleted without its project"
        yield Finding((project,), Cause.MISSING, says, remedies=(workloads.restore(project, ref),))
    elif asked and not approved:
        confirm = give_up(
            f"Confirm the deletion of {ref}",
            ebbtide("app confirm-deletion", ref),
            risk="the objects that someone guarded with Delete=confirm are deleted, with their data",
        )
        yield Finding(
            (), Cause.REFUSED, "the deletion of some objects has to be confirmed", remedies=(confirm,)
        )
    elif error and not (is_held and WEBHOOK in text(error, "message")):  # The hold itself tells more.
        look = mend("Mend what the controller reports", ebbtide("app get", ref))
        yield Finding((), Cause.REFUSED, explain("its controller reports", error), remedies=(look,))
    if text(obj, "status.operationState.phase") == "Running" and not progress_of(obj):
        stop = mend(f"Stop the sync of {ref}", ebbtide("app terminate-op", ref))
        says = "a sync is running, and Argo CD deletes nothing until that ends"
        yield Finding((), Cause.IN_USE, says, certainty=Certainty.LIKELY, remedies=(stop,))


def _elsewhere(application: Application) -> Finding:
    where = application.destination.name or shown(application.destination.server)
    look = mend(f"Run `ebbtide why -A` with the --context of {where}")
    says = f"its objects are on the cluster {where}, which was not read"
    return Finding((), Cause.UNKNOWN, says, certainty=Certainty.UNSURE, remedies=(look,))


def unless_overlooked(case: Case, ref: Ref, state: Finding, progress: tuple[str, ...]) -> Finding:
    """For one of which nothing is being deleted, although its controller runs."""
    if state.cause is not Cause.WORKING or progress or case.waited(ref) < NOTICED_WITHIN:
        return controllers.overdue(case, ref, state)
    mark = f"{SET_REFRESH}=true" if ref.kind == _SET else f"{argo.REFRESH}=normal"
    remedies = [mend(f"Have the controller look at {ref}", kubectl("annotate", ref, mark, "--overwrite"))]
    remedies += [mend(f"Failing that, restart {each}", *workloads.restart(each)) for each in state.objects]
    evidence = ["after more than a minute, nothing of it is being deleted and no condition says why"]
    if any(each.namespace != ref.namespace for each in state.objects):
        evidence.append(f"Argo CD sees the namespace {ref.namespace} only if it is set to watch it")
    says = f"{'it' if state.objects else 'the controller'} is running, but has overlooked the deletion"
    return Finding(
        state.objects, Cause.OVERLOOKED, says, (), Certainty.LIKELY, tuple(evidence), tuple(remedies)
    )
