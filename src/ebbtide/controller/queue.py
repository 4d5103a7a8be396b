"""The controller's one work queue. A key says what to reconcile, and never why."""

import asyncio
import logging
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from functools import partial
from typing import NamedTuple

from ebbtide.controller.clock import Clock
from ebbtide.kube.retry import backoff
from ebbtide.model.errors import EbbtideError
from ebbtide.tasks import cancel_all

_FIRST_RETRY, _LONGEST_RETRY = 1.0, 120.0  # Seconds.
_LANE_WIDTH = 32
# In seconds. A reconcile gives up its place once its whole lane has stalled, and so must be waiting.
# Slowness alone does not count, or an overloaded controller would take on more and more.
_STALLED_AFTER, _LONGEST_IN_LANE = 2.0, 20.0

log = logging.getLogger("ebbtide")


class Work(StrEnum):
    """Each has one reconciler. Its value says what a key's name is, and is the field in a log record."""

    REFRESH = "app refresh"
    DRIFT = "app drift"
    POLL = "app poll"
    SYNC = "app sync"
    ORDER = "deletion order"
    DELETION = "cluster deletion"
    SET = "appset reconcile"
    GENERATION = "appset generation"
    CREDENTIALS = "secrets finalizer"
    PROJECT = "project finalizer"
    CONNECTIONS = "connections closing"
    VIEW = "app view"
    CLUSTER_INFO = "clusters info"


class Key(NamedTuple):
    work: Work
    name: str


class Result(NamedTuple):
    """When to reconcile again. With `retry`, after the back-off, or `after` if that is sooner."""

    after: float | None = None
    retry: bool = False


DONE = Result()


class Reconciler(ABC):
    @abstractmethod
    async def reconcile(self, name: str) -> Result:
        """Read the current state, and act on it. It may be cancelled at any point."""

    def lane(self, name: str) -> Hashable:
        """Only a few keys of one lane run at once. With None, there is no limit."""
        return None


@dataclass
class _Lane:
    waiting: deque[Key] = field(default_factory=deque)
    running: set[Key] = field(default_factory=set)
    moved_at: float = 0.0  # When a reconcile last ended.


@dataclass
class _Running:
    task: asyncio.Task[Result]
    began: float
    again: bool = False
    added: asyncio.Event = field(default_factory=asyncio.Event)
    stall_check: asyncio.TimerHandle | None = None


