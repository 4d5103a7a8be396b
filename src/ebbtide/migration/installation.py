"""The installation that is being moved, and the Applications in it that were chosen."""

from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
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
from ebbtide.migration import marks, own_controller
from ebbtide.model.errors import EbbtideError, InputError, OperationError, Problem
from ebbtide.model.objects import Obj
from ebbtide.model.options import nearest
from ebbtide.model.refs import some
from ebbtide.model.resources import CONFIG_MAPS
from ebbtide.sources.remote.repo_server.address import RepoServerAddress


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

    @property
    def yet_to_move(self) -> list[Application]:
        return [
            each for each in self.applications if not (marks.is_handed_over(each) or marks.is_paused(each))
        ]

    @contextmanager
    def naming_the_unattended(self) -> Iterator[None]:
        """A move that fails half-way says which apps it has left with no controller."""
        try:
            yield
        except EbbtideError as error:
            if not (keys := [each.key for each in self.applications if marks.is_between(each)]):
                raise
            reasons = error.reasons if isinstance(error, OperationError) else [str(error)]
            ways_on = "until `ebbtide migrate in` or `ebbtide migrate out` has run to its end"
            raise OperationError([*reasons, f"no controller runs {some(keys)} {ways_on}"]) from None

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
        if not await _is_installed(control):
            raise EbbtideError(
                f"neither Argo CD nor Ebbtide is in the namespace {namespace}; name theirs with -n"
            )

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


async def _is_installed(control: ControlPlane) -> bool:
    settings = await control.client.get(CONFIG_MAPS, control.namespace, "argocd-cm")
    is_used = any("/" not in key for key in (*control.applications, *control.sets))
    return bool(
        settings
        or is_used
        or await own_controller.leases(control)
        or await own_controller.deployment(control)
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
