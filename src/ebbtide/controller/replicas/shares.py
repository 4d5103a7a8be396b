"""Dividing the work among replicas, cluster by cluster, so that needs between apps stay in one process.

The leader has the sets and its own cluster. Each other cluster has a claim, which names a replica
and lasts as long as that replica renews its own Lease. So a thousand clusters cost no more renewals than one.
"""

import asyncio
import hashlib
import json
import logging
import secrets
import time
from collections.abc import Callable
from contextlib import suppress

import msgspec

from ebbtide.argo.application import Application
from ebbtide.argo.clusters import clusters_in
from ebbtide.controller.control_plane import ControlPlane
from ebbtide.controller.deletions.pending import PendingDeletions
from ebbtide.controller.replicas import election
from ebbtide.controller.replicas.election import Tenure, leading
from ebbtide.controller.store import MANAGER
from ebbtide.kube import Client, Entry, Selection
from ebbtide.model.errors import ClusterError, EbbtideError
from ebbtide.model.objects import Obj, annotation, labels_of, table, text
from ebbtide.model.resources import LEASES
from ebbtide.tasks import gather

LEADER = "ebbtide-controller"
ROLE = "ebbtide.dev/lease"  # A label: "replica" or "cluster".
BESIDE = "ebbtide.dev/beside-argocd"  # A label on the leader's Lease, for `ebbtide migrate` to go by.
SERVER = "ebbtide.dev/server"
PENDING = (
    "ebbtide.dev/doomed"  # On a replica's Lease: by parent, the Applications that it is about to delete.
)

_TICK, _RESIGN_WITHIN = 0.25, 3.0  # Seconds.
_LOST = "this controller could not renew its Lease, and has stopped"

log = logging.getLogger("ebbtide")


