"""What a move does and waits for, as events."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal

from ebbtide.model.errors import EbbtideError
from ebbtide.model.refs import some

_LOOK_EVERY = 0.2  # Seconds.
_SAID_AFTER = 1.0  # A shorter wait is not worth a line.


@dataclass(frozen=True, slots=True)
class Event:
    type: Literal["done", "planned", "waiting", "warning", "next"]
    message: str


class TimedOut(EbbtideError):
    """A wait has used up the command's time."""


@dataclass
class Progress:
    """`timeout` is in seconds, for each wait. In a dry run nothing is written and nothing awaited."""

    emit: Callable[[Event], None]
    dry_run: bool = False
    timeout: float | None = None
    _last_wait: str = field(default="", init=False)

    async def do(self, deed: str, work: Callable[[], Awaitable[object]]) -> None:
        if not self.dry_run:
            await work()
        self.emit(Event("planned" if self.dry_run else "done", deed))

    def warn(self, message: str) -> None:
        self.emit(Event("warning", message))

    def advise(self, message: str) -> None:
        if not self.dry_run:
            self.emit(Event("next", message))

    async def wait(
        self, blockers: Callable[[], Awaitable[Sequence[str]]], remedy: str, *, within: float | None = None
    ) -> None:
        """Until there are no blockers. Each reads well after "waiting for"."""
        began = said_at = time.monotonic()
        limit = min(filter(None, (self.timeout, within)), default=None)
        while not self.dry_run and (found := await blockers()):
            now, message = time.monotonic(), some(found, 5)
            if limit and now - began > limit:
                raise TimedOut(f"timed out after {limit:g} s waiting for {message}; {remedy}")
            if message != self._last_wait and now - said_at > _SAID_AFTER:
                self._last_wait, said_at = message, now
                self.emit(Event("waiting", message))
            await asyncio.sleep(_LOOK_EVERY)
