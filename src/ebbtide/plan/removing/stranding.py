"""The guard against stranding: an object that stays must still be able to go later."""

from collections import defaultdict
from collections.abc import Iterator

from ebbtide.model import kinds
from ebbtide.model.finalizers import added_finalizers
from ebbtide.model.grouping import grouped
from ebbtide.model.plan import RefusalCode
from ebbtide.model.refs import Ref, some
from ebbtide.needs.companions import called_by, finalized_by
from ebbtide.needs.controllers import Controllers, Standing, awaits_controller
from ebbtide.needs.storage import reserved_for, volume_of
from ebbtide.plan.removing.lost_controllers import lost_controllers
from ebbtide.plan.removing.made import makers_of
from ebbtide.plan.removing.removal import Removal, claims_left_behind, purge_would_take
from ebbtide.plan.removing.targets import Cause, Deletion
from ebbtide.plan.state import PlanningState, by_subject

_OVERRIDE = "set AllowStranding=true (--allow-stranding)"


def guard_stranding(state: PlanningState, removal: Removal) -> None:
    # What is recreated comes back, and what is only awaited is its controller's to remove or not.
    going = {
        ref: e
        for ref, e in removal.deletions.items()
        if removal.behind[ref].cause is not Cause.RECREATE and e.cause is not Cause.MADE
    }
    if not going:
        return
    staying = [
        ref
        for ref in sorted(state.now.objects)
        if ref not in removal.deletions and awaits_controller(ref, state.now.objects[ref])
    ]
    losses = list(_lost_configuration(state, going, staying))
    doubts: dict[tuple[Ref, str], list[Ref]] = defaultdict(list)
    for lost, role, ref, sure in lost_controllers(state, going, staying):
        if sure:
            losses.append((lost, role, ref))
        else:
            doubts[lost, role].append(ref)
    for ref, controllers, callee in _lost_companions(state, going, staying):
        doubts[callee, f"is called by their controller, {controllers}"].append(ref)
    for (lost, role), refs in doubts.items():
        names = some(dict.fromkeys(_describe(state, ref) for ref in refs))
        state.warnings.append(f"removing {lost} may strand {names}: it {role}")
    stranded = grouped(dict.fromkeys(((lost, role), ref) for lost, role, ref in losses))
    purgeable = {
        ref: (claim, owner)
        for claim, owner in (claims_left_behind(state, removal) if stranded else {}).items()
        if purge_would_take(state, claim, owner)
        for ref in (claim, volume_of(state.now, claim))
    }
    for (lost, role), refs in stranded.items():
        target = removal.behind[lost]
        refused = [ref for ref in refs if not _allowed(state, target, ref)]
        names = some((_describe(state, ref) for ref in refused or refs), 20)
        if refused:
            owners = [purgeable[ref] for ref in refused if ref in purgeable]
            remedy = f"{_purge_advice(owners)}delete those first, or {_OVERRIDE}"
            reason = f"removing {lost} would strand {names}: it {role}; {remedy}"
            state.refuse(RefusalCode.STRANDING, target.goal, lost, reason)
            # Purge finds claims by their StatefulSet, so its app must not go ahead alone.
            for instance, owner in {each.goal.app.instance: each for _, each in owners}.items():
                if instance != target.goal.app.instance and not _allowed(state, owner, owner.ref):
                    state.refuse(RefusalCode.STRANDING, owner.goal, lost, reason)
        else:
            state.warnings.append(f"removing {lost} strands {names}")
    _guard_unread(state, going)


def _purge_advice(owners: list[tuple[Ref, Deletion]]) -> str:
    if not owners:
        return ""
    claims = some(dict.fromkeys(claim for claim, _ in owners), 20)
    sets = some(dict.fromkeys(f"{owner.ref} of {owner.goal.app}" for _, owner in owners), 20)
    return f"Purge=true (--purge) would delete {claims}, data and all, along with {sets}; otherwise "


def _lost_companions(
    state: PlanningState, going: dict[Ref, Deletion], staying: list[Ref]
) -> Iterator[tuple[Ref, str, Ref]]:
    """What a controller that stays will go on calling. Not every call is one that its clean-up makes."""
    stays = set(staying)
    for controllers, refs in finalized_by(state.after) if stays else ():
        for callee in called_by(state.after, [each for each in controllers if each not in going]):
            if callee in going and callee.kind == kinds.SERVICE:
                yield from ((ref, some(controllers, 3), callee) for ref in refs if ref in stays)


def _lost_configuration(
    state: PlanningState, going: dict[Ref, Deletion], staying: list[Ref]
) -> Iterator[tuple[Ref, str, Ref]]:
    needs = by_subject(need for need in state.needs_after if need.rule == "configuration") if staying else {}
    for ref in staying:
        reached = [ref]
        for subject in reached:
            for need in needs.get(subject, ()):
                if need.target in makers_of(state, subject):  # It only says what it was made for.
                    continue
                if need.target in going and need.target.kind != kinds.STORAGE_CLASS:
                    yield need.target, "is read by their clean-up", ref
                elif need.target not in reached:
                    reached.append(need.target)


def _guard_unread(state: PlanningState, going: dict[Ref, Deletion]) -> None:
    """A controller does not go while objects that it may be finalizing cannot be seen."""
    for (kind, namespace), reason in sorted(state.snapshot.unread.items()):
        for workload, standing, can_finalize, _ in state.now.memoised(Controllers).of(kind, namespace):
            finalizes = standing is Standing.NAMED and can_finalize and not kind.built_in
            if finalizes and workload in going and not _allowed(state, going[workload], workload):
                unseen = f"{workload} finalizes {kind}, which could not be listed ({reason})"
                said = f"{unseen}; to remove it regardless, {_OVERRIDE}"
                state.refuse(RefusalCode.UNREADABLE, going[workload].goal, workload, said)


def _allowed(state: PlanningState, target: Deletion, stranded: Ref) -> bool:
    return any(state.options(target.goal, ref).on("AllowStranding") for ref in (target.ref, stranded))


def _describe(state: PlanningState, ref: Ref) -> str:
    obj = state.now.objects[ref]
    if ref.kind == kinds.VOLUME and reserved_for(obj).name:
        return f"{ref} (of {reserved_for(obj)})"
    return f"{ref} ({', '.join(added_finalizers(obj))})"
