"""What controllers have made for an app's custom resources is the app's, and goes with those resources."""

from collections.abc import Iterator

from ebbtide.model import kinds
from ebbtide.model.applications import deploys_here
from ebbtide.model.finalizers import cascades
from ebbtide.model.grouping import grouped
from ebbtide.model.objects import owner_uids, tables, text
from ebbtide.model.refs import Ref
from ebbtide.model.writers import KUBERNETES, authors, is_tool
from ebbtide.needs.index import ObjectIndex
from ebbtide.needs.made import Makers, is_retained, made_for, may_be_made
from ebbtide.needs.references import links
from ebbtide.plan.goals.goal import Goal
from ebbtide.plan.state import PlanningState


def makers_of(state: PlanningState, ref: Ref) -> list[Ref]:
    """What a controller made the object for. An object that an app tracks is that app's instead."""
    return [] if state.snapshot.owner(ref) else state.now.memoised(made_for).get(ref, [])


def made_by_controller(state: PlanningState, resource: Ref) -> Iterator[tuple[Ref, list[Ref]]]:
    """What the resource's controller can be expected to delete, each with all that it was made for.

    Config is not among it. Controllers often leave that behind, and it needs nothing in order to go.
    """
    for ref in () if resource.kind.built_in else state.now.memoised(_by_maker).get(resource, ()):
        lasts = ref.kind in kinds.CONFIG or is_retained(state.now.objects[ref])
        if not lasts and (makers := makers_of(state, ref)):
            yield ref, makers


def deployed_by(state: PlanningState, goal: Goal, ref: Ref) -> list[Ref]:
    """The objects that an Application's own controller deletes with it, if the object is such an Application.

    Under Ebbtide's controller a child is an app of the plan in its own right. Where a sync brings or changes
    Applications, one of those may be taking the objects over.
    """
    obj, snapshot = state.now.objects[ref], state.snapshot
    if ref.kind != kinds.APPLICATION or goal.app.policy.instance or not (cascades(obj) and deploys_here(obj)):
        return []
    if not state.written_kinds.isdisjoint((kinds.APPLICATION, kinds.APPLICATION_SET)):
        return []
    namesakes = sum(each.kind == ref.kind for each in state.now.by_name["*", ref.name])
    names = {f"{ref.namespace}_{ref.name}"} | ({ref.name} if namesakes == 1 else set())
    tracked = (each for name in sorted(names - state.instances) for each in snapshot.owned_by(name))
    return [
        each
        for each in tracked
        if each.kind not in kinds.CONTAINERS and not owner_uids(snapshot.objects[each])
    ]


def left_over(state: PlanningState) -> Iterator[tuple[Ref, Goal]]:
    """What was made for a resource that an unfinished operation has already deleted."""
    for uid, goal in state.journalled.items():
        ref = state.now.by_uid.get(uid)
        if ref is None or ref.kind in kinds.CONFIG or state.snapshot.owner(ref) or goal.app.policy.inventory:
            continue
        obj = state.now.objects[ref]
        if may_be_made(ref, obj) and not (is_retained(obj) or makers_of(state, ref)):
            yield ref, goal


def taken_over_for(state: PlanningState, goal: Goal, ref: Ref) -> Ref | None:
    """The custom resource that the app still has, and whose controller now looks after this object."""
    obj = state.now.objects[ref]
    if (maker := state.after.makers.get(ref)) in goal.objects:
        return maker
    is_config = ref.kind in kinds.CONFIG
    writers = {name for name in authors(obj) - KUBERNETES if is_config and not is_tool(name)}
    for reference in tables(obj, "metadata.ownerReferences"):
        owner = state.now.by_uid.get(text(reference, "uid"))
        # A controller may own what it merely uses, such as a template, and what merely uses its resource.
        if owner and owner in goal.objects and not owner.kind.built_in:
            uses_owner = owner in state.now.memoised(links).get(ref, ())
            if writers or (reference.get("controller") and not uses_owner):
                return owner
    makers = state.now.memoised(Makers).of(ref, writers) if writers else []
    return next((each for each in makers if each in goal.objects), None)


def _by_maker(index: ObjectIndex) -> dict[Ref, list[Ref]]:
    return grouped((maker, ref) for ref, makers in index.memoised(made_for).items() for maker in makers)