class WorkQueue:
    """A key is queued once however often it is added, and is never reconciled twice at the same time."""

    def __init__(self, clock: Clock) -> None:
        self.clock = clock
        self._reconcilers: Mapping[Work, Reconciler] = {}
        self._lanes: dict[Hashable, _Lane] = {}
        self._waiting: set[Key] = set()
        self._running: dict[Key, _Running] = {}
        self._timers: dict[Key, asyncio.TimerHandle] = {}
        self._failures: dict[Key, int] = {}

    def start(self, reconcilers: Mapping[Work, Reconciler]) -> None:
        """Keys are dropped until then, and so are those of work that has no reconciler."""
        self._reconcilers = reconcilers

    async def stop(self) -> None:
        self._reconcilers, self._lanes = {}, {}
        for timer in self._timers.values():
            timer.cancel()
        await cancel_all([running.task for running in self._running.values()])

    def add(self, work: Work, name: str = "", *, after: float = 0, interrupt: bool = False) -> None:
        """Of two delays the shorter stands. `interrupt` cancels a reconcile that may be hanging."""
        key = Key(work, name)
        if work not in self._reconcilers or key in self._waiting:
            return
        if after > 0:
            self._add_later(key, after)
        elif running := self._running.get(key):
            running.again = True
            running.added.set()
            if interrupt:
                running.task.cancel()
        else:
            lane = self._reconcilers[work].lane(name)
            lane = key if lane is None else (work, lane)
            self._waiting.add(key)
            self._lanes.setdefault(lane, _Lane()).waiting.append(key)
            self._advance(lane)

    def retry(self, work: Work, name: str, within: float | None = None) -> None:
        """Add the key after a pause that doubles with each failure. Failures within one pause count once."""
        key, longest = Key(work, name), min(within or _LONGEST_RETRY, _LONGEST_RETRY)
        pause = backoff(failures := self._failures.get(key, 0), _FIRST_RETRY, longest)
        if key not in self._timers or self._timers[key].when() > self.clock.monotonic() + pause:
            self._failures[key] = failures + 1
            self.add(work, name, after=pause)

    def forget(self, work: Work, name: str) -> None:
        """Start the key's back-off afresh."""
        self._failures.pop(Key(work, name), None)

    async def added(self, work: Work, name: str) -> None:
        """For a long reconcile: returns when its own key has been added since it began, or last asked."""
        event = self._running[Key(work, name)].added
        await event.wait()
        event.clear()

    async def ended(self, work: Work, name: str) -> None:
        """Returns when the reconcile of that key that is running now, if any, has ended."""
        if running := self._running.get(Key(work, name)):
            await asyncio.wait([running.task])

    def active_for(self, work: Work, name: str) -> float | None:
        """For how many seconds the key has been running: zero while it is queued, and None if neither."""
        if running := self._running.get(key := Key(work, name)):
            return self.clock.monotonic() - running.began
        return 0.0 if key in self._waiting else None

    def running(self) -> Iterator[Key]:
        return iter(self._running)

    def _add_later(self, key: Key, after: float) -> None:
        def fire() -> None:
            del self._timers[key]
            self.add(*key)

        due, earlier = self.clock.monotonic() + after, self._timers.get(key)
        if earlier is None or earlier.when() > due:
            if earlier:
                earlier.cancel()
            self._timers[key] = asyncio.get_running_loop().call_at(due, fire)

    def _advance(self, name: Hashable) -> None:
        if (lane := self._lanes.get(name)) is None:
            return
        while lane.waiting and len(lane.running) < _LANE_WIDTH:
            key = lane.waiting.popleft()
            self._waiting.discard(key)
            lane.running.add(key)
            if timer := self._timers.pop(key, None):  # This reconcile sees whatever the timer was for.
                timer.cancel()
            task = asyncio.create_task(self._reconcilers[key.work].reconcile(key.name))
            task.add_done_callback(partial(self._finish, key, name))
            self._running[key] = _Running(task, self.clock.monotonic())
            self._check_for_stall(key, name)
        if not lane.running:
            del self._lanes[name]

    def _check_for_stall(self, key: Key, name: Hashable) -> None:
        running, lane, now = self._running[key], self._lanes.get(name), self.clock.monotonic()
        if lane is None:
            return
        stalled = now - max(lane.moved_at, running.began) >= _STALLED_AFTER
        if stalled or now - running.began >= _LONGEST_IN_LANE:
            lane.running.discard(key)
            self._advance(name)
        else:
            loop = asyncio.get_running_loop()
            running.stall_check = loop.call_later(_STALLED_AFTER, self._check_for_stall, key, name)

    def _finish(self, key: Key, name: Hashable, task: asyncio.Task[Result]) -> None:
        running = self._running.pop(key)
        if running.stall_check:
            running.stall_check.cancel()
        if lane := self._lanes.get(name):
            lane.moved_at = self.clock.monotonic()
            lane.running.discard(key)
        if not task.cancelled():
            self._schedule(key, task)
        elif not running.again:  # It was not interrupted, but awaited something that was cancelled.
            self.retry(*key)
        self._advance(name)
        if running.again:
            self.add(*key)

    def _schedule(self, key: Key, task: asyncio.Task[Result]) -> None:
        if error := task.exception():
            unexpected, subject = not isinstance(error, EbbtideError) and error, key.work.split()[0]
            log.error("%s failed: %s", key.work, error, exc_info=unexpected, extra={subject: key.name})
        result = Result(retry=True) if error else task.result()
        if result.retry:
            self.retry(*key, result.after)
        else:
            self.forget(*key)
        if result.after is not None:
            self.add(*key, after=result.after)
