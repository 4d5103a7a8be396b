"""The loop of one ApplicationSet. Each pass starts from a live read of it, whatever woke it."""

import asyncio
import logging
import time
from collections.abc import Callable, Mapping, Set
from contextlib import suppress
from typing import Protocol

from ebbtide.argo.application import RESOURCES_FINALIZERS, Application
from ebbtide.argo.clusters import awaits_decision, decision_needed, is_retiring
from ebbtide.argo.sets.applicationset import CONFIRM_DELETION, ORDERED_DELETION, SET_REFRESH, ApplicationSet
from ebbtide.argo.sets.generators.answers import Answers
from ebbtide.argo.sets.removal import HOLDS_DATA, Losses, recorded_as, recorded_losses
from ebbtide.argo.sets.silence import FINGERPRINTS
from ebbtide.argo.sets.status import Findings
from ebbtide.controller.commons import Commons
from ebbtide.controller.sets import rolling
from ebbtide.controller.sets.choosing import SETTLE_FOR, Choice, Choosing
from ebbtide.controller.sets.data_loss import data_at_stake
from ebbtide.controller.sets.generating import Generating, Generation
from ebbtide.controller.sets.removing import Removing
from ebbtide.controller.sets.store import SetStore
from ebbtide.controller.sets.writing import Changes, Writing
from ebbtide.model.errors import ApiError, EbbtideError
from ebbtide.model.objects import Obj, annotation, terminating, text
from ebbtide.model.refs import some

# In seconds.
_FIRST_RETRY, _LONGEST_RETRY = 0.5, 60.0
_RECHECK = 5.0  # While something waits on a repository, the clock, or another set's apps.
_SOON = 0.1
_PAUSE_PER_APP, _LONGEST_PAUSE = 0.001, 2.0  # A large set's apps change all the time.
_NEWS_WAITS_PER_APP = 0.005

log = logging.getLogger("ebbtide")


class Siblings(Protocol):
    @property
    def leads(self) -> Callable[[], bool]: ...
    def heard(self) -> None: ...
    def consult(self, appset: ApplicationSet) -> None: ...
    def heir_of(self, application: str, but: str) -> ApplicationSet | None: ...
    def are_unsettled(self, appset: ApplicationSet, since: float) -> bool: ...


