"""Which keys each event adds."""

from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from ebbtide.argo.application import REFRESH
from ebbtide.controller.caching import Note
from ebbtide.controller.deletions.order import Position
from ebbtide.controller.queue import Work
from ebbtide.controller.refreshes.states import NEW_KINDS
from ebbtide.kube import Entry
from ebbtide.model import kinds
from support.changing import edited
from support.reconciling import MARKED, WEB, app, appset, listing, manifest
from support.virtual_time import VIRTUAL, hang, settle, until

pytestmark = VIRTUAL
SHOP, ONLY = {"shop"}, {""}
ALL_OF_SHOP = {Work.REFRESH: SHOP, Work.SYNC: SHOP, Work.POLL: SHOP}


async def keys(parts):
    await settle()
    return parts.take_keys()


def hear(parts, *entries):
    """Tell the triggers of new objects on a destination."""
    known = {entry.ref: entry for entry in entries}
    cache = Mock(handlers={}, get=known.get, find=lambda _: ())
    parts.triggers.subscribe(destination := Mock(client=SimpleNamespace(cache=cache)))
    cache.handlers[destination](None, entries[0])


async def test_a_new_application_is_refreshed_and_counts_as_uncompared(parts):
    parts.start()
    parts.put(app("shop"))
    assert parts.states.uncompared == SHOP
    assert await keys(parts) == {**ALL_OF_SHOP, Work.CREDENTIALS: ONLY}


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"spec.project": "other"}, {**ALL_OF_SHOP, Work.CREDENTIALS: ONLY}),
        (MARKED, {**ALL_OF_SHOP, Work.ORDER: ONLY}),
        ({"metadata.labels.tier": "db"}, {Work.REFRESH: SHOP, Work.SYNC: SHOP}),
        ({"operation.sync": {}}, {Work.REFRESH: SHOP, Work.SYNC: SHOP}),
        ({"metadata.annotations": {REFRESH: "hard"}}, {Work.REFRESH: SHOP}),
        ({"status.health.status": "Degraded"}, {Work.REFRESH: SHOP}),
    ],
)
async def test_someone_changes_an_application(parts, change, expected):
    parts.put(app("shop"))
    parts.start()
    parts.edit("shop", change)
    assert await keys(parts) == expected


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"status.health.status": "Degraded"}, {}),
        ({"metadata.annotations": {}}, {}),
        ({"operation.sync": {}}, {Work.SYNC: SHOP}),
        ({"metadata.annotations": {REFRESH: "hard"}}, {Work.REFRESH: SHOP}),
    ],
)
async def test_the_controllers_own_write_adds_no_refresh_unless_it_asks_for_one(parts, change, expected):
    shop = parts.put(app("shop", annotations={REFRESH: "normal"}))
    parts.start()
    await parts.store.update(shop, lambda obj: obj.update(edited(obj, change)))
    assert await keys(parts) == expected


@pytest.mark.parametrize(("path", "times"), [("spec.project", [0, 1]), ("metadata.labels.tier", [0])])
async def test_only_an_urgent_change_cuts_a_refresh_short(parts, path, times):
    parts.start({Work.REFRESH: Mock(reconcile=hang)})
    parts.put(app("shop"))
    await until(1)
    parts.edit("shop", {path: "other"})
    await until(5)
    assert parts.times(Work.REFRESH) == times


async def test_health_wakes_dependencies_and_dependants_but_no_namesake(parts):
    for obj in (app("db"), app("shop", needs="db"), app("ui", needs="shop"), app("team/ui", needs="shop")):
        parts.put(obj)
    parts.start()
    parts.edit("shop", {"status.health.status": "Healthy"})
    assert await keys(parts) == {Work.REFRESH: {"db", "shop", "ui"}, Work.SYNC: {"db", "ui"}}


async def test_giving_an_object_up_wakes_the_app_that_contests_it(parts):
    wants, contests = {"status.resources": listing(WEB)}, [{"type": "SharedResourceWarning"}]
    parts.put(app("shop", wants))
    parts.put(app("rival", {**wants, "status.conditions": contests}))
    parts.start()
    parts.edit("shop", {"status.resources": []})
    assert await keys(parts) == {Work.REFRESH: {"shop", "rival"}}


@pytest.mark.parametrize(
    ("size", "path", "after"),
    [(1000, "status.health.status", 5), (10_000, "status.health.status", 30), (1000, "spec.project", 0)],
)
async def test_a_larger_set_hears_news_later_and_of_edits_at_once(parts, size, path, after):
    parts.put(app("shop", of=parts.put(appset("fleet"))))
    parts.sets.of("fleet").size = size
    parts.start()
    parts.edit("shop", {path: "other"})
    await until(60)
    assert parts.runs[Work.SET] == [(after, "fleet")]


async def test_the_order_is_made_less_often_when_many_leave(parts):
    parts.put(app("shop"))
    parts.schedule.positions = dict.fromkeys(map(str, range(2000)), Position("uid"))
    parts.start()
    for health in ("Progressing", "Healthy"):
        parts.edit("shop", {"status.health.status": health})
    await until(60)
    assert parts.times(Work.ORDER) == [1]


async def test_settings_wake_everything(parts):
    for obj in (app("shop"), appset("fleet"), manifest("AppProject", "default")):
        parts.put(obj)
    parts.start()
    parts.put(manifest("ConfigMap", "unrelated", "v1"))
    assert await keys(parts) == {}
    parts.configure({})
    assert await keys(parts) == {
        **dict.fromkeys([Work.REFRESH, Work.SYNC], SHOP),
        **dict.fromkeys([Work.SET, Work.GENERATION], frozenset(["fleet"])),
        **dict.fromkeys([Work.CREDENTIALS, Work.ORDER], ONLY),
        Work.PROJECT: {"default"},
    }


async def test_an_object_wakes_its_followers_and_the_app_whose_stamp_it_bears(parts):
    parts.states.of(parts.put(app("team/shop")))
    parts.states.followers.put("follower", [WEB])
    parts.start()
    hear(parts, Entry(WEB, "uid", "1", note=Note("team_shop")))
    assert await keys(parts) == {Work.DRIFT: {"follower", "team/shop"}}


async def test_a_pod_wakes_the_follower_of_its_workload_a_little_later(parts):
    replicas = Entry(kinds.REPLICA_SET.ref("shop", "web-1"), "2", "1", note=Note(owners=(WEB,)))
    pod = Entry(kinds.POD.ref("shop", "web-1-a"), "3", "1", note=Note(owners=(replicas.ref,)))
    parts.states.followers.put("shop", [WEB])
    parts.start()
    hear(parts, pod, replicas, Entry(WEB, "1", "1"))
    await until(5)
    assert parts.runs[Work.DRIFT] == [(0.2, "shop")]


async def test_a_crd_wakes_the_apps_that_lack_a_kind(parts):
    parts.states.followers.put("shop", [NEW_KINDS])
    parts.start()
    hear(parts, Entry(kinds.CRD.ref("", "widgets.example.com"), "uid", "1"))
    assert await keys(parts) == {Work.REFRESH: SHOP, Work.SYNC: SHOP}
