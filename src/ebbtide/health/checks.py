"""Which check judges which kind."""

from collections.abc import Callable

from ebbtide.health import cluster, pods, workloads
from ebbtide.health.phases import PHASES
from ebbtide.health.standard import standard
from ebbtide.health.state import Health, progressing
from ebbtide.model import kinds
from ebbtide.model.objects import Obj, annotation, kind_of, terminating
from ebbtide.model.refs import Kind

IGNORE_HEALTH = "argocd.argoproj.io/ignore-healthcheck"

_CHECKS: dict[Kind, Callable[[Obj], Health | None]] = {
    kinds.API_SERVICE: cluster.api_service,
    kinds.AUTOSCALER: cluster.autoscaler,
    kinds.CRD: cluster.crd,
    kinds.CRON_JOB: workloads.cron_job,
    kinds.DAEMON_SET: workloads.daemon_set,
    kinds.DEPLOYMENT: workloads.deployment,
    kinds.DISRUPTION_BUDGET: cluster.disruption_budget,
    kinds.INGRESS: cluster.load_balancer,
    kinds.JOB: workloads.job,
    kinds.POD: pods.pod,
    kinds.REPLICA_SET: workloads.replica_set,
    kinds.REPLICATION_CONTROLLER: workloads.replica_set,
    kinds.SERVICE: cluster.service,
    kinds.STATEFUL_SET: workloads.stateful_set,
    **PHASES,
}


def assess(obj: Obj) -> Health | None:
    """The health of a live object, or None when it has none and so there is nothing to wait for."""
    if terminating(obj):
        return progressing("being deleted")
    kind = kind_of(obj)
    if check := _CHECKS.get(kind):
        return check(obj)
    return None if kind.built_in else standard(obj)


def is_ignored(obj: Obj) -> bool:
    """Whether the object is marked so that nothing waits for its health."""
    return annotation(obj, IGNORE_HEALTH).strip().lower() == "true"


def has_check(kind: Kind) -> bool:
    """Whether the kind has a check of its own, rather than the standard conditions."""
    return kind in _CHECKS
