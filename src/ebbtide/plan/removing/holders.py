"""Nothing goes while something that stays still needs it."""

from collections import defaultdict
from typing import NamedTuple

from ebbtide.health import State, assess
from ebbtide.model import kinds
from ebbtide.model.grouping import grouped
from ebbtide.model.need import Need, Strength
from ebbtide.model.objects import dig, number, terminating, text
from ebbtide.model.plan import Refusal, RefusalCode
from ebbtide.model.refs import Ref, some
from ebbtide.plan.changing.changes import Verb
from ebbtide.plan.removing.leaving import DeletionSet
from ebbtide.plan.removing.targets import Cause, Deletion
from ebbtide.plan.removing.transitions import Straggler, is_awaited, stragglers
from ebbtide.plan.state import PlanningState, by_subject

# What must be listed, beside every custom kind, before anyone can say that config is unused.
_CONFIG_USERS = kinds.WORKLOADS | {kinds.SERVICE_ACCOUNT, kinds.INGRESS, kinds.VOLUME}
# Kubernetes would not let one of these go while in use, whatever the user allows.
_PROTECTED = frozenset({kinds.CLAIM, kinds.VOLUME})


class TransientNeed(NamedTuple):
    """A need that the rollout of a workload or custom resource may end, or else the end of a Pod."""

    need: Need
    workload: Ref | None


