"""Health of a Pod."""

from ebbtide.health.state import HEALTHY, Health, State, degraded, progressing
from ebbtide.health.status import condition, explain, is_false, is_true
from ebbtide.model.annotations import HELM_HOOK, HOOK
from ebbtide.model.objects import Obj, annotation, dig, number, table, tables, text


def pod(obj: Obj) -> Health:
    phase = text(obj, "status.phase")
    if phase == "Succeeded":
        return HEALTHY
    if phase == "Failed":
        return degraded(_why_failed(obj))
    containers = tables(obj, "status.containerStatuses")
    serves = _runs_for_ever(obj)
    # A Pod that runs to completion is left to retry: called failed now, it might still run afterwards.
    if serves and (stuck := next(filter(cannot_start, containers), None)):
        return degraded(_why_waiting(stuck))
    if phase in ("", "Pending"):
        return progressing(_why_pending(obj))
    if phase != "Running":
        return Health(State.UNKNOWN, explain("its node does not report on it", obj.get("status")))
    if not serves:
        return progressing("running to completion")
    if is_true(condition(obj, "Ready")):
        return HEALTHY
    for container in containers:
        if (ending := dig(container, "lastState.terminated")) is not None:
            return degraded(why_ended(container, ending))
    ready = sum(container.get("ready") is True for container in containers)
    if ready < len(containers):
        return progressing(f"{ready} of {len(containers)} containers ready")
    return progressing(explain("not ready", condition(obj, "Ready")))


def _runs_for_ever(obj: Obj) -> bool:
    if text(obj, "spec.restartPolicy") in ("", "Always"):
        return True
    hook = annotation(obj, HOOK) or annotation(obj, HELM_HOOK)
    return not hook and annotation(obj, "argocd.argoproj.io/ignore-restart-policy") == "true"


def cannot_start(container: Obj) -> bool:
    reason = text(container, "state.waiting.reason")
    return reason.startswith("Err") or reason.endswith(("Error", "BackOff"))


def all_containers(obj: Obj) -> list[Obj]:
    return tables(obj, "status.initContainerStatuses") + tables(obj, "status.containerStatuses")


def _why_waiting(container: Obj) -> str:
    waiting = table(container, "state.waiting")
    summary = f"container {text(container, 'name')} is in {text(waiting, 'reason')}"
    return explain(summary, {"message": waiting.get("message")})


def why_ended(container: Obj, ending: object) -> str:
    # The termination message is the container's own output, which may hold anything, so it is not shown.
    summary = f"container {text(container, 'name')} exited with code {number(ending, 'exitCode')}"
    return explain(summary, {"reason": text(ending, "reason")})


def _why_pending(obj: Obj) -> str:
    if is_false(scheduled := condition(obj, "PodScheduled")):
        return explain("not scheduled", scheduled)
    stuck = next(filter(cannot_start, all_containers(obj)), None)
    return _why_waiting(stuck) if stuck else "waiting to start"


def _why_failed(obj: Obj) -> str:
    if not text(obj, "status.message"):
        for container in all_containers(obj):
            if number(container, "state.terminated.exitCode"):
                return why_ended(container, dig(container, "state.terminated"))
    return explain("failed", obj.get("status"))
