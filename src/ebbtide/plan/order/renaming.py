"""A renamed object: the new one comes first, unless the old one is in its way."""

from collections.abc import Iterator

from ebbtide.model import kinds
from ebbtide.model.grouping import grouped
from ebbtide.model.need import Strength
from ebbtide.model.plan import Action, Step
from ebbtide.model.refs import some
from ebbtide.plan.changing.changes import Verb
from ebbtide.plan.changing.rivals import denial, is_malformed
from ebbtide.plan.changing.succession import successions
from ebbtide.plan.order.delays import Delay, each_after_all
from ebbtide.plan.order.families import Families
from ebbtide.plan.order.graph import Graph
from ebbtide.plan.order.items import Item, Items
from ebbtide.plan.order.schedule import Position
from ebbtide.plan.removing.removal import Removal
from ebbtide.plan.removing.targets import Cause
from ebbtide.plan.state import PlanningState

_ADMISSION = kinds.VALIDATING_WEBHOOKS.group


def replacements(state: PlanningState, removal: Removal, items: Items, graph: Graph) -> Iterator[Delay]:
    """What a new object may be replacing stays until that has been created, unless it is in the way."""
    snapshot, giving_way = state.snapshot, successions(state, removal)
    in_the_way = {old for olds in giving_way.values() for old in olds}
    created = grouped((item.app, item) for item in items.objects.values() if item.change.verb is Verb.CREATE)
    first_waves: dict[str, Position] = {}
    for item in (item for item in items.objects.values() if item.apply):
        first_waves[item.app] = min(item.at, first_waves.get(item.app, item.at))
    for goal in state.goals:
        app, own = str(goal.app), removal.by_app.get(goal.app.instance, {})
        pruned = [ref for ref, each in own.items() if each.cause is Cause.PRUNE]
        new = [item for item in created[app] if item.ref not in giving_way] if pruned else []
        objections = {item: error for item in new if (error := snapshot.objections.get(item.ref))}
        faulty = [
            i for i, error in objections.items() if is_malformed(error) and i.ref not in snapshot.rivals
        ]
        for item in faulty[:1]:
            state.warnings.append(f"{item.ref} fails its dry run; unless it is created, nothing is pruned")
            # The policy or webhook that objects may be among what is pruned.
            denied, why = denial(objections[item]) is not None, f"{item.ref} may be taking its place"
            held = (ref for ref in pruned if not (denied and ref.kind.group == _ADMISSION))
            yield from ((item.apply, ref, why, Strength.CONTROLLER) for ref in held)
        # A webhook may let every dry run pass, so custom resources are doubted where that delays little.
        doubted = grouped(
            (item.ref.kind, item)
            for item in new
            if item in objections or (not item.ref.kind.built_in and item.at == first_waves[app])
        )
        olds = grouped((ref.kind, ref) for ref in pruned if ref.kind in doubted and ref not in in_the_way)
        for kind, refs in olds.items():
            why = f"a new {kind.name} may be taking its place"
            steps = [(item.apply, why, Strength.FOREIGN) for item in doubted[kind]]
            barrier = Step(f"{app} new {kind}", Action.BARRIER, app, why=f"each new {kind.name} exists")
            yield from each_after_all(graph, refs, steps, barrier)


def make_way(state: PlanningState, removal: Removal, items: Items, families: Families, graph: Graph) -> None:
    """An old object that is in its successor's way goes first, but as late as it can."""
    giving_way = successions(state, removal)
    before = grouped((edge.then, edge.first) for edge in (graph.edges if giving_way else ()))
    waves: dict[tuple[str, Position], str | None] = {}
    for new, olds in giving_way.items():
        item, why = items.objects[new], f"{new} is refused while {some(olds)} exists"
        assert item.apply is not None
        graph.steps[item.apply].work.restores = True
        undone = not any(old.kind in kinds.HOLDING_DATA or old.kind == kinds.JOB for old in olds)
        state.notes.append(f"{why}, so that goes first" + ", and is put back if the creation fails" * undone)
        if (item.app, item.at) not in waves:
            waves[item.app, item.at] = _earlier_waves(item, items, graph)
        ready = [*before[item.apply], waves[item.app, item.at]]
        for old in olds:
            for end in families.ends(old):
                graph.order(end, item.apply, why, Strength.STORAGE)
            for start in families.starts(old):
                for step in ready:
                    graph.order(step, start, f"it stays until {new} can be created", Strength.FOREIGN)


def _earlier_waves(item: Item, items: Items, graph: Graph) -> str | None:
    """A barrier that opens when all that is declared to come before the item is ready, if anything is."""
    earlier = list(filter(item.comes_after, items))
    steps = [each.apply for each in earlier] + [each.ready for each in earlier if each.ready_at < item.at]
    if not any(steps):
        return None
    name = f"{item.app} before {item.at.phase.title} wave {item.at.rank}"
    graph.add(Step(name, Action.BARRIER, item.app, why=f"start of apply wave {item.at.rank}"))
    for step in steps:
        graph.order(step, name, "declared order", Strength.FOREIGN)
    return name
