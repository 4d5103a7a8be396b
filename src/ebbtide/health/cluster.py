"""Health of the built-in kinds that run no Pods."""

import json

from ebbtide.health.state import HEALTHY, Health, degraded, progressing
from ebbtide.health.status import UNSEEN, condition, explain, is_false, is_true, outdated
from ebbtide.model.objects import Obj, annotation, conditions, every, tables, text

_SCALER_BROKEN = frozenset({"FailedUpdateScale", "InvalidSelector"})
# Every new autoscaler reports some of these until its target exists and has been measured.
_SCALER_WAITING = frozenset({"FailedGetScale", "FailedGetResourceMetric"})
# Every new CRD is Installing at first, and a conversion webhook's certificate may be injected later.
_CRD_WAITING = ("", "Installing", "InvalidCABundle")


def load_balancer(obj: Obj) -> Health:
    return HEALTHY if every(obj, "status.loadBalancer.ingress") else progressing("no address yet")


def service(obj: Obj) -> Health:
    return load_balancer(obj) if text(obj, "spec.type") == "LoadBalancer" else HEALTHY


def api_service(obj: Obj) -> Health:
    available = condition(obj, "Available")
    return HEALTHY if is_true(available) else progressing(explain("not available", available))


def crd(obj: Obj) -> Health:
    if is_true(condition(obj, "Terminating")):
        return progressing("being deleted")
    if is_false(names := condition(obj, "NamesAccepted")):
        return degraded(explain("names not accepted", names))
    if is_true(schema := condition(obj, "NonStructuralSchema")):
        return degraded(explain("schema is not structural", schema))
    established = condition(obj, "Established")
    if is_false(established) and text(established, "reason") not in _CRD_WAITING:
        return degraded(explain("not established", established))
    return HEALTHY if is_true(established) else progressing("not yet established")


def disruption_budget(obj: Obj) -> Health:
    found = list(conditions(obj))
    if not found or outdated(obj.get("status"), obj):
        return UNSEEN
    for entry in found:
        if is_false(entry) and entry.get("reason") != "InsufficientPods":
            return degraded(explain("cannot count its Pods", entry))
    return HEALTHY


def autoscaler(obj: Obj) -> Health:
    """As in Argo CD, the first telling condition decides. So one that can scale does not wait for metrics."""
    for entry in list(conditions(obj)) or _annotated_conditions(obj):
        if text(entry, "reason") in _SCALER_BROKEN:
            return degraded(explain("cannot scale", entry))
        if text(entry, "reason") in _SCALER_WAITING:
            return progressing(explain("cannot scale", entry))
        if entry.get("type") in ("AbleToScale", "ScalingLimited") and is_true(entry):
            return HEALTHY
    return progressing("waiting to autoscale")


def _annotated_conditions(obj: Obj) -> list[Obj]:
    """autoscaling/v1 has no field for conditions, so the API server puts them in an annotation."""
    try:
        found = json.loads(annotation(obj, "autoscaling.alpha.kubernetes.io/conditions"))
    except (ValueError, RecursionError):
        return []
    return tables({"conditions": found}, "conditions")
