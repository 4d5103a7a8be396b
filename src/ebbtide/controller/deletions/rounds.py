"""One go at the Applications that are leaving a cluster: plan, set aside, finish, run, and plan again."""

import asyncio
import logging
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Callable, Mapping, Sequence, Set
from contextlib import aclosing, suppress
from dataclasses import replace

from ebbtide.api.rules import shipped_rules
from ebbtide.controller.blockers import Blockers, reporting
from ebbtide.controller.commons import Commons
from ebbtide.controller.deletions.departure import Departure, complain, say
from ebbtide.controller.resolving import ResolvedApp
from ebbtide.engine.operation import run_plan
from ebbtide.engine.planning import ExecutablePlan, make_plan
from ebbtide.engine.run import back_off
from ebbtide.kube import Unreachable
from ebbtide.model.app import Delete
from ebbtide.model.errors import EbbtideError, OperationError
from ebbtide.model.events import Event, Finished, Planned, Started, Waiting
from ebbtide.model.plan import Action
from ebbtide.model.policy import Precedence
from ebbtide.model.refs import Ref, some
from ebbtide.plan.removing.targets import choose_targets

_MOST_RETURNS = 3
_PATIENCE_PER_APP = 0.01  # Seconds.

log = logging.getLogger("ebbtide")


