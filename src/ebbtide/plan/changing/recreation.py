"""Which objects must be deleted and made again, and whether that is allowed and safe."""

import re

from ebbtide.model import kinds
from ebbtide.model.errors import ApiError
from ebbtide.model.objects import dig, terminating, text, uid_of
from ebbtide.model.options import Options
from ebbtide.model.plan import RefusalCode
from ebbtide.model.refs import Ref, some
from ebbtide.model.snapshot import Trial
from ebbtide.needs.pods import has_finished
from ebbtide.needs.storage import destroyed_with_claim, reserved_for, volume_of
from ebbtide.plan.changing.changes import Change, Verb
from ebbtide.plan.changing.jobs import is_of_this_try, was_seen_to_succeed
from ebbtide.plan.changing.pauses import Pause, free_claims
from ebbtide.plan.changing.quotas import is_over_quota
from ebbtide.plan.changing.replacing import with_replicas
from ebbtide.plan.changing.volumes import misfit, reserve_recreated, vacated_claims
from ebbtide.plan.removing import strangers
from ebbtide.plan.removing.targets import Cause, Deletion
from ebbtide.plan.state import PlanningState

FORESEEN = "Foreseen"  # The reason of a refusal that the server should give, and would not.
_PERMIT = "Recreate=true (or Replace=true,Force=true)"
# The API server's own words. Those of a webhook or a policy, and its choice of code, count for nothing.
_UNAUTHORIZED = re.compile(r'is forbidden: User ".*" cannot (patch|update) resource')
_DENIED = re.compile(r"denied (the )?request")


def may_be_immutable(refusal: ApiError | None) -> bool:
    """Whether a refusal could be of the change, and not of the object. A dry-run create tells which."""
    if refusal is None or is_over_quota(refusal) or _UNAUTHORIZED.search(refusal.message):
        return False
    return refusal.code in (400, 403, 422) or bool(_DENIED.search(refusal.message))


def reruns(change: Change) -> bool:
    """With Argo CD's spelling, Jobs and Pods run again on each sync."""
    return (
        change.ref.kind in kinds.RUN_TO_COMPLETION
        and change.verb is not Verb.CREATE
        and _forced(change)
        and not change.wanted.options.on("ApplyOutOfSyncOnly")
        and not change.goal.app.policy.comparing
        and not _has_run_again(change)
    )


def _has_run_again(change: Change) -> bool:
    """The record names all that a sync set out to replace, so any other object is the sync's own work."""
    goal, live = change.goal, change.live or {}
    if uid_of(live) in map(uid_of, goal.record.replaced):
        return False
    return goal.resumed or is_of_this_try(goal, live) or was_seen_to_succeed(goal, change.wanted)


def permitted(change: Change) -> bool:
    return change.ref.kind not in kinds.CONTAINERS and (
        change.wanted.options.on("Recreate") or _forced(change)
    )


def _forced(change: Change) -> bool:
    options = change.wanted.options.over(Options.of(change.live or {}))
    return options.on("Replace") and options.on("Force")


def choose_recreations(state: PlanningState, targets: dict[Ref, Deletion]) -> dict[Ref, Pause]:
    """Mark the changes that are recreations, and add their old objects to `targets`."""
    for ref, change in state.changes.items():
        if change.verb is Verb.CREATE or change.goal.recovering or ref in state.snapshot.progress.applied:
            continue
        trial = state.snapshot.trials.get(ref, Trial())
        if reruns(change):
            _recreate(state, change, "it runs again on each sync", targets)
        elif trial.refusal:
            _judge_refusal(state, change, trial.refusal, targets)
    for ref in [ref for ref in _recreated(targets) if ref.kind == kinds.VOLUME]:
        _free_volume(state, ref, targets)
    claims = [ref for ref in _recreated(targets) if ref.kind == kinds.CLAIM]
    for ref in claims:
        _check_fit(state, state.changes[ref])
    state.vacated = set(vacated_claims(state, targets))
    pauses = free_claims(
        state,
        [*claims, *sorted(state.vacated)],
        targets,
        lambda change, why: _recreate(state, change, why, targets),
    )
    reserve_recreated(state)
    for change in filter(None, map(state.changes.get, pauses)):
        if change.verb is Verb.KEEP and dig(change.body, "spec.replicas") is not None:
            change.verb, change.why = Verb.UPDATE, "to start it again"
    return pauses


def _recreated(targets: dict[Ref, Deletion]) -> list[Ref]:
    return [ref for ref, target in targets.items() if target.cause is Cause.RECREATE]


