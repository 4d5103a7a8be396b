"""Freeing a claim that is to be replaced from the workloads that mount it."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

from ebbtide.health import Health, State
from ebbtide.model import kinds
from ebbtide.model.objects import number, terminating, text
from ebbtide.model.plan import RefusalCode
from ebbtide.model.refs import Ref
from ebbtide.needs.pods import has_finished
from ebbtide.plan.changing.changes import Change
from ebbtide.plan.goals.goal import Goal
from ebbtide.plan.goals.hooks import is_hook
from ebbtide.plan.removing import strangers
from ebbtide.plan.removing.targets import Cause, Deletion
from ebbtide.plan.state import PlanningState

STOPPED = Health(State.PROGRESSING, "a sync has yet to start it again")


@dataclass
class Pause:
    """A workload that is scaled to zero while claims that it mounts are replaced."""

    goal: Goal
    replicas: int
    claims: list[Ref] = field(default_factory=list)


def free_claims(
    state: PlanningState,
    claims: list[Ref],
    targets: dict[Ref, Deletion],
    recreate: Callable[[Change, str], None],
) -> dict[Ref, Pause]:
    # An earlier run may have stopped some, and knows how many replicas they had.
    pauses = {
        ref: Pause(goal, replicas)
        for goal in state.goals
        for ref, replicas in goal.record.stopped
        if ref in state.now.objects and (not goal.deleting or _is_down(state, ref, replicas))
    }
    users: dict[Ref, dict[Ref, list[Ref]]] = defaultdict(lambda: defaultdict(list))
    for need in state.needs_now if claims else ():
        if need.rule == "claim" and not terminating(state.now.objects[need.subject]):
            users[need.target][state.now.top_workload(need.subject)].append(need.subject)

    for claim in claims:
        goal = targets[claim].goal
        for workload, parts in users[claim].items():
            obj, change = state.now.objects[workload], state.changes.get(workload)
            own = change.goal is goal if change else state.snapshot.owner(workload) == goal.app.instance
            if workload in targets:
                targets[workload].propagation = "Background"  # The workload's Pods cannot stay after all.
            elif own and workload.kind in kinds.SCALABLE:
                _check_pause(state, goal, workload, claim)
                pauses.setdefault(workload, Pause(goal, number(obj, "spec.replicas", 1))).claims.append(claim)
            elif own and workload.kind == kinds.JOB and has_finished(workload, obj):
                # Recreating the Job would run it again, on data that it has already worked on.
                pods = (part for part in parts if part.kind == kinds.POD)
                targets |= {
                    pod: Deletion(pod, goal, Cause.DRAIN, f"it has finished, and holds {claim}")
                    for pod in pods
                }
            elif own and change:  # A workload that cannot be scaled is stopped by deleting it.
                recreate(change, f"it mounts {claim}")
            elif own and is_hook(obj):
                targets[workload] = Deletion(
                    workload, goal, Cause.DRAIN, f"a past run of a hook, which holds {claim}"
                )
            else:
                holder = (
                    f"{workload}, which --prune would remove," if own else strangers.describe(state, workload)
                )
                said = f"{claim} cannot be replaced while {holder} mounts it"
                state.refuse(RefusalCode.IN_USE, goal, claim, said)
    return pauses


def _is_down(state: PlanningState, workload: Ref, replicas: int) -> bool:
    """A deletion starts a stopped workload too, if it leaves that workload behind."""
    return replicas > 0 and not number(state.now.objects[workload], "spec.replicas", 1)


def _check_pause(state: PlanningState, goal: Goal, workload: Ref, claim: Ref) -> None:
    obj = state.now.objects[workload]
    if not number(obj, "spec.replicas", 1):
        return
    state.warnings.append(f"{workload} is down while {claim} is replaced")
    if text(obj, "spec.persistentVolumeClaimRetentionPolicy.whenScaled") == "Delete":
        loss = (
            f"stopping {workload}, to replace {claim}, deletes its own claims, since its whenScaled is Delete"
        )
        if state.options(goal, workload).on("AllowDataLoss"):
            state.warnings.append(loss)
        else:
            remedy = "sync that as Retain first, or set AllowDataLoss=true (--allow-data-loss)"
            state.refuse(RefusalCode.DATA_LOSS, goal, workload, f"{loss}; {remedy}")
