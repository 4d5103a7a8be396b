"""Taking a set's Applications away: who is given up, who is handed over, and who is marked."""

from collections.abc import Callable, Mapping, Set
from dataclasses import dataclass, field

from ebbtide.argo.application import (
    HOOK_FINALIZERS,
    RESOURCE,
    RESOURCES_FINALIZER,
    RESOURCES_FINALIZERS,
    Application,
)
from ebbtide.argo.clusters import is_abandoned
from ebbtide.argo.sets.applicationset import ApplicationSet
from ebbtide.argo.sets.removal import DeletionStep, recorded_losses, turns
from ebbtide.argo.sets.updating import disown, drop_finalizers
from ebbtide.controller.commons import Commons
from ebbtide.controller.deletions.farewell import holds_the_controller
from ebbtide.controller.deletions.options import deletion_options
from ebbtide.controller.mirror import Lean
from ebbtide.controller.sets.choosing import Choice
from ebbtide.engine.reader import gather
from ebbtide.model.objects import Obj, tables, terminating, text, uid_of
from ebbtide.model.options import Options
from ebbtide.model.refs import some


@dataclass(frozen=True)
class Progress:
    turns: Mapping[str, DeletionStep] = field(default_factory=dict)
    remaining: int = 0  # Of all the set's Applications, by a live read.


class Removing:
    """`heir_of` gives another set that now generates an Application of that name."""

    def __init__(self, commons: Commons, heir_of: Callable[[str], ApplicationSet | None]) -> None:
        self._commons, self._control, self._store, self._heir_of = (
            commons,
            commons.control,
            commons.store,
            heir_of,
        )
        self._seen: dict[str, Obj] = {}  # All that have left, or are leaving, in this teardown.

    async def owned(self, appset: ApplicationSet) -> dict[str, Obj]:
        """Their metadata, read live: a copy that lags could open a gate early."""
        found = await self._control.client.list(
            RESOURCE, self._control.namespace, metadata_only=True, keep=Lean()
        )
        return {text(obj, "metadata.name"): obj for obj in found if appset.owns(obj)}

    def rest(self, name: str) -> None:
        self._seen = {}
        self._commons.turns.give(name, {})

    async def disown_all(self, appset: ApplicationSet) -> None:
        self.rest(appset.name)
        await gather(self._hand_over(appset, obj, None) for obj in (await self.owned(appset)).values())

    async def advance(
        self, appset: ApplicationSet, owned: Mapping[str, Obj], choice: Choice, held: str = ""
    ) -> Progress:
        """Any app that is marked already has a place too. While `held` says why, none has its turn."""
        going, paused = choice.going & owned.keys(), choice.going if held else choice.paused
        unmarked = {name for name in going if not terminating(owned[name])}
        # Handing an app over deletes nothing, so that waits for no confirmation.
        waiting = {name for name in choice.losses.unconfirmed & owned.keys() if not terminating(owned[name])}
        heirs = {name: heir for name in unmarked | waiting if (heir := self._heir_of(name))}
        await gather(self._hand_over(appset, owned[name], heir) for name, heir in heirs.items())
        leaving = {n: obj for n, obj in owned.items() if n not in heirs and (n in going or terminating(obj))}
        given = dict.fromkeys(leaving, DeletionStep(held=held)) if held else self._turns(appset, leaving)
        # Kubernetes may have marked an app that another set wants. That set will make it again.
        whole = choice.abandoned | {name for name in going - unmarked if self._heir_of(name)}
        dropped = {
            name: self._finalizers_to_drop(appset, name, name in whole)
            for name in going - heirs.keys() - paused
        }
        await gather(self._spare(leaving[name], names) for name, names in dropped.items() if names)
        due = [name for name in unmarked - paused if name in given and given[name].has_come]
        await gather(
            self._store.delete(Application(leaving[name], self._control.namespace)) for name in sorted(due)
        )
        if due:
            self._store.announce_soon(appset, "Deleted", f"deleting Application {some(sorted(due))}")
        self._commons.turns.give(appset.name, {name: (uid_of(leaving[name]), given[name]) for name in given})
        for name in due:  # Its own event may be lost.
            self._commons.wake(name)
        return Progress(given, len(owned) - len(heirs))

    def follow(self, appset: ApplicationSet, owned: Mapping[str, Obj]) -> None:
        """As `advance`, in a replica that leaves the writes to the leader, and so waits for its word."""
        decided = recorded_losses(appset).going
        going = owned.keys() if appset.deleting and not appset.keeps_its_applications else decided
        leaving = {name: obj for name, obj in owned.items() if name in going or terminating(obj)}
        given = self._turns(appset, leaving)
        for name in going & leaving.keys():
            if name not in decided or self._finalizers_to_drop(appset, name, False):
                given[name] = DeletionStep(held="waiting for the replica that leads")
        self._commons.turns.give(appset.name, {name: (uid_of(leaving[name]), given[name]) for name in given})

    def _turns(self, appset: ApplicationSet, leaving: Mapping[str, Obj]) -> dict[str, DeletionStep]:
        self._seen = {**self._seen, **leaving} if leaving else {}
        gone = {name: obj for name, obj in self._seen.items() if name not in leaving}
        return turns_in(self._commons, appset, leaving, gone)

    def _finalizers_to_drop(self, appset: ApplicationSet, name: str, all_of_them: bool) -> Set[str]:
        application = self._control.application(name)
        if application is None:
            return set()
        if all_of_them or is_abandoned(self._control.secret_of(application)):
            return {*RESOURCES_FINALIZERS, *HOOK_FINALIZERS}.intersection(application.finalizers)
        # The policy may be newer than the app, whose last update then gave it the finalizer.
        preserved = appset.preserves_resources and RESOURCES_FINALIZER not in str(appset.obj["spec"])
        return set(RESOURCES_FINALIZERS).intersection(application.finalizers if preserved else ())

    async def _spare(self, obj: Obj, finalizers: Set[str]) -> None:
        application = Application(obj, self._control.namespace)
        await self._store.update(application, lambda live: drop_finalizers(live, finalizers))

    async def _hand_over(self, appset: ApplicationSet, obj: Obj, heir: ApplicationSet | None) -> None:
        def edit(live: Obj) -> None:
            if appset.owns(live):
                disown(live, appset.uid)
                owners = tables(live, "metadata.ownerReferences")
                live["metadata"]["ownerReferences"] = owners + ([heir.owner_reference] if heir else [])

        application = Application(obj, self._control.namespace)
        await self._store.update(application, edit)
        self._commons.wake(application.name)
        said = f"handed over to {heir}" if heir else "left without a set"
        self._store.announce_soon(appset, "Released", f"Application {application.name} is {said}")


