"""Reading objects for a snapshot: concurrently, each list once, and noting what could not be read."""

import asyncio
from collections.abc import Awaitable, Iterable, Set
from typing import TypeVar

from ebbtide.kube import Client
from ebbtide.kube.listing import Keep, as_it_is
from ebbtide.model.discovery import Discovery, Resource
from ebbtide.model.errors import ApiError
from ebbtide.model.objects import Obj, ref_of
from ebbtide.model.refs import Kind, Ref

T = TypeVar("T")

# Past this many namespaces, one list of all of them is cheaper than a list of each.
_MANY_NAMESPACES = 8


async def gather(calls: Iterable[Awaitable[T]]) -> list[T]:
    """Like `asyncio.gather`, except that the first failure cancels the rest."""
    tasks = [asyncio.ensure_future(call) for call in calls]
    try:
        return await asyncio.gather(*tasks)
    except BaseException:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        raise


async def read(client: Client, resource: Resource, ref: Ref, *, cached: bool) -> Obj | None:
    """One object. Unless it may be `cached`, it is read live, and the cache learns of it."""
    if cached and client.cache.serves(resource, ref.namespace):
        entry = client.cache.get(ref)
        if entry is None or entry.body is not None:
            return entry.decode() if entry else None
    found = await client.get(resource, ref.namespace, ref.name)
    client.cache.saw(ref, found)
    return found


class Reader:
    """An object that is read twice keeps its first reading, which is the whole one.

    With `cached`, single objects come from the client's cache where it has them.
    """

    def __init__(
        self, client: Client, discovery: Discovery, keep: Keep = as_it_is, *, cached: bool = False
    ) -> None:
        self.client, self._keep, self.cached = client, keep, cached
        self.discovery = discovery
        self.objects: dict[Ref, Obj] = {}
        self.unread: dict[tuple[Kind, str], str] = {}
        self._listed: set[tuple[Kind, str]] = set()

    async def read_kind(
        self,
        resource: Resource,
        namespaces: Set[str],
        *,
        everywhere: bool = False,
        metadata_only: bool = False,
    ) -> None:
        """Read it in these namespaces at least. With `everywhere`, try for all of them first."""
        at_once = everywhere or not resource.namespaced or len(namespaces) > _MANY_NAMESPACES
        if at_once and (await self._list(resource, "", metadata_only) or not resource.namespaced):
            return
        await gather(self._list(resource, name, metadata_only) for name in sorted(namespaces - {""}))

    async def read_object(self, resource: Resource, ref: Ref) -> None:
        if resource.namespaced != bool(ref.namespace):
            return
        try:
            if found := await read(self.client, resource, ref, cached=self.cached):
                self.objects[ref] = found
        except ApiError as error:
            self.unread[ref.kind, ref.namespace] = error.message

    async def _list(self, resource: Resource, namespace: str, metadata_only: bool) -> bool:
        kind = resource.kind
        if not self._listed.isdisjoint(((kind, namespace), (kind, ""))):
            return True
        if (kind, namespace) in self.unread:
            return False
        try:
            found = await self.client.list(resource, namespace, metadata_only=metadata_only, keep=self._keep)
        except ApiError as error:
            if error.code != 404:  # The kind has gone since discovery, and its objects with it.
                self.unread[kind, namespace] = error.message
                return False
            found = []
        self._listed.add((kind, namespace))
        for obj in found:
            self.objects.setdefault(ref_of(obj), obj)
        return True
