"""The records and Leases of the apps in one running operation."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress

from msgspec import structs

from ebbtide.engine import records
from ebbtide.engine.lease import LOOK_EVERY, Lease
from ebbtide.engine.run import Run, StepError
from ebbtide.kube.client import NO_OBJECT
from ebbtide.model.app import App
from ebbtide.model.errors import ApiError, ClusterError
from ebbtide.model.objects import dig, ref_of, uid_of
from ebbtide.model.plan import Action, Step
from ebbtide.model.record import APP_LABEL, JobRun, Outcome, Record
from ebbtide.model.resources import LEASES
from ebbtide.plan.goals.goal import Goal
from ebbtide.tasks import gather


class RecordStore:
    def __init__(self, run: Run, goals: Sequence[Goal]) -> None:
        self._run, self._goals = run, goals
        self._saving: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self.records: dict[str, Record] = {}  # By instance name, as last saved, or being saved.
        self._written: dict[str, Record] = {}
        self._expected: dict[str, str] = {}
        # By instance name, the runs that this operation has seen. A plan made meanwhile may not know them.
        self._runs: dict[str, dict[str, JobRun]] = defaultdict(dict)
        self.homeless: set[str] = set()  # Apps whose Namespace is going, and their record with it.

    async def lock_all(self, goals: Sequence[Goal]) -> bool:
        """Whether another operation had to be waited for."""
        goals = await self._to_lock(goals)
        self._run.leases |= {str(goal.app): Lease(self._run.client, goal.app) for goal in goals}
        if len(goals) > 1:  # A dead holder's Leases then all lapse together.
            await gather(lease.look() for lease in self._run.leases.values())
        # In one order, so that two operations on the same apps cannot each hold half.
        waited = [await self._lock(goal) for goal in sorted(goals, key=lambda goal: goal.app.instance)]
        return any(waited)

    async def any_left_locked(self, goals: Sequence[Goal]) -> bool:
        """A deletion that was killed after it had removed the record has left the Lease."""
        apps = [goal.app for goal in goals if goal.deleting and not goal.app.policy.instance]
        with suppress(ApiError):
            return any(await gather(Lease(self._run.client, app).look() for app in apps))
        return False

    async def _to_lock(self, goals: Sequence[Goal]) -> list[Goal]:
        """The controller takes only the Leases that exist, which commands hold or have left.

        It has marked the Application first, and a command looks for that mark once it has the Lease. So of
        two that start together, at least one sees the other.
        """
        apps, client = [goal.app for goal in goals if not goal.app.policy.leased], self._run.client
        try:
            if len(apps) == 1:
                lease = await client.get(LEASES, apps[0].home, apps[0].record_name, metadata_only=True)
                found = [[lease] if lease else []]
            else:
                homes = {app.home for app in apps}
                found = await gather(
                    client.list(LEASES, h, labels=APP_LABEL, metadata_only=True) for h in homes
                )
        except ApiError:
            return list(goals)
        taken = {ref_of(lease)[1:] for leases in found for lease in leases}
        return [g for g in goals if g.app.policy.leased or (g.app.home, g.app.record_name) in taken]

    async def _lock(self, goal: Goal) -> bool:
        app, client = goal.app, self._run.client

        async def supersedes() -> bool:
            stored = await records.read(client, app)
            running = stored.record if stored else Record()
            newer = goal.deleting or (running.revision != goal.revision and not goal.recovering)
            return running.operation == "sync" and newer

        lease = self._run.leases[str(app)]
        self.homeless.discard(app.instance)
        try:
            waited = await lease.acquire(lambda reason: self._run.wait(None, reason), supersedes)
            while app.policy.rival and (rival := await app.policy.rival()):
                await lease.release()  # The controller may be waiting for it.
                while rival:
                    self._run.wait(None, rival)
                    await asyncio.sleep(LOOK_EVERY)
                    rival = await app.policy.rival()
                await lease.acquire(lambda reason: self._run.wait(None, reason), supersedes)
                waited = True
        except ApiError as error:
            if error.code != 404 and "being terminated" not in error.message:
                raise ClusterError(f"cannot take the Lease of app {app}: {error}") from None
            self.homeless.add(app.instance)
            waited = True
        self._run.waiting.pop("", None)
        return waited

    async def unlock_all(self) -> None:
        await gather(lease.release() for lease in self._run.leases.values())
        self._run.leases.clear()

    def open(
        self, goals: Sequence[Goal], stored: Mapping[str, records.Stored], *, cached: bool = False
    ) -> None:
        """Start from what was read under the Leases. If that was `cached`, each first write confirms it."""
        versions = {name: each.resource_version for name, each in stored.items()}
        self._expected = {g.app.instance: versions.get(g.app.instance, NO_OBJECT) for g in goals if cached}
        self._goals, self.records = goals, {name: each.record for name, each in stored.items()}
        self._written = dict(self.records)

    @asynccontextmanager
    async def around(self, step: Step) -> AsyncIterator[None]:
        """What it must hear of, before a step and after it."""
        if step.action is Action.DELETE and step.ref and not step.ref.namespace:
            for goal in self._goals:
                if step.ref == goal.home:
                    await self._give_up_home(goal.app)
        try:
            yield
        except StepError:
            if step.action is Action.AWAIT_READY:
                await self._note_run(step, Outcome.FAILED)
            raise
        if step.action is Action.CHECKPOINT:
            record = self.record_of(goal := self._run.goal(step))
            finished = (*record.finished_hooks, step.work.phase)
            await self.save(goal.app, structs.replace(record, finished_hooks=finished))
        elif step.action is Action.APPLY:
            await self._note_run(step, Outcome.UNKNOWN)
        elif step.action is Action.AWAIT_READY and not (
            step.work.finished or dig(step.work.body, "spec.suspend")
        ):
            await self._note_run(step, Outcome.SUCCEEDED)

    async def _note_run(self, step: Step, outcome: Outcome) -> None:
        goal = self._run.goal(step)
        if step.ref and step.work.run_key and goal.app.instance in self.records:
            uid = uid_of(self._run.applied.get(step.ref) or {}) or step.uid
            self._runs[goal.app.instance][step.work.run_key] = JobRun(uid, step.work.digest, outcome)
            await self.save(goal.app, self.record_of(goal))

    async def _give_up_home(self, app: App) -> None:
        self.homeless.add(app.instance)
        if lease := self._run.leases.get(str(app)):
            await lease.abandon()

    def record_of(self, goal: Goal) -> Record:
        return self.records.get(goal.app.instance, goal.record)

    async def widen(self, goal: Goal, record: Record) -> None:
        if goal.deleting:  # Its hooks may have moved on while the plan that gave this record was being made.
            record = structs.replace(record, finished_hooks=self.record_of(goal).finished_hooks)
        await self.save(goal.app, record)

    async def save(self, app: App, record: Record | None) -> None:
        """Store the record with what the run has learnt, if that changes it. None removes it."""
        self.records.pop(app.instance, None)
        if record is not None:  # At once, so that a save which overlaps this one builds on it.
            self.records[app.instance] = self._with_findings(app, record)
        async with self._saving[app.instance]:  # Saves that queue here share one write.
            latest, client = self.records.get(app.instance), self._run.client
            if app.instance in self.homeless or latest == self._written.get(app.instance):
                return
            if lease := self._run.leases.get(str(app)):
                await lease.confirm()
            if latest is None:
                await records.remove(client, app)
                del self._written[app.instance]
            else:
                self._written[app.instance] = Record(operation="unknown")  # The write may be cut short.
                await records.write(client, app, latest, self._expected.pop(app.instance, ""))
                self._written[app.instance] = latest

    def _with_findings(self, app: App, record: Record) -> Record:
        learnt = {ref.key: self._run.rewrites[ref] for ref in record.objects if ref in self._run.rewrites}
        runs = self._runs[app.instance].items()
        return structs.replace(
            record,
            rewrites={key: found for key, found in (record.rewrites | learnt).items() if found},
            job_runs=record.job_runs | {key: run for key, run in runs if run.digest},
            hook_runs=record.hook_runs
            | {key: run for key, run in runs if key.startswith(f"{record.hook_suffix} ")},
        )
