"""Which hooks run in this operation, and which of their objects are cleared away at its end."""

import hashlib
import json
from collections.abc import Iterator

from ebbtide.health import State, assess
from ebbtide.model import kinds
from ebbtide.model.need import Strength
from ebbtide.model.objects import Obj
from ebbtide.model.plan import Action, Step, Work
from ebbtide.model.refs import Ref
from ebbtide.plan.changing.changes import Verb
from ebbtide.plan.goals.goal import Goal, Wanted
from ebbtide.plan.goals.hooks import BEFORE_CREATION, DELETE_PHASES, FAILED, SUCCEEDED, Hook, Phase, is_hook
from ebbtide.plan.order.graph import Graph
from ebbtide.plan.order.schedule import Position, Schedule
from ebbtide.plan.removing.removal import Removal
from ebbtide.plan.scene import Scene


def helm_digest(goal: Goal) -> str:
    bodies = [
        {**hook.body, "metadata": hook.generate_name} if hook.generate_name else hook.body
        for hook in goal.hooks
        if hook.hook and hook.hook.helm and hook.hook.phases - DELETE_PHASES
    ]
    return hashlib.sha256(json.dumps(bodies, sort_keys=True).encode()).hexdigest()[:16] if bodies else ""


def hooks_to_run(scene: Scene, removal: Removal) -> list[tuple[Goal, Wanted, Phase]]:
    """Argo CD's hooks run on every sync. Helm's mark an install or upgrade, so they need a change."""
    runs = []
    for goal in scene.goals:
        hooks = list(goal.running_hooks())
        upgrade = hooks and (
            goal.deleting
            or goal.record.operation
            or scene.snapshot.progress.started
            or goal.record.helm_hooks != helm_digest(goal)
            or any(change.goal is goal and change.verb is not Verb.KEEP for change in scene.changes.values())
            or any(leaving.goal is goal for leaving in removal.exits.values())
        )
        for wanted, phase in hooks:
            if goal.deleting and wanted.resource is None:
                scene.warnings.append(f"the hook {wanted.ref} is skipped, since its kind is no longer served")
            elif upgrade or not (wanted.hook and wanted.hook.helm):
                runs.append((goal, wanted, phase))
        if on_failure := [
            h.ref for h in goal.hooks if h.hook and Phase.SYNC_FAIL in h.hook.phases - goal.phases
        ]:
            scene.notes += [
                f"if the sync fails, the SyncFail hook {ref} runs" for ref in on_failure if not goal.deleting
            ]
    return runs


def clear_spent_hooks(
    scene: Scene, runs: list[tuple[Goal, Wanted, Phase]], graph: Graph, schedule: Schedule
) -> set[Ref]:
    """What goes. As in Argo CD, HookSucceeded and HookFailed follow the outcome of the whole operation."""
    running, cleared = {wanted.ref for _, wanted, _ in runs}, set[Ref]()
    for goal in scene.goals:
        app, steps = str(goal.app), list[tuple[Position, str]]()
        for wanted in goal.hooks if goal.spent else ():
            assert wanted.hook is not None
            ran = wanted.ref in running or (
                goal.spent == FAILED and wanted.ref in scene.snapshot.progress.applied
            )
            if not ran or wanted.ref.kind in kinds.CONTAINERS:
                continue
            spent = {wanted.ref: goal.spent} if goal.spent in wanted.hook.policies else {}
            if wanted.generate_name and wanted.ref in running:
                spent |= {
                    ref: policy
                    for ref, obj in _runs_of(scene, goal, wanted)
                    if ref not in running and (policy := _overdue_by(wanted.hook, obj))
                }
            for ref, policy in spent.items():
                work = Work(live=scene.snapshot.objects.get(ref, wanted.body), hook=True)
                step = graph.add(Step(f"delete hook {ref.key}", Action.DELETE, app, ref, policy, work=work))
                steps.append((Position(Phase.CLEAN_UP, -wanted.wave), step))
            cleared.update(spent)
        if steps:
            _order_clean_up(goal, steps, graph, schedule)
    return cleared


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


def _runs_of(scene: Scene, goal: Goal, wanted: Wanted) -> Iterator[tuple[Ref, Obj]]:
    """The runs of `db-migrate-` are not those of `db-`."""
    longer = [hook for hook in goal.hooks if len(hook.generate_name) > len(wanted.generate_name)]
    for ref, obj in scene.now.of(wanted.ref.kind):
        ours = wanted.made(ref) and is_hook(obj) and scene.snapshot.owner(ref) == goal.app.instance
        if ours and not any(hook.made(ref) for hook in longer):
            yield ref, obj


def _overdue_by(hook: Hook, earlier: Obj) -> str:
    """The policy that takes an earlier run away. A sync that was cut short never cleared its own."""
    health = assess(earlier)
    outcome = FAILED if health and health.state is State.DEGRADED else SUCCEEDED
    return next((policy for policy in (BEFORE_CREATION, outcome) if policy in hook.policies), "")
