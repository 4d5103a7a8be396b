"""Taking an operation one step on: through its gates, to a plan, and through that plan."""

import asyncio
from collections.abc import Sequence
from contextlib import aclosing, suppress
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from ebbtide.argo.clusters import Cluster
from ebbtide.argo.operation import operation_problems
from ebbtide.argo.projects import Project
from ebbtide.argo.status import listed
from ebbtide.controller.blockers import Blockers, reporting
from ebbtide.controller.recorder import Recorder, explained
from ebbtide.controller.refreshes.drift import is_watched
from ebbtide.controller.refreshes.policy import SUPERSEDED, lacked_kinds
from ebbtide.controller.refreshes.states import AppStates
from ebbtide.controller.refreshes.status import LONGEST_MESSAGE
from ebbtide.controller.resolving import InvalidSpec, ResolvedApp, Resolver, at_revisions, vet
from ebbtide.controller.store import Store, clone
from ebbtide.controller.syncs.dependencies import catch_up, unmet
from ebbtide.controller.syncs.drafting import draft
from ebbtide.controller.syncs.inheriting import outcomes, with_ended_hooks
from ebbtide.controller.syncs.local import local_manifests, read_local, without_manifests
from ebbtide.controller.syncs.operation import STARTED, Operation, compared_target, result_for
from ebbtide.controller.syncs.restoring import restore_stopped
from ebbtide.controller.syncs.results import Results, invalid
from ebbtide.engine.operation import run_plan
from ebbtide.engine.planning import ExecutablePlan
from ebbtide.model.errors import EbbtideError, InputError, OperationError
from ebbtide.model.events import Planned, Warned
from ebbtide.model.manifest import Manifest
from ebbtide.model.objects import Obj, dig, text
from ebbtide.model.plan import Plan
from ebbtide.model.refs import some

# In seconds.
_GATE_RECHECK = 20.0  # Sync windows open by the clock, and tell nobody.
_RENDER_WITHIN = 5.0  # For what has just been compared, and so is almost surely still cached.


class Ending(NamedTuple):
    phase: str
    message: str


_SUPERSEDED = Ending("Failed", SUPERSEDED["value"])


