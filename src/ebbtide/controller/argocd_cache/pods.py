"""What Argo CD's pages say of a Pod, which is much what `kubectl get pods` says. Pure."""

import math
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from ebbtide.model.objects import Obj, dig, number, table, tables, terminating, text
from ebbtide.plan.changing.quantities import amount

RESOURCES = ("cpu", "memory")


class Placement(NamedTuple):
    """Where a Pod runs, and what it asks of that Node, in thousandths and in the order of RESOURCES."""

    host: str
    requests: tuple[int, ...]
    finished: bool


@lru_cache(maxsize=1024)
def thousandths(quantity: str) -> int:
    return math.ceil(amount(quantity) * 1000)


def placement_of(pod: Obj) -> Placement:
    requests = tuple(_request(pod, resource) for resource in RESOURCES)
    return Placement(text(pod, "spec.nodeName"), requests, _is_finished(pod))


def pod_info(pod: Obj) -> Iterator[tuple[str, str]]:
    sidecars = {text(each, "name") for each in tables(pod, "spec.initContainers") if _is_sidecar(each)}
    counts, placement = Counter[str](), placement_of(pod)
    reason = _initialising(pod, sidecars, counts)
    if not reason or _condition(pod, "Initialized").get("status") == "True":
        reason = _running(pod, reason or _phase(pod), counts)
    if terminating(pod) and text(pod, "status.reason") == "NodeLost":
        reason = "Unknown"
    elif terminating(pod) and not placement.finished:
        reason = "Terminating"
    if reason:
        yield "Status Reason", reason
    yield "Node", placement.host
    yield "Containers", f"{counts['ready']}/{len(tables(pod, 'spec.containers')) + len(sidecars)}"
    if counts["restarts"]:
        yield "Restart Count", str(counts["restarts"])
    if not placement.finished:
        yield from zip(RESOURCES, map(str, placement.requests), strict=True)


def _phase(pod: Obj) -> str:
    if _condition(pod, "PodScheduled").get("reason") == "SchedulingGated":
        return "SchedulingGated"
    return text(pod, "status.reason") or text(pod, "status.phase")


def _initialising(pod: Obj, sidecars: set[str], counts: Counter[str]) -> str:
    """What the first init container that holds the Pod up is doing, or the empty string."""
    for position, status in enumerate(tables(pod, "status.initContainerStatuses")):
        counts["restarts"] += number(status, "restartCount")
        ending, waiting = dig(status, "state.terminated"), text(status, "state.waiting.reason")
        if ending is not None and not number(ending, "exitCode"):
            continue
        if text(status, "name") in sidecars and status.get("started"):
            counts["ready"] += bool(status.get("ready"))
        elif ending is not None:
            return f"Init:{_ending(ending)}"
        elif waiting not in ("", "PodInitializing"):
            return f"Init:{waiting}"
        else:
            return f"Init:{position}/{len(tables(pod, 'spec.initContainers'))}"
    return ""


def _running(pod: Obj, otherwise: str, counts: Counter[str]) -> str:
    """The first container with something to say speaks for the Pod."""
    reasons, serving = [], 0
    for status in tables(pod, "status.containerStatuses"):
        counts["restarts"] += number(status, "restartCount")
        ending = dig(status, "state.terminated")
        if said := text(status, "state.waiting.reason") or (ending is not None and _ending(ending)):
            reasons.append(said)
        else:
            serving += bool(status.get("ready")) and dig(status, "state.running") is not None
    counts["ready"] += serving
    reason = next(iter(reasons), otherwise)
    return "Running" if reason == "Completed" and serving else reason


def _ending(terminated: Obj) -> str:
    signal, code = number(terminated, "signal"), number(terminated, "exitCode")
    return text(terminated, "reason") or (f"Signal:{signal}" if signal else f"ExitCode:{code}")


def _request(pod: Obj, resource: str) -> int:
    """As the scheduler counts it: the most that is needed at any one time."""

    def asked(holder: Obj) -> int:
        return thousandths(str(table(holder, "resources.requests").get(resource, 0)))

    lasting = peak = 0
    for container in tables(pod, "spec.initContainers"):
        peak = max(peak, lasting + asked(container))
        lasting += asked(container) * _is_sidecar(container)
    whole = asked(table(pod, "spec")) or max(peak, lasting + sum(map(asked, tables(pod, "spec.containers"))))
    return whole + thousandths(str(table(pod, "spec.overhead").get(resource, 0)))


def _condition(pod: Obj, name: str) -> Obj:
    return next((each for each in tables(pod, "status.conditions") if each.get("type") == name), {})


def _is_sidecar(container: Obj) -> bool:
    return container.get("restartPolicy") == "Always"


def _is_finished(pod: Obj) -> bool:
    return text(pod, "status.phase") in ("Succeeded", "Failed")
