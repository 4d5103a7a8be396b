"""What is remembered of each Application between refreshes. It spares work, and a restart can lose it."""

import asyncio
import math
import random
from collections.abc import Iterable, Set
from dataclasses import dataclass, field
from typing import NamedTuple

from ebbtide.argo.application import Application
from ebbtide.controller.clock import Clock
from ebbtide.controller.queue import Work, WorkQueue
from ebbtide.controller.refreshes.summary import NOTHING, Summary
from ebbtide.controller.resolving import ResolvedApp
from ebbtide.engine.indexing import by_app
from ebbtide.kube import Entry
from ebbtide.model.multi_index import MultiIndex
from ebbtide.model.objects import Obj
from ebbtide.model.refs import Ref

NEW_KINDS = "new kinds"  # Followed by the apps that lack a kind, or an object that may be of a new one.

# An Application with no status has not been synced by Argo CD, so a scan this many seconds old will do.
_RECENT_SCAN = 60.0


class Seen(NamedTuple):
    """One object as a comparison saw it. The version is empty if it was absent."""

    version: str
    entry: Entry | None  # If the cache had that very version.


@dataclass(slots=True)
class AppState:
    """Times are the clock's monotonic ones."""

    uid: str
    first_seen: float
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)  # Held from a comparison to its storing.
    resolved: ResolvedApp | None = None
    # What has been asked for: no answer from a repository, and no render, from before these times.
    fresh_since: float = -math.inf
    hard_since: float = -math.inf
    # The same times, as of the last comparison.
    fetched_at: float = -math.inf
    hardened_at: float = -math.inf
    polled_at: float = -math.inf
    spread: float = field(default_factory=random.random)  # Its share of the poll's jitter.
    target: tuple[list[Obj], list[str], float] | None = None  # Sources, their revisions, and how fresh.
    scanned: tuple[object, tuple[Ref, ...]] | None = None
    seen: dict[Ref, Seen] = field(default_factory=dict)
    closely: Set[Ref] = frozenset()  # Those of the seen of which no update is ignored.
    roots: tuple[str, ...] = ()  # The UIDs of its objects.
    own_summary: Summary = NOTHING  # What those, and the Application itself, add.
    started: Obj | None = None  # The state of an operation that a refresh has written, and no sync has begun.
    reported: str = ""

    async def revisions(self, resolved: ResolvedApp, clock: Clock) -> list[str]:
        """Those last resolved, unless fresher ones have been asked for."""
        sources, now = resolved.application.sources, clock.monotonic()
        # An answer from since the app appeared will do at first, so that a set's new apps share one.
        since = max(self.fresh_since, self.first_seen)
        if self.target and self.target[0] != sources:
            since = self.fresh_since = now
        if self.target is None or self.target[2] < since:
            self.target = sources, await resolved.revisions(sources, now - since), since
        return self.target[1]

    async def found(self, resolved: ResolvedApp) -> tuple[Ref, ...]:
        """What bore the app's stamp when this controller first met it, and what the cache has with it now."""
        application, destination, settings = resolved.application, resolved.destination, resolved.settings
        key = (destination.unit, settings.tracking, settings.exclusions)
        if self.scanned is None or self.scanned[0] != key:
            since = self.first_seen - (0 if application.obj.get("status") else _RECENT_SCAN)
            self.scanned = key, await destination.scan(application.instance, settings, since)
        return tuple(sorted({*self.scanned[1], *destination.client.cache.find(by_app(application.instance))}))


class AppStates:
    def __init__(self, queue: WorkQueue) -> None:
        self._queue, self._states = queue, dict[str, AppState]()
        self.clock = queue.clock
        self.uncompared: set[str] = set()  # Those of this replica that it has yet to compare.
        self.followers: MultiIndex[str] = MultiIndex()  # By each object that their last comparison saw.

    def get(self, key: str) -> AppState | None:
        return self._states.get(key)

    def values(self) -> Iterable[AppState]:
        return self._states.values()

    def of(self, application: Application) -> AppState:
        """It may be that of an earlier Application of the same name, until that has been forgotten."""
        if application.key not in self._states:
            now = self.clock.monotonic()
            self._states[application.key] = AppState(application.uid, now, polled_at=now, hardened_at=now)
            self.uncompared.add(application.key)
        return self._states[application.key]

    def request(self, key: str, since: float, *, hard: bool = False) -> None:
        """Have an Application refreshed, at revisions that are no older than `since`."""
        if state := self._states.get(key):
            state.fresh_since = max(state.fresh_since, since)
            state.hard_since = since if hard else state.hard_since
            self._queue.add(Work.REFRESH, key)

    def compared(self, key: str) -> None:
        if key in self.uncompared:
            self.uncompared.discard(key)
            self._queue.add(Work.ORDER, after=0.001 * len(self.uncompared))  # A deletion may wait for this.

    def unfollow(self, key: str) -> None:
        self.followers.put(key)
        self.compared(key)
        if state := self._states.get(key):
            state.seen, state.roots = {}, ()

    def forget(self, key: str) -> None:
        self.unfollow(key)
        if (state := self._states.pop(key, None)) and state.resolved:
            state.resolved.destination.client.cache.release(key)
            state.resolved.resolver.repositories.release(state.resolved.application.instance)
