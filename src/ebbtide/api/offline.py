"""Planning with no cluster."""

from dataclasses import replace

from ebbtide.api.rules import shipped_rules
from ebbtide.model.app import Delete, Request
from ebbtide.model.censor import Censor
from ebbtide.model.plan import Plan
from ebbtide.model.refs import some
from ebbtide.plan.goals.resolve import resolve
from ebbtide.plan.offline import assume_discovery, holding
from ebbtide.plan.planner import decide


def plan_offline(*requests: Request) -> Plan:
    """The plan for a first sync, or for deleting just what the manifests say. It cannot be run."""
    discovery, assumed = assume_discovery(
        [each.body for request in requests for each in request.app.manifests]
    )
    snapshot = holding([r.app for r in requests if isinstance(r, Delete)], discovery, shipped_rules())
    goals = resolve(requests, discovery, snapshot.records or {}, shipped_rules())
    plan = decide(goals, snapshot).plan
    notes = [f"assuming that the cluster serves {some(assumed)}"] if assumed else []
    if any(goal.deleting for goal in goals):
        notes.append(
            "manifests show no finalizers, descendants or strangers; a plan against the cluster does"
        )
    censor = Censor(each.body for request in requests for each in request.app.manifests)
    return censor.passed(replace(plan, notes=(*notes, *plan.notes)))
