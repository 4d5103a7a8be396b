"""Saying on the Applications of a paused cluster why nothing happens to them. They have no reconciler."""

from collections.abc import Callable

from ebbtide.argo.application import CLUSTER_PAUSED, REFRESH, Application
from ebbtide.controller.control_plane import ControlPlane
from ebbtide.controller.deletions.departure import way_out
from ebbtide.controller.store import Store, clone, timestamp
from ebbtide.controller.syncs.status import set_conditions
from ebbtide.health import State
from ebbtide.model.objects import Obj, table


def is_reported(control: ControlPlane, application: Application) -> bool:
    edited = clone(application.obj)
    _editor(control)(edited)
    return bool(edited == application.obj)


async def report(control: ControlPlane, store: Store, application: Application) -> None:
    await store.update(application, _editor(control))


def _editor(control: ControlPlane) -> Callable[[Obj], None]:
    def edit(obj: Obj) -> None:
        """An operation is left as it is, and goes on when the cluster is resumed."""
        application, now = Application(obj, control.namespace), timestamp()
        if not (pause := control.pause_of(application)):
            return
        conditions = [(CLUSTER_PAUSED, pause)]
        if application.deleting and application.holds_up_deletion:
            waiting = f"waiting for its paused cluster to be resumed; {way_out(application)}"
            conditions.append(("DeletionInProgress", waiting))
        source_types = application.source_types  # It may rest on a condition that is about to go.
        set_conditions(obj, conditions, now)
        status = obj["status"]
        status |= {**source_types, "sync": table(status, "sync") | {"status": "Unknown"}}
        status.setdefault("health", {"status": State.UNKNOWN.value, "lastTransitionTime": now})
        if application.refresh:  # Whoever asked is waiting for this to go.
            del obj["metadata"]["annotations"][REFRESH]

    return edit
