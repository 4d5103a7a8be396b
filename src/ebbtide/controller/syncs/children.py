"""Finding a parent's child Applications on whichever cluster they deploy to."""

import time
from collections.abc import Mapping, Sequence, Set
from contextlib import suppress

from ebbtide.argo.application import Application
from ebbtide.argo.status import is_current
from ebbtide.controller.deletions.options import deletion_options
from ebbtide.controller.site import Site, Tools
from ebbtide.controller.syncs.judging import ScriptedJudge
from ebbtide.engine.child_finder import ChildFinder
from ebbtide.kube import Client
from ebbtide.model.app import App, Sync
from ebbtide.model.applications import listed_objects
from ebbtide.model.errors import EbbtideError
from ebbtide.model.objects import Obj, ref_of
from ebbtide.model.refs import Ref
from ebbtide.plan.goals.resolve import resolve


class ParentJudge(ScriptedJudge):
    def __init__(self, site: Site) -> None:
        on_hub = site.destination.is_hub
        super().__init__(site.tools.scripts, site.settings, site.application, on_hub=on_hub)
        self.children = HubChildFinder(
            site.tools, site.destination.client if on_hub else site.tools.hub.client
        )


class HubChildFinder(ChildFinder):
    """`hub_client` is a connection to the controller's own cluster."""

    def __init__(self, tools: Tools, hub_client: Client) -> None:
        self._tools, self._hub = tools, tools.hub
        self._hub_clients = {hub_client}
        self._began = time.monotonic()  # A branch is fetched once, for all who follow it.
        self._servers: dict[Client, str] = {}

    async def deployed_by(self, client: Client, application: Obj) -> tuple[Client, App]:
        if not self._is_run_here(client, application):
            return await super().deployed_by(client, application)
        child = Application(application, self._hub.namespace)
        site = await Site.of(self._tools, child, leaving=True, reading=True)
        there = site.destination.client
        self._servers[there] = site.destination.cluster.server
        self._hub_clients.update([there] if site.destination.is_hub else [])
        return there, site.app((), deletion_options(self._hub, child), {}, found=tuple(child.resources))

    async def wanted_by(
        self, client: Client, there: Client, staying: Sequence[Obj]
    ) -> Mapping[str, Set[Ref]]:
        if there not in self._servers:
            return await super().wanted_by(client, there, staying)
        known = {name: Application(obj, self._hub.namespace) for name, obj in self._hub.applications.items()}
        coming = {
            ref_of(obj).name: Application(
                self._hub.applications.get(ref_of(obj).name, {}) | obj, self._hub.namespace
            )
            for obj in staying
            if self._is_run_here(client, obj)
        }
        wants = {}
        for name, other in (known | coming).items():
            cluster = self._hub.known_cluster(other)
            if cluster and cluster.server == self._servers[there] and not other.deleting:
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
                application.sources, await site.resolve(application.sources, time.monotonic() - self._began)
            )
            _, catalog = await site.destination.served()
            (goal,) = resolve([Sync(site.app(rendered.manifests, (), {}))], catalog, {})
            return set(goal.objects)
        return set()

    def _is_run_here(self, client: Client, application: Obj) -> bool:
        return client in self._hub_clients and ref_of(application).namespace == self._hub.namespace
