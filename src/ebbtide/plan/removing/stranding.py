"""The guard against stranding: an object that stays must still be able to go later."""

from collections.abc import Iterator

from ebbtide.model import kinds
from ebbtide.model.finalizers import added_finalizers
from ebbtide.model.grouping import grouped
from ebbtide.model.objects import number
from ebbtide.model.plan import RefusalCode
from ebbtide.model.refs import Ref, some
from ebbtide.needs.controllers import Candidate, Controllers, Standing, awaits_controller
from ebbtide.needs.index import ObjectIndex
from ebbtide.needs.pods import account_of
from ebbtide.needs.rbac import Rights
from ebbtide.needs.storage import reserved_for, volume_of
from ebbtide.plan.removing.removal import Removal, claims_left_behind, purge_would_take
from ebbtide.plan.removing.targets import Cause, Deletion
from ebbtide.plan.state import PlanningState, by_subject

_OVERRIDE = "set AllowStranding=true (--allow-stranding)"
_RUN_ONCE = frozenset({kinds.JOB, kinds.CRON_JOB})


def guard_stranding(state: PlanningState, removal: Removal) -> None:
    # What is recreated comes back.
    going = {
        ref: e for ref, e in removal.deletions.items() if removal.behind[ref].cause is not Cause.RECREATE
    }
    if not going:
        return
    staying = [
        ref
        for ref in sorted(state.now.objects)
        if ref not in removal.deletions and awaits_controller(ref, state.now.objects[ref])
    ]
    losses = (*_lost_controllers(state, going, staying), *_lost_configuration(state, going, staying))
    stranded = grouped(((lost, role), ref) for lost, role, ref in losses)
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
            reason = f"removing {lost} would strand {names}: it is {role}; {remedy}"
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


def _lost_controllers(
    state: PlanningState, going: dict[Ref, Deletion], staying: list[Ref]
) -> Iterator[tuple[Ref, str, Ref]]:
    """Compares the outcome with the present, so that renaming a controller or its role strands nothing."""
    if not staying or not any(ref.kind in kinds.WORKLOADS or ref.kind in kinds.RBAC for ref in going):
        return
    outcome, rights = state.index_without(going), state.now.memoised(Rights)
    for ref in staying:
        present = [c for c in state.now.memoised(Controllers).of(ref.kind, ref.namespace) if c.can_finalize]
        real = [c for c in present if c.standing is not Standing.FOREIGN and c.workload.kind not in _RUN_ONCE]
        remaining = [c for c in outcome.memoised(Controllers).of(ref.kind, ref.namespace) if c.can_finalize]
        doubtful = {c.workload for c in present} - {c.workload for c in real}
        only_wildcards = all(c.standing is Standing.WILDCARD for c in real)
        if any(
            c.workload not in doubtful and _counts(outcome, c, only_wildcards, state.now) for c in remaining
        ):
            continue
        for candidate in real:
            workload = candidate.workload
            if workload in going:
                yield workload, "the last controller that could finalize them", ref
            elif workload not in {c.workload for c in remaining}:
                bindings = rights.bindings(account_of(workload, state.now.templates[workload]))
                for lost in [
                    s for binding in bindings for s in (binding, *rights.roles(binding)) if s in going
                ][:1]:
                    yield lost, f"what lets {workload} finalize them", ref


def _counts(outcome: ObjectIndex, candidate: Candidate, only_wildcards: bool, now: ObjectIndex) -> bool:
    """Whether a candidate can be trusted to carry on the work."""
    workload = candidate.workload
    runs = workload.kind not in _RUN_ONCE and number(outcome.objects[workload], "spec.replicas", 1) > 0
    # A wildcard proves nothing, unless it is new: then it is the successor that this sync brings.
    successor = only_wildcards and workload not in now.objects
    return runs and (candidate.standing is Standing.NAMED or successor)


def _lost_configuration(
    state: PlanningState, going: dict[Ref, Deletion], staying: list[Ref]
) -> Iterator[tuple[Ref, str, Ref]]:
    needs = by_subject(need for need in state.needs_after if need.rule == "configuration") if staying else {}
    for ref in staying:
        reached = [ref]
        for subject in reached:
            for need in needs.get(subject, ()):
                if need.target in going and need.target.kind != kinds.STORAGE_CLASS:
                    yield need.target, "read by their clean-up", ref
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
