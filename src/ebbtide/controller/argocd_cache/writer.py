"""Keeping Redis as the contents say. It is the only task that waits for Redis."""

import asyncio
import logging
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass

from ebbtide.controller.argocd_cache.address import RedisAddress
from ebbtide.controller.argocd_cache.connection import Redis, connected, probe
from ebbtide.controller.argocd_cache.contents import Contents
from ebbtide.controller.argocd_cache.layout import Layout
from ebbtide.controller.control_plane import ControlPlane
from ebbtide.kube.retry import backoff
from ebbtide.model.errors import EbbtideError

# In seconds.
_FIRST_RETRY, _LONGEST_RETRY = 0.25, 2.0
_AUDIT_EVERY, _AUDIT_EVERY_PER_KEY = 5.0, 0.001
_LONGEST_RENEWAL = 600.0
_GATHERING = 0.05  # For changes that nobody waits for, so that many share one round trip.
_BATCH_KEYS, _BATCH_BYTES = 500, 1 << 20

log = logging.getLogger("ebbtide")


@dataclass
class RedisWriter:
    """`on_request` hears whether each round trip failed."""

    address: RedisAddress
    control: ControlPlane
    contents: Contents
    on_request: Callable[[bool], None]
    _complaint: str = ""
    _failures: int = 0

    async def run(self) -> None:
        """Until it is cancelled."""
        while True:
            try:
                layout = Layout.of(self.address, self.control.parameters)
                async with connected(self.address, self.control, layout) as redis:
                    await self._keep(redis, layout)
            except Exception as error:  # Not even a bug here may stop the syncs.
                self._failed(error)
                await asyncio.sleep(backoff(self._failures - 1, _FIRST_RETRY, _LONGEST_RETRY))

    async def _keep(self, redis: Redis, layout: Layout) -> None:
        """Until the layout changes. A new connection may be to another server, so all is written first."""
        contents, renew_at, audit_at = self.contents, 0.0, 0.0
        renewal = min(layout.expiration / 3, _LONGEST_RENEWAL)
        await probe(redis, layout)
        while layout == Layout.of(self.address, self.control.parameters):
            now = time.monotonic()
            if now >= min(renew_at, audit_at):
                audit_at = now + _AUDIT_EVERY + _AUDIT_EVERY_PER_KEY * len(contents.values)
                contents.rewrite(*(contents.values if now >= renew_at else await self._lost(redis, layout)))
                renew_at = now + renewal if now >= renew_at else renew_at
            await self._write(redis, layout)
            with suppress(TimeoutError):
                async with asyncio.timeout(min(renew_at, audit_at) - time.monotonic()):
                    await contents.changed.wait()
                await asyncio.sleep(0 if contents.waiters else _GATHERING)

    async def _lost(self, redis: Redis, layout: Layout) -> list[str]:
        """Every batch of keys that lacks one, as after a flush, a restart or an eviction."""
        keys, lost = list(self.contents.values), []
        for start in range(0, len(keys), _BATCH_KEYS):
            batch = keys[start : start + _BATCH_KEYS]
            if await redis.exists(*map(layout.name, batch)) < len(batch):
                lost += batch
        return lost

    async def _write(self, redis: Redis, layout: Layout) -> None:
        contents = self.contents
        contents.changed.clear()
        waiters, keys = list(contents.waiters), list(contents.unwritten)
        for batch in self._batches(keys):
            pipeline, channels = redis.pipeline(transaction=False), []
            for key in batch:
                del contents.unwritten[key]
                if value := contents.values.get(key):
                    expiration = round(1000 * (value.expiration or layout.expiration))
                    pipeline.set(layout.name(key), layout.value(value.packed), px=expiration)
                    channels += [value.channel] * bool(value.channel)
                else:
                    pipeline.delete(layout.name(key))
            for channel in channels:
                pipeline.publish(layout.channel(channel), "")
            deletions = [key for key in batch if key not in contents.values]
            try:
                await pipeline.execute()
            except Exception:  # The next connection writes every value, but knows of no deletion.
                contents.unwritten |= dict.fromkeys(deletions)
                raise
            self.on_request(False)
        if self._complaint:
            log.info("%s can be written again", self.address)
        contents.is_failing, self._complaint, self._failures = False, "", 0
        self._wake(len(waiters))

    def _batches(self, keys: list[str]) -> Iterator[list[str]]:
        """Each is chosen when its turn comes, since keys may be released meanwhile."""
        batch, size = list[str](), 0
        for key in (key for key in keys if key in self.contents.unwritten):
            batch.append(key)
            size += len(value.packed) if (value := self.contents.values.get(key)) else 0
            if len(batch) == _BATCH_KEYS or size >= _BATCH_BYTES:
                yield batch
                batch, size = [], 0
        if batch:
            yield batch

    def _failed(self, error: Exception) -> None:
        self.on_request(True)
        self.contents.is_failing = True
        self._failures += 1
        self._wake(len(self.contents.waiters))
        if not self._complaint or (self._failures % 30 == 0 and str(error) != self._complaint):
            self._complaint = str(error) or type(error).__name__
            unexpected = not isinstance(error, EbbtideError) and error
            log.warning("Argo CD's UI and CLI are not kept current: %s", self._complaint, exc_info=unexpected)

    def _wake(self, count: int) -> None:
        for waiter in self.contents.waiters[:count]:
            waiter.set()
        del self.contents.waiters[:count]
