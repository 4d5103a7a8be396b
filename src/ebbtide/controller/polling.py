"""Noticing what tells nobody: new commits, a cluster's upgrade, and changes to what cannot be watched."""

import asyncio
import logging
import random
import time
from collections.abc import Callable

from ebbtide.controller.commons import Commons
from ebbtide.controller.resolving import ResolvedApp
from ebbtide.model.errors import EbbtideError
from ebbtide.model.objects import Obj

_TICK = 1.0  # Seconds. Short, so that a new interval in argocd-cm takes effect.

log = logging.getLogger("ebbtide")


class Poller:
    """`wake` is told how old an answer from a repository may be, and whether to bypass caches."""

    def __init__(self, commons: Commons, wake: Callable[[float, bool], None]) -> None:
        self._commons, self._wake = commons, wake
        self._polled = self._hardened = time.monotonic()
        self._spread = random.random()
        self._sources: list[Obj] = []
        self._task: asyncio.Task[None] | None = None

    def watch(self, resolved: ResolvedApp, revisions: list[str]) -> None:
        """Poll for any change from these. A request about what went before may be hanging, and is dropped."""
        self._last = resolved, revisions
        if self._task is None or self._sources != resolved.application.sources:
            self.stop()
            self._sources, self._task = resolved.application.sources, asyncio.create_task(self._run())

    def stop(self) -> None:
        if self._task:
            self._task.cancel()
        self._task = None

    async def _run(self) -> None:
        while True:
            await asyncio.sleep(_TICK)
            settings, now = self._commons.control.settings, time.monotonic()
            jitter = self._spread * min(settings.poll_jitter, settings.poll_seconds / 2)
            if settings.hard_poll_seconds and now - self._hardened > settings.hard_poll_seconds:
                self._hardened = self._polled = now
                self._wake(0, True)
            elif settings.poll_seconds and now - self._polled > settings.poll_seconds + jitter:
                self._polled, max_age = now, settings.poll_seconds / 2
                if await self._may_have_moved(max_age):
                    self._wake(max_age, False)

    async def _may_have_moved(self, max_age: float) -> bool:
        resolved, revisions = self._last
        if not self._commons.is_watched(resolved.application.name):
            return True
        try:
            return (
                await resolved.resolve(self._sources, max_age) != revisions or resolved.may_render_otherwise
            )
        except Exception as error:  # The comparison will meet it too, and report it.
            if not isinstance(error, EbbtideError):
                log.exception("a poll failed", extra={"app": resolved.application.name})
            return True
