"""What the other Applications want of a cluster, so that an object can move from one to another."""

from collections.abc import Callable, Set

from ebbtide.argo.application import Application
from ebbtide.argo.status import has_been_compared
from ebbtide.controller.control_plane import ControlPlane
from ebbtide.controller.deletions.pending import PendingDeletions
from ebbtide.model.policy import Neighbours
from ebbtide.model.refs import Ref
from ebbtide.model.tracking import application_key


class ListedNeighbours(Neighbours):
    """As their statuses list it, which outlasts a restart and a source that fails.

    `is_near` says whether an Application deploys to the same cluster, and `takes` whether it is run here.
    """

    def __init__(
        self,
        control: ControlPlane,
        pending: PendingDeletions,
        own_key: str,
        is_near: Callable[[Application], bool],
        takes: Callable[[Application], bool],
    ) -> None:
        self._applications, self._pending, self._own_key = control.applications, pending, own_key
        self._is_near, self._takes, self._may_want = is_near, takes, control.may_want

    def exists(self, instance: str) -> bool:
        return application_key(instance) in self._applications

    def wanted_by(self, instance: str) -> Set[Ref] | None:
        """An Application that is leaving wants nothing, so another may take its objects at once."""
        other = self._applications.get(application_key(instance))
        if other is None or not self._takes(other):
            return None
        if self._pending.is_leaving(other):
            return frozenset()
        compared = has_been_compared(other)
        return self._applications.wanted_by(other.key) if compared and self._is_near(other) else None

    def wanting(self, ref: Ref) -> str:
        for key in sorted(self._applications.wanting(ref) - {self._own_key}):
            other = self._applications[key]
            if self._is_near(other) and not self._pending.is_leaving(other) and self._may_want(other, ref):
                return other.instance
        return ""
