"""Health and ignored differences, as argocd-cm and the Application say."""

from collections.abc import Callable

from ebbtide.argo.application import RESOURCE, SET_RESOURCE, Application
from ebbtide.argo.scripts import Scripts
from ebbtide.argo.settings import Settings
from ebbtide.argo.status import is_current
from ebbtide.engine.judge import Judge
from ebbtide.health import Health, State
from ebbtide.model.objects import Obj, kind_of, terminating, text
from ebbtide.model.refs import Kind, Ref

_OURS = (RESOURCE.kind, SET_RESOURCE.kind)


class ScriptedJudge(Judge):
    """`serves` says whether this controller runs the Applications in a namespace of the destination."""

    def __init__(
        self, scripts: Scripts, settings: Settings, application: Application, serves: Callable[[str], bool]
    ) -> None:
        self._scripts, self._settings, self._application = scripts, settings, application
        self._serves = serves

    def overrides(self, kind: Kind) -> bool:
        return kind in _OURS or self._scripts.has_check(self._settings, kind)

    async def health(self, obj: Obj) -> Health | None:
        if (kind := kind_of(obj)) not in _OURS or self._scripts.has_check(self._settings, kind):
            return await self._scripts.health(self._settings, obj)
        if kind == SET_RESOURCE.kind:
            return _set_health(obj)
        child = Application(obj, self._application.control_namespace)
        # An Application cannot wait for itself, nor for a child that perhaps nobody reconciles.
        elsewhere = not self._serves(child.namespace)
        unattended = (child.skips_reconcile and not child.managed) or (elsewhere and not is_current(child))
        return None if unattended or child.uid == self._application.uid else _child_health(child)

    async def ignored(self, ref: Ref, body: Obj) -> list[list[str | int]]:
        expressions = self._settings.jq_expressions(self._application, ref)
        return await self._scripts.paths(expressions, body) if expressions else []


def _set_health(obj: Obj) -> Health | None:
    """With no status it has no health, since perhaps nobody reconciles it."""
    state = text(obj, "status.health.status")
    if terminating(obj):
        return Health(State.PROGRESSING, "it is being deleted")
    return Health(State(state), text(obj, "status.health.message")) if state in list(State) else None


def _child_health(child: Application) -> Health | None:
    """A child counts once it has caught up with its own spec, so that a parent's waves order its children."""
    state, sync = text(child.obj, "status.health.status"), text(child.obj, "status.sync.status")
    if terminating(child.obj):
        return Health(State.PROGRESSING, "it is being deleted")
    if not is_current(child) or child.obj.get("operation"):
        return Health(State.PROGRESSING, "it has yet to finish syncing")
    absent = state in (State.MISSING, State.UNKNOWN, "")
    if absent and not child.automated:
        return None  # It waits for a person.
    if absent or (child.automated and sync != "Synced" and state == State.HEALTHY):
        return Health(State.PROGRESSING, f"it is {sync} and {state}")
    return Health(State(state) if state in list(State) else State.UNKNOWN, f"it is {state}")
