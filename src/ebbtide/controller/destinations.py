"""Connections to the clusters that Applications deploy to."""

import asyncio
import logging
import math
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple, Self

from ebbtide.argo.clusters import Cluster, clusters_in
from ebbtide.argo.settings import Settings
from ebbtide.controller.control_plane import ControlPlane
from ebbtide.controller.queue import DONE, Reconciler, Result
from ebbtide.engine.indexing import by_app
from ebbtide.engine.reader import Reader
from ebbtide.kube import Client, Unreachable
from ebbtide.model import kinds
from ebbtide.model.discovery import Discovery, Resource
from ebbtide.model.errors import ApiError, EbbtideError
from ebbtide.model.objects import owner_uids, text, uid_of
from ebbtide.model.refs import Ref
from ebbtide.model.resources import NAMESPACES
from ebbtide.tasks import gather

RECENT = 2.0  # Seconds.
GRACE = 1.0  # Seconds that a replaced connection is given for its users to move on.

log = logging.getLogger("ebbtide")


class _Discovered(NamedTuple):
    begun: float
    version: str
    discovery: Discovery
    for_charts: Discovery

    @property
    def capabilities(self) -> tuple[str, tuple[str, ...]]:
        return self.version, self.for_charts.api_versions


class _Scan(NamedTuple):
    begun: float
    settings: Settings
    found: Mapping[str, list[Ref]]  # By instance name.
    skipped: set[Resource]  # The cache had these.


class Destination:
    """One connection. `unit` is the same for all that reach one cluster, and `home` holds records."""

    def __init__(self, cluster: Cluster, client: Client, unit: str, home: str, *, is_home: bool) -> None:
        self.cluster, self.client, self.unit, self.home, self.is_home = cluster, client, unit, home, is_home
        self._discovery: _Discovered | None = None
        self.kinds_changed_at = self.capabilities_changed_at = -math.inf
        self._discovering = asyncio.Lock()
        self._scanning = asyncio.Lock()
        self._scanned: _Scan | None = None

    @property
    def reach(self) -> str:
        """The same for connections that can stand in for one another. A confined one cannot."""
        confined = () if self.cluster.local else sorted(self.cluster.namespaces)
        return " ".join((self.unit, *confined))

    @property
    def last_discovery(self) -> Discovery:
        return self._discovery.discovery if self._discovery else Discovery(())

    @property
    def version(self) -> str:
        return self._discovery.version if self._discovery else ""

    @property
    def api_versions(self) -> tuple[str, ...]:
        return self._discovery.for_charts.api_versions if self._discovery else ()

    async def served(self) -> tuple[str, Discovery]:
        """Its version and kinds as last seen, unless `kinds_changed` since."""
        found = await self._discover(math.inf)
        return found.version, found.discovery

    async def recent_discovery(self) -> Discovery:
        """Shared by the apps that are planned within a moment of each other."""
        return (await self._discover(RECENT)).discovery

    async def capabilities(self, max_age: float) -> tuple[str, tuple[str, ...]]:
        """The version and API versions that a chart is told, as of at most `max_age` seconds ago."""
        return (await self._discover(max_age)).capabilities

    def kinds_changed(self) -> None:
        self.kinds_changed_at = time.monotonic()

    async def _discover(self, max_age: float) -> _Discovered:
        """All who ask while one discovery is under way share the next."""
        oldest = max(time.monotonic() - max_age, self.kinds_changed_at)
        if self._discovery and self._discovery.begun > oldest:
            return self._discovery
        async with self._discovering:
            last = self._discovery
            if last and last.begun > oldest:
                return last
            begun, version, discovery = (
                time.monotonic(),
                await self.client.version(),
                await self.client.discover(),
            )
            # Argo CD tells a chart only of the kinds that can be listed and watched. An aggregated API
            # that is down keeps its kinds, or the objects that depend on them would be pruned.
            watchable = [each for each in discovery if {"list", "watch"} <= each.verbs]
            silent = [
                each for each in (last.for_charts if last else ()) if each.api_version in discovery.broken
            ]
            self._discovery = _Discovered(begun, version, discovery, Discovery([*watchable, *silent]))
            if last and last.capabilities != self._discovery.capabilities:
                self.capabilities_changed_at = time.monotonic()
            return self._discovery

    async def scan(self, instance: str, settings: Settings, since: float) -> tuple[Ref, ...]:
        """An app's objects by their stamps alone, from the cache and a shared scan begun since `since`."""
        async with self._scanning:
            last, cache = self._scanned, self.client.cache
            if not (
                last
                and last.begun >= since
                and last.settings is settings
                and all(map(self._is_cached, last.skipped))
            ):
                last = self._scanned = await self._scan(settings)
            return tuple({*last.found.get(instance, ()), *cache.find(by_app(instance))})

    def _is_cached(self, resource: Resource) -> bool:
        namespaces = (resource.namespaced and self.cluster.namespaces) or ("",)
        return all(self.client.cache.covers(resource.kind, namespace) for namespace in namespaces)

    async def _scan(self, settings: Settings) -> _Scan:
        begun, namespaces = time.monotonic(), frozenset(self.cluster.namespaces)
        reader = Reader(self.client, await self.client.discover())
        resources = {
            resource
            for resource in reader.discovery.preferred()
            if {"list", "delete"} <= resource.verbs
            and resource.kind not in kinds.EVENTS
            and not settings.excludes(resource.kind, self.cluster.server)
        }
        skipped = set(filter(self._is_cached, resources))
        await gather(
            reader.read_kind(resource, namespaces, everywhere=not namespaces, metadata_only=True)
            for resource in resources - skipped
        )
        found = defaultdict(list)
        for ref, obj in reader.objects.items():
            if (owner := settings.tracking.owner(ref, obj)) and not owner_uids(obj):
                found[owner].append(ref)
        return _Scan(begun, settings, found, skipped)


