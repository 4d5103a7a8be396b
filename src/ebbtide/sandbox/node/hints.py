"""Retrying a waiting Pod when what it waits for may have come."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from typing import NamedTuple

from ebbtide.model.discovery import Resource
from ebbtide.model.objects import text
from ebbtide.sandbox.cluster import Cluster


class Obstacle(NamedTuple):
    """Why a Pod cannot go on, and what to watch for a change: a resource and a name, or "" for any name."""

    message: str
    topics: Iterable[tuple[Resource, str]]


class Hints:
    """Watches each resource only once some Pod has waited for it, so that an idle node costs nothing."""

    def __init__(self, cluster: Cluster, tasks: asyncio.TaskGroup) -> None:
        self._cluster = cluster
        self._tasks = tasks
        self._watched: set[Resource] = set()
        self._waiting: dict[asyncio.Event, set[tuple[Resource, str]]] = {}

    async def overcome(
        self, check: Callable[[], Awaitable[Obstacle | None]], report: Callable[[str], Awaitable[None]]
    ) -> None:
        """Return once `check` finds no obstacle. Each new one is reported."""
        changed, reported = asyncio.Event(), ""
        topics = self._waiting[changed] = set()
        try:
            while obstacle := await check():
                if obstacle.message != reported:
                    await report(reported := obstacle.message)
                if fresh := set(obstacle.topics) - topics:
                    # Check again before sleeping: the change may have come before we listened.
                    topics |= fresh
                    self._watch({resource for resource, _ in fresh})
                else:
                    await changed.wait()
                    changed.clear()
        finally:
            del self._waiting[changed]

    def _watch(self, resources: set[Resource]) -> None:
        for resource in resources - self._watched:
            self._watched.add(resource)
            self._tasks.create_task(self._relay(resource))

    async def _relay(self, resource: Resource) -> None:
        async for obj, _ in self._cluster.watch(resource, metadata_only=True):
            for changed, topics in self._waiting.items():
                if (resource, "") in topics or (resource, text(obj, "metadata.name")) in topics:
                    changed.set()
