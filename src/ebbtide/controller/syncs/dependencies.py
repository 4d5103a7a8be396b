"""`ebbtide.dev/depends-on` between Applications."""

from ebbtide.argo.application import DEPENDS_ON, Application
from ebbtide.argo.status import is_current, listed
from ebbtide.controller.commons import Commons
from ebbtide.model.errors import EbbtideError
from ebbtide.model.objects import dig, text


async def unmet(commons: Commons, application: Application) -> str:
    """Why the Application may not sync yet, or the empty string."""
    if application.name in commons.control.reached_from(application):
        return f"{DEPENDS_ON} forms a cycle through {', '.join(application.depends_on)}"
    for name in application.depends_on:
        if reason := await _unready(commons, name):
            return f"it depends on Application {name}, which {reason}"
    return ""


async def _unready(commons: Commons, name: str) -> str:
    dependency = await commons.store.read(name)
    if dependency is None or dependency.deleting:
        return "is being deleted" if dependency else "does not exist"
    sync, health = text(dependency.obj, "status.sync.status"), text(dependency.obj, "status.health.status")
    if dependency.obj.get("operation") or not is_current(dependency):
        return "has yet to finish syncing"
    if (sync, health) != ("Synced", "Healthy"):
        return f"is {sync} and {health}"
    # One commit may change both, and the dependency may not have heard of it yet.
    try:
        revisions = await (await commons.resolved(dependency)).resolve(dependency.sources, 0)
    except EbbtideError as error:
        return f"cannot be checked: {error}"
    if revisions != listed(dig(dependency.obj, "status.sync"), "revision"):
        commons.wake(name, 0)
        return "has yet to catch up with its source"
    return ""
