"""When to look again. A watch event is only a hint, and each look reads the cluster afresh."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Iterable
from contextlib import aclosing, suppress
from typing import Self

from ebbtide.kube import Client
from ebbtide.model.discovery import Discovery, Resource
from ebbtide.model.errors import ClusterError
from ebbtide.model.refs import Kind, Ref

# In seconds.
_SHORTEST_REST, _LONGEST_REST = 0.2, 5.0
_ANYWAY = 10.0  # For what cannot be watched, and what changes by the clock.
_MANY_NAMESPACES = 3


class Hints:
    def __init__(self) -> None:
        self._watches: dict[tuple[Client, Resource, str], asyncio.Task[None]] = {}
        self._heard = asyncio.Event()
        self._looked_at = time.monotonic()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        for task in self._watches.values():
            task.cancel()
        await asyncio.gather(*self._watches.values(), return_exceptions=True)

    def watch(self, client: Client, resource: Resource, namespace: str = "", labels: str = "") -> None:
        async def listen() -> None:
            events = client.watch(resource, namespace, metadata_only=True, labels=labels)
            with suppress(ClusterError):
                async with aclosing(events):
                    async for _ in events:  # The first list counts too: it may be newer than the last look.
                        self._heard.set()

        if (client, resource, namespace) not in self._watches:
            self._watches[client, resource, namespace] = asyncio.create_task(listen())

    def watch_all(self, client: Client, discovery: Discovery, refs: Iterable[Ref]) -> None:
        places: dict[Kind, set[str]] = defaultdict(set)
        for ref in refs:
            places[ref.kind].add(ref.namespace)
        for kind, namespaces in places.items():
            if resource := discovery.find(kind):
                for namespace in namespaces if len(namespaces) <= _MANY_NAMESPACES else [""]:
                    self.watch(client, resource, namespace)

    async def wait(self, at_most: float = _ANYWAY) -> None:
        """It rests for twice as long as the last look took, so that a busy cluster is not read nonstop."""
        await asyncio.sleep(min(max(2 * (time.monotonic() - self._looked_at), _SHORTEST_REST), _LONGEST_REST))
        with suppress(TimeoutError):
            async with asyncio.timeout(at_most):
                await self._heard.wait()
        self._heard.clear()
        self._looked_at = time.monotonic()
