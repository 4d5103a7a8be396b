"""Letting a set's Applications go: who is handed over, whose objects stay, and who may be marked."""

from collections.abc import Mapping, Set
from dataclasses import dataclass

from ebbtide.argo.application import (
    HOOK_FINALIZERS,
    RESOURCE,
    RESOURCES_FINALIZERS,
    Application,
)
from ebbtide.argo.clusters import is_abandoned
from ebbtide.argo.sets.applicationset import ApplicationSet
from ebbtide.argo.sets.removal import DeletionStep, recorded_losses
from ebbtide.argo.sets.updating import disown, drop_finalizers
from ebbtide.controller.control_plane import ControlPlane
from ebbtide.controller.deletions.pending import PendingDeletions, SetRemoval
from ebbtide.controller.deletions.schedule import Schedule
from ebbtide.controller.recorder import Recorder
from ebbtide.controller.sets.choosing import Choice
from ebbtide.controller.sets.states import SetStates
from ebbtide.controller.store import Store
from ebbtide.model.objects import Obj, drop_managed_fields, tables
from ebbtide.tasks import gather

Owned = Mapping[str, Application]  # By name.


@dataclass
class Remover:
    control: ControlPlane
    store: Store
    recorder: Recorder
    sets: SetStates
    pending: PendingDeletions
    schedule: Schedule

    async def confirmed_owned(self, appset: ApplicationSet) -> Owned:
        """Read live, since the set's own finalizer goes when there are none."""
        control = self.control
        found = await control.client.list(
            RESOURCE, appset.namespace, metadata_only=True, keep=drop_managed_fields
        )
        return {
            app.name: app
            for obj in found
            if appset.owns(obj) and (app := Application(obj, control.namespace))
        }

    def steps(self, owned: Owned) -> dict[str, DeletionStep]:
        """By name, as of the latest deletion order."""
        positions = ((name, self.schedule.positions.get(app.key)) for name, app in owned.items())
        return {name: position.step for name, position in positions if position and position.step}

    def awaiting_others(self, owned: Owned) -> set[str]:
        positions, blocked = self.schedule.positions, self.schedule.awaiting_others
        return {
            n
            for n, app in owned.items()
            if app.key in blocked or (app.key in positions and positions[app.key].waiting)
        }

    def rest(self, key: str) -> None:
        self.pending.set_removal(key, None)

    async def disown_all(self, appset: ApplicationSet) -> None:
        self.rest(appset.key)
        await gather(
            self._hand_over(appset, app, None) for app in (await self.confirmed_owned(appset)).values()
        )

    async def let_go(self, appset: ApplicationSet, owned: Owned, choice: Choice, held: str = "") -> None:
        """Any app that is marked already leaves too. While `held` says why, none may begin."""
        going, paused = choice.going & owned.keys(), choice.going if held else choice.paused
        # Handing an app over deletes nothing, so that waits for no confirmation.
        lost = going | (choice.losses.unconfirmed & owned.keys())
        successors = {
            name: found for name in lost if (found := self.sets.successor(owned[name].key, appset.key))
        }
        handed = {name for name in successors if not owned[name].deleting}
        await gather(self._hand_over(appset, owned[name], successors[name]) for name in handed)
        # Kubernetes may have marked an app that another set wants. That set will make it again.
        whole = choice.abandoned | successors.keys()
        spared = (
            (owned[n], self._finalizers_to_drop(appset, owned[n], n in whole))
            for n in going - handed - paused
        )
        await gather(self._drop(application, names) for application, names in spared if names)
        leaving = [
            app for name, app in owned.items() if name not in handed and (name in going or app.deleting)
        ]
        markable = {owned[name].key for name in going - handed - paused}
        self._publish(appset, leaving, markable, {app.key: held for app in leaving if held})

    def follow(self, appset: ApplicationSet, owned: Owned) -> None:
        """As `let_go`, in a replica that leaves the writes to the leader, and so waits for its word."""
        decided = recorded_losses(appset).going
        going = owned.keys() if appset.deleting and not appset.keeps_its_applications else decided
        held = {
            app.key: "waiting for the replica that leads"
            for name, app in owned.items()
            if name in going and (name not in decided or self._finalizers_to_drop(appset, app, False))
        }
        self._publish(
            appset, [app for name, app in owned.items() if name in going or app.deleting], set(), held
        )

    def _publish(
        self, appset: ApplicationSet, leaving: list[Application], markable: Set[str], held: Mapping[str, str]
    ) -> None:
        now, earlier = (
            {app.key: {"metadata": app.obj["metadata"]} for app in leaving},
            self.pending.by_set.get(appset.key),
        )
        gone = (
            {key: obj for key, obj in {**earlier.gone, **earlier.leaving}.items() if key not in now}
            if earlier
            else {}
        )
        self.pending.set_removal(appset.key, SetRemoval(appset, now, gone, markable, held) if now else None)

    def _finalizers_to_drop(
        self, appset: ApplicationSet, application: Application, all_of_them: bool
    ) -> Set[str]:
        if all_of_them or is_abandoned(self.control.secret_of(application)):
            return {*RESOURCES_FINALIZERS, *HOOK_FINALIZERS}.intersection(application.finalizers)
        # The policy may be newer than the app, whose last update then gave it the finalizer.
        return {*RESOURCES_FINALIZERS} & {*application.finalizers} if appset.leaves_objects_behind else set()

    async def _drop(self, application: Application, finalizers: Set[str]) -> None:
        await self.store.update(application, lambda live: drop_finalizers(live, finalizers))

    async def _hand_over(
        self, appset: ApplicationSet, application: Application, successor: ApplicationSet | None
    ) -> None:
        def edit(live: Obj) -> None:
            if appset.owns(live):
                disown(live, appset.uid)
                owners = tables(live, "metadata.ownerReferences")
                live["metadata"]["ownerReferences"] = owners + (
                    [successor.owner_reference] if successor else []
                )

        await self.store.update(application, edit)
        said = f"handed over to {successor}" if successor else "left without a set"
        self.recorder.event(appset, "Released", f"Application {application.name} is {said}")