class Holders:
    """One round of judging what is still in use. Refusals and warnings stand only if it keeps nothing."""

    def __init__(self, state: PlanningState, leaving: DeletionSet, targets: dict[Ref, Deletion]) -> None:
        self._state, self._deletions = state, leaving.deletions
        self._needs = by_subject(state.needs_after)
        self.passing: list[TransientNeed] = []
        self.held: dict[Ref, str] = {}
        self.in_use: dict[Ref, str] = {}  # What stays until its users have gone, which needs no warning.
        self.refusals: list[Refusal] = []
        self.warnings: list[str] = []
        self.notes: list[str] = []
        self.outlasted: set[Ref] = set()  # Those that stay for the children of an updated object.

        def can_stay(ref: Ref) -> bool:
            is_ours = (
                leaving.target_behind(ref).ref in targets and self._deletions[ref].cause is not Cause.MADE
            )
            return is_ours and not terminating(state.now.objects[ref])

        found = self._users()
        ending = {need for need, _ in self.passing}
        behind = grouped(
            (each.need.target, each)
            for each in stragglers(state, leaving, self._needs, ending)
            if can_stay(each.need.target)
        )
        for ref in dict.fromkeys((*found, *behind)):
            target = leaving.target_behind(ref)
            if can_stay(ref) and target.cause is not Cause.RECREATE:
                settled = self._keep_for_children(ref, target, behind[ref])
                if target.ref in self.outlasted:
                    continue
                if users := [user for user in found.get(ref, ()) if user not in settled]:
                    self._judge(ref, target, users)

    def _keep_for_children(self, ref: Ref, target: Deletion, found: list[Straggler]) -> set[Ref]:
        """Gives the children whose need this sync will look at again, once their parent is healthy."""
        state = self._state
        if not found or state.options(target.goal, target.ref).on("AllowStranding"):
            return set()
        found = [each for each in found if not state.options(target.goal, each.child).on("AllowStranding")]
        names = some(dict.fromkeys(f"{each.child} (of {each.parent})" for each in found))
        children = list(dict.fromkeys(each.child for each in found))
        reason = f"{'it' if ref == target.ref else ref} is in use by {names}"
        # Only the step of the object itself is a gate, so what goes with an owner is not looked at again.
        if found and ref == target.ref and all(is_awaited(state, each.parent) for each in found):
            self.passing += [TransientNeed(each.need, each.parent) for each in found]
            self.notes.append(f"{target.ref} stays until a later sync if, when its turn comes, {reason}")
            return set(children)
        if any(self._is_rolling(each.parent) for each in found) and not target.goal.awaits_rollouts:
            reason += " until a rollout ends, which --no-wait does not wait for"
        if found:
            self.in_use[target.ref], state.in_use[target.ref] = reason, children
            self.outlasted.add(target.ref)
        return set()

    def _users(self) -> dict[Ref, list[Ref]]:
        """For each object that is to go, what will go on needing it. Transient needs are put in `passing`."""
        state, found = self._state, defaultdict(list)
        delete_hooks = {hook.ref for goal in state.goals if goal.deleting for hook in goal.hooks}
        for need in state.needs_after:
            subject, target = need.subject, self._deletions.get(need.target)
            stays = (
                subject not in self._deletions or subject in state.changes
            ) and subject not in delete_hooks
            if target is None or not stays or (need.target in state.vacated and subject not in state.changes):
                continue
            history = _is_collected(state, target) and state.options(target.goal, target.ref).on(
                "ConfigGCKeepHistory"
            )
            if not (need.holds or (history and need.rule == "history")) or self._has_another_backend(need):
                continue
            if subject.kind == kinds.POD and terminating(state.after.objects[subject]):
                self.passing.append(TransientNeed(need, None))
            elif (workload := self._rollout_ending(need)) and target.goal.awaits_rollouts and not history:
                self.passing.append(TransientNeed(need, workload))
            else:
                found[need.target].append(subject)
        return found

    def _judge(self, ref: Ref, target: Deletion, users: list[Ref]) -> None:
        state, goal = self._state, target.goal
        tops = [state.after.top_workload(user) for user in users]
        names = some(
            dict.fromkeys(
                str(u) if u == top else f"{u} (of {top})" for u, top in zip(users, tops, strict=True)
            )
        )
        reason = f"{'it' if ref == target.ref else ref} is in use by {names}"
        plain_prune = target.cause is Cause.PRUNE and target.ref.kind in kinds.CONFIG
        allowed = state.options(goal, target.ref).on("AllowStranding") or all(
            goal.options_of(state.after.objects[top]).on("AllowStranding") for top in tops
        )
        if _is_collected(state, target):
            self.in_use[target.ref] = reason
            state.in_use[target.ref] = users
        elif not goal.awaits_rollouts and any(
            self._is_rolling(top) for user, top in zip(users, tops, strict=True) if user != top
        ):
            self.in_use[target.ref] = f"{reason} until a rollout ends, which --no-wait does not wait for"
        elif plain_prune or (allowed and ref.kind not in _PROTECTED):
            self.warnings.append(f"{ref} goes although it is in use by {names}")
        elif goal.deleting and target.ref.kind not in kinds.CONTAINERS and not all(map(self._is_own, tops)):
            said = f"{ref} is in use by {names}; remove those first{_override_for(ref)}"
            self.refusals.append(Refusal(RefusalCode.IN_USE, said, ref, str(goal.app)))
        else:
            self.held[target.ref] = reason

    def _has_another_backend(self, need: Need) -> bool:
        def is_backend(each: Need) -> bool:
            return each.strength is Strength.BACKEND and each.target.kind in kinds.WORKLOADS

        return is_backend(need) and any(
            is_backend(other) and other.target not in self._deletions for other in self._needs[need.subject]
        )

    def _rollout_ending(self, need: Need) -> Ref | None:
        """The workload whose new template lacks this need of one of its old Pods or ReplicaSets."""
        workload = self._state.after.top_workload(need.subject)
        if workload == need.subject or any(
            own.target == need.target for own in self._needs.get(workload, ())
        ):
            return None
        return workload if self._is_rolling(workload) else None

    def _is_rolling(self, workload: Ref) -> bool:
        """Whether this sync will see, or has yet to see, all of the workload's Pods replaced."""
        change = self._state.changes.get(workload)
        if change is None or change.live is None or workload in self._state.snapshot.progress.ready:
            return False
        replaces_its_pods = (
            workload.kind in (kinds.DEPLOYMENT, kinds.STATEFUL_SET, kinds.DAEMON_SET)
            and not dig(change.body, "spec.paused")
            and text(change.body, "spec.updateStrategy.type") != "OnDelete"
            and not number(change.body, "spec.updateStrategy.rollingUpdate.partition")
        )
        health = assess(change.live)
        unsettled = change.verb is not Verb.KEEP or (health is not None and health.state is not State.HEALTHY)
        return replaces_its_pods and unsettled

    def _is_own(self, ref: Ref) -> bool:
        owner = self._state.snapshot.owner(ref)
        return owner in self._state.instances


def _override_for(ref: Ref) -> str:
    if ref.kind == kinds.VOLUME:
        return ", or if a StatefulSet of the app made them, set Purge=true (--purge)"
    return "" if ref.kind in _PROTECTED else ", or set AllowStranding=true (--allow-stranding)"


def _is_collected(state: PlanningState, target: Deletion) -> bool:
    """Whether this is config that goes only if unused. Either value of ConfigGC says so to `--prune`."""
    if target.cause is not Cause.PRUNE or target.ref.kind not in kinds.CONFIG:
        return False
    options = state.options(target.goal, target.ref)
    return bool(options.get("ConfigGC")) or options.on("ConfigGCKeepHistory")


def unlistable_config(state: PlanningState, targets: dict[Ref, Deletion]) -> dict[Ref, str]:
    """Config that collection must keep, because some of what could be using it cannot be seen."""
    found = {}
    for ref, target in targets.items():
        if state.snapshot.unread and _is_collected(state, target):
            unread = {*state.snapshot.unread_in(ref.namespace), *state.snapshot.unread_in("")}
            if users := sorted(kind for kind in unread if kind in _CONFIG_USERS or not kind.built_in):
                found[ref] = f"its users could not be listed ({some(users, 3)})"
    return found
