"""Deleting Applications. All that leave one cluster are one graph, so none waits on another in a circle."""

import asyncio
from collections.abc import Container, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from ebbtide.argo.application import RESOURCE, Application
from ebbtide.argo.clusters import is_retiring
from ebbtide.argo.values import moment
from ebbtide.controller.control_plane import ControlPlane
from ebbtide.controller.deletions import finalizers
from ebbtide.controller.deletions.pending import PendingDeletions
from ebbtide.controller.deletions.reporting import Reporter
from ebbtide.controller.deletions.rounds import Inferred, Round
from ebbtide.controller.deletions.schedule import Member, Schedule
from ebbtide.controller.queue import DONE, Reconciler, Result, Work, WorkQueue
from ebbtide.controller.recorder import Recorder
from ebbtide.controller.scope import Scope
from ebbtide.engine.lease import Lease
from ebbtide.model.errors import EbbtideError
from ebbtide.model.objects import Obj, drop_managed_fields, ref_of, text
from ebbtide.model.record import APP_LABEL
from ebbtide.model.resources import LEASES
from ebbtide.tasks import first_to_end, gather

# In seconds.
_RECHECK = 0.05
_EXPECTED_FOR = 10.0  # After the last member joined, for which more may be on their way.
_STEADY_WITHIN = 3.0
_LONGEST_RETRY = 30.0
# `argocd app delete --wait` begins to watch only after deleting, and hangs if the app has gone by then.
_LINGER = 2.0

_FEW = 20  # Applications that are read one by one. More are listed.


@dataclass
class DeletionReconciler(Reconciler):
    """Whenever an app joins or leaves, the running round is cut short. The journal makes that safe."""

    control: ControlPlane
    scope: Scope
    pending: PendingDeletions
    schedule: Schedule
    reporter: Reporter
    recorder: Recorder
    queue: WorkQueue
    lingers: bool = False  # Argo CD's CLI may be in use.
    _inferred: dict[str, Inferred] = field(default_factory=dict)

    async def reconcile(self, name: str) -> Result:
        members = dict(self.schedule.members[name])
        if all(member.idle for member in members.values()):
            if not members:
                self._inferred.pop(name, None)
            return DONE
        # The order among a set's apps shows only when all of them are in the plan.
        if any(member.position.step for member in members.values()) and any(
            other.set_key for other in self._expected(name, members)
        ):
            return Result(_RECHECK * (1 + len(members) / 100))
        inferred = self._inferred[name] = {
            k: v for k, v in self._inferred.get(name, {}).items() if k in members
        }
        round_ = Round(
            await self._confirmed(members),
            inferred,
            self.schedule,
            self.pending,
            self.reporter,
            finish=self._finish,
            retry=partial(self.queue.retry, Work.DELETION, name, _LONGEST_RETRY),
            expects_others=lambda: any(self._expected(name, members)),
        )
        await first_to_end(round_.play(), self._until_outdated(name, round_))
        return Result(_LONGEST_RETRY, retry=True) if round_.failed else DONE

    def _expected(self, reach: str, members: Mapping[str, Member]) -> Iterator[Application]:
        """Applications of the same cluster that are leaving, and have yet to join."""
        control, schedule = self.control, self.schedule
        if self.queue.clock.monotonic() - schedule.changed_at[reach] > _EXPECTED_FOR:
            return
        keys = {*control.applications.deleting(), *schedule.positions, *self.pending.children()}
        if any(map(is_retiring, control.secrets)):  # Their sets may not have heard of it yet.
            generated = (
                app
                for each in control.sets.values()
                if each.may_delete
                for app in control.owned_by(each).values()
            )
            keys.update(app.key for app in generated if is_retiring(control.secret_of(app)))
        servers = {member.resolved.destination.cluster.server for member in members.values()}
        for other in filter(
            None, map(control.applications.get, keys - schedule.prepared - schedule.finished.keys())
        ):
            cluster = control.known_cluster(other)
            if other.cascades and cluster and cluster.server in servers and self.scope.takes(other):
                yield other

    async def _confirmed(self, members: Mapping[str, Member]) -> dict[str, Member]:
        """Those whose Applications, read live, still ask for it. The rest are about to be withdrawn."""
        control, store = self.control, self.reporter.store
        live: dict[str, Obj] = {}
        if len(members) > _FEW:
            homes = {member.application.namespace for member in members.values()}
            where = homes.pop() if len(homes) == 1 else ""
            found = await control.client.list(RESOURCE, where, metadata_only=True, keep=drop_managed_fields)
            live = {control.key_of(ref_of(obj)): obj for obj in found}

        def holds(key: str) -> bool:
            now, then = Application(live.get(key, {}), control.namespace), members[key].application
            return (now.uid, now.cascades, now.holds_up_deletion) == (
                then.uid,
                then.cascades,
                then.holds_up_deletion,
            )

        doubted = [key for key in members if not holds(key)]
        live |= {each.key: each.obj for each in await gather(map(store.read, doubted)) if each}
        return {key: member for key, member in members.items() if holds(key)}

    async def _until_outdated(self, reach: str, round_: Round) -> None:
        await self.queue.added(Work.DELETION, reach)
        with suppress(TimeoutError):
            async with asyncio.timeout(_STEADY_WITHIN):
                # The objects of an app that has been withdrawn may now be meant to stay.
                while not round_.steady and all(
                    k in self.schedule.reach or k in self.schedule.finished for k in round_.members
                ):
                    await asyncio.sleep(_RECHECK / 5)
        await round_.finishing.acquire()

    def _yet_to_linger(self, application: Application) -> float:
        """The apps of a set or a parent do not, since the next step of their order would wait too."""
        marked, obj = moment(text(application.obj, "metadata.deletionTimestamp")), application.obj
        if not marked or application.set_key or self.control.settings.tracking.owner(ref_of(obj), obj):
            return 0
        return min(_LINGER, _LINGER - (self.queue.clock.now() - marked).total_seconds())

    async def _finish(self, done: Sequence[tuple[Member, Sequence[str]]], recorded: Container[str]) -> None:
        async def finish(member: Member, withheld: Sequence[str]) -> None:
            key = member.application.key
            try:
                await finalizers.release(
                    self.reporter.store,
                    self.recorder,
                    member,
                    withheld,
                    has_record=member.app.instance in recorded,
                )
                self.pending.set_children(key)
            except EbbtideError as error:
                await self.reporter.complain(member.application, error)
                self.schedule.finished.pop(key, None)
                self.queue.retry(Work.REFRESH, key)

        async def wait_out(member: Member) -> None:
            """A command may be at work on it, or have been killed. Either way it must be planned again."""
            lease = Lease(client, member.app)
            try:
                with suppress(TimeoutError):
                    async with asyncio.timeout(_EXPECTED_FOR):
                        await lease.acquire(lambda _: None, never)
            finally:
                await lease.release()
            self.queue.retry(Work.DELETION, member.resolved.destination.reach, _LONGEST_RETRY)

        async def never() -> bool:
            return False

        if self.lingers:
            await asyncio.sleep(max(self._yet_to_linger(member.application) for member, _ in done))
        client, homes = done[0][0].resolved.destination.client, {member.app.home for member, _ in done}
        found = await gather(
            client.list(LEASES, home, labels=APP_LABEL, metadata_only=True) for home in homes
        )
        leased = {ref_of(lease)[1:] for leases in found for lease in leases}
        await gather(
            wait_out(member)
            if (member.app.home, member.app.record_name) in leased
            else finish(member, withheld)
            for member, withheld in done
            if (member.app.home, member.app.record_name) in leased or self.schedule.finish(member)
        )
