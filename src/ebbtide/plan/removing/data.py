"""Data goes only when someone has said so. This is the one place that says what counts as losing data."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ebbtide.model import kinds
from ebbtide.model.objects import annotation, tables, terminating, text
from ebbtide.model.plan import Note, RefusalCode
from ebbtide.model.refs import Ref, some
from ebbtide.needs.storage import destroyed_with_claim, volume_of
from ebbtide.plan.changing.changes import Verb
from ebbtide.plan.goals.goal import Goal
from ebbtide.plan.goals.hooks import SCRATCH
from ebbtide.plan.removing.leaving import DeletionSet
from ebbtide.plan.removing.targets import Cause, Deletion
from ebbtide.plan.state import PlanningState

_OPTION = "set AllowDataLoss=true (--allow-data-loss)"


class Loss(NamedTuple):
    """The data of a claim, which goes if `target` does."""

    claim: Ref
    where: str  # Completes "the data in ...".
    target: Deletion
    allowed: bool
    certain: bool = True

    @property
    def note(self) -> Note:
        along = "" if self.claim == self.target.ref else f", which goes with {self.target.ref}"
        return Note(self.claim, f"{'' if self.certain else 'perhaps '}in {self.where}{along}")


def losses(state: PlanningState, leaving: DeletionSet) -> Iterator[Loss]:
    """All data that the cascade destroys, whether in a volume here or in what a child Application has."""
    for ref in leaving.deletions:
        if _is_left_to_child(state, leaving, ref):
            continue
        if ref.kind == kinds.CLAIM and (volume := _destroyed_volume(state, ref)):
            target = leaving.target_behind(ref)
            if target.cause is Cause.HOOK and is_scratch_hook(state, target.goal, ref):
                continue
            allowed = _is_allowed(state, target, ref, (ref, volume))
            yield Loss(ref, str(volume), target, allowed, certain=volume in state.now.objects)
        elif child := state.snapshot.children.get(ref):
            target = leaving.target_behind(ref)
            for claim, certain, permitted in child.data:
                allowed = permitted or _is_allowed(state, target, claim, (ref,))
                yield Loss(claim, f"what {ref} deployed", target, allowed, certain)


def _is_left_to_child(state: PlanningState, leaving: DeletionSet, ref: Ref) -> bool:
    """Whether it goes with a child Application, for which the snapshot says what data that destroys."""
    via = leaving.deletions[ref].via if state.snapshot.children else None
    while via and via not in state.snapshot.children:
        via = leaving.deletions[via].via
    return via is not None


def unconfirmed(found: list[Loss], targets: dict[Ref, Deletion]) -> dict[Ref, list[Loss]]:
    """By target, the losses that keep it from being pruned."""
    held: dict[Ref, list[Loss]] = {}
    for loss in found:
        if loss.target.cause is Cause.PRUNE and loss.target.ref in targets and not loss.allowed:
            held.setdefault(loss.target.ref, []).append(loss)
    return held


def why_withheld(held: list[Loss]) -> str:
    target = held[0].target
    fate = "would" if any(loss.certain for loss in held) else "may"
    claims = some(("its data" if each.claim == target.ref else f"the data of {each.claim}") for each in held)
    if target.cause is Cause.HOOK:  # Hooks are deleted on each sync, so one yes would not settle it.
        return f"deleting this hook {fate} destroy {claims}; to go ahead, {_option(target.goal)}"
    return f"pruning it {fate} destroy {claims}; {way_to_confirm(target.goal)}"


def way_to_confirm(goal: Goal) -> str:
    if goal.app.policy.instance:
        return f"to go ahead, run `ebbtide app confirm-deletion {goal.app}`, or set AllowDataLoss=true"
    return f"to go ahead, {_OPTION}, or say yes at a terminal"


def _option(goal: Goal) -> str:
    return "set AllowDataLoss=true" if goal.app.policy.instance else _OPTION


def is_scratch_hook(state: PlanningState, goal: Goal, claim: Ref) -> bool:
    """Whether the claim was made to be deleted as a hook, still is to be, and got a volume that was new."""
    live = state.now.objects[claim]
    marks = {each.hook.scratch_mark(goal.suffix) for each in goal.hooks if each.hook and each.made(claim)}
    volume = state.now.objects.get(volume_of(state.now, claim) or claim, live)
    created = "metadata.creationTimestamp"
    return annotation(live, SCRATCH) in marks - {""} and text(volume, created) >= text(live, created)


def guard_recreation(state: PlanningState, found: list[Loss]) -> None:
    """A recreation cannot be left out as a prune can, since the new object depends on it."""
    for loss in found:
        if loss.target.cause is Cause.RECREATE:
            fate = "destroys" if loss.certain else "may destroy"
            said = f"recreating {loss.target.ref} {fate} the data in {loss.where}"
            if loss.allowed:
                state.warnings.append(said)
            else:
                said += f"; make its reclaim policy Retain first, or {_OPTION}"
                state.refuse(RefusalCode.DATA_LOSS, loss.target.goal, loss.claim, said)


def _destroyed_volume(state: PlanningState, claim: Ref) -> Ref | None:
    volume = volume_of(state.now, claim)
    if volume is None or _is_ephemeral(state, claim):
        return None
    if volume not in state.now.objects:  # A user who is confined to a namespace cannot read it.
        unread = (kinds.VOLUME, "") in state.snapshot.unread
        return volume if unread or text(state.now.objects[claim], "status.phase") == "Bound" else None
    change = state.changes.get(volume)
    updated_first = change is not None and change.verb is Verb.UPDATE
    policies = [state.after.objects[volume], *([] if updated_first else [state.now.objects[volume]])]
    return volume if any(map(destroyed_with_claim, policies)) else None


def _is_ephemeral(state: PlanningState, claim: Ref) -> bool:
    """A Pod's ephemeral volume is declared to last no longer than the Pod."""
    return any(
        "ephemeral" in volume and claim.name == f"{pod.name}-{text(volume, 'name')}"
        for pod in state.now.owners(claim)
        if pod.kind == kinds.POD
        for volume in tables(state.now.objects[pod], "spec.volumes")
    )


def _is_allowed(state: PlanningState, target: Deletion, claim: Ref, marked: tuple[Ref, ...]) -> bool:
    goal = target.goal
    if target.cause is Cause.RECREATE:  # An option that the source has dropped no longer counts.
        bodies = [state.changes[ref].body for ref in (target.ref, *marked) if ref in state.changes]
        return any(goal.options_of(body).on("AllowDataLoss") for body in bodies)
    too_late = any(terminating(state.now.objects[ref]) for ref in (target.ref, marked[0]))
    if goal.deleting or too_late or claim.key in goal.app.policy.confirmed_data:
        return True
    return is_marked_expendable(state, target, marked)


def is_marked_expendable(state: PlanningState, target: Deletion, others: Iterable[Ref]) -> bool:
    """Whether the app, the target or one of the other objects has AllowDataLoss=true."""
    objects = filter(None, map(state.after.objects.get, (target.ref, *others)))
    return any(target.goal.options_of(obj).on("AllowDataLoss") for obj in objects)
