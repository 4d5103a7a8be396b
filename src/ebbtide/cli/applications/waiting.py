"""Waiting for the controller, without believing status that is older than the question."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from ebbtide.argo.application import REFRESH, SKIP_RECONCILE
from ebbtide.cli.applications import reading
from ebbtide.cli.applications.flags import Pattern
from ebbtide.cli.applications.following import Followed, Gone
from ebbtide.model.applications import listed_ref
from ebbtide.model.errors import ApiError, EbbtideError
from ebbtide.model.objects import Obj, annotation, dig, table, tables, terminating, text

Tell = Callable[[Followed], None]


@dataclass(frozen=True)
class Until:
    sync: bool
    operation: bool
    healths: tuple[str, ...]  # Any one of these states will do.
    resources: Sequence[Pattern]

    @classmethod
    def of(
        cls,
        sync: bool,
        health: bool,
        operation: bool,
        suspended: bool,
        degraded: bool,
        resources: Sequence[Pattern],
    ) -> "Until":
        if not (sync or health or operation or suspended or degraded):
            sync = health = operation = True
        healths = {"Healthy": health, "Suspended": suspended, "Degraded": degraded}
        return cls(sync, operation, tuple(name for name, wanted in healths.items() if wanted), resources)

    def states(self, app: Obj) -> dict[str, tuple[str, str]]:
        """The sync status and health of what is waited for. An object of a kind with no health is Healthy."""
        if not self.resources:
            return {"it": (text(app, "status.sync.status"), text(app, "status.health.status"))}
        unstated = "Healthy" if _stores_health(app) else text(app, "status.health.status")
        return {
            str(listed_ref(each)): (text(each, "status"), text(each, "health.status") or unstated)
            for each in reading.selected(app, self.resources)
        }

    def unmet(self, app: Obj) -> str:
        if self.resources and set(self.healths) - {"Healthy"} and not _stores_health(app):
            raise EbbtideError(
                "Argo CD keeps its objects' health to itself: leave out --resource, "
                "or set controller.resource.health.persist in argocd-cmd-params-cm"
            )
        states = self.states(app)
        # Healthy and Synced are what an operation is about to change, while it can itself be held up by
        # something Suspended or Degraded.
        held_up = any(health != "Healthy" and health in self.healths for _, health in states.values())
        if reading.busy(app) and (self.operation or not held_up):
            return _pending(app)
        for name, (sync, health) in states.items():
            if self.sync and sync != "Synced":
                return f"{name} to be Synced, not {sync or 'Unknown'}"
            if self.healths and health not in self.healths:
                return f"{name} to be {' or '.join(self.healths)}, not {health or 'Unknown'}"
        return "" if states else "an object that matches --resource"


async def refresh(app: Followed, hard: bool = False) -> None:
    """Returns when the controller has compared it again, or never will."""

    def request(obj: Obj) -> Obj:
        wanted = "hard" if hard or annotation(obj, REFRESH) == "hard" else "normal"
        return {} if terminating(obj) else {"metadata": {"annotations": {REFRESH: wanted}}}

    await app.change(request)
    app.awaited = "the controller to refresh it"
    while annotation(app.obj, REFRESH) and not terminating(app.obj):
        await app.advance()


async def started(app: Followed, tell: Tell) -> None:
    """Returns once no operation is merely requested."""
    while reading.busy(app.obj) and not (reading.running(app.obj) or terminating(app.obj)):
        app.awaited = _pending(app.obj)
        tell(app)
        await app.advance()


async def outcome(app: Followed, tell: Tell) -> Obj:
    """The final state of the operation that has just been requested."""
    while reading.busy(app.obj) and not dig(app.obj, "status.operationState.operation.initiatedBy.automated"):
        app.awaited = _pending(app.obj)
        tell(app)
        await app.advance()
    state = table(app.obj, "status.operationState")
    if not state or dig(state, "operation.initiatedBy.automated"):
        raise EbbtideError("the operation was withdrawn or replaced before its result could be seen")
    return state


async def until(app: Followed, wanted: Until, tell: Tell) -> None:
    healths = _healths(app.obj, wanted)
    vouched: object = None  # What a refresh has shown the status to be about.
    may_refresh = True
    while True:
        tell(app)
        before, healths = healths, _healths(app.obj, wanted)
        if "Healthy" in wanted.healths and "Degraded" not in wanted.healths:
            for name, health in healths.items():
                if health == "Degraded" and before.get(name, "") not in ("", "Unknown", "Degraded"):
                    raise EbbtideError(f"{name} turned from {before[name]} to Degraded")
        subject = (app.obj.get("spec"), table(app.obj, "status.operationState"))
        unmet = wanted.unmet(app.obj)
        if not unmet and subject != vouched and _in_doubt(app.obj, may_refresh):
            if may_refresh and not terminating(app.obj):
                try:
                    await refresh(app)
                    vouched = subject
                except ApiError as error:
                    if error.code != 403:
                        raise
                    may_refresh = False
                continue
            unmet = "the controller to compare it again"
        if not unmet and not annotation(app.obj, REFRESH):
            return
        app.awaited = unmet or "the controller to refresh it"
        await app.advance()


async def gone(app: Followed, tell: Tell) -> None:
    with suppress(Gone):
        while True:
            blockers = [text(each, "message") for each in tables(app.obj, "status.conditions")]
            app.awaited = "; ".join(["it to go", *blockers])
            tell(app)
            await app.advance()


def _stores_health(app: Obj) -> bool:
    """By default Argo CD does not, and only a Healthy app then shows that one of its objects is."""
    return text(app, "status.resourceHealthSource") != "appTree"


def _pending(app: Obj) -> str:
    application = reading.view(app)
    if application.pause_message:
        return f"the operation to go on; {application.pause_message}"
    if application.skips_reconcile and not application.managed:
        return f"a controller to take the operation up; none does while the app has {SKIP_RECONCILE}"
    if not reading.running(app):
        return "a controller to start the operation"
    return "; ".join(filter(None, ("the operation to end", text(app, "status.operationState.message"))))


def _in_doubt(app: Obj, strictly: bool) -> bool:
    """Times are in whole seconds, so equal ones do not say whether the comparison followed the sync."""
    if reading.busy(app):
        return False
    compared = reading.time(app, "status.reconciledAt")
    finished = reading.time(app, "status.operationState.finishedAt")
    wrote = finished != reading.NEVER and not dig(app, "status.operationState.operation.sync.dryRun")
    return not reading.compared_to_spec(app) or (
        wrote and (compared <= finished if strictly else compared < finished)
    )


def _healths(app: Obj, wanted: Until) -> dict[str, str]:
    objects = {
        str(listed_ref(each)): text(each, "health.status") for each in reading.selected(app, wanted.resources)
    }
    return objects if wanted.resources else objects | {"it": text(app, "status.health.status")}
