"""What an object has stopped referring to stays for as long as its children still refer to it."""

from collections.abc import Container, Iterator
from typing import NamedTuple

from ebbtide.health import State, assess
from ebbtide.health.checks import is_ignored
from ebbtide.model.grouping import reachable
from ebbtide.model.need import Need
from ebbtide.model.refs import Ref
from ebbtide.plan.changing.changes import Verb
from ebbtide.plan.removing.leaving import DeletionSet
from ebbtide.plan.removing.made import makers_of
from ebbtide.plan.removing.targets import Cause
from ebbtide.plan.state import PlanningState


class Straggler(NamedTuple):
    """A child that needs a pruned object, directly or by way of another, though its parent does not."""

    child: Ref
    parent: Ref
    need: Need  # Its subject is the child, or a pruned object that the child keeps.


def is_reference(need: Need) -> bool:
    """Whether the subject names the target, as opposed to being run, finalized or contained by it."""
    return need.holds or need.rule in ("configuration", "reference")


def stragglers(
    state: PlanningState, leaving: DeletionSet, needs: dict[Ref, list[Need]], ending: Container[Need]
) -> Iterator[Straggler]:
    """`needs` are those after the applies, by subject. Those in `ending` are already waited out."""
    pruned = {ref for ref in leaving.deletions if leaving.target_behind(ref).cause is Cause.PRUNE}
    pruned -= state.vacated
    named = {
        subject: found
        for subject, own in (needs.items() if pruned else ())
        if (found := [need for need in own if need.target in pruned and is_reference(need)])
    }
    targets = {subject: {need.target for need in own} for subject, own in named.items()}
    direct = [
        Straggler(child, parents[0], need)
        for child, own in named.items()
        if child not in leaving.deletions and child not in state.changes
        if (parents := _parents(state, child, leaving.deletions))
        for need in own
        if need not in ending and not any(need.target in targets.get(parent, ()) for parent in parents)
    ]
    yield from direct
    # A template that stays must keep working, so what it names stays too.
    seen = {(each.parent, each.need.target): each for each in direct}
    reached = list(seen.values())
    for each in reached:
        for need in named.get(each.need.target, ()):
            if (each.parent, need.target) not in seen:
                seen[each.parent, need.target] = further = each._replace(need=need)
                reached.append(further)
                yield further


def _parents(state: PlanningState, child: Ref, going: Container[Ref]) -> list[Ref]:
    """The apps' objects that stay, and own the child or had it made, at any depth. The nearest is first."""
    above = reachable([child], lambda ref: (*state.after.owners(ref), *makers_of(state, ref)))[1:]
    return [ref for ref in above if ref not in going and (ref in state.changes or state.snapshot.owner(ref))]


def is_awaited(state: PlanningState, parent: Ref) -> bool:
    """Whether this sync updates a custom resource and has yet to see it healthy."""
    change, progress = state.changes.get(parent), state.snapshot.progress
    if change is None or change.live is None or parent.kind.built_in or parent in progress.ready:
        return False
    health = assess(change.live)
    if not change.goal.wait or is_ignored(change.body) or health is None:
        return False
    healthy = state.snapshot.healthy.get(parent, health.state is State.HEALTHY)
    return change.verb is Verb.UPDATE or (parent in progress.applied and not healthy)