def turns_in(
    commons: Commons, appset: ApplicationSet, leaving: Mapping[str, Obj], gone: Mapping[str, Obj]
) -> dict[str, DeletionStep]:
    control = commons.control
    own = next(
        (app for app in map(control.application, leaving) if app and holds_the_controller(control, app)), None
    )
    if own is None:
        return turns(appset.strategy, leaving, gone)
    others = {name: obj for name, obj in leaving.items() if name != own.name}
    return turns(appset.strategy, others, gone) | {own.name: _last_turn(commons, appset, own, others.keys())}


def _last_turn(
    commons: Commons, appset: ApplicationSet, own: Application, siblings: Set[str]
) -> DeletionStep:
    """Nothing would finalize an Application that outlived the controller."""
    others = {name: obj for name, obj in commons.control.applications.items() if name != own.name}
    going = {
        *siblings,
        *(name for name, obj in others.items() if terminating(obj) or commons.doomed_by(name)),
    }
    held, options = "; ".join(appset.strategy.deletion_problems), deletion_options(commons.control, own)
    if (staying := sorted(others.keys() - going)) and not Options.parse(options).on("AllowStranding"):
        held = (
            f"it holds the controller, which Application {some(staying)} still needs; "
            "delete that first, or set AllowStranding=true"
        )
    return DeletionStep(len(appset.strategy.deletion_steps) + 1, tuple(sorted(going)), held, last=True)
