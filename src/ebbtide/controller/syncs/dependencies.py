"""What a sync waits for in other Applications: `ebbtide.dev/depends-on`, and those on the same branch."""

import asyncio

from ebbtide.argo.application import DEPENDS_ON, REFRESH, Application
from ebbtide.argo.status import is_current, listed
from ebbtide.controller.applications import branch_of
from ebbtide.controller.refreshes.states import AppStates
from ebbtide.controller.refreshes.status import Target
from ebbtide.controller.resolving import Resolver
from ebbtide.controller.store import Store
from ebbtide.model.errors import EbbtideError
from ebbtide.model.objects import Obj, dig, text

_RECHECK, _RECHECK_PER_APP = 0.01, 0.0001  # Seconds.


async def request_refresh(states: AppStates, store: Store, application: Application, since: float) -> None:
    """At revisions that are no older than `since`. Another replica is asked through the annotation."""

    def edit(obj: Obj) -> None:
        obj["metadata"].setdefault("annotations", {}).setdefault(REFRESH, "normal")

    if states.get(application.key):
        states.request(application.key, since)
    elif application.managed or not application.skips_reconcile:
        await store.update(application, edit)


async def unmet(resolver: Resolver, store: Store, states: AppStates, application: Application) -> str:
    """Why the Application may not sync yet, or the empty string."""
    if application.key in resolver.control.applications.dependencies(application):
        return f"{DEPENDS_ON} forms a cycle through {', '.join(application.depends_on)}"
    for name, key in zip(application.depends_on, application.dependencies, strict=True):
        if reason := await _unready(resolver, store, states, await store.read(key)):
            return f"it depends on Application {name}, which {reason}"
    return ""


async def _unready(
    resolver: Resolver, store: Store, states: AppStates, dependency: Application | None
) -> str:
    if dependency is None or dependency.deleting:
        return "is being deleted" if dependency else "does not exist"
    sync, health = text(dependency.obj, "status.sync.status"), text(dependency.obj, "status.health.status")
    if dependency.obj.get("operation") or not is_current(dependency):
        return "has yet to finish syncing"
    if (sync, health) != ("Synced", "Healthy"):
        return f"is {sync} and {health}"
    # One commit may change both, and the dependency may not have heard of it yet.
    since = states.clock.monotonic()
    try:
        revisions = await (await resolver.resolve(dependency)).revisions(dependency.sources, 0)
    except EbbtideError as error:
        return f"cannot be checked: {error}"
    if revisions != listed(dig(dependency.obj, "status.sync"), "revision"):
        await request_refresh(states, store, dependency, since)
        return "has yet to catch up with its source"
    return ""


async def catch_up(resolver: Resolver, states: AppStates, key: str, target: Target) -> bool:
    """Have the others on its branches see the same commits. False if they all had."""
    applications, since = resolver.control.applications, states.clock.monotonic()

    def is_behind(other: str) -> bool:
        """One that has fetched since, and still differs, has seen a later commit."""
        state, application = states.get(other), applications.get(other)
        staying = application and not resolver.pending.is_leaving(application)
        return bool(state and staying and other != key and state.fetched_at < since)

    def differing() -> list[str]:
        pairs = zip(map(branch_of, target[0]), target[1], strict=False)
        return list(
            filter(is_behind, set[str]().union(*(applications.at_other_revisions(*p) for p in pairs)))
        )

    late = differing()
    for other in late:
        states.request(other, since)
    while waiting := differing() if late else ():
        await asyncio.sleep(_RECHECK + _RECHECK_PER_APP * len(waiting))
        for other in set(waiting).difference(late):
            late.append(other)
            states.request(other, since)
    return bool(late)
