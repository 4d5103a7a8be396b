"""Every write that the controller makes to one ApplicationSet. Each fails if the set has changed since."""

from collections.abc import Set
from contextlib import suppress

from ebbtide.argo.application import SET_RESOURCE
from ebbtide.argo.sets import status
from ebbtide.argo.sets.applicationset import ORDERED_DELETION, ApplicationSet
from ebbtide.controller.commons import Commons
from ebbtide.controller.store import MANAGER, timestamp
from ebbtide.model.errors import ClusterError, EbbtideError
from ebbtide.model.objects import Obj, table, text


class SetStore:
    def __init__(self, commons: Commons, name: str) -> None:
        self._control, self._events, self._name = commons.control, commons.store, name

    async def read(self) -> ApplicationSet | None:
        obj = await self._control.client.get(SET_RESOURCE, self._control.namespace, self._name)
        return None if obj is None else self._control.view(obj)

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
        old = table(appset.obj, "status")
        new = status.status_of(appset, findings, timestamp())
        new = {**old, **{key: new[key] for key in new.keys() - {"conditions", "health"}}} if quietly else new
        return await self._store_status(
            appset, {key: value for key, value in new.items() if value is not None}
        )

    async def complain(self, error: BaseException) -> None:
        known = isinstance(error, EbbtideError)
        message = str(error) if known else f"internal error: {type(error).__name__}; see the controller's log"
        with suppress(ClusterError):
            if appset := await self.read():
                await self._store_status(appset, status.failed(appset, message, timestamp()))

    async def _store_status(self, appset: ApplicationSet, new: Obj) -> ApplicationSet:
        old = table(appset.obj, "status")
        if status.same(old, new):
            return appset
        stored = await self._write(appset, {"status": {**dict.fromkeys(old), **new}}, "status")
        for reason, message in status.alarms(new) - status.alarms(old):
            self._events.announce_soon(appset, reason, message, warning=True)
        return stored

    async def _write(self, appset: ApplicationSet, patch: Obj, subresource: str) -> ApplicationSet:
        if self._events.read_only:
            return appset
        version = text(appset.obj, "metadata.resourceVersion")
        patch = {**patch, "metadata": {**patch.get("metadata", {}), "resourceVersion": version}}
        client, namespace = self._control.client, self._control.namespace
        stored = await client.patch(
            SET_RESOURCE, namespace, self._name, patch, manager=MANAGER, subresource=subresource
        )
        return self._control.view(stored)
