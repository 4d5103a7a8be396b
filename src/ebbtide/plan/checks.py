"""Smaller checks on a plan: things that it needs and lacks, and things that its reader should know."""

from ebbtide.model import kinds
from ebbtide.model.objects import terminating
from ebbtide.model.plan import RefusalCode
from ebbtide.model.refs import Ref, some
from ebbtide.needs import pods
from ebbtide.needs.declared import DELETE_AFTER, DEPENDS_ON, named_in
from ebbtide.needs.storage import destroyed_with_claim, volume_of
from ebbtide.plan.changing import fields
from ebbtide.plan.changing.changes import Verb
from ebbtide.plan.changing.handover import doubtful_keys
from ebbtide.plan.changing.merging import without
from ebbtide.plan.goals.goal import Goal
from ebbtide.plan.removing.removal import Removal, claims_left_behind, purge_would_take
from ebbtide.plan.removing.targets import Cause
from ebbtide.plan.state import PlanningState, by_subject


def check_places(state: PlanningState) -> None:
    """Each Namespace and declared need must exist, or be on its way."""
    for goal in state.goals:
        wanted = [*goal.objects.values(), *goal.hooks] if not goal.deleting else []
        for each in wanted:
            for key in (DEPENDS_ON, DELETE_AFTER):
                for ref in named_in(each.body, key)[0]:
                    if _is_missing(state, ref) and all(ref != other.ref for other in goal.hooks):
                        named = f"{each.origin}: {key} of {each.ref} names {ref}"
                        said = f"{named}, which is neither in the app nor on the cluster"
                        _report_missing(state, goal, ref, said, refuse=key == DEPENDS_ON)
        if not (goal.deleting or goal.recovering or goal.app.policy.routine):
            for name in sorted({goal.app.home, *(each.ref.namespace for each in wanted)} - {""}):
                _check_namespace(state, goal, kinds.NAMESPACE.ref("", name))
        for (kind, namespace), reason in state.snapshot.unread.items():
            if any(
                (ref.kind, ref.namespace) == (kind, namespace) and ref not in state.snapshot.objects
                for ref in goal.recorded
            ):
                unseen = f"the app may have {kind} objects, so run this as a user who can see them: {reason}"
                if goal.deleting:
                    state.refuse(RefusalCode.UNREADABLE, goal, None, unseen)
                else:
                    state.warnings.append(unseen)


def check_selectors(state: PlanningState) -> None:
    """Either guess could cut a Service off from its Pods, so the selector stays and its user is told."""
    for ref, change in state.changes.items():
        stays = change.live if change.verb in (Verb.KEEP, Verb.UPDATE) else None
        if stays and (keys := some(doubtful_keys(change.goal, change.wanted, stays))):
            state.doubts.append(
                f"{ref} keeps {keys}, which its manifest lacks: another manager has changed the selector, "
                "and nothing records which keys were the manifest's; remove by hand any that it has dropped"
            )


def remark_on_leftovers(state: PlanningState) -> None:
    """A default that gives way is routine. What someone else has set, such as a limit, will be missed."""
    for ref, change in state.changes.items():
        if change.leftovers and (live := change.live):
            others = fields.held_by_others(live)
            theirs = fields.extract(live, others)
            lost = [
                ".".join(map(str, each.path))
                for each in change.leftovers
                if fields.extract(without(live, [each]), others) != theirs
            ]
            if lost:
                state.warnings.append(
                    f"{ref} loses {some(lost)}, which another manager set and the change would make invalid"
                )


def check_delete_hooks(state: PlanningState) -> None:
    """A hook whose Pods can never start would hold the deletion for ever."""
    deleting = [goal for goal in state.goals if goal.deleting and not state.snapshot.offline]
    needs = by_subject(pods.needs(state.after)) if any(goal.hooks for goal in deleting) else {}
    for goal in deleting:
        hooks = {hook.ref for hook, _ in goal.running_hooks()}
        for need in (need for hook in sorted(hooks) for need in needs.get(hook, ())):
            absent = (
                need.target not in state.after.objects
                and (need.target.kind, need.target.namespace) not in state.snapshot.unread
            )
            if need.subject in hooks and need.strength.hard and absent and need.target in goal.recorded:
                said = f"the delete hook {need.evidence}, which is absent; sync, or set SkipHooks=true"
                state.refuse(RefusalCode.MISSING, goal, need.target, said)


def _check_namespace(state: PlanningState, goal: Goal, ref: Ref) -> None:
    """Only the Namespace that holds the record is a reason to refuse."""
    if ref in state.changes or ref in state.hook_refs:
        return
    is_home = ref == goal.home
    if terminating(state.snapshot.objects.get(ref, {})):
        said = f"{ref} is being deleted, so nothing can be created in it"
        _report_missing(state, goal, ref, said, refuse=is_home)
    elif _is_missing(state, ref):
        fix = (
            "set CreateNamespace=true (-o)" if is_home else f"sync with -n {ref.name} -o CreateNamespace=true"
        )
        _report_missing(
            state, goal, ref, f"{ref} does not exist; add it to the source, or {fix}", refuse=is_home
        )


def _report_missing(state: PlanningState, goal: Goal, ref: Ref, message: str, *, refuse: bool) -> None:
    if refuse:
        state.refuse(RefusalCode.MISSING, goal, ref, message)
    else:
        state.warnings.append(message)


def _is_missing(state: PlanningState, ref: Ref) -> bool:
    unknowable = state.snapshot.offline or (ref.kind, ref.namespace) in state.snapshot.unread
    return not unknowable and ref not in state.changes and ref not in state.snapshot.objects


def remark_on_leaving(state: PlanningState, removal: Removal) -> None:
    deletions = removal.deletions
    if not deletions:
        return
    for rule in state.rules:
        if rule.warn:
            state.warnings += [
                f"{ref}: {rule.warn}" for ref in state.now.matching(rule.objects) if ref in deletions
            ]
    for claim, owner in claims_left_behind(state, removal).items():
        unless = ", unless Purge=true (--purge)" if purge_would_take(state, claim, owner) else ""
        state.kept.setdefault(claim, f"the claims of {owner.ref} outlive it{unless}")
    for ref, leaving in deletions.items():
        volume = volume_of(state.now, ref) if ref.kind == kinds.CLAIM else None
        stays = (
            volume in state.now.objects and volume not in deletions and leaving.cause is not Cause.RECREATE
        )
        if volume and stays and not destroyed_with_claim(state.after.objects[volume]):
            state.kept.setdefault(volume, f"its reclaim policy keeps the data of {ref}")
