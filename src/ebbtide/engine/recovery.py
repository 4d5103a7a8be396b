"""After a sync that did not finish: put back what it took away, and if it failed, run its SyncFail hooks."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace

from msgspec import structs

from ebbtide.engine import records
from ebbtide.engine.executor import Executor
from ebbtide.engine.judge import Judge
from ebbtide.engine.observe import observe, read_own
from ebbtide.engine.reader import Reader, read_refs
from ebbtide.engine.record_store import RecordStore
from ebbtide.engine.run import Run
from ebbtide.kube import Client
from ebbtide.model.app import App, Sync
from ebbtide.model.errors import OperationError
from ebbtide.model.events import Planned
from ebbtide.model.objects import ref_of
from ebbtide.model.record import Record
from ebbtide.model.refs import some
from ebbtide.model.rules import Rule
from ebbtide.model.snapshot import Snapshot
from ebbtide.plan.changing.succession import successors_of, without_successors
from ebbtide.plan.goals.goal import Goal
from ebbtide.plan.goals.hooks import FAILED, Phase
from ebbtide.plan.goals.resolve import resolve
from ebbtide.plan.recovery import failure_hooks, putting_back


async def recover(run: Run, record_store: RecordStore, goal: Goal) -> dict[str, str]:
    """Returns whatever failed in turn."""
    failures = await put_back(run, record_store, goal)
    if goal.phases and any(
        w.hook and (Phase.SYNC_FAIL in w.hook.phases or FAILED in w.hook.policies) for w in goal.hooks
    ):
        failing = failure_hooks(replace(goal, record=record_store.record_of(goal)), await _read(run, goal))
        failures |= (await _carry_out(run, record_store, failing)).failures
    # An object that was never made must not hold up a deletion by being out of the user's sight.
    unseen, record = (await _read(run, goal)).unread, record_store.record_of(goal)
    never_made = {ref for ref in goal.objects if ref in run.forbidden or ref not in run.applied}.difference(
        goal.recorded
    )
    objects = tuple(r for r in record.objects if r not in never_made or (r.kind, r.namespace) not in unseen)
    if not goal.app.policy.attempt:  # Running the command again is a new try, with new runs of its hooks.
        record = structs.replace(record, attempt="", hook_suffix="", hook_runs={})
    await record_store.save(goal.app, structs.replace(record, objects=objects))
    return failures


async def restore(client: Client, app: App, rules: Sequence[Rule], judge: Judge) -> None:
    """Put back what a sync that is no longer running had taken away. It needs no source."""
    if (stored := await records.read(client, app)) is None or not stored.record.owes:
        return
    discovery = await client.discover()
    goals = [replace(goal, recovering=True) for goal in resolve([Sync(app)], discovery, {}, rules)]
    run = Run(client, discovery, goals, judge, lambda _: None)
    record_store = RecordStore(run, goals)
    try:
        await record_store.lock_all(goals)
        record_store.open(goals, await records.read_all(client, [app]))
        if failures := await put_back(run, record_store, goals[0]):
            raise OperationError(failures.values())
    finally:
        await asyncio.shield(asyncio.gather(record_store.unlock_all(), run.close()))


async def put_back(run: Run, record_store: RecordStore, goal: Goal) -> dict[str, str]:
    """Returns whatever failed."""
    goal = replace(goal, record=record_store.record_of(goal))
    if not goal.record.owes:
        return {}
    owed = await _still_owed(run, goal.record)
    restoring = putting_back(replace(goal, record=owed), await _read(run, goal))
    successors = {ref_of(old): successors_of(old) for old in goal.record.replaced}
    for ref in restoring.objects:
        run.applied.pop(ref, None)
    executor = await _carry_out(run, record_store, restoring)
    for ref in restoring.objects:
        run.rewrites.pop(ref, None)  # The rewrites were for the old manifest.
        if run.applied.get(ref) and successors[ref]:
            run.warn(f"{some(successors[ref])} could not be created, so {ref} was put back")
        elif run.applied.get(ref):
            run.warn(f"{ref} could not be recreated, so the previous one was put back")
    if not executor.failures:
        await record_store.save(
            goal.app, structs.replace(record_store.record_of(goal), stopped=(), replaced=())
        )
    return {
        f"restoring {name}": f"could not put things back: {why}" for name, why in executor.failures.items()
    }


async def _still_owed(run: Run, record: Record) -> Record:
    """The record, less the old objects whose successors have been created."""
    reader = Reader(run.client, run.discovery)
    await read_refs(reader, {ref: "" for old in record.replaced for ref in successors_of(old)})
    owed = (old for old in record.replaced if not any(ref in reader.objects for ref in successors_of(old)))
    return structs.replace(record, replaced=tuple(map(without_successors, owed)))


async def _read(run: Run, goal: Goal) -> Snapshot:
    reader = Reader(run.client, run.discovery)
    await read_own(reader, [goal])
    return Snapshot(run.discovery, reader.objects, reader.unread, tracking=run.tracking)


async def _carry_out(run: Run, record_store: RecordStore, goal: Goal) -> Executor:
    decision = await observe(run.client, [goal], await run.client.discover(), run.judge, run.progress)
    record = record_store.records[goal.app.instance]
    await record_store.save(
        goal.app, structs.replace(record, leftovers=decision.records[goal.app.instance].during.leftovers)
    )
    run.emit(Planned(decision.plan))
    run.warn(*decision.plan.closing_warnings)
    executor = Executor(run, record_store.around)
    await executor.execute(() if decision.plan.refusals else decision.plan.steps)
    executor.failures.update(zip(decision.plan.refusals, decision.plan.refusals, strict=True))
    return executor
