"""Comparing Applications and generating sets as the controller would, with nothing written."""

import asyncio
from collections.abc import Callable, Iterable
from typing import TypeVar

from ebbtide.argo.application import Application
from ebbtide.argo.sets.applicationset import ApplicationSet
from ebbtide.controller.clock import Clock
from ebbtide.controller.metrics import Metrics
from ebbtide.controller.queue import WorkQueue
from ebbtide.controller.recorder import Recorder
from ebbtide.controller.refreshes.comparing import Comparer
from ebbtide.controller.refreshes.states import AppStates
from ebbtide.controller.refreshes.status import Comparison
from ebbtide.controller.resolving import Resolver
from ebbtide.controller.sets.generating import GenerationReconciler
from ebbtide.controller.sets.states import Generation, SetStates
from ebbtide.controller.sets.writing import Changes, Writer
from ebbtide.controller.store import Store
from ebbtide.tasks import gather

T = TypeVar("T")

_AT_ONCE = 32


async def compare_each(
    resolver: Resolver, applications: Iterable[Application], read: Callable[[Application, Comparison], T]
) -> list[T]:
    """What `read` makes of each comparison. The comparisons themselves would fill the memory."""
    queue = WorkQueue(Clock())  # It is never started.
    states, slots, applications = AppStates(queue), asyncio.Semaphore(_AT_ONCE), list(applications)
    comparer = Comparer(resolver, states, queue)
    for application in applications:  # Apps that were met together share a scan and a repository's answer.
        states.of(application)

    async def compare(application: Application) -> T:
        async with slots:
            return read(application, await comparer.compare(application))

    return await gather(map(compare, applications))


async def generate_set(resolver: Resolver, appset: ApplicationSet) -> tuple[Generation, Changes]:
    """What it generates, and how its Applications stand against that."""
    if appset.problems:
        return Generation(error="; ".join(appset.problems)), Changes()
    clock = Clock()
    sets = SetStates(resolver.control, WorkQueue(clock))
    sets.follow(appset.key, appset)
    await GenerationReconciler(resolver, sets, clock).reconcile(appset.key)
    state = sets.of(appset.key)
    assert state.generation is not None
    writer = Writer(
        resolver, Store(resolver.control, read_only=True), Recorder(None, Metrics(list, list), clock)
    )
    return state.generation, await writer.compare(appset, state, state.generation.wanted)
