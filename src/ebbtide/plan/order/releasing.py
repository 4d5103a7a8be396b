"""What has left the source, and is now a controller's to look after, stops being the app's."""

from ebbtide.model.need import Strength
from ebbtide.model.plan import Action, Step
from ebbtide.plan.order.graph import Graph
from ebbtide.plan.order.items import Items
from ebbtide.plan.state import PlanningState


def release_taken_over(state: PlanningState, items: Items, graph: Graph) -> None:
    for ref, (goal, resource) in state.released.items():
        name, why = f"{Action.DISOWN} {ref.key}", f"the controller of {resource} has taken it over"
        step = graph.add(
            Step(name, Action.DISOWN, str(goal.app), ref, why, verb="release", uid=state.uid(ref))
        )
        if item := items.get(resource):
            graph.order(item.apply, step, f"{resource} is to look after it", Strength.CONFIG)
