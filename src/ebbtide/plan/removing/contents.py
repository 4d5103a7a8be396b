"""A Namespace or CRD takes what it holds along, and so stays while it holds a stranger."""

from collections import defaultdict

from ebbtide.model import kinds
from ebbtide.model.finalizers import added_finalizers
from ebbtide.model.objects import owner_uids, terminating
from ebbtide.model.options import Options
from ebbtide.model.refs import Ref, some
from ebbtide.needs.storage import stateful_claims
from ebbtide.needs.world import World, fits
from ebbtide.plan.removing import strangers
from ebbtide.plan.removing.leaving import Leaving, dependants
from ebbtide.plan.removing.targets import Cause, Exit, container_stays, is_marked_to_stay, unknown_sharers
from ebbtide.plan.scene import Scene


def empty_containers(scene: Scene, leaving: Leaving) -> None:
    """What a container holds may own further containers, so this goes on until all have been seen."""
    seen: set[Ref] = set()
    while found := [ref for ref in leaving.exits if ref.kind in kinds.CONTAINERS and ref not in seen]:
        # Namespaces first, since what they hold may be all that a CRD has.
        for ref in [ref for ref in found if ref.kind == kinds.NAMESPACE] or found:
            seen.add(ref)
            if reason := _empty(scene, leaving, leaving.exits[ref]):
                target = leaving.target_behind(ref).ref
                if target != ref:
                    reason = f"{ref} would go with it, and must stay: {reason}"
                    leaving.owners_of_containers.add(target)
                leaving.blocked.setdefault(target, reason)


def _empty(scene: Scene, leaving: Leaving, container: Exit) -> str:
    """Add what goes with the container. Returns why it must stay after all, if it must."""
    world, target = scene.now, leaving.target_behind(container.ref)
    options = Options.of(world.objects[container.ref]).over(scene.options(target.goal, target.ref))
    # If Kubernetes is already sweeping it, order is all that is left to give.
    doomed = terminating(world.objects[container.ref])
    unreadable = "" if doomed else _unreadable(scene, leaving, container.ref)
    if target is not container and not doomed:
        # Once its owner has gone, a step that fails could no longer hold it back.
        if (
            reason := container_stays(scene, container.goal, container.ref, options)
            or unknown_sharers(scene)
            or unreadable
        ):
            return reason
    elif unreadable:
        container.refusal = unreadable
        return ""
    purge = options.on("Purge")
    contents = world.index(_contents).get(container.ref, [])

    def undecided(ref: Ref) -> bool:
        """An object whose owner is in here too shares its owner's fate."""
        if ref in leaving.exits:
            return False
        owners = [each for each in world.owners(ref) if container.ref in _containers_of(world, each)]
        return all(owner in leaving.exits or _owns_itself(world, owner) for owner in owners)

    for ref in filter(undecided, contents):
        why, purged = _explain(scene, leaving, container, ref), False
        if not why and ref not in scene.changes and doomed:
            why = f"{container.ref} is already being deleted"
        elif (
            not why
            and ref not in scene.changes
            and purge
            and ref not in scene.kept
            and not is_marked_to_stay(container.goal, world.objects[ref])
        ):
            why, purged = "a stranger, and Purge=true", True
        if why:
            cause = Cause.DRAIN if _needs_draining(scene, ref, purged) else Cause.SWEEP
            leaving.add(Exit(ref, container.goal, cause, why, container.ref))

    wanted = [ref for ref in scene.changes if container.ref in _containers_of(scene.after, ref)]
    left = [ref for ref in filter(undecided, contents) if ref not in scene.changes]
    if (wanted or left) and not doomed:
        names = [*map(str, wanted), *(strangers.describe(scene, ref) for ref in left)]
        purgeable = not purge and any(ref not in scene.kept for ref in left)
        remedy = "; Purge=true (--purge) would delete strangers too" if purgeable else ""
        return f"it holds {some(names, 20)}{remedy}"
    return ""


def _explain(scene: Scene, leaving: Leaving, container: Exit, ref: Ref) -> str:
    """Why an object that the plan did not set out to delete may go with its container, if it may."""
    obj, goal = scene.now.objects[ref], container.goal
    owner, tool = scene.snapshot.owner(ref), strangers.applied_by_tool(obj)
    if ref in scene.changes or is_marked_to_stay(goal, obj):
        return ""
    if _is_left_alone(scene, ref) and (owner == goal.app.instance or not (owner or tool)):
        return "a declared rule leaves it to its container"
    if container.ref.kind == kinds.CRD or owner:
        return ""
    if strangers.is_housekeeping(scene, ref, obj):
        return "housekeeping"
    if (stateful_set := scene.now.index(stateful_claims).get(ref)) in leaving.exits:
        return f"a claim of {stateful_set}"
    if tool or scene.now.owners(ref):
        return ""
    if scene.uid(ref) in scene.journalled:
        return "made by something that has already gone"
    if owner_uids(obj) and ref.kind != kinds.CLAIM:
        return "its owner has gone"
    maker = strangers.controller_that_made(scene, goal, ref, obj)
    return f"made by {maker}" if maker else ""


def _is_left_alone(scene: Scene, ref: Ref) -> bool:
    return any(rule.leave and fits(rule.objects, ref, scene.now.objects[ref]) for rule in scene.rules)


def _needs_draining(scene: Scene, ref: Ref, purged: bool) -> bool:
    """Whether it gets a step of its own: the order of its going could matter, or it needs approval."""
    obj = scene.now.objects[ref]
    # A controller that puts an object back must not keep the deletion going round for ever.
    restored = ref in scene.snapshot.progress.deleted and not terminating(obj)
    if restored or _is_left_alone(scene, ref):
        return False
    active = purged or not ref.kind.built_in or ref.kind in kinds.WORKLOADS or ref.kind == kinds.CLAIM
    return active or bool(added_finalizers(obj)) or scene.uid(ref) in scene.now.index(dependants)


def _unreadable(scene: Scene, leaving: Leaving, container: Ref) -> str:
    snapshot = scene.snapshot
    if container.kind == kinds.CRD:
        unread = {k: why for (k, _), why in snapshot.unread.items() if scene.now.crd_of(k) == container}
    else:
        unread = snapshot.unread_in(container.name)
        for api in sorted(snapshot.catalog.broken):
            service = kinds.API_SERVICE.ref("", ".".join(reversed(api.split("/"))))
            if service not in leaving.exits:
                return f"{service} is not answering, and no Namespace can go until it is fixed or removed"
    if not unread:
        return ""
    return (
        f"it may hold strangers, since {some(sorted(unread), 3)} could not be listed: {unread[min(unread)]}"
    )


def _containers_of(world: World, ref: Ref) -> tuple[Ref, Ref | None]:
    return kinds.NAMESPACE.ref("", ref.namespace), world.crd_of(ref.kind)


def _contents(world: World) -> dict[Ref | None, list[Ref]]:
    found = defaultdict(list)
    for ref, _ in world.of(*world.by_kind):
        for container in _containers_of(world, ref):
            found[container].append(ref)
    return found


def _owns_itself(world: World, ref: Ref) -> bool:
    above = world.owners(ref)
    for owner in above:
        above += [further for further in world.owners(owner) if further not in above]
    return ref in above
