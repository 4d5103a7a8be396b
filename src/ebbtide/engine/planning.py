"""Making the first plan of an operation."""

import secrets
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from ebbtide.engine import records
from ebbtide.engine.censoring import OperationCensor
from ebbtide.engine.judge import Judge
from ebbtide.engine.observe import observe
from ebbtide.engine.server_warnings import listening
from ebbtide.kube import Client
from ebbtide.model.app import Request
from ebbtide.model.catalog import Catalog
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


async def make_plan(
    client: Client,
    requests: Sequence[Request],
    rules: Sequence[Rule],
    judge: Judge,
    suffix: str = "",
    recent: Catalog | None = None,
) -> Plan:
    """A `recent` catalog spares asking for the cluster's kinds, if it has all that the apps name."""
    suffix = suffix or secrets.token_hex(3)
    with listening() as heard:  # The first request draws any warnings about the kubeconfig.
        catalog = recent or await client.discover()
    stored = await records.read_all(client, [request.app for request in requests])
    if recent and not _covers(recent, requests, stored.values()):
        catalog = await client.discover()
    notes, warnings = list[str](), list[str]()
    if any(manifest.render for request in requests for manifest in request.app.manifests):
        from ebbtide.engine.generated import keep_generated  # Only a chart with a Secret pays for the import.

        requests, notes, warnings = await keep_generated(client, catalog, requests, stored)
    goals = resolve(requests, catalog, {name: each.record for name, each in stored.items()}, rules, suffix)
    decision = await observe(client, goals, catalog, judge)
    unknown = [
        f"there is no app {goal.app.name} in namespace {goal.app.namespace}, so nothing is deleted"
        for goal in goals
        if goal.deleting
        and not goal.app.terms.instance
        and goal.app.instance not in stored
        and all(s.app != str(goal.app) for s in decision.plan.steps)
    ]
    plan = replace(
        decision.plan,
        notes=(*decision.plan.notes, *notes),
        warnings=(*decision.plan.warnings, *warnings, *unknown, *heard),
    )
    decision = replace(decision, plan=plan)
    censor, now = OperationCensor(client, decision.scene), time.monotonic()
    return replace(
        await censor.plan(plan),
        context=Context(client.server, requests, rules, judge, suffix, goals, stored, decision, now, censor),
    )


def _covers(catalog: Catalog, requests: Sequence[Request], stored: Iterable[records.Stored]) -> bool:
    wanted = (manifest.body for request in requests for manifest in request.app.manifests)
    known = [
        *(ref for request in requests for ref in request.app.terms.found),
        *(ref for record, _ in stored for ref in (*record.objects, *record.leftovers)),
    ]
    return all(catalog.find(kind_of(b), version_of(b)) for b in wanted) and all(
        catalog.find(r.kind) for r in known
    )
