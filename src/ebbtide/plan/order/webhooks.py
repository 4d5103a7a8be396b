"""An object is not applied until the fail-closed webhooks that it must pass are serving."""

from ebbtide.model import kinds
from ebbtide.model.need import Strength
from ebbtide.model.plan import Action, Step
from ebbtide.model.refs import Ref
from ebbtide.needs.admission import Admission
from ebbtide.needs.backends import behind
from ebbtide.plan.changing.changes import Verb
from ebbtide.plan.order.graph import Graph
from ebbtide.plan.order.items import Item, Items
from ebbtide.plan.state import PlanningState

# What a backend may read through the API in order to start, which no manifest shows.
_READ_AT_START = kinds.CONFIG | kinds.RBAC | {kinds.SERVICE, kinds.SERVICE_ACCOUNT}


def gate_on_webhooks(state: PlanningState, items: Items, graph: Graph) -> None:
    for item in items:
        if item.apply is None:
            continue
        ref, operation = item.ref, "UPDATE" if item.change.verb is Verb.UPDATE else "CREATE"
        for webhook, service in state.after.memoised(Admission).intercepting(ref, operation):
            registration = items.get(webhook)
            if registration and registration.comes_after(item):
                continue
            # Where the backend itself needs the object, the object goes in before the webhook does.
            instead = None
            if registration and registration.apply and not item.comes_after(registration):
                instead = (item.apply, registration.apply, f"the backend of {webhook} may need {ref}")
            if ref.kind in _READ_AT_START and ref.namespace == service.namespace:
                if instead:
                    graph.order(*instead, Strength.ADMISSION)
            elif serving := _serving(state, items, graph, item, webhook, service):
                # In a cycle between two webhooks, a built-in object is the safer one to let through.
                strength = Strength.FOREIGN if ref.kind.built_in else Strength.ADMISSION
                graph.order(serving, item.apply, f"{ref} must pass {webhook}", strength, instead)


def _serving(
    state: PlanningState, items: Items, graph: Graph, item: Item, webhook: Ref, service: Ref
) -> str | None:
    """A barrier that opens when the webhook is registered and its backend is ready, unless they are."""
    parts = [items.get(ref) for ref in (webhook, service, *behind(state.after, service))]
    steps = [step for part in parts if part and (step := part.ready or part.apply)]
    if not steps:
        return None
    barrier = graph.add(
        Step(f"serving {webhook.key} {service.key}", Action.BARRIER, item.app, why=f"{webhook} is serving")
    )
    for step in steps:
        graph.order(step, barrier, "a webhook needs its backend", Strength.BACKEND)
    return barrier
