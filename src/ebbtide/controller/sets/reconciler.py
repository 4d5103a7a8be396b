"""Reconciling one ApplicationSet: write its Applications, choose those that leave, and store its status."""

import asyncio
import logging
from collections.abc import Set
from dataclasses import dataclass

from ebbtide.argo.application import RESOURCES_FINALIZERS, Application
from ebbtide.argo.clusters import awaits_decision, decision_needed, is_retiring
from ebbtide.argo.sets.applicationset import CONFIRM_DELETION, ORDERED_DELETION, SET_REFRESH, ApplicationSet
from ebbtide.argo.sets.removal import HOLDS_DATA, Losses, recorded_as, recorded_losses
from ebbtide.argo.sets.rollout import Stage
from ebbtide.argo.sets.silence import FINGERPRINTS
from ebbtide.argo.sets.status import Findings
from ebbtide.controller.clock import Clock
from ebbtide.controller.queue import DONE, Reconciler, Result
from ebbtide.controller.resolving import Resolver
from ebbtide.controller.scope import Scope
from ebbtide.controller.sets.choosing import SETTLE_FOR, Choice, choose
from ebbtide.controller.sets.data_loss import data_at_stake
from ebbtide.controller.sets.removing import Owned, Remover
from ebbtide.controller.sets.rolling import Roller
from ebbtide.controller.sets.states import Generation, SetState, SetStates
from ebbtide.controller.sets.store import SetStore
from ebbtide.controller.sets.writing import Changes, Writer
from ebbtide.model.errors import ApiError
from ebbtide.model.objects import Obj, annotation, text
from ebbtide.model.refs import some

# In seconds.
_RECHECK = 5.0  # While something waits on a repository, the clock, or another set's apps.
_SOON = 0.1
_PAUSE_PER_APP, _LONGEST_PAUSE = 0.001, 5.0  # A large set's apps change all the time.

log = logging.getLogger("ebbtide")


