"""What `argocd cluster list` and the UI's settings say of each cluster."""

import re
from collections import Counter
from dataclasses import dataclass, field

from ebbtide.argo.clusters import LOCAL_NAME, LOCAL_SERVER, Cluster, clusters_in
from ebbtide.controller.argocd_cache.contents import Contents
from ebbtide.controller.argocd_cache.layout import cluster_key
from ebbtide.controller.clock import Clock
from ebbtide.controller.destinations import Destination, Destinations
from ebbtide.controller.queue import Reconciler, Result
from ebbtide.controller.scope import Scope
from ebbtide.model.objects import Obj

# In seconds. The first two are Argo CD's. Its server overwrites the key whenever a cluster is edited.
_EVERY, _EXPIRATION, _RENEWAL = 10.0, 600.0, 60.0
_UNWATCHED = "Cluster has no applications and is not being monitored."


@dataclass
class ClusterInfoReconciler(Reconciler):
    """It has one key. A cluster is told of by the replica that has its apps, and with none, by the leader."""

    scope: Scope
    destinations: Destinations
    contents: Contents
    clock: Clock
    _told: dict[str, tuple[int, float]] = field(default_factory=dict)  # By server: a digest, and when.

    async def reconcile(self, name: str) -> Result:
        control, counts, used = self.scope.control, Counter[str](), dict[str, Cluster]()
        for application in control.applications.values():
            if cluster := control.known_cluster(application):
                counts[cluster.server] += 1
                if self.scope.shares.holds(application):
                    used[cluster.server] = cluster
        known = [Cluster(LOCAL_NAME, LOCAL_SERVER), *clusters_in(control.secrets)] if self.scope.leads else []
        mine = {each.server: each for each in known if not counts[each.server]} | used
        for server in self._told.keys() - mine.keys():
            del self._told[server]
            self.contents.release(cluster_key(server))
        for server, cluster in mine.items():
            self._tell(cluster, counts[server])
        return Result(_EVERY)

    def _tell(self, cluster: Cluster, count: int) -> None:
        destination, failure = self.destinations.last_seen(cluster) if count else (None, "")
        informers = destination.client.cache.held_by(destination) if destination else []
        listed = [each for each in informers if each.has_listed]
        if listed and not any(each.is_current for each in listed):
            failure = failure or "every watch on it has lost its connection"
        status = "Failed" if failure else "Successful" if destination else "Unknown"
        state = {"status": status, "message": failure if count else _UNWATCHED}
        digest, now = (
            hash((*state.values(), count, destination and destination.version)),
            self.clock.monotonic(),
        )
        last, at = self._told.get(cluster.server, (None, 0.0))
        if digest != last or now - at >= _RENEWAL:
            self._told[cluster.server], timestamp = (digest, now), self.clock.timestamp()
            info = {"connectionState": state | {"attemptedAt": timestamp}, "applicationsCount": count}
            info |= _described(destination, None if failure else timestamp) if destination else {}
            self.contents.put(cluster_key(cluster.server), info, expiration=_EXPIRATION)


def _described(destination: Destination, current_at: str | None) -> Obj:
    informers = destination.client.cache.indexed()
    cached = {
        "resourcesCount": sum(len(each.entries) for each in informers),
        "apisCount": len({each.selection.resource.kind for each in informers}),
        "lastCacheSyncTime": current_at,
    }
    return {
        "serverVersion": re.split("[-+]", destination.version)[0],  # Argo CD drops a vendor's suffix.
        "apiVersions": destination.api_versions,
        "cacheInfo": cached if current_at else {},
    }
