"""Deleting a hook's object takes along what a prune of it would, so the same guards judge it."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from ebbtide.model import kinds
from ebbtide.model.grouping import reachable
from ebbtide.model.objects import terminating
from ebbtide.model.options import Options
from ebbtide.model.plan import Note
from ebbtide.model.refs import Ref, some
from ebbtide.plan.goals.goal import Goal
from ebbtide.plan.goals.hooks import is_hook
from ebbtide.plan.removing import data
from ebbtide.plan.removing.contents import empty_containers
from ebbtide.plan.removing.data import Loss
from ebbtide.plan.removing.leaving import DeletionSet
from ebbtide.plan.removing.removal import Removal
from ebbtide.plan.removing.targets import Cause, Deletion, is_marked_to_stay
from ebbtide.plan.state import PlanningState

_STORAGE = frozenset({kinds.CLAIM, kinds.VOLUME})
# Kubernetes makes these for every workload or Service, so their going is no news.
_ROUTINE = kinds.EVENTS | {kinds.CONTROLLER_REVISION, kinds.ENDPOINT_SLICE, kinds.POD, kinds.REPLICA_SET}


@dataclass
class Cascade:
    """What deleting one hook's object would do."""

    deletions: dict[Ref, Deletion] = field(default_factory=dict)  # The object itself among them.
    losses: list[Loss] = field(default_factory=list)
    objection: str = ""  # Why the hook must not be deleted.

    @property
    def has_storage(self) -> bool:
        return any(ref.kind in _STORAGE for ref in self.deletions)


class HookRemoval:
    """Judges the live hooks that may be deleted, and gathers the cascades of those that the plan deletes."""

    def __init__(self, state: PlanningState, removal: Removal, hooks: Mapping[Ref, Goal]) -> None:
        self._state = state
        self._cascades: dict[Ref, Cascade] = defaultdict(Cascade)
        self._accepted: dict[Ref, Cascade] = {}
        targets = {
            ref: Deletion(ref, goal, Cause.HOOK, "")
            for ref, goal in hooks.items()
            if ref in state.now.objects
        }
        # An object with several owners goes with the last of them, be that a hook or not.
        others = {
            ref: replace(each, parents=()) for ref, each in removal.deletions.items() if each.via is None
        }
        while targets and (held := self._judge(targets, others)):
            targets = {ref: target for ref, target in targets.items() if ref not in held}

    def cascade(self, hook: Ref) -> Cascade:
        return self._cascades[hook]

    def accept(self, hook: Ref) -> None:
        """The plan deletes the hook, and so must show what goes along."""
        self._accepted[hook] = cascade = self._cascades[hook]
        if along := sorted(ref for ref in cascade.deletions if ref != hook and ref.kind not in _ROUTINE):
            self._state.notes.append(f"deleting the hook {hook} takes along {some(along, len(along))}")

    def withhold(self, hook: Ref) -> None:
        self._state.kept[hook] = self._cascades[hook].objection
        self._state.withheld.add(hook)
        self._state.unconcerned.add(hook)  # No prune is waiting.

    @property
    def deletions(self) -> dict[Ref, Deletion]:
        return {ref: each for cascade in self._accepted.values() for ref, each in cascade.deletions.items()}

    @property
    def losses(self) -> list[Loss]:
        return [loss for cascade in self._accepted.values() for loss in cascade.losses]

    def to_confirm(self) -> Iterator[Note]:
        """Only an object's own mark counts, since the app's is not meant for its hooks."""
        for ref in sorted(ref for ref in self.deletions if ref.kind in kinds.HOLDING_DATA):
            options = Options.of(self._state.now.objects[ref])
            if switch := next((each for each in ("Prune", "Delete") if options.get(each) == "confirm"), ""):
                yield Note(ref, f"{switch}=confirm")

    def users(self, storage: Ref) -> list[Ref]:
        """What needs a claim or volume, other than hooks and their descendants."""
        return self._users.get(storage, [])

    def _judge(self, targets: dict[Ref, Deletion], others: dict[Ref, Deletion]) -> set[Ref]:
        """Work out each target's cascade. Returns those that must stay."""
        state = self._state
        leaving = DeletionSet(state, targets | {r: each for r, each in others.items() if r not in targets})
        empty_containers(state, leaving)
        found = {ref: Cascade() for ref in targets}
        for ref, each in leaving.deletions.items():
            if cascade := found.get(leaving.target_behind(ref).ref):
                cascade.deletions[ref] = each
        for loss in data.losses(state, leaving):
            if cascade := found.get(loss.target.ref):
                cascade.losses.append(loss)
        for ref, cascade in found.items():
            cascade.objection = self._objection(targets[ref], cascade, leaving)
        self._cascades.update(found)
        return {ref for ref, cascade in found.items() if cascade.objection}

    def _objection(self, hook: Deletion, cascade: Cascade, leaving: DeletionSet) -> str:
        """Hooks' config and rights are replaced under their users all the time, so only storage is held."""
        state = self._state
        if terminating(state.now.objects[hook.ref]):
            return ""
        if hook.ref in leaving.blocked:
            return leaving.blocked[hook.ref]
        if hook.ref.kind in _STORAGE and is_marked_to_stay(hook.goal, state.after.objects[hook.ref]):
            return "it is marked to stay"
        if unconfirmed := [loss for loss in cascade.losses if not loss.allowed]:
            return data.why_withheld(unconfirmed)
        for ref in (ref for ref in cascade.deletions if ref.kind in _STORAGE):
            if users := [user for user in self.users(ref) if user not in leaving.deletions]:
                return f"{'it' if ref == hook.ref else ref} is in use by {some(users)}"
        return ""

    @cached_property
    def _users(self) -> dict[Ref, list[Ref]]:
        index, found = self._state.after, defaultdict(list)
        for need in self._state.needs_after:
            held = need.holds and need.target.kind in _STORAGE
            if held and not terminating(index.objects[need.subject]) and not self._is_of_hook(need.subject):
                found[need.target].append(need.subject)
        return found

    def _is_of_hook(self, ref: Ref) -> bool:
        line = reachable([ref], self._state.after.owners)
        return any(is_hook(self._state.after.objects[each]) for each in line)
