"""Finding a parent's child Applications on whichever cluster they deploy to."""

import time
from collections.abc import Mapping, Sequence, Set
from contextlib import suppress

from ebbtide.argo.application import Application
from ebbtide.argo.status import is_current
from ebbtide.controller.deletions.options import deletion_options
from ebbtide.controller.resolving import ResolvedApp, Resolver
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
    def __init__(self, resolved: ResolvedApp) -> None:
        at_home = resolved.destination.is_home
        super().__init__(resolved.resolver.scripts, resolved.settings, resolved.application, resolved.serves)
        self.children = ResolvingChildFinder(
            resolved.resolver, resolved.destination.client if at_home else resolved.resolver.control.client
        )


class ResolvingChildFinder(ChildFinder):
    """`home_client` is a connection to the controller's own cluster."""

    def __init__(self, resolver: Resolver, home_client: Client) -> None:
        self._resolver, self._control = resolver, resolver.control
        self._home_clients = {home_client}
        self._began = time.monotonic()  # A branch is fetched once, for all who follow it.
        self._servers: dict[Client, str] = {}

    async def deployed_by(self, client: Client, application: Obj) -> tuple[Client, App]:
        if not self._is_run_here(client, application):
            return await super().deployed_by(client, application)
        child = Application(application, self._control.namespace)
        resolved = await self._resolver.resolve(child, leaving=True, reading=True)
        there = resolved.destination.client
        self._servers[there] = resolved.destination.cluster.server
        self._home_clients.update([there] if resolved.destination.is_home else [])
        return there, resolved.app((), deletion_options(self._control, child), found=tuple(child.resources))

    async def wanted_by(
        self, client: Client, there: Client, staying: Sequence[Obj]
    ) -> Mapping[str, Set[Ref]]:
        if there not in self._servers:
            return await super().wanted_by(client, there, staying)
        control, coming = self._control, dict[str, Application]()
        for obj in (each for each in staying if self._is_run_here(client, each)):
            live = control.applications.get(key := control.key_of(ref_of(obj)))
            coming[key] = Application((live.obj if live else {}) | obj, control.namespace)
        wants = {}
        for name, other in {**control.applications, **coming}.items():
            cluster = self._control.known_cluster(other)
            if cluster and cluster.server == self._servers[there] and not other.deleting:
                uncompared = name in coming and not (is_current(other) and other.resources)
                refs = await self._rendered(other) if uncompared else listed_objects(other.obj, wanted=True)
                wants[other.instance] = {ref for ref in refs if control.may_want(other, ref)}
        return wants

    async def _rendered(self, application: Application) -> set[Ref]:
        """One that cannot be rendered is not relied on to take anything over."""
        with suppress(EbbtideError):
            resolved = await self._resolver.resolve(application)
            rendered = await resolved.render(
                application.sources,
                await resolved.revisions(application.sources, time.monotonic() - self._began),
            )
            _, discovery = await resolved.destination.served()
            (goal,) = resolve([Sync(resolved.app(rendered.manifests))], discovery, {})
            return set(goal.objects)
        return set()

    def _is_run_here(self, client: Client, application: Obj) -> bool:
        return client in self._home_clients and self._control.serves(*ref_of(application)[:2])