class Destinations:
    """`on_contact` hears of each cluster's address, whether it answered, and its version."""

    def __init__(
        self,
        control: ControlPlane,
        fence: Callable[[], None] = lambda: None,
        on_contact: Callable[[str, bool, str], None] = lambda *_: None,
    ) -> None:
        self._control, self._fence, self._on_contact = control, fence, on_contact
        self.on_open: Callable[[Destination], None] = lambda _: None
        self._open: dict[Cluster, asyncio.Task[Destination]] = {}
        self._failures: dict[str, str] = {}  # By server, why it could not be opened when last asked for.
        # Each outdated connection, with the syncs that were using it then and are still running.
        self._closing: dict[asyncio.Task[Destination], tuple[Cluster, set[tuple[str, str]]]] = {}

    async def open(self, cluster: Cluster) -> Destination:
        """All who ask meanwhile share one attempt, so that a dead cluster is waited for only once."""
        if cluster not in self._open or _failed(self._open[cluster]):
            self._open[cluster] = asyncio.create_task(self._connect(cluster))
            self._open[cluster].add_done_callback(_failed)  # Nobody may be left to hear of it.
        try:
            destination = await asyncio.shield(self._open[cluster])
            version, _ = await destination.served()
        except EbbtideError as error:
            self._failures[cluster.server] = str(error)
            if isinstance(error, Unreachable):
                self._on_contact(cluster.server, False, "")
            raise
        self._failures.pop(cluster.server, None)
        self._on_contact(cluster.server, True, version)
        return destination

    def last_seen(self, cluster: Cluster) -> tuple[Destination | None, str]:
        """Its connection, if there is one, and what went wrong when it was last opened."""
        attempt = self._open.get(cluster)
        connected = attempt.result() if attempt and attempt.done() and not _failed(attempt) else None
        return connected, self._failures.get(cluster.server, "")

    def is_same(self, cluster: Cluster, destination: Destination) -> bool:
        """Two addresses are known to be one cluster's only once both have been connected to."""
        connected, _ = self.last_seen(cluster)
        return (
            connected.unit == destination.unit if connected else cluster.server == destination.cluster.server
        )

    async def close_outdated(self) -> bool:
        """Close those whose Secret has changed or gone. False while a sync still uses one."""
        current = set(clusters_in(self._control.secrets))
        for cluster in [each for each in self._open if each.secret and each not in current]:
            self._closing[self._open.pop(cluster)] = cluster, self._syncs_to(cluster)
        for attempt, (cluster, syncs) in list(self._closing.items()):
            syncs &= self._syncs_to(cluster)
            if attempt.done() and not syncs:
                del self._closing[attempt]
                await self._discard(attempt)
                log.info("closed the connection to %s, whose Secret has changed or gone", cluster)
        return not self._closing

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        for attempt in (*self._open.values(), *self._closing):
            attempt.cancel()
            await self._discard(attempt)

    def _syncs_to(self, cluster: Cluster) -> set[tuple[str, str]]:
        return {
            (app.uid, text(app.obj, "status.operationState.startedAt"))
            for app in self._control.applications.values()
            if app.obj.get("operation")
            and (app.destination.name or app.destination.server.rstrip("/")) in (cluster.name, cluster.server)
        }

    async def _discard(self, attempt: asyncio.Task[Destination]) -> None:
        await asyncio.wait([attempt])
        if not _failed(attempt):
            destination = attempt.result()
            destination.client.cache.handlers.pop(destination, None)
            destination.client.cache.release(destination)
            await self._close(destination.client)

    async def _connect(self, cluster: Cluster) -> Destination:
        client = self._control.client if cluster.local else Client(cluster.credentials())
        client.fence(self._fence)
        try:
            destination = await self._identify(cluster, client)
        except BaseException:
            await self._close(client)
            raise
        self.on_open(destination)
        return destination

    async def _identify(self, cluster: Cluster, client: Client) -> Destination:
        unit = await _unit_of(client)
        is_home = cluster.local or unit == await _unit_of(self._control.client)
        # A record must be found again whatever becomes of the app's destination namespace.
        home = self._control.namespace if is_home else "kube-system"
        if cluster.namespaces and not cluster.local and home not in cluster.namespaces:
            home = min(cluster.namespaces)
        return Destination(cluster, client, unit, home, is_home=is_home)

    async def _close(self, client: Client) -> None:
        if client is not self._control.client:
            await client.close()


@dataclass
class ConnectionReconciler(Reconciler):
    """It has one key, for all connections."""

    destinations: Destinations

    async def reconcile(self, name: str) -> Result:
        return DONE if await self.destinations.close_outdated() else Result(GRACE)


def _failed(attempt: asyncio.Task[Destination]) -> bool:
    return attempt.done() and (attempt.cancelled() or attempt.exception() is not None)


async def _unit_of(client: Client) -> str:
    try:
        return (
            uid_of(await client.get(NAMESPACES, "", "kube-system", metadata_only=True) or {}) or client.server
        )
    except ApiError as error:
        if error.code != 403:
            raise
        return client.server
