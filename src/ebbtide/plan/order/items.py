"""The steps of each wanted object and each run of a hook, before any order between them."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from ebbtide.health import State, assess, has_check
from ebbtide.health.checks import is_ignored
from ebbtide.model import kinds
from ebbtide.model.finalizers import RUNNING_HOOK_FINALIZER
from ebbtide.model.objects import Obj, annotation, dig, ref_of, terminating, text, texts, uid_of
from ebbtide.model.plan import Action, RefusalCode, Step, Work
from ebbtide.model.refs import Ref
from ebbtide.model.snapshot import Snapshot
from ebbtide.plan.changing.changes import Change, Verb, manager_for
from ebbtide.plan.changing.jobs import digest_of, expires
from ebbtide.plan.changing.last_applied import kept_current
from ebbtide.plan.changing.replacing import scaled_to
from ebbtide.plan.changing.succession import successors_of
from ebbtide.plan.goals.goal import Desired, Goal
from ebbtide.plan.goals.hooks import BEFORE_CREATION, SCRATCH, Phase
from ebbtide.plan.order.graph import Graph
from ebbtide.plan.order.resuming import StartedRun, begun, marked, run_key
from ebbtide.plan.order.schedule import Position
from ebbtide.plan.removing.data import is_scratch_hook
from ebbtide.plan.removing.hooks import HookRemoval
from ebbtide.plan.removing.targets import is_marked_to_stay
from ebbtide.plan.state import PlanningState

# Kinds whose health follows traffic, metrics or the calendar, so that no sync can bring it about.
_NEVER_AWAITED = frozenset({kinds.AUTOSCALER, kinds.CRON_JOB, kinds.DISRUPTION_BUDGET})


class Item:
    def __init__(self, change: Change, at: Position) -> None:
        self.change, self.ref, self.app = change, change.ref, str(change.goal.app)
        self.phase = at.phase  # The declared phase.
        self.at = at  # When the object is applied.
        self.ready_at = at  # The wave whose end waits for the object's health.
        self.apply: str | None = None
        self.ready: str | None = None

    def comes_after(self, other: "Item") -> bool:
        """By declared order, which holds only within an app."""
        return self.change.goal is other.change.goal and self.at > other.at

    def step_id(self, action: Action) -> str:
        return f"{action} {self.ref.key}" + (f" {self.at.phase.title}" if self.change.wanted.hook else "")

    def work(self) -> Work:
        """What the item's steps have in common."""
        wanted, work = self.change.wanted, Work(body=self.change.body)
        if wanted.hook:
            work.hook, work.phase = True, self.phase.title
            work.run_key = run_key(self.change.goal, self.ref, self.phase)
        elif expires(wanted):
            work.run_key, work.digest = self.ref.key, digest_of(wanted)
        return work

    def await_step(self) -> Step:
        work = self.work()
        uid = uid_of(self.change.live or {}) if work.run_key and self.change.verb is Verb.KEEP else ""
        return Step(
            self.step_id(Action.AWAIT_READY), Action.AWAIT_READY, self.app, self.ref, uid=uid, work=work
        )


