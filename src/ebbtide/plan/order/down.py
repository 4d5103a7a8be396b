"""The way down: each family goes after all that needs it, and otherwise in reverse order of waves."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import product

from ebbtide.model import kinds
from ebbtide.model.finalizers import added_finalizers
from ebbtide.model.need import Need, NeedGroup, Strength, Up, is_large
from ebbtide.model.plan import Action, Step
from ebbtide.model.refs import Ref
from ebbtide.needs import large_groups, needs_of
from ebbtide.needs.admission import Admission
from ebbtide.needs.onward import Onward
from ebbtide.plan.goals.goal import Goal
from ebbtide.plan.goals.hooks import Phase
from ebbtide.plan.order.companions import companions_last
from ebbtide.plan.order.families import Families, Family
from ebbtide.plan.order.graph import Graph
from ebbtide.plan.order.groups import Linked, bend_with_groups, order_group, split
from ebbtide.plan.order.inventory import order_inventory
from ebbtide.plan.order.schedule import Position, Schedule
from ebbtide.plan.removing.targets import Cause, Deletion
from ebbtide.plan.state import PlanningState

_NO_WAVE = -(2**63)  # Before every wave, until a need says otherwise.

Link = tuple[Family, Family, Need]


def order_down(
    state: PlanningState, deletions: dict[Ref, Deletion], families: Families, graph: Graph, schedule: Schedule
) -> None:
    if not deletions:
        order_inventory(state, families, set(), graph, schedule)
        return
    links, groups = _links(state, deletions, families)
    at = _positions(state, families, links, groups)

    def place(family: Family) -> tuple[str, Position] | None:
        return (family.root.goal.app.instance, at[family]) if _has_wave(family) else None

    for first, then, need in links:
        comparable = first.root.goal is then.root.goal and _has_wave(first) and _has_wave(then)
        if need.strength.hard or not (comparable and at[first] > at[then]):
            for start in then.starts:
                graph.order(first.end, start, need)
    for linked in groups:
        for group, firsts, thens in split(
            linked, (lambda _: None) if linked.group.strength.hard else place, down=True
        ):
            ends = {family.end: ref for family, ref in firsts.items()}
            starts = {start: ref for family, ref in thens.items() for start in family.starts}
            order_group(graph, group, ends, starts, down=True)
    for family in families:
        lane = "recreate" if family.root.cause is Cause.RECREATE else "delete"
        schedule.place(
            str(family.root.goal.app),
            lane if _has_wave(family) else "",
            at[family],
            family.starts,
            [family.end],
        )
    last = {family for family in families if at[family].phase is Phase.RECORD}
    order_inventory(state, families, last, graph, schedule)
    for goal in state.goals:
        own = families.of_app(goal)
        _drain_after_resources(goal, [family for family in own if family not in last], graph)
        # The Application's finalizer waits for these anyway. The edges let a cycle be seen, and broken.
        for start in (
            families.starts(goal.app.policy.itself)
            if goal.app.policy.itself and not goal.app.policy.idle
            else ()
        ):
            for family in own:
                graph.order(family.end, start, f"it is finalized once the objects of {goal.app} have gone")
        for start in families.starts(goal.home):
            for family in own:
                graph.order(family.end, start, f"it holds the record of {goal.app}", Strength.CONTAINER)


def _has_wave(family: Family) -> bool:
    """What is left of a family whose root has gone keeps its wave."""
    return family.root.cause not in (Cause.DRAIN, Cause.REGISTERED)


def _links(
    state: PlanningState, deletions: dict[Ref, Deletion], families: Families
) -> tuple[list[Link], list[Linked[Family]]]:
    """The needs between leaving objects, as needs between their families."""

    def ordered(subject: Ref) -> list[Family]:
        return families.of(subject) if deletions[subject].cause is not Cause.SWEEP else []

    links: list[Link] = []
    groups = []
    for need in (*_needs(state, deletions), *_admission(state, deletions)):
        if isinstance(need, NeedGroup):
            firsts = {family: ref for ref in need.subjects for family in ordered(ref)}
            groups.append(
                Linked(need, firsts, {each: ref for ref in need.targets for each in families.of(ref)})
            )
        else:
            pairs = product(ordered(need.subject), families.of(need.target))
            links += [(first, then, need) for first, then in pairs if first is not then]
    return links, groups + list(companions_last(state.now, families, links, groups))


def _needs(state: PlanningState, deletions: dict[Ref, Deletion]) -> Iterator[Need | NeedGroup]:
    """Needs between leaving objects, direct or by way of the hard needs of objects that stay."""
    onward = Onward(state.now, lambda need: need.strength.hard, lambda ref: ref not in deletions)
    by_way_of: dict[Need, list[Ref]] = defaultdict(list)
    for need in state.needs_now:
        if need.subject in deletions and need.target in deletions:
            yield _unless_restored(state, need, deletions[need.subject])
        elif need.subject in deletions and need.strength.hard and onward.has_needs(need.target):
            by_way_of[need._replace(subject=need.target, because="")].append(need.subject)
    for need, subjects in by_way_of.items():
        beyond = [ref for ref in onward.reached([need.target]) if ref in deletions]
        verb = f"{need.verb} {need.target}, which needs"
        group = NeedGroup(subjects, beyond, need.rule, need.strength, verb)
        yield from [group] if is_large(len(subjects), len(beyond)) else group.pairs()
    for group in large_groups(state.now):
        if subjects := [ref for ref in group.subjects if ref in deletions]:
            yield group._replace(
                subjects=subjects, targets=[ref for ref in group.targets if ref in deletions]
            )
            staying = [ref for ref in group.targets if ref not in deletions and group.strength.hard]
            if beyond := [ref for ref in onward.reached(staying) if ref in deletions]:
                yield group._replace(
                    subjects=subjects, targets=beyond, verb=f"{group.verb} something that needs"
                )


def _unless_restored(state: PlanningState, need: Need, subject: Deletion) -> Need:
    """A registration goes before its backend; but if the backend puts it back, it goes again after."""
    if need.subject.kind not in kinds.REGISTRATIONS or need.target.kind not in kinds.WORKLOADS:
        return need
    if need.subject in state.snapshot.progress.deleted:
        return Need(need.target, need.subject, "restores", Strength.BACKEND, "keeps restoring", Up.NOTHING)
    if subject.cause is Cause.REGISTERED:
        state.notes.append(
            f"{need.subject} was registered at run time; "
            f"if it comes back, it is deleted again once {need.target} has stopped"
        )
    return need


def _admission(state: PlanningState, deletions: dict[Ref, Deletion]) -> Iterator[Need]:
    for ref in deletions if any(ref.kind in kinds.WEBHOOKS for ref in deletions) else ():
        finalized = added_finalizers(state.now.objects[ref])  # Removing a finalizer is an update.
        for operation in ("DELETE", "UPDATE") if finalized else ("DELETE",):
            for webhook, _ in state.now.memoised(Admission).intercepting(ref, operation):
                if webhook in deletions:
                    yield Need(ref, webhook, "admission", Strength.ADMISSION, "is deleted by way of")


def _positions(
    state: PlanningState, families: Families, links: list[Link], groups: list[Linked[Family]]
) -> dict[Family, Position]:
    """Each family's declared position, put off where a hard need contradicts it."""
    late = _needed_by_last_hooks(state, families)
    declared = {family: _declared(state, family, family in late) for family in families}
    hard = defaultdict(list)
    for first, then, need in links:
        if need.strength.hard and _lane(first) == _lane(then):
            hard[first].append((then, need))
    at = dict(declared)
    hard_groups = [each for each in groups if each.group.strength.hard]
    for family, need in bend_with_groups(at, hard, hard_groups, _lane, max).items():
        wave, declared_wave = -at[family].rank, -declared[family].rank
        own = family.root.cause not in (Cause.DESCENDS, Cause.RECLAIM, Cause.MADE)
        if at[family].phase is Phase.RECORD:
            continue
        if own and _has_wave(family) and wave < declared_wave and need.strength is not Strength.CONTAINER:
            state.notes.append(f"{family.root.ref} goes in wave {wave}, not {declared_wave}: {need.evidence}")
    return at


