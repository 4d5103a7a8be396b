"""The way up: each object is applied once what it needs is there, and otherwise in order of waves."""

from collections import defaultdict
from collections.abc import Iterator

from ebbtide.model import kinds
from ebbtide.model.need import Need, NeedGroup, Strength, Up
from ebbtide.model.objects import dig, labels_of, number, text
from ebbtide.model.plan import Action, Step, Work
from ebbtide.model.refs import Kind, Ref
from ebbtide.model.selectors import selects
from ebbtide.needs import large_groups
from ebbtide.needs.controllers import Candidate, Controllers, Standing
from ebbtide.needs.index import ObjectIndex
from ebbtide.needs.rbac import Rights
from ebbtide.needs.storage import class_of, volume_of
from ebbtide.plan.changing.changes import Verb
from ebbtide.plan.changing.volumes import misfit
from ebbtide.plan.goals.hooks import Phase
from ebbtide.plan.goals.resolve import providers
from ebbtide.plan.order.graph import Graph
from ebbtide.plan.order.groups import Linked, bend_with_groups, order_group, split
from ebbtide.plan.order.items import Item, Items
from ebbtide.plan.order.schedule import Position, Schedule
from ebbtide.plan.state import PlanningState

Link = tuple[Item, Item, Need]


def order_up(state: PlanningState, items: Items, graph: Graph, schedule: Schedule) -> None:
    if not any(item.apply or item.ready for item in items):
        return
    links = list(_links(state, items))
    groups = list(_groups(state, items))
    _bring_forward(state, links, groups)
    _defer_claims(state, items, links, graph)
    for item, target, need in links:
        if need.strength is Strength.DECLARED or not target.comes_after(item):
            graph.order(target.apply, item.apply, need)
            graph.order(target.ready if need.up is Up.READY else None, item.apply, need)
    for linked in groups:
        for group, subjects, targets in split(linked, lambda item: (item.app, item.at), down=False):
            applies = {item.apply: ref for item, ref in subjects.items() if item.apply}
            steps = {step: ref for item, ref in targets.items() if (step := _awaited(item, group.up))}
            order_group(graph, group, applies, steps, down=False)
    _await_outsiders(state, items, graph)
    _defer_to_providers(state, items)
    for item in items:
        if item.apply:
            schedule.place(item.app, "apply", item.at, [item.apply], [item.apply])
        if item.ready:
            schedule.place(item.app, "apply", item.ready_at, [], [item.ready])
        if not item.ref.kind.built_in:
            _await_kind(state, items, item, graph)
    _await_reporters(state, items, graph)


def _links(state: PlanningState, items: Items) -> Iterator[Link]:
    for need in state.needs_after:
        if need.up is Up.NOTHING:
            continue
        for item in items.of(need.subject):
            beside = (run for run in items.runs.get(need.target, ()) if run.at.phase is item.at.phase)
            if target := items.get(need.target) or next(beside, None):
                yield item, target, need


def _groups(state: PlanningState, items: Items) -> Iterator[Linked[Item]]:
    for group in large_groups(state.after):
        if group.up is not Up.NOTHING:
            subjects = {item: ref for ref in group.subjects for item in items.of(ref)}
            yield Linked(group, subjects, {item: ref for ref in group.targets for item in items.of(ref)})


def _awaited(target: Item, up: Up) -> str | None:
    return (target.ready if up is Up.READY else None) or target.apply


def _bring_forward(state: PlanningState, links: list[Link], groups: list[Linked[Item]]) -> None:
    """What an early wave cannot do without moves up to it. What already exists keeps its place."""
    hard = defaultdict(list)
    for item, target, need in links:
        verb = target.change.verb
        missing = verb is Verb.CREATE or (verb is Verb.RECREATE and item.at.phase is Phase.SYNC)
        insists = need.strength in (Strength.CONTAINER, Strength.DECLARED) and verb is not Verb.KEEP
        if need.strength.hard and item.change.goal is target.change.goal and (missing or insists):
            hard[item].append((target, need))
    hard_groups = [
        Linked(
            group,
            subjects,
            {
                item: ref
                for item, ref in targets.items()
                if item.change.verb is Verb.CREATE and not item.change.wanted.hook
            },
        )
        for group, subjects, targets in groups
        if group.strength.hard
    ]
    at = {item: item.at for link in links for item in link[:2]}
    at |= {item: item.at for _, subjects, targets in hard_groups for item in (*subjects, *targets)}
    for item, need in bend_with_groups(at, hard, hard_groups, lambda item: item.app, min).items():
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


def _defer_to_providers(state: PlanningState, items: Items) -> None:
    """No wave waits for an address or a volume that only a controller of a later wave could give."""
    latest: dict[tuple[Kind, str, str], Position | None] = {}
    for item in items:
        kind, namespace, _ = item.ref
        if item.ready and kind in (kinds.INGRESS, kinds.SERVICE, kinds.CLAIM):
            if (key := (kind, "" if kind == kinds.CLAIM else namespace, item.app)) not in latest:
                givers = filter(None, map(items.get, _providers(state.after, kind, namespace)))
                new = (each for each in givers if each.change.verb is Verb.CREATE and each.app == item.app)
                latest[key] = max((each.at for each in new), default=None)
            item.ready_at = max(item.ready_at, latest[key] or item.ready_at)


def _providers(index: ObjectIndex, kind: Kind, namespace: str) -> list[Ref]:
    if kind != kinds.CLAIM:
        return [each.workload for each in index.memoised(Controllers).of(kind, namespace) if each.can_report]
    rights = index.memoised(Rights)
    return [each for each in rights.grants if rights.may(each, "create", "", "persistentvolumes")]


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


def _await_reporters(state: PlanningState, items: Items, graph: Graph) -> None:
    """Note whether a custom resource can expect a status, and judge it only once its controller runs."""
    # Objects are alike if they share one list of candidates, and their place in their app.
    alike: dict[tuple[int, str, Position, Position], tuple[list[Candidate], list[Item]]] = {}
    for item in items:
        if item.ready and not item.ref.kind.built_in:
            for half in filter(None, state.after.memoised(Controllers).halves(*item.ref[:2])):
                alike.setdefault((id(half), item.app, item.at, item.ready_at), (half, []))[1].append(item)
    for candidates, resources in alike.values():
        first, waits = resources[0], {item.ready: item.ref for item in resources if item.ready}
        named = [items.get(c.workload) for c in candidates if c.can_report and c.standing is Standing.NAMED]
        reporters = [each for each in named if not (each and each.comes_after(first))]
        for step in waits if reporters else ():
            graph.steps[step].work.reports = True
        ready = {
            each.ready: each.ref
            for each in reporters
            if each and each.ready and each.ready_at <= first.ready_at
        }
        group = NeedGroup((), (), "controller", Strength.CONTROLLER, "gets its status from")
        order_group(graph, group, waits, ready, down=False)
