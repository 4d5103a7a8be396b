"""Keeping a command off an Application that the controller is syncing.

The controller holds no Lease for an app. It stores the phase Running and then reads the app's Lease, while a
command takes that Lease and then reads the phase. So of two that start together, at least one sees the other.
"""

import time

from ebbtide.argo.application import RESOURCE, Application
from ebbtide.controller.control_plane import ControlPlane
from ebbtide.controller.replicas.election import TRUSTED_FOR
from ebbtide.controller.replicas.shares import LEADER, ROLE
from ebbtide.model.errors import ApiError, OperationError
from ebbtide.model.objects import terminating, text
from ebbtide.model.resources import LEASES

_DEAD_AFTER = TRUSTED_FOR + 0.5  # Seconds without a renewal, by when a controller has stopped writing.


class RunningOperation:
    """Called again and again, to tell a controller that renews its Lease from one that has died."""

    def __init__(self, control: ControlPlane, application: Application, *, syncing: bool = False) -> None:
        self._control, self._application, self._syncing = control, application, syncing
        self._renewals: tuple[list[str], float] = [], 0.0

    async def __call__(self) -> str:
        """What the command must wait for, or the empty string."""
        client, home, application = self._control.client, self._control.namespace, self._application
        obj = await client.get(RESOURCE, application.namespace, application.name) or {}
        if self._syncing and (
            terminating(obj) or (not obj and application.key in self._control.applications)
        ):
            raise OperationError([f"Application {application.key} is being deleted"])
        if text(obj, "status.operationState.phase") not in ("Running", "Terminating"):
            return ""
        try:
            leases = [
                await client.get(LEASES, home, LEADER),
                *await client.list(LEASES, home, labels=f"{ROLE}=replica"),
            ]
        except ApiError:  # A controller may be running, for all that this user can see.
            return self._reason()
        renewals = [text(each, "spec.renewTime") for each in leases if text(each, "spec.holderIdentity")]
        live = Application(obj, home)
        if renewals and live.skips_reconcile and not live.managed:  # It is given that long to let go.
            renewals = ["paused"]
        if renewals != self._renewals[0]:
            self._renewals = renewals, time.monotonic()
        return self._reason() if renewals and time.monotonic() - self._renewals[1] < _DEAD_AFTER else ""

    def _reason(self) -> str:
        key = self._application.key
        return f"the controller's sync of Application {key} to end; `ebbtide app terminate-op {key}` stops it"
