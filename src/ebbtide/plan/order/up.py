"""The way up: each object is applied once what it needs is there, and otherwise in order of waves."""

from collections import defaultdict
from collections.abc import Iterator

from ebbtide.model import kinds
from ebbtide.model.need import Need, Strength, Up
from ebbtide.model.objects import dig, labels_of, number, text
from ebbtide.model.plan import Action, Step, Work
from ebbtide.model.selectors import selects
from ebbtide.needs.controllers import Controllers, Standing
from ebbtide.needs.rbac import Rights
from ebbtide.needs.storage import class_of, volume_of
from ebbtide.plan.changing.changes import Verb
from ebbtide.plan.changing.volumes import misfit
from ebbtide.plan.goals.hooks import Phase
from ebbtide.plan.goals.resolve import providers
from ebbtide.plan.order.graph import Graph
from ebbtide.plan.order.items import Item, Items
from ebbtide.plan.order.schedule import Schedule, bend
from ebbtide.plan.state import PlanningState

Link = tuple[Item, Item, Need]


def order_up(state: PlanningState, items: Items, graph: Graph, schedule: Schedule) -> None:
    if not any(item.apply or item.ready for item in items):
        return
    links = list(_links(state, items))
    _bring_forward(state, links)
    _defer_claims(state, items, links, graph)
    for item, target, need in links:
        if need.strength is Strength.DECLARED or not target.comes_after(item):
            graph.order(target.apply, item.apply, need)
            graph.order(target.ready if need.up is Up.READY else None, item.apply, need)
    _await_outsiders(state, items, graph)
    for item in items:
        _defer_to_provider(state, items, item)
        if item.apply:
            schedule.place(item.app, "apply", item.at, [item.apply], [item.apply])
        if item.ready:
            schedule.place(item.app, "apply", item.ready_at, [], [item.ready])
        if not item.ref.kind.built_in:
            _await_kind(state, items, item, graph)
            _await_reporters(state, items, item, graph)


def _links(state: PlanningState, items: Items) -> Iterator[Link]:
    for need in state.needs_after:
        if need.up is Up.NOTHING:
            continue
        for item in items.runs.get(need.subject) or filter(None, [items.get(need.subject)]):
            beside = (run for run in items.runs.get(need.target, ()) if run.at.phase is item.at.phase)
            if target := items.get(need.target) or next(beside, None):
                yield item, target, need


def _bring_forward(state: PlanningState, links: list[Link]) -> None:
    """What an early wave cannot do without moves up to it. What already exists keeps its place."""
    hard = defaultdict(list)
    for item, target, need in links:
        verb = target.change.verb
        missing = verb is Verb.CREATE or (verb is Verb.RECREATE and item.at.phase is Phase.SYNC)
        insists = need.strength in (Strength.CONTAINER, Strength.DECLARED) and verb is not Verb.KEEP
        if need.strength.hard and item.change.goal is target.change.goal and (missing or insists):
            hard[item].append((target, need))
    at = {item: item.at for link in links for item in link[:2]}
    for item, need in bend(at, hard, min).items():
        item.at = at[item]
        if need.strength is not Strength.CONTAINER:
            phase = "" if item.at.phase is Phase.SYNC else f" of {item.at.phase.title}"
            state.notes.append(
                f"{item.ref} is brought forward to wave {item.at.rank}{phase}: {need.evidence}"
            )


def _defer_claims(state: PlanningState, items: Items, links: list[Link], graph: Graph) -> None:
    """A pending claim counts as created, and is not awaited, until there is something to bind it."""
    consumers: dict[Item, list[Item]] = defaultdict(list)
    for item, target, need in links:
        starts_pods = item.ref.kind != kinds.CRON_JOB and number(item.change.body, "spec.replicas", 1)
        if need.rule == "claim" and starts_pods:
            consumers[target].append(item)
    spoken_for = {target for _, target, need in links if need.rule == "volume" and need.holds}
    volumes = [item for item in items if item.ref.kind == kinds.VOLUME and item not in spoken_for]
    for claim in items:
        if claim.ref.kind != kinds.CLAIM or claim.ready is None or _binds_unprompted(state, claim):
            continue
        if first := min(consumers[claim], key=lambda consumer: consumer.at, default=None):
            claim.ready_at = max(claim.ready_at, first.at)
            graph.order(
                first.apply, claim.ready, f"{claim.ref} may wait for its first consumer", Strength.SERVES
            )
        elif volume := _static_volume_for(state, claim, volumes):
            claim.ready_at = max(claim.ready_at, volume.at)
            graph.order(volume.apply, claim.ready, f"{claim.ref} may bind {volume.ref}", Strength.SERVES)
        else:
            graph.remove(claim.ready)
            claim.ready = None


