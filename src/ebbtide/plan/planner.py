"""The planner's passes, in order."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ebbtide.model import kinds
from ebbtide.model.plan import Note, Plan
from ebbtide.model.policy import Precedence
from ebbtide.model.refs import Ref
from ebbtide.model.snapshot import Snapshot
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
from ebbtide.plan.order.agents import start_agents_first, stop_agents_last
from ebbtide.plan.order.apps import order_apps
from ebbtide.plan.order.down import order_down
from ebbtide.plan.order.families import Families
from ebbtide.plan.order.graph import Graph
from ebbtide.plan.order.hook_runs import clear_spent_hooks, deletable_hooks, hooks_to_run
from ebbtide.plan.order.injectors import gate_on_pod_webhooks
from ebbtide.plan.order.items import Items
from ebbtide.plan.order.pruning import order_pruning
from ebbtide.plan.order.releasing import release_taken_over
from ebbtide.plan.order.schedule import Schedule
from ebbtide.plan.order.settling import order_settling, with_settling
from ebbtide.plan.order.two_passes import TwoPasses
from ebbtide.plan.order.up import order_up
from ebbtide.plan.order.webhooks import gate_on_webhooks
from ebbtide.plan.removing.data import guard_recreation
from ebbtide.plan.removing.hooks import HookRemoval
from ebbtide.plan.removing.removal import Removal, settle, to_confirm
from ebbtide.plan.removing.stranding import guard_stranding
from ebbtide.plan.removing.targets import Cause, choose_targets
from ebbtide.plan.state import PlanningState


@dataclass(frozen=True, slots=True)
class Decision:
    """A plan, and what the engine needs beside it."""

    plan: Plan
    state: PlanningState
    records: dict[str, Entries]  # By instance name.
    removal: Removal
    recreated: tuple[Change, ...]
    precedences: Mapping[str, list[Precedence]]  # The order inferred between whole apps.
    hook_removal: HookRemoval


def decide(
    goals: Sequence[Goal], snapshot: Snapshot, compared: Mapping[Ref, Change] | None = None
) -> Decision:
    """`compared` spares comparing again, for a caller who has had to in order to take the snapshot."""
    # What changes, and what leaves.
    changes = wanted_changes(goals, snapshot) if compared is None else compared
    state = PlanningState(
        goals, snapshot, {ref: weighed(change, snapshot) for ref, change in changes.items()}
    )
    targets = choose_targets(state)
    pauses = choose_recreations(state, targets)
    removal = settle(state, targets)
    hooks = hooks_to_run(state, removal.deletions)
    hook_removal = HookRemoval(state, removal, deletable_hooks(state, hooks))

    # Whether all that is allowed.
    check_owners(state)
    check_places(state)
    check_selectors(state)
    check_delete_hooks(state)
    guard_stranding(state, removal)
    guard_recreation(state, removal.losses)
    remark_on_leaving(state, removal)
    remark_on_leftovers(state)

    # In what order.
    graph, schedule = Graph(), Schedule()
    items, families = Items(state, graph, hooks, hook_removal), Families(state, removal, graph)
    order_up(state, items, graph, schedule)
    gate_on_webhooks(state, items, graph)
    gate_on_pod_webhooks(state, items, graph)
    start_agents_first(state, items, graph)
    order_down(state, removal.deletions, families, graph, schedule)
    TwoPasses(state, items, families, graph, schedule).order(pauses, list(releases(state, removal.deletions)))
    stop_agents_last(state, removal, families, graph)
    settling = order_settling(state, removal, families, graph)
    order_pruning(state, removal, items, families, graph)
    release_taken_over(state, items, graph)
    spent = clear_spent_hooks(state, hooks, hook_removal, graph, schedule)
    schedule.add_barriers(graph)
    precedences = order_apps(state, graph)

    hooked = {goal.app.instance for goal, _, _ in hooks}
    records = {
        goal.app.instance: journal(state, goal, removal, pauses, spent, goal.app.instance in hooked)
        for goal in goals
    }
    return Decision(
        _plan(state, removal, hook_removal, graph),
        state,
        records | {instance: with_settling(records[instance], uids) for instance, uids in settling.items()},
        removal,
        tuple(change for change in state.changes.values() if change.verb is Verb.RECREATE),
        precedences,
        hook_removal,
    )


def _plan(state: PlanningState, removal: Removal, hooks: HookRemoval, graph: Graph) -> Plan:
    steps = graph.finish(
        {str(goal.app) for goal in state.goals if goal.wait},
        {str(goal.app) for goal in state.goals if goal.awaits_rollouts},
        {str(goal.app) for goal in state.goals if goal.app.policy.idle},
    )
    deletions = sorted(removal.deletions.items())
    return Plan(
        apps=tuple(str(goal.app) for goal in state.goals),
        steps=steps,
        unchanged=sum(1 for c in state.changes.values() if c.verb is Verb.KEEP and c.wanted.tracked),
        kept=tuple(Note(ref, why) for ref, why in sorted(state.kept.items()) if ref not in removal.deletions),
        withheld=tuple(
            Note(ref, state.kept[ref]) for ref in sorted(state.withheld) if ref not in removal.deletions
        ),
        swept=tuple(
            Note(ref, e.why)
            for ref, e in deletions
            if e.cause is Cause.SWEEP and ref.kind not in kinds.EVENTS
        ),
        to_confirm=(*to_confirm(state, removal), *hooks.to_confirm()),
        data_loss=tuple(sorted({loss.note for loss in (*removal.losses, *hooks.losses)})),
        withheld_data=tuple(sorted(set(state.withheld_data))),
        notes=tuple(sorted({*state.notes, *graph.notes})),
        warnings=tuple(sorted({*state.warnings, *state.doubts, *graph.warnings})),
        refused=tuple(sorted(dict.fromkeys(state.refusals), key=lambda each: each.message)),
    )
