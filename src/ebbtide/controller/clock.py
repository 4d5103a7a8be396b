"""The time, for code that is tested on a virtual clock."""

import asyncio
from datetime import UTC, datetime


class Clock:
    """Timers and sleeps are the event loop's, so a test's loop and clock can skip ahead together."""

    def monotonic(self) -> float:
        return asyncio.get_running_loop().time()

    def now(self) -> datetime:
        return datetime.now(UTC)

    def timestamp(self) -> str:
        return self.now().strftime("%Y-%m-%dT%H:%M:%SZ")
