"""What goes with a child Application. Its own controller deletes that, so no owner reference shows it."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from ebbtide.engine.child_finder import ChildFinder
from ebbtide.engine.reader import read
from ebbtide.kube import Client
from ebbtide.model import kinds
from ebbtide.model.app import App
from ebbtide.model.applications import listed_objects
from ebbtide.model.errors import ApiError, EbbtideError
from ebbtide.model.finalizers import cascades
from ebbtide.model.objects import Obj, ref_of, terminating, uid_of
from ebbtide.model.policy import Neighbours
from ebbtide.model.refs import Ref
from ebbtide.model.resources import CLAIMS
from ebbtide.model.snapshot import Child, ChildData
from ebbtide.plan.order.apps import tiers
from ebbtide.plan.planner import Decision
from ebbtide.plan.removing.data import is_marked_expendable
from ebbtide.tasks import gather

PlanDeletion = Callable[[Client, Sequence[App]], Awaitable[Decision]]

_ANSWER_WITHIN = 10.0  # Seconds. A cluster that is down must not hold up the rest of a parent's work.


async def forecast_children(
    client: Client, decision: Decision, finder: ChildFinder, plan_deletion: PlanDeletion
) -> dict[Ref, Child]:
    """For each Application that the plan deletes, if data goes with it at any depth."""
    state = decision.state
    # Nothing is withheld from a deletion, so only the plan that a person may read looks at its children.
    leaving = [
        obj
        for obj, instance, deleting in _leaving(decision)
        if not (deleting and (instance or state.snapshot.progress.started))
    ]
    if not leaving:
        return {}
    staying = [
        state.snapshot.objects.get(ref, {}) | wanted.body
        for goal in state.goals
        for ref, wanted in goal.objects.items()
        if ref.kind == kinds.APPLICATION
    ]
    children = await Forecast(finder, plan_deletion, staying).of(client, leaving)
    return children if any(child.data for child in children.values()) else {}


def _leaving(decision: Decision) -> Iterator[tuple[Obj, str, bool]]:
    """Each Application that takes its objects along, with its parent's instance name and if that goes too."""
    for ref, each in (decision.removal.deletions | decision.hook_removal.deletions).items():
        obj = decision.state.snapshot.objects[ref]
        if ref.kind == kinds.APPLICATION and cascades(obj) and not terminating(obj):
            yield obj, each.goal.app.policy.instance, each.goal.deleting


@dataclass
class Forecast:
    """`staying` are Applications as they are about to be, which may take objects over."""

    finder: ChildFinder
    plan_deletion: PlanDeletion
    staying: Sequence[Obj]
    seen: set[str] = field(default_factory=set)  # Applications can deploy each other in a circle.

    async def of(self, client: Client, applications: Sequence[Obj]) -> dict[Ref, Child]:
        found: dict[Ref, Child] = {}
        by_cluster: dict[Client, list[tuple[Obj, App]]] = defaultdict(list)

        async def place(obj: Obj) -> None:
            try:
                async with asyncio.timeout(_ANSWER_WITHIN):
                    obj = await _with_status(client, obj)
                    there, app = await self.finder.deployed_by(client, obj)
                by_cluster[there].append((obj, app))
            except (EbbtideError, TimeoutError):
                found[ref_of(obj)] = _guessed(obj)

        async def plan(there: Client, pairs: Sequence[tuple[Obj, App]]) -> None:
            try:
                found.update(await self._on_one_cluster(client, there, pairs))
            except (EbbtideError, TimeoutError):
                found.update({ref_of(obj): _guessed(obj) for obj, _ in pairs})

        fresh = [obj for obj in applications if uid_of(obj) not in self.seen]
        self.seen.update(map(uid_of, fresh))
        await gather(map(place, fresh))
        await gather(plan(there, pairs) for there, pairs in by_cluster.items())
        return found

    async def _on_one_cluster(
        self, client: Client, there: Client, pairs: Sequence[tuple[Obj, App]]
    ) -> dict[Ref, Child]:
        if not await _may_have_data(there, [app for _, app in pairs]):
            return {}
        refs = {app.instance: ref_of(obj) for obj, app in pairs}
        wants = await self.finder.wanted_by(client, there, self.staying)
        others = Neighbours({name: wanted for name, wanted in wants.items() if name not in refs})
        apps = [replace(app, policy=replace(app.policy, neighbours=others)) for _, app in pairs]
        decision = await self.plan_deletion(there, apps)

        data: dict[str, list[ChildData]] = defaultdict(list)
        for loss in decision.removal.losses:
            allowed = is_marked_expendable(decision.state, loss.target, [loss.claim])
            data[loss.target.goal.app.instance].append(ChildData(loss.claim, loss.certain, allowed))
        grandchildren = list(_leaving(decision))
        below = await self.of(there, [obj for obj, _, _ in grandchildren])
        for obj, instance, _ in grandchildren:
            data[instance] += below.get(ref_of(obj), Child()).data

        needs: dict[str, list[Ref]] = defaultdict(list)
        for tier in tiers(list(refs), {}, [decision.plan]):
            for user in (name for each in tier.after for name in each.apps):
                needs[user].append(refs[tier.app])
        has_steps = {step.app for step in decision.plan.steps}
        return {
            refs[app.instance]: Child(tuple(data[app.instance]), tuple(needs[app.instance]))
            if str(app) in has_steps or _is_understood(app, decision)
            else _guessed(obj)
            for obj, app in pairs
        }


async def _may_have_data(client: Client, apps: Sequence[App]) -> bool:
    """On a cluster with no claims, one request spares planning the deletion of a whole fleet."""
    if any(
        ref.kind in (kinds.APPLICATION, kinds.APPLICATION_SET) for app in apps for ref in app.policy.found
    ):
        return True
    try:
        async with asyncio.timeout(_ANSWER_WITHIN):
            return await client.count(CLAIMS) != 0
    except ApiError:
        return True


def _is_understood(app: App, decision: Decision) -> bool:
    """False if it lists live objects and none is tracked as expected, as under another tracking method."""
    snapshot = decision.state.snapshot
    live = [ref for ref in app.policy.found if ref in snapshot.objects]
    return not (live or snapshot.unread) or any(map(snapshot.owner, live))


async def _with_status(client: Client, application: Obj) -> Obj:
    """The Application with its status, which the snapshot of a deletion leaves out."""
    if "status" in application or not (resource := (await client.discover()).find(kinds.APPLICATION)):
        return application
    return await read(client, resource, ref_of(application)) or application


def _guessed(application: Obj) -> Child:
    """With no plan to go by, any claim that it lists may lose data, as may whatever can have claims."""
    listed = listed_objects(application)
    claims = [ref for ref in listed if ref.kind == kinds.CLAIM]
    if any(ref.kind in (kinds.NAMESPACE, kinds.STATEFUL_SET) or not ref.kind.built_in for ref in listed):
        claims.append(ref_of(application))
    return Child(tuple(ChildData(ref, certain=False) for ref in claims))
