"""The loop of one Application. Each pass starts from its current state, whatever woke it."""

import asyncio
import logging
import time
from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime

from ebbtide.argo.application import REFRESH, Application
from ebbtide.controller import report
from ebbtide.controller.commons import Commons
from ebbtide.controller.deletions.leaving import Leaving
from ebbtide.controller.deletions.teardown import Teardown
from ebbtide.controller.polling import Poller
from ebbtide.controller.syncs import data_loss
from ebbtide.controller.syncs.comparing import Comparer
from ebbtide.controller.syncs.dependencies import unmet
from ebbtide.controller.syncs.operating import Operations
from ebbtide.controller.syncs.policy import Verdict, automate
from ebbtide.controller.syncs.publishing import publish
from ebbtide.controller.syncs.restoring import restore_stopped
from ebbtide.controller.syncs.status import Comparison
from ebbtide.model.errors import EbbtideError
from ebbtide.model.objects import Obj, dig, table, text

# In seconds.
_FIRST_RETRY, _LONGEST_RETRY = 2.0, 120.0
_HELD_RECHECK = 20.0  # Sync windows open by the clock, and tell nobody.

# A verdict stands only if none of these has changed since the pass began.
_PREMISES = (
    "spec",
    "operation",
    "status.operationState",
    "metadata.annotations",
    "metadata.deletionTimestamp",
)

log = logging.getLogger("ebbtide")


