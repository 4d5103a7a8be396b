"""What the clients of git, chart repositories and registries have in common."""

import time
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar, cast

from ebbtide.sources.limits import MIB
from ebbtide.sources.remote.access import Access
from ebbtide.sources.remote.disk_cache import DiskCache, Workspace
from ebbtide.sources.remote.sharing import Listings, Work
from ebbtide.sources.urls import repository_key

T = TypeVar("T")
OnRequest = Callable[[str, str, float], None]


class Store:
    def __init__(self, cache: Path, on_request: OnRequest | None) -> None:
        self.workspace = Workspace(cache)
        self.clones = DiskCache(self.workspace, folders=1000, size=4096 * MIB)
        self.trees = DiskCache(self.workspace, folders=500, size=2048 * MIB)
        self._listings: Listings[Any] = Listings()
        self._on_request = on_request

    async def listing(self, access: Access, what: Hashable, max_age: float, request: Work[T]) -> T:
        async def timed() -> T:
            with self.timing(access, "ls-remote"):
                return await request()

        return cast(T, await self._listings.get((access, what), repository_key(access.url), max_age, timed))

    def forget(self, url: str) -> None:
        self._listings.forget(repository_key(url))

    @contextmanager
    def timing(self, access: Access, kind: str) -> Iterator[None]:
        start = time.monotonic()
        try:
            yield
        finally:
            if self._on_request:
                self._on_request(access.name, kind, time.monotonic() - start)