class SetReconciler:
    """A set that it does not `take` is another controller's, and only loses this one's finalizer."""

    def __init__(
        self, commons: Commons, name: str, answers: Answers, siblings: Siblings, *, takes: bool
    ) -> None:
        self._commons, self._control, self._name = commons, commons.control, name
        self._siblings, self._takes = siblings, takes
        self._store = SetStore(commons, name)
        self.generating = Generating(commons.resolver, answers, self._generated)
        self._choosing, self._writing = Choosing(commons.control, siblings.consult), Writing(commons)
        self._removing = Removing(commons, lambda app: siblings.heir_of(app, name))
        self._woken, self._interrupted = asyncio.Event(), asyncio.Event()
        self._pass: asyncio.Task[None] | None = None
        self._again_in: float | None = None
        self._soon: asyncio.TimerHandle | None = None
        self._changed_at = time.monotonic()
        self._made = False  # The Applications of its present spec have been written.
        self._answered, self._consulted_at = True, 0.0  # The same, since another set last asked.
        self._size = 0
        self._refreshing = self._rolling = False
        self._reported = ""

    def wake(self) -> None:
        self._woken.set()

    def wake_soon(self) -> None:
        """For news that can wait. A pass reads all of a set's apps, and its status lists them all."""
        if self._rolling:  # An app's health is what lets the next step begin.
            self.wake()
        elif self._soon is None:
            delay = min(self._size * _NEWS_WAITS_PER_APP, _RECHECK)
            self._soon = asyncio.get_running_loop().call_later(delay, self.wake)

    def interrupt(self) -> None:
        """Its spec has changed, or it is being deleted. That waits for no pass."""
        self._changed_at, self._made = time.monotonic(), False
        self._interrupted.set()
        if self._pass:
            self._pass.cancel()

    def wants(self, application: str) -> bool:
        return bool(self.generating.generation and application in self.generating.generation.wanted)

    @property
    def awaits_confirmation(self) -> bool:
        return bool(self._choosing.unconfirmed)

    def consult(self, max_age: float) -> None:
        self._answered, self._consulted_at = False, time.monotonic()
        self.generating.again(max_age)

    def is_unsettled(self, recent: float, *, consulted: bool) -> bool:
        obj, unseen = self._control.sets.get(self._name), self._writing.has_unseen
        changed = self._changed_at > recent and (unseen or not self._made)
        asked = consulted and self._consulted_at > recent and (unseen or not self._answered)
        return (changed or asked) and bool(obj and not terminating(obj))

    async def run(self) -> None:
        retry = _FIRST_RETRY
        try:
            while self._name in self._control.sets:
                self._forget_wakes()
                if await self._attempt():
                    retry = _FIRST_RETRY
                else:
                    await _wait(self._interrupted, retry)
                    retry, self._again_in = min(retry * 2, _LONGEST_RETRY), 0
                await _wait(self._interrupted, min(self._size * _PAUSE_PER_APP, _LONGEST_PAUSE))
                await _wait(self._woken, self._again_in)
        finally:
            if self._pass:
                self._pass.cancel()
            self._stand_down()

    def _forget_wakes(self) -> None:
        self._woken.clear()
        self._interrupted.clear()
        if self._soon:
            self._soon.cancel()
        self._soon = None

    def _stand_down(self) -> None:
        self.generating.stop()
        self._removing.rest(self._name)

    def _generated(self) -> None:
        self._siblings.heard()
        self.wake()

    async def _attempt(self) -> bool:
        self._again_in, began = None, time.monotonic()
        task = self._pass = asyncio.create_task(self._reconcile())
        await asyncio.wait([task])
        self._pass = None
        error = None if task.cancelled() else task.exception()
        if isinstance(error, ApiError) and error.code in (404, 409):  # It has moved on since it was read.
            self._look_again(_SOON)
        elif error:
            unexpected = not isinstance(error, EbbtideError) and error
            log.error("a pass failed: %s", error, exc_info=unexpected, extra={"appset": self._name})
            if self._siblings.leads():
                await self._store.complain(error)
            return False
        self._commons.metrics.set_reconciled(self._control.namespace, self._name, time.monotonic() - began)
        return True

    def _look_again(self, seconds: float) -> None:
        self._again_in = seconds if self._again_in is None else min(seconds, self._again_in)

    async def _reconcile(self) -> None:
        appset = await self._store.read()
        if appset is None:
            self._stand_down()
        elif not self._siblings.leads():
            if self._takes:
                await self._follow(appset)
        elif not self._takes:
            await self._store.release(appset, {ORDERED_DELETION})
        elif self._commons.store.read_only or (appset.dry_run and not appset.deleting):
            await self._observe(appset)
        elif appset.deleting:
            self.generating.stop()
            await self._take_down(appset)
        else:
            self.generating.follow(appset)
            await self._keep_up(await self._store.hold(appset))

    async def _follow(self, appset: ApplicationSet) -> None:
        """The leader decides who leaves. Their turns follow from that, and this replica's apps need them."""
        owned, asked = self._owned(appset), self._commons.turns.take_question(self._name)
        self._size = len(owned)
        going = recorded_losses(appset).going
        if not (asked or going or appset.deleting or any(map(terminating, owned.values()))):
            self._removing.rest(self._name)
            return
        self._look_again(_RECHECK)
        live = await self._removing.owned(appset)
        if latest := await self._store.read():
            self._removing.follow(latest, live)

    async def _take_down(self, appset: ApplicationSet) -> None:
        if appset.keeps_its_applications:
            await self._removing.disown_all(appset)
        elif owned := await self._removing.owned(appset):
            held = "; ".join(appset.problems)  # Whether objects are to stay may be just what cannot be read.
            self._look_again(_RECHECK)
            if not held and self._siblings.are_unsettled(appset, self._changed_at):
                held = "waiting to hear whether a new set wants its Applications"
                self._look_again(_SOON)
            everything = Losses(frozenset(owned))
            progress = await self._removing.advance(
                appset, owned, Choice(everything, everything.going, frozenset()), held
            )
            self._size = progress.remaining
            if progress.remaining:
                findings = Findings(
                    self._owned(appset), Losses() if held else everything, turns=progress.turns
                )
                await self._store.publish(appset, findings)
                return
        await self._store.release(appset, {ORDERED_DELETION, *RESOURCES_FINALIZERS})

    async def _keep_up(self, appset: ApplicationSet) -> None:
        if appset.wants_refresh and not self._refreshing:
            self.generating.again(0)
        self._refreshing, self._rolling = appset.wants_refresh, appset.strategy.rolling
        generation, current = (
            None if appset.problems else self.generating.generation,
            self.generating.is_current,
        )
        if generation and any(
            map(is_retiring, self._control.secrets)
        ):  # The generators may be slow to hear of it.
            generation = generation.without(
                lambda obj: is_retiring(self._control.secret_of(Application(obj, self._control.namespace)))
            )
        wanted, owned = generation.wanted if generation else {}, self._owned(appset)
        self._size, unseen = max(len(owned), len(wanted)), self._writing.has_unseen
        changes = await self._writing.compare(appset, wanted)
        data = await data_at_stake(self._commons.resolver, appset, owned, generation)
        choice = self._choose(appset, owned, generation, changes, data.keys())
        findings = self._findings(appset, owned, generation, changes, choice)
        findings.holding_data = choice.holding_data
        findings.claims = sorted(
            {claim for name in choice.losses.unconfirmed for claim in data.get(name, ())}
        )
        if generation and not generation.error and appset.strategy.rolling:
            findings.entries, findings.rollout_held = await rolling.advance(
                self._commons,
                appset,
                {**wanted, **generation.unfit},
                {*changes.respecified, *generation.unfit, *changes.foreign},
            )
            self._look_again(_RECHECK)
        # What a restart must not forget is stored before anything is done about it.
        if findings.entries or choice.losses != recorded_losses(appset):
            appset = await self._store.publish(appset, findings, quietly=True)
        appset = await self._record_generators(appset, generation, unseen=unseen)
        if failures := await self._writing.write(appset, wanted, changes):
            findings.failures += failures
            self._look_again(_RECHECK)
        self._made |= generation is not None or bool(appset.problems)
        self._answered |= current and self.generating.is_current
        await rolling.request_syncs(self._commons, findings.entries or ())
        await self._remove(appset, owned, choice, findings)
        appset = await self._store.publish(appset, findings)
        await self._tidy(appset, choice.losses, current, generation)

    async def _record_generators(
        self, appset: ApplicationSet, generation: Generation | None, *, unseen: bool
    ) -> ApplicationSet:
        """Call it only once the losses that the last record puts in doubt are in the status."""
        if not (generation and generation.is_sound):
            return appset
        spared = generation.skipped.keys() - generation.unfit.keys() - generation.wanted.keys()
        judged = appset.may_delete and not (spared or unseen)
        recorded = generation.silences.recorded(appset.obj, judged=judged)
        if recorded == annotation(appset.obj, FINGERPRINTS):
            return appset
        return await self._store.patch(appset, {"annotations": {FINGERPRINTS: recorded}})

    def _choose(
        self,
        appset: ApplicationSet,
        owned: Mapping[str, Obj],
        generation: Generation | None,
        changes: Changes,
        with_data: Set[str],
    ) -> Choice:
        if appset.problems:
            holding = recorded_as(appset, HOLDS_DATA)
            return Choice(recorded_losses(appset), frozenset(), frozenset(), holding_data=holding)
        unborn = self._writing.has_unseen or self._siblings.are_unsettled(appset, self._changed_at)
        choice = self._choosing.choose(appset, owned, generation, with_data, unsettled=unborn)
        if unborn or changes.new or (choice.losses.going != choice.going and not choice.remarks):
            self._look_again(SETTLE_FOR / 2 if generation and generation.is_sound else _RECHECK)
        return choice

    async def _remove(
        self, appset: ApplicationSet, owned: Mapping[str, Obj], choice: Choice, findings: Findings
    ) -> None:
        asked = self._commons.turns.take_question(self._name)
        moving = any(self._siblings.heir_of(name, self._name) for name in choice.losses.unconfirmed)
        if not (asked or moving or choice.going or any(map(terminating, owned.values()))):
            self._removing.rest(self._name)
            return
        self._look_again(_RECHECK)
        live = await self._removing.owned(appset)
        # Kubernetes may have marked some of them because the set itself was deleted just now.
        if (
            not (latest := await self._store.read())
            or latest.deleting
            or latest.obj["spec"] != appset.obj["spec"]
        ):
            self._look_again(0)
            return
        findings.turns = (await self._removing.advance(appset, live, choice)).turns

    def _findings(
        self,
        appset: ApplicationSet,
        owned: Mapping[str, Obj],
        generation: Generation | None,
        changes: Changes,
        choice: Choice,
    ) -> Findings:
        undecided = (
            s for s in self._control.secrets if awaits_decision(s) and self._rests_on(s, owned, generation)
        )
        findings = Findings(
            owned, choice.losses, remarks=choice.remarks, questions=list(map(decision_needed, undecided))
        )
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

    def _rests_on(self, secret: Obj, owned: Mapping[str, Obj], generation: Generation | None) -> bool:
        """Whether any of its Applications deploys with that cluster Secret, or was generated from it."""
        name, apps = text(secret, "metadata.name"), filter(None, map(self._control.application, owned))
        if generation and not owned.keys().isdisjoint(generation.tied.get(name, ())):
            return True
        return any(text(self._control.secret_of(app), "metadata.name") == name for app in apps)

    async def _tidy(
        self, appset: ApplicationSet, lost: Losses, refreshed: bool, generation: Generation | None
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
            await self._store.patch(appset, {"annotations": dict.fromkeys(spent)})
            self._refreshing &= SET_REFRESH not in spent

    async def _observe(self, appset: ApplicationSet) -> None:
        self.generating.follow(appset)
        if not (generation := self.generating.generation):
            return
        owned = self._owned(appset)
        if reasons := [*appset.problems, *filter(None, [generation.error])]:
            said = f"would do nothing: {'; '.join(reasons)}"
        else:
            changes = await self._writing.compare(appset, {} if appset.deleting else generation.wanted)
            lost = Losses(frozenset(owned))
            if not appset.deleting:
                data = await data_at_stake(self._commons.resolver, appset, owned, generation)
                lost = self._choose(appset, owned, generation, Changes(), data.keys()).losses
            deeds = {
                "create": changes.new,
                "update": changes.outdated,
                "delete": sorted(lost.going),
                "ask before deleting": sorted(lost.unconfirmed),
            }
            said = "would " + (
                "; ".join(f"{verb} {some(names)}" for verb, names in deeds.items() if names) or "do nothing"
            )
            self._again_in = None
        if said != self._reported:
            self._reported = said
            log.info(said, extra={"appset": self._name, "observed": True})

    def _owned(self, appset: ApplicationSet) -> dict[str, Obj]:
        return {name: obj for name, obj in self._control.applications.items() if appset.owns(obj)}


async def _wait(event: asyncio.Event, seconds: float | None) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
