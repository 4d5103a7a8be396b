"""A Namespace or CRD takes what it holds along, and so stays while it holds a stranger."""

from ebbtide.model import kinds
from ebbtide.model.finalizers import added_finalizers
from ebbtide.model.grouping import grouped, reachable
from ebbtide.model.objects import owner_uids, terminating
from ebbtide.model.options import Options
from ebbtide.model.refs import Ref, some
from ebbtide.needs import infer
from ebbtide.needs.index import ObjectIndex, fits
from ebbtide.needs.made import is_retained, may_be_made
from ebbtide.needs.storage import stateful_claims, volume_of
from ebbtide.plan.removing import strangers
from ebbtide.plan.removing.leaving import DeletionSet, dependants
from ebbtide.plan.removing.made import makers_of
from ebbtide.plan.removing.targets import Cause, Deletion, container_stays, is_marked_to_stay, unknown_sharers
from ebbtide.plan.state import PlanningState


def empty_containers(state: PlanningState, leaving: DeletionSet) -> None:
    """What a container holds may own further containers, so this goes on until all have been seen."""
    seen: set[Ref] = set()
    while found := [ref for ref in leaving.deletions if ref.kind in kinds.CONTAINERS and ref not in seen]:
        # Namespaces first, since what they hold may be all that a CRD has.
        for ref in [ref for ref in found if ref.kind == kinds.NAMESPACE] or found:
            seen.add(ref)
            if reason := _empty(state, leaving, leaving.deletions[ref]):
                target = leaving.target_behind(ref).ref
                if target != ref:
                    reason = f"{ref} would go with it, and must stay: {reason}"
                    leaving.owners_of_containers.add(target)
                leaving.blocked.setdefault(target, reason)


def _empty(state: PlanningState, leaving: DeletionSet, container: Deletion) -> str:
    """Add what goes with the container. Returns why it must stay after all, if it must."""
    index, target = state.now, leaving.target_behind(container.ref)
    options = Options.of(index.objects[container.ref]).over(state.options(target.goal, target.ref))
    # If Kubernetes is already sweeping it, order is all that is left to give.
    is_going = terminating(index.objects[container.ref])
    unreadable = "" if is_going else _unreadable(state, leaving, container.ref)
    if target is not container and not is_going:
        # Once the object's owner has gone, a step that fails could no longer hold the object back.
        if (
            reason := container_stays(state, container.goal, container.ref, options)
            or unknown_sharers(state)
            or unreadable
        ):
            return reason
    elif unreadable:
        container.refusal = unreadable
        return ""
    purge = options.on("Purge")
    contents = index.memoised(_contents).get(container.ref, [])

    def undecided(ref: Ref) -> bool:
        """An object whose owner is in here too shares its owner's fate."""
        if ref in leaving.deletions:
            return False
        owners = [each for each in index.owners(ref) if container.ref in _containers_of(index, each)]
        return all(owner in leaving.deletions or _owns_itself(index, owner) for owner in owners)

    for ref in filter(undecided, contents):
        why, purged = _explain(state, leaving, container, ref), False
        if not why and ref not in state.changes and is_going:
            why = f"{container.ref} is already being deleted"
        elif (
            not why
            and ref not in state.changes
            and purge
            and ref not in state.kept
            and not is_marked_to_stay(container.goal, index.objects[ref])
        ):
            why, purged = "a stranger, and Purge=true", True
        if why:
            cause = Cause.DRAIN if _needs_draining(state, ref, purged) else Cause.SWEEP
            leaving.add(Deletion(ref, container.goal, cause, why, container.ref))

    wanted = [ref for ref in state.changes if container.ref in _containers_of(state.after, ref)]
    left = [ref for ref in filter(undecided, contents) if ref not in state.changes]
    if (wanted or left) and not is_going:
        names = [*map(str, wanted), *(strangers.describe(state, ref) for ref in left)]
        purgeable = not purge and any(ref not in state.kept for ref in left)
        remedy = "; Purge=true (--purge) would delete strangers too" if purgeable else ""
        return f"it holds {some(names, 20)}{remedy}"
    for ref in contents:  # It goes with the container, whether or not its controller means it to.
        if ref in leaving.deletions and leaving.deletions[ref].cause is Cause.MADE:
            leaving.deletions[ref].cause = Cause.DESCENDS
            volume = volume_of(index, ref) if ref.kind == kinds.CLAIM else None
            if volume and volume in leaving.deletions and leaving.deletions[volume].cause is Cause.MADE:
                leaving.deletions[volume].cause = Cause.RECLAIM
    return ""


