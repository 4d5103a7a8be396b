"""Which further kinds are watched, so that an app's tree has all its descendants and their hosts."""

from collections import defaultdict
from collections.abc import Callable, Set
from contextlib import suppress
from functools import partial

from ebbtide.controller import caching
from ebbtide.controller.argocd_cache.indexing import by_host
from ebbtide.controller.control_plane import ControlPlane
from ebbtide.controller.destinations import Destination
from ebbtide.kube import Entry, Informer, Selection
from ebbtide.model import kinds
from ebbtide.model.errors import ClusterError
from ebbtide.model.refs import Kind

# What Kubernetes' own controllers make. Pods, ReplicaSets and Secrets are always watched.
_CHILDREN = {
    kinds.CRON_JOB: {kinds.JOB},
    kinds.DAEMON_SET: {kinds.CONTROLLER_REVISION},
    kinds.SERVICE: {kinds.ENDPOINTS, kinds.ENDPOINT_SLICE},
    kinds.STATEFUL_SET: {kinds.CONTROLLER_REVISION, kinds.CLAIM},
}
_ARGO_CD = {kinds.APPLICATION, kinds.APPLICATION_SET, Kind("argoproj.io", "AppProject")}
# These are many, or change all the time.
_NOISE = kinds.EVENTS | kinds.BOOKKEEPING | {kinds.LEASE, kinds.NODE}


class Watches:
    """`on_pod` is told of each Pod whose Node has just become known."""

    def __init__(self, control: ControlPlane, on_pod: Callable[[Destination, Entry], None]) -> None:
        self._control, self._on_pod = control, on_pod
        self._destinations: dict[str, Destination] = {}  # By app.
        self._wide: dict[Destination, set[str]] = defaultdict(set)  # The apps that need every kind.
        self._covered: dict[Destination, object] = {}  # What every kind was last worked out from.

    def needing_every_kind(self, destination: Destination) -> Set[str]:
        return self._wide.get(destination, frozenset())

    def keep(self, key: str, destination: Destination, own: Set[Kind], *, has_pods: bool) -> Informer | None:
        """For an app with objects of those kinds. If it has Pods, gives the informer of Nodes."""
        if self._destinations.get(key) is not destination:
            self.release(key)
            self._destinations[key] = destination
        wanted = {*own, *(child for kind in own for child in _CHILDREN.get(kind, ()))}
        informers = caching.watch(self._control, destination, (self, key), wanted)
        hosts = self._hosts(key, destination) if has_pods else None
        destination.client.cache.release(
            (self, key), {each.selection for each in (*informers, hosts) if each}
        )
        # An operator may make anything of a custom resource or an Ingress.
        if any(kind == kinds.INGRESS or not (kind.built_in or kind in _ARGO_CD) for kind in own):
            self._wide[destination].add(key)
            self._watch_everything(destination)
        else:
            self._narrow(key, destination)
        return hosts

    async def rediscover(self, key: str) -> None:
        """It asks the cluster only if a CRD has changed."""
        if (destination := self._destinations.get(key)) and key in self.needing_every_kind(destination):
            with suppress(ClusterError):
                await destination.served()

    def release(self, key: str) -> None:
        if destination := self._destinations.pop(key, None):
            destination.client.cache.release((self, key))
            self._narrow(key, destination)

    def _narrow(self, key: str, destination: Destination) -> None:
        if key in self.needing_every_kind(destination):
            self._wide[destination].discard(key)
            if not self._wide[destination]:
                del self._wide[destination], self._covered[destination]
                destination.client.cache.release((self, destination))

    def _watch_everything(self, destination: Destination) -> None:
        premises = destination.last_discovery, self._control.settings.exclusions
        if self._covered.get(destination) != premises:
            self._covered[destination], unconfined = premises, _is_unconfined(destination)
            served = {each.kind for each in destination.last_discovery if each.namespaced or unconfined}
            informers = caching.watch(self._control, destination, (self, destination), served - _NOISE)
            destination.client.cache.release((self, destination), {each.selection for each in informers})

    def _hosts(self, key: str, destination: Destination) -> Informer | None:
        """The informer is one of its own, since the index has only the metadata of Nodes."""
        resource = destination.last_discovery.find(kinds.NODE)
        excluded = self._control.settings.excludes(kinds.NODE, destination.cluster.server)
        if resource is None or excluded or not _is_unconfined(destination):
            return None
        informer = destination.client.cache.watch((self, key), Selection(resource))
        if not informer.handlers:
            informer.handlers.append(partial(self._host_changed, destination))
        return informer

    def _host_changed(self, destination: Destination, old: Entry | None, new: Entry | None) -> None:
        cache = destination.client.cache
        for pod in map(cache.get, cache.find(by_host(new.ref.name)) if new and not old else ()):
            if pod:
                self._on_pod(destination, pod)


def _is_unconfined(destination: Destination) -> bool:
    return not destination.cluster.namespaces or destination.cluster.cluster_resources
