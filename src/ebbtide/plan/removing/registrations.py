"""A webhook or APIService that a leaving backend registered for itself must not outlive it."""

from ebbtide.model import kinds
from ebbtide.model.refs import Ref
from ebbtide.needs.backends import services_called
from ebbtide.plan.goals.goal import Goal
from ebbtide.plan.removing.leaving import DeletionSet
from ebbtide.plan.removing.strangers import applied_by_tool
from ebbtide.plan.removing.targets import Cause, Deletion
from ebbtide.plan.state import PlanningState


def withdraw_registrations(state: PlanningState, leaving: DeletionSet) -> None:
    recorded = {ref: goal for goal in state.goals if goal.deleting or goal.prune for ref in goal.recorded}

    def remover(service: Ref) -> Goal | None:
        if service in leaving.deletions:
            target = leaving.target_behind(service)
            may_stay = target.cause is Cause.RECREATE or leaving.deletions[service].cause is Cause.MADE
            return None if may_stay else target.goal
        return None if service in state.after.objects else recorded.get(service)

    for ref, obj in state.now.of(*kinds.REGISTRATIONS):
        services = [service for service, _ in services_called(ref, obj)]
        goal = remover(services[0]) if services and all(map(remover, services)) else None
        if goal is None or ref in state.changes or ref in state.kept or goal.app.policy.forbids(ref):
            continue
        if known := leaving.deletions.get(ref):
            # Some name a role as their owner, but cannot wait for it: the role outlives the backend.
            if known.cause is Cause.DESCENDS and all(parent.kind.built_in for parent in known.parents):
                known.parents, known.cause, known.why = (), Cause.REGISTERED, f"it calls {services[0]}"
        elif goal.options.on("Purge") or not (state.snapshot.owner(ref) or applied_by_tool(obj)):
            via = services[0] if services[0] in leaving.deletions else None
            leaving.add(Deletion(ref, goal, Cause.REGISTERED, f"it calls {services[0]}", via))
