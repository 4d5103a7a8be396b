"""Carrying out an Application's `operation`, with its gates and retries."""

import asyncio
import copy
import time
from collections.abc import Sequence
from contextlib import aclosing, suppress
from datetime import UTC, datetime
from typing import Any

from ebbtide.argo.application import ROLLOUT_USER, Application, retry_delay
from ebbtide.argo.clusters import Cluster
from ebbtide.argo.operation import operation_problems
from ebbtide.argo.projects import Project
from ebbtide.argo.status import listed, one_or_many
from ebbtide.controller.blockers import Blockers, reporting
from ebbtide.controller.commons import Commons
from ebbtide.controller.resolving import InvalidSpec, ResolvedApp, at_revisions, vet
from ebbtide.controller.store import timestamp
from ebbtide.controller.syncs.comparing import Comparer
from ebbtide.controller.syncs.dependencies import unmet
from ebbtide.controller.syncs.drafting import draft
from ebbtide.controller.syncs.inheriting import awaits_retry, results_of, retry_notice, with_ended_hooks
from ebbtide.controller.syncs.policy import SUPERSEDED, kinds_have_arrived, terms_changed
from ebbtide.controller.syncs.restoring import restore_stopped
from ebbtide.controller.syncs.results import Results, invalid
from ebbtide.controller.syncs.status import LONGEST_MESSAGE, Comparison, Target, add_history
from ebbtide.engine.operation import run_plan
from ebbtide.engine.planning import ExecutablePlan
from ebbtide.model.errors import EbbtideError, InputError, OperationError
from ebbtide.model.events import Planned, Warned
from ebbtide.model.manifest import Manifest
from ebbtide.model.objects import Obj, dig, number, table, text
from ebbtide.model.plan import Plan
from ebbtide.model.refs import some

_GATE_RECHECK = 20.0  # Seconds. Sync windows open by the clock, and tell nobody.

UNFINISHED = ("Running", "Terminating")


class _Paused(EbbtideError):
    """The attempt gave way to a sync window or to new settings, and has not failed."""