def _lane(family: Family) -> tuple[str, bool]:
    return family.root.goal.app.instance, family.root.cause is Cause.RECREATE


def _declared(state: PlanningState, family: Family, late: bool) -> Position:
    root = family.root
    if root.goal.is_recorded_in(root.ref):
        return Position(Phase.RECORD, 0)
    if root.goal.deleting:
        phase = Phase.DELETE_LAST if late else Phase.DELETE
    else:
        last = root.cause is Cause.PRUNE and state.options(root.goal, root.ref).on("PruneLast")
        phase = Phase.PRUNE_LAST if last else Phase.SYNC
    return Position(phase, -root.wave if _has_wave(family) else _NO_WAVE)


def _needed_by_last_hooks(state: PlanningState, families: Families) -> set[Family]:
    """PostDelete hooks run when all else has gone, bar what they themselves cannot do without."""
    last = [
        (goal, hook.ref)
        for goal in state.goals
        for hook, phase in goal.running_hooks()
        if phase is Phase.POST_DELETE
    ]
    hooks = {ref for _, ref in last}
    needed = {n.target for n in needs_of(state.after, hooks) if n.strength.hard or n.holds}
    return {
        family for ref in (*hooks, *needed, *(goal.home for goal, _ in last)) for family in families.of(ref)
    }


def _drain_after_resources(goal: Goal, own: list[Family], graph: Graph) -> None:
    """What a controller made without saying for whom, it may make again until its custom resources go."""
    drained = [f for f in own if f.root.cause is Cause.DRAIN and f.root.ref.kind != kinds.CLAIM]
    resources = [f for f in own if _has_wave(f) and not f.root.ref.kind.built_in]
    if drained and resources:
        app, why = str(goal.app), "a controller could make it again for the app's custom resources"
        gone = graph.add(
            Step(f"{app} resources", Action.BARRIER, app, why="end of the app's custom resources")
        )
        for family in resources:
            graph.order(family.end, gone, why, Strength.CONTROLLER)
        for family in drained:
            for start in family.starts:
                graph.order(gone, start, why, Strength.FOREIGN)
