"""Making the first plan of an operation."""

import secrets
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, fields, replace

from ebbtide.engine import records
from ebbtide.engine.censoring import OperationCensor
from ebbtide.engine.judge import Judge
from ebbtide.engine.observe import observe
from ebbtide.engine.server_warnings import listening
from ebbtide.kube import Client
from ebbtide.model.app import Request
from ebbtide.model.discovery import Discovery
from ebbtide.model.objects import kind_of, version_of
from ebbtide.model.plan import Plan
from ebbtide.model.rules import Rule
from ebbtide.plan.goals.goal import Goal
from ebbtide.plan.goals.resolve import resolve
from ebbtide.plan.planner import Decision


@dataclass(frozen=True, slots=True)
class Context:
    """What a plan was made from, so that the engine can make it again."""

    server: str
    requests: Sequence[Request]  # With the live values in place of generated ones.
    rules: Sequence[Rule]
    judge: Judge
    suffix: str
    goals: Sequence[Goal]
    stored: dict[str, records.Stored]  # By instance name.
    decision: Decision  # Its plan is not censored, and so is never shown.
    made_at: float
    censor: OperationCensor
    cached: bool


@dataclass(frozen=True, slots=True, kw_only=True)
class ExecutablePlan(Plan):
    """A plan that was made against a cluster, and so can run there."""

    context: Context = field(repr=False, compare=False)


async def make_plan(
    client: Client,
    requests: Sequence[Request],
    rules: Sequence[Rule],
    judge: Judge,
    suffix: str = "",
    recent: Discovery | None = None,
    cached: bool = False,
) -> ExecutablePlan:
    """A `recent` discovery spares asking for the cluster's kinds, if it has all that the apps name.

    With `cached`, the apps' objects and records may come from the cache, unless the plan would delete.
    """
    suffix = suffix or secrets.token_hex(3)
    with listening() as heard:  # The first request draws any warnings about the kubeconfig.
        discovery = recent or await client.discover()
    stored = await records.read_all(client, [request.app for request in requests], cached=cached)
    if recent and not _covers(recent, requests, stored.values()):
        discovery = await client.discover()
    notes, warnings = list[str](), list[str]()
    if any(manifest.render for request in requests for manifest in request.app.manifests):
        from ebbtide.engine.generated import keep_generated  # Only a chart with a Secret pays for the import.

        requests, notes, warnings = await keep_generated(client, discovery, requests, stored)
    goals = resolve(requests, discovery, {name: each.record for name, each in stored.items()}, rules, suffix)
    decision = await observe(client, goals, discovery, judge, cached=cached)
    unknown = [
        f"there is no app {goal.app.name} in namespace {goal.app.namespace}, so nothing is deleted"
        for goal in goals
        if goal.deleting
        and not goal.app.policy.instance
        and goal.app.instance not in stored
        and all(s.app != str(goal.app) for s in decision.plan.steps)
    ]
    plan = replace(
        decision.plan,
        notes=(*decision.plan.notes, *notes),
        warnings=(*decision.plan.warnings, *warnings, *unknown, *heard),
    )
    decision = replace(decision, plan=plan)
    censor, now = OperationCensor(client, decision.state), time.monotonic()
    shown = await censor.plan(plan)
    return ExecutablePlan(
        **{each.name: getattr(shown, each.name) for each in fields(shown)},
        context=Context(
            client.server, requests, rules, judge, suffix, goals, stored, decision, now, censor, cached
        ),
    )


def _covers(discovery: Discovery, requests: Sequence[Request], stored: Iterable[records.Stored]) -> bool:
    wanted = (manifest.body for request in requests for manifest in request.app.manifests)
    known = [
        *(ref for request in requests for ref in request.app.policy.found),
        *(ref for record, _ in stored for ref in (*record.objects, *record.leftovers)),
    ]
    return all(discovery.find(kind_of(b), version_of(b)) for b in wanted) and all(
        discovery.find(r.kind) for r in known
    )
