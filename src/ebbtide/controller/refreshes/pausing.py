"""The status of an Application whose cluster is paused. Pure."""

from ebbtide.argo.application import CLUSTER_PAUSED, REFRESH, Application
from ebbtide.controller.deletions.reporting import IN_PROGRESS, way_out
from ebbtide.controller.refreshes.status import set_conditions
from ebbtide.health import State
from ebbtide.model.objects import Obj, table


def record_pause(obj: Obj, control_namespace: str, pause: str, now: str) -> None:
    """An operation is left as it is, and goes on when the cluster is resumed."""
    application, conditions = Application(obj, control_namespace), [(CLUSTER_PAUSED, pause)]
    if application.deleting and application.holds_up_deletion:
        conditions.append(
            (IN_PROGRESS, f"waiting for its paused cluster to be resumed; {way_out(application)}")
        )
    source_types = application.source_types  # It may rest on a condition that is about to go.
    set_conditions(obj, conditions, now)
    status = obj["status"]
    status |= {**source_types, "sync": table(status, "sync") | {"status": "Unknown"}}
    status.setdefault("health", {"status": State.UNKNOWN.value, "lastTransitionTime": now})
    if application.refresh:  # Whoever asked is waiting for this to go.
        del obj["metadata"]["annotations"][REFRESH]
