"""What a refresh decides, and when it comes again."""

import asyncio
from dataclasses import replace
from unittest.mock import AsyncMock, Mock

import pytest

from ebbtide.argo.application import CLUSTER_PAUSED, REFRESH, RESOURCE, SKIP_RECONCILE
from ebbtide.controller.deletions.preparing import Preparer
from ebbtide.controller.queue import DONE, Work
from ebbtide.controller.refreshes.publishing import Publisher
from ebbtide.controller.refreshes.reconciler import RefreshReconciler
from ebbtide.controller.refreshes.status import Comparison
from ebbtide.model.errors import ClusterError
from ebbtide.model.objects import texts
from support.reconciling import HOME, SOURCE, app, comparison
from support.virtual_time import VIRTUAL, now, settle, until

pytestmark = VIRTUAL
AUTOMATED = {"spec.syncPolicy.automated": {"selfHeal": True}}
FAILED = Comparison([SOURCE], conditions=[("ComparisonError", "no such branch")])
DRIFTED = comparison(synced=False)


class Comparer:
    """Gives each of `answers` in turn, and the last for ever."""

    def __init__(self, parts, answers):
        self.parts, self.answers, self.times, self.takes, self.window = parts, list(answers), [], 0, ""
        self.resolved = Mock(**{"project.window_closed": lambda *_, **__: self.window})

    async def compare(self, application, *, cached=True):
        self.times.append(now())
        self.cached, self.parts.states.of(application).resolved = cached, self.resolved
        await asyncio.sleep(self.takes)
        return self.answers.pop(0) if self.answers[1:] else self.answers[0]


def start(parts, obj, *answers, sync=None):
    comparer = Comparer(parts, answers)
    publisher = Publisher(parts.control, parts.store, parts.recorder, parts.states, parts.clock)
    preparer = Preparer(parts.resolver, parts.scope, parts.schedule, Mock(), parts.clock)
    preparer.abandon = comparer.abandon = AsyncMock()
    refresh = RefreshReconciler(
        parts.resolver, parts.scope, parts.store, parts.states, comparer, publisher, preparer, parts.queue
    )
    parts.start({Work.REFRESH: refresh, Work.SYNC: sync})
    parts.put(obj)
    return comparer


def conditions(parts):
    return texts(parts.obj("shop"), "status.conditions.type")


async def test_an_app_at_rest_is_compared_and_written_once_and_then_left_to_its_poll(parts):
    comparer = start(parts, app("shop", AUTOMATED), comparison())
    parts.states.get("shop").spread = 0.5
    await until(1000)
    assert (comparer.times, parts.store.writes, parts.times(Work.POLL)) == ([0], 1, [0, 150])
    assert not parts.states.uncompared


async def test_no_news_means_no_write(parts):
    comparer = start(parts, app("shop"), comparison())
    await until(10)
    parts.queue.add(Work.REFRESH, "shop")
    await settle()
    assert (comparer.times, parts.store.writes) == ([0, 10], 1)


async def test_a_failed_comparison_is_retried_at_least_as_often_as_a_poll(parts):
    parts.configure({"timeout.reconciliation": "10s"})
    comparer = start(parts, app("shop"), *[FAILED] * 5, comparison())
    await until(20)
    assert conditions(parts) == ["ComparisonError"]
    assert parts.states.get("shop").fresh_since == pytest.approx(15)
    await until(1000)
    assert (comparer.times, conditions(parts)) == ([0, 1, 3, 7, 15, 25], [])
    assert 35 <= parts.times(Work.POLL)[-1] <= 40


async def test_a_requested_refresh_doubts_the_cache_and_is_spent(parts):
    comparer = start(parts, app("shop"), comparison())
    await until(10)
    parts.edit("shop", {"metadata.annotations": {REFRESH: "hard"}})
    await until(20)
    assert (comparer.times, comparer.cached) == ([0, 10], False)
    assert parts.states.get("shop").hard_since == pytest.approx(10, abs=0.001)
    assert not parts.control.applications["shop"].refresh


async def test_a_sync_begins_in_the_same_write_as_the_status(parts):
    start(parts, app("shop", AUTOMATED), DRIFTED)
    await settle()
    obj = parts.obj("shop")
    assert obj["operation"]["sync"]["revision"] == "one"
    assert (obj["status"]["operationState"]["phase"], parts.store.writes) == ("Running", 1)


