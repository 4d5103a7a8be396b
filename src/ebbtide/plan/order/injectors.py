"""A workload is not applied until the webhooks that select its Pods are serving.

A Pod that is made before its mutating webhook serves is wrong for good. One that a fail-closed webhook
refuses is tried again, but ever more rarely.
"""

from collections import defaultdict
from typing import NamedTuple

from ebbtide.model import kinds
from ebbtide.model.need import NeedGroup, Strength
from ebbtide.model.objects import dig, number, tables
from ebbtide.model.plan import Action, Step, Work
from ebbtide.model.refs import Ref
from ebbtide.needs.admission import PodAdmission, PodWebhook
from ebbtide.needs.agents import agents
from ebbtide.needs.backends import behind
from ebbtide.needs.startup import Startup
from ebbtide.plan.changing.changes import Verb
from ebbtide.plan.order.graph import Graph
from ebbtide.plan.order.groups import order_group
from ebbtide.plan.order.items import Item, Items
from ebbtide.plan.state import PlanningState

_GROUP = NeedGroup((), (), "pod-admission", Strength.POD_ADMISSION, "has Pods that must pass")


class _Backend(NamedTuple):
    parts: list[Item]  # What must be ready before the webhook serves.
    startup: set[Ref]  # All that those may need in order to start.


def gate_on_pod_webhooks(state: PlanningState, items: Items, graph: Graph) -> None:
    selected = {
        item: found
        for item in items
        if item.apply and item.ref.kind in kinds.WORKLOADS and not item.change.goal.recovering
        if (found := state.after.memoised(PodAdmission).selecting(item.ref))
    }
    webhooks = {webhook for found in selected.values() for webhook in found}
    backends = {webhook: _backend(state, items, webhook) for webhook in webhooks}
    # Backends may select each other's Pods, so they start in one order: the least selected first.
    met = {item.ref: len(found) for item, found in selected.items()}
    order = sorted(webhooks, key=lambda each: (sum(met.get(ref, 0) for ref in backends[each].startup), each))
    turn = {webhook: number for number, webhook in enumerate(order)}
    needed_at = {ref: turn[webhook] for webhook in reversed(order) for ref in backends[webhook].startup}

    alike: dict[tuple[PodWebhook, ...], dict[str, Ref]] = defaultdict(dict)
    for item, found in selected.items():
        awaited = []
        for webhook in found:
            if turn[webhook] >= needed_at.get(item.ref, len(order)):
                _register_after_pods(items, graph, item, webhook)
            elif not any(part.comes_after(item) for part in backends[webhook].parts):
                awaited.append(webhook)
        alike[tuple(awaited)][item.step_id(Action.APPLY)] = item.ref
    serving = {webhook: _serving(graph, webhook, backends[webhook].parts) for webhook in order}
    for targets, subjects in alike.items():
        steps = {step: each.configuration for each in targets if (step := serving[each])}
        order_group(graph, _GROUP, subjects, steps, down=False)


def _backend(state: PlanningState, items: Items, webhook: PodWebhook) -> _Backend:
    index, (configuration, service, _) = state.after, webhook
    startup, servers = index.memoised(Startup), behind(index, service)
    refs = [configuration, service, *servers]
    if not any(item.apply or item.ready for ref in refs for item in items.of(ref)):
        return _Backend([], set())
    # A Job beside the backend may write a certificate that the backend reads through the API.
    helpers = [ref for ref in startup.writers(kinds.SECRET, service.namespace) if ref.kind == kinds.JOB]
    clients = tables(index.objects[configuration], "webhooks.clientConfig")
    if not all(client.get("caBundle") for client in clients):
        patchers = startup.writers(configuration.kind)
        if set(patchers).isdisjoint(servers):
            helpers += patchers
            refs += [ref for ref in patchers if ref.kind == kinds.JOB and ref.namespace == service.namespace]
    node_agents = [ref for found in index.memoised(agents).values() for ref in found]
    parts = [item for ref in refs for item in items.of(ref)[:1]]
    last = max((part.at for part in parts if part.ref.kind != kinds.JOB), default=None)
    return _Backend(
        [part for part in parts if part.ref.kind != kinds.JOB or (last and part.at <= last)],
        startup.of([*servers, *helpers, *node_agents]),
    )


def _serving(graph: Graph, webhook: PodWebhook, parts: list[Item]) -> str | None:
    """A barrier that opens when the webhook is registered and its backend is ready, unless they are."""
    steps = [step for part in parts if not _is_up(part) and (step := part.ready or part.apply)]
    if not steps:
        return None
    name = f"admitting Pods {webhook.configuration.key} {webhook.service.key}"
    graph.add(Step(name, Action.BARRIER, parts[0].app, why=f"{webhook.configuration} is admitting Pods"))
    for step in steps:
        graph.order(step, name, "a webhook needs its backend", Strength.BACKEND)
    return name


def _is_up(part: Item) -> bool:
    """An unchanged backend serves with one ready replica, and its Service needs no outside address."""
    unchanged = part.change.verb is Verb.KEEP
    return unchanged and (
        part.ref.kind == kinds.SERVICE or number(part.change.live, "status.readyReplicas") > 0
    )


def _register_after_pods(items: Items, graph: Graph, item: Item, webhook: PodWebhook) -> None:
    """A fail-closed webhook would refuse the very Pods that it needs, so those are made before it is."""
    registration = items.get(webhook.configuration)
    if not (webhook.fails_closed and registration and registration.apply) or item.comes_after(registration):
        return
    first, body = item.apply, item.change.body
    if item.ref.kind not in (kinds.POD, kinds.CRON_JOB) and not (
        dig(body, "spec.replicas") == 0 or dig(body, "spec.suspend")
    ):
        step = Step(
            item.step_id(Action.AWAIT_PODS), Action.AWAIT_PODS, item.app, item.ref, work=Work(body=body)
        )
        first = graph.add(step)
        graph.order(item.apply, first, "it must exist first")
    why = f"its backend may need {item.ref}, whose Pods it would refuse"
    graph.order(first, registration.apply, why, Strength.POD_ADMISSION)
