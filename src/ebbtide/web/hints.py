"""When a page is refreshed. An informer's event is only a hint: each refresh reads the cluster afresh."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from typing import Self

from ebbtide.kube import Client, Informer, Selection
from ebbtide.model.discovery import Discovery, Resource
from ebbtide.model.refs import Kind, Ref

# In seconds.
_SHORTEST_REST, _LONGEST_REST = 0.2, 5.0
_ANYWAY = 10.0  # For what cannot be watched, and what changes by the clock.
_MANY_NAMESPACES = 3


class Hints:
    def __init__(self) -> None:
        self._informers: dict[Informer, Client] = {}
        self._new: list[Informer] = []  # Their first lists may be newer than the last refresh.
        self._heard = asyncio.Event()
        self._refreshed_at = time.monotonic()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        for informer in self._informers:
            informer.handlers.remove(self._changed)
        stopped = [task for client in set(self._informers.values()) for task in client.cache.release(self)]
        await asyncio.gather(*stopped, return_exceptions=True)

    def watch(self, client: Client, resource: Resource, namespace: str = "", labels: str = "") -> None:
        informer = client.cache.watch(self, Selection(resource, namespace, metadata_only=True, labels=labels))
        if informer not in self._informers:
            self._informers[informer] = client
            self._new.append(informer)
            informer.handlers.append(self._changed)

    def _changed(self, *_: object) -> None:
        self._heard.set()

    def watch_all(self, client: Client, discovery: Discovery, refs: Iterable[Ref]) -> None:
        places: dict[Kind, set[str]] = defaultdict(set)
        for ref in refs:
            places[ref.kind].add(ref.namespace)
        for kind, namespaces in places.items():
            if resource := discovery.find(kind):
                for namespace in namespaces if len(namespaces) <= _MANY_NAMESPACES else [""]:
                    self.watch(client, resource, namespace)

    async def wait(self, at_most: float = _ANYWAY) -> None:
        """Rest twice as long as the last refresh took, so that a busy cluster is not read nonstop."""
        await asyncio.sleep(
            min(max(2 * (time.monotonic() - self._refreshed_at), _SHORTEST_REST), _LONGEST_REST)
        )
        with suppress(TimeoutError):
            async with asyncio.timeout(at_most):
                while self._new:
                    await self._new.pop().settled.wait()
                    self._heard.set()
                await self._heard.wait()
        self._heard.clear()
        self._refreshed_at = time.monotonic()
