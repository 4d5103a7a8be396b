"""New objects that can be created only once a pruned one has gone, and the record's note of the old one."""

from collections.abc import Iterable

from ebbtide.model.objects import Obj, ref_of, tables
from ebbtide.model.refs import Ref
from ebbtide.plan.changing.changes import Verb
from ebbtide.plan.removing.removal import Removal
from ebbtide.plan.state import PlanningState

_SUCCESSORS = "successors"


def successions(state: PlanningState, removal: Removal) -> dict[Ref, tuple[Ref, ...]]:
    """For each such new object, those that go first. While any of them has to stay, none does."""
    rivals = state.snapshot.rivals
    in_use = {need.target for need, _ in removal.passing} if rivals else set()
    return {
        new: olds
        for new, olds in rivals.items()
        if state.changes[new].verb is Verb.CREATE
        and all(old in removal.deletions and old not in in_use for old in olds)
    }


def with_successors(old: Obj, bodies: Iterable[Obj]) -> Obj:
    """For the record: an object to put back unless one of those has been created."""
    names = [
        {
            "apiVersion": body["apiVersion"],
            "kind": body["kind"],
            "metadata": {key: body["metadata"].get(key, "") for key in ("namespace", "name")},
        }
        for body in bodies
    ]
    return {**old, _SUCCESSORS: names}


def successors_of(old: Obj) -> list[Ref]:
    return [ref_of(each) for each in tables(old, _SUCCESSORS)]


def without_successors(old: Obj) -> Obj:
    return {key: value for key, value in old.items() if key != _SUCCESSORS}
