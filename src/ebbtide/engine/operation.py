"""One operation from start to end: lock, widen the record, run and replan, narrow the record."""

import asyncio
import time
from collections.abc import AsyncGenerator, Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from msgspec import structs

from ebbtide.engine import records
from ebbtide.engine.approval import Approval, Approve, NotApproved, PlanChanged
from ebbtide.engine.executor import Executor, Replan
from ebbtide.engine.observe import observe
from ebbtide.engine.planning import ExecutablePlan, make_plan
from ebbtide.engine.record_store import RecordStore
from ebbtide.engine.recovery import put_back, recover
from ebbtide.engine.run import Run
from ebbtide.kube import Client
from ebbtide.model.errors import EbbtideError, OperationError
from ebbtide.model.events import Event, Planned
from ebbtide.model.objects import ref_of, terminating
from ebbtide.model.plan import Action, Plan, Step
from ebbtide.model.record import Record
from ebbtide.model.refs import some
from ebbtide.plan.changing.succession import successors_of
from ebbtide.plan.goals.goal import Goal
from ebbtide.plan.goals.resolve import resolve
from ebbtide.plan.journal import Entries
from ebbtide.plan.planner import Decision
from ebbtide.tasks import cancel_all, gather

# In seconds: how old a plan may be when it starts, and how long a sync waits before it counts as stuck.
_FRESH_FOR = 2.0
_STUCK_AFTER = 10.0
_PUT_BACK_WITHIN = 10.0
_MOST_BLOCKERS = 20


class _GivesWay(OperationError):
    """The operation has been superseded."""


async def run_plan(
    client: Client,
    plan: Plan,
    *,
    timeout: float | None,
    confirmed: bool,
    approve: Approve | None,
    as_shown: bool = False,
    superseded: Callable[[], str] = str,
) -> AsyncGenerator[Event]:
    """With `as_shown`, it stops rather than write what the plan does not show.

    When `superseded` gives a reason, it stops at its next safe point.
    """
    if not isinstance(plan, ExecutablePlan) or plan.context.server != client.server:
        raise EbbtideError("this plan was not made against this cluster, so it cannot run here")
    events: asyncio.Queue[Event | None] = asyncio.Queue()
    hooks = (hook.ref for goal in plan.context.goals for hook in goal.hooks)
    # Later plans are censored only on their way out, so they are compared with the first as it was made.
    approval = Approval(plan.context.decision.plan, hooks, confirmed, approve, as_shown)
    operation = _Operation(client, plan, approval, events.put_nowait, superseded)
    task = asyncio.create_task(operation.perform(timeout))
    task.add_done_callback(lambda _: events.put_nowait(None))
    try:
        with plan.context.censor.cleaning():
            while event := await events.get():
                yield await plan.context.censor.event(event)
            task.result()
    finally:
        await cancel_all([task])


async def _in_spite_of_cancelling(work: asyncio.Future[Any]) -> None:
    """A Lease that went on being renewed would keep every later operation out."""
    cancelled = None
    while not work.done():
        try:
            await asyncio.shield(work)
        except asyncio.CancelledError as error:
            cancelled = error
    if cancelled:
        raise cancelled


def _is_news(record: Record | None, stored: Record | None) -> bool:
    """Notes of selectors that are merely missing wait for a sync that writes anyway."""
    if record and stored and not stored.selectors:
        record = structs.replace(record, selectors={})
    return record != stored


