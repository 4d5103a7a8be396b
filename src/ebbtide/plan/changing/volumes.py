"""Keeping a claim and its volume together when either is made anew."""

from collections.abc import Iterator
from typing import NamedTuple

from ebbtide.model import kinds
from ebbtide.model.objects import Obj, dig, ref_of, terminating, text, texts, uid_of
from ebbtide.model.plan import RefusalCode
from ebbtide.model.refs import Ref
from ebbtide.needs.storage import destroyed_with_claim, reserved_for
from ebbtide.plan.changing.changes import Change, Verb, reserved
from ebbtide.plan.changing.quantities import amount
from ebbtide.plan.removing.targets import Deletion
from ebbtide.plan.state import PlanningState


class Release(NamedTuple):
    """A retained volume that remembers an old claim, and the new claim that is to have it."""

    volume: Ref
    claim: Ref


def misfit(claim: Obj, volume: Obj) -> str:
    """Why the claim would never bind to the volume. No dry run finds this."""
    asked, offered = dig(claim, "spec.resources.requests.storage"), dig(volume, "spec.capacity.storage")
    if amount(asked) > amount(offered) > 0:
        return f"it asks for {asked} and the volume has {offered}"
    if missing := set(texts(claim, "spec.accessModes")) - set(texts(volume, "spec.accessModes")):
        return f"the volume does not offer {', '.join(sorted(missing))}"
    if dig(claim, "spec.storageClassName") not in (None, text(volume, "spec.storageClassName")):
        return "their storage classes differ"
    modes = {text(obj, "spec.volumeMode") or "Filesystem" for obj in (claim, volume)}
    return "their volume modes differ" if len(modes) > 1 else ""


def reserve_recreated(state: PlanningState) -> None:
    """Hold each recreated volume for its claim, or another pending claim could take it in between."""
    journalled = {ref_of(old): old for goal in state.goals for old in goal.record.replaced}
    for ref, change in state.changes.items():
        if ref.kind == kinds.VOLUME and change.verb in (Verb.CREATE, Verb.RECREATE):
            previous = change.live or journalled.get(ref, {})
            claim = state.changes.get(reserved_for(previous))
            if claim and _would_bind(claim, ref, change.body):
                change.body = reserved(change.body, previous)


def vacated_claims(state: PlanningState, targets: dict[Ref, Deletion]) -> Iterator[Ref]:
    """Pruned claims whose volume a new claim names. No rollout can bridge that, so users are stopped."""
    new = (
        change
        for ref, change in state.changes.items()
        if ref.kind == kinds.CLAIM and change.verb is not Verb.KEEP
    )
    still_mounted = {
        kinds.CLAIM.ref(ref.namespace, name)
        for ref, change in state.changes.items()
        for name in texts(change.body, "spec.template.spec.volumes.persistentVolumeClaim.claimName")
    }
    for claim in new:
        volume = kinds.VOLUME.ref("", text(claim.body, "spec.volumeName"))
        live = state.snapshot.objects.get(volume, {})
        old = reserved_for(live)
        if old == claim.ref or old not in targets or old in still_mounted:
            continue
        if destroyed_with_claim(live):
            loss = f"pruning {old} would destroy {volume}, which {claim.ref} names; make its policy Retain"
            state.refuse(RefusalCode.DATA_LOSS, claim.goal, old, loss)
        elif reason := misfit(claim.body, state.changes[volume].body if volume in state.changes else live):
            said = f"{claim.ref} is to take over from {old}, but would never bind to {volume}: {reason}"
            state.refuse(RefusalCode.CANNOT_RECREATE, claim.goal, claim.ref, said)
        yield old


def releases(state: PlanningState, deletions: dict[Ref, Deletion]) -> Iterator[Release]:
    replaced = {uid_of(old) for goal in state.goals for old in goal.record.replaced}
    by_volume = {
        text(c.body, "spec.volumeName"): c for ref, c in state.changes.items() if ref.kind == kinds.CLAIM
    }
    for ref, volume in state.now.of(kinds.VOLUME) if by_volume else ():
        old_claim = text(volume, "spec.claimRef.uid")
        claim = by_volume.get(ref.name) or state.changes.get(reserved_for(volume))
        if not old_claim or claim is None or ref in deletions or destroyed_with_claim(volume):
            continue
        holder = state.now.by_uid.get(old_claim)
        if holder is not None:
            ours = holder in deletions or (holder == claim.ref and terminating(state.now.objects[holder]))
        else:  # The data of a claim that someone else deleted is not ours to hand out.
            same_name = reserved_for(volume) == claim.ref
            ours = (
                old_claim in replaced or old_claim in state.departed or (same_name and ref in state.changes)
            )
        if ours and _would_bind(claim, ref, state.after.objects[ref]):
            yield Release(ref, claim.ref)


def _would_bind(claim: Change, volume: Ref, obj: Obj) -> bool:
    return text(claim.body, "spec.volumeName") in ("", volume.name) and not misfit(claim.body, obj)
