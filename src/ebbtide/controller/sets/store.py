"""Every write that the controller makes to ApplicationSets. Each fails if the set has changed since."""

from collections.abc import Set
from contextlib import suppress
from dataclasses import dataclass

from ebbtide.argo.application import SET_RESOURCE
from ebbtide.argo.sets import status
from ebbtide.argo.sets.applicationset import ORDERED_DELETION, ApplicationSet
from ebbtide.controller.clock import Clock
from ebbtide.controller.control_plane import ControlPlane
from ebbtide.controller.recorder import Recorder, explained
from ebbtide.controller.store import MANAGER
from ebbtide.engine.reader import read
from ebbtide.model.errors import ClusterError
from ebbtide.model.objects import Obj, resource_version_of, table


@dataclass
class SetStore:
    control: ControlPlane
    recorder: Recorder
    clock: Clock
    read_only: bool = False

    async def read(self, key: str) -> ApplicationSet | None:
        """Live."""
        ref = SET_RESOURCE.kind.ref(*self.control.address(key))
        obj = await read(self.control.client, SET_RESOURCE, ref, cached=False)
        return None if obj is None else self.control.view(obj)

    async def hold(self, appset: ApplicationSet) -> ApplicationSet:
        """Before it has any Application. Without a finalizer it would vanish, and its order with it."""
        if ORDERED_DELETION in appset.finalizers:
            return appset
        return await self.patch(appset, {"finalizers": [*appset.finalizers, ORDERED_DELETION]})

    async def release(self, appset: ApplicationSet, finalizers: Set[str]) -> None:
        if not finalizers.isdisjoint(appset.finalizers):
            await self.patch(
                appset, {"finalizers": [name for name in appset.finalizers if name not in finalizers]}
            )

    async def patch(self, appset: ApplicationSet, metadata: Obj) -> ApplicationSet:
        return await self._write(appset, {"metadata": metadata}, "")

    async def publish(
        self, appset: ApplicationSet, findings: status.Findings, *, quietly: bool = False
    ) -> ApplicationSet:
        """`quietly` stores only what a restart needs, and leaves the conditions as they are."""
        old, new = table(appset.obj, "status"), status.status_of(appset, findings, self.clock.timestamp())
        new = {**old, **{key: new[key] for key in new.keys() - {"conditions", "health"}}} if quietly else new
        return await self._store_status(
            appset, {key: value for key, value in new.items() if value is not None}
        )

    async def complain(self, key: str, error: Exception) -> None:
        with suppress(ClusterError):
            if appset := await self.read(key):
                failed = status.failed(appset, explained(error, appset=key), self.clock.timestamp())
                await self._store_status(appset, failed)

    async def _store_status(self, appset: ApplicationSet, new: Obj) -> ApplicationSet:
        old = table(appset.obj, "status")
        if status.same(old, new):
            return appset
        stored = await self._write(appset, {"status": {**dict.fromkeys(old), **new}}, "status")
        for reason, message in status.alarms(new) - status.alarms(old):
            self.recorder.event(appset, reason, message, warning=True)
        return stored

    async def _write(self, appset: ApplicationSet, patch: Obj, subresource: str) -> ApplicationSet:
        if self.read_only:
            return appset
        patch = {
            **patch,
            "metadata": {**patch.get("metadata", {}), "resourceVersion": resource_version_of(appset.obj)},
        }
        stored = await self.control.client.patch(
            SET_RESOURCE, appset.namespace, appset.name, patch, manager=MANAGER, subresource=subresource
        )
        return self.control.view(stored)
