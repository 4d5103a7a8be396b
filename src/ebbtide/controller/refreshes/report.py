"""What a controller that only observes says that it would do."""

import logging

from ebbtide.api.rules import shipped_rules
from ebbtide.argo.application import Application
from ebbtide.controller.deletions.schedule import Member
from ebbtide.controller.refreshes.policy import Verdict
from ebbtide.controller.refreshes.states import AppState
from ebbtide.controller.refreshes.status import Comparison
from ebbtide.engine.planning import make_plan
from ebbtide.model.refs import some

_MOST = 50


log = logging.getLogger("ebbtide")


def log_once(application: Application, state: AppState, said: str) -> None:
    if said != state.reported:
        state.reported = said
        log.info(said, extra={"app": application.key, "observed": True})


def of_comparison(application: Application, comparison: Comparison, verdict: Verdict, held: str) -> str:
    plan = comparison.plan
    if comparison.resources is None or plan is None:
        return "would do nothing: " + "; ".join(message for _, message in comparison.conditions)
    differing = {each.ref for each in comparison.resources if not each.synced}
    if not differing:
        return "is Synced: would do nothing"
    steps = (
        some((step for step in plan.steps if step.action.writes and step.ref in differing), _MOST) or "prune"
    )
    if plan.refusals:
        return f"is OutOfSync: would refuse to sync, since {'; '.join(plan.refusals)}"
    if verdict.operation or application.obj.get("operation"):
        return f"is OutOfSync: would {steps}"
    why = verdict.error or held or "nothing asks for a sync"
    return f"is OutOfSync: would do nothing, since {why}; a sync would {steps}"


async def of_deletion(member: Member) -> str:
    resolved, request = member.resolved, member.request()
    plan = await make_plan(resolved.destination.client, [request], shipped_rules(), resolved.judge)
    if plan.refusals:
        return f"is being deleted: would refuse, since {'; '.join(plan.refusals)}"
    return f"is being deleted: would delete, in order, {some(plan.deletions, _MOST) or 'nothing yet'}"
