"""Keeping the deletion order up to date, and marking the Applications whose step has come."""

from collections import defaultdict
from dataclasses import dataclass

from ebbtide.argo.application import SET_RESOURCE, Application
from ebbtide.controller.control_plane import ControlPlane
from ebbtide.controller.deletions.order import Position, deletion_order
from ebbtide.controller.deletions.pending import PendingDeletions, SetRemoval
from ebbtide.controller.deletions.schedule import Schedule
from ebbtide.controller.queue import DONE, Reconciler, Result, Work, WorkQueue
from ebbtide.controller.recorder import Recorder
from ebbtide.controller.refreshes.states import AppStates
from ebbtide.controller.scope import Scope
from ebbtide.controller.sets.states import SetStates
from ebbtide.controller.store import Store
from ebbtide.engine.reader import read
from ebbtide.model.errors import ApiError
from ebbtide.model.objects import dig
from ebbtide.model.refs import some
from ebbtide.tasks import gather

# A set's decision stands only while none of these has changed.
_PREMISES = ("metadata.uid", "metadata.deletionTimestamp", "spec")


@dataclass
class OrderReconciler(Reconciler):
    """It has one key, since steps and `depends-on` reach across clusters."""

    control: ControlPlane
    scope: Scope
    store: Store
    recorder: Recorder
    pending: PendingDeletions
    schedule: Schedule
    states: AppStates
    sets: SetStates
    queue: WorkQueue

    async def reconcile(self, name: str) -> Result:
        due = self._due(positions := self._order())
        try:
            await self._mark(due)
        finally:  # One that cannot be marked must not keep the others from their places.
            self._publish(self._order() if due else positions)
        return DONE

    def _order(self) -> dict[str, Position]:
        applications, earlier = self.control.applications, self.schedule.positions
        marked = {key: applications[key] for key in applications.deleting()}
        uncompared = self.states.uncompared
        return deletion_order(
            self.control,
            self.pending,
            marked,
            uncompared,
            None if self.scope.read_only else earlier,
            self.scope.takes,
        )

    def _due(self, positions: dict[str, Position]) -> dict[str, list[Application]]:
        """By the key of the set whose step has come, or under the empty string, for a dependency's sake."""
        applications, due = self.control.applications, defaultdict[str, list[Application]](list)
        for key, position in positions.items():
            for other in (applications[each] for each in position.marks):
                if other.key != key:
                    if self.scope.takes(applications[key]) and not self.scope.read_only:
                        due[""].append(other)
                elif key in self.pending.by_set[other.set_key].markable:
                    due[other.set_key].append(other)
        return due

    async def _mark(self, due: dict[str, list[Application]]) -> None:
        async def mark(application: Application) -> str:
            try:
                await self.store.delete(application)
            except ApiError as error:
                if error.code == 409:  # It has changed, and hearing of that enqueues this again.
                    await self.store.read(application.key)
                else:
                    refusals.append(error)
                return ""
            return application.name

        refusals: list[ApiError] = []
        for key, applications in due.items():
            removal = self.pending.by_set.get(key)
            if not key or (removal and await self._stands(removal)):
                lost = filter(self.sets.is_lost, applications) if key else applications
                marked = sorted(filter(None, await gather(map(mark, lost))))
                if removal and marked:
                    self.recorder.event(removal.appset, "Deleted", f"deleting Application {some(marked)}")
        if refusals:
            raise refusals[0]

    async def _stands(self, removal: SetRemoval) -> bool:
        appset = removal.appset
        live = await read(
            self.control.client,
            SET_RESOURCE,
            SET_RESOURCE.kind.ref(appset.namespace, appset.name),
            cached=False,
        )
        return all(dig(live, path) == dig(appset.obj, path) for path in _PREMISES)

    def _publish(self, positions: dict[str, Position]) -> None:
        applications, schedule = self.control.applications, self.schedule
        earlier, schedule.positions = schedule.positions, positions
        for key in sorted(positions.keys() | earlier.keys()):
            if positions.get(key) != earlier.get(key) and (application := applications.get(key)):
                schedule.prepared.discard(key)
                self.queue.add(Work.SYNC, key)
                self.queue.add(Work.REFRESH, key, interrupt=key not in earlier)
                if application.set_key:  # Its status names the step.
                    self.queue.add(Work.SET, application.set_key)
                if key not in earlier:  # Its objects are now free to be taken.
                    for ref in applications.wanted_by(key):
                        for other in applications.wanting(ref) & applications.contesting():
                            self.queue.add(Work.REFRESH, other)
