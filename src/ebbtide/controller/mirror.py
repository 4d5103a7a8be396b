"""A copy of some objects, kept by a watch. A watch can lose an event, so the copy is audited too."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import aclosing, suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from ebbtide.engine.reader import gather
from ebbtide.kube import Changed, Client, Listed
from ebbtide.model.compaction import Compactor
from ebbtide.model.discovery import Resource
from ebbtide.model.errors import ApiError, ClusterError
from ebbtide.model.objects import Obj, drop_managed_fields, resource_version_of, text

# In seconds.
_AUDIT_EVERY, _AUDIT_URGENTLY = 60.0, 2.0
_WATCH_LAG = 1.0
_PER_OBJECT = 0.005  # Both the pause and the lag grow with the size of the list.
_ABSENT_RECHECK = 15.0

# Told of each change: the name, and the object before and after.
Listener = Callable[[str, Obj | None, Obj | None], None]

log = logging.getLogger("ebbtide")


class Selection(NamedTuple):
    resource: Resource
    labels: str = ""
    fields: str = ""
    optional: bool = False  # The cluster may lack the kind, or not let it be read.


class Lean(Compactor):
    """Managed fields are half of an Application's size. A write that leaves them out leaves them be."""

    def __call__(self, obj: Obj) -> Obj:
        return super().__call__(drop_managed_fields(obj))


class _Missed(Exception):
    """The watch has lost an event."""


@dataclass(frozen=True)
class Mirror:
    client: Client
    namespace: str
    selection: Selection
    objects: dict[str, Obj]
    changed: Listener
    listed: Callable[[], None]
    is_urgent: Callable[[], bool]
    lean: Lean = field(default_factory=Lean)

    async def run(self) -> None:
        kind, told = self.selection.resource.kind.name, False
        while True:
            try:
                await gather([self._watch(), self._audit()])
            except _Missed:
                log.info("the watch of kind %s has lost an event, and starts afresh", kind)
            except ApiError as error:
                if not (self.selection.optional and error.code in (403, 404)):
                    raise
                if not told:
                    log.warning("kind %s is left alone until it can be read: %s", kind, error)
                told = True
                self.listed()
                await asyncio.sleep(_ABSENT_RECHECK)

    async def _watch(self) -> None:
        resource, labels, fields, _ = self.selection
        async with aclosing(
            self.client.watch(resource, self.namespace, labels=labels, fields=fields, keep=self.lean)
        ) as events:
            async for event in events:
                if isinstance(event, Listed):
                    self._put_all({_name(obj): obj for obj in event.objects})
                    event.objects.clear()  # The next event may be long in coming.
                else:
                    self._put(_name(event.obj), event.obj if isinstance(event, Changed) else None)

    def _put_all(self, found: dict[str, Obj]) -> None:
        for name in {*self.objects, *found}:
            self._put(name, found.get(name))
        self.listed()

    def _put(self, name: str, new: Obj | None) -> None:
        old = self.objects.pop(name, None)
        if new is not None:
            self.objects[name] = new
        if old != new:
            self.changed(name, old, new)

    async def _audit(self) -> None:
        last = time.monotonic()
        while True:
            await asyncio.sleep(_AUDIT_URGENTLY + _PER_OBJECT * len(self.objects))
            if self.is_urgent() or time.monotonic() - last > _AUDIT_EVERY:
                last = time.monotonic()
                with suppress(ClusterError):  # The watch meets the same trouble, and deals with it.
                    await self._compare()

    async def _compare(self) -> None:
        resource, labels, fields, _ = self.selection
        before = {name: resource_version_of(obj) for name, obj in self.objects.items()}
        listing = self.client.list(
            resource, self.namespace, labels=labels, fields=fields, metadata_only=True, keep=self.lean
        )
        live = {_name(obj): resource_version_of(obj) for obj in await listing}
        if moved := [name for name in {*before, *live} if before.get(name) != live.get(name)]:
            await asyncio.sleep(_WATCH_LAG + _PER_OBJECT * len(self.objects))
            if any(resource_version_of(self.objects.get(name)) == before.get(name, "") for name in moved):
                raise _Missed


def _name(obj: Obj) -> str:
    return text(obj, "metadata.name")