class Syncing:
    """One operation. All that a restart needs is in `status.operationState`, and in the record."""

    def __init__(self, commons: Commons, comparer: Comparer, application: Application) -> None:
        self._commons, self._comparer, self.application = commons, comparer, application
        earlier = table(application.obj, "status.operationState")
        self.operation: Any = application.obj.get("operation") or table(earlier, "operation")
        self._sync = table(self.operation, "sync")
        resumed = earlier.get("phase") in UNFINISHED and earlier.get("operation") == self.operation
        self.state: Obj = (
            copy.deepcopy(earlier) if resumed else {"operation": self.operation, "startedAt": timestamp()}
        )
        if awaits_retry(self.state):
            self.state.pop("finishedAt", None)
            table(self.state, "syncResult").pop("resources", None)
        self._inherited = results_of(self.state)  # Of the try that another process began.
        self.automated = bool(dig(self.operation, "initiatedBy.automated"))
        self.ending = False
        self._said: Obj = {}
        self._resumed = resumed
        self._has_run = resumed  # Until it has, a journal of the same second is another operation's.
        self._superseded = ""
        self._target: Target | None = None  # The Application's own, as last compared.
        self._manifests: Sequence[Manifest] | None = None  # Those being applied.
        self._same_manifests = False  # What supersedes it would apply them too.
        self._vetted: tuple[Cluster, Project] | None = None  # Since the last nudge.
        self._nudged = asyncio.Event()
        self._began = self._retry_at = time.monotonic()

    def nudge(self, application: Application) -> None:
        """Something that it may be waiting for has changed."""
        self.application, self._vetted = application, None
        self._nudged.set()

    def compared(self, application: Application, comparison: Comparison) -> None:
        """Give way if automation has moved on. A user may well have asked for another target than its."""
        rolled = (
            text(self.operation, "initiatedBy.username") == ROLLOUT_USER
        )  # Its set stands for automation.
        changed = self.automated and not rolled and terms_changed(self.operation, application)
        moved = False
        if comparison.resources is not None:
            before, self._target = self._target, comparison.target
            moved = (rolled or application.automated is not None) and self._pinned() != comparison.target
            if not (self.automated and self._pinned()[1]):
                moved &= before not in (None, comparison.target)
            if kinds_have_arrived(self.state, comparison) and self._pinned() == comparison.target:
                self._retry_at = 0
                self._nudged.set()
        if changed or moved:
            bodies = [
                [each.body for each in found or ()] for found in (self._manifests, comparison.manifests)
            ]
            self._superseded, self._same_manifests = SUPERSEDED, not changed and bodies[0] == bodies[1]
            self._nudged.set()

    def _pinned(self) -> Target:
        result = self.state.get("syncResult")
        return listed(result, "source"), listed(result, "revision")

    async def perform(self) -> tuple[str, str]:
        """The phase in which it ends, and its message."""
        if problems := operation_problems(self.operation):
            return "Error", "; ".join(problems)
        sources, revisions = listed(self._sync, "source"), listed(self._sync, "revision")
        if self.automated and not self._resumed and 0 < len(sources) == len(revisions):
            self._note_target(sources, revisions)
        await self._say("the sync has started")
        who = text(self.operation, "initiatedBy.username") or ("automation" if self.automated else "a user")
        began = f"sync {'resumed' if self._resumed else 'started'} by {who}"
        self._commons.store.announce_soon(self.application, "OperationStarted", began)
        while True:
            try:
                return "Succeeded", await self._attempt()
            except _Paused:
                continue
            except EbbtideError as error:
                failure = str(error).replace("\n", "; ")
                if isinstance(error, InputError) and "syncResult" in self.state:
                    self.state["syncResult"]["resources"] = invalid(error.problems)
            finally:
                self._commons.spare(self.application.name)
            await self._restore()
            if self._superseded:
                return "Failed", self._superseded
            retry, count = table(self.operation, "retry"), number(self.state, "retryCount")
            if (delay := retry_delay(retry, count)) is None:
                return "Failed", failure + (f" (retried {count} times)" if count else "")
            self.state["retryCount"], self._inherited = count + 1, []
            await self._say(retry_notice(failure, count + 1, delay))
            self._retry_at = time.monotonic() + delay
            while not self._superseded and time.monotonic() < self._retry_at:
                await self._pause(self._retry_at - time.monotonic())
            if not self._superseded:
                table(self.state, "syncResult").pop("resources", None)
                if retry.get("refresh"):
                    self.state.pop("syncResult", None)

    def conclude(self, obj: Obj, phase: str, message: str) -> None:
        """Edit the Application to say that the operation has ended."""
        if obj.get("operation") == self.operation:
            del obj["operation"]
        state = {
            **self.state,
            "operation": self.operation if isinstance(self.operation, dict) else {},
            "phase": phase,
            "message": message[:LONGEST_MESSAGE],
            "finishedAt": timestamp(),
        }
        obj.setdefault("status", {})["operationState"] = state
        if phase == "Succeeded" and not (self._sync.get("resources") or self._sync.get("dryRun")):
            add_history(obj, self.application, state)

    def announce(self, phase: str, message: str) -> None:
        application, seconds = self.application, time.monotonic() - self._began
        self._commons.metrics.synced(application.obj, phase, bool(self._sync.get("dryRun")), seconds)
        revisions = ", ".join(listed(self.state.get("syncResult"), "revision")) or "its source"
        said = f"sync to {revisions} {phase.lower()}: {message}"
        self._commons.store.announce_soon(
            application, "OperationCompleted", said, warning=phase != "Succeeded"
        )

    async def _attempt(self) -> str:
        while True:
            if self._superseded:
                raise OperationError([self._superseded])
            self._nudged.clear()
            asked = [] if self.automated else listed(self._sync, "source")
            sources = self._pinned()[0] or asked or self.application.sources
            resolved = await self._commons.resolved(self.application, sources)
            await self._pin(resolved, sources)
            reason = self._closed(resolved.project, resolved.destination.cluster) or await unmet(
                self._commons, self.application
            )
            if not reason:
                plan = await self._plan(resolved, sources)
                if self._superseded:
                    continue
                if self._sync.get("dryRun"):
                    return self._rehearse(plan)
                if plan.refusals or not (reason := self._unconfirmed(plan)):
                    return await self._run(resolved, plan)
            await self._restore()
            await self._say(f"the sync is waiting: {reason}")
            with suppress(TimeoutError):
                async with asyncio.timeout(_GATE_RECHECK):
                    await self._nudged.wait()

    async def _restore(self) -> None:
        """A controller that was killed may have left workloads stopped, which must not wait with the sync."""
        if self._resumed:
            with suppress(EbbtideError):
                await restore_stopped(await self._commons.resolved(self.application, leaving=True))

    async def _pin(self, resolved: ResolvedApp, sources: list[Obj]) -> None:
        """Fix the revisions once, so that retries and restarts deploy the same thing."""
        if listed(self.state.get("syncResult"), "revision"):
            return
        refreshed = number(self.state, "retryCount") and dig(self.operation, "retry.refresh")
        revisions = [] if refreshed else listed(self._sync, "revision")
        if not (self.automated and len(revisions) == len(sources)):
            targets = at_revisions(sources, revisions)
            revisions = await resolved.resolve(targets, 0)
            if targets == self.application.sources:
                self._comparer.remember(targets, revisions)
        self._note_target(sources, revisions)
        await self._say("the sync has started")

    def _note_target(self, sources: list[Obj], revisions: list[str]) -> None:
        application = self.application
        self.state["syncResult"] = {
            "revision": "",  # Argo CD's CRD requires it even beside `revisions`.
            **one_or_many(application, "revision", revisions),
            **one_or_many(application, "source", sources),
            **({"managedNamespaceMetadata": wanted} if (wanted := application.namespace_metadata) else {}),
        }

    async def _plan(self, resolved: ResolvedApp, sources: list[Obj]) -> ExecutablePlan:
        known = self._commons.neighbours(resolved)
        plan = await self._draft(resolved, sources)
        # One commit may move an object to another app, and it must then be neither pruned nor fought over.
        at_head = self.automated or not listed(self._sync, "revision")
        if at_head and (plan.deletions or plan.refusals):
            await self._commons.others.catch_up(self.application.name, self._pinned())
            if self._commons.neighbours(resolved) != known:
                return await self._draft(resolved, sources)
        return plan

    async def _draft(self, resolved: ResolvedApp, sources: list[Obj]) -> ExecutablePlan:
        rendered = await resolved.render(sources, listed(self.state["syncResult"], "revision"))
        self._manifests = rendered.manifests
        found, neighbours = await self._comparer.found(resolved), self._commons.neighbours(resolved)
        watched = self._commons.is_watched(self.application.name)
        attempt = f"{self.application.uid} {self.state['startedAt']} {number(self.state, 'retryCount')}"
        return await draft(
            resolved,
            self.operation,
            rendered.manifests,
            found,
            neighbours,
            watched=watched,
            attempt=attempt,
            resumes=self._has_run,
            resumed_from=self.state["startedAt"] if self._resumed else "",
            inherited=self._inherited,
            retried=bool(number(self.state, "retryCount")),
            empty_sources=rendered.empty_sources,
        )

    def _rehearse(self, plan: ExecutablePlan) -> str:
        if plan.refusals:
            raise OperationError(plan.refusals)
        results = Results(plan, automated=self.automated)
        for step in plan.steps:
            results.succeeded(step, step.verb or step.action, " (dry run)")
        self.state["syncResult"]["resources"] = results.entries
        return "; ".join(("successfully synced (dry run)", *plan.warnings))

    async def _run(self, resolved: ResolvedApp, plan: ExecutablePlan) -> str:
        results, blockers, warnings = Results(plan, automated=self.automated), Blockers(), []
        latest: Plan = plan
        paused, self._has_run = "", True

        async def report() -> None:
            if waiting := blockers.of(plan.apps[0]):
                if results.has_hooks:
                    self.state["syncResult"]["resources"] = with_ended_hooks(results.entries, self._inherited)
                await self._say(waiting)

        async def approve(_: object) -> bool:  # The source is the authority, and the guards still hold.
            return True

        def superseded() -> str:
            nonlocal paused
            if self._superseded and not self._same_manifests:
                return self._superseded
            try:
                paused = self._interruption(resolved)
            except InvalidSpec as error:
                return str(error)
            return paused

        confirmed = self.application.deletion_approved_since(self.state["startedAt"])
        events = run_plan(
            resolved.destination.client,
            plan,
            timeout=None,
            confirmed=confirmed,
            approve=approve,
            superseded=superseded,
        )
        try:
            async with reporting(report), aclosing(events):
                async for event in events:
                    results.hear(event)
                    blockers.hear(event)
                    if isinstance(event, Planned):
                        latest = event.plan
                        self._commons.doom(resolved, latest.deletions)
                    elif isinstance(event, Warned):
                        warnings.append(event.message)
        except OperationError:
            if paused:
                raise _Paused(paused) from None
            raise
        finally:
            self.state["syncResult"]["resources"] = with_ended_hooks(results.entries, self._inherited)
        await self._commons.report_withheld(self.application, latest.closing_warnings)
        return "; ".join(("successfully synced (all tasks run)", *warnings))

    def _interruption(self, resolved: ResolvedApp) -> str:
        """Why a waiting attempt must begin again. Raises InvalidSpec if it is no longer permitted."""
        control = self._commons.control
        if self._vetted is None:
            self._vetted = vet(control, self.application, self._pinned()[0])
        cluster, project = self._vetted
        if (
            control.settings.customizations != resolved.settings.customizations
        ):  # It may wait on a mended script.
            return "argocd-cm has changed"
        return self._closed(project, cluster)

    def _closed(self, project: Project, cluster: Cluster) -> str:
        if not project.has_windows:
            return ""
        started, now = datetime.fromisoformat(self.state["startedAt"]), datetime.now(UTC)
        return project.window_closed(
            self.application, cluster, now, manual=not self.automated, started=started
        )

    def _unconfirmed(self, plan: ExecutablePlan) -> str:
        if not plan.to_confirm or self.application.deletion_approved_since(self.state["startedAt"]):
            return ""
        marked = some(note.ref for note in plan.to_confirm)
        return f"pruning {marked} must be confirmed: ebbtide app confirm-deletion {self.application.name}"

    async def _say(self, message: str) -> None:
        def edit(obj: Obj) -> None:
            terminating = text(obj, "status.operationState.phase") == "Terminating"
            if obj.get("operation") == self.operation and not terminating:
                obj.setdefault("status", {})["operationState"] = self.state

        self.state |= {"phase": "Running", "message": message[:LONGEST_MESSAGE]}
        if self.state != self._said:
            await self._commons.store.update(self.application, edit)
            self._said = copy.deepcopy(self.state)

    async def _pause(self, seconds: float) -> None:
        self._nudged.clear()
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._nudged.wait()
