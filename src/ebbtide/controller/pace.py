"""Keeping a thousand Applications from all being at work at once, which would only cost memory and Leases."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from weakref import WeakValueDictionary

from ebbtide.argo.application import Application
from ebbtide.model.objects import text

_AT_ONCE = 8
# In seconds. Work makes room for more once its whole queue has stalled, and so must be waiting for something.
# Slowness alone does not count, or an overloaded controller would take on more and more.
_STALLED_AFTER, _LONGEST_TURN = 2.0, 20.0


class _Queue(asyncio.Semaphore):
    moved_at = 0.0  # When some work last ended.


class Pace:
    """Each sort of work has a queue for each cluster and repository, so one that hangs holds up no other."""

    def __init__(self) -> None:
        self._queues: WeakValueDictionary[object, _Queue] = WeakValueDictionary()

    def is_full(self, work: str, application: Application) -> bool:
        return self._queue(work, application).locked()

    def _queue(self, work: str, application: Application | None) -> _Queue:
        where = application and (application.destination.server, application.destination.name)
        repositories = application and tuple(text(source, "repoURL") for source in application.sources)
        return self._queues.setdefault((work, where, repositories), _Queue(_AT_ONCE))

    @asynccontextmanager
    async def slot(self, work: str, application: Application | None) -> AsyncIterator[None]:
        queue = self._queue(work, application)
        await queue.acquire()
        loop = asyncio.get_running_loop()
        began = loop.time()
        timer: asyncio.TimerHandle | None  # None once it has made room.

        def look() -> None:
            nonlocal timer
            if loop.time() - queue.moved_at < _STALLED_AFTER and loop.time() - began < _LONGEST_TURN:
                timer = loop.call_later(_STALLED_AFTER, look)
            else:
                timer = None
                queue.release()

        timer = loop.call_later(_STALLED_AFTER, look)
        try:
            yield
        finally:
            queue.moved_at = loop.time()
            if timer:
                timer.cancel()
                queue.release()