class Reconciler:
    def __init__(
        self,
        commons: Commons,
        name: str,
        teardown_of: Callable[[str], Teardown],
        takes: Callable[[Application], bool],
    ) -> None:
        self._commons, self._store, self._name, self._takes = commons, commons.store, name, takes
        self._leaving = Leaving(commons, name, teardown_of, self._retry_later, self._report)
        self._poller = Poller(commons, self.wake)
        self._woken = asyncio.Event()
        self._forced = True
        self._versions: list[str] = []  # Of the Application, seen since the last pass.
        self._max_age: float | None = None
        self._hard = False
        self._pass: asyncio.Task[bool] | None = None
        self._recheck: asyncio.TimerHandle | None = None
        self._retry: asyncio.TimerHandle | None = None
        self._retry_after = _FIRST_RETRY
        self._reported = ""
        self._start_afresh()
        if application := commons.control.application(name):
            commons.others.expect(name, (application.sources, []))

    def wake(self, max_age: float | None = None, hard: bool = False) -> None:
        """With `max_age`, its revisions are resolved again."""
        if max_age is not None:
            self._max_age = min(max_age, max_age if self._max_age is None else self._max_age)
        self._hard |= hard
        self._forced = True
        self._woken.set()

    def changed(self, version: str, *, urgent: bool) -> None:
        """The Application has changed. An urgent change does not wait for a pass that may be hanging."""
        self._versions.append(version)
        self._woken.set()
        self._forced |= urgent
        if urgent and self._pass:
            self._pass.cancel()

    async def run(self) -> None:
        """Until the Application has gone, or is no longer this controller's."""
        self._woken.set()
        try:
            while await self._next_pass() or self._woken.is_set():
                pass
        finally:
            if self._pass:
                self._pass.cancel()
                await asyncio.gather(self._pass, return_exceptions=True)
            await self._stand_down()

    def _start_afresh(self) -> None:
        self._uid = ""
        self._comparer = Comparer(self._commons)
        self._operations = Operations(self._commons, self._comparer, self.wake, self._about_to_look)

    def _about_to_look(self, application: Application) -> None:
        """A sync that ends with a comparison answers the wakes that its own writes caused."""
        if self._max_age is None and not (self._hard or self._leaving.is_due(application)):
            self._forced = False

    async def _next_pass(self) -> bool:
        await self._woken.wait()
        self._woken.clear()
        if not await self._is_owed_a_pass():
            return True
        self._pass = asyncio.create_task(self._reconcile())
        await asyncio.wait([self._pass])
        ended, self._pass = self._pass, None
        if ended.cancelled():
            return True
        if error := ended.exception():
            unexpected = not isinstance(error, EbbtideError) and error
            log.error("a pass failed: %s", error, exc_info=unexpected, extra={"app": self._name})
            self._retry_later()
            return True
        return ended.result()

    async def _is_owed_a_pass(self) -> bool:
        versions, self._versions = self._versions, []
        if not await self._store.wrote_all(self._name, versions):
            self._versions += versions
            return True
        return self._forced

    async def _reconcile(self) -> bool:
        known = self._commons.control.application(self._name)
        async with self._commons.pace.slot(
            "look" if known and not self._leaving.is_due(known) else "leave", known
        ):
            if not await self._is_owed_a_pass():  # A sync has ended meanwhile, with a comparison.
                return True
            self._woken.clear()  # What woke it while it queued is covered too.
            self._versions, self._forced = [], False
            carries_on = await self._tend(await self._read())
        await self._operations.lull()
        return carries_on

    async def _read(self) -> Application | None:
        """A new Application is only compared at first, and storing that confirms what the watch showed."""
        known = self._commons.control.application(self._name)
        is_new = known and not (self._uid or known.obj.keys() & {"status", "operation"})
        if known and is_new and not self._leaving.is_due(known):
            return self._store.assume(known)
        return await self._store.read(self._name)

    async def _tend(self, application: Application | None) -> bool:
        if self._uid and (application is None or application.uid != self._uid):
            await self._stand_down()
            await self._leaving.abandon(self._comparer.resolved)
            self._start_afresh()
        if application is None or not self._takes(application):
            return False
        self._uid = application.uid
        if self._leaving.is_due(application):
            self._poller.stop()
            self._commons.others.give_up(self._name)
            await self._operations.stop(application, "the Application is being deleted")
            await self._leaving.depart(application, self._comparer)
            return True
        self._leaving.withdraw()
        await self._compare(await self._operations.tend(application))
        return True

    async def _compare(self, application: Application) -> None:
        began, was_running = time.monotonic(), self._operations.running
        async with self._comparer.turn:
            comparison = await self._restored(application, await self._look(application))
            verdict, held = await self._decide(application, comparison)
            updated = await self._publish(application, comparison, verdict, held)
        self._commons.metrics.reconciled(application.obj, time.monotonic() - began)
        if self._store.read_only:
            self._report(report.of_comparison(application, comparison, verdict, held, self._comparer.plan))
        if comparison.resources is None or self._comparer.resolved is None:
            self._poller.stop()
            self._retry_later()
        else:
            self._cancel_retry()
            self._poller.watch(self._comparer.resolved, comparison.revisions)
        self._operations.compared(application, comparison)
        if updated:
            await self._operations.tend(updated, fresh=not was_running)

    async def _look(self, application: Application) -> Comparison:
        max_age, hard = (
            0 if application.refresh else self._max_age,
            self._hard or application.refresh == "hard",
        )
        self._max_age, self._hard = None, False
        try:
            return await self._comparer.look(application, max_age, hard=hard)
        except asyncio.CancelledError:
            self.wake(max_age, hard)  # The next pass owes what this one was asked for.
            raise

    async def _restored(self, application: Application, comparison: Comparison) -> Comparison:
        """A sync that was terminated or killed may have left something stopped, whatever the sync policy."""
        failed = text(application.obj, "status.operationState.phase") in ("Failed", "Error")
        owes = comparison.owes or (comparison.resources is None and failed)
        if not owes or application.obj.get("operation") or self._operations.running or self._store.read_only:
            return comparison
        try:
            problem = await restore_stopped(await self._commons.resolved(application, leaving=True))
        except EbbtideError:  # The comparison has met the same, and says so.
            return comparison
        if problem:
            self._recheck_in(_HELD_RECHECK)
            return replace(comparison, conditions=[*comparison.conditions, ("RestoreError", problem)])
        return await self._look(application) if comparison.owes else comparison

    async def _decide(self, application: Application, comparison: Comparison) -> tuple[Verdict, str]:
        """What automation would do, and what holds that back."""
        resolved, now = self._comparer.resolved, datetime.now(UTC)
        if resolved is None or application.obj.get("operation") or self._operations.running:
            return Verdict(), ""
        rolled_out = self._commons.turns.is_rolled_out(application)
        verdict = Verdict() if rolled_out else automate(application, comparison, now)
        if verdict.again_in is not None:
            self._recheck_in(verdict.again_in)
        if verdict.operation is None:
            return replace(verdict, operation=data_loss.release(application, comparison)), ""
        held = resolved.project.window_closed(application, resolved.destination.cluster, now, manual=False)
        if held := held or comparison.contested or await unmet(self._commons, application):
            self._recheck_in(_HELD_RECHECK)
            return Verdict(), held
        return verdict, ""

    async def _publish(
        self, application: Application, comparison: Comparison, verdict: Verdict, held: str
    ) -> Application | None:
        def act(obj: Obj) -> None:
            if verdict.operation and all(dig(obj, path) == dig(application.obj, path) for path in _PREMISES):
                obj["operation"] = verdict.operation
            if application.refresh and Application(obj, application.namespace).refresh == application.refresh:
                del table(obj, "metadata.annotations")[REFRESH]

        said = [pair for pair in (("SyncError", verdict.error), ("SyncDeferredWarning", held)) if pair[1]]
        whole = replace(comparison, conditions=[*comparison.conditions, *said])
        return await publish(self._store, application, whole, act, always=bool(application.refresh))

    async def _stand_down(self) -> None:
        self._poller.stop()
        await self._operations.drop()
        self._leaving.withdraw()
        self._commons.forget(self._name)
        self._commons.others.forget(self._name)
        self._cancel_retry()
        if self._recheck:
            self._recheck.cancel()

    def _retry_later(self) -> None:
        """Other passes do not put a retry off, since only a retry asks the repositories again."""
        if self._retry is not None:
            return
        pause, longest = self._retry_after, self._commons.control.settings.poll_seconds or _LONGEST_RETRY

        def retry() -> None:
            self._retry = None
            self.wake(pause / 2)

        self._retry = asyncio.get_running_loop().call_later(pause, retry)
        self._retry_after = min(pause * 2, longest, _LONGEST_RETRY)

    def _cancel_retry(self) -> None:
        if self._retry:
            self._retry.cancel()
        self._retry, self._retry_after = None, _FIRST_RETRY

    def _recheck_in(self, seconds: float) -> None:
        if self._recheck:
            self._recheck.cancel()
        self._recheck = asyncio.get_running_loop().call_later(seconds, self.wake)

    def _report(self, said: str) -> None:
        if said != self._reported:
            self._reported = said
            log.info(said, extra={"app": self._name, "observed": True})
