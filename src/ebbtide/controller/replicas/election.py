"""Holding a Lease for as long as it can be renewed."""

import asyncio
import os
import secrets
import socket
from collections.abc import AsyncIterator, Callable
from contextlib import aclosing, asynccontextmanager, suppress
from datetime import UTC, datetime

from ebbtide.kube import Changed, Client, Listed, Unreachable
from ebbtide.model.errors import ApiError, ClusterError
from ebbtide.model.objects import Obj, number, table, text
from ebbtide.model.resources import LEASES
from ebbtide.plan.changing.fields import MANAGER

# In seconds. The leader counts from when it sent a renewal and the others from when they saw it, each by
# its own clock. What lies between the two limits is the leader's time to stop.
RENEW_EVERY = 2.0
TRUSTED_FOR = 9.0
LAPSES_AFTER = 12
_RELEASE_WITHIN = 3.0


class Tenure(asyncio.Event):
    """Set when the Lease is another's, or soon could be."""

    def __init__(self, candidate: "_Candidate") -> None:
        super().__init__()
        self._candidate = candidate

    def is_trusted(self) -> bool:
        return not self.is_set() and self._candidate.trusted_for > 0


@asynccontextmanager
async def leading(
    client: Client, namespace: str, name: str, on_wait: Callable[[str], None], labels: Obj | None = None
) -> AsyncIterator[Tenure]:
    """Wait to be the leader, telling `on_wait` of each other holder. Stop all work when the event is set."""
    candidate = _Candidate(client, namespace, name, labels or {})
    lost = Tenure(candidate)
    try:
        await candidate.win(on_wait)
        keeper = asyncio.create_task(candidate.keep())
        keeper.add_done_callback(lambda task: None if task.cancelled() else lost.set())
        try:
            yield lost
        finally:
            keeper.cancel()
            await asyncio.wait([keeper])
    finally:
        await candidate.resign()


class _Candidate:
    def __init__(self, client: Client, namespace: str, name: str, labels: Obj) -> None:
        self._client, self._namespace, self._name, self._labels = client, namespace, name, labels
        self._identity = f"{socket.gethostname()}/{os.getpid()}/{secrets.token_hex(3)}"
        self._now = asyncio.get_running_loop().time
        self._lease: Obj | None = None
        self._other = ""
        self._has_written = False
        self._trusted_until = 0.0

    @property
    def trusted_for(self) -> float:
        return self._trusted_until - self._now()

    async def win(self, on_wait: Callable[[str], None]) -> None:
        # A claim that was slow to be answered may have lapsed already, and is made again.
        while self.trusted_for < TRUSTED_FOR / 2:
            try:
                await self._until_vacant(on_wait)
                await self._write(self._identity)
            except ClusterError as error:
                # A standby outlasts an outage. One that has never seen the Lease reports why.
                passing = isinstance(error, Unreachable) or (
                    isinstance(error, ApiError) and (error.code == 429 or error.code >= 500)
                )
                if not (passing and self._other):
                    raise
                await asyncio.sleep(RENEW_EVERY)

    async def keep(self) -> None:
        """Returns when the Lease is another's, or soon could be."""
        with suppress(TimeoutError):
            async with asyncio.timeout_at(self._trusted_until) as trust:
                while True:
                    await asyncio.sleep(RENEW_EVERY)
                    with suppress(ClusterError):
                        while not await self._write(self._identity):
                            await self._read()
                            if self._lease is not None and self._holder != self._identity:
                                return
                        trust.reschedule(self._trusted_until)

    async def resign(self) -> None:
        with suppress(ClusterError, TimeoutError):  # It lapses by itself.
            async with asyncio.timeout(_RELEASE_WITHIN):
                if self._has_written:
                    await self._read()
                while self._holder == self._identity and not await self._write(""):
                    await self._read()

    @property
    def _holder(self) -> str:
        return text(self._lease, "spec.holderIdentity")

    async def _until_vacant(self, on_wait: Callable[[str], None]) -> None:
        watch = self._client.watch(LEASES, self._namespace, fields=f"metadata.name={self._name}")
        renewal: Obj | None = None
        with suppress(TimeoutError):
            async with asyncio.timeout(None) as lapse, aclosing(watch) as events:
                async for event in events:
                    if isinstance(event, Listed):
                        self._lease = next(iter(event.objects), None)
                    else:
                        self._lease = event.obj if isinstance(event, Changed) else None
                    if self._lease is None and renewal is not None:
                        continue  # Deleted under its holder, which still leads and will put it back.
                    if self._holder in ("", self._identity):
                        return
                    if self._holder != self._other:
                        self._other = self._holder
                        on_wait(self._other)
                    if table(self._lease, "spec") != renewal:
                        renewal = table(self._lease, "spec")
                        lapse.reschedule(self._now() + number(renewal, "leaseDurationSeconds", LAPSES_AFTER))

    async def _read(self) -> None:
        self._lease = await self._client.get(LEASES, self._namespace, self._name)

    async def _write(self, holder: str) -> bool:
        """False if the Lease is no longer as it was last seen."""
        stamp, sent = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ"), self._now()
        spec = table(self._lease, "spec") | {
            "holderIdentity": holder,
            "leaseDurationSeconds": LAPSES_AFTER,
            "renewTime": stamp,
        }
        if holder and holder != self._holder:
            spec |= {"acquireTime": stamp, "leaseTransitions": number(spec, "leaseTransitions", -1) + 1}
        metadata = {"name": self._name, "namespace": self._namespace, **table(self._lease, "metadata")}
        metadata["labels"] = table(metadata, "labels") | self._labels
        body = {"apiVersion": LEASES.api_version, "kind": "Lease", "metadata": metadata, "spec": spec}
        write = self._client.replace if self._lease else self._client.create
        self._has_written = True
        try:
            self._lease = await write(LEASES, body, manager=MANAGER)
        except ApiError as error:
            if error.code == 409 or (self._lease and error.code == 404):
                return False
            raise
        self._trusted_until = sent + TRUSTED_FOR
        return True
