"""Making a leaving Application ready for its cluster's deletion plan, or saying why it is not."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from ebbtide.argo.application import RESOURCE, Application
from ebbtide.controller.clock import Clock
from ebbtide.controller.deletions import self_removal
from ebbtide.controller.deletions.finalizers import HOOKS
from ebbtide.controller.deletions.options import deletion_options
from ebbtide.controller.deletions.order import Position
from ebbtide.controller.deletions.reporting import IN_PROGRESS, Reporter, way_out
from ebbtide.controller.deletions.schedule import Member, Schedule
from ebbtide.controller.queue import DONE, Result
from ebbtide.controller.refreshes import report
from ebbtide.controller.refreshes.states import AppState
from ebbtide.controller.resolving import Resolver
from ebbtide.controller.scope import Scope
from ebbtide.controller.syncs.restoring import restore_stopped
from ebbtide.engine import records
from ebbtide.model.errors import EbbtideError
from ebbtide.model.manifest import Manifest

_PATIENCE = 2.0  # Seconds. A destination that takes longer is reported, or keeps an abandoned record.


async def prepare(
    resolver: Resolver, application: Application, position: Position, state: AppState, clock: Clock
) -> Member:
    """All that can fail or hang for this app alone happens here, where it holds up no other."""
    resolved = await resolver.resolve(application, leaving=True)
    resolved = resolved if position.last else resolved.for_keeping()
    destination = resolved.destination
    stored = await records.read(destination.client, resolved.app(), cached=True)
    found = await state.found(resolved)
    if stored is None:  # Argo CD may have synced it since it was last scanned for.
        found += await destination.scan(application.instance, resolved.settings, clock.monotonic())
    manifests: Sequence[Manifest] = ()
    if any(name in HOOKS.values() for name in application.finalizers) and not (
        stored and stored.record.delete_hooks
    ):
        manifests = (
            await resolved.render(application.sources, await state.revisions(resolved, clock))
        ).manifests
    app = resolved.app(
        manifests,
        deletion_options(resolver.control, application),
        found=found,
        watched=resolver.scope is not None,
        cascade=application.cascades,
        after=position.after,
        whole=position.whole,
        idle=bool(position.waiting) or not application.deleting,
    )
    if position.last:
        app = self_removal.sparing_the_controller(app, resolver.control.namespace)
    return Member(resolved, app, position)


@dataclass
class Preparer:
    """What a refresh does for an Application that is leaving, once its sync has stopped."""

    resolver: Resolver
    scope: Scope
    schedule: Schedule
    reporter: Reporter
    clock: Clock

    async def reconcile(self, application: Application, state: AppState) -> Result:
        key, schedule = application.key, self.schedule
        position = schedule.positions.get(key)
        if schedule.finished.get(key) == application.uid:
            return DONE
        if application.deleting and not application.holds_up_deletion:
            schedule.withdraw(key)
        elif not (position and position.taken and position.uid == application.uid) or self._awaits_its_set(
            application
        ):
            # The order will enqueue it, unless it has ceased to be pending by then.
            return DONE if application.deleting else Result(_PATIENCE)
        elif application.deleting and not (
            position.begun or position.waiting or position.refusal or position.successor
        ):
            return DONE  # It has been marked since the order was made.
        else:
            try:
                await self._join(application, position, state)
            except EbbtideError as error:
                schedule.withdraw(key)
                schedule.prepared.add(key)
                await self.reporter.complain(application, error)
                self._observe(application, state, f"is being deleted: would wait, since {error}")
                state.fresh_since = self.clock.monotonic()
                return Result(self.resolver.control.settings.poll_seconds or None, retry=True)
        if schedule.positions.get(key) == position:
            schedule.prepared.add(key)
        return DONE

    async def abandon(self, key: str, state: AppState) -> None:
        """The Application has gone. If its objects were left behind, its record must not claim them."""
        control = self.resolver.control  # One whose namespace is no longer served has not gone.
        gone = control.serves(RESOURCE.kind, control.address(key)[0]) and not self.scope.read_only
        if gone and state.resolved and self.schedule.finished.get(key) != state.uid:
            with suppress(EbbtideError, TimeoutError):
                async with asyncio.timeout(_PATIENCE):
                    await restore_stopped(state.resolved)
            with suppress(EbbtideError, TimeoutError):
                async with asyncio.timeout(_PATIENCE):
                    await records.remove(state.resolved.destination.client, state.resolved.app())
        self.schedule.finished.pop(key, None)

    def _awaits_its_set(self, application: Application) -> bool:
        """Whoever marked a generated app, its set may yet spare its objects, or give it a later step."""
        appset = self.resolver.control.set_of(application)
        runs = self.scope.replaces_argocd and appset and (appset.deleting or not appset.dry_run)
        position = self.schedule.positions[application.key]
        return bool(runs and application.deleting and not position.placed)

    async def _join(self, application: Application, position: Position, state: AppState) -> None:
        if position.refusal:
            raise EbbtideError(position.refusal)
        async with self.reporter.if_slow([application], _PATIENCE):
            member = await prepare(self.resolver, application, position, state, self.clock)
        state.resolved, waiting = member.resolved, position.waiting
        if self.scope.read_only:
            self._observe(application, state, await report.of_deletion(member))
        elif position.successor:  # In a plan, another app's needs could have its objects go early.
            self.schedule.withdraw(application.key)
            waiting = f"{position.successor}, and may want its objects; {way_out(application)}"
        elif self.schedule.positions.get(application.key) != position:
            return  # It has been enqueued again.
        elif self.schedule.finished.get(application.key) != application.uid:
            self.schedule.join(member)
        if waiting and application.deleting:
            await self.reporter.say(application, IN_PROGRESS, waiting)

    def _observe(self, application: Application, state: AppState, said: str) -> None:
        if self.scope.read_only:
            report.log_once(application, state, said)