class _Operation:
    def __init__(
        self,
        client: Client,
        plan: ExecutablePlan,
        approval: Approval,
        emit: Callable[[Event], None],
        superseded: Callable[[], str],
    ) -> None:
        self._superseded = superseded
        self._context = plan.context
        self._decision: Decision = self._context.decision
        self._approval = approval
        self._closing: tuple[str, ...] = ()
        self._run = Run(client, self._decision.state.discovery, self._goals, self._context.judge, emit)
        self._record_store = RecordStore(self._run, self._goals)
        self._executor = Executor(self._run, self._record_store.around)

    @property
    def _goals(self) -> Sequence[Goal]:
        return self._context.goals

    @property
    def _plan(self) -> Plan:
        return self._decision.plan

    async def perform(self, timeout: float | None) -> None:
        run, failures = self._run, self._executor.failures
        run.bounded = timeout is not None
        try:
            async with asyncio.timeout(timeout):
                await self._accept(self._decision)
                writing = self._has_writes() or await self._record_store.any_left_locked(self._goals)
                await (self._write() if writing else self._execute(None))
        except TimeoutError:
            reasons = [*failures.values(), "timed out", *await self._blockers()]
            raise OperationError([*reasons, *await self._put_back()]) from None
        except _GivesWay as error:
            reasons = [*error.reasons, *await self._blockers()]
            raise OperationError([*reasons, *await self._put_back()]) from None
        except asyncio.CancelledError:
            if not any(goal.app.policy.attempt for goal in self._goals):  # The controller resumes its own.
                run.warn(*await self._put_back())
            raise
        finally:
            run.warn(*self._closing)
            await _in_spite_of_cancelling(asyncio.gather(self._record_store.unlock_all(), run.close()))
        if failures:
            raise OperationError(failures.values())

    def _has_writes(self) -> bool:
        stored = {name: each.record for name, each in self._context.stored.items()}
        outdated = any(
            _is_news(each.after, stored.get(name)) for name, each in self._decision.records.items()
        )
        return outdated or self._plan.has_changes

    async def _accept(self, decision: Decision) -> None:
        await self._approval.check(decision.plan, started=self._run.started)
        self._decision, self._run.discovery = decision, decision.state.discovery
        self._run.emit(Planned(decision.plan))
        self._closing = decision.plan.closing_warnings
        if not self._run.started:  # Later plans would say much the same again, of a half-finished cluster.
            self._run.warn(*decision.plan.warnings)

    async def _write(self) -> None:
        while not await self._lock():
            await self._record_store.unlock_all()
            self._executor.done.clear()
        try:
            await self._widen()
        except records.Changed:  # The cache was behind.
            await self._record_store.unlock_all()
            self._context = replace(self._context, cached=False)
            await self._write()
            return
        self._run.started = True
        try:
            await self._execute(self._replan)
        except PlanChanged:  # Nothing has failed, so no SyncFail hook runs.
            self._run.warn(*await self._put_back())
            raise
        except NotApproved as stop:
            self._executor.failures |= {reason: reason for reason in stop.reasons}
        if not self._executor.failures:
            await gather(
                self._record_store.save(goal.app, entries.after) for goal, entries in self._entries()
            )
        for goal in self._goals if self._executor.failures else ():
            if not goal.deleting and goal.app.instance in self._record_store.records:
                self._executor.failures |= await recover(self._run, self._record_store, goal)

    async def _lock(self) -> bool:
        """Take the Leases, and see that the plan still holds under them.

        False if the operation before this one deleted a Namespace that is to hold a record.
        """
        await self._make_homes()
        goals = self._goals
        waited = await self._record_store.lock_all(goals)
        context, client = self._context, self._run.client
        trusted = context.cached and self._plan.has_changes and not self._plan.deletions
        stored = context.stored if trusted else await records.read_all(client, [goal.app for goal in goals])
        if waited or stored != context.stored or time.monotonic() - context.made_at > _FRESH_FOR:
            self._context = (
                await make_plan(client, context.requests, context.rules, context.judge, context.suffix)
            ).context
            await self._accept(self._context.decision)
        self._record_store.open(self._goals, self._context.stored, cached=trusted and self._context.cached)
        return all(goal.deleting or goal.app.instance not in self._record_store.homeless for goal in goals)

    async def _make_homes(self) -> None:
        """A Namespace that is to hold a record is the one thing that is written before the record is."""
        homes = {goal.home for goal in self._goals if not goal.deleting}
        missing = {
            step.ref
            for step in self._plan.steps
            if step.ref in homes
            and step.action is Action.APPLY
            and (not step.work.live or terminating(step.work.live))
        }
        steps = {step.id: step for step in self._plan.steps if step.ref in missing}
        await self._executor.execute(
            replace(step, after=tuple(wait for wait in step.after if wait.step in steps))
            for step in steps.values()
        )
        if self._executor.failures:
            raise OperationError(self._executor.failures.values())

    async def _widen(self) -> None:
        """A plan that only awaits an adopted hook needs a record too, for the outcome and for SyncFail."""
        if self._plan.has_changes or any(step.work.hook for step in self._plan.steps):
            await gather(self._record_store.widen(goal, entries.during) for goal, entries in self._entries())

    def _entries(self) -> list[tuple[Goal, Entries]]:
        found = self._decision.records
        return [(goal, found[goal.app.instance]) for goal in self._goals if goal.app.instance in found]

    async def _execute(self, replan: Replan | None) -> None:
        async def steps() -> None:
            await self._executor.execute(self._plan.steps, replan)
            finished.set()

        finished = asyncio.Event()
        await gather([steps(), self._give_way(finished)])

    async def _give_way(self, finished: asyncio.Event) -> None:
        """A stuck sync must not block the revision that would fix it, nor the app's deletion."""
        while not finished.is_set():
            rival = next(filter(None, (lease.wanted_by for lease in self._run.leases.values())), "")
            if rival and self._executor.idle_for() > _STUCK_AFTER:
                raise _GivesWay([f"superseded by a newer operation, by {rival}"])
            if self._executor.idle_for() and (reason := self._superseded()):
                raise _GivesWay([reason])
            with suppress(TimeoutError):
                async with asyncio.timeout(0.2):
                    await finished.wait()

    async def _replan(self) -> Iterable[Step]:
        context, run = self._context, self._run
        # The journal as it is now, but whether an earlier operation was cut short as it was at the start.
        known = {
            goal.app.instance: structs.replace(
                self._record_store.record_of(goal), operation=goal.record.operation
            )
            for goal in self._goals
            if goal.home not in run.deleted
        }
        if not known:
            return ()
        discovery = await run.client.discover()
        requests = [request for request in context.requests if request.app.instance in known]
        goals = resolve(requests, discovery, known, context.rules, context.suffix)
        decision = await observe(
            run.client, goals, discovery, run.judge, run.progress, self._decision.state.snapshot
        )
        await self._accept(decision)
        await self._widen()
        return decision.plan.steps

    async def _put_back(self) -> list[str]:
        """Start again what the sync had stopped, as far as that is quick. Says what is still down."""
        with suppress(TimeoutError, EbbtideError):
            async with asyncio.timeout(_PUT_BACK_WITHIN):
                for goal in self._goals if self._run.started else ():
                    if not goal.deleting:
                        await put_back(self._run, self._record_store, goal)
        return self._taken_down()

    def _taken_down(self) -> list[str]:
        records = [self._record_store.record_of(goal) for goal in self._goals]
        owed = (
            ref_of(old)
            for record in records
            for old in record.replaced
            if not any(map(self._run.applied.get, successors_of(old)))
        )
        absent = [ref for ref in owed if ref in self._run.deleted]
        stopped = [ref for record in records for ref, _ in record.stopped]
        down = [ref for ref in (*absent, *stopped) if not self._run.applied.get(ref)]
        return [f"{some(down)} may be down for recreation until the next sync"] if down else []

    async def _blockers(self) -> list[str]:
        """What each step is waiting for, and who should see to it."""
        found, waiting = [], self._run.waiting
        diagnosed = await self._run.diagnosis.last_look(list(waiting)[:_MOST_BLOCKERS])
        for name, (step, said) in waiting.items():
            reason = diagnosed.get(name, said)
            hint = (
                f"; {step.work.hint}" if step and step.work.hint and step.action is not Action.APPLY else ""
            )
            found.append(
                f"still waiting for {step.ref}: {reason}{hint}" if step else f"still waiting for {reason}"
            )
        more = len(found) - _MOST_BLOCKERS
        return found[:_MOST_BLOCKERS] + ([f"and {more} more are waiting"] if more > 0 else [])
