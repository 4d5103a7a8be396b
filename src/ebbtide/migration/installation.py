"""The installation that is being moved, and the Applications in it that were chosen."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace

from ebbtide.argo import workloads
from ebbtide.argo.application import Application, key_of
from ebbtide.argo.clusters import LOCAL_SERVER
from ebbtide.controller import caching
from ebbtide.controller.argocd_cache.address import RedisAddress
from ebbtide.controller.control_plane import ControlPlane
from ebbtide.controller.destinations import Destination
from ebbtide.controller.replicas.shares import Shares
from ebbtide.controller.resolving import Resolver
from ebbtide.controller.scope import Scope
from ebbtide.controller.standalone import resolver_on
from ebbtide.kube import Client
from ebbtide.model import kinds
from ebbtide.model.discovery import Resource
from ebbtide.model.errors import EbbtideError, InputError, Problem
from ebbtide.model.objects import Obj
from ebbtide.model.options import nearest
from ebbtide.sources.remote.repo_server.address import RepoServerAddress

_NAMESPACES = Resource(kinds.NAMESPACE, "v1", "namespaces", namespaced=False)


@dataclass(frozen=True)
class Installation:
    """Its Applications and sets are watched. Argo CD's workloads are as they were at the start."""

    resolver: Resolver
    argocd: Sequence[Obj]
    named: frozenset[str]  # The keys of the chosen Applications. With none, everything is chosen.
    has_repo_server: bool
    redis: RedisAddress | None

    @property
    def control(self) -> ControlPlane:
        return self.resolver.control

    @property
    def client(self) -> Client:
        return self.control.client

    @property
    def is_whole(self) -> bool:
        return not self.named

    @property
    def applications(self) -> list[Application]:
        """The chosen ones, as they are now."""
        present = self.control.applications
        return [present[key] for key in sorted(self.named or present) if key in present]

    def workloads_of(self, controller: str) -> list[Obj]:
        """There are none if that controller of Argo CD's runs outside the cluster, or not at all."""
        return [each for each in self.argocd if workloads.controller_in(each) == controller]

    def is_stopped(self, controller: str) -> bool:
        found = self.workloads_of(controller)
        return bool(found) and not any(map(workloads.is_running, found))


@asynccontextmanager
async def open_installation(
    client: Client,
    namespace: str,
    names: Sequence[str],
    *,
    allow_local: bool = False,
    repo_server: RepoServerAddress | None = None,
    redis: RedisAddress | None = None,
) -> AsyncIterator[Installation]:
    async with resolver_on(client, namespace, allow_local, repo_server) as resolver:
        control = resolver.control
        if not control.applications and not await client.get(_NAMESPACES, "", namespace):
            raise EbbtideError(f"there is no namespace {namespace}; name Argo CD's with -n")

        def index(destination: Destination) -> None:
            destination.client.cache.transform = caching.transform(control, destination.cluster.server)

        client.cache.transform = caching.transform(control, LOCAL_SERVER)
        resolver.destinations.on_open = index
        await control.watch()
        argocd = await workloads.controllers_in(client, namespace)
        # Apps are compared as the controller would compare them: observing, for as long as Argo CD runs.
        scope = Scope(
            control, Shares(control, resolver.pending, None), read_only=any(map(workloads.is_running, argocd))
        )
        yield Installation(
            replace(resolver, scope=scope), argocd, _keys(control, names), bool(repo_server), redis
        )


def _keys(control: ControlPlane, names: Sequence[str]) -> frozenset[str]:
    addresses = (name.strip().lower().rpartition("/") for name in names)
    keys = frozenset(key_of(namespace, name, control.namespace) for namespace, _, name in addresses)
    problems = []
    for key in sorted(key for key in keys if key not in control.applications):
        likely = nearest(key, control.applications)
        hint = (
            "; a set moves only with everything else"
            if key in control.sets
            else likely and f"; did you mean {likely}?"
        )
        problems.append(
            Problem(f"there is no Application {key!r} in the installation {control.namespace}{hint}")
        )
    if problems:
        raise InputError(problems)
    return keys
