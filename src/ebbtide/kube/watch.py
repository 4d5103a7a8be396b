"""Following a collection for as long as the caller listens."""

import asyncio
import random
import time
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from dataclasses import dataclass, field
from typing import Generic, TypeVar

import msgspec

from ebbtide.kube.failures import Unreachable, status_error, too_deep
from ebbtide.kube.listing import Selection, read_all
from ebbtide.kube.retry import Backoff
from ebbtide.kube.transport import Transport
from ebbtide.kube.wire import METADATA, typed
from ebbtide.model.errors import ApiError, ClusterError
from ebbtide.model.objects import Obj, text

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Listed(Generic[T]):
    """Everything there is. It replaces what was known: an object that is not in it is gone."""

    objects: list[T] = field(repr=False)
    began: float  # By `time.monotonic`.


@dataclass(frozen=True, slots=True)
class Changed(Generic[T]):
    """An object was added or modified."""

    obj: T = field(repr=False)


@dataclass(frozen=True, slots=True)
class Deleted(Generic[T]):
    """An object is gone, or no longer matches the selectors. This is its last state."""

    obj: T = field(repr=False)


WatchEvent = Listed[T] | Changed[T] | Deleted[T]


class _Line(msgspec.Struct):
    type: str
    object: Obj


_decode_line = msgspec.json.Decoder(_Line).decode


class Watch(Generic[T]):
    """With `relists`, a connection that breaks or ends early is not resumed.

    The server may have been restored from a backup meanwhile. It then uses resource versions a second time,
    and would accept the old one and stay silent.
    """

    def __init__(
        self, transport: Transport, selection: Selection, keep: Callable[[Obj], T], *, relists: bool = False
    ) -> None:
        self._transport, self._relists = transport, relists
        self._selection, self._keep = selection, keep
        self.version: str | None = None  # Where to resume; None when the history is lost.
        self._timing = transport.timing
        self._backoff = Backoff(transport.timing)
        self._settled_at = 0.0
        self._warned = False

    async def events(self) -> AsyncGenerator[WatchEvent[T]]:
        # A first list that fails is the caller's to report, so that nobody waits on it for ever.
        yield await self._list()
        self._selection.require("watch")
        while True:
            started = time.monotonic()
            try:
                if self.version is None:
                    yield await self._list()
                async with aclosing(self._follow()) as events:
                    async for event in events:
                        self._recovered()
                        yield event
            except (ApiError, Unreachable) as error:
                if not self._can_resume(error):
                    raise
                self._warn_if_lasting(error)
            else:
                if time.monotonic() - started >= self._timing.watch:
                    self._recovered()
                    continue
            if self._relists:
                self.version = None
            await asyncio.sleep(self._backoff.next_pause())

    def _can_resume(self, error: ApiError | Unreachable) -> bool:
        if isinstance(error, Unreachable) or error.code == 429 or error.code >= 500:
            self._settled_at = time.monotonic() + self._timing.longest_pause + self._timing.hiccup
            if "Too large resource version" in str(error):  # The cluster was restored from a backup.
                self.version = None
            return True
        if error.code == 410:
            self.version = None
            return True
        # A server that has just restarted refuses good requests until it has read its RBAC and CRDs.
        return time.monotonic() < self._settled_at

    def _recovered(self) -> None:
        self._backoff.reset()
        self._warned = False

    def _warn_if_lasting(self, error: ClusterError) -> None:
        warn = self._transport.on_warning
        if warn and not self._warned and self._backoff.lasted(self._timing.outage):
            self._warned = True
            warn(f"still trying to watch {self._selection.resource.plural}: {error}")

    async def _list(self) -> Listed[T]:
        began = time.monotonic()
        objects, self.version = await read_all(self._transport, self._selection, self._keep)
        return Listed(objects, began)

    async def _follow(self) -> AsyncGenerator[Changed[T] | Deleted[T]]:
        """One connection. The server is told when to end it, so a longer silence means that it is dead."""
        timing = self._timing
        seconds = random.randint(timing.watch, timing.watch * 3 // 2)
        query = {
            "watch": "true",
            "allowWatchBookmarks": "true",
            "resourceVersion": self.version or "",
            "timeoutSeconds": str(seconds),
        }
        chunks = self._transport.stream(
            self._selection.request(METADATA, query), seconds + timing.watch_grace
        )
        async with aclosing(chunks):
            buffer = bytearray()
            async for chunk in chunks:
                buffer += chunk
                if b"\n" in chunk:
                    *lines, buffer = buffer.split(b"\n")
                    for line in lines:
                        if line and (event := self._read(line)):
                            yield event

    def _read(self, data: bytearray) -> Changed[T] | Deleted[T] | None:
        try:
            line = _decode_line(data)
        except ValueError:
            raise self._transport.not_kubernetes() from None
        except RecursionError:
            raise too_deep(self._selection.resource.plural) from None
        if line.type == "ERROR":
            error = status_error(line.object)
            if error.code >= 500:
                self.version = None  # Resuming could meet the same event again.
            raise error
        self.version = text(line.object, "metadata.resourceVersion") or self.version
        if line.type == "BOOKMARK":
            return None
        kept = self._keep(typed(line.object, self._selection.resource))
        return Deleted(kept) if line.type == "DELETED" else Changed(kept)