class Items:
    def __init__(
        self,
        state: PlanningState,
        graph: Graph,
        hooks: list[tuple[Goal, Desired, Phase]],
        removal: HookRemoval,
    ) -> None:
        self._state, self._graph, self._removal = state, graph, removal
        self._replaced = {ref_of(old): old for goal in state.goals for old in goal.record.replaced}
        self._successors = {ref for old in self._replaced.values() for ref in successors_of(old)}
        self.objects = {ref: self._item(change, Phase.SYNC) for ref, change in state.changes.items()}
        self.runs: dict[Ref, list[Item]] = defaultdict(list)
        for goal, hook, phase in hooks:
            self.runs[hook.ref].append(self._run_of(goal, hook, phase))

    def __iter__(self) -> Iterator[Item]:
        yield from self.objects.values()
        for runs in self.runs.values():
            yield from runs

    def get(self, ref: Ref) -> Item | None:
        return self.objects.get(ref)

    def of(self, ref: Ref) -> list[Item]:
        """The object's item, or if it is a hook, that of each run."""
        return self.runs.get(ref) or list(filter(None, [self.get(ref)]))

    def await_ready(self, item: Item) -> str:
        """The step that waits for the item's health, added if it has none."""
        if item.ready is None:
            item.ready = self._graph.add(item.await_step())
            self._graph.order(item.apply, item.ready, "it must exist first")
        return item.ready

    def _run_of(self, goal: Goal, hook: Desired, phase: Phase) -> Item:
        live = self._state.snapshot.objects.get(hook.ref)
        body = marked(goal, hook, phase, scratch=self._is_scratch(goal, hook.ref))
        run = Change(goal, hook, live, body, Verb.CREATE, f"{phase.title} hook")
        earlier = begun(goal, hook, phase, self._state.snapshot)
        if earlier is None and not _is_made_once(goal, hook, live):
            run.refusal = self._guard_rerun(run)
            return self._item(run, phase)
        run.verb, earlier = Verb.KEEP, earlier or StartedRun(uid_of(live or {}))
        item = Item(run, Position(phase, hook.wave))
        is_plain = not _has_health(run, self._state.snapshot)  # Such a hook has only to exist.
        step = replace(item.await_step(), uid=earlier.uid, refusal=earlier.failure, incidental=is_plain)
        step = replace(step, ref=earlier.ref or hook.ref)
        step.work.finished = earlier.succeeded or is_plain
        self._release_by(step, goal)
        item.ready = self._graph.add(step)
        return item

    def _release_by(self, step: Step, goal: Goal) -> None:
        """Have the wait for a hook's run take off the finalizer that Argo CD gave it."""
        snapshot = self._state.snapshot
        if step.ref and snapshot.owner(step.ref) == goal.app.instance:
            live = snapshot.objects[step.ref]
            if uid_of(live) == step.uid and RUNNING_HOOK_FINALIZER in texts(live, "metadata.finalizers"):
                step.work.hook, step.work.live, step.work.releases = True, live, (RUNNING_HOOK_FINALIZER,)

    def _guard_rerun(self, run: Change) -> str:
        """A Job or Pod cannot run again unless it is deleted. Returns why its step must fail, if it must."""
        objection = self._removal.cascade(run.ref).objection
        if run.ref.kind not in kinds.RUN_TO_COMPLETION or not objection:
            return ""
        orphaning = "`kubectl delete --cascade=orphan` deletes the run alone"
        reason = f"its previous run must stay: {objection}; {orphaning}"
        if not run.goal.recovering:  # The other SyncFail hooks should still run.
            said = f"the hook {run.ref} cannot run again, since {reason}"
            self._state.refuse(RefusalCode.CANNOT_RECREATE, run.goal, run.ref, said)
        return reason

    def _is_scratch(self, goal: Goal, hook: Ref) -> bool:
        """Whether the hook is a claim that holds nothing but what hooks have put there."""
        if hook.kind != kinds.CLAIM or self._removal.users(hook):
            return False
        return hook not in self._state.now.objects or is_scratch_hook(self._state, goal, hook)

    def _item(self, change: Change, phase: Phase) -> Item:
        item, live = Item(change, Position(phase, change.wanted.wave)), change.live
        if change.verb is not Verb.KEEP:
            item.apply = self._graph.add(self._apply_step(item))
            # An object that is on its way out accepts an apply, and then goes all the same.
            if live and terminating(live) and item.ref not in self._state.snapshot.progress.applied:
                gone = await_gone(self._state, item.app, item.ref, "it is being deleted")
                self._release_by(gone, change.goal)
                self._graph.order(self._graph.add(gone), item.apply, "the old one must go first")
        snapshot = self._state.snapshot
        if _has_health(change, snapshot) and (item.apply or _is_unsettled(change, snapshot)):
            self.await_ready(item)
        return item

    def _replicas(self, change: Change) -> int | None:
        """A recreated workload starts with as many as it had, where its manifest leaves that to others."""
        if change.verb is Verb.UPDATE or dig(change.body, "spec.replicas") is not None:
            return None
        if change.verb is Verb.RECREATE and change.live:
            return scaled_to(change.live)
        count: int | None = dig(self._replaced.get(change.ref), "status.replicas")
        return count

    def _apply_step(self, item: Item) -> Step:
        change, wanted = item.change, item.change.wanted
        manager = manager_for(change.goal, item.ref)
        work = replace(
            item.work(),
            live=change.live,
            manager=manager,
            adopt=change.adopt,
            last_applied=kept_current(wanted, change.live, {manager, *change.adopt}),
            string_keys=wanted.string_keys,
            put=change.put,
            client_side=change.client_side or wanted.options.off("ServerSideApply"),
            leftovers=change.leftovers,
            strict=not wanted.options.off("Validate"),
            afresh=_runs_afresh(self._state, change, self._removal),
            replicas=self._replicas(change),
            restores=change.verb is Verb.RECREATE
            or item.ref in self._replaced
            or item.ref in self._successors,
            hint=change.hint,
        )
        if work.afresh:
            self._removal.accept(item.ref)
        return Step(
            item.step_id(Action.APPLY),
            Action.APPLY,
            item.app,
            item.ref,
            change.why + (", after deleting the previous one" if work.afresh and change.live else ""),
            refusal=change.refusal,
            verb="run" if wanted.hook else "update" if change.verb is Verb.UPDATE else "create",
            diff=change.diff,
            # Whether a kind is namespaced is known only once it is served.
            recheck=wanted.resource is None or (work.afresh and self._is_gate(item)),
            work=work,
        )

    def _is_gate(self, item: Item) -> bool:
        """Whether the run that it deletes may by then have more to take along than the plan saw."""
        deletions = self._removal.cascade(item.ref).deletions
        return bool(self.runs.get(item.ref)) or any(ref.kind in kinds.HOLDING_DATA for ref in deletions)