def _binds_unprompted(state: PlanningState, claim: Item) -> bool:
    index = state.after
    if (volume := volume_of(index, claim.ref)) is not None:
        return volume in index.objects
    named = class_of(index, claim.change.body)
    storage_class = index.objects.get(named) if named else None
    provisions = text(storage_class, "provisioner") not in ("", "kubernetes.io/no-provisioner")
    return provisions and text(storage_class, "volumeBindingMode") != "WaitForFirstConsumer"


def _static_volume_for(state: PlanningState, claim: Item, volumes: list[Item]) -> Item | None:
    """Take from `volumes` one that the claim can bind with no consumer."""
    body, named = claim.change.body, class_of(state.after, claim.change.body)
    if named and text(state.after.objects.get(named), "volumeBindingMode") == "WaitForFirstConsumer":
        return None
    for volume in volumes:
        offer = state.after.objects[volume.ref]
        free = not dig(offer, "spec.claimRef") and text(offer, "spec.storageClassName") == (
            named.name if named else ""
        )
        if free and not misfit(body, offer) and selects(dig(body, "spec.selector"), labels_of(offer)):
            volumes.remove(volume)
            return volume
    return None


def _defer_to_provider(state: PlanningState, items: Items, item: Item) -> None:
    """No wave waits for an address or a volume that only a controller of a later wave could give."""
    if item.ready and item.ref.kind in (kinds.INGRESS, kinds.SERVICE, kinds.CLAIM):
        rights, candidates = (
            state.after.memoised(Rights),
            state.after.memoised(Controllers).of(item.ref.kind, item.ref.namespace),
        )
        givers = [each.workload for each in candidates if each.can_report]
        if item.ref.kind == kinds.CLAIM:
            givers = [each for each in rights.grants if rights.may(each, "create", "", "persistentvolumes")]
        for giver in filter(None, map(items.get, givers)):
            if giver.change.verb is Verb.CREATE and giver.comes_after(item):
                item.ready_at = max(item.ready_at, giver.at)


def _await_outsiders(state: PlanningState, items: Items, graph: Graph) -> None:
    """A declared need may name a live object of no app in the plan."""
    for need in state.needs_after:
        item = items.get(need.subject) if need.rule == "depends-on" else None
        if item and item.apply and need.target not in items.objects and need.target not in items.runs:
            step = Step(f"{Action.AWAIT_READY} {need.target.key}", Action.AWAIT_READY, item.app, need.target)
            graph.order(graph.add(step), item.apply, need)


def _await_kind(state: PlanningState, items: Items, item: Item, graph: Graph) -> None:
    body, kind = item.change.body, item.ref.kind
    if item.change.wanted.resource is not None:
        return
    name, why = f"{Action.AWAIT_KIND} {body['apiVersion']} {kind.name}", f"{kind} is not served yet"
    step = graph.add(Step(name, Action.AWAIT_KIND, item.app, item.ref, why, work=Work(body=body)))
    graph.order(step, item.apply, why)
    for provider in filter(None, map(items.get, providers(state.after, kind))):
        graph.order(
            provider.ready or provider.apply, step, f"{provider.ref} may provide it", Strength.BACKEND
        )


def _await_reporters(state: PlanningState, items: Items, item: Item, graph: Graph) -> None:
    """Note whether a custom resource can expect a status, and judge it only once its controller runs."""
    if item.ready is None:
        return
    for workload, standing, _, can_report in state.after.memoised(Controllers).of(
        item.ref.kind, item.ref.namespace
    ):
        controller = items.get(workload)
        if can_report and standing is Standing.NAMED and not (controller and controller.comes_after(item)):
            graph.steps[item.ready].work.reports = True
            if controller and controller.ready_at <= item.ready_at:
                graph.order(controller.ready, item.ready, f"{workload} reports on it", Strength.CONTROLLER)
