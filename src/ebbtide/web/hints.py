"""When a page is refreshed: after an informer's event, or when something that is polled has changed."""

import asyncio
import time
from collections import defaultdict
from collections.abc import AsyncGenerator, Callable, Iterable
from contextlib import aclosing, suppress
from typing import Any, Self

from ebbtide.kube import Client, Informer, Selection
from ebbtide.model.discovery import Discovery, Resource
from ebbtide.model.refs import Kind, Ref
from ebbtide.tasks import cancel_all

# In seconds.
_SHORTEST_REST, _LONGEST_REST = 0.2, 5.0
_ANYWAY = 10.0  # For what cannot be watched, and what changes by the clock.
_POLL_EVERY = 0.5

_IDLE_FACTOR = 30  # With no sign of change, work is repeated only after this many times its own length.
_MANY_NAMESPACES = 3


class Hints:
    def __init__(self) -> None:
        self._informers: dict[Informer, Client] = {}
        self._new: list[Informer] = []  # Their first lists may be newer than the last refresh.
        self._polls: list[asyncio.Task[None]] = []
        self._heard = asyncio.Event()
        self._refreshed_at = time.monotonic()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        for informer in self._informers:
            informer.handlers.remove(self._changed)
        stopped = [task for client in set(self._informers.values()) for task in client.cache.release(self)]
        await cancel_all([*stopped, *self._polls])

    def watch(
        self, client: Client, resource: Resource, namespace: str = "", labels: str = "", name: str = ""
    ) -> None:
        fields = name and f"metadata.name={name}"
        self._listen(client, Selection(resource, namespace, metadata_only=True, labels=labels, fields=fields))

    async def listed(self, client: Client, selection: Selection) -> Informer:
        """The selection's informer, once its first list has arrived or failed."""
        informer = self._listen(client, selection)
        await informer.settled.wait()
        return informer

    def _listen(self, client: Client, selection: Selection) -> Informer:
        informer = client.cache.watch(self, selection)
        if informer not in self._informers:
            self._informers[informer] = client
            self._new.append(informer)
            informer.handlers.append(self._changed)
        return informer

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

    def poll(self, has_changed: Callable[[], bool]) -> None:
        """`has_changed` may block, as it is called in a thread."""

        async def again_and_again() -> None:
            while True:
                began = time.monotonic()
                if await asyncio.to_thread(has_changed):
                    self._heard.set()
                await asyncio.sleep(max(_POLL_EVERY, _IDLE_FACTOR * (time.monotonic() - began)))

        self._polls.append(asyncio.create_task(again_and_again()))

    async def wait(self, at_most: float | None = None) -> None:
        """Rest twice as long as the last refresh took, so that a busy cluster is not read nonstop."""
        took = time.monotonic() - self._refreshed_at
        await asyncio.sleep(min(max(2 * took, _SHORTEST_REST), _LONGEST_REST))
        with suppress(TimeoutError):
            async with asyncio.timeout(at_most or min(max(_ANYWAY, _IDLE_FACTOR * took), 6 * _ANYWAY)):
                while self._new:
                    await self._new.pop().settled.wait()
                    self._heard.set()
                await self._heard.wait()
        self._heard.clear()
        self._refreshed_at = time.monotonic()


async def latest(*feeds: AsyncGenerator[Any]) -> AsyncGenerator[list[Any]]:
    """The newest value of each feed, whenever one yields. So a change to one costs the others nothing."""
    values: dict[int, Any] = {}
    changed = asyncio.Event()

    async def follow(index: int) -> None:
        async with aclosing(feeds[index]) as feed:
            async for value in feed:
                values[index] = value
                changed.set()

    tasks = [asyncio.create_task(follow(index)) for index in range(len(feeds))]
    for task in tasks:
        task.add_done_callback(lambda _: changed.set())
    try:
        while await changed.wait():
            changed.clear()
            for task in filter(asyncio.Task.done, tasks):
                task.result()
            if len(values) == len(feeds):
                yield [values[index] for index in range(len(feeds))]
    finally:
        await cancel_all(tasks)
