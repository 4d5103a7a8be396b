"""A clock for tests whose event loop skips ahead whenever every task is waiting."""

import asyncio
from datetime import UTC, datetime, timedelta

import pytest

from ebbtide.controller.clock import Clock

VIRTUAL = pytest.mark.looptime(noop_cycles=0)  # A file's `pytestmark`. Fixtures see the real time.
START = datetime(2026, 1, 1, tzinfo=UTC)


class VirtualClock(Clock):
    def now(self):
        return START + timedelta(seconds=self.monotonic())


def now():
    """The seconds since the test began, to the millisecond."""
    return round(asyncio.get_running_loop().time(), 3)


async def until(seconds):
    """Returns when all that was due by that time has run."""
    await asyncio.sleep(seconds - asyncio.get_running_loop().time() + 1e-5)


async def settle():
    """Returns when all that can run without waiting has run."""
    await asyncio.sleep(1e-5)


async def hang(*_, **__):
    await asyncio.Event().wait()
