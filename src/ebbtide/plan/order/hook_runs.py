"""Which hooks run in this operation, and which of their objects are cleared away at its end."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace

from ebbtide.health import State, assess
from ebbtide.model import kinds
from ebbtide.model.need import Strength
from ebbtide.model.objects import json_digest
from ebbtide.model.plan import Action, Step, Work
from ebbtide.model.refs import Ref, some
from ebbtide.plan.changing.changes import Verb
from ebbtide.plan.goals.goal import Desired, Goal
from ebbtide.plan.goals.hooks import BEFORE_CREATION, DELETE_PHASES, FAILED, SUCCEEDED, Hook, Phase
from ebbtide.plan.order.graph import Graph
from ebbtide.plan.order.resuming import adopted, is_inherited, runs_of
from ebbtide.plan.order.schedule import Position, Schedule
from ebbtide.plan.removing.hooks import HookRemoval
from ebbtide.plan.removing.targets import Deletion
from ebbtide.plan.state import PlanningState


def helm_digest(goal: Goal) -> str:
    bodies = [
        {**hook.body, "metadata": hook.generate_name} if hook.generate_name else hook.body
        for hook in goal.hooks
        if hook.hook and hook.hook.helm and hook.hook.phases - DELETE_PHASES
    ]
    return json_digest(bodies) if bodies else ""


def hooks_to_run(
    state: PlanningState, deletions: Mapping[Ref, Deletion]
) -> list[tuple[Goal, Desired, Phase]]:
    """Argo CD's hooks run on every sync. Helm's mark an install or upgrade, so they need a change."""
    runs = []
    for goal in state.goals:
        hooks = list(goal.running_hooks())
        upgrade = hooks and (
            goal.deleting
            or goal.record.operation
            or state.snapshot.progress.started
            or goal.record.helm_hooks != helm_digest(goal)
            or any(change.goal is goal and change.verb is not Verb.KEEP for change in state.changes.values())
            or any(leaving.goal is goal for leaving in deletions.values())
        )
        for wanted, phase in hooks:
            if goal.deleting and wanted.resource is None:
                state.warnings.append(f"the hook {wanted.ref} is skipped, since its kind is no longer served")
            elif upgrade or not (wanted.hook and wanted.hook.helm):
                runs.append((goal, wanted, phase))
        if on_failure := [
            h.ref for h in goal.hooks if h.hook and Phase.SYNC_FAIL in h.hook.phases - goal.phases
        ]:
            state.notes += [
                f"if the sync fails, the SyncFail hook {ref} runs" for ref in on_failure if not goal.deleting
            ]
    return runs


def deletable_hooks(state: PlanningState, runs: list[tuple[Goal, Desired, Phase]]) -> dict[Ref, Goal]:
    """The live hooks that the operation may delete: to run them again, or by a policy at its end."""
    found = {wanted.ref: goal for goal, wanted, _ in runs if wanted.ref.kind not in kinds.CONTAINERS}
    found |= {ref: goal for goal, _, ref, _ in _spent(state, runs)}
    return {ref: goal for ref, goal in found.items() if ref in state.snapshot.objects}


def clear_spent_hooks(
    state: PlanningState,
    runs: list[tuple[Goal, Desired, Phase]],
    removal: HookRemoval,
    graph: Graph,
    schedule: Schedule,
) -> set[Ref]:
    """Add the steps that delete them, and return what goes."""
    by_app: dict[str, list[tuple[Position, Step]]] = defaultdict(list)
    for goal, wanted, ref, policy in _spent(state, runs):
        if removal.cascade(ref).objection:
            removal.withhold(ref)
            continue
        removal.accept(ref)
        app, work = str(goal.app), Work(live=state.snapshot.objects.get(ref, wanted.body), hook=True)
        step = Step(f"delete hook {ref.key}", Action.DELETE, app, ref, policy, work=work)
        by_app[app].append((Position(Phase.CLEAN_UP, -wanted.wave), step))
    for goal in state.goals:
        if steps := by_app.get(str(goal.app)):
            # What a hook has come to own shows only once it has run, so the clean-up begins with a gate.
            first = min(at for at, _ in steps)
            added = [(at, graph.add(replace(step, recheck=at == first))) for at, step in steps]
            _order_clean_up(goal, added, graph, schedule)
    for _, wanted, _ in runs:
        cascade = removal.cascade(wanted.ref)
        if wanted.hook and FAILED in wanted.hook.policies and cascade.losses and not cascade.objection:
            claims = some(loss.claim for loss in cascade.losses)
            state.warnings.append(f"if the sync fails, the hook {wanted.ref} goes, and the data of {claims}")
    return {step.ref for steps in by_app.values() for _, step in steps if step.ref}


def _spent(
    state: PlanningState, runs: list[tuple[Goal, Desired, Phase]]
) -> Iterator[tuple[Goal, Desired, Ref, str]]:
    """The hooks to delete, with the policy. HookSucceeded and HookFailed follow the whole operation."""
    running, applied = {wanted.ref for _, wanted, _ in runs}, state.snapshot.progress.applied
    for goal in state.goals:
        for wanted in goal.hooks if goal.spent else ():
            assert wanted.hook is not None
            ran = wanted.ref in running or (goal.spent == FAILED and wanted.ref in applied)
            if wanted.ref.kind in kinds.CONTAINERS:
                continue
            policy = goal.spent if goal.spent in wanted.hook.policies else ""
            if not ran:
                if policy == FAILED:
                    yield from ((goal, wanted, ref, policy) for ref in adopted(goal, wanted, state.snapshot))
                continue
            if policy:
                yield goal, wanted, wanted.ref, policy
            if wanted.generate_name and wanted.ref in running:
                for ref, obj in runs_of(goal, wanted, state.snapshot):
                    due = policy if is_inherited(goal, obj) else _overdue_by(state, wanted.hook, ref)
                    if due and ref not in running:
                        yield goal, wanted, ref, due


def _order_clean_up(goal: Goal, steps: list[tuple[Position, str]], graph: Graph, schedule: Schedule) -> None:
    """Clean-up is the last phase. With --no-wait it follows the writes and the hooks, and no one's health."""
    app, last = str(goal.app), schedule if goal.awaits_rollouts else Schedule()
    for at, step in steps:
        last.place(app, "delete", at, [step], [step])
    if last is schedule:
        return
    clean_up = {step for _, step in steps}
    work = [
        step.id
        for step in graph.steps.values()
        if step.app == app and step.id not in clean_up and (step.action.writes or step.work.hook)
    ]
    end = graph.add(Step(f"{app} writes", Action.BARRIER, app, why="end of the writes and hooks"))
    for step in work:
        graph.order(step, end, "hooks are cleared away last", Strength.WAVE)
    for step in clean_up:
        graph.order(end, step, "hooks are cleared away last", Strength.WAVE)
    last.add_barriers(graph)


def _overdue_by(state: PlanningState, hook: Hook, earlier: Ref) -> str:
    """The policy that takes an earlier run away. A sync that was cut short never cleared its own."""
    if earlier.kind in state.snapshot.judged:
        failed = earlier in state.snapshot.failed_hooks
    else:
        health = assess(state.snapshot.objects[earlier])
        failed = health is not None and health.state is State.DEGRADED
    policies = (BEFORE_CREATION, FAILED if failed else SUCCEEDED)
    return next((policy for policy in policies if policy in hook.policies), "")
