"""Following single objects while an operation waits for them, through the cluster's informers."""

import asyncio
import contextlib
from collections import defaultdict
from collections.abc import AsyncGenerator

from ebbtide.kube import Client, Entry, Informer, Selection
from ebbtide.model import kinds
from ebbtide.model.discovery import Resource
from ebbtide.model.objects import Obj, uid_of
from ebbtide.model.refs import Ref

# In seconds. A watch is only a hint, so a quiet object is read again now and then.
_DOUBT_AFTER = 20.0
_UNWATCHABLE_EVERY = 1.0


class Watcher:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._informers: dict[Selection, Informer] = {}
        self._followers: dict[Ref, set[asyncio.Event]] = defaultdict(set)
        self.last_seen: dict[str, Obj] = {}  # By UID, each Job and Pod as it was when it vanished.

    async def close(self) -> None:
        for informer in set(self._informers.values()):
            informer.handlers.remove(self._changed)
        self._informers.clear()
        await asyncio.gather(*self._client.cache.release(self), return_exceptions=True)

    async def begin(self, resource: Resource, ref: Ref) -> Informer:
        """From when this returns, no change to the object is missed."""
        # Listing every CRD would be slow.
        fields = f"metadata.name={ref.name}" if ref.kind in kinds.CONTAINERS else ""
        selection = Selection(resource, ref.namespace, ref.kind in kinds.CONFIG, fields=fields)
        if selection not in self._informers:
            cache = self._client.cache
            running = (
                cache.informer_of(ref.kind, ref.namespace) if cache.serves(resource, ref.namespace) else None
            )
            informer = cache.watch(self, running.selection if running else selection)
            if informer not in self._informers.values():
                informer.handlers.append(self._changed)
            self._informers[selection] = informer
        await self._informers[selection].settled.wait()
        return self._informers[selection]

    async def follow(self, resource: Resource, ref: Ref, uid: str = "") -> AsyncGenerator[Obj | None]:
        """The object now, and after each change. None means that a live read found it gone.

        With a UID, a successor of the same name counts as gone.
        """
        informer, changed, doubt = await self.begin(resource, ref), asyncio.Event(), False
        self._followers[ref].add(changed)
        try:
            while True:
                changed.clear()
                entry = informer.entries.get(ref)
                obj = entry.decode() if entry and uid in ("", entry.uid) else None
                if doubt or informer.error or obj is None:
                    obj = await self._client.get(resource, ref.namespace, ref.name)
                yield obj if obj and uid in ("", uid_of(obj)) else None
                doubt = True
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(_UNWATCHABLE_EVERY if informer.error else _DOUBT_AFTER):
                        doubt = not await changed.wait()
        finally:
            self._followers[ref].discard(changed)

    def _changed(self, old: Entry | None, new: Entry | None) -> None:
        entry = new or old
        assert entry is not None
        if new is None and entry.ref.kind in kinds.RUN_TO_COMPLETION and (last := entry.decode()):
            self.last_seen[entry.uid] = last
        for follower in self._followers.get(entry.ref, ()):
            follower.set()
