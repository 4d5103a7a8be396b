"""Which changes in the cache call for another comparison."""

import asyncio
from unittest.mock import Mock

import pytest

from ebbtide.controller.queue import DONE, Work
from ebbtide.controller.refreshes.drift import DriftReconciler, follow
from ebbtide.engine.indexing import by_app
from ebbtide.kube import Entry
from ebbtide.model import kinds
from support.reconciling import WEB, app
from support.virtual_time import VIRTUAL, until

pytestmark = VIRTUAL


def web(version, replicas=1):
    return {"metadata": {"uid": "web", "resourceVersion": str(version)}, "spec": {"replicas": replicas}}


class Cache:
    def __init__(self):
        self.entries, self.informer = {}, Mock(error=None, settled=asyncio.Event())
        self.get = self.entries.get
        self.informer.settled.set()

    def put(self, obj, ref=WEB):
        self.entries[ref] = Entry.of(ref, obj)

    def find(self, key):
        return set(self.entries) if key == by_app("shop") else set()

    def informer_of(self, *_):
        return self.informer

    def held_by(self, _):
        return [self.informer]


async def spec_alone(_, obj):
    """Stands for an ignoreResourceUpdates that covers all else."""
    return obj["spec"]


def compared(parts, *, cached=9, closely=(), sync_takes=0):
    """An app whose comparison has seen version 9 of its Deployment."""
    cache, shop = Cache(), parts.put(app("shop"))
    cache.put(web(cached))
    fields = {"destination.client.cache": cache, "resolver.scripts.fingerprint": spec_alone}
    resolved = parts.states.of(shop).resolved = Mock(application=shop, **fields)
    follow(parts.states, resolved, {WEB: web(9)}, set(closely), new_kinds=False)
    sync = Mock(reconcile=lambda _: asyncio.sleep(sync_takes, DONE))
    parts.start({Work.DRIFT: DriftReconciler(parts.control, parts.states, parts.queue), Work.SYNC: sync})
    return cache


async def refreshes(parts):
    parts.queue.add(Work.DRIFT, "shop")
    await until(60)
    return parts.times(Work.REFRESH)


@pytest.mark.parametrize(
    ("obj", "closely", "expected"),
    [(web(9), [], []), (web(10, replicas=2), [], [0]), (web(10), [], []), (web(10), [WEB], [0])],
    ids=["unchanged", "changed", "ignored", "ignored, but followed closely"],
)
async def test_an_update(parts, obj, closely, expected):
    compared(parts, closely=closely).put(obj)
    assert await refreshes(parts) == expected


async def test_a_deletion_is_drift(parts):
    compared(parts).entries.clear()
    assert await refreshes(parts) == [0]


async def test_a_new_object_with_the_apps_stamp_is_drift(parts):
    compared(parts).put(web(10), kinds.DEPLOYMENT.ref("shop", "stray"))
    assert await refreshes(parts) == [0]


async def test_a_cache_that_lags_behind_a_live_read_is_not_drift(parts):
    compared(parts, cached=5).put(web(7, replicas=2))
    assert await refreshes(parts) == []


async def test_an_object_that_a_restored_backup_has_rewound_is_drift(parts):
    compared(parts).put(web(5, replicas=2))
    assert await refreshes(parts) == [0]


async def test_a_sync_is_left_alone_for_its_first_second(parts):
    compared(parts, sync_takes=30).put(web(10, replicas=2))
    parts.queue.add(Work.SYNC, "shop")
    await asyncio.sleep(0.25)
    assert await refreshes(parts) == [1]


async def test_it_judges_by_the_comparison_that_is_under_way(parts):
    compared(parts).put(web(10, replicas=2))
    state = parts.states.get("shop")
    async with state.lock:
        parts.queue.add(Work.DRIFT, "shop")
        await until(5)
        follow(parts.states, state.resolved, {WEB: web(10, replicas=2)}, set(), new_kinds=False)
    assert await refreshes(parts) == []


async def test_it_looks_again_until_the_first_lists_are_in(parts):
    settled = compared(parts).informer.settled
    settled.clear()
    asyncio.get_running_loop().call_later(2.5, settled.set)
    assert await refreshes(parts) == []
    assert parts.times(Work.DRIFT) == [0, 1, 2, 3]
