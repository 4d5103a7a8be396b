"""Refreshing one Application: compare it, store its status, and start a sync if automation calls for one."""

import asyncio
import logging
import math
from collections.abc import Hashable
from contextlib import suppress
from dataclasses import dataclass, replace

from ebbtide.argo.application import REFRESH, RESOURCE, Application
from ebbtide.controller import caching
from ebbtide.controller.argocd_cache.views import AppViews
from ebbtide.controller.deletions.preparing import Preparer
from ebbtide.controller.queue import DONE, Reconciler, Result, Work, WorkQueue
from ebbtide.controller.refreshes import report
from ebbtide.controller.refreshes.comparing import Comparer
from ebbtide.controller.refreshes.pausing import record_pause
from ebbtide.controller.refreshes.policy import Verdict, automate
from ebbtide.controller.refreshes.polling import next_poll
from ebbtide.controller.refreshes.publishing import Publisher
from ebbtide.controller.refreshes.states import AppState, AppStates
from ebbtide.controller.refreshes.status import Comparison, awaits_reconciling
from ebbtide.controller.resolving import Resolver, lane_of
from ebbtide.controller.scope import Scope
from ebbtide.controller.store import Store
from ebbtide.controller.syncs import data_loss
from ebbtide.controller.syncs.dependencies import unmet
from ebbtide.controller.syncs.operation import first_state
from ebbtide.controller.syncs.restoring import restore_stopped
from ebbtide.model.errors import EbbtideError
from ebbtide.model.objects import Obj, dig, table, text

_PAUSED_PATIENCE = 5.0  # Seconds. A cluster is often paused because it cannot be reached.
_HELD_RECHECK = 20.0  # Seconds. Sync windows open by the clock, and tell nobody.
# A verdict stands only if none of these has changed since the refresh began.
_PREMISES = (
    "spec",
    "operation",
    "status.operationState",
    "metadata.annotations",
    "metadata.deletionTimestamp",
)

log = logging.getLogger("ebbtide")


