"""One round for the Applications that are leaving a cluster: plan, set aside, finish, run, and plan again."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Container, Iterator, Mapping, Sequence, Set
from contextlib import aclosing, suppress
from dataclasses import dataclass, field, replace

from ebbtide.api.rules import shipped_rules
from ebbtide.controller.blockers import Blockers, reporting
from ebbtide.controller.deletions.pending import PendingDeletions
from ebbtide.controller.deletions.reporting import ERROR, IN_PROGRESS, Reporter
from ebbtide.controller.deletions.schedule import Member, Schedule
from ebbtide.controller.resolving import ResolvedApp
from ebbtide.engine.operation import run_plan
from ebbtide.engine.planning import ExecutablePlan, make_plan
from ebbtide.engine.run import back_off
from ebbtide.kube import Unreachable
from ebbtide.model.app import Delete
from ebbtide.model.discovery import Discovery
from ebbtide.model.errors import EbbtideError, OperationError
from ebbtide.model.events import Event, Finished, Planned, Started, Waiting
from ebbtide.model.plan import Action
from ebbtide.model.policy import Precedence
from ebbtide.model.refs import Ref, some
from ebbtide.model.tracking import application_key
from ebbtide.plan.removing.targets import choose_targets

_MOST_RETURNS = 3
_ANSWER_WITHIN, _PATIENCE_PER_APP = 5.0, 0.01  # Seconds.

# By app, the apps that any plan of this deletion has found that it waits for.
Inferred = dict[str, dict[tuple[str, ...], Precedence]]


@dataclass
class Round:
    """`retry` asks for another round after a pause. `expects_others` says if more apps are about to join."""

    members: dict[str, Member]
    inferred: Inferred
    schedule: Schedule
    pending: PendingDeletions
    reporter: Reporter
    finish: Callable[[Sequence[tuple[Member, Sequence[str]]], Container[str]], Awaitable[None]]
    retry: Callable[[], None]
    expects_others: Callable[[], bool]
    failed: bool = False
    steady: bool = True  # False while cutting it short would leave a Lease to lapse, or a hook to run twice.
    finishing: asyncio.Lock = field(
        default_factory=asyncio.Lock
    )  # Held while it must not be cut short at all.
    _emptied: Counter[str] = field(
        default_factory=Counter
    )  # By app, the runs that saw all of its steps through.
    _pauses: Iterator[float] = field(default_factory=back_off)

    async def play(self) -> None:
        try:
            while self._active():
                await self._act_on(await self._plan())
        except Exception as error:
            self._fail()
            for name in self._active():
                await self.reporter.complain(self.members[name].application, error)

    async def _act_on(self, plan: ExecutablePlan | None) -> None:
        if plan and not await self._set_aside(plan) and not await self._finish_those_done(plan):
            await self._run(plan)

    def _active(self) -> list[str]:
        return [name for name, member in self.members.items() if not member.idle]

    @property
    def _resolved(self) -> ResolvedApp:
        return next(member.resolved for member in self.members.values() if not member.idle)

    async def _plan(self) -> ExecutablePlan | None:
        """None if some apps could not be planned, and have been set aside so that the others can."""
        async with self.reporter.if_slow(
            [member.application for member in self.members.values()], _ANSWER_WITHIN
        ):
            discovery = await self._resolved.destination.client.discover()
        try:
            return self._remembering(await _plan_of(self._resolved, self._requests(), discovery))
        except Unreachable:
            raise
        except EbbtideError:
            faults = {}
            for name, member in self.members.items() if len(self.members) > 1 else ():
                try:
                    await _plan_of(member.resolved, [member.request()], discovery)
                except EbbtideError as error:
                    faults[name] = error
            if not faults:
                raise
        for name, fault in faults.items():
            await self.reporter.complain(self._drop(name).application, fault)
        return None

    def _requests(self) -> list[Delete]:
        return [
            member.request(*self.inferred.get(name, {}).values() if member.app.policy.whole else ())
            for name, member in self.members.items()
        ]

    def _remembering(self, plan: ExecutablePlan) -> ExecutablePlan:
        """An app waits for all of one that needed it, even once the object that did has gone."""
        for name, found in plan.context.decision.precedences.items():
            self.inferred.setdefault(name, {}).update({each.apps: each for each in found})
        return replace(plan, context=replace(plan.context, requests=self._requests()))

    def _fail(self) -> None:
        self.failed = True
        self.retry()

    def _drop(self, name: str) -> Member:
        self._fail()
        return self.members.pop(name)

    async def _set_aside(self, plan: ExecutablePlan) -> bool:
        """Take out the apps that may not go yet. Their objects then stay, which may hold others in turn."""
        state, marked = plan.context.decision.state, {note.ref for note in plan.to_confirm}
        blamed = self._with_groups({application_key(name): why for name, why in state.blamed.items()})
        due, targets = defaultdict[str, list[Ref]](list), defaultdict[str, list[Ref]](list)
        for step in plan.steps:
            if step.ref and step.action is Action.DELETE:
                due[step.app].append(step.ref)
        # An idle app has few steps, but the children that it will delete are leaving all the same.
        for ref, target in choose_targets(state).items():
            targets[str(target.goal.app)].append(ref)
        for name, member in self.members.items():
            unconfirmed = set() if member.confirmed else marked
            if held := [ref for ref in due[name] if ref in unconfirmed]:
                blamed[name] = [
                    f"deleting {some(held)} must be confirmed: ebbtide app confirm-deletion {name}"
                ]
            elif due[name] and self._emptied[name] >= _MOST_RETURNS:
                blamed[name] = [f"something keeps creating {some(due[name])} again"]
            elif unconfirmed.isdisjoint(targets[name]):
                self.pending.set_children(name, targets[name] if member.resolved.destination.is_home else ())
        if plan.refusals and not blamed:
            raise OperationError(plan.refusals)
        kind = IN_PROGRESS if blamed and self.expects_others() else ERROR
        for name, reasons in blamed.items():
            await self.reporter.say(self._drop(name).application, kind, "; ".join(reasons))
        return bool(blamed)

    def _with_groups(self, blamed: Mapping[str, list[str]]) -> dict[str, list[str]]:
        """A guard that refuses one app of a set stops the rest too, while there is still a way back."""
        culprits = {self.members[name].position.group: name for name in sorted(blamed, reverse=True)}
        found = {}
        for name, member in self.members.items():
            group = member.position.group
            if culprit := name if name in blamed else group and culprits.get(group):
                shared = f"Application {culprit} cannot go: {'; '.join(blamed[culprit])}"
                found[name] = blamed.get(name) or [shared]
        return found

    async def _finish_those_done(self, plan: ExecutablePlan) -> bool:
        """A fresh plan with no step for an app is the proof that all of it has gone."""
        busy = {step.app for step in plan.steps if step.action is not Action.BARRIER}
        done = [name for name in self._active() if name not in busy]
        recorded = {str(goal.app): goal.recorded for goal in plan.context.goals if str(goal.app) not in busy}
        finished, expects_others = [], bool(plan.withheld) and self.expects_others()
        for name in done:
            withheld = [f"{ref} stays: {why}" for ref, why in plan.withheld if ref in recorded[name]]
            if withheld and expects_others:  # The strangers may be theirs.
                self._drop(name)
            else:
                finished.append((self.members[name], withheld))
        if finished:
            async with self.finishing:
                await self.finish(finished, plan.context.stored)
        for member, _ in finished:
            del self.members[member.application.key]
            self.inferred.pop(member.application.key, None)
        return bool(done)

    async def _run(self, plan: ExecutablePlan) -> None:
        """Returns soon after some app is done, so that a slow finalizer of another does not hold it up."""
        blockers, said, active = Blockers(self.reporter.clock), dict[str, str](), self._active()

        async def report() -> None:
            for name in active:
                failures = "; ".join(blockers.failures.get(name, ()))
                if (message := failures or blockers.of(name)) and said.get(name) != message:
                    waits = self.schedule.awaiting_others
                    (waits.discard if failures or blockers.own(name) else waits.add)(name)
                    kind = ERROR if failures else IN_PROGRESS
                    await self.reporter.say(self.members[name].application, kind, message)
                    said[name] = message
            if blockers.failures:
                self._fail()

        async def approve(_: object) -> bool:
            """What is marked was confirmed app by app, so anything further calls for another plan."""
            return not plan.to_confirm

        client = self._resolved.destination.client
        events = run_plan(client, plan, timeout=None, confirmed=bool(plan.to_confirm), approve=approve)
        self.steady = False
        try:
            async with reporting(report), aclosing(events):
                await self._follow(events, blockers, set(active))
            self._emptied.update(filter(blockers.is_done, active))
        except OperationError:
            self.steady = True
            await report()
            for name in blockers.failures.keys() & self.members.keys():
                if name not in active:
                    reasons = "; ".join(blockers.failures[name])
                    await self.reporter.say(self.members[name].application, ERROR, reasons)
                self._drop(name)
            if not blockers.failures:  # The cluster has moved, and the next plan will say whose fault it is.
                await asyncio.sleep(next(self._pauses))
        finally:
            self.steady = True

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
                    self.steady = not busy
        self.steady = False  # Any Leases are about to be given back.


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


async def _plan_of(resolved: ResolvedApp, requests: Sequence[Delete], discovery: Discovery) -> ExecutablePlan:
    return await make_plan(
        resolved.destination.client, requests, shipped_rules(), resolved.judge, recent=discovery
    )
