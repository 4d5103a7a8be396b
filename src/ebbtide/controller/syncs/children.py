"""A judge that finds a parent's child Applications on whichever cluster they deploy to."""

from collections.abc import Mapping, Sequence, Set
from contextlib import suppress

from ebbtide.argo.application import Application
from ebbtide.argo.status import is_current
from ebbtide.controller.site import Site
from ebbtide.controller.syncs.judging import ScriptedJudge
from ebbtide.kube import Client
from ebbtide.model.app import App, Sync
from ebbtide.model.applications import listed_objects
from ebbtide.model.errors import EbbtideError
from ebbtide.model.objects import Obj, ref_of
from ebbtide.model.refs import Ref
from ebbtide.plan.goals.resolve import resolve

_RECENT = 5.0  # Seconds for which a branch is taken not to have moved.


class ParentJudge(ScriptedJudge):
    def __init__(self, site: Site) -> None:
        super().__init__(site.tools.scripts, site.settings, site.application, on_hub=site.destination.is_hub)
        self._tools, self._hub = site.tools, site.tools.hub
        self._destinations = {site.destination.client: site.destination}

    async def deployed_by(self, client: Client, application: Obj) -> tuple[Client, App]:
        if not self._is_run_here(client, application):
            return await super().deployed_by(client, application)
        child = Application(application, self._hub.namespace)
        site = await Site.of(self._tools, child, leaving=True)
        self._destinations[site.destination.client] = site.destination
        return site.destination.client, site.app((), child.sync_options, {}, found=tuple(child.resources))

    async def wanted_by(
        self, client: Client, there: Client, staying: Sequence[Obj]
    ) -> Mapping[str, Set[Ref]]:
        if there not in self._destinations:
            return await super().wanted_by(client, there, staying)
        known = {name: Application(obj, self._hub.namespace) for name, obj in self._hub.applications.items()}
        coming = {
            ref_of(obj).name: Application(obj, self._hub.namespace)
            for obj in staying
            if self._is_run_here(client, obj)
        }
        wants = {}
        for name, other in (known | coming).items():
            cluster = self._hub.known_cluster(other)
            if cluster and cluster.server == self._destinations[there].cluster.server and not other.deleting:
                uncompared = name in coming and not (is_current(other) and other.resources)
                wants[name] = (
                    await self._rendered(other) if uncompared else set(listed_objects(other.obj, wanted=True))
                )
        return wants

    async def _rendered(self, application: Application) -> set[Ref]:
        """One that cannot be rendered is not relied on to take anything over."""
        with suppress(EbbtideError):
            site = await Site.of(self._tools, application)
            rendered = await site.render(
                application.sources, await site.resolve(application.sources, _RECENT)
            )
            _, catalog = await site.destination.served()
            (goal,) = resolve([Sync(site.app(rendered.manifests, (), {}))], catalog, {})
            return set(goal.objects)
        return set()

    def _is_run_here(self, client: Client, application: Obj) -> bool:
        destination = self._destinations.get(client)
        return (
            bool(destination and destination.is_hub) and ref_of(application).namespace == self._hub.namespace
        )