class Shares:
    """`client` is for the Leases alone. With none, this replica has everything and claims nothing."""

    def __init__(self, control: ControlPlane, pending: PendingDeletions, client: Client | None) -> None:
        self._control, self._pending, self._client = control, pending, client
        self.on_change: Callable[[], None] = lambda: None  # Told when this replica's share changes.
        self._name = f"ebbtide-replica-{secrets.token_hex(5)}"
        self._tenures: list[Tenure] = []
        self._leases: dict[str, Obj] = {}
        self._heard: dict[str, float] = {}  # By replica, when it was first seen, or last seen to renew.
        self._proven: set[str] = set()  # Replicas that have been seen to write.
        self._servers: dict[str, str] = {}  # By the name of its claim.
        self._mine: set[str] = set()  # Servers.
        self._yielding: set[str] = set()  # Claims that are being given up.
        self._changed, self._needed = asyncio.Event(), asyncio.Event()
        self.leads = client is None

    def holds(self, application: Application) -> bool:
        cluster = self._control.known_cluster(application)
        return self.leads if not (cluster and self._client) or cluster.local else cluster.server in self._mine

    def check(self) -> None:
        """Raises once a Lease could have lapsed. A process that was frozen runs before its timers do."""
        if not all(tenure.is_trusted() for tenure in self._tenures):
            raise ClusterError(_LOST)

    def clusters_changed(self) -> None:
        self._servers = {
            _claim_on(each.server): each.server
            for each in clusters_in(self._control.secrets)
            if not each.local
        }
        if self._servers:
            self._needed.set()
        self._changed.set()

    async def run(
        self, is_at_work_on: Callable[[str], bool], stopped: asyncio.Event, *, beside_argocd: bool = False
    ) -> None:
        """It gives its Leases up only when cancelled. `stopped` is set as soon as all work must end."""
        if client := self._client:
            await gather(
                [self._lead(client, stopped, beside_argocd), self._take_part(client, is_at_work_on, stopped)]
            )

    async def _hold(self, tenure: Tenure, stopped: asyncio.Event) -> None:
        await tenure.wait()
        stopped.set()
        await asyncio.Future()

    async def _lead(self, client: Client, stopped: asyncio.Event, beside_argocd: bool) -> None:
        def stand_by(holder: str) -> None:
            log.info("standing by while %s leads", holder)

        labels = {BESIDE: str(beside_argocd).lower()}
        async with leading(client, self._control.namespace, LEADER, stand_by, labels) as tenure:
            self._tenures.append(tenure)
            self.leads = True
            self.on_change()
            self._changed.set()
            await self._hold(tenure, stopped)

    async def _take_part(
        self, client: Client, is_at_work_on: Callable[[str], bool], stopped: asyncio.Event
    ) -> None:
        await self._needed.wait()
        namespace = self._control.namespace
        informer = client.cache.watch(self, Selection(LEASES, namespace, labels=ROLE))

        def changed(old: Entry | None, new: Entry | None) -> None:
            entry, lease = new or old, new and new.decode()
            assert entry is not None
            before = self._leases.pop(name := entry.ref.name, None)
            self._leases.update({name: lease} if lease else {})
            if (
                lease
                and labels_of(lease)[ROLE] == "replica"
                and table(before, "spec") != table(lease, "spec")
            ):
                self._heard[name] = time.monotonic()
                self._proven.update([name] if informer.settled.is_set() else [])
            self._changed.set()

        informer.handlers.append(changed)
        try:
            async with leading(client, namespace, self._name, log.warning, {ROLE: "replica"}) as tenure:
                self._tenures.append(tenure)
                await gather(
                    [self._hold(tenure, stopped), self._balance(client, is_at_work_on, informer.settled)]
                )
        finally:
            with suppress(ClusterError, TimeoutError):  # They lapse by themselves.
                async with asyncio.timeout(_RESIGN_WITHIN):
                    claims = await client.list(LEASES, namespace, labels=ROLE)
                    await gather(self._delete(client, each) for each in claims if _holder(each) == self._name)
                    await client.delete(LEASES, namespace, self._name)

    async def _balance(
        self, client: Client, is_at_work_on: Callable[[str], bool], listed: asyncio.Event
    ) -> None:
        await listed.wait()
        while True:
            self._changed.clear()
            self._take_stock()
            try:
                await self._adjust(client, is_at_work_on)
            except ClusterError as error:  # Most often, another replica was quicker.
                log.debug("a claim has to wait: %s", error)
                await asyncio.sleep(_TICK)
            with suppress(TimeoutError):
                async with asyncio.timeout(_TICK):
                    await self._changed.wait()

    def _take_stock(self) -> None:
        held = {name for name, lease in self._leases.items() if _holder(lease) == self._name}
        self._yielding &= held
        quota = self._quota()
        kept = sorted(held.intersection(self._servers) - self._yielding)[: max(quota, 0)]
        self._yielding = held.difference(kept)
        if (mine := {self._servers[name] for name in kept}) != self._mine:
            self._mine = mine
            log.info(
                "this replica has %d of %d other clusters",
                len(mine),
                len(self._servers),
                extra={"clusters": sorted(mine)},
            )
            self.on_change()
        others = (self._leases[name] for name in self._replicas() if name != self._name)
        self._pending.set_elsewhere(
            {parent: set(names) for each in others for parent, names in _pending_in(each).items()}
        )

    async def _adjust(self, client: Client, is_at_work_on: Callable[[str], bool]) -> None:
        self.check()  # One that wakes from a freeze takes all the others for dead.
        namespace, leases = self._control.namespace, self._leases
        done = [leases[n] for n in self._yielding if not is_at_work_on(annotation(leases[n], SERVER))]
        dead = [
            lease
            for name, lease in leases.items()
            if name not in self._servers
            and not self._is_alive(_holder(lease) if annotation(lease, SERVER) else name)
        ]
        vacant = [name for name in sorted(self._servers) if not self._is_alive(_holder(leases.get(name)))]
        room = self._quota() - len(self._mine) - len(self._yielding)
        await gather(
            [
                *(self._delete(client, each) for each in done + dead),
                *(self._claim(client, name) for name in vacant[: max(room, 0)]),
            ]
        )
        pending = {parent: sorted(names) for parent, names in self._pending.by_parent.items()}
        if self._name in leases and pending != _pending_in(leases[self._name]):
            patch = {"metadata": {"annotations": {PENDING: json.dumps(pending)}}}
            await client.patch(LEASES, namespace, self._name, patch, manager=MANAGER)

    def _quota(self) -> int:
        """How many other clusters it may have. The controller's own counts as one of the leader's."""
        replicas = len({*self._proven.intersection(self._replicas()), self._name})
        return -(-(len(self._servers) + 1) // replicas) - self.leads

    def _replicas(self) -> list[str]:
        found = (
            name
            for name, lease in self._leases.items()
            if labels_of(lease)[ROLE] == "replica" and _holder(lease)
        )
        return list(filter(self._is_alive, found))

    def _is_alive(self, replica: str) -> bool:
        """One whose Lease has been deleted may still be at work, and is waited for like any other."""
        if replica in ("", self._name):
            return bool(replica)
        return time.monotonic() - self._heard.setdefault(replica, time.monotonic()) < election.LAPSES_AFTER

    async def _claim(self, client: Client, name: str) -> None:
        previous = self._leases.get(name)
        metadata = {
            "name": name,
            "namespace": self._control.namespace,
            "labels": {ROLE: "cluster"},
            "annotations": {SERVER: self._servers[name]},
            "resourceVersion": text(previous, "metadata.resourceVersion"),
        }
        body = {
            "apiVersion": LEASES.api_version,
            "kind": "Lease",
            "metadata": metadata,
            "spec": {"holderIdentity": self._name},
        }
        await (client.replace if previous else client.create)(LEASES, body, manager=MANAGER)

    async def _delete(self, client: Client, lease: Obj) -> None:
        name, version = text(lease, "metadata.name"), text(lease, "metadata.resourceVersion")
        await client.delete(LEASES, self._control.namespace, name, resource_version=version)


async def stop_when(stopped: asyncio.Event, sharing: asyncio.Task[None]) -> None:
    """Raises when a Lease is lost, or could never be had."""
    sharing.add_done_callback(
        lambda task: None if task.cancelled() or not task.exception() else stopped.set()
    )
    await stopped.wait()
    raise (sharing.done() and sharing.exception()) or EbbtideError(_LOST)


def _claim_on(server: str) -> str:
    return f"ebbtide-cluster-{hashlib.sha256(server.encode()).hexdigest()[:16]}"


def _holder(lease: Obj | None) -> str:
    return text(lease, "spec.holderIdentity")


def _pending_in(lease: Obj) -> dict[str, list[str]]:
    with suppress(msgspec.DecodeError):
        return msgspec.json.decode(annotation(lease, PENDING), type=dict[str, list[str]])
    return {}