@dataclass
class Attempts:
    resolver: Resolver
    store: Store
    recorder: Recorder
    states: AppStates
    operation: Operation
    takes_local: bool = False  # Whether an operation may bring its own manifests.
    _manifests: Sequence[Manifest] = ()  # Those being applied.
    _gives_way: bool = False  # It is superseded by something that would not apply the same.
    _vetted: tuple[Cluster, Project] | None = None  # Since the last change.

    async def advance(self) -> Ending | float:
        """How the operation ends, or else in how many seconds it goes on."""
        operation = self.operation
        vetted = without_manifests(operation.request) if self.takes_local else operation.request
        if problems := operation_problems(vetted):
            return Ending("Error", "; ".join(problems))
        await self._announce()
        if self._is_superseded():
            await self._restore()
            return _SUPERSEDED
        if operation.awaits_retry:
            if operation.retry_in > 0 and not await self._kinds_have_arrived():
                return operation.retry_in
            operation.begin_retry()
        try:
            return await self._attempt()
        except EbbtideError as error:
            failure = explained(error)
            if isinstance(error, InputError) and "syncResult" in operation.state:
                operation.state["syncResult"]["resources"] = invalid(error.problems)
        self.resolver.pending.set_children(operation.application.key)
        await self._restore()
        if self._is_superseded():
            return _SUPERSEDED
        if not (notice := operation.fail_attempt(failure)):
            return Ending(
                "Failed", failure + (f" (retried {operation.retries} times)" if operation.retries else "")
            )
        await self._say(notice)
        return operation.retry_in

    async def reconsider(self) -> None:
        """The Application or the settings have changed in mid-attempt."""
        self._vetted, application = None, self.operation.application
        self._gives_way = self._is_superseded()
        if (
            self._gives_way
            and not self.operation.request_changed
            and (target := compared_target(application))
        ):
            self._gives_way = False
            try:
                async with asyncio.timeout(_RENDER_WITHIN):
                    rendered = await (await self.resolver.resolve(application)).render(*target)
            except (EbbtideError, TimeoutError):
                self._gives_way = True
            else:
                self._gives_way = [m.body for m in rendered.manifests] != [m.body for m in self._manifests]

    def _is_superseded(self) -> bool:
        self.operation.superseded |= self.operation.request_changed or self.operation.target_has_moved()
        return self.operation.superseded

    async def _announce(self) -> None:
        operation = self.operation
        if not operation.announced:
            await self._say(text(operation.state, "message") if operation.awaits_retry else STARTED)
            who = text(operation.request, "initiatedBy.username") or (
                "automation" if operation.automated else "a user"
            )
            began = f"sync {'resumed' if operation.resumed else 'started'} by {who}"
            self.recorder.event(operation.application, "OperationStarted", began)
            operation.announced = True

    async def _kinds_have_arrived(self) -> bool:
        """Whether the last attempt could not start for lack of kinds that the cluster now serves."""
        if lacked := lacked_kinds(self.operation.state):
            with suppress(EbbtideError):
                destination = (await self.resolver.resolve(self.operation.application)).destination
                return all(destination.last_discovery.find(*each) for each in lacked)
        return False

    async def _attempt(self) -> Ending | float:
        operation = self.operation
        asked = [] if operation.automated else listed(operation.sync, "source")
        sources = operation.pinned[0] or asked or operation.application.sources
        resolved = await self.resolver.resolve(operation.application, sources)
        await self._pin(resolved, sources)
        reason = self._closed(resolved.project, resolved.destination.cluster)
        if not (
            reason := reason or await unmet(self.resolver, self.store, self.states, operation.application)
        ):
            plan = await self._plan(resolved, sources)
            if self._is_superseded():
                return 0
            if operation.sync.get("dryRun"):
                return self._rehearse(plan)
            if plan.refusals or not (reason := self._unconfirmed(plan)):
                return await self._run(resolved, plan)
        await self._restore()
        await self._say(f"the sync is waiting: {reason}")
        return _GATE_RECHECK

    async def _restore(self) -> None:
        """A controller that was killed may have left workloads stopped, which must not wait with the sync."""
        if self.operation.resumed:
            with suppress(EbbtideError):
                await restore_stopped(await self.resolver.resolve(self.operation.application, leaving=True))

    async def _pin(self, resolved: ResolvedApp, sources: list[Obj]) -> None:
        """Fix the revisions once, so that retries and restarts deploy the same thing."""
        operation, application = self.operation, self.operation.application
        if operation.pinned[1]:
            return
        refreshed = operation.retries and dig(operation.request, "retry.refresh")
        revisions = [] if refreshed else listed(operation.sync, "revision")
        if not (operation.automated and len(revisions) == len(sources)):
            targets, since = at_revisions(sources, revisions), operation.clock.monotonic()
            revisions = await resolved.revisions(targets, 0)
            if targets == application.sources:
                self.states.of(application).target = targets, revisions, since
        operation.state["syncResult"] = result_for(application, sources, revisions)
        operation.baseline = compared_target(operation.application)
        await self._say(STARTED)

    async def _plan(self, resolved: ResolvedApp, sources: list[Obj]) -> ExecutablePlan:
        operation, plan = self.operation, await self._draft(resolved, sources)
        # One commit may move an object to another app, and it must then be neither pruned nor fought over.
        at_head = operation.automated or not listed(operation.sync, "revision")
        if at_head and (plan.deletions or plan.refusals):
            neighbours = plan.context.goals[0].app.policy.neighbours
            waited = await catch_up(self.resolver, self.states, operation.application.key, operation.pinned)
            if waited or plan.refusals or any(map(neighbours.wanting, plan.deletions)):
                return await self._draft(resolved, sources)
        return plan

    async def _draft(self, resolved: ResolvedApp, sources: list[Obj]) -> ExecutablePlan:
        operation, state = self.operation, self.states.of(self.operation.application)
        if local_manifests(operation.request):
            rendered = read_local(operation.request, resolved.project)
        else:
            rendered = await resolved.render(sources, operation.pinned[1])
        started = operation.state["startedAt"]
        self._manifests, watched = rendered.manifests, is_watched(state)
        return await draft(
            resolved,
            operation.request,
            rendered,
            cached=watched and operation.automated and not operation.has_run,
            found=await state.found(resolved),
            watched=watched,
            attempt=f"{operation.application.uid} {started} {operation.retries}",
            resumes=operation.has_run,
            resumed_from=started if operation.resumed else "",
            reported=outcomes(operation.inherited),
            retried=bool(operation.retries),
        )

    def _rehearse(self, plan: ExecutablePlan) -> Ending:
        if plan.refusals:
            raise OperationError(plan.refusals)
        results = Results(plan, automated=self.operation.automated)
        for step in plan.steps:
            results.succeeded(step, step.verb or step.action, " (dry run)")
        self.operation.state["syncResult"]["resources"] = results.entries
        return Ending("Succeeded", "; ".join(("successfully synced (dry run)", *plan.warnings)))

    async def _run(self, resolved: ResolvedApp, plan: ExecutablePlan) -> Ending | float:
        operation, result = self.operation, self.operation.state["syncResult"]
        results, blockers, warnings = (
            Results(plan, automated=operation.automated),
            Blockers(operation.clock),
            [],
        )
        latest: Plan = plan
        paused, operation.has_run = "", True

        async def report() -> None:
            if waiting := blockers.of(plan.apps[0]):
                if results.has_hooks:
                    result["resources"] = with_ended_hooks(results.entries, operation.inherited)
                await self._say(waiting)

        async def approve(_: object) -> bool:  # The source is the authority, and the guards still hold.
            return True

        def superseded() -> str:
            nonlocal paused
            if self._gives_way:
                return _SUPERSEDED.message
            try:
                paused = self._interruption(resolved)
            except InvalidSpec as error:
                return str(error)
            return paused

        confirmed = operation.application.deletion_approved_since(operation.state["startedAt"])
        client = resolved.destination.client
        events = run_plan(
            client, plan, timeout=None, confirmed=confirmed, approve=approve, superseded=superseded
        )
        try:
            async with reporting(report), aclosing(events):
                async for event in events:
                    results.hear(event)
                    blockers.hear(event)
                    if isinstance(event, Planned):
                        latest = event.plan
                        deletions = latest.deletions if resolved.destination.is_home else ()
                        self.resolver.pending.set_children(operation.application.key, deletions)
                    elif isinstance(event, Warned):
                        warnings.append(event.message)
        except OperationError:
            if paused:  # It gave way to a sync window or to new settings, and has not failed.
                return 0
            raise
        finally:
            result["resources"] = with_ended_hooks(results.entries, operation.inherited)
        await self.recorder.withheld(operation.application, latest.closing_warnings)
        return Ending("Succeeded", "; ".join(("successfully synced (all tasks run)", *warnings)))

    def _interruption(self, resolved: ResolvedApp) -> str:
        """Why a waiting attempt must begin again. Raises InvalidSpec if it is no longer permitted."""
        control = self.resolver.control
        if self._vetted is None:
            self._vetted = vet(control, self.operation.application, self.operation.pinned[0])
        cluster, project = self._vetted
        if (
            control.settings.customizations != resolved.settings.customizations
        ):  # It may wait on a mended script.
            return "argocd-cm has changed"
        return self._closed(project, cluster)

    def _closed(self, project: Project, cluster: Cluster) -> str:
        if not project.has_windows:
            return ""
        operation = self.operation
        started, now = datetime.fromisoformat(operation.state["startedAt"]), operation.clock.now()
        return project.window_closed(
            operation.application, cluster, now, manual=not operation.automated, started=started
        )

    def _unconfirmed(self, plan: Plan) -> str:
        application = self.operation.application
        if not plan.to_confirm or application.deletion_approved_since(self.operation.state["startedAt"]):
            return ""
        marked = some(note.ref for note in plan.to_confirm)
        return f"pruning {marked} must be confirmed: ebbtide app confirm-deletion {application.key}"

    async def _say(self, message: str) -> None:
        operation = self.operation

        def edit(obj: Obj) -> None:
            terminating = text(obj, "status.operationState.phase") == "Terminating"
            if operation.is_request(obj.get("operation")) and not terminating:
                obj.setdefault("status", {})["operationState"] = clone(operation.state)

        operation.state |= {"phase": "Running", "message": message[:LONGEST_MESSAGE]}
        await self.store.update(operation.application, edit)