@dataclass
class SetReconciler(Reconciler):
    resolver: Resolver
    scope: Scope
    store: SetStore
    sets: SetStates
    writer: Writer
    roller: Roller
    remover: Remover
    clock: Clock

    async def reconcile(self, name: str) -> Result:
        began, metrics = self.clock.monotonic(), self.store.recorder.metrics
        appset = await self.store.read(name) if name in self.resolver.control.sets else None
        if appset is None:
            self.sets.forget(name)
            self.remover.rest(name)
            metrics.forget_set(*self.resolver.control.address(name))
            return DONE
        state = self.sets.of(name)
        try:
            result = await self._reconcile(appset, state)
        except Exception as error:
            if isinstance(error, ApiError) and error.code in (404, 409):  # It has moved on since it was read.
                return Result(_SOON)
            if self.scope.leads:
                await self.store.complain(name, error)
            raise
        metrics.set_reconciled(appset.namespace, appset.name, self.clock.monotonic() - began)
        await asyncio.sleep(min(state.size * _PAUSE_PER_APP, _LONGEST_PAUSE))
        return result

    async def _reconcile(self, appset: ApplicationSet, state: SetState) -> Result:
        owned = self.resolver.control.owned_by(appset)
        state.size = len(owned)
        if self.scope.beside_argocd:  # It is Argo CD's, and only loses this controller's finalizer.
            if self.scope.leads:
                await self.store.release(appset, {ORDERED_DELETION})
        elif not self.scope.leads:
            self.remover.follow(appset, owned)
        elif self.scope.read_only or (appset.dry_run and not appset.deleting):
            await self._observe(appset, state, owned)
        elif appset.deleting:
            self.sets.follow(appset.key, None)
            return await self._take_down(appset, owned)
        else:
            self.sets.follow(appset.key, appset)
            return await self._keep_up(await self.store.hold(appset), state)
        return DONE

    async def _take_down(self, appset: ApplicationSet, owned: Owned) -> Result:
        if appset.keeps_its_applications:
            await self.remover.disown_all(appset)
        elif owned:
            held, after = (
                "; ".join(appset.problems),
                _RECHECK,
            )  # What cannot be read may say that objects stay.
            if not held and self.sets.are_unsettled(appset):
                held, after = "waiting to hear whether a new set wants its Applications", _SOON
            everything = Losses(frozenset(owned))
            await self.remover.let_go(appset, owned, Choice(everything, everything.going), held)
            owned = self.resolver.control.owned_by(appset)
            findings = Findings(
                _objects(owned), Losses() if held else everything, steps=self.remover.steps(owned)
            )
            findings.awaiting_others = self.remover.awaiting_others(owned)
            await self.store.publish(appset, findings)
            return Result(after)
        elif await self.remover.confirmed_owned(appset):
            return Result(_RECHECK)
        await self.store.release(appset, {ORDERED_DELETION, *RESOURCES_FINALIZERS})
        return DONE

    async def _keep_up(self, appset: ApplicationSet, state: SetState) -> Result:
        control = self.resolver.control
        if appset.wants_refresh and not state.refreshing:
            self.sets.regenerate(appset.key, 0)
        state.refreshing = appset.wants_refresh
        generation, current = None if appset.problems else state.generation, state.is_current
        if generation and any(map(is_retiring, control.secrets)):  # The generators may be slow to hear of it.
            generation = generation.without(
                lambda obj: is_retiring(control.secret_of(Application(obj, control.namespace)))
            )
        wanted, owned = generation.wanted if generation else {}, control.owned_by(appset)
        state.size = max(len(owned), len(wanted))
        changes = await self.writer.compare(appset, state, wanted)
        data = await data_at_stake(self.resolver, appset, owned, generation)
        choice = self._choose(appset, owned, generation, data.keys())
        findings = self._findings(appset, owned, generation, changes, choice)
        findings.claims = sorted(
            {claim for name in choice.losses.unconfirmed for claim in data.get(name, ())}
        )
        if generation and not generation.error and appset.strategy.rolling:
            outdated = {*changes.respecified, *generation.unfit, *changes.foreign}
            findings.entries, findings.rollout_held = await self.roller.advance(
                appset, {**wanted, **generation.unfit}, outdated
            )
        # What a restart must not forget is stored before anything is done about it.
        if findings.entries or choice.losses != recorded_losses(appset):
            appset = await self.store.publish(appset, findings, quietly=True)
        appset = await self._record_generators(appset, generation)
        findings.failures += await self.writer.write(appset, state, wanted, changes)
        state.made |= generation is not None or bool(appset.problems)
        state.answered |= current and state.is_current
        await self.roller.request_syncs(appset, findings.entries or ())
        if not await self._remove(appset, choice, findings):
            return Result(0)
        appset = await self.store.publish(appset, findings)
        await self._spend_requests(appset, state, choice.losses, generation, refreshed=current)
        if choice.losses.going != choice.going and not choice.remarks:
            return Result(SETTLE_FOR / 2 if generation and generation.is_sound else _RECHECK)
        rolling = any(entry.stage is not Stage.HEALTHY for entry in findings.entries or ())
        return Result(_RECHECK) if rolling or findings.failures or choice.going else DONE

    async def _record_generators(
        self, appset: ApplicationSet, generation: Generation | None
    ) -> ApplicationSet:
        """Call it only once the losses that the last record puts in doubt are in the status."""
        if not (generation and generation.is_sound):
            return appset
        spared = generation.skipped.keys() - generation.unfit.keys() - generation.wanted.keys()
        recorded = generation.silences.recorded(appset.obj, judged=appset.may_delete and not spared)
        if recorded == annotation(appset.obj, FINGERPRINTS):
            return appset
        return await self.store.patch(appset, {"annotations": {FINGERPRINTS: recorded}})

    def _choose(
        self, appset: ApplicationSet, owned: Owned, generation: Generation | None, with_data: Set[str]
    ) -> Choice:
        if appset.problems:
            return Choice(recorded_losses(appset), holding_data=recorded_as(appset, HOLDS_DATA))
        return choose(
            self.resolver.control, self.sets, appset, owned, generation, with_data, self.clock.monotonic()
        )

    async def _remove(self, appset: ApplicationSet, choice: Choice, findings: Findings) -> bool:
        """False if the set has changed since the choice was made."""
        owned = self.resolver.control.owned_by(appset)
        moving = any(
            self.sets.successor(appset.key_of(name), appset.key) for name in choice.losses.unconfirmed
        )
        if not (moving or choice.going or any(app.deleting for app in owned.values())):
            self.remover.rest(appset.key)
            return True
        # Kubernetes may have marked some of them because the set itself was deleted just now.
        latest = await self.store.read(appset.key)
        if latest is None or latest.deleting or latest.obj["spec"] != appset.obj["spec"]:
            return False
        await self.remover.let_go(appset, owned, choice)
        findings.steps, findings.awaiting_others = (
            self.remover.steps(owned),
            self.remover.awaiting_others(owned),
        )
        return True

    def _findings(
        self,
        appset: ApplicationSet,
        owned: Owned,
        generation: Generation | None,
        changes: Changes,
        choice: Choice,
    ) -> Findings:
        undecided = (
            s
            for s in self.resolver.control.secrets
            if awaits_decision(s) and self._rests_on(s, owned, generation)
        )
        findings = Findings(
            _objects(owned), choice.losses, remarks=choice.remarks, holding_data=choice.holding_data
        )
        findings.questions = list(map(decision_needed, undecided))
        if generation:
            findings.generated, findings.error, findings.warnings = (
                True,
                generation.error,
                generation.warnings,
            )
            findings.silent = generation.silences.places
            findings.invalid = [
                *generation.skipped.values(),
                *(f"Application {name} belongs to {owner}" for name, owner in changes.foreign.items()),
            ]
        return findings

    def _rests_on(self, secret: Obj, owned: Owned, generation: Generation | None) -> bool:
        """Whether any of its Applications deploys with that cluster Secret, or was generated from it."""
        name = text(secret, "metadata.name")
        if generation and not owned.keys().isdisjoint(generation.tied.get(name, ())):
            return True
        return any(
            text(self.resolver.control.secret_of(app), "metadata.name") == name for app in owned.values()
        )

    async def _spend_requests(
        self,
        appset: ApplicationSet,
        state: SetState,
        lost: Losses,
        generation: Generation | None,
        *,
        refreshed: bool,
    ) -> None:
        """An approval is spent once it is in the status, or it would approve the next outage too."""
        spent = [SET_REFRESH] if appset.wants_refresh and refreshed else []
        if (
            appset.approved
            and generation
            and generation.is_sound
            and appset.approved.isdisjoint(lost.unconfirmed)
        ):
            spent.append(CONFIRM_DELETION)
        if spent:
            await self.store.patch(appset, {"annotations": dict.fromkeys(spent)})
            state.refreshing &= SET_REFRESH not in spent

    async def _observe(self, appset: ApplicationSet, state: SetState, owned: Owned) -> None:
        self.sets.follow(appset.key, appset)
        if not (generation := state.generation):
            return
        if reasons := [*appset.problems, *filter(None, [generation.error])]:
            said = f"would do nothing: {'; '.join(reasons)}"
        else:
            changes = await self.writer.compare(appset, state, {} if appset.deleting else generation.wanted)
            lost = Losses(frozenset(owned))
            if not appset.deleting:
                data = await data_at_stake(self.resolver, appset, owned, generation)
                lost = self._choose(appset, owned, generation, data.keys()).losses
            deeds = {
                "create": changes.new,
                "update": changes.outdated,
                "delete": sorted(lost.going),
                "ask before deleting": sorted(lost.unconfirmed),
            }
            said = "would " + (
                "; ".join(f"{verb} {some(names)}" for verb, names in deeds.items() if names) or "do nothing"
            )
        if said != state.reported:
            state.reported = said
            log.info(said, extra={"appset": appset.key, "observed": True})


def _objects(owned: Owned) -> dict[str, Obj]:
    return {name: application.obj for name, application in owned.items()}
