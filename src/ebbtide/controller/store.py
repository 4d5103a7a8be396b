"""Every write that the controller makes to Applications. With `--observe`, none is made."""

import asyncio
from collections.abc import Callable
from typing import Any
from weakref import WeakValueDictionary

import msgspec

from ebbtide.argo.application import RESOURCE, Application
from ebbtide.controller.control_plane import ControlPlane
from ebbtide.engine.reader import read
from ebbtide.model.errors import ApiError
from ebbtide.model.objects import Obj, drop_managed_fields, resource_version_of

MANAGER = "ebbtide-controller"


def clone(value: Any) -> Any:
    """A deep copy of plain data, many times faster than `copy.deepcopy`."""
    return msgspec.json.decode(msgspec.json.encode(value))


class Store:
    def __init__(self, control: ControlPlane, *, read_only: bool = False) -> None:
        self._control, self._client, self.read_only = control, control.client, read_only
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self.writing: set[str] = set()  # A change to one of these is most likely the controller's own.

    async def read(self, key: str) -> Application | None:
        """Live."""
        ref = RESOURCE.kind.ref(*self._control.address(key))
        obj = await read(self._client, RESOURCE, ref, cached=False)
        return None if obj is None else self._view(obj)

    async def create(self, obj: Obj) -> None:
        if not self.read_only:
            await self._client.create(RESOURCE, obj, manager=MANAGER, strict=False)

    async def update(self, application: Application, change: Callable[[Obj], object]) -> Application | None:
        """Have `change` edit the current object, and store that if it differs. None if it has gone."""
        key = application.key
        async with self._locks.setdefault(key, asyncio.Lock()):
            # The server refuses a write that rests on an old version, so the first try needs no read.
            current = self._control.applications.get(key) or await self.read(key)
            while current is not None and current.uid == application.uid:
                edited = clone(current.obj)
                change(edited)
                if edited == current.obj or self.read_only:
                    return current
                if stored := await self._replace(key, edited):
                    return self._view(stored)
                current = await self.read(key)
        return None

    async def delete(self, application: Application) -> None:
        """Raises ApiError 409 if it has changed since that version, and so may no longer be meant to go."""
        if not self.read_only:
            version, address = resource_version_of(application.obj), (application.namespace, application.name)
            await self._client.delete(RESOURCE, *address, uid=application.uid, resource_version=version)

    async def _replace(self, key: str, obj: Obj) -> Obj | None:
        self.writing.add(key)
        try:
            return await self._client.replace(RESOURCE, obj, manager=MANAGER, strict=False)
        except ApiError as error:
            if error.code not in (404, 409):
                raise
            return None
        finally:
            self.writing.discard(key)

    def _view(self, obj: Obj) -> Application:
        """A write that leaves the managed fields out leaves them as they are."""
        return Application(drop_managed_fields(obj), self._control.namespace)
