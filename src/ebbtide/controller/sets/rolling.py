"""Carrying out a RollingSync."""

import asyncio
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass

from ebbtide.argo.application import Application
from ebbtide.argo.sets import rollout
from ebbtide.argo.sets.applicationset import ApplicationSet
from ebbtide.argo.sets.rollout import Entry, Stage
from ebbtide.argo.status import is_current, listed
from ebbtide.controller.clock import Clock
from ebbtide.controller.refreshes.states import AppStates
from ebbtide.controller.resolving import Resolver
from ebbtide.controller.store import Store
from ebbtide.controller.syncs.dependencies import request_refresh
from ebbtide.model.errors import EbbtideError
from ebbtide.model.objects import Obj, dig
from ebbtide.tasks import gather

_PATIENCE = 15.0  # Seconds for the repositories to answer.


@dataclass
class Roller:
    resolver: Resolver
    store: Store
    states: AppStates
    clock: Clock

    async def advance(
        self, appset: ApplicationSet, wanted: Mapping[str, Obj], outdated: Set[str]
    ) -> tuple[list[Entry], str]:
        """The entries to store, and what holds the next step back, if that is not plain from them."""
        applications, now = self.resolver.control.applications, self.clock.timestamp()
        live = {name: app for name in wanted if (app := applications.get(appset.key_of(name)))}
        entries = rollout.standing(appset.obj, appset.strategy, wanted, live, outdated, now)
        due = {entry.name: entry for entry in rollout.due(appset.strategy, entries, live)}
        earlier = [entry for entry in entries if 0 < entry.step < rollout.current_step(entries)]
        if due and earlier and (held := await self._behind([*earlier, *due.values()], live)):
            return entries, held
        return [rollout.pending(entry, now) if entry.name in due else entry for entry in entries], ""

    async def request_syncs(self, appset: ApplicationSet, entries: Sequence[Entry]) -> None:
        """After the entries are stored, so that a restart neither forgets a sync nor exceeds maxUpdate."""

        async def request(entry: Entry, application: Application) -> None:
            def edit(obj: Obj) -> None:
                current = Application(obj, application.control_namespace)
                if _awaits_request(entry, current):
                    obj["operation"] = rollout.operation(entry, current)

            await self.store.update(application, edit)

        applications = self.resolver.control.applications
        pairs = (
            (each, applications.get(appset.key_of(each.name)))
            for each in entries
            if each.stage is Stage.PENDING
        )
        await gather(request(entry, app) for entry, app in pairs if app and _awaits_request(entry, app))

    async def _behind(self, entries: Sequence[Entry], live: Mapping[str, Application]) -> str:
        """One commit changes them all, and health left over from the revision before it proves nothing."""
        began = self.clock.monotonic()

        async def check(entry: Entry) -> str:
            application = live[entry.name]
            try:
                resolved = await self.resolver.resolve(application)
                revisions = await resolved.revisions(application.sources, self.clock.monotonic() - began)
            except EbbtideError as error:
                return f"Application {entry.name} cannot be checked: {error}"
            if tuple(revisions) == entry.revisions:
                return ""
            await request_refresh(self.states, self.store, application, began)
            return f"Application {entry.name} has yet to catch up with its source"

        try:
            async with asyncio.timeout(_PATIENCE):
                return next(filter(None, await gather(map(check, entries))), "")
        except TimeoutError:
            return "the repositories of the earlier steps do not answer"


def _awaits_request(entry: Entry, application: Application) -> bool:
    busy = application.deleting or application.obj.get("operation") or rollout.has_begun(entry, application)
    revisions = tuple(listed(dig(application.obj, "status.sync"), "revision"))
    return not busy and is_current(application) and revisions == entry.revisions
