"""When an operation is attempted, and how it ends. Planning and applying are left out."""

import asyncio
from unittest.mock import AsyncMock, Mock

import pytest

from ebbtide.argo.parameters import PARAMETERS, SYNC_TIMEOUT
from ebbtide.controller.queue import Work
from ebbtide.controller.refreshes.policy import SUPERSEDED, automate
from ebbtide.controller.refreshes.publishing import Publisher
from ebbtide.controller.refreshes.status import record_comparison
from ebbtide.controller.syncs.attempts import Attempts, Ending
from ebbtide.controller.syncs.reconciler import SyncReconciler
from ebbtide.model.errors import EbbtideError
from support.reconciling import MARKED, Parts, app, comparison
from support.virtual_time import VIRTUAL, now, settle, until

pytestmark = VIRTUAL
MANUAL = {"initiatedBy": {"username": "tester"}, "sync": {}}
RETRYING = {**MANUAL, "retry": {"limit": 3, "backoff": {"duration": "10s", "factor": 2}}}


class Destination:
    """Each attempt `takes` some seconds, and then fails if there is a `failure`."""

    def __init__(self):
        self.attempts, self.cut_short, self.takes, self.failure, self.window = [], [], 0, "", ""
        self.revisions = AsyncMock(return_value=["one"])

    async def resolve(self, application, sources=None, *, leaving=False):
        if leaving:
            raise EbbtideError("there is nothing to restore")
        return Mock(revisions=self.revisions, **{"project.window_closed": lambda *_, **__: self.window})

    async def run(self, *_):
        self.attempts.append(now())
        try:
            await asyncio.sleep(self.takes)
        except asyncio.CancelledError:
            self.cut_short.append(now())
            raise
        if self.failure:
            raise EbbtideError(self.failure)
        return Ending("Succeeded", "done")


@pytest.fixture
def destination(monkeypatch):
    made = Destination()
    monkeypatch.setattr(Attempts, "_plan", AsyncMock(return_value=Mock(refusals=(), to_confirm=())))
    monkeypatch.setattr(Attempts, "_run", made.run)
    return made


def start(parts, destination, obj):
    parts.resolver.resolve = destination.resolve
    comparer = Mock(compare=AsyncMock(return_value=comparison()))
    publisher = Publisher(parts.control, parts.store, parts.recorder, parts.states, parts.clock)
    shared = (parts.resolver, parts.scope, parts.store, parts.recorder, parts.states)
    parts.start({Work.SYNC: SyncReconciler(*shared, comparer, publisher, parts.queue)})
    parts.put(obj)


def state(parts):
    return parts.obj("shop")["status"]["operationState"]


def ending(parts):
    assert "operation" not in parts.obj("shop")
    return state(parts)["phase"], state(parts)["message"]


async def compare(parts, revision):
    """Store a comparison as a refresh would, and give the operation that automation then asks for."""
    shop, found = parts.control.applications["shop"], comparison(synced=False, revision=revision)
    shop = await parts.store.update(shop, lambda obj: record_comparison(obj, shop, found, ""))
    return automate(shop, found, parts.clock.now()).operation


async def start_automated(parts, destination):
    start(parts, destination, app("shop", {"spec.syncPolicy.automated": {}}))
    parts.edit("shop", {"operation": await compare(parts, "one")})


async def test_a_success_that_leaves_nothing_to_decide_adds_no_refresh(parts, destination):
    destination.takes = 5
    await start_automated(parts, destination)
    await until(1)
    parts.take_keys()
    await until(1000)
    status = parts.obj("shop")["status"]
    assert (ending(parts), status["sync"]["status"]) == (("Succeeded", "done"), "Synced")
    assert (len(status["history"]), destination.attempts, parts.times(Work.REFRESH)) == (1, [0], [])


async def test_retries_follow_the_operations_back_off_at_one_revision(parts, destination):
    destination.failure = "refused"
    start(parts, destination, app("shop", {"operation": RETRYING}))
    await until(15)
    assert state(parts)["message"] == "refused; retry 2 follows in 20 s"
    parts.queue.add(Work.SYNC, "shop")  # An event does not bring a retry forward.
    await until(1000)
    assert (destination.attempts, destination.revisions.await_count) == ([0, 10, 30, 70], 1)
    assert ending(parts) == ("Failed", "refused (retried 3 times)")
    assert parts.times(Work.REFRESH)[-1] == 70


async def test_a_restart_resumes_the_wait_for_a_retry_from_the_status_alone(parts, destination):
    destination.failure = "refused"
    start(parts, destination, app("shop", {"operation": RETRYING}))
    await until(15)
    await parts.queue.stop()
    start(restarted := Parts(), destination, parts.obj("shop"))
    await until(1000)
    assert destination.attempts == [0, 10, 30, 70]
    assert ending(restarted) == ("Failed", "refused (retried 3 times)")


