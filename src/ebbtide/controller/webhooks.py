"""From a git host's webhook to refreshes."""

import logging
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

from ebbtide.argo.application import REFRESH, RESOURCE, SET_RESOURCE
from ebbtide.argo.pushes import Push, Rejected, event_of
from ebbtide.argo.sets.applicationset import SET_REFRESH
from ebbtide.argo.sets.generation import concerns
from ebbtide.controller.applications import REVISION_FIELDS
from ebbtide.controller.control_plane import ControlPlane
from ebbtide.controller.refreshes.states import AppStates
from ebbtide.controller.scope import Scope
from ebbtide.controller.sets.states import SetStates
from ebbtide.controller.store import MANAGER
from ebbtide.model.discovery import Resource
from ebbtide.model.errors import ClusterError
from ebbtide.model.objects import text
from ebbtide.sources.remote import Repositories
from ebbtide.tasks import gather

log = logging.getLogger("ebbtide")


@dataclass
class Webhooks:
    control: ControlPlane
    scope: Scope
    repositories: Repositories
    states: AppStates
    sets: SetStates

    async def receive(self, headers: Mapping[str, str], body: bytes) -> int:
        """The HTTP status with which to answer. What another replica has is asked for by an annotation."""
        try:
            event = event_of(headers, body, self.control.webhook_secrets)
        except Rejected as error:
            log.warning("a webhook was rejected: %s", error)
            return 401
        now, elsewhere = self.states.clock.monotonic(), list[tuple[Resource, str, str, str]]()
        verdicts: dict[tuple[str, ...], bool] = {}  # A set's thousand apps follow one branch.
        for key, application in self.control.applications.items() if isinstance(event, Push) else ():
            for source in application.sources:
                what = tuple(text(source, name) for name in REVISION_FIELDS)
                if what not in verdicts:
                    verdicts[what] = isinstance(event, Push) and event.concerns(source)
                    if verdicts[what]:
                        self.repositories.forget(what[0])
                if verdicts[what] and self.scope.answers_for(application):
                    self.states.request(key, now)
                elif verdicts[what] and self.scope.is_ebbtides(application) and not application.refresh:
                    elsewhere.append((RESOURCE, key, REFRESH, "normal"))
        for key, appset in self.control.sets.items() if event else ():
            if event and concerns(appset.obj, event):
                self.sets.regenerate(key, 0)
                elsewhere += [] if self.scope.leads else [(SET_RESOURCE, key, SET_REFRESH, "true")]
        await gather(self._annotate(*each) for each in set(elsewhere) if not self.scope.read_only)
        return 200

    async def _annotate(self, resource: Resource, key: str, annotation: str, value: str) -> None:
        patch = {"metadata": {"annotations": {annotation: value}}}
        with suppress(ClusterError):  # It is polled too.
            await self.control.client.patch(resource, *self.control.address(key), patch, manager=MANAGER)
