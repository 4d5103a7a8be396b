"""A controller that cleans up with no finalizer outlives the objects that it acts on, by a settling time."""

from collections import defaultdict
from dataclasses import replace
from itertools import product, starmap

from msgspec import structs

from ebbtide.model.need import Need, Strength, Up
from ebbtide.model.objects import terminating
from ebbtide.model.plan import Action, Step
from ebbtide.model.refs import Ref, some
from ebbtide.needs.settling import LONGEST_INFERRED, acted_on, interval_of, settling_time
from ebbtide.plan.journal import Entries
from ebbtide.plan.order.families import Families, Family
from ebbtide.plan.order.graph import Graph
from ebbtide.plan.removing.removal import Removal
from ebbtide.plan.removing.targets import Cause
from ebbtide.plan.state import PlanningState


def order_settling(
    state: PlanningState, removal: Removal, families: Families, graph: Graph
) -> dict[str, list[str]]:
    """Gives, by instance name, the UIDs of the controllers that are owed the time."""
    # What is recreated comes back, and its controller then catches up.
    going = {ref for ref in removal.deletions if removal.behind[ref].cause is not Cause.RECREATE}
    if not going:
        return {}
    found = acted_on(state.now, going)
    # The objects may have gone already, and then only the record tells of them.
    noted = {state.now.by_uid.get(uid) for goal in state.goals for uid in goal.record.settling}
    owed = defaultdict(list)
    for controller in sorted(found.keys() | (going & noted)):
        seconds, own = settling_time(state.now, controller), families.of(controller)
        if not seconds or terminating(state.now.objects[controller]):
            continue
        objects = found.get(controller, {})
        objects = {ref: objects[ref] for ref in sorted(objects) if _apart(families, removal, ref, controller)}
        if late := [ref for ref in objects if any(starmap(goes_later, product(families.of(ref), own)))]:
            state.warnings.append(
                f"by declared order {controller} goes first, so it cannot clean up after {some(late, 3)}"
            )
            objects = {ref: objects[ref] for ref in sorted(objects.keys() - set(late))}
        if not objects and controller not in noted:
            continue
        if seconds == LONGEST_INFERRED < interval_of(state.now, controller):
            state.warnings.append(
                f"{controller} may not poll within {seconds} s; a rule with settleSeconds can give it longer"
            )
        goal, uid = removal.deletions[controller].goal, state.uid(controller)
        why = f"{seconds} s to clean up after {some(objects, 3) or 'objects that have gone'}"
        name = f"{Action.SETTLE} {controller.key} {uid}"
        step = graph.add(Step(name, Action.SETTLE, str(goal.app), controller, why, uid=uid, seconds=seconds))
        for ref, because in objects.items():
            need = Need(
                ref, controller, "settling", Strength.SETTLING, "is acted on by", Up.NOTHING, because=because
            )
            for end in families.ends(ref):
                graph.order(end, step, need)
        for start in families.starts(controller):
            graph.order(step, start, f"it is given {seconds} s to clean up", Strength.CONFIG)
        owed[goal.app.instance].append(uid)
    return owed


def with_settling(entries: Entries, uids: list[str]) -> Entries:
    """A rerun cannot tell how much of the time has passed, so it gives all of it again."""
    during = structs.replace(entries.during, settling=tuple(sorted(uids)))
    return replace(entries, during=during, after=during if entries.after is entries.during else entries.after)


def goes_later(family: Family, other: Family) -> bool:
    """By declared order: the waves of one app, or an app whose turn has not come."""
    one, two = family.root, other.root
    if one.goal is not two.goal:
        return one.goal.app.policy.idle and not two.goal.app.policy.idle
    declared = all(root.cause in (Cause.DELETE, Cause.PRUNE) for root in (one, two))
    return declared and one.wave < two.wave


def _apart(families: Families, removal: Removal, ref: Ref, controller: Ref) -> bool:
    """Whether the object can go while the controller runs, and not only with it or with its Namespace."""
    swept = removal.deletions[ref].cause is Cause.SWEEP and ref.namespace == controller.namespace
    return not swept and families.of(ref) != families.of(controller)
