"""Smaller checks on a plan: things that it needs and lacks, and things that its reader should know."""

from ebbtide.model import kinds
from ebbtide.model.objects import terminating
from ebbtide.model.refs import Ref, some
from ebbtide.needs import pods
from ebbtide.needs.declared import DELETE_AFTER, DEPENDS_ON, named_in
from ebbtide.needs.storage import destroyed_with_claim, volume_of
from ebbtide.plan.changing import fields
from ebbtide.plan.changing.changes import Verb
from ebbtide.plan.changing.handover import doubtful_keys
from ebbtide.plan.changing.merging import without
from ebbtide.plan.removing.removal import Removal, claims_left_behind, purge_would_take
from ebbtide.plan.removing.targets import Cause
from ebbtide.plan.scene import Scene


def check_places(scene: Scene) -> None:
    """Each Namespace and declared need must exist, or be on its way."""
    for goal in scene.goals:
        wanted = [*goal.objects.values(), *goal.hooks] if not goal.deleting else []
        for each in wanted:
            for key, findings in ((DEPENDS_ON, scene.refusals), (DELETE_AFTER, scene.warnings)):
                for ref in named_in(each.body, key)[0]:
                    if _is_missing(scene, ref) and all(ref != other.ref for other in goal.hooks):
                        findings.append(
                            f"{each.origin}: {key} of {each.ref} names {ref}, "
                            "which is neither in the app nor on the cluster"
                        )
        if not (goal.deleting or goal.recovering or goal.app.terms.routine):
            for name in sorted({goal.app.home, *(each.ref.namespace for each in wanted)} - {""}):
                _check_namespace(scene, kinds.NAMESPACE.ref("", name), name == goal.app.home)
        for (kind, namespace), reason in scene.snapshot.unread.items():
            if any(
                (ref.kind, ref.namespace) == (kind, namespace) and ref not in scene.snapshot.objects
                for ref in goal.recorded
            ):
                unseen = f"the app may have {kind} objects, so run this as a user who can see them: {reason}"
                if goal.deleting:
                    scene.refuse(goal, unseen)
                else:
                    scene.warnings.append(unseen)


def check_selectors(scene: Scene) -> None:
    """Either guess could cut a Service off from its Pods, so the selector stays and its user is told."""
    for ref, change in scene.changes.items():
        stays = change.live if change.verb in (Verb.KEEP, Verb.UPDATE) else None
        if stays and (keys := some(doubtful_keys(change.goal, change.wanted, stays))):
            scene.doubts.append(
                f"{ref} keeps {keys}, which its manifest lacks: another manager has changed the selector, "
                "and nothing records which keys were the manifest's; remove by hand any that it has dropped"
            )


def remark_on_leftovers(scene: Scene) -> None:
    """A default that gives way is routine. What someone else has set, such as a limit, will be missed."""
    for ref, change in scene.changes.items():
        if change.leftovers and (live := change.live):
            others = fields.held_by_others(live)
            theirs = fields.extract(live, others)
            lost = [
                ".".join(map(str, each.path))
                for each in change.leftovers
                if fields.extract(without(live, [each]), others) != theirs
            ]
            if lost:
                scene.warnings.append(
                    f"{ref} loses {some(lost)}, which another manager set and the change would make invalid"
                )


def check_delete_hooks(scene: Scene) -> None:
    """A hook whose Pods can never start would hold the deletion for ever."""
    for goal in (goal for goal in scene.goals if goal.deleting and not scene.snapshot.offline):
        hooks = {hook.ref for hook, _ in goal.running_hooks()}
        for need in pods.needs(scene.after) if hooks else ():
            absent = (
                need.target not in scene.after.objects
                and (need.target.kind, need.target.namespace) not in scene.snapshot.unread
            )
            if need.subject in hooks and need.strength.hard and absent and need.target in goal.recorded:
                scene.refuse(
                    goal,
                    f"the delete hook {need.evidence}, which is absent; sync, or set SkipHooks=true",
                )


def _check_namespace(scene: Scene, ref: Ref, holds_record: bool) -> None:
    live = scene.snapshot.objects.get(ref)
    if ref in scene.changes or any(hook.ref == ref for goal in scene.goals for hook in goal.hooks):
        return
    findings = scene.refusals if holds_record else scene.warnings
    if live is not None and terminating(live):
        findings.append(f"{ref} is being deleted, so nothing can be created in it")
    elif _is_missing(scene, ref):
        advice = (
            "set CreateNamespace=true (-o)"
            if holds_record
            else f"sync with -n {ref.name} -o CreateNamespace=true"
        )
        findings.append(f"{ref} does not exist; add it to the source, or {advice}")


def _is_missing(scene: Scene, ref: Ref) -> bool:
    unknowable = scene.snapshot.offline or (ref.kind, ref.namespace) in scene.snapshot.unread
    return not unknowable and ref not in scene.changes and ref not in scene.snapshot.objects


def remark_on_leaving(scene: Scene, removal: Removal) -> None:
    exits = removal.exits
    if not exits:
        return
    for rule in scene.rules:
        if rule.warn:
            scene.warnings += [
                f"{ref}: {rule.warn}" for ref in scene.now.matching(rule.objects) if ref in exits
            ]
    for claim, owner in claims_left_behind(scene, removal).items():
        unless = ", unless Purge=true (--purge)" if purge_would_take(scene, claim, owner) else ""
        scene.kept.setdefault(claim, f"the claims of {owner.ref} outlive it{unless}")
    for ref, leaving in exits.items():
        volume = volume_of(scene.now, ref) if ref.kind == kinds.CLAIM else None
        stays = volume in scene.now.objects and volume not in exits and leaving.cause is not Cause.RECREATE
        if volume and stays and not destroyed_with_claim(scene.after.objects[volume]):
            scene.kept.setdefault(volume, f"its reclaim policy keeps the data of {ref}")
