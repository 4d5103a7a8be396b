"""The order in which Applications would leave, worked out with no controller running."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from ebbtide.api.rules import shipped_rules
from ebbtide.argo.application import Application
from ebbtide.controller.clock import Clock
from ebbtide.controller.deletions.order import deletion_order
from ebbtide.controller.deletions.pending import SetRemoval
from ebbtide.controller.deletions.preparing import prepare
from ebbtide.controller.deletions.schedule import Member
from ebbtide.controller.refreshes.states import AppState
from ebbtide.controller.resolving import ClusterPaused, Resolver
from ebbtide.engine.planning import ExecutablePlan, make_plan
from ebbtide.model.app import App, Delete
from ebbtide.model.errors import EbbtideError
from ebbtide.model.objects import Obj
from ebbtide.model.options import Options
from ebbtide.plan.order.apps import Tier, tiers
from ebbtide.tasks import gather


@dataclass
class Forecast:
    tiers: Sequence[Tier] = ()
    plans: list[ExecutablePlan] = field(default_factory=list)  # One for each cluster.
    refusals: list[str] = field(default_factory=list)
    unknown: list[str] = field(default_factory=list)  # What could not be planned from here.


async def forecast(
    resolver: Resolver, leaving: Iterable[Application], options: Sequence[str] = ()
) -> Forecast:
    """It writes nothing. `options` are those that the deletion is about to be given."""
    control, found, clock = resolver.control, Forecast(), Clock()
    apps, by_set = {each.key: each for each in leaving}, defaultdict[str, dict[str, Obj]](dict)
    for key, application in apps.items():
        if appset := control.set_of(application):
            by_set[appset.key][key] = application.obj
    for key, owned in by_set.items():
        resolver.pending.set_removal(key, SetRemoval(control.sets[key], owned))
    marked = {key: control.applications[key] for key in control.applications.deleting()}
    positions, began = deletion_order(control, resolver.pending, marked | apps), clock.monotonic()
    by_cluster: dict[str, list[Member]] = defaultdict(list)

    async def consider(key: str) -> None:
        position = positions[key]
        for refusal in filter(None, (position.step and position.step.held, position.refusal)):
            found.refusals.append(f"Application {key}: {refusal}")
        if position.refusal:
            return
        try:
            member = await prepare(resolver, apps[key], position, AppState(apps[key].uid, began), clock)
        except EbbtideError as error:
            (found.refusals if isinstance(error, ClusterPaused) else found.unknown).append(
                f"Application {key}: {error}"
            )
        else:
            by_cluster[member.resolved.destination.reach].append(member)

    await gather(map(consider, apps))
    for members in by_cluster.values():
        resolved = members[0].resolved
        requests = [_request(each.app, options) for each in sorted(members, key=lambda each: str(each.app))]
        try:
            found.plans.append(
                await make_plan(resolved.destination.client, requests, shipped_rules(), resolved.judge)
            )
        except EbbtideError as error:
            found.unknown.append(f"{resolved.destination.cluster}: {error}")
    found.refusals += [refusal for plan in found.plans for refusal in plan.refusals]
    found.tiers = tiers(list(apps), {key: positions[key].after for key in apps}, found.plans)
    return found


def _request(app: App, options: Sequence[str]) -> Delete:
    return Delete(
        replace(app, options=app.options.over(Options.parse(options)), policy=replace(app.policy, idle=False))
    )
