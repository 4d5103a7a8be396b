"""What goes along with an object: its descendants, its volume, and a StatefulSet's claims if purged."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from ebbtide.model import kinds
from ebbtide.model.grouping import reachable
from ebbtide.model.objects import owner_uids, terminating, text
from ebbtide.model.refs import Ref
from ebbtide.needs.index import ObjectIndex
from ebbtide.needs.storage import goes_with_claim, stateful_claims
from ebbtide.plan.goals.goal import Goal
from ebbtide.plan.removing import made
from ebbtide.plan.removing.targets import Cause, Deletion, is_marked_to_stay
from ebbtide.plan.state import PlanningState


class DeletionSet:
    """`deletions` is all that goes. A target in `blocked` must not go after all, for the reason given."""

    def __init__(self, state: PlanningState, targets: dict[Ref, Deletion]) -> None:
        self._state, self._index = state, state.now
        self.deletions = {ref: replace(target) for ref, target in targets.items()}
        self.blocked: dict[Ref, str] = {}
        self.owners_of_containers: set[Ref] = set()  # The targets that take a Namespace or CRD along.
        orphans = [ref for uid, goal in state.departed.items() for ref in self._follow(uid, goal, None)]
        for ref, goal in made.left_over(state):
            if ref not in self.deletions and ref not in state.changes:
                self.deletions[ref] = Deletion(ref, goal, Cause.MADE, "what it was made for has gone")
                orphans.append(ref)
        self._descend([*targets, *orphans])
        for claim in self._purged_claims():
            if not self._is_to_stay(claim.ref, claim.goal):
                self.add(claim)

    def add(self, leaving: Deletion) -> None:
        self.deletions[leaving.ref] = leaving
        self._descend([leaving.ref])

    def target_behind(self, ref: Ref) -> Deletion:
        """The exit that set this one off."""
        found = self.deletions[ref]
        while found.via is not None:
            found = self.deletions[found.via]
        return found

    def _descend(self, pending: list[Ref]) -> None:
        for ref in pending:
            if self.deletions[ref].propagation != "Orphan":
                pending += self._follow(self._state.uid(ref), self.deletions[ref].goal, ref)
                pending += self._follow_made(self.deletions[ref])

    def _follow_made(self, resource: Deletion) -> Iterator[Ref]:
        """Add what the resource's controller deletes with it, though no owner reference says so."""
        state, ref, goal = self._state, resource.ref, resource.goal
        if ref.kind.built_in or self.target_behind(ref).cause in (Cause.RECREATE, Cause.HOOK):
            return
        found = [(each, [ref]) for each in made.deployed_by(state, goal, ref)]
        for each, makers in (*found, *made.made_by_controller(state, ref)):
            stays = each in state.changes or is_marked_to_stay(goal, self._index.objects[each])
            if not stays and each not in self.deletions and all(maker in self.deletions for maker in makers):
                self.deletions[each] = Deletion(each, goal, Cause.MADE, f"made for {ref}", ref, tuple(makers))
                yield each

    def _follow(self, uid: str, goal: Goal, parent: Ref | None) -> Iterator[Ref]:
        """Add what goes when that UID does, and yield what is new. With no parent, it has already gone."""
        for ref in self._index.memoised(dependants).get(uid, ()):
            obj = self._index.objects[ref]
            reclaimed = ref.kind == kinds.VOLUME and uid == text(obj, "spec.claimRef.uid")
            owners = [uid] if reclaimed else owner_uids(obj)
            if not all(map(self._cascades, owners)):  # The collector waits for the last owner.
                continue
            parents = tuple(self._index.by_uid[owner] for owner in owners if owner in self._index.by_uid)
            if known := self.deletions.get(ref):
                if parent and self._may_stay(parent):
                    continue
                # A parent may sequence its children's removal, so even the app's own are left to it.
                # An app's record is the exception: it waits for the app, which its parent would not do.
                if not (known.parents or known.goal.is_recorded_in(ref) or self._is_above(ref, parents)):
                    known.parents, known.cause = parents, Cause.RECLAIM if reclaimed else known.cause
            elif parent and self._is_to_stay(ref, goal):
                reason = f"{ref} is to stay, and would go with it"
                self.blocked.setdefault(self.target_behind(parent).ref, reason)
            elif parent and self._may_stay(parent):
                if ref.kind not in kinds.CONTAINERS:  # Nothing is drained for the sake of what may well stay.
                    self.deletions[ref] = Deletion(
                        ref, goal, Cause.MADE, f"goes with {parent}", parent, parents
                    )
                    yield ref
            elif ref not in self._state.changes:
                cause, holder = (Cause.RECLAIM, "claim") if reclaimed else (Cause.DESCENDS, "owner")
                why = f"goes with {parent}" if parent else f"its {holder} has gone"
                self.deletions[ref] = Deletion(
                    ref, goal, cause, why, parent, parents, wave=goal.record.leaving.get(uid, 0)
                )
                yield ref

    def _may_stay(self, ref: Ref) -> bool:
        return self.deletions[ref].cause is Cause.MADE and not terminating(self._index.objects[ref])

    def _is_to_stay(self, ref: Ref, goal: Goal) -> bool:
        # Other descendants merely inherit such marks from what is rightly going.
        marked = ref.kind in kinds.HOLDING_DATA and is_marked_to_stay(goal, self._index.objects[ref])
        return marked or ref in self._state.changes or bool(self._state.snapshot.owner(ref))

    def _cascades(self, uid: str) -> bool:
        owner = self._index.by_uid.get(uid)
        if owner is None:
            return uid in self._state.departed
        return owner in self.deletions and self.deletions[owner].propagation != "Orphan"

    def _is_above(self, ref: Ref, parents: tuple[Ref, ...]) -> bool:
        """Owner references can form a loop, and then one of its objects has to be the root."""
        return ref in reachable(parents, lambda each: () if each == ref else self.deletions[each].parents)

    def _purged_claims(self) -> Iterator[Deletion]:
        made_by = self._index.memoised(stateful_claims)
        for ref, obj in self._index.of(kinds.CLAIM):
            if (
                ref in self.deletions
                or ref in self._state.changes
                or self._state.snapshot.owner(ref)
                or owner_uids(obj)
            ):
                continue
            if ref not in made_by:
                goal = self._state.journalled.get(self._state.uid(ref))
                if goal and goal.options.on("Purge") and (goal.deleting or goal.prune):
                    yield Deletion(ref, goal, Cause.DRAIN, "its StatefulSet has gone, and Purge=true")
            elif (owner := self.deletions.get(made_by[ref])) and self._purges(owner):
                yield Deletion(
                    ref, owner.goal, Cause.DRAIN, f"a claim of {owner.ref}, and Purge=true", owner.ref
                )

    def _purges(self, owner: Deletion) -> bool:
        returns = self.target_behind(owner.ref).cause in (Cause.RECREATE, Cause.HOOK)
        for_good = not returns and owner.propagation != "Orphan" and owner.cause is not Cause.MADE
        return for_good and self._state.options(owner.goal, owner.ref).on("Purge")


def dependants(index: ObjectIndex) -> dict[str, list[Ref]]:
    """By an object's UID, what goes when that object does."""
    found = defaultdict(list)
    for ref, obj in index.of(*index.by_kind):
        for uid in owner_uids(obj):
            found[uid].append(ref)
        if ref.kind == kinds.VOLUME and goes_with_claim(obj) and (uid := text(obj, "spec.claimRef.uid")):
            found[uid].append(ref)
    return dict(found)
