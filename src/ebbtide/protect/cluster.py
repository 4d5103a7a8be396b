"""Every kind in the cluster, watched and indexed."""

import asyncio
import logging
from collections.abc import Collection, Hashable, Iterator, Mapping, Set
from contextlib import suppress

from ebbtide.kube import Client, Entry, Informer, Selection
from ebbtide.model import kinds
from ebbtide.model.discovery import Discovery
from ebbtide.model.errors import ClusterError
from ebbtide.model.refs import Kind, Ref
from ebbtide.protect.entries import entry_of
from ebbtide.tasks import gather

# These are many, and neither hold anything nor are held.
_UNWATCHED = kinds.EVENTS | kinds.BOOKKEEPING | {kinds.CONTROLLER_REVISION}
_METADATA_ONLY = frozenset({kinds.SECRET, kinds.NODE})
# Seconds. Discovery lags a moment behind a new CRD, and an aggregated API comes and goes with no event.
_DISCOVER_AFTER, _DISCOVER_EVERY = (0.1, 1.0), 60.0
_PATIENCE = 15.0  # Seconds for which the first list of a custom kind is awaited.

log = logging.getLogger("ebbtide")


class _Current(Mapping[Kind, Collection[Ref]]):
    """The objects of each kind whose watch is current. A view, since most answers ask about few kinds."""

    def __init__(self, informers: Mapping[Kind, Informer]) -> None:
        self._informers = informers

    def __getitem__(self, kind: Kind) -> Collection[Ref]:
        if not (informer := self._informers[kind]).is_current:
            raise KeyError(kind)
        return informer.entries

    def __iter__(self) -> Iterator[Kind]:
        return (kind for kind, informer in self._informers.items() if informer.is_current)

    def __len__(self) -> int:
        return sum(informer.is_current for informer in self._informers.values())


class WatchedCluster:
    def __init__(self, client: Client) -> None:
        self._client, self._cache = client, client.cache
        self.discovery = Discovery()
        self._informers: dict[Kind, Informer] = {}
        self._built_in: list[Informer] = []
        self._kinds_changed = asyncio.Event()
        self._cache.transform = entry_of
        self._cache.handlers[self] = self._note_new_kinds

    @property
    def is_current(self) -> bool:
        """Whether the built-in kinds are. One custom kind that cannot be read must not end all protection."""
        return bool(self._built_in) and all(informer.is_current for informer in self._built_in)

    @property
    def refs(self) -> Mapping[Kind, Collection[Ref]]:
        return _Current(self._informers)

    def get(self, ref: Ref) -> Entry | None:
        return self._cache.get(ref)

    def find(self, key: Hashable) -> Set[Ref]:
        return self._cache.find(key)

    async def fill(self) -> None:
        """Raises if a built-in kind cannot be listed, since no answer could be trusted then."""
        await self._discover()
        for kind, informer in self._informers.items():
            if kind.built_in:
                await informer.settled.wait()
                if informer.error:
                    raise ClusterError(f"{kind} cannot be watched in every namespace: {informer.error}")
        with suppress(TimeoutError):
            async with asyncio.timeout(_PATIENCE):
                await gather(informer.settled.wait() for informer in self._informers.values())
        for kind in sorted(self._informers.keys() - self.refs.keys()):
            log.warning("%s cannot be watched at present, so its objects hold nothing", kind)

    async def follow_kinds(self) -> None:
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(_DISCOVER_EVERY):
                    await self._kinds_changed.wait()
            for pause in _DISCOVER_AFTER:
                await asyncio.sleep(pause)
                self._kinds_changed.clear()
                with suppress(ClusterError):  # The informers meet the same trouble, and report it.
                    await self._discover()

    async def _discover(self) -> None:
        self.discovery = await self._client.discover()
        selections = {
            resource.kind: Selection(resource, metadata_only=resource.kind in _METADATA_ONLY, indexed=True)
            for resource in self.discovery.preferred()
            if {"list", "watch", "delete"} <= resource.verbs and resource.kind not in _UNWATCHED
        }
        self._cache.release(self, keeping=set(selections.values()))
        self._informers = {kind: self._cache.watch(self, each) for kind, each in selections.items()}
        self._built_in = [informer for kind, informer in self._informers.items() if kind.built_in]

    def _note_new_kinds(self, old: Entry | None, new: Entry | None) -> None:
        if (entry := new or old) and entry.ref.kind in (kinds.CRD, kinds.API_SERVICE):
            self._kinds_changed.set()
