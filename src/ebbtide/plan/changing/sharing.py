"""Which app gets each wanted object, where another has it or wants it too."""

from collections.abc import Sequence

from ebbtide.model import kinds
from ebbtide.model.plan import RefusalCode
from ebbtide.model.refs import Ref
from ebbtide.model.snapshot import Snapshot
from ebbtide.model.tracking import application_key, describe_instance, is_ebbtide
from ebbtide.plan.changing.changes import Change, Verb, compare
from ebbtide.plan.goals.goal import Desired, Goal
from ebbtide.plan.ownership import is_alive
from ebbtide.plan.state import PlanningState


def wanted_changes(goals: Sequence[Goal], snapshot: Snapshot) -> dict[Ref, Change]:
    """One change for each object. Of several apps that want it, its owner has it, or else the first."""
    changes: dict[Ref, Change] = {}
    for goal in goals:
        for ref, wanted in goal.objects.items():
            if goal.app.policy.only is not None and wanted.tracked and ref not in goal.app.policy.only:
                continue
            rival = changes.get(ref)
            owns = rival and snapshot.owner(ref) == goal.app.instance
            if rival is None or owns or (wanted.tracked and not rival.wanted.tracked):
                changes[ref] = compare(goal, wanted, snapshot)
    return changes


def check_owners(state: PlanningState) -> None:
    """Refuse to take what another live app has, unless it is giving that up in this very plan."""
    for goal in state.goals:
        for wanted in (*goal.objects.values(), *(hook for hook, _ in goal.running_hooks())):
            winner = state.changes.get(wanted.ref)
            if winner is None and wanted.hook is None:
                continue
            touched = wanted.tracked or (winner is not None and winner.verb is not Verb.KEEP)
            if touched and (forbidden := goal.app.policy.forbids(wanted.ref)):
                said = f"{wanted.ref} is not permitted: {forbidden}"
                state.refuse(RefusalCode.NOT_PERMITTED, goal, wanted.ref, said)
            if winner and winner.goal is not goal:
                if wanted.ref.kind not in kinds.CONTAINERS:
                    state.warnings.append(
                        f"{wanted.ref} is in both {winner.goal.app} and {goal.app}; the first of these has it"
                    )
            elif wanted.tracked:
                _check_owner(state, goal, wanted)


def _check_owner(state: PlanningState, goal: Goal, wanted: Desired) -> None:
    ref, options = wanted.ref, wanted.options
    owner = state.snapshot.owner(ref)
    if not owner or owner in state.instances:
        return
    described, still_wants = describe_instance(owner), goal.app.policy.neighbours.wanted_by(owner)
    if still_wants is not None and ref not in still_wants:
        return  # The object has moved from that Application's source to this one's.
    if not is_alive(owner, state.snapshot):
        if not is_ebbtide(owner):
            name = application_key(owner)
            state.warnings.append(
                f"{ref} is taken over from Application {name}, which has been deleted or renamed, "
                "unless another cluster has it"
            )
    elif options.on("FailOnSharedResource"):
        said = f"{ref} belongs to {described}, and FailOnSharedResource=true forbids sharing it"
        state.refuse(RefusalCode.SHARING_FORBIDDEN, goal, ref, said)
    elif options.on("TakeOver"):
        state.warnings.append(f"{ref} is taken over from {described}")
    elif ref.kind not in kinds.CONTAINERS:
        said = f"{ref} belongs to {described}; to take it, set TakeOver=true (--take-over)"
        state.refuse(RefusalCode.SHARED, goal, ref, said)
