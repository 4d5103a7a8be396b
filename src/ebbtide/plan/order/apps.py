"""Order between whole apps that are leaving. Hard needs between their objects overrule it."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from graphlib import TopologicalSorter
from typing import NamedTuple

from ebbtide.model.grouping import grouped
from ebbtide.model.need import Need, Strength
from ebbtide.model.plan import Action, Plan, Step
from ebbtide.model.policy import AppPolicy, Precedence
from ebbtide.model.refs import some
from ebbtide.plan.cycles import components, path
from ebbtide.plan.order.graph import Graph
from ebbtide.plan.state import PlanningState


class Tier(NamedTuple):
    """One app's place in a teardown. Apps with one number can go together."""

    number: int
    app: str
    objects: int | None  # How many objects the app deletes, if that is known.
    after: Sequence[Precedence]


def order_apps(state: PlanningState, graph: Graph) -> dict[str, list[Precedence]]:
    """Gives what it inferred. A need goes with its subject, so a later plan has to be told of it."""
    apps = {str(goal.app): goal.app.policy for goal in state.goals if goal.deleting}
    if len(apps) < 2 or not any(policy.whole or policy.after for policy in apps.values()):
        return {}
    steps = grouped((step.app, step.id) for step in graph.steps.values())

    # Many apps wait for the same others, so each such group ends in one barrier, and edges stay linear.
    barriers: dict[tuple[str, ...], str | None] = {}

    def barrier(others: tuple[str, ...]) -> str | None:
        if others not in barriers:
            barriers[others] = None
            if present := [other for other in others if other in steps]:
                name, why = f"gone {' '.join(present)}", f"end of {some(present, 3)}"
                barriers[others] = graph.add(Step(name, Action.BARRIER, present[0], why=why))
                for step in (step for other in present for step in steps[other]):
                    graph.order(step, name, "an app has not gone until all of it has")
        return barriers[others]

    inferred = _inferred(apps, _needs_between(graph))
    for app, policy in apps.items():
        for others, reason in (*policy.after, *inferred.get(app, ())):
            end = barrier(others)
            for first in steps.get(app, ()):
                graph.order(end, first, reason, Strength.STEP)
    return inferred


def _inferred(
    apps: Mapping[str, AppPolicy], needs: Mapping[tuple[str, str], Need]
) -> dict[str, list[Precedence]]:
    def may_wait_for(app: str) -> bool:
        """Waiting for an idle app sets it off, which is right only if all that it waits for is here too."""
        awaited = {other for each in apps[app].after for other in each.apps} if apps[app].idle else set()
        return not apps[app].idle or bool(awaited and awaited <= apps.keys())

    leader = components(grouped(needs))  # Apps that need each other cannot go whole.
    found = defaultdict(list)
    for (first, then), need in needs.items():
        due = first in apps and then in apps and apps[then].whole and leader[first] != leader[then]
        if due and may_wait_for(first):
            found[then].append(Precedence((first,), need.evidence))
    return dict(found)


def _needs_between(graph: Graph) -> dict[tuple[str, str], Need]:
    """For each app that needs another, its strongest reason."""
    found: dict[tuple[str, str], Need] = {}
    for edge in sorted(graph.edges, key=lambda edge: (edge.strength, edge.first, edge.then)):
        first, then = graph.steps[edge.first].app, graph.steps[edge.then].app
        if first != then and isinstance(edge.cause, Need) and edge.strength is not Strength.FOREIGN:
            found.setdefault((first, then), edge.cause)
    return found


def tiers(
    apps: Sequence[str], declared: Mapping[str, Sequence[Precedence]], plans: Iterable[Plan]
) -> list[Tier]:
    """Plans and declared order, summed up app by app."""
    after = {app: list(declared.get(app, ())) for app in apps}
    before = {app: {other for others, _ in after[app] for other in others if other in after} for app in apps}
    counts: dict[str, int] = {}
    inferred: dict[tuple[str, str], str] = {}
    for plan in plans:
        steps, deleted = {step.id: step for step in plan.steps}, set(plan.deletions)
        counts |= dict.fromkeys(plan.apps, 0)
        for step in plan.steps:
            counts[step.app] += step.action is Action.DELETE and step.ref in deleted
            for wait in step.after:
                other = steps[wait.step].app
                if other != step.app and step.ref and other not in before[step.app]:
                    inferred.setdefault((other, step.app), wait.reason)
    leader = components(grouped((first, app) for app, firsts in before.items() for first in firsts))
    graph = {
        app: [first for first in sorted(firsts) if leader[first] != leader[app]]
        for app, firsts in before.items()
    }
    for (first, then), why in sorted(inferred.items()):
        circular = path(graph, first, then) is not None
        graph[then] += [] if circular else [first]
        after[then].append(Precedence((first,), f"{why}, so some of that goes early" if circular else why))
    numbers: dict[str, int] = {}
    for app in TopologicalSorter(graph).static_order():
        numbers[app] = 1 + max((numbers[first] for first in graph[app]), default=0)
    return sorted(Tier(numbers[app], app, counts.get(app), after[app]) for app in apps)