@dataclass
class RefreshReconciler(Reconciler):
    resolver: Resolver
    scope: Scope
    store: Store
    states: AppStates
    comparer: Comparer
    publisher: Publisher
    preparer: Preparer
    queue: WorkQueue
    views: AppViews | None = None

    def lane(self, name: str) -> Hashable:
        application = self.resolver.control.applications.get(name)
        return lane_of(application), bool(application and self.resolver.pending.is_leaving(application))

    async def reconcile(self, name: str) -> Result:
        application, state = self.resolver.control.applications.get(name), self.states.get(name)
        replaced = state is not None and (application is None or application.uid != state.uid)
        if state and (replaced or not (application and self.scope.takes(application))):
            await self._let_go(name, state, gone=replaced)
        if application is None or not self.scope.answers_for(application):
            if state and application and not replaced:
                log.info("the Application is no longer this controller's", extra={"app": name})
            return DONE
        if pause := self.resolver.control.pause_of(application):
            return await self._report_pause(application, pause)
        state = self.states.of(application)
        if self.resolver.pending.is_leaving(application):
            return await self._leave(application, state)
        self._stay(name)
        async with state.lock:
            return await self._refresh(self.resolver.control.applications.get(name, application), state)

    async def _leave(self, application: Application, state: AppState) -> Result:
        self.states.unfollow(application.key)
        state.polled_at = math.inf
        await self._until_sync_has_stopped(application.key)
        result = await self.preparer.reconcile(application, state)
        if self.views:
            self.views.not_compared(application)
            if application.refresh:
                await self.views.shown(application.key)

        def answer(obj: Obj) -> None:  # Argo CD's clients wait for both, with no limit of time.
            _answer(application, obj)
            if awaits_reconciling(obj):
                obj["status"]["reconciledAt"] = self.queue.clock.timestamp()

        current = self.resolver.control.applications.get(application.key, application)
        if application.refresh or awaits_reconciling(current.obj):
            await self.store.update(application, answer)
        return result

    async def _let_go(self, key: str, state: AppState, *, gone: bool) -> None:
        self._stay(key)
        await self._until_sync_has_stopped(key)
        self.resolver.pending.set_children(key)
        live = await self.store.read(key) if gone and key not in self.preparer.schedule.finished else None
        if gone and not (live and live.uid == state.uid):  # No record is removed on the cache's word.
            if state.resolved and key not in self.preparer.schedule.finished:
                self.publisher.recorder.metrics.forget(state.resolved.application.obj)
            await self.preparer.abandon(key, state)
        if self.views:
            served = self.resolver.control.serves(RESOURCE.kind, self.resolver.control.address(key)[0])
            self.views.forget(key, gone=gone and served)
        self.states.forget(key)
        self.queue.add(Work.SYNC, key)  # A namesake's operation has had to wait for this.

    def _stay(self, key: str) -> None:
        if self.preparer.schedule.member(key):
            self.resolver.pending.set_children(key)
        self.preparer.schedule.withdraw(key)
        self.preparer.schedule.prepared.discard(key)

    async def _until_sync_has_stopped(self, key: str) -> None:
        if self.queue.active_for(Work.SYNC, key):
            self.queue.add(Work.SYNC, key)
            await self.queue.ended(Work.SYNC, key)

    async def _report_pause(self, application: Application, pause: str) -> Result:
        if not application.pause_message:
            log.info(pause, extra={"app": application.key})
        if self.views:  # Argo CD's UI goes on showing what is live there.
            with suppress(EbbtideError, TimeoutError):
                async with asyncio.timeout(_PAUSED_PATIENCE):
                    resolved = await self.resolver.resolve(application, leaving=True, reading=True)
                    watched = {ref.kind for ref in application.resources}
                    await caching.watch_for(
                        self.resolver.control, resolved.destination, application.key, watched
                    )
                self.states.of(application).resolved = resolved.for_keeping()
                self.views.not_compared(application)
                await self.views.shown(application.key)
        now = self.queue.clock.timestamp()
        await self.store.update(
            application, lambda obj: record_pause(obj, application.control_namespace, pause, now)
        )
        return DONE

    async def _refresh(self, application: Application, state: AppState) -> Result:
        clock, settings = self.queue.clock, self.resolver.control.settings
        began = clock.monotonic()
        if application.refresh:
            state.fresh_since = began
            state.hard_since = began if application.refresh == "hard" else state.hard_since
        # Whoever asks for a refresh may doubt the cache.
        comparison = await self.comparer.compare(application, cached=not application.refresh)
        comparison, restored = await self._restored(application, comparison)
        verdict, held = await self._decide(application, state, comparison)
        if application.refresh and self.views:
            if verdict.operation:  # Its sync does not wait for Redis.
                await self._publish(application, state, comparison, verdict, held, answering=False)
                verdict = replace(verdict, operation=None)
            await self.views.shown(application.key)
        await self._publish(application, state, comparison, verdict, held)
        self.publisher.recorder.metrics.reconciled(application.obj, clock.monotonic() - began)
        if self.scope.read_only:
            report.log_once(application, state, report.of_comparison(application, comparison, verdict, held))
        if comparison.resources is None:
            state.fresh_since, state.polled_at = (
                clock.monotonic(),
                math.inf,
            )  # Its retries ask the repositories.
            return Result(settings.poll_seconds or None, retry=True)
        state.polled_at = min(state.polled_at, clock.monotonic())
        if (due := next_poll(settings, state)) < math.inf:
            self.queue.add(Work.POLL, application.key, after=due - clock.monotonic())
        if held or not restored:
            # The app that has a contested object may have given it up while this one was being compared.
            return Result(_HELD_RECHECK, retry=bool(comparison.contested))
        return Result(verdict.again_in)

    async def _restored(self, application: Application, comparison: Comparison) -> tuple[Comparison, bool]:
        """A sync that was terminated or killed may have left something stopped, whatever the sync policy."""
        failed = text(application.obj, "status.operationState.phase") in ("Failed", "Error")
        owes = comparison.owes or (comparison.resources is None and failed)
        if not owes or application.obj.get("operation") or self.scope.read_only:
            return comparison, True
        try:
            problem = await restore_stopped(await self.resolver.resolve(application, leaving=True))
        except EbbtideError:  # The comparison has met the same, and says so.
            return comparison, True
        if problem:
            return replace(comparison, conditions=[*comparison.conditions, ("RestoreError", problem)]), False
        return await self.comparer.compare(application) if comparison.owes else comparison, True

    async def _decide(
        self, application: Application, state: AppState, comparison: Comparison
    ) -> tuple[Verdict, str]:
        """What automation would do, and what holds that back."""
        resolved, now = state.resolved, self.queue.clock.now()
        if resolved is None or application.obj.get("operation"):
            return Verdict(), ""
        # Its set says when it syncs. Older CRDs of Argo CD's drop the field that would say so.
        rolled_out = (appset := self.resolver.control.set_of(application)) and appset.strategy.rolling
        verdict = Verdict() if rolled_out else automate(application, comparison, now)
        if verdict.operation is None:
            return replace(verdict, operation=data_loss.release(application, comparison)), ""
        held = resolved.project.window_closed(application, resolved.destination.cluster, now, manual=False)
        if (
            held := held
            or comparison.contested
            or await unmet(self.resolver, self.store, self.states, application)
        ):
            return Verdict(), held
        return verdict, ""

    async def _publish(
        self,
        application: Application,
        state: AppState,
        comparison: Comparison,
        verdict: Verdict,
        held: str,
        *,
        answering: bool = True,
    ) -> None:
        def act(obj: Obj) -> None:
            if verdict.operation and all(dig(obj, path) == dig(application.obj, path) for path in _PREMISES):
                obj["operation"] = verdict.operation
                state.started = first_state(application, verdict.operation, self.queue.clock.timestamp())
                obj.setdefault("status", {})["operationState"] = state.started
            if answering:
                _answer(application, obj)

        said = [pair for pair in (("SyncError", verdict.error), ("SyncDeferredWarning", held)) if pair[1]]
        whole = replace(comparison, conditions=[*comparison.conditions, *said])
        await self.publisher.publish(application, whole, act, always=bool(application.refresh))


def _answer(application: Application, obj: Obj) -> None:
    """Take away the request for a refresh, unless another kind has been asked for since."""
    if application.refresh and Application(obj, application.namespace).refresh == application.refresh:
        del table(obj, "metadata.annotations")[REFRESH]
