"""What sets have decided about their leaving Applications. Whoever marked an app, it waits for its turn."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from ebbtide.argo.application import Application
from ebbtide.argo.clusters import is_retiring
from ebbtide.argo.sets.removal import DeletionStep
from ebbtide.controller.control_plane import ControlPlane
from ebbtide.model.objects import texts

Given = Mapping[str, tuple[str, DeletionStep]]  # By Application, its UID and its turn.


class Turns:
    """With no `wake_set`, sets are another controller's, and their apps are like any other."""

    def __init__(
        self, control: ControlPlane, wake: Callable[[str], None], wake_set: Callable[[str], None] | None
    ) -> None:
        self._control, self._wake, self._wake_set = control, wake, wake_set
        self._given: dict[str, Given] = {}
        self._asked: set[str] = set()

    def give(self, appset: str, turns: Given) -> None:
        earlier = self._given.pop(appset, {})
        if turns:
            self._given[appset] = turns
        changed = {name for name in {*earlier, *turns} if _gist(earlier.get(name)) != _gist(turns.get(name))}
        for name in changed | self._control.dependants_of(changed):
            self._wake(name)

    def is_known(self, application: Application) -> bool:
        """False for a marked app that its set has yet to place. The set is told, and will wake it."""
        if (
            self._wake_set
            and application.deleting
            and self._run_by(application)
            and not self._own(application)
        ):
            self._asked.add(application.set_name)
            self._wake_set(application.set_name)
            return False
        return True

    def is_rolled_out(self, application: Application) -> bool:
        """Its set says when it syncs. Older CRDs of Argo CD's drop the field that would say so."""
        appset = self._control.set_of(application)
        return bool(appset and appset.strategy.rolling)

    def take_question(self, appset: str) -> bool:
        """Whether an app has asked for its turn since the last call."""
        asked = appset in self._asked
        self._asked.discard(appset)
        return asked

    def of(self, application: Application) -> DeletionStep | None:
        """An app that another waits for, since it depends on that one, cannot also wait for its own step."""
        turn = self._own(application)
        if turn and turn.after and not turn.last and application.depends_on:
            for dependency in filter(
                None, map(self._control.application, self._control.reached_from(application))
            ):
                if dependency.deleting and (self._own(dependency) or DeletionStep()).has_come:
                    return replace(turn, after=())
        return turn

    def goes_last(self, application: Application) -> bool:
        return (self._own(application) or DeletionStep()).last

    def doomed_by(self, name: str) -> list[str]:
        application = self._control.application(name)
        return [f"ApplicationSet {application.set_name}"] if application and self._own(application) else []

    def is_coming(self, application: Application) -> bool:
        """Whether a generated app is about to join a teardown, even if its set has not heard yet."""
        appset = self._control.set_of(application)
        if not appset or "DeletionError" in texts(application.obj, "status.conditions.type"):
            return False
        retiring = appset.may_delete and is_retiring(self._control.secret_of(application))
        return bool(retiring or application.deleting or self._own(application))

    def _run_by(self, application: Application) -> bool:
        appset = self._control.set_of(application)
        return bool(appset and (appset.deleting or not appset.dry_run))

    def _own(self, application: Application) -> DeletionStep | None:
        uid, turn = self._given.get(application.set_name, {}).get(application.name, ("", None))
        return turn if uid == application.uid else None


def _gist(given: tuple[str, DeletionStep] | None) -> object:
    """Those that it waits for dwindle, which is no news until the last has gone."""
    return given and (given[0], bool(given[1].after), replace(given[1], after=()))