def _judge_refusal(
    state: PlanningState, change: Change, refusal: ApiError, targets: dict[Ref, Deletion]
) -> None:
    ref = change.ref
    if not may_be_immutable(refusal) or _awaits_creation(state, refusal):
        return
    if objection := _objection(state, change):
        if refusal.code == 422 or permitted(change):
            state.warnings.append(f"the server will refuse {ref}, so it stays as it is: {objection.message}")
        return
    fields = some(dict.fromkeys(field for field, _ in refusal.causes if field)) or some(
        d.path for d in change.diff
    )
    if permitted(change):
        _recreate(state, change, f"{fields} cannot change in place", targets)
        return
    remedy = (
        f"a {ref.kind.name} is never recreated"
        if ref.kind in kinds.CONTAINERS
        else f"{_PERMIT} allows recreating it"
    )
    change.hint = f"{fields} cannot change in place; {remedy}"
    change.refusal = refusal.message if refusal.reason == FORESEEN else ""
    state.warnings.append(f"{ref} will fail: {change.hint}")


def _objection(state: PlanningState, change: Change) -> ApiError | None:
    """What speaks against creating the object afresh, other than what this sync is about to create."""
    objection = state.snapshot.proofs.get(change.ref)
    return None if objection and _awaits_creation(state, objection) else objection


def _awaits_creation(state: PlanningState, refusal: ApiError) -> bool:
    coming = (other.ref.name for other in state.changes.values() if other.verb is Verb.CREATE)
    return "not found" in refusal.message and any(name in refusal.message for name in coming)


def _recreate(state: PlanningState, change: Change, why: str, targets: dict[Ref, Deletion]) -> None:
    ref, live = change.ref, change.live
    if objection := _objection(state, change):
        _refuse(state, change, f"{ref} would be recreated, but the new one is not valid: {objection.message}")
    # The agreed body has the live replicas where a rule ignores them.
    replicas = dig(change.agreed, "spec.replicas") if ref.kind in kinds.SCALABLE else None
    change.verb, change.why, change.body = Verb.RECREATE, "anew", with_replicas(change.wanted.body, replicas)
    change.put, change.adopt, change.client_side, change.leftovers = None, frozenset(), False, ()
    targets[ref] = Deletion(
        ref, change.goal, Cause.RECREATE, f"to be recreated: {why}", wave=change.wanted.wave
    )
    if ref.kind == kinds.STATEFUL_SET and dig(live, "spec.selector") == dig(change.body, "spec.selector"):
        targets[ref].propagation = "Orphan"
        state.notes.append(f"{ref} is recreated around its Pods and claims; existing claims keep their size")
    elif ref.kind in kinds.WORKLOADS and ref.kind != kinds.CRON_JOB and not has_finished(ref, live or {}):
        state.warnings.append(f"{ref} is down while it is recreated")
    elif ref.kind == kinds.POD and not reruns(change):
        state.warnings.append(f"{ref} has finished, and runs again when it is recreated")


def _free_volume(state: PlanningState, volume: Ref, targets: dict[Ref, Deletion]) -> None:
    obj = state.now.objects[volume]
    claim = reserved_for(obj)
    bound = claim in state.now.objects and state.uid(claim) == text(obj, "spec.claimRef.uid")
    if not bound or claim in targets or terminating(state.now.objects[claim]):
        return
    change = state.changes.get(claim)
    if change and permitted(change):
        _recreate(state, change, f"it holds {volume}", targets)
    else:
        holder = claim if change else strangers.describe(state, claim)
        remedy = f"; give that claim {_PERMIT} too" if change else ""
        _refuse(state, state.changes[volume], f"{volume} cannot be recreated while {holder} holds it{remedy}")


def _check_fit(state: PlanningState, claim: Change) -> None:
    named = text(claim.body, "spec.volumeName")
    volume = kinds.VOLUME.ref("", named) if named else volume_of(state.now, claim.ref)
    if volume is None:
        return
    offers = {ref: change.body for ref, change in state.changes.items() if ref.kind == kinds.VOLUME}
    obj = offers.get(volume) or state.now.objects.get(volume)
    if obj is None:
        _refuse(state, claim, f"{claim.ref} would be recreated, but {volume}, which it names, does not exist")
    elif reason := misfit(claim.body, obj):
        if named or (volume in offers and all(misfit(claim.body, offer) for offer in offers.values())):
            _refuse(
                state, claim, f"{claim.ref} would be recreated, but would never bind to {volume}: {reason}"
            )
        elif not destroyed_with_claim(obj):
            state.warnings.append(
                f"the new {claim.ref} gets another volume, since {reason}; its data stays in {volume}"
            )


def _refuse(state: PlanningState, change: Change, message: str) -> None:
    state.refuse(RefusalCode.CANNOT_RECREATE, change.goal, change.ref, message)
