"""From targets to what really goes, once every guard that keeps objects has had its say."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

from ebbtide.model import kinds
from ebbtide.model.grouping import grouped
from ebbtide.model.plan import Note, RefusalCode
from ebbtide.model.refs import Ref
from ebbtide.needs import large_groups
from ebbtide.needs.storage import stateful_claims
from ebbtide.plan.removing import data
from ebbtide.plan.removing.contents import empty_containers
from ebbtide.plan.removing.data import Loss
from ebbtide.plan.removing.holders import Holders, TransientNeed, unlistable_config
from ebbtide.plan.removing.leaving import DeletionSet
from ebbtide.plan.removing.registrations import withdraw_registrations
from ebbtide.plan.removing.targets import Cause, Deletion, is_marked_to_stay
from ebbtide.plan.state import PlanningState, by_subject


@dataclass(frozen=True)
class Removal:
    deletions: dict[Ref, Deletion] = field(default_factory=dict)
    behind: dict[Ref, Deletion] = field(default_factory=dict)  # For each exit, the target that set it off.
    passing: list[TransientNeed] = field(default_factory=list)
    losses: list[Loss] = field(default_factory=list)

    @cached_property
    def by_app(self) -> dict[str, dict[Ref, Deletion]]:
        found: dict[str, dict[Ref, Deletion]] = {}
        for ref, leaving in self.deletions.items():
            found.setdefault(leaving.goal.app.instance, {})[ref] = leaving
        return found


def claims_left_behind(state: PlanningState, removal: Removal) -> dict[Ref, Deletion]:
    """The claims that outlive their StatefulSet, each with that StatefulSet's exit."""
    return {
        claim: removal.deletions[owner]
        for claim, owner in state.now.memoised(stateful_claims).items()
        if owner in removal.deletions
        and claim not in removal.deletions
        and removal.behind[owner].cause is not Cause.RECREATE
    }


def purge_would_take(state: PlanningState, claim: Ref, owner: Deletion) -> bool:
    spoken_for = claim in state.changes or state.snapshot.owner(claim) or state.now.owners(claim)
    return not (spoken_for or is_marked_to_stay(owner.goal, state.now.objects[claim]))


def to_confirm(state: PlanningState, removal: Removal) -> Iterator[Note]:
    """What is marked Prune=confirm or Delete=confirm, among the app's objects or what goes with them."""
    confirmed = {loss.target.ref for loss in removal.losses if _is_confirmed(loss)}
    switches = {Cause.DELETE: "Delete", Cause.PRUNE: "Prune"}
    for ref, leaving in sorted(removal.deletions.items()):
        target = leaving if leaving.cause in switches else removal.behind[ref]
        # Other descendants merely inherit such marks from their owners.
        counts = target is leaving or ref.kind in kinds.HOLDING_DATA
        switch = switches.get(target.cause, "") if counts and target.ref not in confirmed else ""
        if switch and state.options(target.goal, ref).get(switch) == "confirm":
            yield Note(ref, f"{switch}=confirm")


def _is_confirmed(loss: Loss) -> bool:
    return loss.claim.key in loss.target.goal.app.policy.confirmed_data


def settle(state: PlanningState, targets: dict[Ref, Deletion]) -> Removal:
    """What is kept may hold more in turn, so this repeats until nothing more is."""
    targets = dict(targets)

    def keep(held: dict[Ref, str], *, warn: bool = True) -> None:
        for ref, why in held.items():
            state.kept[ref] = why
            if (target := targets.pop(ref)).cause is Cause.RECREATE:
                state.refuse(
                    RefusalCode.CANNOT_RECREATE, target.goal, ref, f"{ref} cannot be recreated: {why}"
                )
            elif warn:
                state.withheld.add(ref)

    keep(unlistable_config(state, targets))
    while targets or state.departed:
        leaving = DeletionSet(state, targets)
        empty_containers(state, leaving)
        withdraw_registrations(state, leaving)
        if blocked := {ref: why for ref, why in leaving.blocked.items() if ref in targets}:
            keep(_needed_by(state, leaving, targets, leaving.owners_of_containers & blocked.keys()) | blocked)
            continue
        holders = Holders(state, leaving, targets)
        if holders.held or holders.in_use:
            needed = _needed_by(state, leaving, targets, holders.outlasted)
            keep({ref: why for ref, why in needed.items() if ref not in holders.in_use} | holders.held)
            keep({ref: why for ref, why in holders.in_use.items() if ref in targets}, warn=False)
            continue
        losses = list(data.losses(state, leaving))
        if held := data.unconfirmed(losses, targets):
            state.withheld_data += [loss.note for found in held.values() for loss in found]
            reasons = {ref: data.why_withheld(found) for ref, found in held.items()}
            keep(_needed_by(state, leaving, targets, held) | reasons)
            continue
        state.refusals += holders.refusals
        state.warnings += holders.warnings
        state.notes += holders.notes
        # A gate confirms that these needs have ended before their targets go, so no guard need count them.
        if ending := {need for need, workload in holders.passing if workload and not workload.kind.built_in}:
            state.needs_after = [need for need in state.needs_after if need not in ending]
        behind = {ref: leaving.target_behind(ref) for ref in leaving.deletions}
        return Removal(leaving.deletions, behind, holders.passing, losses)
    return Removal()


def _needed_by(
    state: PlanningState, leaving: DeletionSet, targets: dict[Ref, Deletion], withheld: Iterable[Ref]
) -> dict[Ref, str]:
    """The other targets that must wait with these, so that they keep working and can still go later."""
    found = dict.fromkeys(sorted(withheld), "")
    if not found:
        return {}
    needs = by_subject(need for need in state.needs_now if need.strength.hard or need.holds)
    groups = [each for each in large_groups(state.now) if each.strength.hard]
    in_groups = grouped((ref, number) for number, each in enumerate(groups) for ref in each.subjects)
    unvisited = dict(enumerate(groups))
    cascades = grouped((leaving.target_behind(ref).ref, ref) for ref in leaving.deletions)
    reached = [(ref, root) for root in found for ref in cascades[root]]
    seen = {ref for ref, _ in reached}
    for subject, root in reached:
        child = state.snapshot.children.get(subject)
        # Without its StatefulSet a claim would be a stranger, and no later sync would take it.
        maker = state.now.memoised(stateful_claims).get(subject) if subject not in targets else None
        needed = [
            *(need.target for need in needs.get(subject, ())),
            *(ref for n in in_groups[subject] if n in unvisited for ref in unvisited.pop(n).targets),
            *(child.needs if child else ()),
            *filter(None, [maker]),
        ]
        for ref in needed:
            target = leaving.target_behind(ref) if ref in leaving.deletions else None
            more = [ref]
            if target and target.ref in targets and target.cause is not Cause.RECREATE:
                found.setdefault(target.ref, f"it goes only after {root}, which stays")
                more = cascades[target.ref]
            reached += [(each, root) for each in more if each not in seen]
            seen.update(more)
    return {ref: why for ref, why in found.items() if why}
