"""What Redis should hold. It is kept here too, so that Redis can be filled again without any comparing."""

import asyncio
from typing import NamedTuple

import msgspec

from ebbtide.controller.argocd_cache.layout import pack


class Value(NamedTuple):
    packed: bytes
    channel: str = ""  # Its listeners are told of each write.
    expiration: float | None = None  # In seconds. None is that of an app's keys.


class Contents:
    """Changing it never waits. A key that is `unwritten` and has no value is to be deleted."""

    def __init__(self) -> None:
        self.values: dict[str, Value] = {}
        self.unwritten: dict[str, None] = {}  # In order.
        self.changed = asyncio.Event()
        self.is_failing = False  # Redis did not take the last write, or not in time.
        self.waiters: list[asyncio.Event] = []

    def put(self, key: str, content: object, *, channel: str = "", expiration: float | None = None) -> None:
        value = Value(pack(msgspec.json.encode(content)), channel, expiration)
        if self.values.get(key) != value:
            self.values[key] = value
            self.rewrite(key)

    def rewrite(self, *keys: str) -> None:
        self.unwritten |= dict.fromkeys(key for key in keys if key in self.values)
        self.changed.set()

    def delete(self, *keys: str) -> None:
        self.release(*keys)
        self.unwritten |= dict.fromkeys(keys)
        self.changed.set()

    def release(self, *keys: str) -> None:
        """Leave those keys as they are, to whoever writes them next."""
        for key in keys:
            if self.values.pop(key, None):
                self.unwritten.pop(key, None)

    async def written(self, patience: float) -> None:
        """Returns when Redis has all that was put so far. A Redis that hangs is waited for only once."""
        if self.is_failing:
            return
        self.waiters.append(done := asyncio.Event())
        self.changed.set()
        try:
            await asyncio.wait_for(done.wait(), patience)
        except TimeoutError:
            self.is_failing = True
