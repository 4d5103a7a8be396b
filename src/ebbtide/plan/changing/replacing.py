"""Whole-object updates, for Replace=true."""

from ebbtide.model import kinds
from ebbtide.model.objects import Obj, dig, kind_of, resource_version_of, table
from ebbtide.plan.changing import fields

NOISE = ("generation", "managedFields", "resourceVersion")

# Kubernetes keeps bindings in these, which a whole-object update would cut.
NEVER_REPLACED = kinds.CONTAINERS | {kinds.CLAIM, kinds.VOLUME}


def replacement(body: Obj, live: Obj) -> Obj:
    """The body as a whole-object update. Finalizers, owners and an autoscaler's work are not its to drop."""
    metadata = {key: value for key, value in body["metadata"].items() if key not in NOISE}
    kept = {
        key: value
        for key, value in live["metadata"].items()
        if key in ("uid", "finalizers", "ownerReferences")
    }
    whole = {
        **body,
        "metadata": {**metadata, **kept, "resourceVersion": resource_version_of(live)},
    }
    return with_replicas(whole, scaled_to(live)) if dig(body, "spec.replicas") is None else whole


def scaled_to(live: Obj) -> int | None:
    """The replicas of a workload, where something other than its manifest decides them."""
    replicas = dig(live, "spec.replicas")
    ours = "f:replicas" in table(fields.applied(live, fields.MANAGER), "f:spec")
    return replicas if kind_of(live) in kinds.SCALABLE and isinstance(replicas, int) and not ours else None


def with_replicas(body: Obj, replicas: int | None) -> Obj:
    return body if replicas is None else {**body, "spec": {**table(body, "spec"), "replicas": replicas}}