def _explain(state: PlanningState, leaving: DeletionSet, container: Deletion, ref: Ref) -> str:
    """Why an object that the plan did not set out to delete may go with its container, if it may."""
    obj, goal = state.now.objects[ref], container.goal
    owner, tool = state.snapshot.owner(ref), strangers.applied_by_tool(obj)
    if ref in state.changes or is_marked_to_stay(goal, obj):
        return ""
    if _is_left_alone(state, ref) and (owner == goal.app.instance or not (owner or tool)):
        return "a declared rule leaves it to its container"
    if (makers := makers_of(state, ref)) and all(maker in leaving.deletions for maker in makers):
        retained = container.ref.kind == kinds.CRD and is_retained(obj)
        return "" if retained else f"made for {some(makers)}"
    if container.ref.kind == kinds.CRD or owner:
        return ""
    if strangers.is_housekeeping(state, ref, obj):
        return "housekeeping"
    if (stateful_set := state.now.memoised(stateful_claims).get(ref)) in leaving.deletions:
        return f"a claim of {stateful_set}"
    if state.uid(ref) in state.journalled and (may_be_made(ref, obj) or not (tool or state.now.owners(ref))):
        return "made by something that has already gone"
    if (tool and ref.kind != kinds.LEASE) or state.now.owners(ref):
        return ""
    if owner_uids(obj) and ref.kind != kinds.CLAIM:
        return "its owner has gone"
    if maker := strangers.controller_that_made(state, goal, ref, obj):
        return f"made by {maker}"
    if workload := strangers.workload_that_made(state.now, ref, leaving.deletions):
        return f"made by the Pods of {workload}"
    users = state.now.memoised(_users).get(ref, ()) if strangers.is_generated(ref, obj) else ()
    return next((f"generated for {user}" for user in users if user in leaving.deletions), "")


def _is_left_alone(state: PlanningState, ref: Ref) -> bool:
    return any(rule.leave and fits(rule.objects, ref, state.now.objects[ref]) for rule in state.rules)


def _needs_draining(state: PlanningState, ref: Ref, purged: bool) -> bool:
    """Whether the object gets a step of its own: the order of its going matters, or it needs approval."""
    obj = state.now.objects[ref]
    # A controller that puts an object back must not keep the deletion going round for ever.
    restored = ref in state.snapshot.progress.deleted and not terminating(obj)
    if restored or _is_left_alone(state, ref):
        return False
    active = purged or not ref.kind.built_in or ref.kind in kinds.WORKLOADS or ref.kind == kinds.CLAIM
    return active or bool(added_finalizers(obj)) or state.uid(ref) in state.now.memoised(dependants)


def _unreadable(state: PlanningState, leaving: DeletionSet, container: Ref) -> str:
    snapshot = state.snapshot
    if container.kind == kinds.CRD:
        unread = {k: why for (k, _), why in snapshot.unread.items() if state.now.crd_of(k) == container}
    else:
        unread = snapshot.unread_in(container.name)
        for api in sorted(snapshot.discovery.broken):
            service = kinds.API_SERVICE.ref("", ".".join(reversed(api.split("/"))))
            if service not in leaving.deletions:
                return f"{service} is not answering, and no Namespace can go until it is fixed or removed"
    if not unread:
        return ""
    return (
        f"it may hold strangers, since {some(sorted(unread), 3)} could not be listed: {unread[min(unread)]}"
    )


def _containers_of(index: ObjectIndex, ref: Ref) -> tuple[Ref, Ref | None]:
    return kinds.NAMESPACE.ref("", ref.namespace), index.crd_of(ref.kind)


def _users(index: ObjectIndex) -> dict[Ref, list[Ref]]:
    return grouped((need.target, need.subject) for need in infer(index) if need.target.kind in kinds.CONFIG)


def _contents(index: ObjectIndex) -> dict[Ref | None, list[Ref]]:
    return grouped((each, ref) for ref, _ in index.of(*index.by_kind) for each in _containers_of(index, ref))


def _owns_itself(index: ObjectIndex, ref: Ref) -> bool:
    return ref in reachable(index.owners(ref), index.owners)