@pytest.mark.parametrize(("takes", "cut_short"), [(1000, [25]), (0, [])], ids=["attempt", "wait"])
async def test_the_time_out_ends_an_attempt_or_a_wait(parts, destination, takes, cut_short):
    parts.configure({SYNC_TIMEOUT: "25"}, PARAMETERS)
    destination.takes, destination.failure = takes, "refused"
    start(parts, destination, app("shop", {"operation": RETRYING}))
    await until(100)
    assert (ending(parts), destination.cut_short) == (("Failed", "Operation terminated"), cut_short)
    assert state(parts)["finishedAt"] == "2026-01-01T00:00:25Z"
    assert parts.events() == ["OperationStarted", "OperationTimedOut", "OperationCompleted"]


@pytest.mark.parametrize("takes", [1000, 0], ids=["attempt", "wait"])
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"status.operationState.phase": "Terminating"}, "Operation terminated"),
        (MARKED, "the Application is being deleted"),
    ],
)
async def test_terminating_or_deleting_ends_it_at_once(parts, destination, takes, change, message):
    destination.takes, destination.failure = takes, "refused"
    start(parts, destination, app("shop", {"operation": RETRYING}))
    await until(5)
    parts.edit("shop", change)
    await settle()
    assert ending(parts) == ("Failed", message)
    await until(2000)
    assert destination.attempts == [0]


async def test_a_request_that_replaces_another_is_run_after_it(parts, destination):
    destination.takes = 10
    start(parts, destination, app("shop", {"operation": MANUAL}))
    await until(5)
    parts.edit("shop", {"operation.sync.prune": True})
    await until(100)
    assert (destination.attempts, destination.cut_short) == ([0, 5], [5])
    assert (ending(parts)[0], state(parts)["operation"]["sync"]) == ("Succeeded", {"prune": True})


async def test_an_app_that_passes_to_another_replica_keeps_its_operation(parts, destination):
    destination.takes = 1000
    start(parts, destination, app("shop", {"operation": MANUAL}))
    await until(5)
    parts.shares.holds = lambda _: False
    parts.triggers.everything()
    await until(2000)
    assert (destination.cut_short, state(parts)["phase"]) == ([5], "Running")


async def test_a_new_commit_supersedes_a_sync_which_then_counts_as_no_attempt(parts, destination):
    destination.failure = "refused"
    await start_automated(parts, destination)
    await until(1)
    await compare(parts, "two")
    await settle()
    assert ending(parts) == ("Failed", SUPERSEDED["value"])
    assert SUPERSEDED in state(parts)["operation"]["info"]
    assert await compare(parts, "one")


async def test_a_sync_that_has_used_up_its_retries_is_not_started_again(parts, destination):
    destination.failure = "refused"
    await start_automated(parts, destination)
    await until(1000)
    assert destination.attempts == [0, 5, 15, 35, 75, 155]
    assert await compare(parts, "one") is None


async def test_a_closed_window_is_checked_every_twenty_seconds_with_no_write(parts, destination):
    destination.window = "a sync window is closed"
    start(parts, destination, app("shop", {"operation": MANUAL}))
    await until(1)
    writes = parts.store.writes
    await until(50)
    assert state(parts)["message"] == "the sync is waiting: a sync window is closed"
    assert parts.store.writes == writes
    destination.window = ""
    await until(100)
    assert destination.attempts == [60]


async def test_a_sync_that_waits_for_a_dependency_goes_on_as_soon_as_that_is_ready(parts, destination):
    start(parts, destination, app("shop", {"operation": MANUAL}, needs="db"))
    await until(5)
    assert state(parts)["message"].endswith("it depends on Application db, which does not exist")
    db = parts.put(app("db"))
    await parts.store.update(db, lambda obj: record_comparison(obj, db, comparison(), ""))
    parts.edit("db", {"status.health.status": "Healthy"})
    await until(100)
    assert destination.attempts == [5]


async def test_a_wait_for_a_retry_that_the_first_release_stored_is_kept(parts, destination):
    waiting = {
        "operation": RETRYING,
        "phase": "Running",
        "startedAt": "2026-01-01T00:00:00Z",
        "retryCount": 1,
    }
    waiting["message"] = "refused; retry 1 follows in 10 s"
    start(parts, destination, app("shop", {"operation": RETRYING, "status.operationState": waiting}))
    await until(100)
    assert (destination.attempts, state(parts)["phase"]) == ([10], "Succeeded")