async def test_automation_does_not_overwrite_a_sync_that_was_asked_for_meanwhile(parts):
    start(parts, app("shop", AUTOMATED), DRIFTED).takes = 2
    await until(1)
    parts.edit("shop", {"operation": {"sync": {"revision": "mine"}}})
    await until(10)
    assert parts.obj("shop")["operation"] == {"sync": {"revision": "mine"}}


async def test_a_held_sync_starts_within_twenty_seconds_of_its_window(parts):
    comparer = start(parts, app("shop", AUTOMATED), DRIFTED)
    comparer.window = "a sync window is closed"
    await until(50)
    assert conditions(parts) == ["SyncDeferredWarning"] and "operation" not in parts.obj("shop")
    comparer.window = ""
    await until(100)
    assert (comparer.times, conditions(parts)) == ([0, 20, 40, 60], [])
    assert "operation" in parts.obj("shop")


async def test_a_contested_object_is_looked_at_again_sooner(parts):
    comparer = start(parts, app("shop", AUTOMATED), replace(DRIFTED, contested="it is another app's"))
    await until(70)
    assert comparer.times == [0, 1, 3, 7, 15, 31, 51]


async def test_self_healing_comes_again_when_its_pause_is_over(parts):
    healed = {
        "phase": "Succeeded",
        "finishedAt": parts.clock.timestamp(),
        "operation": {"sync": {"autoHealAttemptsCount": 3}},
        "syncResult": {"revision": "one", "source": SOURCE},
    }
    comparer = start(parts, app("shop", {**AUTOMATED, "status.operationState": healed}), DRIFTED)
    await until(100)
    assert comparer.times == [0, 18]
    assert parts.obj("shop")["operation"]["sync"]["autoHealAttemptsCount"] == 4


async def test_an_app_of_a_paused_cluster_says_so_and_is_not_compared(parts):
    comparer = start(parts, app("shop"), comparison())
    await until(1)
    parts.control.pause_of = lambda _: "its cluster is paused"
    parts.triggers.everything()
    await until(500)
    assert (comparer.times, conditions(parts), parts.states.get("shop")) == ([0], [CLUSTER_PAUSED], None)
    del parts.control.pause_of
    parts.triggers.everything()
    await settle()
    assert (comparer.times, conditions(parts)) == ([0, 500], [])


async def test_an_app_is_let_go_of_only_once_its_sync_has_stopped(parts):
    sync = Mock(reconcile=lambda _: asyncio.sleep(5, DONE))
    comparer = start(parts, app("shop"), comparison(), sync=sync)
    await until(1)
    parts.edit("shop", {"metadata.annotations": {SKIP_RECONCILE: "true"}})
    await until(4)
    assert parts.states.get("shop")
    await until(20)
    assert not parts.states.get("shop") and not comparer.abandon.called


async def test_nothing_is_kept_of_an_app_that_has_gone(parts):
    comparer = start(parts, app("shop"), FAILED)
    await until(1)
    parts.states.followers.put("shop", ["anything"])
    parts.remove("shop")
    await until(1000)
    assert not (list(parts.states.values()) or parts.states.uncompared or parts.states.followers["anything"])
    assert parts.times(Work.REFRESH)[-1] == 1
    comparer.abandon.assert_awaited_once()
    comparer.resolved.destination.client.cache.release.assert_called_once_with("shop")


async def test_a_new_app_of_the_same_name_starts_afresh(parts):
    comparer = start(parts, app("shop"), comparison())
    await until(1)
    parts.put(app("shop", {"metadata.uid": "another"}))
    await settle()
    assert (parts.states.get("shop").uid, comparer.abandon.await_count) == ("another", 1)


async def test_an_app_that_was_pending_between_two_orders_is_compared_again(parts):
    parts.pending.set_children("parent", [RESOURCE.kind.ref(HOME, "shop")])
    comparer = start(parts, app("shop"), comparison())
    await until(1)
    parts.pending.set_children("parent")
    await until(1000)
    assert comparer.times


async def test_what_an_app_wants_is_known_even_if_its_status_cannot_be_stored(parts):
    parts.store.update = AsyncMock(side_effect=ClusterError("refused"))
    start(parts, app("shop"), DRIFTED)
    await until(0.5)
    assert parts.control.applications.wanting(DRIFTED.resources[0].ref) == {"shop"}
    assert not parts.states.uncompared


async def test_no_record_is_removed_for_an_app_that_only_the_cache_has_lost(parts):
    comparer = start(parts, app("shop"), comparison())
    await until(1)
    parts.store.read = AsyncMock(return_value=parts.control.applications["shop"])
    parts.remove("shop")
    await until(2)
    assert parts.states.get("shop") is None and not comparer.abandon.called
