"""The planner's passes, in order."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ebbtide.model import kinds
from ebbtide.model.plan import Note, Plan
from ebbtide.model.refs import Ref
from ebbtide.model.snapshot import Snapshot
from ebbtide.model.terms import Precedence
from ebbtide.plan.changing.changes import Change, Verb, weighed
from ebbtide.plan.changing.recreation import choose_recreations
from ebbtide.plan.changing.sharing import check_owners, wanted_changes
from ebbtide.plan.changing.volumes import releases
from ebbtide.plan.checks import (
    check_delete_hooks,
    check_places,
    check_selectors,
    remark_on_leaving,
    remark_on_leftovers,
)
from ebbtide.plan.goals.goal import Goal
from ebbtide.plan.journal import Entries, journal
from ebbtide.plan.order.apps import order_apps
from ebbtide.plan.order.down import order_down
from ebbtide.plan.order.families import Families
from ebbtide.plan.order.graph import Graph
from ebbtide.plan.order.hook_runs import clear_spent_hooks, deletable_hooks, hooks_to_run
from ebbtide.plan.order.items import Items
from ebbtide.plan.order.pruning import order_pruning
from ebbtide.plan.order.schedule import Schedule
from ebbtide.plan.order.two_passes import TwoPasses
from ebbtide.plan.order.up import order_up
from ebbtide.plan.order.webhooks import gate_on_webhooks
from ebbtide.plan.removing.data import guard_recreation
from ebbtide.plan.removing.hooks import HookRemoval
from ebbtide.plan.removing.removal import Removal, settle, to_confirm
from ebbtide.plan.removing.stranding import guard_stranding
from ebbtide.plan.removing.targets import Cause, choose_targets
from ebbtide.plan.scene import Scene


@dataclass(frozen=True, slots=True)
class Decision:
    """A plan, and what the engine needs beside it."""

    plan: Plan
    scene: Scene
    records: dict[str, Entries]  # By instance name.
    removal: Removal
    recreated: tuple[Change, ...]
    precedences: Mapping[str, list[Precedence]]  # Those inferred between whole apps.
    hook_removal: HookRemoval


def decide(
    goals: Sequence[Goal], snapshot: Snapshot, compared: Mapping[Ref, Change] | None = None
) -> Decision:
    """`compared` spares comparing again, for a caller who has had to in order to take the snapshot."""
    # What changes, and what leaves.
    changes = wanted_changes(goals, snapshot) if compared is None else compared
    scene = Scene(goals, snapshot, {ref: weighed(change, snapshot) for ref, change in changes.items()})
    targets = choose_targets(scene)
    pauses = choose_recreations(scene, targets)
    removal = settle(scene, targets)
    hooks = hooks_to_run(scene, removal.exits)
    hook_removal = HookRemoval(scene, removal, deletable_hooks(scene, hooks))

    # Whether it may.
    check_owners(scene)
    check_places(scene)
    check_selectors(scene)
    check_delete_hooks(scene)
    guard_stranding(scene, removal)
    guard_recreation(scene, removal.losses)
    remark_on_leaving(scene, removal)
    remark_on_leftovers(scene)

    # In what order.
    graph, schedule = Graph(), Schedule()
    items, families = Items(scene, graph, hooks, hook_removal), Families(scene, removal, graph)
    order_up(scene, items, graph, schedule)
    gate_on_webhooks(scene, items, graph)
    order_down(scene, removal.exits, families, graph, schedule)
    TwoPasses(scene, items, families, graph, schedule).order(pauses, list(releases(scene, removal.exits)))
    order_pruning(scene, removal, items, families, graph)
    spent = clear_spent_hooks(scene, hooks, hook_removal, graph, schedule)
    schedule.add_barriers(graph)
    precedences = order_apps(scene, graph)

    hooked = {goal.app.instance for goal, _, _ in hooks}
    return Decision(
        _plan(scene, removal, hook_removal, graph),
        scene,
        {
            goal.app.instance: journal(scene, goal, removal, pauses, spent, goal.app.instance in hooked)
            for goal in goals
        },
        removal,
        tuple(change for change in scene.changes.values() if change.verb is Verb.RECREATE),
        precedences,
        hook_removal,
    )


def _plan(scene: Scene, removal: Removal, hooks: HookRemoval, graph: Graph) -> Plan:
    steps = graph.finish(
        {str(goal.app) for goal in scene.goals if goal.wait},
        {str(goal.app) for goal in scene.goals if goal.awaits_rollouts},
        {str(goal.app) for goal in scene.goals if goal.app.terms.idle},
    )
    exits = sorted(removal.exits.items())
    return Plan(
        apps=tuple(str(goal.app) for goal in scene.goals),
        steps=steps,
        unchanged=sum(1 for c in scene.changes.values() if c.verb is Verb.KEEP and c.wanted.tracked),
        kept=tuple(Note(ref, why) for ref, why in sorted(scene.kept.items()) if ref not in removal.exits),
        withheld=tuple(
            Note(ref, scene.kept[ref]) for ref in sorted(scene.withheld) if ref not in removal.exits
        ),
        swept=tuple(
            Note(ref, e.why) for ref, e in exits if e.cause is Cause.SWEEP and ref.kind not in kinds.EVENTS
        ),
        to_confirm=(*to_confirm(scene, removal), *hooks.to_confirm()),
        data_loss=tuple(sorted({loss.note for loss in (*removal.losses, *hooks.losses)})),
        withheld_data=tuple(sorted(set(scene.withheld_data))),
        notes=tuple(sorted({*scene.notes, *graph.notes})),
        warnings=tuple(sorted({*scene.warnings, *scene.doubts, *graph.warnings})),
        refusals=tuple(sorted(set(scene.refusals))),
    )
