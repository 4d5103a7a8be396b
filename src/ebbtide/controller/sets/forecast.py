"""The order in which generated Applications would leave, worked out with no controller running."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from ebbtide.api.rules import shipped_rules
from ebbtide.argo.application import Application
from ebbtide.argo.sets.applicationset import ApplicationSet
from ebbtide.controller.commons import Commons
from ebbtide.controller.deletions.departure import Departure, Held, precedences, prepare
from ebbtide.controller.metrics import Metrics
from ebbtide.controller.resolving import ClusterPaused, Resolver
from ebbtide.controller.sets.removing import turns_in
from ebbtide.controller.store import Store
from ebbtide.controller.syncs.comparing import Comparer
from ebbtide.engine.planning import ExecutablePlan, make_plan
from ebbtide.engine.reader import gather
from ebbtide.model.app import App, Delete
from ebbtide.model.errors import EbbtideError
from ebbtide.model.objects import Obj, uid_of
from ebbtide.model.options import Options
from ebbtide.model.policy import Precedence
from ebbtide.plan.order.apps import Tier, tiers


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
    control, found = resolver.control, Forecast()
    store = Store(control.client, control.namespace, read_only=True)
    commons = Commons(resolver, store, Metrics(tuple), lambda *_: None, None)
    apps = {each.name: each for each in leaving}
    for _ in range(2):  # The controller's own app goes after those of every set, which it must know first.
        for appset, owned in _by_set(commons, apps.values()):
            turns = turns_in(commons, appset, owned, {})
            commons.turns.give(
                appset.name, {name: (uid_of(owned[name]), turn) for name, turn in turns.items()}
            )

    declared: dict[str, Sequence[Precedence]] = {}
    by_cluster: dict[str, list[Departure]] = defaultdict(list)

    async def consider(application: Application) -> None:
        name, turn = application.name, commons.turns.of(application)
        if turn and turn.held:
            found.refusals.append(f"Application {name}: {turn.held}")
        declared[name] = precedences(turn, ()) if turn else ()
        try:
            departure = await prepare(commons, Comparer(commons), application)
        except EbbtideError as error:
            (found.refusals if isinstance(error, Held | ClusterPaused) else found.unknown).append(
                f"Application {name}: {error}"
            )
            return
        declared[name] = departure.app.policy.after
        by_cluster[departure.resolved.destination.reach].append(departure)

    await gather(map(consider, apps.values()))
    for departures in by_cluster.values():
        resolved = departures[0].resolved
        requests = [
            _request(each.request(commons).app, options)
            for each in sorted(departures, key=lambda each: each.name)
        ]
        try:
            found.plans.append(
                await make_plan(resolved.destination.client, requests, shipped_rules(), resolved.judge)
            )
        except EbbtideError as error:
            found.unknown.append(f"{resolved.destination.cluster}: {error}")
    found.refusals += [refusal for plan in found.plans for refusal in plan.refusals]
    found.tiers = tiers(list(apps), declared, found.plans)
    return found


def _by_set(commons: Commons, apps: Iterable[Application]) -> list[tuple[ApplicationSet, Mapping[str, Obj]]]:
    found: dict[str, tuple[ApplicationSet, dict[str, Obj]]] = {}
    for application in apps:
        if appset := commons.control.set_of(application):
            found.setdefault(appset.name, (appset, {}))[1][application.name] = application.obj
    return list(found.values())


def _request(app: App, options: Sequence[str]) -> Delete:
    return Delete(
        replace(app, options=app.options.over(Options.parse(options)), policy=replace(app.policy, idle=False))
    )