class Round:
    """`steady` is clear while cutting it short would leave a Lease to lapse, or a hook to run twice."""

    def __init__(
        self,
        commons: Commons,
        members: dict[str, Departure],
        inferred: dict[str, dict[tuple[str, ...], Precedence]],
        finish: Callable[[Departure, Sequence[str]], None],
        try_again_later: Callable[[], None],
        expects_others: Callable[[str], bool],
    ) -> None:
        self._commons, self._members, self._finish = commons, members, finish
        self._try_again_later, self._expects_others = try_again_later, expects_others
        self._inferred = inferred  # By app, what any plan of this teardown has found that it waits for.
        self._emptied: Counter[str] = Counter()  # By app, the runs that saw all of its steps through.
        self._pauses = back_off()
        self.steady = asyncio.Event()
        self.steady.set()

    async def play(self) -> None:
        try:
            while self._active():
                await self._act_on(await self._plan())
        except Exception as error:
            if not isinstance(error, EbbtideError):
                log.exception("the deletion of %s failed", some(self._members))
            self._try_again_later()
            for name in self._active():
                await complain(self._commons, self._members[name].application, error)

    async def _act_on(self, plan: ExecutablePlan | None) -> None:
        if plan and not await self._set_aside(plan) and not self._finish_those_done(plan):
            await self._run(plan)

    def _active(self) -> list[str]:
        return [name for name, member in self._members.items() if not member.idle]

    @property
    def _resolved(self) -> ResolvedApp:
        return next(member.resolved for member in self._members.values() if not member.idle)

    async def _plan(self) -> ExecutablePlan | None:
        """None if some apps could not be planned, and have been set aside so that the others can."""
        try:
            return self._remembering(await _plan_of(self._resolved, self._requests()))
        except Unreachable:
            raise
        except EbbtideError:
            faults = {}
            for name, member in self._members.items() if len(self._members) > 1 else ():
                try:
                    await _plan_of(member.resolved, [member.request(self._commons)])
                except EbbtideError as error:
                    faults[name] = error
            if not faults:
                raise
        for name, fault in faults.items():
            await complain(self._commons, self._drop(name).application, fault)
        return None

    def _requests(self) -> list[Delete]:
        return [
            member.request(
                self._commons, self._inferred.get(name, {}).values() if member.app.policy.whole else ()
            )
            for name, member in self._members.items()
        ]

    def _remembering(self, plan: ExecutablePlan) -> ExecutablePlan:
        """An app waits for all of one that needed it, even once the object that did has gone."""
        for name, found in plan.context.decision.precedences.items():
            self._inferred.setdefault(name, {}).update({each.apps: each for each in found})
        return replace(plan, context=replace(plan.context, requests=self._requests()))

    def _drop(self, name: str) -> Departure:
        self._try_again_later()
        return self._members.pop(name)

    async def _set_aside(self, plan: ExecutablePlan) -> bool:
        """Take out the apps that may not go yet. Their objects then stay, which may hold others in turn."""
        state, marked = plan.context.decision.state, {note.ref for note in plan.to_confirm}
        blamed = self._with_company(state.blamed)
        due, targets = defaultdict[str, list[Ref]](list), defaultdict[str, list[Ref]](list)
        for step in plan.steps:
            if step.ref and step.action is Action.DELETE:
                due[step.app].append(step.ref)
        # An idle app has few steps, but the children that it will delete are leaving all the same.
        for ref, target in choose_targets(state).items():
            targets[target.goal.app.instance].append(ref)
        for name, member in self._members.items():
            unconfirmed = set() if member.confirmed else marked
            if held := [ref for ref in due[name] if ref in unconfirmed]:
                blamed[name] = [
                    f"deleting {some(held)} must be confirmed: ebbtide app confirm-deletion {name}"
                ]
            elif due[name] and self._emptied[name] >= _MOST_RETURNS:
                blamed[name] = [f"something keeps creating {some(due[name])} again"]
            elif unconfirmed.isdisjoint(targets[name]):
                self._commons.doom(member.resolved, targets[name])
        if plan.refusals and not blamed:
            raise OperationError(plan.refusals)
        for name, reasons in blamed.items():
            member = self._drop(name)
            kind = "DeletionInProgress" if self._expects_others(name) else "DeletionError"
            await say(self._commons, member.application, kind, "; ".join(reasons))
        return bool(blamed)

    def _with_company(self, blamed: Mapping[str, list[str]]) -> dict[str, list[str]]:
        """A guard that refuses one app of a set stops the rest too, while there is still a way back."""
        culprits = {self._members[name].company: name for name in sorted(blamed, reverse=True)}
        return {
            name: blamed.get(name) or [f"Application {culprit} cannot go: {'; '.join(blamed[culprit])}"]
            for name, member in self._members.items()
            if (culprit := name if name in blamed else member.company and culprits.get(member.company))
        }

    def _finish_those_done(self, plan: ExecutablePlan) -> bool:
        """A fresh plan with no step for an app is the proof that all of it has gone."""
        busy = {step.app for step in plan.steps if step.action is not Action.BARRIER}
        done = [name for name in self._active() if name not in busy]
        recorded = {
            goal.app.instance: goal.recorded for goal in plan.context.goals if str(goal.app) not in busy
        }
        for name in done:
            withheld = [f"{ref} stays: {why}" for ref, why in plan.withheld if ref in recorded[name]]
            if withheld and self._expects_others(name):  # The strangers may be theirs.
                self._drop(name)
            else:
                self._finish(self._members.pop(name), withheld)
        return bool(done)

    async def _run(self, plan: ExecutablePlan) -> None:
        """Returns soon after some app is done, so that a slow finalizer of another does not hold it up."""
        blockers, said, active = Blockers(), dict[str, str](), self._active()

        async def report() -> None:
            for name in active:
                failures = "; ".join(blockers.failures.get(name, ()))
                if (message := failures or blockers.of(name)) and said.get(name) != message:
                    kind = "DeletionError" if failures else "DeletionInProgress"
                    await say(self._commons, self._members[name].application, kind, message)
                    said[name] = message
            if blockers.failures:
                self._try_again_later()

        async def approve(_: object) -> bool:
            """What is marked was confirmed app by app, so anything further calls for another look."""
            return not plan.to_confirm

        client = self._resolved.destination.client
        events = run_plan(client, plan, timeout=None, confirmed=bool(plan.to_confirm), approve=approve)
        self.steady.clear()
        try:
            async with reporting(report), aclosing(events):
                await self._follow(events, blockers, set(active))
            self._emptied.update(filter(blockers.is_done, active))
        except OperationError:
            self.steady.set()
            await report()
            for name in blockers.failures.keys() & self._members.keys():
                if name not in active:
                    reasons = "; ".join(blockers.failures[name])
                    await say(self._commons, self._members[name].application, "DeletionError", reasons)
                self._drop(name)
            if not blockers.failures:  # The cluster has moved, and the next plan will say whose fault it is.
                await asyncio.sleep(next(self._pauses))
        finally:
            self.steady.set()

    async def _follow(self, events: AsyncIterator[Event], blockers: Blockers, active: Set[str]) -> None:
        """Planning again costs more for more apps, so a crowd is given longer to finish together."""
        writing, until, now = _Writing(), None, asyncio.get_running_loop().time
        with suppress(TimeoutError):
            async with asyncio.timeout(None) as limit:
                async for event in events:
                    blockers.hear(event)
                    app = event.step.app if isinstance(event, Finished) else ""
                    if until is None and app in active and blockers.is_done(app):
                        until = now() + _PATIENCE_PER_APP * (len(active) - 1)
                    busy = writing.hear(event)
                    if not limit.expired():
                        limit.reschedule(None if busy else until)
                    (self.steady.clear if busy else self.steady.set)()
        self.steady.clear()  # Any Leases are about to be given back.


class _Writing:
    """Follows a run, to tell when it is taking Leases or has yet to journal a hook."""

    def __init__(self) -> None:
        self._begun = False
        self._journalled: set[str] = set()

    def hear(self, event: Event) -> bool:
        self._begun |= isinstance(event, Started | Waiting)
        if not isinstance(event, Planned) and (step := getattr(event, "step", None)):
            starts = isinstance(event, Started) and step.action in (Action.APPLY, Action.CHECKPOINT)
            (self._journalled.add if starts else self._journalled.discard)(step.id)
        return not self._begun or bool(self._journalled)


async def _plan_of(resolved: ResolvedApp, requests: Sequence[Delete]) -> ExecutablePlan:
    return await make_plan(resolved.destination.client, requests, shipped_rules(), resolved.judge)
