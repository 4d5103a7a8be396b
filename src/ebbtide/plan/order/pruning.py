"""Pruning beside applies: what goes outlives the old versions of its users, and makes way for its rivals."""

from collections import defaultdict
from collections.abc import Iterator

from ebbtide.model import kinds
from ebbtide.model.finalizers import cascades
from ebbtide.model.grouping import grouped
from ebbtide.model.need import Strength
from ebbtide.model.objects import Obj, every, tables, text
from ebbtide.model.plan import Action, Step
from ebbtide.model.refs import Ref
from ebbtide.needs.rbac import Rights
from ebbtide.needs.storage import destroyed_with_claim, volume_of
from ebbtide.plan.changing.changes import Verb
from ebbtide.plan.order.delays import Delay
from ebbtide.plan.order.families import Families
from ebbtide.plan.order.graph import Graph
from ebbtide.plan.order.items import Items, await_gone
from ebbtide.plan.order.new_rights import new_rights
from ebbtide.plan.order.renaming import make_way, replacements
from ebbtide.plan.removing.removal import Removal
from ebbtide.plan.removing.targets import Cause
from ebbtide.plan.removing.transitions import is_reference
from ebbtide.plan.state import PlanningState

_RENAMED = "another Application may be taking its objects over"


def order_pruning(
    state: PlanningState, removal: Removal, items: Items, families: Families, graph: Graph
) -> None:
    if not removal.deletions:
        return
    make_way(state, removal, items, families, graph)
    delays = (
        *_passing(state, removal, items, graph),
        *_updates(state, removal, items),
        *new_rights(state, removal, items, graph),
        *replacements(state, removal, items, graph),
        *_successors(state, removal, items, graph),
        *_successor_applications(state, removal, items, graph),
        *_reclaim_policies(state, removal, items),
    )
    for step, leaving, why, strength in delays:
        for start in families.starts(leaving):
            graph.order(step, start, why, strength)

    holders = grouped(
        (thing, ref) for ref in removal.deletions for thing in _exclusive(ref, state.now.objects[ref])
    )
    for item in items if holders else ():
        for thing in _exclusive(item.ref, item.change.body):
            for holder in holders.get(thing, ()):
                for end in families.ends(holder):
                    graph.order(end, item.apply, f"{holder} has {thing}", Strength.STORAGE)


def _passing(state: PlanningState, removal: Removal, items: Items, graph: Graph) -> Iterator[Delay]:
    for need, workload in removal.passing:
        if workload:
            step, why = items.await_ready(items.objects[workload]), f"{workload} must finish its rollout"
        else:
            app = str(removal.deletions[need.target].goal.app)
            step, why = graph.add(await_gone(state, app, need.subject, "it is terminating")), need.evidence
        yield step, need.target, why, Strength.CONFIG


def _updates(state: PlanningState, removal: Removal, items: Items) -> Iterator[Delay]:
    """An object that stays needs the old thing until it has been changed not to."""
    for need in state.needs_now:
        item = items.get(need.subject)
        if (
            item is None
            or need.target not in removal.deletions
            or removal.behind[need.target].cause is Cause.RECREATE
        ):
            continue
        if need.target in state.vacated or need.rule == "rbac":
            continue
        # If the rollout fails, its old Pods and any rollback still have their config.
        if (
            item.apply
            and item.ready
            and item.ref.kind in kinds.WORKLOADS
            and need.holds
            and item.change.goal.awaits_rollouts
        ):
            yield item.ready, need.target, f"{item.ref} must finish its rollout", Strength.CONFIG
        elif need.holds or need.strength is Strength.RUNS_WITH:
            yield item.apply, need.target, f"until it is updated, {need.evidence}", Strength.CONFIG
        elif is_reference(need) and not item.ref.kind.built_in:
            yield item.apply, need.target, f"until it is updated, {need.evidence}", Strength.FOREIGN


def _successors(state: PlanningState, removal: Removal, items: Items, graph: Graph) -> Iterator[Delay]:
    """A pruned controller may have a successor under a new name, which must not be missing when it goes."""
    created = defaultdict(list)
    for item in items:
        if item.change.verb is Verb.CREATE:
            created[item.change.goal.app.instance].append(item)
    for goal in (goal for goal in state.goals if goal.objects):
        own = removal.by_app.get(goal.app.instance, {})
        pruned = [ref for ref, each in own.items() if each.cause is Cause.PRUNE]
        new = created[goal.app.instance] if pruned else []
        controllers = list(filter(state.now.memoised(Rights).may_write, pruned))
        if controllers and (
            successors := [item for item in new if item.ref in state.after.memoised(Rights).grants]
        ):
            app, why = str(goal.app), "a new controller may be taking over from it"
            applied = graph.add(
                Step(f"{app} new controllers", Action.BARRIER, app, why="new controllers are applied")
            )
            for item in successors:
                graph.order(item.apply, applied, why, Strength.CONTROLLER)
            yield from ((applied, ref, why, Strength.FOREIGN) for ref in controllers)


def _successor_applications(
    state: PlanningState, removal: Removal, items: Items, graph: Graph
) -> Iterator[Delay]:
    """An Application leaves its objects to any other that wants them, so that one must exist first."""
    pruned = defaultdict(list)
    for ref, target in removal.behind.items():
        if ref.kind == kinds.APPLICATION and target.cause is Cause.PRUNE and cascades(state.now.objects[ref]):
            pruned[str(target.goal.app)].append(target.ref)
    for item in items if pruned else ():
        if item.apply and item.app in pruned and item.ref.kind in (kinds.APPLICATION, kinds.APPLICATION_SET):
            barrier = Step(f"{item.app} children", Action.BARRIER, item.app, why="Applications are applied")
            graph.order(item.apply, graph.add(barrier), _RENAMED, Strength.CONFIG)
    for app, refs in pruned.items():
        yield from ((f"{app} children", ref, _RENAMED, Strength.CONFIG) for ref in refs)


def _reclaim_policies(state: PlanningState, removal: Removal, items: Items) -> Iterator[Delay]:
    """A volume that this sync makes Retain must be so before its claim goes."""
    for ref in removal.deletions:
        volume = volume_of(state.now, ref) if ref.kind == kinds.CLAIM else None
        item = items.get(volume) if volume else None
        if item and item.change.verb is Verb.UPDATE and not destroyed_with_claim(item.change.body):
            yield item.apply, ref, f"{volume} must first have its new reclaim policy", Strength.STORAGE


def _exclusive(ref: Ref, obj: Obj) -> Iterator[str]:
    """What only one object in a cluster can have at a time."""
    if ref.kind == kinds.SERVICE:
        yield from (f"node port {port}" for port in every(obj, "spec.ports.nodePort") if port)
        addresses = (text(obj, "spec.clusterIP"), text(obj, "spec.loadBalancerIP"))
        yield from (f"the address {address}" for address in addresses if address not in ("", "None"))
    elif ref.kind == kinds.INGRESS:
        ingress_class = text(obj, "spec.ingressClassName") or "default"
        for rule in tables(obj, "spec.rules"):
            for path in tables(rule, "http.paths"):
                yield f"the route {text(rule, 'host')}{text(path, 'path')} of class {ingress_class}"
    elif ref.kind == kinds.CLAIM and (volume := text(obj, "spec.volumeName")):
        yield f"the volume {volume}"
