"""The order that another tool declares: within an app, between apps, and its own record last."""

from collections import defaultdict
from collections.abc import Set

from ebbtide.model.inventory import ForeignInventory
from ebbtide.model.need import Strength
from ebbtide.model.plan import Action, Step
from ebbtide.plan.goals.hooks import Phase
from ebbtide.plan.order.families import Families, Family
from ebbtide.plan.order.graph import Graph
from ebbtide.plan.order.schedule import Position, Schedule
from ebbtide.plan.state import PlanningState


def order_inventory(
    state: PlanningState, families: Families, last: Set[Family], graph: Graph, schedule: Schedule
) -> None:
    """`last` are the records, and what they cannot go without."""
    held = {
        g.app.instance: (str(g.app), g.app.policy.inventory) for g in state.goals if g.app.policy.inventory
    }
    if not held:
        return
    steps, own_families = defaultdict[str, list[str]](list), defaultdict[str, list[Family]](list)
    for step in graph.steps.values():
        steps[step.app].append(step.id)
    for family in families:
        own_families[family.root.goal.app.instance].append(family)
    # An app's objects count as those of each app above it.
    steps_within, ends_within = defaultdict[str, list[str]](list), defaultdict[str, list[str]](list)
    for instance, (app, _) in held.items():
        above = instance
        while above in held:
            steps_within[above] += steps[app]
            ends_within[above] += [
                f.end for f in own_families[instance] if above != instance or f not in last
            ]
            above = held[above][1].parent

    for instance, (app, inventory) in held.items():
        own = steps_within[instance]
        _record_last(app, inventory, ends_within[instance], families, graph)
        _precedences(app, inventory, families, graph)
        if inventory.parent in held and own:
            schedule.place(
                held[inventory.parent][0], "delete", Position(Phase.DELETE, -inventory.wave), own, own
            )
        for needed in inventory.depends_on:
            if needed in held:
                _between(graph, app, own, steps_within[needed], f"{app} depends on {held[needed][0]}")


def _record_last(
    app: str, inventory: ForeignInventory, ends: list[str], families: Families, graph: Graph
) -> None:
    """Phases say so too, but where waves have to give way to a hard need, this must not."""
    if not inventory.records:
        return
    *earlier, head = inventory.records
    why = f"the record of {app} goes last"
    starts = [start for ref in inventory.records for start in families.starts(ref)]
    _between(graph, app, ends, starts, f"end of the objects of {app}", Strength.RECORD)
    for start in families.starts(head):
        for end in (end for ref in earlier for end in families.ends(ref)):
            graph.order(end, start, why, Strength.RECORD)


def _precedences(app: str, inventory: ForeignInventory, families: Families, graph: Graph) -> None:
    for first, then, why in inventory.precedences:
        ends = [end for ref in first for end in families.ends(ref)]
        _between(graph, app, ends, [start for ref in then for start in families.starts(ref)], why)


def _between(
    graph: Graph, app: str, first: list[str], then: list[str], why: str, strength: Strength = Strength.WAVE
) -> None:
    if first and then:
        barrier = graph.add(Step(f"{app} {why}", Action.BARRIER, app, why=why))
        for step in first:
            graph.order(step, barrier, why, strength)
        for step in then:
            # If a record must go early, it should still wait for all that it can.
            graph.order(barrier, step, why, Strength.STRUCTURE if strength.hard else strength)