def await_gone(state: PlanningState, app: str, ref: Ref, why: str) -> Step:
    uid = state.uid(ref)
    return Step(f"{Action.AWAIT_GONE} {ref.key} {uid}", Action.AWAIT_GONE, app, ref, why, uid=uid)


def _is_made_once(goal: Goal, hook: Desired, live: Obj | None) -> bool:
    """Charts keep a generated password or a database as a hook that is marked to stay."""
    helm = hook.hook is not None and hook.hook.helm and hook.ref.kind not in kinds.RUN_TO_COMPLETION
    return helm and live is not None and not terminating(live) and is_marked_to_stay(goal, live)


def _has_health(change: Change, snapshot: Snapshot) -> bool:
    kind = change.ref.kind
    if kind in _NEVER_AWAITED or is_ignored(change.body):
        return False
    if kind == kinds.SERVICE and kind not in snapshot.judged:
        return text(change.body, "spec.type") == "LoadBalancer"
    return has_check(kind) or not kind.built_in or kind in snapshot.judged


def _is_unsettled(change: Change, snapshot: Snapshot) -> bool:
    if change.ref in snapshot.healthy:
        return not snapshot.healthy[change.ref]
    if health := assess(change.live or {}):
        return health.state is not State.HEALTHY
    # The sync that was cut short may have been waiting for its first status.
    return bool(change.goal.record.operation) and not dig(change.live, "status")


def _runs_afresh(state: PlanningState, change: Change, removal: HookRemoval) -> bool:
    """Whether a hook's previous object is deleted first. If not, it is updated in place."""
    ref, hook, live = change.ref, change.wanted.hook, change.live
    if hook is None or ref.kind in kinds.CONTAINERS or change.refusal:
        return False
    if ref.kind in kinds.RUN_TO_COMPLETION:  # Applying over a finished one would not run it.
        return True
    if BEFORE_CREATION not in hook.policies:
        return False
    if live is None:  # A run in an earlier phase may yet leave one.
        return len(hook.phases) > 1 and ref.kind not in (kinds.CLAIM, kinds.VOLUME)
    if state.snapshot.owner(ref) != change.goal.app.instance or is_marked_to_stay(change.goal, live):
        return False
    cascade = removal.cascade(ref)
    if cascade.objection:
        if ref.kind in kinds.HOLDING_DATA:  # Charts keep claims as hooks under the default policy.
            state.notes.append(f"the hook {ref} is updated in place, so that its data stays")
        else:
            state.warnings.append(f"the hook {ref} is updated in place, not run anew: {cascade.objection}")
        return False
    # Even where the old volume is retained, the new hook would start with an empty one.
    expendable = change.wanted.options.on("AllowDataLoss") or annotation(change.body, SCRATCH)
    return not cascade.has_storage or bool(expendable)
