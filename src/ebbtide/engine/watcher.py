"""Following single objects, over one shared watch for each kind and namespace."""

import asyncio
import contextlib
from collections import defaultdict
from collections.abc import AsyncGenerator

from ebbtide.kube import Changed, Client, Listed
from ebbtide.model import kinds
from ebbtide.model.catalog import Resource
from ebbtide.model.errors import ClusterError
from ebbtide.model.objects import Obj, text, uid_of
from ebbtide.model.refs import Ref

# In seconds. A watch is only a hint, so a quiet object is read again now and then.
_DOUBT_AFTER = 20.0
_UNWATCHABLE_EVERY = 1.0


class _Feed:
    def __init__(self) -> None:
        self.objects: dict[str, Obj] = {}
        self.listed = asyncio.Event()
        self.broken = False
        self.followers: dict[str, set[asyncio.Event]] = defaultdict(set)

    def wake(self, name: str) -> None:
        for follower in self.followers.get(name, ()):
            follower.set()


class Watcher:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._feeds: dict[tuple[Resource, str, str], _Feed] = {}
        self._tasks: list[asyncio.Task[None]] = []
        self.last_seen: dict[str, Obj] = {}  # By UID, each Job and Pod as it was when it vanished.

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def begin(self, resource: Resource, ref: Ref) -> _Feed:
        """From when this returns, no change to the object is missed."""
        only = ref.name if ref.kind in kinds.CONTAINERS else ""  # Listing every CRD would be slow.
        key = (resource, ref.namespace, only)
        if key not in self._feeds:
            self._feeds[key] = _Feed()
            self._tasks.append(asyncio.create_task(self._pump(self._feeds[key], *key)))
        await self._feeds[key].listed.wait()
        return self._feeds[key]

    async def follow(self, resource: Resource, ref: Ref, uid: str = "") -> AsyncGenerator[Obj | None]:
        """The object now, and after each change. None means that a live read found it gone.

        With a UID, a successor of the same name counts as gone.
        """
        feed, changed, doubt = await self.begin(resource, ref), asyncio.Event(), False
        feed.followers[ref.name].add(changed)
        try:
            while True:
                changed.clear()
                obj = feed.objects.get(ref.name)
                if doubt or feed.broken or obj is None or uid not in ("", uid_of(obj)):
                    obj = await self._client.get(resource, ref.namespace, ref.name)
                yield obj if obj and uid in ("", uid_of(obj)) else None
                doubt = True
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(_UNWATCHABLE_EVERY if feed.broken else _DOUBT_AFTER):
                        doubt = not await changed.wait()
        finally:
            feed.followers[ref.name].discard(changed)

    async def _pump(self, feed: _Feed, resource: Resource, namespace: str, only: str) -> None:
        light, fields = resource.kind in kinds.CONFIG, f"metadata.name={only}" if only else ""
        with contextlib.suppress(ClusterError):
            async with contextlib.aclosing(
                self._client.watch(resource, namespace, metadata_only=light, fields=fields)
            ) as events:
                async for event in events:
                    if isinstance(event, Listed):
                        feed.objects = {text(obj, "metadata.name"): obj for obj in event.objects}
                        feed.listed.set()
                        for name in feed.followers:
                            feed.wake(name)
                        continue
                    name = text(event.obj, "metadata.name")
                    if isinstance(event, Changed):
                        feed.objects[name] = event.obj
                    else:
                        feed.objects.pop(name, None)
                        if resource.kind in kinds.RUN_TO_COMPLETION:
                            self.last_seen[uid_of(event.obj)] = event.obj
                    feed.wake(name)
        # No right to watch, or the kind has gone.
        feed.broken = True
        feed.listed.set()
        for name in feed.followers:
            feed.wake(name)
